//! With `pack`, which offers of one pass a framework is not to see, and what that leaves idle.

use crate::engine::packing::choice::Choice;
use crate::engine::shares::Place;
use crate::engine::state::Edit;
use crate::engine::steering::Steering;
use crate::engine::steering::waste::Cause;
use crate::model::Offer;

pub(super) struct Packer {
    choice: Option<Choice>,
    /// However many agents it does without, it is one wait.
    has_charged_wait: bool,
}

impl Packer {
    pub(super) fn new(edit: &Edit<'_>, steering: &Steering) -> Option<Self> {
        let packs = edit.packs_for(edit.framework());
        packs.then(|| Self { choice: steering.choice(edit, edit.framework()), has_charged_wait: false })
    }

    /// Whether the agent suits a rival better, or the framework has better agents to see first.
    pub(super) fn withholds(&mut self, edit: &mut Edit<'_>, steering: &Steering, offer: &Offer) -> bool {
        let framework = edit.framework();
        let role = &framework.role_of(offer);
        let Some(place) = Place::new(edit, framework, role, &offer.agent) else { return false };
        let Some(task) = place.task_in(offer.resources.total()) else { return false };
        if place.agent.promised_to().or(place.agent.earmarked_for()) == Some(framework.key) {
            return false;
        }
        let idle_tasks = if steering.targets().suits_a_rival(place, offer.resources.supply(), steering.pace())
        {
            offer.resources.total().count(&task)
        } else if self.choice.is_some_and(|choice| choice.is_shown_enough(framework)) {
            0
        } else if self.choice.is_some_and(|choice| choice.has_better_than(place)) {
            let waits = !framework.offers.has_shown() && framework.seems_to_want_more();
            u64::from(waits && !std::mem::replace(&mut self.has_charged_wait, true))
        } else {
            return false;
        };
        let part = (&task * idle_tasks).dominant_fraction(edit.groups().total());
        let time = steering.time_to_next_run(edit.now());
        edit.waste_mut().charge(Cause::Packing, part, time);
        let now = edit.now();
        edit.framework_mut().demand.note_steered(now);
        true
    }
}
