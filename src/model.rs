//! The nouns that every layer shares: ids, fixed-point resources, offers, tasks and snapshots.

mod account;
mod allocator_flags;
mod checkpoint;
mod command;
mod constraints;
mod cpu_reading;
mod entry;
mod framework;
mod host;
mod ids;
mod offer;
mod operation;
mod override_order;
mod ports;
mod quantities;
mod recording;
mod resource;
mod resource_time;
mod scalar;
pub(crate) mod secrets;
mod snapshot;
mod state_record;
mod supply;
mod task;
mod trial;

pub(crate) use account::{Account, Departure, Oversight, Owner, Payer, Portion, Posting, Usage};
pub(crate) use allocator_flags::AllocatorFlags;
pub(crate) use checkpoint::{Allocation, Balance, Boot, Checkpoint, Unchecked};
pub(crate) use command::{Command, Launched, Process};
pub(crate) use constraints::{Constraint, OfferConstraints, OfferFilters, Selector, Test};
pub(crate) use cpu_reading::CpuReading;
pub(crate) use entry::Entry;
pub(crate) use framework::{FrameworkInfo, GateCall, Mode, Registration, Request};
pub(crate) use host::Host;
pub(crate) use ids::{
    AgentId, ExecutorId, FrameworkId, IndexMap, IndexSet, OfferId, OperationId, Role, TaskId, VolumeId,
};
pub(crate) use offer::{Envelope, InverseAnswer, InverseOffer, Offer, Place, View};
pub(crate) use operation::{Action, Cut, OfferResponse, Operation, Rewrite, Source};
pub(crate) use override_order::OverrideOrder;
pub(crate) use ports::Ports;
pub(crate) use quantities::{Name, Quantities};
pub(crate) use recording::{Ending, Habits, Mark, RecordedAgent, RecordedFramework, Span, Subject};
pub(crate) use resource::{Reservation, Resource};
pub(crate) use resource_time::ResourceTime;
pub(crate) use scalar::Scalar;
pub(crate) use snapshot::{
    AgentCondition, AgentState, ExecutorState, FrameworkState, Quota, Snapshot, TaskRun, TaskState,
};
pub(crate) use state_record::{DriverRecord, JobRecord, Lease, RecordKey, StateRecord, Way};
pub(crate) use supply::Supply;
pub(crate) use task::{Executor, Failure, Progress, Task, TaskFailure, TaskUpdate};
pub(crate) use trial::{AgentProfile, TrialOffer, Unavailability};
