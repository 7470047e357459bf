//! Who should have what. One order of pouring gives both the targets that offers are judged by, and the fair shares
//! that preemption and the operator go by. Nothing here changes the state.

mod fair;
mod pouring;
mod reach;
mod survey;
mod targets;

pub(super) use fair::{Division, Portions};
pub(super) use reach::{Place, ample, is_offered};
pub(super) use survey::{Grant, NewHold, Plan, Survey};
pub(super) use targets::{Allowed, Targets, band};
