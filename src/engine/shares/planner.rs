//! One pouring of what is free, and of what will soon be, onto real agents. It goes in steps, so that calls wait little.

mod holds;
mod looks;

use std::time::Duration;

use smallvec::smallvec;

use super::measure::{self, Fraction, cpus_and_memory};
use super::pouring::{Pouring, VesselId};
use super::reach::Place;
use super::targets::{Rival, Targets, band};
use crate::engine::calls::pending::KeptOut;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::packing::choice::Plenty;
use crate::engine::packing::suit;
use crate::engine::state::{End, Framework, List, Member, MemberId, NodeKey, State, is_exhausted};
use crate::engine::steering::waste::Cause;
use crate::engine::tuning::SAMPLE;
use crate::model::{AgentId, IndexMap, Name, Quantities, Role, Scalar, Supply};

/// A framework gets one task in each turn, and one more for every so many that it has had, so that pouring is quick.
const BATCHES: u64 = 32;

/// What a pouring comes to.
#[derive(Default)]
pub(crate) struct Plan {
    pub targets: Targets,
    /// Those that room is meant for, and that should therefore listen.
    pub grants: IndexMap<MemberId, Grant>,
    /// The agents that have room at the master now, each with the first that it is meant for.
    pub idle: Vec<(AgentId, Option<(FrameworkKey, Role)>)>,
    pub holds: Vec<NewHold>,
    /// Those that wait for the headroom of a group, in which nothing has ended for long.
    pub stalled: Vec<FrameworkKey>,
    /// Those for which headroom is being gathered, and how much of it lies idle meanwhile.
    pub gathering: Vec<FrameworkKey>,
    pub gathered: Quantities,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Grant {
    Share,
    /// It is only to see what is free.
    Look,
}

pub(crate) struct NewHold {
    pub key: FrameworkKey,
    pub role: Role,
    pub agent: AgentId,
    pub need: Quantities,
}

pub(crate) struct Planner {
    phase: Phase,
    pouring: Pouring,
    claimants: IndexMap<VesselId, Claimant>,
    /// The others that are eligible.
    bystanders: Vec<MemberId>,
    sites: Vec<Site>,
    /// For each size of task, the first cursor that may still find room for it.
    first_fits: IndexMap<Quantities, usize>,
    /// The sizes of task for which no more room is to be gathered.
    sizes_served: Vec<Quantities>,
    /// The usual time between runs.
    pace: Duration,
    /// The time since the last pouring.
    elapsed: Duration,
    plan: Plan,
    /// About how many frameworks and agents it has looked at.
    effort: usize,
}

/// In order, each with what it has left to do.
enum Phase {
    Frameworks(Vec<FrameworkKey>),
    Agents { done: usize },
    Pouring,
    Looks(Vec<MemberId>),
    Done,
}

/// A framework that surely wants more.
struct Claimant {
    id: MemberId,
    /// It has no room on the sites before this. With `pack` it goes over them twice, first for those that suit it.
    cursor: usize,
    /// How many tasks it has been given.
    poured: u64,
    /// Its task fits nowhere, and it is still in line only for holds.
    has_run_out: bool,
}

/// Room on one agent.
struct Site {
    agent: AgentId,
    state: SiteState,
    supply: Supply,
    left: Supply,
    /// The first that was given some of it.
    taker: Option<(FrameworkKey, Role)>,
    has_look: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SiteState {
    /// The master could offer it now.
    Idle,
    Offered,
    /// A task has just ended there, so another may.
    Forecast,
}

impl Planner {
    pub(crate) fn new(state: &State, as_of: Tick, pace: Duration, last: &Targets, elapsed: Duration) -> Self {
        let targets = Targets { as_of, leads: last.leads.clone(), ..Targets::default() };
        Self {
            phase: Phase::Frameworks(state.keys()),
            pouring: Pouring::new(state, state.groups().shareable()),
            claimants: IndexMap::default(),
            bystanders: Vec::new(),
            sites: Vec::new(),
            first_fits: IndexMap::default(),
            sizes_served: Vec::new(),
            pace,
            elapsed,
            plan: Plan { targets, ..Plan::default() },
            effort: 0,
        }
    }

    pub(crate) fn effort(&self) -> usize {
        self.effort
    }

    /// Spends about `effort`, and returns whether it is done.
    pub(crate) fn step(&mut self, state: &State, effort: usize) -> bool {
        let end = self.effort + effort;
        while self.effort < end {
            self.effort += 1;
            match &mut self.phase {
                Phase::Frameworks(keys) => match keys.pop() {
                    Some(key) => {
                        let enforced = state.get(key).filter(|framework| framework.is_enforced());
                        enforced
                            .into_iter()
                            .flat_map(Framework::members)
                            .for_each(|member| self.add_member(state, member));
                    }
                    None => self.phase = Phase::Agents { done: 0 },
                },
                Phase::Agents { done } => {
                    let position = *done;
                    *done += 1;
                    if !self.add_agent(state, position) {
                        self.line_up(state);
                    }
                }
                Phase::Pouring => match self.pouring.first() {
                    Some(leaf) => self.pour(state, leaf),
                    None => self.phase = Phase::Looks(self.lookers(state)),
                },
                Phase::Looks(ids) => match ids.pop() {
                    Some(id) => self.grant_look(state, id),
                    None => self.phase = Phase::Done,
                },
                Phase::Done => return true,
            }
        }
        false
    }

    pub(crate) fn into_plan(mut self) -> Plan {
        // One that has reached a limit of its own is a rival too, until it really has what it was given.
        for (leaf, Claimant { id, poured, has_run_out, .. }) in &self.claimants {
            if *poured > 0 && !has_run_out {
                self.plan.targets.rivals.push(Rival { id: *id, leaf: *leaf, task: None, limit: None });
            }
        }
        let idle = self.sites.into_iter().filter(|site| site.state == SiteState::Idle);
        self.plan.idle = idle.map(|site| (site.agent, site.taker)).collect();
        self.plan.targets.pouring = Some(self.pouring);
        self.plan
    }

    fn add_member(&mut self, state: &State, framework: Member<'_>) {
        let leaf = self.pouring.add(state, framework, framework.is_claiming());
        self.pouring.count(leaf, &framework.held());
        // Each return of such a one costs the others a run, so all of them come back together, when that can be paid for.
        // Others may keep the allowance spent, so one that has nothing left does not wait for it.
        let is_crowding = framework.is_kept_out() && framework.calls.is_kept_out_for(KeptOut::Crowding);
        if is_crowding && state.waste().is_spent(Cause::Looks) && !framework.usage().is_zero() {
            return;
        }
        if framework.is_claiming() {
            if let Some(task) = framework.known_task() {
                let tasks = band(state, &framework, state.flags().allocation_interval);
                self.pouring.allow_lead(leaf, &task.scaled(tasks));
                // Otherwise all behind it would wait at each end, though there may be room for them too.
                if let Some(places) = framework.demand.kept_places() {
                    self.pouring.limit(leaf, cpus_and_memory(&(framework.held() + &(&task * places))));
                }
                // Each return costs the master a run, so it comes back only a band below its target.
                if framework.is_kept_out() {
                    self.pouring.handicap(leaf, &task.scaled(band(state, &framework, self.pace)));
                }
            }
            self.claimants
                .insert(leaf, Claimant { id: framework.id(), cursor: 0, poured: 0, has_run_out: false });
        } else if framework.is_eligible() {
            self.bystanders.push(framework.id());
        }
    }

    /// Returns whether there was one at this position. For looks alone, a sample will do.
    fn add_agent(&mut self, state: &State, position: usize) -> bool {
        let roomy = state.agents().roomy_count();
        let is_for_looks = self.claimants.is_empty() && !state.policy().sharing.pack;
        let wanted = if is_for_looks { SAMPLE + self.bystanders.len() } else { roomy };
        let first = self.plan.targets.as_of.number() as usize;
        if position >= wanted.min(roomy) {
            return false;
        }
        let Some((id, agent)) = state.agents().roomy_agent((first + position) % roomy) else { return false };
        let idle = agent.idle();
        if agent.has_fresh_offer(state.now(), state.flags().allocation_interval) {
            self.add_site(id, SiteState::Offered, agent.unused() - &idle);
        }
        self.add_site(id, SiteState::Idle, idle);
        true
    }

    fn add_site(&mut self, agent: &AgentId, state: SiteState, supply: Supply) {
        if supply.total().can_run_a_task() {
            let left = supply.clone();
            self.sites.push(Site { agent: agent.clone(), state, supply, left, taker: None, has_look: false });
        }
    }

    fn line_up(&mut self, state: &State) {
        self.pouring.weigh_pools();
        let part = (self.elapsed.as_secs_f64() * state.tuning().lead_gain).min(1.0);
        self.plan.targets.leads = self.pouring.advance_leads(&self.plan.targets.leads, part);
        self.add_forecast(state);
        // Small tasks fill the small gaps first, and leave the large ones to those who need them.
        let scale = state.agents().largest();
        self.sites.sort_by_cached_key(|site| {
            let size = Fraction::from(measure::part_of(&cpus_and_memory(scale), &site.supply.total()));
            (site.state == SiteState::Forecast, size)
        });
        self.effort += self.sites.len() / 4;
        if state.policy().sharing.pack && !self.has_growing_claimant(state) {
            let present = self.sites.iter().filter(|site| site.state != SiteState::Forecast);
            self.plan.targets.plenty = Some(Plenty {
                agents: present.map(|site| site.agent.clone()).collect(),
                waiting: state.listed(List::Eligible).filter(|one| one.seems_to_want_more()).count(),
            });
        }

        let mut tasks = Vec::new();
        for (leaf, Claimant { id, .. }) in &self.claimants {
            let Some(framework) = state.member(*id) else { continue };
            self.plan.targets.steps.insert(*id, smallvec![(0, self.pouring.held(*leaf).clone())]);
            let a_cpu = || [(Name::Cpus, Scalar::ONE), (Name::Mem, Scalar::ONE)].into_iter().collect();
            tasks.push((*leaf, framework.known_task().unwrap_or_else(a_cpu)));
        }
        self.pouring.line_up(tasks.into_iter());
        self.phase = Phase::Pouring;
    }

    /// Whether one has wanted to grow for several runs, and may have it.
    fn has_growing_claimant(&self, state: &State) -> bool {
        let mut claimants = self.claimants.values().filter_map(|claimant| state.member(claimant.id));
        claimants.any(|framework| {
            let is_growing = framework.demand.has_grown_for(state.patience(), state.now());
            is_growing && framework.has_room_in(&state.groups().lasting_headroom(framework.node()))
        })
    }

    /// The tasks that have ended since about the last run stand for those that will end before the next.
    fn add_forecast(&mut self, state: &State) {
        let pace = self.pace;
        for end in state.turnover().latest().take_while(|end| state.now() < end.at + pace) {
            let Some(leaf) = self.owner_of(state, end) else { continue };
            let task = with_count(end.supply.total(), 1);
            if self.pouring.held(leaf).contains(&task) {
                self.pouring.release(leaf, &task);
                self.add_site(&end.agent, SiteState::Forecast, end.supply.clone());
            }
        }
    }

    fn owner_of(&self, state: &State, end: &End) -> Option<VesselId> {
        self.pouring.vessel_of(state.get(end.owner)?.member_in(&end.role).node())
    }

    /// It is this framework's turn.
    fn pour(&mut self, state: &State, leaf: VesselId) {
        let Some(framework) = state.member(self.claimants[&leaf].id) else {
            return self.pouring.retire(leaf);
        };
        if self.claimants[&leaf].has_run_out {
            if !self.hold_agent(state, leaf, framework) {
                self.pouring.retire(leaf);
            }
            return;
        }
        let Some((place, task, room)) = self.find_room(state, leaf, framework) else {
            return self.run_out(state, leaf, framework);
        };
        let headroom = self.pouring.headroom(leaf);
        let allowed = room.within(&headroom);
        let most = allowed.count(&task).min(headroom.most_tasks().unwrap_or(u64::MAX));
        if most == 0 {
            return self.reach_limit(state, leaf, framework, &task);
        }
        let claimant = &mut self.claimants[&leaf];
        let count = most.min(1 + claimant.poured / BATCHES);
        claimant.poured += count;
        let position = claimant.cursor % self.sites.len();
        let tasks = place.taken_by(&task * count, &allowed);
        let site = &mut self.sites[position];
        site.left.take(place.role, &tasks);
        site.taker.get_or_insert_with(|| (framework.key, place.role.clone()));
        self.plan.grants.insert(framework.id(), Grant::Share);
        self.give(leaf, framework.id(), &with_count(tasks, count));
    }

    fn give(&mut self, leaf: VesselId, id: MemberId, amounts: &Quantities) {
        self.pouring.give(leaf, amounts);
        let Targets { rivals, steps, .. } = &mut self.plan.targets;
        let Some(steps) = steps.get_mut(&id) else { return };
        if steps.last().is_some_and(|(run_out, _)| *run_out == rivals.len()) {
            steps.pop();
        }
        steps.push((rivals.len(), self.pouring.held(leaf).clone()));
    }

    /// Moves the framework's cursor to the next site where its task fits.
    fn find_room<'a>(
        &mut self,
        state: &'a State,
        leaf: VesselId,
        framework: Member<'a>,
    ) -> Option<(Place<'a>, Quantities, Quantities)> {
        let known = framework.known_task();
        let count = self.sites.len();
        let first_for_any = if state.policy().sharing.pack && known.is_some() { count } else { 0 };
        let site_at = |cursor: usize| (cursor < first_for_any + count).then(|| &self.sites[cursor % count]);
        let fits = |site: &Site, cursor: usize| match &known {
            Some(task) => {
                site.left.total().contains(task) && (cursor >= first_for_any || site.suits(state, task))
            }
            None => site.left.total().can_run_a_task(),
        };
        let first_fit = self.first_fits.entry(known.clone().unwrap_or_default()).or_default();
        while site_at(*first_fit).is_some_and(|site| !fits(site, *first_fit)) {
            *first_fit += 1;
        }
        let cursor = &mut self.claimants[&leaf].cursor;
        *cursor = (*cursor).max(*first_fit);
        while let Some(site) = site_at(*cursor) {
            if fits(site, *cursor)
                && let Some((id, _)) = state.agents().get_key_value(&site.agent)
            {
                self.effort += 1;
                let found = Place::all(state, framework, id).find_map(|place| {
                    place.claim(&site.supply)?;
                    let room = place.visible(&site.left)?;
                    Some((place, place.task_in(&room)?, room))
                });
                if found.is_some() {
                    return found;
                }
            }
            *cursor += 1;
        }
        None
    }

    /// Under a limit that it shares, it is a rival to the others there. Else it has all that it may have.
    fn reach_limit(&mut self, state: &State, leaf: VesselId, framework: Member<'_>, task: &Quantities) {
        let Some(limit) = self.pouring.shared_limit(leaf, &with_count(task.clone(), 1)) else {
            return self.pouring.retire(leaf);
        };
        let leaves_headroom_idle =
            self.claimants[&leaf].poured == 0 && !is_exhausted(&self.pouring.headroom(leaf));
        if leaves_headroom_idle {
            if !self.may_gather_headroom(state, framework, limit) {
                return self.pouring.retire(leaf);
            }
            self.gather_headroom(leaf, framework, task);
        }
        self.pouring.retire(leaf);
        self.add_rival(leaf, framework, Some(limit));
    }

    /// Its holds count as its own only from here on. Otherwise it would leave large gaps to others while it gathers more.
    fn run_out(&mut self, state: &State, leaf: VesselId, framework: Member<'_>) {
        self.add_rival(leaf, framework, None);
        self.claimants[&leaf].has_run_out = true;
        self.plan.targets.is_room_short = true;
        self.give_held_room(leaf, framework.id(), &holds::unfilled(state, framework));
    }

    fn add_rival(&mut self, leaf: VesselId, framework: Member<'_>, limit: Option<NodeKey>) {
        self.plan.targets.rivals.push(Rival {
            id: framework.id(),
            leaf,
            task: framework.known_task(),
            limit,
        });
    }
}

impl Site {
    fn suits(&self, state: &State, task: &Quantities) -> bool {
        let agent = state.agents().get(&self.agent);
        agent.is_some_and(|agent| suit::grade(task, &agent.capacity().total(), state.groups().total()) == 0)
    }
}

fn with_count(amounts: Quantities, tasks: u64) -> Quantities {
    amounts + &Quantities::of(Name::Tasks, Scalar::ONE * tasks)
}
