//! Starts and ends earmarks. `fairness::earmarks` says who deserves one.

use crate::engine::fairness::{self, Claim, Fairness, Pacing, Seeker};
use crate::engine::reason::Reason;
use crate::engine::state::{Earmark, Edit, Purpose, State};
use crate::engine::tuning::{LONGEST_EARMARK_PAUSE, MOST_EARMARK_EXTENSIONS, SCAN, Span};
use crate::model::{AgentId, Offer};

/// Keeps the agent for the seeker until its task fits there, or nothing has ended there for `keep_room`.
fn earmark(edit: &mut Edit<'_>, id: &AgentId, Seeker { claim, instead_of }: Seeker) {
    let (now, timeout) = (edit.now(), edit.framework().rule.settings.keep_room);
    let Some(agent) = edit.agents().get(id) else { return };
    let Claim { role, task: need, is_guess, .. } = claim;
    let action = format!("keep {} until {need} is free", agent.host.name().escape_debug());
    let earlier = instead_of.as_ref().and_then(|earlier| edit.framework().earmarks.on(earlier));
    let ends_at = earlier.map_or(now + timeout * MOST_EARMARK_EXTENSIONS, |earlier| earlier.ends_at);
    if let Some(earlier) = instead_of {
        edit.release_earmark(&earlier);
    }
    let purpose = if is_guess { Purpose::Guess } else { Purpose::Task };
    edit.add_earmark(Earmark { agent: id.clone(), role, need, purpose, stalls_at: now + timeout, ends_at });
    edit.framework_mut().assume_demand(now);
    edit.decide(Reason::RoomKept, action);
}

pub(in crate::engine) fn expire_earmarks(edit: &mut Edit<'_>) {
    let now = edit.now();
    while let Some(stalled) = edit.framework().earmarks.all().iter().find(|one| one.deadline() <= now) {
        give_up(edit, stalled.clone());
    }
}

/// Leaves the agent of an earmark that has stopped growing alone, for ever longer.
fn give_up(edit: &mut Edit<'_>, Earmark { agent, role, purpose, .. }: Earmark) {
    let now = edit.now();
    let framework = edit.framework_mut();
    framework.earmarks.window /= 2;
    framework.demand.is_satisfied |= purpose == Purpose::Guess;
    let pause = Span {
        shortest: framework.rule.settings.keep_room * MOST_EARMARK_EXTENSIONS,
        longest: LONGEST_EARMARK_PAUSE,
    };
    let decline = framework.declines.entry(&agent, &role, now);
    decline.no_earmark_until = now + pause.doubled(decline.failed_earmarks);
    decline.failed_earmarks += 1;
    edit.decide(Reason::RoomKept, "give up the room, since the tasks in its way do not end");
    edit.release_earmark(&agent);
}

/// A task has ended, which may have freed the headroom that an earmark on another agent waits for.
pub(in crate::engine) fn steer_earmarked_agents(state: &mut State) {
    let limited = state.with_earmark().filter(|framework| state.groups().is_limited(framework.node()));
    let earmarks = limited.filter_map(|framework| framework.earmarks.all().first());
    let agents: Vec<AgentId> = earmarks.map(|earmark| earmark.agent.clone()).collect();
    state.note_freed(agents);
}

/// A task has ended on the agent. Returns whether that is newly kept from `taker`.
pub(super) fn review_after_task_end(
    state: &mut State,
    pacing: Pacing,
    id: &AgentId,
    taker: Option<&Claim>,
) -> bool {
    if let Some(owner) = state.agents().get(id).and_then(|agent| agent.earmarked_for()) {
        state.edit(owner).extend_earmark(id);
        return false;
    }
    let Some(seeker) = taker.and_then(|taker| Fairness { state, pacing }.earmark_deserved(id, taker)) else {
        return false;
    };
    earmark(&mut state.edit(seeker.claim.key), id, seeker);
    true
}

/// An offer from the earmarked agent is about to be shown. A full guess can answer the same question
/// about other frameworks.
pub(super) fn note_shown(edit: &mut Edit<'_>, offer: &Offer) {
    if !fairness::fills_earmark(edit, edit.framework(), offer) {
        return;
    }
    if edit.framework().earmarks.has_guess() {
        let now = edit.now();
        for other in Vec::from_iter(edit.undecided().take(SCAN).map(|other| other.key)) {
            edit.edit(other).framework_mut().assume_demand(now);
        }
    }
    let earmarks = &mut edit.framework_mut().earmarks;
    earmarks.window = SCAN.min(earmarks.window + 1);
    edit.release_earmark(&offer.agent);
}
