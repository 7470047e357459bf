//! What a framework's response to an offer says about its demand.

use std::time::Duration;

use crate::engine::fairness::{Pacing, plenty};
use crate::engine::state::{Edit, InFlightResponse, Launch, ShownOffer};
use crate::engine::steering::{self, Steering};
use crate::engine::tuning::{HUNGER_PROOF, MOST_DOUBLINGS, SLIVER_PAUSE, TURN_LENGTH};
use crate::model::{Name, Quantities, Scalar};

pub(in crate::engine) fn learn_from_accept(
    edit: &mut Edit<'_>,
    steering: &Steering,
    response: &InFlightResponse,
) {
    let InFlightResponse { offers, validated, .. } = response;
    let Some((offer, shown_at)) = offers.first().map(|shown| (&shown.view.offer, shown.since)) else {
        return;
    };
    let (now, tick, pacing) = (edit.now(), edit.tick(), steering.fairness(edit).pacing);
    edit.note_launch(tick);
    let framework = edit.framework_mut();
    let offered = offers.iter().fold(Quantities::default(), |sum, shown| sum + shown.view.quantities());
    let left = validated.launched.iter().fold(offered, |left, task| left - task);
    let launch = Launch {
        tasks: validated.launched.len(),
        used_up_offer: !framework.can_use(&left),
        is_refill: framework
            .declines
            .get(&offer.agent, &framework.role_of(offer))
            .is_some_and(|last| last.was_launch),
        proof: if pacing.are_runs_cheap { Duration::ZERO } else { HUNGER_PROOF },
    };
    framework.demand.is_rigid |= launch.tasks > 1 || left.get(&Name::Cpus) >= Scalar::ONE;
    if let Some((lost, task)) = framework.losses.oversize.take().zip(validated.launched.first()) {
        framework.demand.is_rigid |= task.get(&Name::Cpus) >= lost;
    }
    framework.demand.note_launch(launch, now, tick);
    let rest = if launch.used_up_offer || pacing.are_runs_cheap { Duration::ZERO } else { pacing.rest };
    framework.turn.note_seen(now, Duration::ZERO, rest);
    let is_uncapped = offers.iter().all(|shown| shown.is_share || !shown.view.is_trimmed());
    framework.experience.note_accept(launch, is_uncapped, now);
    if launch.tasks > 0 {
        framework.penalty.note_launch(now - shown_at, now);
    }

    // What an operation converts comes back from the master without a filter.
    let refuse = if validated.converts { Duration::ZERO } else { response.refuse };
    let refused_until = now + refuse.min(framework.rule.settings.max_refuse);
    let decline = framework.declines.entry(&offer.agent, &framework.role_of(offer), now);
    decline.at = now;
    decline.amounts = left;
    decline.extras = offer.extras;
    decline.count = 0;
    decline.was_launch = true;
    decline.views_tried = 0;
    decline.refused_until = refused_until;
    decline.rests_until = now;
}

/// The framework declined an offer with the filter `refuse`, or let it expire.
pub(in crate::engine) fn learn_from_decline(
    edit: &mut Edit<'_>,
    steering: &Steering,
    shown: &ShownOffer,
    refuse: Duration,
) {
    let (offer, amounts) = (&shown.view.offer, shown.view.quantities());
    let (now, Pacing { are_runs_cheap, rest }, framework) =
        (edit.now(), steering.fairness(edit).pacing, edit.framework());
    let role = framework.role_of(offer);
    let agent = edit.agents().get(&offer.agent);
    let is_plenty = agent.is_some_and(|agent| amounts.contains(&plenty(edit, framework, agent, &role)));
    // One that asks for offers and declines what its last task took may have a larger one now.
    let doubts_shape =
        framework.demand.is_seeking() && !is_plenty && !shown.view.is_trimmed() && framework.can_use(amounts);
    let is_shape_known = framework.rule.has_min_offer() || framework.need().is_some() && !doubts_shape;
    let satisfies = framework.demand.is_satisfied || is_shape_known || is_plenty;
    let (is_known_agent, had_demand, is_sliver) =
        (agent.is_some(), framework.demand.is_present(), !framework.can_use(amounts));

    let framework = edit.framework_mut();
    framework.demand.is_rigid |=
        is_sliver && framework.least_need().is_some_and(|least| amounts.contains(&least));
    let decline = framework.declines.entry(&offer.agent, &role, now);
    decline.at = now;
    decline.amounts = if decline.views_tried > 0 { decline.amounts.max(amounts) } else { amounts.clone() };
    decline.extras = offer.extras;
    decline.count += 1;
    if !shown.is_share {
        decline.view += 1;
        decline.views_tried = if shown.has_next_view { decline.views_tried + 1 } else { 0 };
    }
    // The decline counts against the gate's guess, not against the framework.
    if decline.views_tried > 0 && !shown.is_share {
        (decline.refused_until, decline.rests_until) = (now, now);
        return;
    }
    let had_launched_there = decline.was_launch;
    decline.was_launch &= is_sliver;
    decline.refused_until = now + refuse.min(framework.rule.settings.max_refuse);
    decline.rests_until = now + rest;

    if amounts.can_run_a_task() {
        // Where runs are cheap, one that needs a certain agent gets to see them all.
        let length = if are_runs_cheap { TURN_LENGTH } else { Duration::ZERO };
        let is_looking = are_runs_cheap && had_demand;
        framework.turn.note_seen(now, length, if is_looking { Duration::ZERO } else { rest });
    }
    if shown.is_share && !is_sliver {
        framework.demand.doublings = MOST_DOUBLINGS.min(framework.demand.doublings + 1);
    }
    if is_sliver && amounts.can_run_a_task() {
        let demand = &mut framework.demand;
        if demand.no_slivers_until.is_none_or(|until| until <= now) {
            demand.trimmed_slivers = if shown.view.is_trimmed() { demand.trimmed_slivers + 1 } else { 0 };
        }
        demand.no_slivers_until = Some(now + SLIVER_PAUSE.doubled(demand.trimmed_slivers.saturating_sub(1)));
    }
    if !is_known_agent {
        return;
    }
    if !is_sliver && !shown.is_share {
        framework.trials.search.declined_room_at = Some(now);
        framework.demand.note_decline(had_launched_there, now);
        framework.demand.is_satisfied = satisfies;
        framework.demand.is_shape_in_doubt = !satisfies;
    }
    let was_only_a_turn =
        (!had_demand || is_sliver) && amounts.can_run_a_task() && !framework.penalty.is_running();
    if was_only_a_turn && let Some(agent) = edit.agents_mut().get_mut(&offer.agent) {
        agent.lend_for_turn(now - shown.since, now);
    }

    if !edit.framework().is_enforced() {
        // The gate cannot move it out of the way, and with no filter it will not move by itself.
        if refuse.is_zero() {
            steering::give_up_revive(edit, &offer.agent);
        }
    } else if amounts.can_run_a_task() {
        steering.make_way(edit, &offer.agent, &role);
    }
}
