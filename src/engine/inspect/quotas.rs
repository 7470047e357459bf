//! What the master's own quotas keep from a framework, whatever the gate does.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use crate::engine::quotas::unmet_guarantees;
use crate::engine::state::{Member, State, is_exhausted};
use crate::model::{Name, Quantities, Quota, Role, Scalar};

/// A quota that leaves too little of one resource for a framework's next task.
pub(super) struct Shortfall {
    pub role: Role,
    pub resource: Name,
    /// The limit or the guarantee.
    pub bound: Scalar,
    pub used: Scalar,
}

/// What counts toward each quota. It is added up when first needed, and then serves for many frameworks.
pub(super) struct QuotaUse<'a> {
    state: &'a State,
    by_role: OnceCell<BTreeMap<Role, RoleUse>>,
    unmet: OnceCell<Vec<(&'a Quota, Quantities)>>,
}

#[derive(Default)]
struct RoleUse {
    used: Quantities,
    is_claiming: bool,
}

impl<'a> QuotaUse<'a> {
    pub(super) fn new(state: &'a State) -> Self {
        Self { state, by_role: OnceCell::new(), unmet: OnceCell::new() }
    }

    /// Set if each role that the framework listens in is at a limit.
    pub(super) fn reached_limit(&self, framework: Member<'_>) -> Option<Shortfall> {
        let need = framework.need().unwrap_or_default();
        in_every_role(framework, |role| {
            let mut own = self.state.quotas().iter().filter(|quota| quota.covers(role));
            own.find_map(|quota| {
                let used = self.used(quota);
                let resource = lacking(&(quota.limits.clone() - &used), &need).next()?.clone();
                Some(shortfall(quota, resource, &quota.limits, &used))
            })
        })
    }

    /// Set if the master keeps all that is free for the guarantees of other roles.
    pub(super) fn others_guarantee(&self, framework: Member<'_>) -> Option<Shortfall> {
        let need = framework.need().unwrap_or([("cpus", 1.0), ("mem", 1.0)].into());
        let free = self.state.agents().in_service().clone() - &self.state.groups().used();
        in_every_role(framework, |role| {
            if self.is_under_guarantee(role) {
                return None;
            }
            let spare = self.unmet().iter().fold(free.clone(), |spare, (_, unmet)| spare - unmet);
            let is_kept = |name: &Name, amount| spare.get(name) < amount && amount <= free.get(name);
            let (resource, _) = need.iter().find(|(name, amount)| is_kept(name, *amount))?;
            let (quota, _) = self.unmet().iter().max_by_key(|(_, unmet)| unmet.get(resource))?;
            Some(shortfall(quota, resource.clone(), &quota.guarantees, &self.used(quota)))
        })
    }

    /// Set if all that is freed goes to another role, which is under its guarantee and wants more.
    pub(super) fn claimed_guarantee(&self, framework: Member<'_>) -> Option<Shortfall> {
        in_every_role(framework, |role| {
            if self.is_under_guarantee(role) {
                return None;
            }
            let (quota, unmet) = self.unmet().iter().find(|(quota, _)| self.is_claimed(quota))?;
            let (resource, _) = unmet.iter().find(|(_, amount)| !amount.is_zero())?;
            Some(shortfall(quota, resource.clone(), &quota.guarantees, &self.used(quota)))
        })
    }

    fn is_under_guarantee(&self, role: &Role) -> bool {
        self.unmet().iter().any(|(quota, _)| quota.covers(role))
    }

    fn is_claimed(&self, quota: &Quota) -> bool {
        self.roles_under(quota).any(|role| role.is_claiming)
    }

    /// The guarantees that are not met, with what each lacks.
    fn unmet(&self) -> &[(&'a Quota, Quantities)] {
        self.unmet.get_or_init(|| unmet_guarantees(self.state, |_, quota| self.used(quota)))
    }

    fn used(&self, quota: &Quota) -> Quantities {
        self.roles_under(quota).fold(Quantities::default(), |sum, role| sum + &role.used)
    }

    fn roles_under(&self, quota: &Quota) -> impl Iterator<Item = &RoleUse> {
        // The roles below one sort after it, among those whose names begin with its own.
        let later = self.by_role().range(quota.role.clone()..);
        let nearby = later.take_while(|(role, _)| role.as_ref().starts_with(quota.role.as_ref()));
        nearby.filter(|(role, _)| quota.covers(role)).map(|(_, found)| found)
    }

    fn by_role(&self) -> &BTreeMap<Role, RoleUse> {
        self.by_role.get_or_init(|| {
            let mut roles = BTreeMap::<_, RoleUse>::new();
            for framework in self.state.frameworks() {
                for (role, used) in framework.ledger.by_role().iter() {
                    roles.entry(role.clone()).or_default().used += used;
                }
                if framework.is_claiming() {
                    for role in framework.open_roles() {
                        roles.entry(role.clone()).or_default().is_claiming = true;
                    }
                }
            }
            roles
        })
    }
}

/// The resources of which `headroom` has too little for a task.
pub(super) fn lacking<'a>(headroom: &'a Quantities, need: &'a Quantities) -> impl Iterator<Item = &'a Name> {
    let is_lacking =
        |name: &Name, left| need.get(name) > left || is_exhausted(&Quantities::of(name.clone(), left));
    headroom.iter().filter(move |(name, left)| is_lacking(name, *left)).map(|(name, _)| name)
}

/// That of its first role, if each has one.
fn in_every_role(framework: Member<'_>, find: impl Fn(&Role) -> Option<Shortfall>) -> Option<Shortfall> {
    let each: Option<Vec<Shortfall>> = framework.open_roles().map(find).collect();
    each?.into_iter().next()
}

fn shortfall(quota: &Quota, resource: Name, bounds: &Quantities, used: &Quantities) -> Shortfall {
    Shortfall { role: quota.role.clone(), bound: bounds.get(&resource), used: used.get(&resource), resource }
}
