//! Offers as the master made them, and as a framework gets to see them.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{AgentId, OfferId, Quantities, Resource, Role, Scalar};

#[derive(Debug, Default)]
pub(crate) struct Offer {
    pub id: OfferId,
    pub agent: AgentId,
    pub host: Host,
    /// Missing unless the framework has the MULTI_ROLE capability.
    pub role: Option<Role>,
    /// The scalar entries, in order.
    pub resources: Vec<Resource>,
    /// A digest of what amounts do not capture: ports, and all that is reserved or special.
    pub extras: u64,
    pub origin: Origin,
}

/// What `[[agents]]` rules match on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Host {
    pub name: String,
    pub attributes: Vec<(String, String)>,
}

/// The bytes that an offer came in. Only `wire` looks inside.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub offer: Bytes,
    /// The whole event, shared by its offers.
    pub event: Bytes,
    /// The event without its offers.
    pub envelope: Bytes,
    pub offers_in_event: usize,
}

/// An offer with the amount to show of each of its resources. Zero leaves the entry out.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub offer: Arc<Offer>,
    pub amounts: SmallVec<[Scalar; 4]>,
}

impl View {
    pub(crate) fn whole(offer: Arc<Offer>) -> Self {
        Self { amounts: offer.resources.iter().map(|resource| resource.amount).collect(), offer }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Resource, Scalar)> {
        self.offer.resources.iter().zip(self.amounts.iter().copied())
    }

    pub(crate) fn resources(&self) -> Vec<Resource> {
        let shown = self.entries().filter(|(_, amount)| !amount.is_zero());
        shown.map(|(resource, amount)| Resource { amount, ..resource.clone() }).collect()
    }

    pub(crate) fn is_trimmed(&self) -> bool {
        self.entries().any(|(resource, shown)| shown != resource.amount)
    }

    pub(crate) fn quantities(&self) -> Quantities {
        let mut sum = Quantities::default();
        self.entries().for_each(|(resource, shown)| sum.add_to(&resource.name, shown));
        sum
    }
}
