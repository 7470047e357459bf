//! With `pack = true`, each task goes to the agent that suits it best, and among like agents to the fullest.
//!
//! `suit` says what suits what. Where room is short, the pouring and the targets go by that. Where there is room for
//! all, `choice` shows a framework the best agents first, and `filters` keeps the master from undoing that. `stranding`
//! only measures.

pub(super) mod choice;
pub(super) mod filters;
pub(super) mod stranding;
pub(super) mod suit;
