//! Logs decisions. Routine ones that repeat are folded, and shown in full at the debug level.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::{debug, info, warn};

use crate::engine::{Decision, Reason};
use crate::model::FrameworkId;
use crate::policy::Mode;
use crate::repeats::QUIET;

const MOST_ENTRIES: usize = 20_000;

#[derive(Default)]
pub(super) struct Journal {
    /// When a reason was last logged for a framework, and how often it has come up since.
    recent: Mutex<HashMap<(FrameworkId, Reason), (Instant, u64)>>,
}

impl Journal {
    pub(super) fn write(&self, Decision { framework, name, mode, reason, action }: Decision) {
        let would = if mode == Mode::Observe { "would " } else { "" };
        if reason.is_notable() {
            return warn!(%framework, ?name, %reason, "{would}{action}");
        }
        match self.repeats(&framework, reason) {
            Some(0) => info!(%framework, ?name, %reason, "{would}{action}"),
            Some(repeats) => info!(%framework, ?name, %reason, repeats, "{would}{action}"),
            None => debug!(%framework, ?name, %reason, "{would}{action}"),
        }
    }

    /// How many lines were folded before this one, or `None` if it is folded itself.
    fn repeats(&self, framework: &FrameworkId, reason: Reason) -> Option<u64> {
        let mut recent = self.recent.lock();
        let key = (framework.clone(), reason);
        if let Some((_, folded)) = recent.get_mut(&key).filter(|(logged, _)| logged.elapsed() < QUIET) {
            *folded += 1;
            return None;
        }
        if recent.len() >= MOST_ENTRIES {
            recent.clear();
        }
        Some(recent.insert(key, (Instant::now(), 0)).map_or(0, |(_, folded)| folded))
    }
}
