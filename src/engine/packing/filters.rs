//! With `pack` the gate sets long filters on empty agents, and ends filters early that would cost a framework its gap.

use std::time::{Duration, Instant};

use crate::engine::state::{Framework, State};
use crate::model::AgentId;

/// For a framework whose tasks come and go. An empty agent that it is offered counts toward its share, so the master
/// would give the gaps to others.
const EMPTY_AGENT_FILTER: Duration = Duration::from_secs(30);

/// For an offer that goes back since the framework has better agents. `None` if the usual short one will do.
pub(crate) fn long_filter(state: &State, framework: &Framework, id: &AgentId) -> Option<Duration> {
    let is_empty = state.agents().get(id)?.occupants().is_empty();
    (is_empty && framework.is_churning(state.now())).then_some(EMPTY_AGENT_FILTER)
}

/// It declined those gaps while it had all that it wanted. If that still held, its next task would begin an empty agent.
pub(crate) fn forget_declines_at_task_end(framework: &mut Framework, now: Instant) {
    if framework.demand.has_declined_room() {
        framework.lift_filters(now);
    }
}

/// It is declining room for its task. If that task has yet to be replaced, it may need an agent that is kept from it.
pub(crate) fn lift_if_choosy(framework: &mut Framework, now: Instant) {
    if framework.demand.launches_in_a_row() == 0 && !framework.demand.has_declined_room() {
        framework.calls.owe_revive(now);
    }
}
