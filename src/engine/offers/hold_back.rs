//! Which of the offers that a framework may not see yet are worth keeping at the gate, and until when.

use std::time::Instant;

use super::outstanding::HeldBackOffer;
use crate::engine::ids::Tick;
use crate::engine::reason::Reason;
use crate::engine::state::{Framework, State};
use crate::engine::steering::Steering;
use crate::engine::tuning::HOLD_BACK;

/// Offers that are held back are lost to everyone else meanwhile.
const MOST_HELD_BACK: usize = 512;
/// So many wait for the headroom that others' offers take up. Each could take all of it.
const MOST_AWAITING_HEADROOM: usize = 2;

pub(super) struct HoldBack {
    now: Instant,
    /// The arrival of the offer that waits for one of the framework's tasks to end.
    spare: Option<Tick>,
    /// When to try again for the headroom that others' offers take up, if it lacks no other.
    next_try: Option<Instant>,
}

impl HoldBack {
    pub(super) fn new(
        state: &State,
        steering: &Steering,
        framework: &Framework,
        withheld: &[(HeldBackOffer, Reason)],
    ) -> Self {
        let now = state.now();
        // A spare saves the wait for a run. It is lost to the others meanwhile, so there must be enough for them.
        let has_spare_agents = state.agents().roomy_count() > state.framework_count();
        let candidates = if has_spare_agents && framework.is_churning(now) { withheld } else { &[] };
        let usable = candidates
            .iter()
            .filter(|(held, reason)| reason.is_limit() && framework.can_use(held.offer.resources.total()));
        let newest = usable.map(|(held, _)| held).max_by_key(|held| held.arrival);
        let spare = newest.filter(|held| !steering.is_missed(state, framework.key, &held.offer.agent));
        let awaits_headroom = withheld
            .first()
            .is_some_and(|(held, _)| state.awaits_headroom(framework.member_for(&held.offer)));
        let next_try = awaits_headroom.then(|| steering.next_targets(now));
        Self { now, spare: spare.map(|held| held.arrival), next_try }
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
            held.since + HOLD_BACK.longest <= self.now && held.arrival < framework.last_launch();
        let had_no_place =
            framework.offers.held_back().len() >= MOST_HELD_BACK && !framework.is_churning(self.now);
        (reason.is_limit() || reason == Reason::Packing)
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
            framework.trials.launch_on(&held.offer.agent).filter(|launch| launch.relaunches.is_empty());
        if let Some(launch) = launch.filter(|launch| launch.trial.role == framework.role_of(&held.offer)) {
            return Some(launch.deadline.max(self.now) + HOLD_BACK.shortest);
        }
        let latest = held.since + HOLD_BACK.longest;
        let until = match reason {
            _ if self.spare == Some(held.arrival) => latest,
            Reason::UsageUnknown => return Some(latest).filter(|until| self.now < *until),
            _ if awaits_response(framework)
                && (reason.is_limit()
                    || matches!(reason, Reason::Yielding | Reason::Penalised | Reason::Packing)) =>
            {
                latest.min(framework.offers.last_shown()? + HOLD_BACK.shortest)
            }
            _ if reason.is_limit() && framework.offers.held_back().len() < MOST_AWAITING_HEADROOM => {
                self.next_try?.max(self.now + HOLD_BACK.shortest / 10).min(held.since + HOLD_BACK.shortest)
            }
            _ => return None,
        };
        (self.now < until && framework.offers.held_back().len() < MOST_HELD_BACK).then_some(until)
    }
}

fn awaits_response(framework: &Framework) -> bool {
    framework.offers.has_shown() || framework.in_flight.is_some()
}
