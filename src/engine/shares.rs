//! Who should have what. One order of pouring gives both the targets that offers are judged by, and the fair shares
//! that preemption and the operator go by. Nothing here changes the state.

mod fair;
pub(crate) mod measure;
mod planner;
mod pouring;
mod reach;
mod targets;

pub(super) use fair::{Division, Portions};
pub(super) use planner::{Grant, NewHold, Plan, Planner};
pub(super) use reach::{Place, ample, is_offered};
pub(super) use targets::{Allowed, Targets, band};
