//! Offers as the master made them, and as a framework gets to see them.

use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::host::Host;
use super::ids::{AgentId, OfferId, Role};
use super::quantities::Quantities;
use super::resource::Resource;
use super::scalar::Scalar;
use super::supply::Supply;

#[derive(Debug, Default)]
pub(crate) struct Offer {
    pub id: OfferId,
    pub agent: AgentId,
    pub host: Host,
    /// Missing unless the framework has the MULTI_ROLE capability.
    pub role: Option<Role>,
    pub resources: Offered,
    /// A digest of what amounts do not capture: ports, and all that is reserved or special.
    pub extras: u64,
    pub origin: Origin,
}

/// The master asks for an agent's resources back, for maintenance.
#[derive(Debug)]
pub(crate) struct InverseOffer {
    pub id: OfferId,
    pub agent: AgentId,
    /// As it was encoded, to tell one window from another.
    pub unavailability: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InverseAnswer {
    pub offers: Vec<OfferId>,
    pub accepts: bool,
    pub refuse: Duration,
}

/// The scalar entries of an offer in order, with the sums that most decisions go by.
#[derive(Debug, Default)]
pub(crate) struct Offered {
    total: Quantities,
    supply: Supply,
    entries: SmallVec<[Resource; 3]>,
}

impl Offered {
    pub(crate) fn push(&mut self, resource: Resource) {
        self.total.add_to(&resource.name, resource.amount);
        self.supply.add(&resource);
        self.entries.push(resource);
    }

    pub(crate) fn total(&self) -> &Quantities {
        &self.total
    }

    pub(crate) fn supply(&self) -> &Supply {
        &self.supply
    }
}

impl Deref for Offered {
    type Target = [Resource];

    fn deref(&self) -> &[Resource] {
        &self.entries
    }
}

impl From<Vec<Resource>> for Offered {
    fn from(resources: Vec<Resource>) -> Self {
        let mut offered = Self::default();
        resources.into_iter().for_each(|resource| offered.push(resource));
        offered
    }
}

/// Where in which event an offer came. Only `wire` looks inside.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub envelope: Option<Arc<OnceLock<Envelope>>>,
    pub span: Range<usize>,
    /// For each of the offer's resources.
    pub places: SmallVec<[Place; 3]>,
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
    amounts: SmallVec<[Scalar; 4]>,
    total: Quantities,
}

impl View {
    pub(crate) fn new(offer: Arc<Offer>, amounts: impl IntoIterator<Item = Scalar>) -> Self {
        let mut view = Self { offer, amounts: SmallVec::new(), total: Quantities::default() };
        for (resource, amount) in view.offer.resources.iter().zip(amounts) {
            view.amounts.push(amount);
            view.total.add_to(&resource.name, amount);
        }
        view
    }

    pub(crate) fn whole(offer: &Arc<Offer>) -> Self {
        Self::new(offer.clone(), offer.resources.iter().map(|resource| resource.amount))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Resource, Scalar)> {
        self.offer.resources.iter().zip(self.amounts.iter().copied())
    }

    pub(crate) fn resources(&self) -> Vec<Resource> {
        let shown = self.entries().filter(|(_, amount)| !amount.is_zero());
        shown.map(|(resource, amount)| Resource { amount, ..resource.clone() }).collect()
    }

    pub(crate) fn is_trimmed(&self) -> bool {
        self.total != self.offer.resources.total
    }

    pub(crate) fn quantities(&self) -> &Quantities {
        &self.total
    }
}
