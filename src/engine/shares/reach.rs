//! What a framework can reach on one agent, and how large its task is there.

use super::measure::cpus_and_memory;
use crate::engine::demand::Size;
use crate::engine::state::{Agent, Framework, Kind, Member, State};
use crate::model::{AgentId, AgentProfile, Name, Quantities, Role, Scalar, Supply};

/// One agent, for one role of a framework.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub state: &'a State,
    /// As a member of the group that the role has.
    pub framework: Member<'a>,
    pub role: &'a Role,
    pub id: &'a AgentId,
    pub agent: &'a Agent,
}

impl<'a> Place<'a> {
    pub(crate) fn new(
        state: &'a State,
        framework: &'a Framework,
        role: &'a Role,
        id: &'a AgentId,
    ) -> Option<Self> {
        Some(Self { state, framework: framework.member_in(role), role, id, agent: state.agents().get(id)? })
    }

    /// One for each role that the member listens in.
    pub(crate) fn all(
        state: &'a State,
        framework: Member<'a>,
        id: &'a AgentId,
    ) -> impl Iterator<Item = Self> {
        let agent = state.agents().get(id);
        framework
            .open_roles()
            .filter_map(move |role| Some(Self { state, framework, role, id, agent: agent? }))
    }

    /// Whether both the policy and the master let the framework have the agent at all.
    pub(crate) fn is_open(self) -> bool {
        let Self { state, framework, role, id, agent } = self;
        let is_kept = !agent.admits(framework.group()) || agent.promised_to().is_some();
        !(is_kept && framework.is_enforced()) && is_offered(state, &framework, role, id, agent)
    }

    /// What it would be shown of `supply` but for its limits, if that is of any use.
    pub(crate) fn visible(self, supply: &Supply) -> Option<Quantities> {
        let Self { state, framework, role, id, agent } = self;
        let mut room = supply.usable_by(role);
        if framework.is_enforced() {
            room -= &agent.kept_from(framework);
        }
        let is_enough = framework.could_start(id, &room)
            && room.contains(&framework.rule.min_offer)
            && state.flags().is_allocatable_to(&framework.info.offer_filters, role, &room);
        (is_enough && self.is_open()).then_some(room)
    }

    /// The same, unless it has just declined that, or the master has failed to offer it.
    pub(crate) fn room(self, supply: &Supply) -> Option<Quantities> {
        self.visible(supply).filter(|room| !self.is_ruled_out(room, &Quantities::default()))
    }

    /// The same, if its task fits that. What it has declined while its limits hid that room does not count.
    pub(crate) fn room_for_task(self, supply: &Supply) -> Option<Quantities> {
        let room = self.visible(supply)?;
        let task = self.task_in(&room)?;
        (!self.is_ruled_out(&room, &task)).then_some(room)
    }

    /// About what it would be shown of `room`, taken to be no less than `least`.
    fn is_ruled_out(self, room: &Quantities, least: &Quantities) -> bool {
        let Some(last) = self.framework.agent_notes.get(self.id, self.role) else { return false };
        let view = room.within(&self.state.offer_bound(self.framework)).max(least);
        last.rules_out(&view, self.state.now())
    }

    /// Its task, if that fits. A guess is twice what was declined, and any room well above that is worth a try.
    pub(crate) fn task_in(self, room: &Quantities) -> Option<Quantities> {
        let task = self.task();
        let least = match self.framework.demand.size() {
            Size::Guessed(_) => {
                task.scaled(self.state.tuning().least_guess).max(&self.framework.rule.min_offer)
            }
            _ => task.clone(),
        };
        room.contains(&least).then(|| task.within(room))
    }

    /// The same, for one that surely wants more. If it is choosy, that holds only where it has been launching.
    pub(crate) fn claim(self, supply: &Supply) -> Option<Quantities> {
        if !self.is_liked() {
            return None;
        }
        self.room_for_task(supply)
    }

    pub(crate) fn is_liked(self) -> bool {
        let last = || self.framework.agent_notes.get(self.id, self.role);
        !self.framework.demand.has_own_placement() || last().is_some_and(|last| last.answer.was_launch())
    }

    /// What its next task is taken to need.
    pub(crate) fn task(self) -> Quantities {
        self.framework.known_task().unwrap_or_else(|| {
            let cpus = match self.framework.demand.size() {
                Size::Guessed(cpus) => cpus,
                Size::Unknown | Size::LikeTheLast(_) => Scalar::ONE,
            };
            let capacity = self.capacity();
            let mut slice = capacity.scaled(cpus.fraction_of(capacity.get(&Name::Cpus)).min(1.0));
            slice.set(&Name::Mem, slice.get(&Name::Mem).floor());
            slice.within(&most_allowed(self.state, self.framework)).max(&self.framework.rule.min_offer)
        })
    }

    /// What `tasks` come to in `room`. Those that grow with their offers take as large a part of its cpus as of the rest.
    pub(crate) fn taken_by(self, tasks: Quantities, room: &Quantities) -> Quantities {
        if !self.framework.demand.is_elastic() {
            return tasks;
        }
        let cpus = room.scaled(tasks.dominant_fraction(room)).get(&Name::Cpus).floor();
        tasks.max(&Quantities::of(Name::Cpus, cpus))
    }

    /// How many cpus, with their part of the agent's memory, `amounts` has.
    pub(crate) fn cpus_worth(self, amounts: &Quantities) -> Scalar {
        let capacity = self.capacity();
        let memory = amounts.get(&Name::Mem).fraction_of(capacity.get(&Name::Mem));
        amounts.get(&Name::Cpus).min(Scalar::from_f64(capacity.get(&Name::Cpus).to_f64() * memory))
    }

    /// How many cpus, with their part of the agent's memory, have all of `amounts`.
    pub(crate) fn cpus_to_cover(self, amounts: &Quantities) -> Scalar {
        let capacity = self.capacity();
        let cpus = capacity.get(&Name::Cpus).to_f64() * amounts.dominant_fraction(&capacity);
        Scalar::from_thousandths((cpus * 1000.0).ceil() as u64)
    }

    fn capacity(self) -> Quantities {
        cpus_and_memory(&self.agent.capacity().usable_by(self.role))
    }
}

/// Three quarters of the agent, or the most that the framework may have. Declining this much means
/// something even if its tasks are unknown.
pub(crate) fn ample(place: Place<'_>) -> Quantities {
    place.capacity().map(|_, all| all.split(4) * 3).within(&most_allowed(place.state, place.framework))
}

/// The most that an unknown task is taken to need. That is half of a limit that the framework shares, since all of it
/// could hardly be gathered.
fn most_allowed(state: &State, framework: Member<'_>) -> Quantities {
    let mut most = framework.rule.max_offer.clone();
    for node in state.groups().ceilings(framework.node()) {
        let attainable = node.limits.clone() - &framework.usage();
        let parts = (node.load.eligible as u64).clamp(1, 2);
        most.tighten(&attainable.map(|_, amount| amount.split(parts)));
    }
    most
}

/// What the master goes by. An offer that it has made proves that it can make it.
pub(crate) fn is_offered(
    state: &State,
    framework: &Framework,
    role: &Role,
    id: &AgentId,
    agent: &Agent,
) -> bool {
    let meets_constraints = |profile: &AgentProfile| {
        state.flags().ignores_offer_constraints || framework.constraints.allow(role, &agent.host, profile)
    };
    is_offered_kind(state, framework, agent.kind()) && agent.profile.as_deref().is_none_or(meets_constraints)
        || framework.agent_notes.get(id, role).is_some_and(|last| last.is_offered_anyway)
}

pub(super) fn is_offered_kind(state: &State, framework: &Framework, kind: &Kind) -> bool {
    (framework.info.takes_gpus || !kind.has_gpus || !state.flags().filter_gpu_resources)
        && (framework.info.is_region_aware || !kind.is_remote)
}
