//! The tasks that have just ended. They are the forecast of what will be freed next.

use std::collections::VecDeque;
use std::time::Instant;

use crate::engine::ids::FrameworkKey;
use crate::model::{AgentId, Quantities, Role, Supply};

/// How many ended tasks the forecast of the next ends goes by.
const MOST_FORECAST_ENDS: usize = 4096;

#[derive(Clone)]
pub(crate) struct End {
    pub at: Instant,
    pub owner: FrameworkKey,
    pub role: Role,
    pub agent: AgentId,
    pub supply: Supply,
    /// All that no task used on the agent then.
    pub room: Quantities,
}

#[derive(Default)]
pub(crate) struct Turnover(VecDeque<End>);

impl Turnover {
    pub(super) fn note(&mut self, end: End) {
        if self.0.len() == MOST_FORECAST_ENDS {
            self.0.pop_front();
        }
        self.0.push_back(end);
    }

    /// The latest first.
    pub(crate) fn latest(&self) -> impl Iterator<Item = &End> {
        self.0.iter().rev()
    }
}
