//! What the gate may have missed of frameworks that it does not have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::meter::Unseen;
use crate::model::{Account, Allocation, FrameworkId};

#[derive(Default)]
pub(crate) struct BlindSpots {
    /// When the last snapshot that listed everybody was taken in. A framework that turns up may have run since.
    pub saw_all: Option<Instant>,
    /// Until a snapshot has shown what ran in it.
    pub outage: Option<Outage>,
    /// Frameworks that were removed with a stretch yet to be checked.
    pub departed: BTreeMap<FrameworkId, (Arc<Account>, Unseen)>,
}

/// The time between the last checkpoint of an earlier gate and the start of this one.
pub(crate) struct Outage {
    pub ended: Instant,
    pub seconds: f64,
    pub before: BTreeMap<FrameworkId, Allocation>,
}

impl BlindSpots {
    /// The stretch before the gate came to know of a framework.
    pub(crate) fn before_meeting(&self, id: &FrameworkId, now: Instant) -> Unseen {
        let Some(outage) = &self.outage else {
            let unmetered = self.saw_all.map_or(0.0, |at| (now - at).as_secs_f64());
            return Unseen::new(now, unmetered, Default::default());
        };
        let seconds = outage.seconds + (now - outage.ended).as_secs_f64();
        match outage.before.get(id) {
            Some(last) => Unseen::inherit(now, seconds, last),
            None => Unseen::new(now, seconds, Default::default()),
        }
    }
}
