//! The decision log. Each decision also goes to the program's log, and repeats are folded in both.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{debug, info, warn};

use crate::clock::unix_time;
use crate::engine::{Decision, Reason};
use crate::model::{Entry, FrameworkId, Mode, StateRecord};
use crate::storage::state::Store;
use crate::util::text;
use crate::util::throttle::QUIET;

/// Of routine entries, and again of the others, so that routine never pushes those out.
const MOST_ENTRIES: usize = 10_000;
/// An entry takes in repeats for this long.
const FOLD: f64 = Duration::from_secs(600).as_secs_f64();
const LONGEST_TEXT: usize = 500;
/// A reload lists what it has changed.
const LONGEST_CHANGES: usize = 4000;

#[derive(Default)]
pub(crate) struct DecisionLog(Mutex<State>);

#[derive(Default)]
struct State {
    /// Routine entries, and the others.
    shelves: [BTreeMap<i64, Arc<Entry>>; 2],
    last_id: i64,
    runs: HashMap<(FrameworkId, Reason, Mode), Run>,
    unsaved: BTreeSet<i64>,
}

/// The repeats of one decision.
struct Run {
    entry: i64,
    logged: Instant,
    unlogged: u64,
}

impl DecisionLog {
    pub(super) fn restore(&self, entry: &Arc<Entry>) {
        let mut state = self.0.lock();
        state.last_id = state.last_id.max(entry.id);
        state.shelves[Reason::named(&entry.reason).map_or(1, shelf_of)]
            .entry(entry.id)
            .or_insert(entry.clone());
    }

    pub(super) fn write(&self, decision: &Decision, actor: Option<&str>) {
        let repeats = self.0.lock().record(decision, actor);
        let Decision { framework, name, mode, reason, action } = decision;
        let would = if *mode == Mode::Observe { "would " } else { "" };
        match repeats {
            // Reloading has said so in its own words.
            _ if matches!(reason, Reason::ConfigLoaded | Reason::ConfigRejected) => {}
            _ if *reason == Reason::ModeSwitched => warn!(%reason, actor, "{action}"),
            _ if reason.is_notable() => warn!(%framework, ?name, %reason, "{would}{action}"),
            Some(0) => info!(%framework, ?name, %reason, actor, "{would}{action}"),
            Some(repeats) => info!(%framework, ?name, %reason, repeats, "{would}{action}"),
            None => debug!(%framework, ?name, %reason, "{would}{action}"),
        }
    }

    /// The oldest first.
    pub(crate) fn entries(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> = self.0.lock().shelves.iter().flat_map(BTreeMap::values).cloned().collect();
        entries.sort_by_key(|entry| entry.id);
        entries
    }

    /// What operators have done, the oldest first.
    pub(crate) fn orders(&self) -> Vec<Arc<Entry>> {
        self.0.lock().shelves[1].values().filter(|entry| entry.actor.is_some()).cloned().collect()
    }

    /// Takes in an order that was given to another gate.
    pub(crate) fn adopt(&self, order: &Entry) {
        self.0.lock().shelve(1, order.clone());
    }

    pub(super) fn save(&self, store: &Store) {
        let mut state = self.0.lock();
        for id in std::mem::take(&mut state.unsaved) {
            let entry = state.shelves.iter().find_map(|shelf| shelf.get(&id));
            store.persist(FrameworkId::default(), StateRecord::Entry(id, entry.cloned()));
        }
    }
}

impl State {
    /// Returns how many lines went unlogged before this one, or `None` if it is to go unlogged itself.
    fn record(&mut self, decision: &Decision, actor: Option<&str>) -> Option<u64> {
        let Decision { framework, mode, reason, action, .. } = decision;
        let now = unix_time();
        let is_one_off = reason.is_operators() || matches!(reason, Reason::Preempted | Reason::NotReturned);
        if is_one_off || *framework == FrameworkId::default() {
            self.add(decision, actor, now);
            return Some(0);
        }
        let key = (framework.clone(), *reason, *mode);
        if let Some(run) = self.runs.get_mut(&key)
            && let Some(entry) =
                self.shelves[shelf_of(*reason)].get_mut(&run.entry).filter(|e| now < e.time + FOLD)
        {
            let entry = Arc::make_mut(entry);
            entry.last_time = now;
            entry.count += 1;
            entry.action = clip(action);
            self.unsaved.insert(entry.id);
            if run.logged.elapsed() < QUIET {
                run.unlogged += 1;
                return None;
            }
            run.logged = Instant::now();
            return Some(std::mem::take(&mut run.unlogged));
        }
        if self.runs.len() >= 2 * MOST_ENTRIES {
            self.runs.clear();
        }
        let run = Run { entry: self.add(decision, actor, now), logged: Instant::now(), unlogged: 0 };
        Some(self.runs.insert(key, run).map_or(0, |old| old.unlogged))
    }

    fn add(
        &mut self,
        Decision { framework, name, mode, reason, action }: &Decision,
        actor: Option<&str>,
        now: f64,
    ) -> i64 {
        let has_framework = *framework != FrameworkId::default();
        let entry = Entry {
            id: 0,
            time: now,
            last_time: now,
            count: 1,
            framework: has_framework.then(|| clip(&framework.text())),
            name: has_framework.then(|| clip(name)),
            reason: reason.as_str().into(),
            action: if *reason == Reason::ConfigLoaded {
                text::clip(action, LONGEST_CHANGES).into()
            } else {
                clip(action)
            },
            actor: actor.map(clip),
            observed: *mode == Mode::Observe,
        };
        self.shelve(shelf_of(*reason), entry)
    }

    /// Gives the entry its id, and returns that.
    fn shelve(&mut self, shelf: usize, entry: Entry) -> i64 {
        self.last_id += 1;
        let shelf = &mut self.shelves[shelf];
        shelf.insert(self.last_id, Entry { id: self.last_id, ..entry }.into());
        while shelf.len() > MOST_ENTRIES {
            self.unsaved.extend(shelf.pop_first().map(|(id, _)| id));
        }
        self.unsaved.insert(self.last_id);
        self.last_id
    }
}

fn shelf_of(reason: Reason) -> usize {
    (reason.is_notable() || reason.is_operators()).into()
}

fn clip(text: &str) -> String {
    text::clip(text, LONGEST_TEXT).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decision(framework: &str, reason: Reason) -> Decision {
        Decision {
            framework: framework.into(),
            name: "job".into(),
            mode: Mode::Enforce,
            reason,
            action: "act".into(),
        }
    }

    #[test]
    fn repeats_are_folded_and_routine_never_pushes_an_operators_action_out() {
        let decision_log = DecisionLog::default();
        for reason in [Reason::Paused, Reason::Hoarding, Reason::Paused, Reason::Hoarding] {
            decision_log.write(&decision("one", reason), None);
        }
        (0..MOST_ENTRIES + 5)
            .for_each(|number| decision_log.write(&decision(&number.to_string(), Reason::Turn), None));
        let entries = decision_log.entries();
        let first: Vec<_> = entries[..4].iter().map(|entry| (entry.reason.as_str(), entry.count)).collect();
        assert_eq!(first, [("paused", 1), ("hoarding", 2), ("paused", 1), ("turn", 1)]);
        assert_eq!((entries.len(), entries[3].framework.as_deref()), (MOST_ENTRIES + 3, Some("5")));
    }
}
