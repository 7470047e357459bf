//! Tests on the simulator: of the engine in virtual time, and of the whole gate over loopback.

mod accounting;
mod advice;
mod at_size;
mod end_to_end;
mod fairness;
mod forecasts;
mod habits;
mod kills;
mod operators;
mod preemption;
mod promises;
mod queues;
mod reference;
mod steering;
mod trace;
mod users;
mod world;
mod worlds;
