//! Which of the offers that a framework may not see yet are worth keeping at the gate, and until when.

use std::time::Instant;

use crate::engine::fairness::Fairness;
use crate::engine::ids::Tick;
use crate::engine::reason::Reason;
use crate::engine::state::{Framework, HeldBackOffer};
use crate::engine::tuning::{HOLD_BACK, MOST_HELD_BACK};

pub(super) struct HoldBack {
    now: Instant,
    /// The arrival of the offer that waits for one of the framework's tasks to end.
    spare: Option<Tick>,
}

impl HoldBack {
    pub(super) fn new(
        fairness: Fairness<'_>,
        framework: &Framework,
        withheld: &[(HeldBackOffer, Reason)],
    ) -> Self {
        let (Fairness { state, pacing }, now) = (fairness, fairness.state.now());
        // A spare saves the wait for a run. It is lost to the others meanwhile, so there must be plenty.
        let is_plenty = state.agents().roomy_count() > state.framework_count();
        let deserves_spare = is_plenty && !pacing.are_runs_cheap && framework.is_churning(now);
        let usable = withheld
            .iter()
            .take_while(|_| deserves_spare)
            .filter(|(held, reason)| reason.is_limit() && framework.can_use(held.offer.resources.total()));
        let newest = usable.map(|(held, _)| held).max_by_key(|held| held.arrival);
        let spare = newest.filter(|held| fairness.waiting_claim(framework.key, &held.offer.agent).is_none());
        Self { now, spare: spare.map(|held| held.arrival) }
    }

    /// Whether the framework is working through its offers, and there was no time or no place to hold this one. It
    /// should then come back with the master's next run, or a cap would slow down a job that never reaches it.
    pub(super) fn was_not_reached(
        &self,
        framework: &Framework,
        held: &HeldBackOffer,
        reason: Reason,
    ) -> bool {
        let had_no_time =
            held.since + HOLD_BACK.longest <= self.now && held.arrival < framework.demand.last_launch;
        let is_growing = || framework.demand.is_present() && !framework.is_churning(self.now);
        let had_no_place = framework.offers.held_back.len() >= MOST_HELD_BACK && is_growing();
        reason.is_limit()
            && self.spare != Some(held.arrival)
            && awaits_response(framework)
            && (had_no_time || had_no_place)
    }

    pub(super) fn until(
        &self,
        framework: &Framework,
        held: &HeldBackOffer,
        reason: Reason,
    ) -> Option<Instant> {
        let launch =
            framework.trials.launch_on(&held.offer.agent).filter(|launch| launch.comebacks.is_empty());
        if let Some(launch) = launch.filter(|launch| launch.trial.role == framework.role_of(&held.offer)) {
            return Some(launch.deadline.max(self.now) + HOLD_BACK.shortest);
        }
        let latest = held.since + HOLD_BACK.longest;
        let until = match reason {
            _ if self.spare == Some(held.arrival) => latest,
            Reason::UsageUnknown => return Some(latest).filter(|until| self.now < *until),
            _ if awaits_response(framework)
                && (reason.is_limit() || matches!(reason, Reason::Yielding | Reason::Penalised)) =>
            {
                latest.min(framework.offers.last_shown? + HOLD_BACK.shortest)
            }
            _ => return None,
        };
        (self.now < until && framework.offers.held_back.len() < MOST_HELD_BACK).then_some(until)
    }
}

fn awaits_response(framework: &Framework) -> bool {
    framework.offers.has_shown() || framework.in_flight.is_some()
}
