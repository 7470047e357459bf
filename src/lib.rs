//! A proxy between Apache Mesos frameworks and the master that enforces caps and fair shares.
//!
//! This crate is the `offergate` program. Its interfaces are its commands, its config file and its
//! ports, which the README describes; `docs/architecture.md` is the guide to the modules below.

mod admin;
mod api;
mod app;
mod cli;
mod clock;
mod commit;
mod election;
mod engine;
mod fault;
mod forecast;
mod front;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod gate;
mod logging;
mod master;
mod model;
mod observe;
mod offload;
mod peers;
mod policy;
mod recording;
mod replication;
#[cfg(test)]
mod seeded;
mod server;
mod sim;
mod small_file;
mod sqlite;
mod store;
mod text;
mod throttle;
mod tls;
mod usage;
mod wire;

pub use cli::main;
