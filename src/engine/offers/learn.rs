//! What a framework's response to an offer says about its demand, and about that agent.

use std::time::Duration;

use crate::engine::shares::{Place, ample};
use crate::engine::state::{
    Declined, Edit, Event, Fit, Framework, InFlightResponse, Launch, Outcome, ShownOffer, State,
};
use crate::engine::tuning::LOOK_INTERVAL;
use crate::model::{Name, Quantities, Scalar};

pub(in crate::engine) fn learn_from_accept(edit: &mut Edit<'_>, response: &InFlightResponse) {
    let InFlightResponse { offers, validated, .. } = response;
    let Some(first) = offers.first() else { return };
    let offer = &first.view.offer;
    let now = edit.now();
    let tick = edit.tick();
    edit.note_launch(&first.role, tick);
    let framework = edit.framework_mut();
    let role = framework.role_of(offer);
    let offered = offers.iter().fold(Quantities::default(), |sum, shown| sum + shown.view.quantities());
    let left = validated.launched.iter().fold(offered, |left, task| left - task);
    let launch = Launch {
        tasks: validated.launched.len(),
        used_up_offer: !framework.can_use(&left),
        left_a_cpu: left.get(&Name::Cpus) >= Scalar::ONE,
        is_spark_executor: validated.launches_spark_executor,
        cpus: validated.launched.first().map(|task| task.get(&Name::Cpus)).unwrap_or_default(),
        had_launched_there: framework.declines.get(&offer.agent, &role).is_some_and(|last| last.was_launch),
    };
    framework.demand.observe(Event::Launched(launch), now);
    framework.earmarks.is_gathering_headroom = false;
    let is_uncapped = offers.iter().all(|shown| shown.is_share || !shown.view.is_trimmed());
    framework.experience.note_accept(launch, is_uncapped, now);
    if launch.tasks > 0 {
        framework.penalty.note_launch(now - first.since, now);
    }

    // What an operation converts comes back from the master without a filter.
    let refuse = if validated.converts { Duration::ZERO } else { response.refuse };
    let refused_until = now + refuse.min(framework.rule.settings.max_refuse);
    let decline = framework.declines.entry(&offer.agent, &role, now);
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
pub(in crate::engine) fn learn_from_decline(edit: &mut Edit<'_>, shown: &ShownOffer, refuse: Duration) {
    let offer = &shown.view.offer;
    let amounts = shown.view.quantities();
    let now = edit.now();
    let declined = judge(edit, edit.framework(), shown);
    let was_of_use = declined.is_some_and(|declined| matches!(declined.fit, Fit::Enough | Fit::Ample));

    let framework = edit.framework_mut();
    let decline = framework.declines.entry(&offer.agent, &framework.role_of(offer), now);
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
        decline.refused_until = now;
        decline.rests_until = now;
        return;
    }
    decline.was_launch &= !was_of_use;
    decline.refused_until = now + refuse.min(framework.rule.settings.max_refuse);
    decline.rests_until = now + LOOK_INTERVAL.shortest;

    if let Some(declined) = declined {
        framework.demand.observe(Event::Declined(declined), now);
        framework.attendance.note(Outcome::Wasted);
    }
    if framework.can_use(amounts) && !shown.is_share {
        framework.trials.search.declined_room_at = Some(now);
    }
}

/// `None` if the offer had no room for any task, so that its decline says nothing.
fn judge(state: &State, framework: &Framework, shown: &ShownOffer) -> Option<Declined> {
    let amounts = Some(shown.view.quantities()).filter(|amounts| amounts.can_run_a_task())?;
    let id = &shown.view.offer.agent;
    let role = &framework.role_of(&shown.view.offer);
    let place = Place::new(state, framework, role, id)?;
    let ample = ample(place);
    let fit = if amounts.contains(&ample) && framework.can_use(amounts) && !shown.is_share {
        Fit::Ample
    } else if !amounts.contains(&place.task()) {
        Fit::TooSmall
    } else if framework.can_use(amounts) {
        Fit::Enough
    } else {
        Fit::IfShrunk
    };
    let doubled = place.cpus_worth(amounts) * 2;
    // Room is gathered for a guess, which is worth no more than what settles it. A share costs nothing to try.
    let next_guess = if shown.is_share { doubled } else { doubled.min(place.cpus_to_cover(&ample)) };
    let had_launched_there = framework.declines.get(id, role).is_some_and(|last| last.was_launch);
    Some(Declined { fit, next_guess, had_launched_there })
}
