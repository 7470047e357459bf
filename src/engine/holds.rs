//! Room on an agent that is kept for somebody: for a large task, for a launch in hand, or by `keep_free`.
//!
//! A [`hold::Hold`] is on the agent. `gathering` starts and ends those for large tasks, where the planner in `shares`
//! says, and `keep_free` places those of groups.

pub(super) mod earmark;
mod gathering;
pub(super) mod hold;
pub(super) mod keep_free;

pub(super) use gathering::{expire, follow, note_shown};
