//! What each framework's tasks and executors run. Nothing leaves here with its secrets.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;

use crate::clock::unix_time;
use crate::model::{AgentId, Command, FrameworkId, Launched, Process, Snapshot, StateRecord};
use crate::storage::state::Store;

/// Past this, commands are not kept. Past half of it, their environments are not.
const BUDGET: usize = 96 << 20;
const LARGEST: usize = 256 << 10;
const OVERHEAD: usize = 256;
/// How many seconds a launch may take to show in a snapshot.
const IN_FLIGHT: f64 = 60.0;

pub(crate) struct TaskCommands {
    books: DashMap<FrameworkId, Book>,
    size: AtomicUsize,
    store: Arc<Store>,
}

#[derive(Default)]
struct Book {
    live: BTreeMap<Process, Arc<Launched>>,
    /// Masking takes too long for the path of a call, and most short tasks never need it.
    unmasked: BTreeSet<Process>,
    /// Stands in while nothing is running.
    last_ended: Option<(Process, Arc<Launched>)>,
}

impl TaskCommands {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self { books: DashMap::new(), size: AtomicUsize::new(0), store }
    }

    pub(super) fn restore(&self, framework: &FrameworkId, process: &Process, launched: &Arc<Launched>) {
        self.books.entry(framework.clone()).or_default().live.entry(process.clone()).or_insert_with(|| {
            self.size.fetch_add(size_of(launched), Relaxed);
            launched.clone()
        });
    }

    pub(crate) fn launched(&self, framework: &FrameworkId, commands: Vec<(Process, AgentId, Command)>) {
        for (process, agent, mut command) in commands {
            let size = self.size.load(Relaxed);
            if size > BUDGET / 2 || command.size() > LARGEST {
                command = Command { line: command.line, ..Command::default() };
            }
            let mut book = self.books.entry(framework.clone()).or_default();
            let is_known = matches!(process, Process::Executor(..)) && book.live.contains_key(&process);
            if !is_known && size < BUDGET && command.size() <= LARGEST {
                self.remove(framework, &mut book, &process);
                let launched = Arc::new(Launched { agent, time: unix_time(), command });
                self.size.fetch_add(size_of(&launched), Relaxed);
                book.unmasked.insert(process.clone());
                book.live.insert(process, launched);
            }
        }
    }

    pub(crate) fn ended(&self, framework: &FrameworkId, process: &Process) {
        if let Some(mut book) = self.books.get_mut(framework) {
            self.remove(framework, &mut book, process);
        }
    }

    /// Up to `most` of a framework's, or the last that ended if none is live.
    pub(crate) fn of(&self, framework: &FrameworkId, most: usize) -> Vec<(Process, Arc<Launched>)> {
        let Some(book) = self.books.get(framework) else { return Vec::new() };
        let live =
            book.live.iter().take(most).map(|(p, l)| (p.clone(), l.clone(), book.unmasked.contains(p)));
        let ended = book.last_ended.iter().map(|(p, l)| (p.clone(), l.clone(), true));
        let found: Vec<_> = if book.live.is_empty() { ended.collect() } else { live.collect() };
        drop(book);
        found
            .into_iter()
            .map(|(process, launched, is_raw)| (process, if is_raw { masked(&launched) } else { launched }))
            .collect()
    }

    pub(crate) fn get(&self, framework: &FrameworkId, process: &Process) -> Option<Arc<Launched>> {
        let launched = self.books.get(framework)?.live.get(process)?.clone();
        Some(masked(&launched))
    }

    /// Whose process was launched when, on each of the agents that `is_wanted` picks.
    pub(crate) fn on_agents(
        &self,
        is_wanted: impl Fn(&AgentId) -> bool,
    ) -> Vec<(AgentId, f64, FrameworkId, Process)> {
        let mut found = Vec::new();
        for framework in self.frameworks(|_| true) {
            let Some(book) = self.books.get(&framework) else { continue };
            let there = book.live.iter().filter(|(_, launched)| is_wanted(&launched.agent));
            found.extend(
                there.map(|(process, l)| (l.agent.clone(), l.time, framework.clone(), process.clone())),
            );
        }
        found
    }

    pub(super) fn has_unsaved(&self) -> bool {
        self.books.iter().any(|book| !book.unmasked.is_empty())
    }

    /// Masks and stores what is new.
    pub(super) fn save(&self) {
        for framework in self.frameworks(|book| !book.unmasked.is_empty()) {
            let fresh = self.books.get(&framework).map(|book| {
                Vec::from_iter(
                    book.unmasked.iter().filter_map(|p| Some((p.clone(), book.live.get(p)?.clone()))),
                )
            });
            for (process, raw) in fresh.into_iter().flatten() {
                let safe = masked(&raw);
                let Some(mut book) = self.books.get_mut(&framework) else { break };
                if let Some(key) = book.live.get_mut(&process).filter(|key| Arc::ptr_eq(key, &raw)) {
                    self.size.fetch_add(size_of(&safe), Relaxed);
                    self.size.fetch_sub(size_of(&raw), Relaxed);
                    *key = safe.clone();
                    book.unmasked.remove(&process);
                    self.store.persist(framework.clone(), StateRecord::Command(process, Some(safe)));
                }
            }
        }
    }

    /// Drops what the master no longer lists, and takes the commands of executors from it.
    pub(super) fn sync(&self, snapshot: &mut Snapshot, asked: f64) {
        for (framework, state) in &mut snapshot.frameworks {
            let executors = state.executors.iter_mut().filter_map(|entry| {
                let process = Process::Executor(entry.agent.clone(), entry.executor.id.clone());
                Some((process, entry.agent.clone(), entry.executor.command.take()?))
            });
            self.launched(framework, executors.collect());
        }
        for framework in self.frameworks(|_| snapshot.recovering.is_empty()) {
            let state = snapshot.frameworks.get(&framework);
            if snapshot.is_survey && state.is_some() {
                continue;
            }
            let tasks =
                state.iter().flat_map(|state| &state.tasks).map(|task| Process::Task(task.id.clone()));
            let executors = state.iter().flat_map(|state| &state.executors);
            let executors =
                executors.map(|entry| Process::Executor(entry.agent.clone(), entry.executor.id.clone()));
            let listed: HashSet<Process> = tasks.chain(executors).collect();
            if let Some(mut book) = self.books.get_mut(&framework) {
                let gone = book
                    .live
                    .iter()
                    .filter(|(p, launched)| launched.time + IN_FLIGHT < asked && !listed.contains(p));
                for process in Vec::from_iter(gone.map(|(process, _)| process.clone())) {
                    self.remove(&framework, &mut book, &process);
                }
            }
            self.books.remove_if(&framework, |_, book| state.is_none() && book.live.is_empty());
        }
    }

    fn frameworks(&self, is_wanted: impl Fn(&Book) -> bool) -> Vec<FrameworkId> {
        self.books.iter().filter(|book| is_wanted(book)).map(|book| book.key().clone()).collect()
    }

    fn remove(&self, framework: &FrameworkId, book: &mut Book, process: &Process) {
        let Some(launched) = book.live.remove(process) else { return };
        self.size.fetch_sub(size_of(&launched), Relaxed);
        book.last_ended = Some((process.clone(), launched));
        if !book.unmasked.remove(process) {
            self.store.persist(framework.clone(), StateRecord::Command(process.clone(), None));
        }
    }
}

fn masked(launched: &Launched) -> Arc<Launched> {
    Launched { agent: launched.agent.clone(), time: launched.time, command: launched.command.masked() }.into()
}

fn size_of(launched: &Launched) -> usize {
    OVERHEAD + launched.command.size()
}
