//! A trial offer that is out ends with a decline, with its deadline, or once it can no longer be honoured.

use std::time::Duration;

use super::conditions::Conditions;
use super::due::Due;
use super::projection::Projection;
use super::trial::Trial;
use super::tuning::{LONGEST_TRIAL, TRIAL_GAP};
use super::victims::BusyExecutors;
use crate::engine::offers::outstanding::OfferOutcome;
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::shares::is_offered;
use crate::engine::state::{Agent, Edit};
use crate::model::{AgentId, OfferId, Role};

pub(super) fn may_try(projection: &Projection<'_>, role: &Role, id: &AgentId, agent: &Agent) -> bool {
    let preemptor = projection.preemptor;
    agent.is_active()
        && agent.promised_to().is_none()
        && agent.admits(preemptor.group())
        && is_offered(projection.state, &preemptor, role, id, agent)
}

/// What the trial was shown for, if that still holds.
pub(super) fn due_for(projection: &Projection<'_>, trial: &Trial) -> Option<Due> {
    let Projection { state, preemptor, .. } = *projection;
    let may_launch = preemptor.is_enforced()
        && state.exclusion(preemptor).is_none()
        && preemptor.info.roles.contains(&trial.role)
        && !state.is_regrouping()
        && may_try(projection, &trial.role, &trial.agent, state.agents().get(&trial.agent)?);
    if !may_launch {
        return None;
    }
    projection.dues().into_iter().find(|due| due.entitlement == trial.entitlement)
}

/// Whether a launch of all that was shown would get its room.
pub(super) fn can_honour(projection: &Projection<'_>, trial: &Trial) -> bool {
    let Some((due, agent)) = due_for(projection, trial).zip(projection.state.agents().get(&trial.agent))
    else {
        return false;
    };
    let conditions = Conditions::new(projection, &due, &trial.role);
    let mut sites = [BusyExecutors::Stay, BusyExecutors::Go]
        .into_iter()
        .filter_map(|busy| conditions.site(&trial.agent, agent, busy));
    trial.amounts.is_within(&due.amount)
        && sites.any(|site| site.room(&site.largest()).contains(&trial.amounts))
}

pub(crate) fn rescind(edit: &mut Edit<'_>, id: &OfferId) {
    if let Some(trial) = take_back(edit, id) {
        edit.decide(Reason::TrialOffer, "take back a trial offer, since that room can no longer be freed");
        edit.framework_mut().trials.search.forget_refusals(|refused| refused.agent == trial.agent);
    }
}

/// It costs no strike, since nobody was kept from anything. But others wait to try that agent.
pub(super) fn expire(edit: &mut Edit<'_>) {
    let now = edit.now();
    let held_for = edit.framework().contended_hold().min(LONGEST_TRIAL);
    while let Some(id) =
        edit.framework().trials.open.iter().find(|trial| trial.expires <= now).map(|trial| trial.id.clone())
        && let Some(trial) = take_back(edit, &id)
    {
        edit.framework_mut().trials.search.slow_down();
        note_decline(edit, trial, Duration::ZERO);
        edit.framework_mut().trials.search.review_at(now + held_for.max(TRIAL_GAP.longest));
    }
}

/// The framework has declined its trial with this filter.
pub(super) fn note_decline(edit: &mut Edit<'_>, trial: Trial, refuse: Duration) {
    let now = edit.now();
    let framework = edit.framework_mut();
    let until = now + refuse.min(framework.rule.settings.max_refuse);
    framework.trials.search.note_decline(trial, until, now);
}

fn take_back(edit: &mut Edit<'_>, id: &OfferId) -> Option<Trial> {
    let key = edit.key();
    let framework = edit.framework_mut();
    let trial = framework.trials.open.extract_if(.., |trial| trial.id == *id).next()?;
    framework.offers.retire(id.clone(), OfferOutcome::Reclaimed);
    edit.tell(key, |session| Effect::Rescind(session, id.clone()));
    Some(trial)
}
