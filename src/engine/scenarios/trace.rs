//! All that the engine does in a simulation, as text, to show that a change keeps its behaviour.
//!
//! `TRACES=folder cargo test --lib scenarios` adds to one file there for each test.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Instant;

use crate::engine::{Decision, Effect, Inspector, SessionId};
use crate::model::StateRecord;

pub(super) struct Trace {
    file: Option<BufWriter<File>>,
    started: Instant,
    /// By first appearance, since the ids themselves are the engine's own business.
    sessions: BTreeMap<SessionId, usize>,
}

impl Trace {
    pub(super) fn open(started: Instant) -> Self {
        let file = std::env::var_os("TRACES").map(|folder| {
            let path = PathBuf::from(folder).join(std::thread::current().name().unwrap());
            BufWriter::new(File::options().create(true).append(true).open(path).unwrap())
        });
        Self { file, started, sessions: BTreeMap::new() }
    }

    pub(super) fn note(&mut self, now: Instant, line: Arguments<'_>) {
        if let Some(file) = &mut self.file {
            writeln!(file, "{} {line}", (now - self.started).as_nanos()).unwrap();
        }
    }

    pub(super) fn effect(&mut self, now: Instant, effect: &Effect) {
        if self.file.is_none() {
            return;
        }
        let line = match effect {
            Effect::Show(session, views) => {
                let views = views.iter().map(|view| format!("{} ({})", view.offer.id, view.quantities()));
                format!("show {} {:?}", self.number(*session), Vec::from_iter(views))
            }
            Effect::ShowTrial(session, trial) => format!("trial {} {trial:?}", self.number(*session)),
            Effect::TaskStaging(session, task, _) => format!("staging {} {task}", self.number(*session)),
            Effect::Rescind(session, offer) => format!("rescind {} {offer}", self.number(*session)),
            Effect::TaskFailed(session, failed) => format!("fail {} {failed:?}", self.number(*session)),
            Effect::OperationFailed(session, id, why) => format!("fail {} {id} {why}", self.number(*session)),
            Effect::CallReady(session) => format!("call ready {}", self.number(*session)),
            Effect::SnapshotWanted(wanted) => format!("wanted {wanted:?}"),
            Effect::Steered { cost } => format!("steered {cost}"),
            Effect::Persist(framework, StateRecord::Reservations(agent, owned)) => {
                format!("persist {framework} {agent} {owned:?}")
            }
            Effect::Persist(framework, record) => format!("persist {framework} {record:?}"),
            Effect::Decided(Decision { framework, mode, reason, action, .. }) => {
                format!("decide {framework} {mode} {reason}: {action}")
            }
            Effect::AccountOpened(..) | Effect::Used(_) | Effect::Marked(_) | Effect::Departed(..) => return,
            Effect::TearDown(teardown) => format!("{teardown:?}"),
            Effect::Held(time) => format!("held {time:?}"),
        };
        self.note(now, format_args!("{line}"));
    }

    /// What an operator would see.
    pub(super) fn view(&mut self, now: Instant, engine: Inspector<'_>) {
        if self.file.is_none() {
            return;
        }
        for status in engine.frameworks(None) {
            let sentences = engine.explain(&status.id, "config".as_ref()).unwrap().sentences();
            let figures = (status.strikes, status.oldest_offer, status.waiting);
            let id = &status.id;
            let reason = status.reason;
            let used = &status.used;
            let offered = &status.offered;
            self.note(now, format_args!("view {id} {reason} ({used}) ({offered}) {figures:?} {sentences:?}"));
        }
    }

    fn number(&mut self, session: SessionId) -> usize {
        let next = self.sessions.len();
        *self.sessions.entry(session).or_insert(next)
    }
}
