//! What the roles hold during one allocation run, and what the master's quotas then let it offer them.

use std::collections::BTreeMap;

use super::Cluster;
use crate::model::{Quantities, Quota, Role};

/// A framework's whole allocation counts toward its first role.
#[derive(Default)]
pub(super) struct Consumption {
    by_role: BTreeMap<Role, Quantities>,
    unallocated: Quantities,
}

impl Consumption {
    pub(super) fn of(cluster: &Cluster) -> Self {
        let mut consumption = Self { unallocated: cluster.total.clone(), ..Self::default() };
        for framework in cluster.frameworks.values() {
            if let Some(role) = framework.info.roles.first() {
                consumption.add(role, &framework.allocated);
            }
        }
        consumption
    }

    pub(super) fn add(&mut self, role: &Role, amounts: &Quantities) {
        *self.by_role.entry(role.clone()).or_default() += amounts;
        self.unallocated -= amounts;
    }

    pub(super) fn held_by(&self, role: &Role) -> Quantities {
        self.by_role.get(role).cloned().unwrap_or_default()
    }

    pub(super) fn is_under_guarantee(&self, role: &Role, quotas: &[Quota]) -> bool {
        quotas.iter().any(|quota| quota.role == *role && !self.unmet(quota).is_zero())
    }

    /// The part of `free` that is within the role's limits, and leaves enough for the guarantees of others.
    pub(super) fn offerable(&self, role: &Role, free: &Quantities, quotas: &[Quota]) -> Quantities {
        let mut offerable = free.clone();
        let mut kept = Quantities::default();
        for quota in quotas {
            if quota.role == *role {
                offerable = offerable.within(&(quota.limits.clone() - &self.held_by(role)));
            } else {
                kept += &self.unmet(quota);
            }
        }
        if self.is_under_guarantee(role, quotas) {
            return offerable;
        }
        offerable.within(&kept.map(|name, kept| self.unallocated.get(name) - kept))
    }

    fn unmet(&self, quota: &Quota) -> Quantities {
        quota.guarantees.clone() - &self.held_by(&quota.role)
    }
}
