//! A proxy between Apache Mesos frameworks and the master that enforces caps and fair shares.
//!
//! This crate is the `offergate` program. Its interfaces are its commands, its config file and its
//! ports, which the README describes; `docs/architecture.md` is the guide to the modules below.

mod admin;
mod api;
mod app;
mod cli;
pub(crate) mod clock;
mod config;
mod demo;
mod engine;
mod forecast;
mod front;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod gate;
mod model;
mod net;
mod policy;
mod sim;
mod storage;
mod util;
mod wire;

pub use crate::cli::main;
