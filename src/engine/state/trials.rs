//! A framework's side of preemption: what it is due, its trial offer, and the launches that the gate holds for it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use super::backoff::Backoff;
use super::member::MemberId;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::tuning::SEARCH_RESTART;
use crate::model::{
    AgentId, FrameworkId, OfferId, OfferResponse, Ports, Quantities, Role, Scalar, Supply, TaskId,
};

#[derive(Default)]
pub(in crate::engine) struct Trials {
    /// With since when, as of its last review.
    pub entitlements: Vec<(Entitlement, Instant)>,
    /// What the first of them comes to.
    pub due: Quantities,
    pub search: Search,
    /// Whether its session is ready for events.
    pub may_be_shown: bool,
    /// Only a gang has more than one.
    pub open: Vec<Trial>,
    /// What would have been killed for it lately, were it not only observed.
    pub spared: Option<(Instant, Vec<SparedTask>)>,
    /// Tasks whose launch ended with its session. It hears of them in the next.
    pub unreported: BTreeMap<TaskId, AgentId>,
    /// The agents are promised to it, so only the state changes this.
    pub(super) launches: Vec<LaunchInHand>,
}

/// Why a framework is due room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) struct Entitlement {
    pub member: MemberId,
    pub basis: Basis,
    /// Where on its path from the root the node stands that has too little.
    pub depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum Basis {
    Guarantee,
    FairShare,
}

impl Basis {
    pub(in crate::engine) fn as_str(self) -> &'static str {
        match self {
            Self::Guarantee => "guarantee",
            Self::FairShare => "fair share",
        }
    }
}

/// How far the search has come for an offer that the framework takes.
#[derive(Default)]
pub(in crate::engine) struct Search {
    /// `None` while no preemption could be for it.
    pub next_review: Option<Instant>,
    /// The pause after a launch that failed.
    pub setback: Backoff,
    /// The first of the few agents that are being tried.
    pub cursor: usize,
    /// How many agents the search has left behind since its last trial, and since its first decline.
    pub fruitless: usize,
    pub passed: usize,
    pub declines: u32,
    /// How many of those came after it had seen every agent.
    pub slow_declines: Option<u32>,
    pub refusals: VecDeque<Refusal>,
    /// Its last REVIVE, and the last that made the search quick again.
    revived_at: Option<Instant>,
    restarted_at: Option<Instant>,
    /// When it last declined a real offer that it could have used.
    pub declined_room_at: Option<Instant>,
}

/// A trial that was declined, or left unanswered.
pub(in crate::engine) struct Refusal {
    pub trial: Trial,
    /// The end of the framework's filter.
    pub until: Instant,
    /// Whether the search is still at that agent, so that it would repeat itself.
    pub is_current: bool,
}

pub(in crate::engine) struct Trial {
    pub id: OfferId,
    pub agent: AgentId,
    pub role: Role,
    pub amounts: Quantities,
    pub ports: Ports,
    pub entitlement: Entitlement,
    pub expires: Instant,
}

/// An ACCEPT of a trial offer. It waits for its victims to end, and for the master's own offer.
pub(in crate::engine) struct LaunchInHand {
    pub call: OfferResponse,
    pub trial: Trial,
    pub need: Need,
    pub victims: Vec<Leaving>,
    /// Whether the master keeps room free for other roles' guarantees.
    pub is_beside_quotas: bool,
    /// Owners that have lost more than they could spare. They get that part of the room first, and since when.
    pub comebacks: Vec<Comeback>,
    pub comebacks_began: Option<Instant>,
    pub deadline: Instant,
    pub next_look: Instant,
    /// How often the master has been asked for the room, and when it may be asked again.
    pub revives: u32,
    pub next_revive: Instant,
}

#[derive(Clone, Copy)]
pub(in crate::engine) struct Comeback {
    pub owner: FrameworkKey,
    pub cpus: Scalar,
}

/// What some launches take.
#[derive(Clone, Default)]
pub(in crate::engine) struct Need {
    /// With the number of tasks.
    pub amounts: Quantities,
    pub pools: Supply,
    pub ports: Ports,
}

/// A task or an executor that has been told to end.
pub(in crate::engine) struct Leaving {
    pub owner: FrameworkKey,
    pub role: Role,
    pub agent: AgentId,
    pub started: Tick,
    pub amounts: Quantities,
}

impl Trials {
    pub(in crate::engine) fn launches(&self) -> &[LaunchInHand] {
        &self.launches
    }

    pub(in crate::engine) fn launch_mut(&mut self, agent: &AgentId) -> Option<&mut LaunchInHand> {
        self.launches.iter_mut().find(|launch| launch.trial.agent == *agent)
    }

    pub(in crate::engine) fn launch_on(&self, agent: &AgentId) -> Option<&LaunchInHand> {
        self.launches.iter().find(|launch| launch.trial.agent == *agent)
    }

    pub(in crate::engine) fn promised(&self) -> Quantities {
        self.launches.iter().fold(Quantities::default(), |sum, launch| sum + &launch.need.amounts)
    }

    pub(super) fn note_revive(&mut self, was_satisfied: bool, now: Instant) {
        let search = &mut self.search;
        let is_long_ago = |at: Option<Instant>| at.is_none_or(|at| at + SEARCH_RESTART <= now);
        // Its work is new, so tasks get the usual time to end by themselves.
        if is_long_ago(search.revived_at.replace(now)) && (was_satisfied || search.is_exhausted()) {
            self.entitlements.clear();
        }
        search.refusals.iter_mut().for_each(|refusal| refusal.until = now);
        if is_long_ago(search.restarted_at) {
            search.restarted_at = Some(now);
            search.restart(now);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let launches = self.launches.iter().map(|launch| launch.next_look);
        launches.chain(self.open.iter().map(|trial| trial.expires)).min()
    }
}

impl Search {
    /// Whether it has declined all that could be freed for it.
    pub(in crate::engine) fn is_exhausted(&self) -> bool {
        self.slow_declines.is_some()
    }

    /// It may have work, so the search goes at full speed again.
    pub(in crate::engine) fn restart(&mut self, now: Instant) {
        (self.fruitless, self.passed, self.declines, self.slow_declines) = (0, 0, 0, None);
        self.refusals.iter_mut().for_each(|refusal| refusal.is_current = false);
        self.review_at(now);
    }

    pub(in crate::engine) fn review_at(&mut self, at: Instant) {
        if let Some(next) = &mut self.next_review {
            *next = self.setback.until().map_or(at, |ends| ends.max(at));
        }
    }
}

#[derive(Clone)]
pub(crate) struct SparedTask {
    pub framework: FrameworkId,
    /// That of a task, or of an executor.
    pub id: String,
    pub amounts: Quantities,
}
