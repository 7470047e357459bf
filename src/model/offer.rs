//! Offers as the master made them, and as a framework gets to see them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use smallvec::SmallVec;

use super::{AgentId, Host, OfferId, Quantities, Resource, Role, Scalar};

#[derive(Debug, Default)]
pub(crate) struct Offer {
    pub id: OfferId,
    pub agent: AgentId,
    pub host: Host,
    /// Missing unless the framework has the MULTI_ROLE capability.
    pub role: Option<Role>,
    /// The scalar entries, in order.
    pub resources: SmallVec<[Resource; 4]>,
    /// A digest of what amounts do not capture: ports, and all that is reserved or special.
    pub extras: u64,
    pub origin: Origin,
}

/// Where in which event an offer came. Only `wire` looks inside.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub envelope: Option<Arc<OnceLock<Envelope>>>,
    pub span: Range<usize>,
    /// For each of the offer's resources.
    pub places: SmallVec<[Place; 4]>,
}

impl Origin {
    pub(crate) fn envelope(&self) -> Option<&Envelope> {
        self.envelope.as_ref()?.get()
    }
}

#[derive(Debug)]
pub(crate) struct Place {
    pub entry: Range<usize>,
    pub amount: Range<usize>,
}

/// An event, shared by its offers.
#[derive(Debug, Default)]
pub(crate) struct Envelope {
    pub record: Bytes,
    /// What has to be written anew for other offers.
    pub offers: Range<usize>,
    /// The fields in there that are not offers.
    pub others: Vec<u8>,
    pub count: usize,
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
