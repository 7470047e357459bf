//! A simulated Mesos cluster with scripted frameworks, for the demo and the tests.

mod allocator;
mod client;
mod cluster;
mod encode;
mod front;
mod job;
mod spent;
#[cfg(test)]
mod tests;

pub(crate) use client::Runner;
pub(crate) use front::SimulatedMaster;
pub(crate) use job::{Job, Otherwise};
