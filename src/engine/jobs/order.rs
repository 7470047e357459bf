//! Who comes first among the frameworks of one group, before any question of shares.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use crate::engine::demand::Event;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::state::{Framework, List, Member, State};
use crate::model::AgentId;
use crate::policy::Order;

/// So many frameworks can be gone through whenever a task ends.
const MOST_COMPARED: usize = 512;

/// The lower gets all that it wants first. It is compared only within one group.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Precedence {
    priority: Reverse<i32>,
    /// `None` in a group whose order is fair.
    arrival: Option<Arrival>,
}

/// By the stored time, and by the gate's own count until it knows the time.
type Arrival = (i64, Tick);

impl Framework {
    pub(crate) fn priority(&self) -> i32 {
        self.job.ordered_priority().map_or(self.rule.settings.priority, |(priority, _)| priority)
    }

    fn arrival(&self) -> Arrival {
        (self.job.arrival().unwrap_or(i64::MAX), self.arrived)
    }
}

/// A task has ended whose owner comes before another in its group, and its room is the owner's until that declines it.
/// What the owner has declined on that agent, it declined while it had all that it wanted.
pub(crate) fn keep_place(framework: &mut Framework, agent: Option<&AgentId>, now: Instant) {
    framework.demand.observe(Event::KeepsItsPlace, now);
    if let Some(agent) = agent {
        framework.lift_filters_on(agent, now);
    }
}

impl State {
    pub(crate) fn precedence(&self, member: Member<'_>) -> Precedence {
        let is_by_arrival = self.groups().group_of(member.node()).order == Order::Arrival;
        Precedence { priority: Reverse(member.priority()), arrival: is_by_arrival.then(|| member.arrival()) }
    }

    /// Whether the frameworks of its group may differ in their precedence.
    pub(crate) fn is_in_ordered_group(&self, member: Member<'_>) -> bool {
        let group = self.groups().group_of(member.node());
        group.order == Order::Arrival || group.load.with_priority > 0
    }

    /// Whether a framework of its group that asks for offers comes after it. Among very many, one is taken to.
    pub(crate) fn may_have_one_behind(&self, member: Member<'_>) -> bool {
        if !self.is_in_ordered_group(member) {
            return false;
        }
        let group = self.groups().parent_of(member.node());
        let own = self.precedence(member);
        let mut peers = self.members().filter(|other| self.groups().parent_of(other.node()) == group);
        self.framework_count() > MOST_COMPARED
            || peers.any(|other| other.is_listening() && self.precedence(other) > own)
    }

    /// Those that wait for a place, the next first. That is by arrival, except that the frameworks of one group swap
    /// their places by priority. So a priority never takes a place from another group.
    pub(crate) fn line(&self) -> Vec<FrameworkKey> {
        let mut line = Vec::from_iter(self.listed(List::Queued));
        line.sort_by_key(|framework| framework.arrival());
        let mut by_group = BTreeMap::<_, Vec<&Framework>>::new();
        for framework in line.iter().rev() {
            by_group.entry(framework.first_member().group()).or_default().push(framework);
        }
        for members in by_group.values_mut() {
            members.sort_by_key(|framework| framework.priority());
        }
        let places = line.iter().map(|framework| framework.first_member().group());
        places.filter_map(|group| Some(by_group.get_mut(group)?.pop()?.key)).collect()
    }
}
