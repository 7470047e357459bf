//! A model of the Mesos master, and scripted frameworks, with no sockets. Forecasts, the demo and the engine's
//! scenarios run on it.

pub(crate) mod cluster;
pub(crate) mod driver;
pub(crate) mod front;
pub(crate) mod job;
pub(crate) mod rationing;
mod spent;

pub(crate) use job::{Job, Otherwise};
