//! A simulated Mesos cluster with scripted frameworks, for forecasts, the demo and the tests.

mod calls;
mod client;
mod cluster;
mod encode;
mod front;
mod job;
mod replay;
mod spent;
#[cfg(test)]
mod tests;
mod workload;

pub(crate) use client::Runner;
pub(crate) use front::SimulatedMaster;
pub(crate) use job::{Job, Otherwise};
pub(crate) use replay::{TooLong, replay};
pub(crate) use workload::{Outcome, PlannedAgent, PlannedJob, Ran, Waited, Work, Workload};
