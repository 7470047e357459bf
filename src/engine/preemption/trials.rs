//! A framework's side of preemption: what it is due, its trial offer, and the launches that the gate holds for it.

use std::collections::BTreeMap;
use std::time::Instant;

use super::progress::Search;
use super::trial::{Entitlement, Trial};
use super::tuning::OBSERVED_TRIAL_GAP;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::model::{AgentId, FrameworkId, OfferResponse, Ports, Quantities, Role, Scalar, Supply, TaskId};
use crate::util::backoff::Backoff;

/// Each holds an agent and the bytes of a call.
const MOST_LAUNCHES_IN_HAND: usize = 16;

#[derive(Default)]
pub(crate) struct Trials {
    /// With since when, as of its last review.
    pub(super) entitlements: Vec<(Entitlement, Instant)>,
    /// What the first of them comes to.
    pub(super) due: Quantities,
    pub search: Search,
    /// Whether its session is ready for events.
    pub(super) may_be_shown: bool,
    /// Only a gang has more than one.
    pub(super) open: Vec<Trial>,
    /// What would have been killed for it lately, were it not only observed.
    pub(super) spared: Option<(Instant, Vec<SparedTask>)>,
    /// Tasks whose launch ended with its session. It hears of them in the next.
    pub(super) unreported: BTreeMap<TaskId, AgentId>,
    launches: Vec<LaunchInHand>,
}

/// An ACCEPT of a trial offer. It waits for its victims to end, and for the master's own offer.
pub(crate) struct LaunchInHand {
    pub call: OfferResponse,
    pub trial: Trial,
    pub need: Need,
    pub victims: Vec<Leaving>,
    /// Whether the master keeps room free for other roles' guarantees.
    pub is_beside_quotas: bool,
    /// Owners that have lost more than they could spare. They get that part of the room first, and since when.
    pub relaunches: Vec<Relaunch>,
    pub relaunches_began: Option<Instant>,
    pub deadline: Instant,
    pub next_look: Instant,
    /// How often the master has been asked for the room, and when it may be asked again.
    pub revives: Backoff,
    pub next_revive: Instant,
}

#[derive(Clone, Copy)]
pub(crate) struct Relaunch {
    pub owner: FrameworkKey,
    pub cpus: Scalar,
}

/// What some launches take.
#[derive(Clone, Default)]
pub(crate) struct Need {
    /// With the number of tasks.
    pub amounts: Quantities,
    pub pools: Supply,
    pub ports: Ports,
}

/// A task or an executor that has been told to end.
pub(crate) struct Leaving {
    pub owner: FrameworkKey,
    pub role: Role,
    pub agent: AgentId,
    pub started: Tick,
    pub amounts: Quantities,
}

impl Trials {
    pub(crate) fn launches(&self) -> &[LaunchInHand] {
        &self.launches
    }

    pub(crate) fn launch_mut(&mut self, agent: &AgentId) -> Option<&mut LaunchInHand> {
        self.launches.iter_mut().find(|launch| launch.trial.agent == *agent)
    }

    pub(crate) fn launch_on(&self, agent: &AgentId) -> Option<&LaunchInHand> {
        self.launches.iter().find(|launch| launch.trial.agent == *agent)
    }

    pub(crate) fn promised(&self) -> Quantities {
        self.launches.iter().fold(Quantities::default(), |sum, launch| sum + &launch.need.amounts)
    }

    pub(crate) fn has_any(&self) -> bool {
        !self.open.is_empty() || !self.launches.is_empty()
    }

    pub(crate) fn open(&self) -> &[Trial] {
        &self.open
    }

    /// Its first, with since when.
    pub(crate) fn entitlement(&self) -> Option<&(Entitlement, Instant)> {
        self.entitlements.first()
    }

    pub(crate) fn due(&self) -> &Quantities {
        &self.due
    }

    /// What would have been killed for it, if that was found lately.
    pub(crate) fn spared(&self, now: Instant) -> &[SparedTask] {
        match &self.spared {
            Some((at, tasks)) if now < *at + 2 * OBSERVED_TRIAL_GAP => tasks,
            _ => &[],
        }
    }

    pub(crate) fn has_unreported(&self) -> bool {
        !self.unreported.is_empty()
    }

    pub(crate) fn restore_unreported(&mut self, task: TaskId, agent: AgentId) {
        self.unreported.insert(task, agent);
    }

    pub(crate) fn take_unreported(&mut self) -> BTreeMap<TaskId, AgentId> {
        std::mem::take(&mut self.unreported)
    }

    /// `None` while it can be shown no trial.
    pub(crate) fn next_review(&self) -> Option<Instant> {
        let may_have_more = self.may_be_shown && self.launches.len() < MOST_LAUNCHES_IN_HAND;
        if may_have_more { self.search.next_review() } else { None }
    }

    /// Only an edit calls this and [`Self::remove_launch`], since the agent has a hold to match.
    pub(crate) fn add_launch(&mut self, launch: LaunchInHand) {
        self.launches.push(launch);
    }

    pub(crate) fn remove_launch(&mut self, id: &AgentId) -> Option<LaunchInHand> {
        self.launches.extract_if(.., |launch| launch.trial.agent == *id).next()
    }

    /// The policy has been applied to it anew. `is_reviewed` says whether that may preempt for it.
    pub(crate) fn note_rule(&mut self, is_reviewed: bool, has_changed_groups: bool, now: Instant) {
        self.search.set_reviewed(is_reviewed, now);
        if !is_reviewed || has_changed_groups {
            self.forget_dues();
        }
    }

    pub(super) fn forget_dues(&mut self) {
        self.entitlements.clear();
        self.due = Quantities::default();
    }

    pub(crate) fn note_revive(&mut self, was_satisfied: bool, now: Instant) {
        let had_no_work = was_satisfied || self.search.is_exhausted();
        let is_first_for_a_while = self.search.note_revive(now);
        // Its work is new, so tasks get the usual time to end by themselves.
        if had_no_work && is_first_for_a_while {
            self.entitlements.clear();
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let launches = self.launches.iter().map(|launch| launch.next_look);
        launches.chain(self.open.iter().map(|trial| trial.expires)).min()
    }
}

#[derive(Clone)]
pub(crate) struct SparedTask {
    pub framework: FrameworkId,
    /// That of a task, or of an executor.
    pub id: String,
    pub amounts: Quantities,
}
