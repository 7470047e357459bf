//! The flags of the master that decide when it makes offers, and of what.

use std::time::Duration;

use super::constraints::OfferFilters;
use super::ids::Role;
use super::quantities::Quantities;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AllocatorFlags {
    pub allocation_interval: Duration,
    /// Whether agents with GPUs are kept for frameworks with the GPU_RESOURCES capability.
    pub filter_gpu_resources: bool,
    /// An offer has at least one of these, unless there are none.
    pub min_allocatable_resources: Vec<Quantities>,
    /// This one goes by the master's version.
    pub ignores_offer_constraints: bool,
}

/// Mesos's own.
impl Default for AllocatorFlags {
    fn default() -> Self {
        Self {
            allocation_interval: Duration::from_secs(1),
            filter_gpu_resources: true,
            min_allocatable_resources: vec![[("cpus", 0.01)].into(), [("mem", 32.0)].into()],
            ignores_offer_constraints: false,
        }
    }
}

impl AllocatorFlags {
    /// An offer has all of one of these. The framework's own replace the master's.
    pub(crate) fn least_sizes<'a>(&'a self, own: &'a OfferFilters, role: &Role) -> &'a [Quantities] {
        own.sizes(role).unwrap_or(&self.min_allocatable_resources)
    }

    pub(crate) fn is_allocatable(&self, amounts: &Quantities) -> bool {
        has_one_of(&self.min_allocatable_resources, amounts)
    }

    pub(crate) fn is_allocatable_to(&self, own: &OfferFilters, role: &Role, amounts: &Quantities) -> bool {
        has_one_of(self.least_sizes(own, role), amounts)
    }
}

fn has_one_of(sizes: &[Quantities], amounts: &Quantities) -> bool {
    !amounts.is_zero() && (sizes.is_empty() || sizes.iter().any(|least| amounts.contains(least)))
}
