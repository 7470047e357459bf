//! What the engine tells the recording about a framework. A tick is the key of each span. No decision depends on it.

use super::Framework;
use crate::engine::ids::Tick;
use crate::engine::state::ledger::Change;
use crate::model::{Ending, Habits, Mark, RecordedFramework, Request, Subject};

/// What the recording was last told.
#[derive(Default)]
pub(in crate::engine) struct Marked {
    /// `None` while the framework's identity is yet to be recorded, or has changed.
    pub is_rigid: Option<bool>,
    demand: Option<Tick>,
    habits: Option<Habits>,
    has_declined: bool,
}

impl Marked {
    /// Learns its habits from one of its calls.
    pub(in crate::engine) fn note_request(&mut self, request: &Request) {
        let mut habits = self.habits.unwrap_or_default();
        match request {
            Request::Respond(response) if response.operations.is_empty() => {
                // It only ever falls, so that one which varies it is not recorded anew with each call.
                let seconds = response.refuse.as_secs_f64();
                if !std::mem::replace(&mut self.has_declined, true) || seconds < habits.refuse_seconds / 2.0 {
                    habits.refuse_seconds = seconds;
                }
            }
            Request::Suppress(_) => habits.suppresses = true,
            Request::Revive(_) => habits.revives = true,
            _ => return,
        }
        if self.habits.replace(habits) != Some(habits) {
            self.is_rigid = None;
        }
    }
}

impl Framework {
    /// Comes before its losses hear of the change.
    pub(in crate::engine::state) fn mark_of(&self, change: &Change) -> Mark {
        let key = change.started.number();
        match change.is_release {
            true if self.losses.cause_of(&change.process).is_some() => Mark::End(key, Ending::Preempted),
            true => Mark::End(key, Ending::Ended),
            false => Mark::Begin(
                key,
                Subject::Task {
                    framework: self.arrived.number(),
                    resources: change.supply.total(),
                    agent: Some(change.agent.text().into()),
                },
            ),
        }
    }

    pub(in crate::engine::state) fn mark_identity(&mut self) -> Option<Mark> {
        let is_rigid = self.demand.is_rigid();
        self.info.id.as_ref().filter(|_| self.marked.is_rigid.replace(is_rigid) != Some(is_rigid))?;
        let is_bypassing = !self.sync.was_served;
        let recorded = RecordedFramework {
            is_bypassing,
            is_elastic: !is_rigid && !is_bypassing,
            habits: self.marked.habits,
            ..RecordedFramework::new(&self.info)
        };
        Some(Mark::Begin(self.arrived.number(), Subject::Framework(recorded.into())))
    }

    /// A scheduler that is cut off wants what it wanted before.
    pub(in crate::engine::state) fn mark_demand(&mut self, last_tick: &mut Tick) -> Option<Mark> {
        match (self.marked.demand, self.seems_to_want_more()) {
            (None, true) => {
                let key = self.marked.demand.insert(last_tick.next()).number();
                Some(Mark::Begin(key, Subject::Demand(self.arrived.number())))
            }
            (Some(_), false) if self.session().is_some() => self.marked.demand.take().map(end),
            _ => None,
        }
    }

    pub(in crate::engine::state) fn last_marks(&self) -> impl Iterator<Item = Mark> {
        self.marked.demand.into_iter().chain([self.arrived]).map(end)
    }
}

fn end(key: Tick) -> Mark {
    Mark::End(key.number(), Ending::Ended)
}
