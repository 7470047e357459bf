//! One scalar entry of a Mesos resource list.

use std::sync::Arc;

use super::ids::{Role, VolumeId};
use super::quantities::{Name, Quantities};
use super::scalar::Scalar;
use super::secrets::bounded_label;
use crate::util::text::bounded;

/// Of one reservation. A digest stands for any more, in a label that sorts last.
const MOST_LABELS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resource {
    pub name: Name,
    pub amount: Scalar,
    /// The role that it is reserved for, statically or dynamically.
    pub role: Option<Role>,
    /// The innermost reservation, if that one is dynamic.
    pub reservation: Option<Arc<Reservation>>,
    pub volume: Option<VolumeId>,
    /// A mounted, block or raw disk, which a task gets whole.
    pub whole_disk: bool,
    pub revocable: bool,
}

/// What tells one dynamic reservation on an agent from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Reservation {
    pub role: Role,
    pub principal: Option<String>,
    /// Sorted, because Mesos ignores their order.
    pub labels: Vec<(String, String)>,
}

impl Reservation {
    pub(crate) fn new(role: Role, principal: Option<String>, labels: Vec<(String, String)>) -> Self {
        let mut labels = Vec::from_iter(labels.iter().map(bounded_label));
        labels.sort();
        if labels.len() > MOST_LABELS {
            let rest = format!("{:?}", labels.split_off(MOST_LABELS - 1));
            labels.push((char::MAX.into(), bounded(&rest)));
        }
        Self { role, principal: principal.as_deref().map(bounded), labels }
    }
}

impl Resource {
    pub(crate) fn unreserved(name: Name, amount: Scalar) -> Self {
        Self {
            name,
            amount,
            role: None,
            reservation: None,
            volume: None,
            whole_disk: false,
            revocable: false,
        }
    }

    pub(crate) fn list(amounts: &Quantities) -> Vec<Self> {
        let present = amounts.iter().filter(|(_, amount)| !amount.is_zero());
        present.map(|(name, amount)| Self::unreserved(name.clone(), amount)).collect()
    }

    /// What each further task like this one would need. A volume is there already.
    pub(crate) fn shape_of<'a>(resources: impl IntoIterator<Item = &'a Self>) -> Quantities {
        Self::sum(resources.into_iter().filter(|resource| resource.volume.is_none()))
    }

    pub(crate) fn sum<'a>(resources: impl IntoIterator<Item = &'a Self>) -> Quantities {
        let mut sum = Quantities::default();
        resources.into_iter().for_each(|resource| sum.add_to(&resource.name, resource.amount));
        sum
    }

    /// A volume or labelled reservation: set aside for one purpose, so not there to be shared.
    pub(crate) fn is_earmarked(&self) -> bool {
        self.volume.is_some() || self.reservation.as_ref().is_some_and(|r| !r.labels.is_empty())
    }

    /// Neither dynamically reserved nor a volume, so that nobody can own it.
    pub(crate) fn is_plain(&self) -> bool {
        self.reservation.is_none() && self.volume.is_none()
    }

    /// Plain, and like any other of its name and role. Only such resources are preempted for.
    pub(crate) fn is_ordinary(&self) -> bool {
        self.is_plain() && !self.whole_disk && !self.revocable
    }

    /// Whether the two are reserved alike, and both revocable or both not.
    pub(crate) fn shares_pool_with(&self, other: &Self) -> bool {
        self.role == other.role && self.reservation == other.reservation && self.revocable == other.revocable
    }

    pub(crate) fn is_divisible(&self) -> bool {
        !self.is_earmarked() && !self.whole_disk
    }
}
