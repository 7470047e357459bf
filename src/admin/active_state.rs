//! The active gate as the admin port sees it, and the watch that it keeps on it.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::warn;

use super::history::History;
use super::labels::{distinguish, traits};
use super::overview::{Overview, newcomer_row};
use super::parent_task::ParentTasks;
use crate::api;
use crate::gate::Gate;
use crate::model::FrameworkId;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);
const SLOW_FIRST_OFFER: Duration = Duration::from_secs(30);

pub(crate) struct ActiveState {
    pub(super) gate: Arc<Gate>,
    pub(super) history: Mutex<History>,
    pub(super) parent_tasks: ParentTasks,
    /// Frameworks whose wait for a first offer has been warned of.
    slow: Mutex<HashSet<FrameworkId>>,
}

impl ActiveState {
    pub(crate) fn new(gate: Arc<Gate>) -> Self {
        let parent_tasks = ParentTasks::new(gate.clone());
        Self { gate, history: Mutex::default(), parent_tasks, slow: Mutex::default() }
    }

    pub(super) fn overview(&self) -> Overview {
        Overview::of(&self.gate)
    }

    /// The rows of the frameworks with the names that `is_wanted` picks, in order of name.
    pub(super) fn rows(&self, overview: &Overview, is_wanted: impl Fn(&str) -> bool) -> Vec<api::Framework> {
        self.parent_tasks.find_links(overview);
        let measured = self.gate.observers().agent_usage.totals();
        let mut namesakes = BTreeMap::<&str, Vec<usize>>::new();
        for (index, status) in overview.statuses.iter().enumerate().filter(|(_, s)| is_wanted(&s.info.name)) {
            namesakes.entry(&status.info.name).or_default().push(index);
        }
        let mut rows = Vec::new();
        for indexes in namesakes.values() {
            let has_namesakes = indexes.len() > 1;
            let to_tell_apart = if has_namesakes { indexes.as_slice() } else { &[] };
            let statuses = to_tell_apart.iter().map(|index| &overview.statuses[*index]);
            let all_traits = statuses
                .map(|status| traits(self.gate.observers(), status, self.parent_tasks.parent(&status.id)));
            let mut distinctions = distinguish(&Vec::from_iter(all_traits)).into_iter();
            rows.extend(indexes.iter().map(|index| api::Framework {
                distinction: distinctions.next().flatten(),
                measured: measured.get(&overview.statuses[*index].id).copied(),
                ..overview.row(*index)
            }));
        }
        rows.extend(
            overview.newcomers.iter().filter(|attempt| is_wanted(&attempt.info.name)).map(newcomer_row),
        );
        rows
    }

    pub(crate) async fn keep_history(self: &Arc<Self>) -> Infallible {
        loop {
            sleep(SAMPLE_INTERVAL).await;
            let active = self.clone();
            _ = spawn_blocking(move || active.sample()).await;
        }
    }

    fn sample(&self) {
        let began = Instant::now();
        let overview = self.overview();
        self.history.lock().add(&overview);
        self.gate.observers().registrations.retain(began, |id| overview.index_of(id).is_some());
        self.parent_tasks.forget_gone(&overview);
        self.parent_tasks.find_links(&overview);
        self.warn_of_slow_starts(&overview);
    }

    fn warn_of_slow_starts(&self, overview: &Overview) {
        let slow = overview
            .statuses
            .iter()
            .filter(|s| !s.has_had_offer && s.used.is_zero() && s.waiting >= Some(SLOW_FIRST_OFFER));
        let before =
            std::mem::replace(&mut *self.slow.lock(), slow.clone().map(|status| status.id.clone()).collect());
        for status in slow.filter(|status| !before.contains(&status.id)) {
            warn!(
                framework = %status.id, name = ?status.info.name, stage = %"first_offer", reason = %status.reason,
                "a registration is slow: it has had no offer in {SLOW_FIRST_OFFER:?}"
            );
        }
    }
}
