//! The active gate as the admin port sees it, and the watch that it keeps on it.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::warn;

use super::history::History;
use super::lineage::Link;
use super::overview::Overview;
use crate::driver::Drivers;
use crate::gate::Gate;
use crate::model::FrameworkId;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);
const SLOW_FIRST_OFFER: Duration = Duration::from_secs(30);

pub(crate) struct Insight {
    pub(super) gate: Arc<Gate>,
    pub(super) drivers: Arc<Drivers>,
    pub(super) history: Mutex<History>,
    /// The task that each framework's scheduler runs in, once that has been looked for.
    pub(super) links: Mutex<HashMap<FrameworkId, Option<Link>>>,
    /// Frameworks whose wait for a first offer has been warned of.
    slow: Mutex<HashSet<FrameworkId>>,
}

impl Insight {
    pub(crate) fn new(gate: Arc<Gate>, drivers: Arc<Drivers>) -> Self {
        Self { gate, drivers, history: Mutex::default(), links: Mutex::default(), slow: Mutex::default() }
    }

    pub(crate) async fn keep_history(self: &Arc<Self>) -> Infallible {
        loop {
            sleep(SAMPLE_INTERVAL).await;
            let insight = self.clone();
            _ = spawn_blocking(move || insight.sample()).await;
        }
    }

    fn sample(&self) {
        let (began, overview) = (Instant::now(), self.overview());
        self.history.lock().add(&overview);
        self.gate.arrivals.retain(began, |id| overview.index_of(id).is_some());
        self.links.lock().retain(|id, _| overview.index_of(id).is_some());
        self.find_links(&overview);
        self.warn_of_slow_starts(&overview);
    }

    fn warn_of_slow_starts(&self, overview: &Overview) {
        let slow = overview
            .standings
            .iter()
            .filter(|s| !s.has_had_offer && s.used.is_zero() && s.waiting >= Some(SLOW_FIRST_OFFER));
        let before = std::mem::replace(
            &mut *self.slow.lock(),
            slow.clone().map(|standing| standing.id.clone()).collect(),
        );
        for standing in slow.filter(|standing| !before.contains(&standing.id)) {
            warn!(
                framework = %standing.id, name = ?standing.info.name, stage = %"first_offer", reason = %standing.reason,
                "a registration is slow: it has had no offer in {SLOW_FIRST_OFFER:?}"
            );
        }
    }
}
