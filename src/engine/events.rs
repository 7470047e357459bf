//! Keeps usage and offers true from the master's events, as things happen.

use super::calls::in_flight::InFlightCall;
use super::demand::Event;
use super::ids::FrameworkKey;
use super::offers::outstanding::OfferOutcome;
use super::output::{Effect, Wanted};
use super::reason::Reason;
use super::state::{Certainty, Node, State};
use super::steering::{self, Steering};
use super::{jobs, offers, packing, preemption};
use crate::model::{AgentId, ExecutorId, InverseOffer, Name, OfferId, Process, Progress, TaskUpdate};

pub(super) fn on_update(state: &mut State, steering: &mut Steering, key: FrameworkKey, update: &TaskUpdate) {
    let now = state.now();
    let tick = state.tick();
    let packs = state.packs_for(&state[key]);
    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    let before = framework.ledger.usage().get(&Name::Tasks);
    let certainty = framework.ledger.update(update, tick);
    let is_released = framework.ledger.usage().get(&Name::Tasks) < before;
    if is_released {
        framework.experience.note_task_end(update, now);
    }
    let has_ended = update.progress == Progress::Ended && is_released;
    if has_ended {
        if packs {
            packing::filters::forget_declines_at_task_end(framework, now);
        }
        framework.demand.observe(Event::TaskEnded, now);
        if edit.framework().members().any(|member| edit.may_have_one_behind(member)) {
            jobs::keep_place(edit.framework_mut(), update.agent.as_ref(), now);
        }
        steering.note_task_end(&edit);
        edit.note_peak_use();
    }
    if update.progress == Progress::Rejected
        && let Some(agent) = &update.agent
    {
        steering::note_rejected_launch(&mut edit, agent);
    }
    // A snapshot may have shown the end first, and the launch would then seem to last.
    if is_released || update.progress == Progress::Ended {
        preemption::note_task_end(&mut edit, update);
    }
    drop(edit);
    resolve_doubt(state, key, certainty);
    if has_ended && !state[key].offers.held_back().is_empty() {
        offers::dispatch(&mut state.edit(key), steering);
    }
}

/// An executor has exited, or with none named, its agent is gone.
pub(super) fn on_failure(
    state: &mut State,
    key: FrameworkKey,
    agent: &AgentId,
    executor: Option<&ExecutorId>,
) {
    let certainty = match executor {
        Some(executor) => state.edit(key).framework_mut().ledger.executor_exited(agent, executor),
        None => {
            state.agents_mut().deactivate(agent);
            let is_there = |process: &Process| matches!(process, Process::Executor(on, _) if on == agent);
            state.edit(key).framework_mut().ledger.release_all(|process, _| is_there(process));
            Certainty::InDoubt
        }
    };
    resolve_doubt(state, key, certainty);
}

/// The master has withdrawn an offer. Returns whether the framework holds it, and so must hear of that.
pub(super) fn on_rescind(state: &mut State, key: FrameworkKey, id: &OfferId) -> bool {
    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    let mut shown = framework.offers.take(id);
    if let Some(InFlightCall::Response(response)) = &mut framework.in_flight {
        shown = shown.or(response.offers.extract_if(.., |shown| shown.view.offer.id == *id).next());
    }
    let is_news = shown.is_some() || framework.offers.outcome(id) == Some(OfferOutcome::Spent);
    if shown.is_some() {
        framework.offers.retire(id.clone(), OfferOutcome::Spent);
    }
    let held_back = framework.offers.take_held_back(id);
    edit.note_returned(shown.map(|shown| shown.view.offer).or(held_back.map(|held| held.offer)));
    is_news
}

/// Answers those that the framework's filters cover as it did, and returns which it is to see.
pub(super) fn on_inverse_offers(
    state: &mut State,
    key: FrameworkKey,
    offers: Vec<InverseOffer>,
) -> Vec<bool> {
    let now = state.now();
    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    let is_news = |offer| match framework.inverse_offers.receive(offer, now) {
        Some(same_answer) if framework.is_enforced() => {
            framework.calls.push(same_answer);
            false
        }
        _ => true,
    };
    offers.into_iter().map(is_news).collect()
}

/// Usage may have grown without the gate's consent, so offers anywhere under the same limits may not fit.
fn resolve_doubt(state: &mut State, key: FrameworkKey, certainty: Certainty) {
    if certainty == Certainty::Sure {
        return;
    }
    state.emit(Effect::SnapshotWanted(Wanted::Survey));
    let is_overdrawn = |node: &Node| !node.load.drawn().is_within(&node.limits);
    if state[key].members().flat_map(|member| state.groups().ceilings(member.node())).any(is_overdrawn) {
        for other in state.keys() {
            offers::reclaim_excess(state, other, Reason::OverLimit);
        }
    }
}
