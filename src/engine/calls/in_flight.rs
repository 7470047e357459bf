//! What remains to be done once the master has answered a session's call.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::offers::outstanding::ShownOffer;
use crate::model::{
    Cut, Offer, OfferResponse, OperationId, Process, Quantities, Registration, Resource, Role, TaskFailure,
};

pub(crate) enum InFlightCall {
    Response(Box<InFlightResponse>),
    /// Any call of the gate's.
    Own {
        declined: Vec<Arc<Offer>>,
    },
    Revive {
        was_suppressed: BTreeSet<Role>,
    },
    Suppress(BTreeSet<Role>),
    Update(Box<Registration>),
    Teardown,
}

/// A framework's ACCEPT or DECLINE.
pub(crate) struct InFlightResponse {
    pub offers: Vec<ShownOffer>,
    pub validated: Validated,
    pub refuse: Duration,
    /// Whether the master will throw the call out for its offer ids.
    pub is_invalid: bool,
    /// The call, if it is a launch that the gate has held. The framework does not get the master's answer to that.
    pub held: Option<OfferResponse>,
}

/// What the gate made of the operations of an ACCEPT.
#[derive(Default)]
pub(crate) struct Validated {
    pub cuts: Vec<Cut>,
    pub failed_tasks: Vec<TaskFailure>,
    pub failed_operations: Vec<(OperationId, String)>,
    /// Why the first cut was made.
    pub complaint: Option<String>,
    pub charged: Vec<Process>,
    /// Reservations and volumes that the call makes.
    pub made: Vec<Resource>,
    /// What each launched task or task group takes, with its executor if that is new.
    pub launched: Vec<Quantities>,
    pub launches_spark_executor: bool,
    /// Whether it has operations on reservations or volumes, whose outcome only a snapshot tells.
    pub converts: bool,
}
