//! A trial offer that is out ends with a decline, with its deadline, or once it can no longer be honoured.

use std::time::Duration;

use super::due::Due;
use super::outlook::Outlook;
use super::terms::Terms;
use super::victims::BusyExecutors;
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::shares::is_offered;
use crate::engine::state::{Agent, Edit, OfferOutcome, Refusal, Trial};
use crate::engine::tuning::{LONGEST_TRIAL, MOST_QUICK_TRIALS, MOST_REMEMBERED, TRIAL_GAP};
use crate::model::{AgentId, OfferId, Role};

pub(super) fn may_try(outlook: &Outlook<'_>, role: &Role, id: &AgentId, agent: &Agent) -> bool {
    let seeker = outlook.seeker;
    agent.is_active()
        && agent.promised_to().is_none()
        && agent.admits(seeker.group())
        && is_offered(outlook.state, &seeker, role, id, agent)
}

/// What the trial was shown for, if that still holds.
pub(super) fn due_for(outlook: &Outlook<'_>, trial: &Trial) -> Option<Due> {
    let Outlook { state, seeker, .. } = *outlook;
    let may_launch = seeker.is_enforced()
        && state.exclusion(seeker).is_none()
        && seeker.info.roles.contains(&trial.role)
        && !state.is_regrouping()
        && may_try(outlook, &trial.role, &trial.agent, state.agents().get(&trial.agent)?);
    if !may_launch {
        return None;
    }
    outlook.dues().into_iter().find(|due| due.entitlement == trial.entitlement)
}

/// Whether a launch of all that was shown would get its room.
pub(super) fn can_honour(outlook: &Outlook<'_>, trial: &Trial) -> bool {
    let Some((due, agent)) = due_for(outlook, trial).zip(outlook.state.agents().get(&trial.agent)) else {
        return false;
    };
    let terms = Terms::new(outlook, &due, &trial.role);
    let mut sites = [BusyExecutors::Stay, BusyExecutors::Go]
        .into_iter()
        .filter_map(|busy| terms.site(&trial.agent, agent, busy));
    trial.amounts.is_within(&due.amount)
        && sites.any(|site| site.room(&site.largest()).contains(&trial.amounts))
}

pub(super) fn rescind(edit: &mut Edit<'_>, id: &OfferId) {
    if let Some(trial) = take_back(edit, id) {
        edit.decide(Reason::TrialOffer, "take back a trial offer, since that room can no longer be freed");
        edit.framework_mut().trials.search.refusals.retain(|refusal| refusal.trial.agent != trial.agent);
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
        edit.framework_mut().trials.search.slow_declines.get_or_insert(0);
        note_decline(edit, trial, Duration::ZERO);
        edit.framework_mut().trials.search.review_at(now + held_for.max(TRIAL_GAP.longest));
    }
}

/// The framework has declined its trial with this filter.
pub(super) fn note_decline(edit: &mut Edit<'_>, trial: Trial, refuse: Duration) {
    let now = edit.now();
    let framework = edit.framework_mut();
    let until = now + refuse.min(framework.rule.settings.max_refuse);
    let search = &mut framework.trials.search;
    search.refusals.retain(|refusal| refusal.is_current || now < refusal.until);
    search.refusals.drain(..search.refusals.len().saturating_sub(MOST_REMEMBERED));
    search.refusals.push_back(Refusal { trial, until, is_current: true });
    search.declines = search.declines.saturating_add(1);
    search.slow_declines = match search.slow_declines {
        Some(count) => Some(count.saturating_add(1)),
        None => (search.declines >= MOST_QUICK_TRIALS).then_some(0),
    };
    search.review_at(now + search.slow_declines.map_or(Duration::ZERO, |count| TRIAL_GAP.doubled(count)));
}

fn take_back(edit: &mut Edit<'_>, id: &OfferId) -> Option<Trial> {
    let key = edit.key();
    let framework = edit.framework_mut();
    let trial = framework.trials.open.extract_if(.., |trial| trial.id == *id).next()?;
    framework.offers.retire(id.clone(), OfferOutcome::Reclaimed);
    edit.tell(key, |session| Effect::Rescind(session, id.clone()));
    Some(trial)
}
