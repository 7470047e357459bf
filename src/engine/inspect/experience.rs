//! What the gate has done with a framework's offers lately, and what came of those that it showed.
//!
//! `explain` is made from this. No decision depends on it.

use std::time::Instant;

use crate::engine::demand::Launch;
use crate::engine::reason::Reason;
use crate::engine::state::recent::RecentPeak;
use crate::engine::tuning::LATELY;
use crate::model::{AgentId, Progress, Quantities, TaskUpdate, View};

#[derive(Default)]
pub(crate) struct Experience {
    pub(super) subscribed: Option<Instant>,
    pub(super) first_offer: Option<Instant>,
    pub(super) first_launch: Option<Instant>,
    /// When it last used up an offer that no setting of its own had made small.
    pub(super) last_took_all: Option<Instant>,
    /// When it last left room that it could have used, as far as the gate knows its tasks.
    pub(super) last_left_room: Option<Instant>,
    /// Since it last launched.
    pub(super) declined: Declined,
    /// How many offers were taken back since it last answered one.
    pub(super) unanswered: usize,
    /// Its last tasks to end, if they all failed.
    pub(super) failures: Option<Failures>,
    interventions: Vec<Intervention>,
}

#[derive(Default)]
pub(crate) struct Declined {
    pub count: usize,
    /// The most of each resource in any of them.
    pub largest: Quantities,
    /// What the latest were trimmed to, in the resources that were trimmed.
    pub trimmed_to: RecentPeak,
}

pub(crate) struct Failures {
    pub count: usize,
    pub last: Instant,
    /// The state and the message of the last.
    pub cause: Box<str>,
}

/// An unbroken run of the gate's decisions with one reason.
pub(crate) struct Intervention {
    pub reason: Reason,
    pub sent_back: usize,
    pub trimmed: usize,
    pub since: Instant,
    pub last: Instant,
    /// That of the last offer which was sent back.
    pub agent: Option<AgentId>,
}

impl Experience {
    pub(crate) fn starting(now: Instant) -> Self {
        Self { subscribed: Some(now), ..Self::default() }
    }

    pub(crate) fn has_subscribed(&self) -> bool {
        self.subscribed.is_some()
    }

    pub(crate) fn note_shown(&mut self, now: Instant) {
        self.first_offer.get_or_insert(now);
    }

    pub(crate) fn intervention(&self, reason: Reason, now: Instant) -> Option<&Intervention> {
        self.interventions.iter().find(|one| one.reason == reason && now < one.last + LATELY)
    }

    pub(crate) fn note_trimmed(&mut self, reason: Reason, count: usize, now: Instant) {
        self.intervene(reason, now).trimmed += count;
    }

    pub(crate) fn note_sent_back(&mut self, reason: Reason, agent: &AgentId, now: Instant) {
        let intervention = self.intervene(reason, now);
        intervention.sent_back += 1;
        intervention.agent = Some(agent.clone());
    }

    /// `is_share` says that the view was trimmed for a rival, and `is_of_use` that a task would fit it.
    pub(crate) fn note_decline(&mut self, view: &View, is_share: bool, is_of_use: bool, now: Instant) {
        let shown = view.quantities();
        let declined = &mut self.declined;
        declined.count += 1;
        declined.largest = declined.largest.max(shown);
        if view.is_trimmed() && !is_share {
            let trimmed =
                view.offer.resources.total().iter().filter(|(name, whole)| shown.get(name) < *whole);
            declined
                .trimmed_to
                .note(&trimmed.map(|(name, _)| (name.clone(), shown.get(name))).collect(), now);
        }
        if is_of_use && !is_share {
            self.last_left_room = Some(now);
        }
        self.unanswered = 0;
    }

    /// `is_uncapped` says that no setting of its own had made the offers small.
    pub(crate) fn note_accept(&mut self, launch: Launch, is_uncapped: bool, now: Instant) {
        self.unanswered = 0;
        if !launch.used_up_offer {
            self.last_left_room = Some(now);
        } else if is_uncapped {
            self.last_took_all = Some(now);
        }
        if launch.tasks > 0 {
            self.first_launch.get_or_insert(now);
            self.declined = Declined::default();
        }
    }

    pub(crate) fn note_taken_back(&mut self, offers: usize) {
        self.unanswered += offers;
    }

    pub(crate) fn note_task_end(&mut self, update: &TaskUpdate, now: Instant) {
        if update.progress != Progress::Doubtful {
            let count = self.failures.take().map_or(1, |before| before.count + 1);
            self.failures = update.failure.clone().map(|cause| Failures { count, last: now, cause });
        }
    }

    fn intervene(&mut self, reason: Reason, now: Instant) -> &mut Intervention {
        self.interventions.retain(|one| now < one.last + LATELY);
        let index = self.interventions.iter().position(|one| one.reason == reason).unwrap_or_else(|| {
            self.interventions.push(Intervention {
                reason,
                sent_back: 0,
                trimmed: 0,
                since: now,
                last: now,
                agent: None,
            });
            self.interventions.len() - 1
        });
        self.interventions[index].last = now;
        &mut self.interventions[index]
    }
}
