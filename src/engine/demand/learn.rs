//! What a framework's response to an offer says about its demand, and about that agent.

use std::time::Duration;

use super::{Declined, Event, Fit, Launch};
use crate::engine::calls::in_flight::InFlightResponse;
use crate::engine::offers::outstanding::ShownOffer;
use crate::engine::packing;
use crate::engine::shares::{Place, ample};
use crate::engine::state::{Edit, Framework, State};
use crate::engine::steering::attendance::Service;
use crate::model::{Name, Quantities, Scalar};

pub(crate) fn learn_from_accept(edit: &mut Edit<'_>, response: &InFlightResponse) {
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
        had_launched_there: framework
            .agent_notes
            .get(&offer.agent, &role)
            .is_some_and(|last| last.answer.was_launch()),
    };
    framework.demand.observe(Event::Launched(launch), now);
    framework.earmarks.note_launch();
    let is_uncapped = offers.iter().all(|shown| shown.is_share || !shown.view.is_trimmed());
    framework.experience.note_accept(launch, is_uncapped, now);
    if launch.tasks > 0 {
        framework.penalty.note_launch(now - first.since, now);
    }

    // What an operation converts comes back from the master without a filter.
    let refuse = if validated.converts { Duration::ZERO } else { response.refuse };
    let refuse = refuse.min(framework.rule.settings.max_refuse);
    let note = framework.agent_notes.entry(&offer.agent, &role, now);
    note.answer.note_launch(left, offer.extras, refuse, now);
    note.views.note_launch();
}

/// The framework declined an offer with the filter `refuse`, or let it expire.
pub(crate) fn learn_from_decline(edit: &mut Edit<'_>, shown: &ShownOffer, refuse: Duration) {
    let offer = &shown.view.offer;
    let amounts = shown.view.quantities();
    let now = edit.now();
    let declined = judge(edit, edit.framework(), shown);
    let was_of_use = declined.is_some_and(|declined| matches!(declined.fit, Fit::Enough | Fit::Ample));

    if was_of_use && edit.packs_for(edit.framework()) {
        packing::filters::lift_if_choosy(edit.framework_mut(), now);
    }

    let framework = edit.framework_mut();
    let note = framework.agent_notes.entry(&offer.agent, &framework.role_of(offer), now);
    let in_all_views =
        if note.views.is_midway() { note.answer.amounts().max(amounts) } else { amounts.clone() };
    note.answer.note_decline(in_all_views, offer.extras, now);
    if !shown.is_share {
        note.views.note_decline(shown.has_next_view);
        // The decline counts against the gate's guess, not against the framework.
        if shown.has_next_view {
            return;
        }
    }
    note.answer.set_filter(refuse.min(framework.rule.settings.max_refuse), was_of_use);

    if let Some(declined) = declined {
        framework.demand.observe(Event::Declined(declined), now);
        framework.attendance.note(Service::Wasted);
    }
    if framework.can_use(amounts) && !shown.is_share {
        framework.trials.search.note_declined_room(now);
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
    let had_launched_there = framework.agent_notes.get(id, role).is_some_and(|last| last.answer.was_launch());
    Some(Declined { fit, next_guess, had_launched_there })
}
