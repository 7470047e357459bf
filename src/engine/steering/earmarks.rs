//! Starts and ends earmarks. `fairness::earmarks` says who deserves one.

use std::time::Duration;

use crate::engine::fairness::{self, Claim, Fairness, Pacing};
use crate::engine::reason::Reason;
use crate::engine::state::{Earmark, Edit, Purpose, State};
use crate::engine::tuning::{LONGEST_EARMARK_PAUSE, MOST_EARMARK_EXTENSIONS, SCAN, Span};
use crate::model::{AgentId, Offer, Quantities, Role};

/// Keeps the agent for the framework until `need` is free there, or nothing has ended there for `timeout`.
fn earmark(
    edit: &mut Edit<'_>,
    id: &AgentId,
    role: Role,
    need: Quantities,
    timeout: Duration,
    purpose: Purpose,
) {
    let now = edit.now();
    let Some(agent) = edit.agents().get(id) else { return };
    let action = format!("keep {} until {need} is free", agent.host.name().escape_debug());
    let ends_at =
        edit.framework().earmark().map_or(now + timeout * MOST_EARMARK_EXTENSIONS, |earlier| earlier.ends_at);
    edit.set_earmark(Earmark { agent: id.clone(), role, need, purpose, stalls_at: now + timeout, ends_at });
    edit.framework_mut().assume_demand(now);
    edit.decide(Reason::RoomKept, action);
}

/// Gives up on an earmark that has stopped growing, and leaves that agent alone for ever longer.
pub(in crate::engine) fn expire_earmark(edit: &mut Edit<'_>) {
    let now = edit.now();
    let Some(earmark) = edit.framework().earmark().filter(|earmark| earmark.deadline() <= now) else {
        return;
    };
    let (agent, role, was_guess) =
        (earmark.agent.clone(), earmark.role.clone(), earmark.purpose == Purpose::Guess);
    let framework = edit.framework_mut();
    framework.demand.is_satisfied |= was_guess;
    let pause = Span {
        shortest: framework.rule.settings.keep_room * MOST_EARMARK_EXTENSIONS,
        longest: LONGEST_EARMARK_PAUSE,
    };
    let decline = framework.declines.entry(&agent, &role, now);
    decline.no_earmark_until = now + pause.doubled(decline.failed_earmarks);
    decline.failed_earmarks += 1;
    edit.decide(Reason::RoomKept, "give up the room, since the tasks in its way do not end");
    edit.release_earmark();
}

/// A task has ended, which may have freed the headroom that an earmark on another agent waits for.
pub(in crate::engine) fn steer_earmarked_agents(state: &mut State) {
    let earmarks = state.with_earmark().filter_map(|framework| framework.earmark());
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
        state.edit(owner).extend_earmark();
        return false;
    }
    let Some(seeker) = taker.and_then(|taker| Fairness { state, pacing }.earmark_deserved(id, taker)) else {
        return false;
    };
    let purpose = if seeker.is_guess { Purpose::Guess } else { Purpose::Task };
    let timeout = state[seeker.key].rule.settings.keep_room;
    earmark(&mut state.edit(seeker.key), id, seeker.role, seeker.task, timeout, purpose);
    true
}

/// An offer from the earmarked agent is about to be shown. A full guess can answer the same question
/// about other frameworks.
pub(super) fn note_shown(edit: &mut Edit<'_>, offer: &Offer) {
    if !fairness::fills_earmark(edit, edit.framework(), offer.resources.total()) {
        return;
    }
    if edit.framework().has_earmark_for(Purpose::Guess) {
        let now = edit.now();
        for other in Vec::from_iter(edit.undecided().take(SCAN).map(|other| other.key)) {
            edit.edit(other).framework_mut().assume_demand(now);
        }
    }
    edit.release_earmark();
}
