//! The three SQLite files: the state of the gate, the records of use, and the recording for forecasts.

pub(crate) mod recording;
pub(crate) mod sqlite;
pub(crate) mod state;
pub(crate) mod usage;
