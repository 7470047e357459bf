//! What the engine tells the recording about a framework. A tick is the key of each span. No decision depends on it.

use super::Framework;
use crate::engine::ids::Tick;
use crate::engine::state::ledger::Change;
use crate::model::{Ending, Mark, RecordedFramework, Subject};

/// What the recording was last told.
#[derive(Default)]
pub(in crate::engine) struct Marked {
    /// `None` while the framework's identity is yet to be recorded, or has changed.
    pub is_rigid: Option<bool>,
    demand: Option<Tick>,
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
                Subject::Task { framework: self.arrived.number(), resources: change.supply.total() },
            ),
        }
    }

    pub(in crate::engine::state) fn mark_identity(&mut self) -> Option<Mark> {
        let is_rigid = self.demand.is_rigid;
        self.info.id.as_ref().filter(|_| self.marked.is_rigid.replace(is_rigid) != Some(is_rigid))?;
        let is_bypassing = !self.sync.was_served;
        let recorded = RecordedFramework {
            is_bypassing,
            is_elastic: !is_rigid && !is_bypassing,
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
