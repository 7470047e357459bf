//! What the engine tells the recording about a framework. A tick is the key of each span. No decision depends on it.

use crate::engine::ids::Tick;
use crate::engine::state::Framework;
use crate::engine::state::ledger::Change;
use crate::model::{Ending, Mark, RecordedFramework, Subject};

impl Framework {
    /// Comes before its losses hear of the change.
    pub(crate) fn mark_of(&self, change: &Change) -> Mark {
        let key = change.started.number();
        match change.is_release {
            true if self.losses.is_ending(&change.process) => Mark::End(key, Ending::Preempted),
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

    pub(crate) fn mark_identity(&mut self) -> Option<Mark> {
        let has_fixed_size = self.demand.has_fixed_size();
        let hoards = self.marked.holds_instead_of_declining() && !self.penalty.has_launched_late();
        let is_current = self.marked.has_fixed_size == Some(has_fixed_size) && self.marked.hoards == hoards;
        if self.info.id.is_none() || is_current {
            return None;
        }
        self.marked.hoards = hoards;
        self.marked.has_fixed_size = Some(has_fixed_size);
        let is_bypassing = !self.sync.was_served();
        let recorded = RecordedFramework {
            is_bypassing,
            is_elastic: !has_fixed_size && !is_bypassing,
            habits: self.marked.habits,
            hoards,
            ..RecordedFramework::new(&self.info)
        };
        Some(Mark::Begin(self.arrived.number(), Subject::Framework(recorded.into())))
    }

    /// A scheduler that is cut off wants what it wanted before. One that sits on room has no work for it.
    pub(crate) fn mark_demand(&mut self, last_tick: &mut Tick) -> Option<Mark> {
        let is_hoarding = self.marked.is_ignoring_offers() && !self.penalty.has_launched_late();
        match (self.marked.demand, self.seems_to_want_more() && !is_hoarding) {
            (None, true) => {
                let key = self.marked.demand.insert(last_tick.next()).number();
                Some(Mark::Begin(key, Subject::Demand(self.arrived.number())))
            }
            (Some(_), false) if self.session().is_some() => self.marked.demand.take().map(end),
            _ => None,
        }
    }

    pub(crate) fn last_marks(&self) -> impl Iterator<Item = Mark> {
        self.marked.demand.into_iter().chain([self.arrived]).map(end)
    }
}

fn end(key: Tick) -> Mark {
    Mark::End(key.number(), Ending::Ended)
}
