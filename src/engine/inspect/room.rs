//! The agents that have room for a framework's next task, sorted by why it does not have that room.

use crate::engine::shares::is_offered;
use crate::engine::state::{Agent, Member, State};
use crate::engine::tuning::{LATELY, REFILL};
use crate::model::{AgentId, Quantities, Role};

/// After so many revives that brought no offer, the master is taken to keep an agent from a framework.
const TELLING_MISSED_REVIVES: u32 = 3;

/// Where there is an agent, it is the first of its kind.
#[derive(Default)]
pub(super) struct Room {
    /// Nothing keeps it from some agent, so an offer is due.
    pub is_open: bool,
    /// Its own filter covers some.
    pub is_filtered: bool,
    pub is_below_min_offer: bool,
    pub going_to_another: Option<AgentId>,
    /// By an `[[agents]]` rule.
    pub kept: Option<AgentId>,
    pub kept_free: Option<AgentId>,
    pub not_offered: Option<AgentId>,
    /// The master could offer it this one, for all that the gate knows, and does not.
    pub withheld: Option<AgentId>,
}

impl Room {
    /// For one that `takes_all` that it is offered, what a task has just freed is not room but turnover.
    pub(super) fn search(state: &State, framework: Member<'_>, most_agents: usize, takes_all: bool) -> Self {
        let mut room = Self::default();
        let bound =
            if framework.is_enforced() { state.offer_bound(framework) } else { Quantities::default() };
        for (id, agent) in state.agents().roomy_agents().take(most_agents) {
            let is_turnover = takes_all && agent.last_vacated().is_some_and(|at| state.now() < at + REFILL);
            for role in framework.open_roles() {
                let site = Spot { state, framework, id, agent, role };
                if let Some(spare) = site.spare(&mut room)
                    && !is_turnover
                {
                    site.sort(&spare.within(&bound), &mut room);
                }
            }
        }
        room
    }

    /// Whether there is room that the policy and the master allow it.
    pub(super) fn has_any(&self) -> bool {
        self.is_open || self.is_filtered || self.going_to_another.is_some()
    }
}

/// How many agents make no offers, and what no task uses on them.
pub(super) fn inactive_room(state: &State) -> (usize, Quantities) {
    let agents = state.agents().inactive_agents();
    agents
        .fold((0, Quantities::default()), |(count, room), agent| (count + 1, room + &agent.unused().total()))
}

/// One agent, for one role of a framework.
struct Spot<'a> {
    state: &'a State,
    framework: Member<'a>,
    id: &'a AgentId,
    agent: &'a Agent,
    role: &'a Role,
}

impl Spot<'_> {
    /// What the framework may use there, if that is enough. Otherwise it notes why not.
    fn spare(&self, room: &mut Room) -> Option<Quantities> {
        let Self { state, framework, id, agent, role } = *self;
        let unused = agent.unused().usable_by(role);
        if !framework.can_use(&unused) {
            let fits_a_task = framework.demand.shape().is_none_or(|shape| unused.contains(shape));
            room.is_below_min_offer |= framework.is_enforced() && unused.can_run_a_task() && fits_a_task;
            return None;
        }
        let spare =
            if framework.is_enforced() { unused - &agent.kept_free_from(framework.group()) } else { unused };
        // Where tasks come and go, others may just have been quicker.
        let is_still = agent.last_vacated().is_none_or(|at| at + LATELY < state.now());
        let last = framework.agent_notes.get(id, role);
        let is_offered = is_offered(state, &framework, role, id, agent);
        let is_kept = framework.is_enforced() && !agent.admits(framework.group());
        // To remove either obstacle would not help.
        if is_kept && !is_offered {
            return None;
        }
        let kind = if !is_offered {
            &mut room.not_offered
        } else if is_kept {
            &mut room.kept
        } else if !framework.can_use(&spare) {
            &mut room.kept_free
        } else if is_still && last.is_some_and(|last| last.bar.failures() >= TELLING_MISSED_REVIVES) {
            &mut room.withheld
        } else {
            return Some(spare);
        };
        kind.get_or_insert_with(|| id.clone());
        None
    }

    fn sort(&self, view: &Quantities, room: &mut Room) {
        let Self { state, framework, id, agent, role } = *self;
        let next = agent.next_taker();
        if framework.agent_notes.get(id, role).is_some_and(|last| last.answer.refuses(view, state.now())) {
            room.is_filtered = true;
        } else if next.is_some_and(|other| other != framework.key)
            || !framework.can_use(&agent.idle().usable_by(role))
        {
            room.going_to_another.get_or_insert_with(|| id.clone());
        } else {
            room.is_open = true;
        }
    }
}
