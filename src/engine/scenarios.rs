//! The engine between the simulated master and whole workloads, in virtual time.

mod accounting;
mod advice;
mod at_size;
mod causes;
mod endings;
mod fairness;
mod habits;
mod kills;
mod operators;
mod order;
mod packing;
mod preemption;
mod promises;
mod queues;
mod reference;
mod shapes;
mod steering;
mod trace;
mod users;
pub(crate) mod world;
mod worlds;
