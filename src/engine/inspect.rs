//! A read-only view of the engine, for the operator. A caller reads frameworks a few at a time.

mod advice;
mod agents;
mod diagnosis;
pub(super) mod experience;
mod fair_shares;
mod fragments;
mod history;
mod job;
mod observed;
mod obstacle;
mod preemption;
mod quotas;
mod room;
mod wait;
mod words;

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::accounting::{tally, unseen};
use super::demand::Wants;
use super::ids::SessionId;
use super::jobs::{Countdown, countdowns, may_end};
use super::lifecycle::standing::Presence;
use super::packing::stranding::Needs;
use super::preemption::losses::LossKind;
use super::preemption::trials::SparedTask;
use super::state::{Framework, Member, State};
use super::steering::{BudgetStatus, Steering};
use super::tuning::SAMPLE;
use crate::model::{
    AgentId, FrameworkId, FrameworkInfo, FrameworkState, Host, IndexSet, Mode, OfferId, Payer, Process,
    Quantities, TaskId,
};
use crate::policy::{Budget, GroupPath, Order, Policy};
use advice::{Advice, Adviser};
pub(crate) use agents::{AgentStatus, Resident, Spare};
use diagnosis::Diagnostician;
use experience::Experience;
pub(crate) use fair_shares::PendingFairShares;
pub(crate) use history::BudgetStanding;
pub(crate) use observed::Excess;
use quotas::QuotaUse;

#[derive(Clone, Copy)]
pub(crate) struct Inspector<'a> {
    state: &'a State,
    steering: &'a Steering,
}

pub(crate) struct Diagnosis {
    /// The binding one first. With nothing in the way, there is one that says so.
    pub findings: Vec<Finding>,
    /// What is no obstacle, and still bears on the framework.
    pub remarks: Vec<String>,
}

pub(crate) struct Finding {
    pub reason: &'static str,
    pub cause: String,
    pub advice: Advice,
}

impl Diagnosis {
    pub(crate) const UNHINDERED: &str = obstacle::UNHINDERED;

    pub(crate) fn sentences(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let mut advised = BTreeSet::new();
        for Finding { cause, advice, .. } in &self.findings {
            let is_new = advice.key.is_none() || advised.insert((&advice.key, &advice.place));
            sentences.push(cause.clone());
            if is_new && !advice.sentence.is_empty() {
                sentences.push(advice.sentence.clone());
            }
        }
        [sentences, self.remarks.clone()].concat()
    }
}

#[derive(Clone)]
pub(crate) struct FrameworkStatus {
    pub id: FrameworkId,
    pub info: FrameworkInfo,
    /// That of its first role.
    pub group: GroupPath,
    /// One for each of its groups.
    pub parts: Vec<GroupPart>,
    pub mode: Mode,
    /// Whether it takes part in fair shares.
    pub is_enforced: bool,
    pub is_connected: bool,
    pub reason: &'static str,
    pub used: Quantities,
    pub offered: Quantities,
    pub limits: Quantities,
    /// Those that it shares with the other frameworks of its user.
    pub user_limits: Quantities,
    pub weight: f64,
    /// The same, lowered for past use.
    pub effective_weight: f64,
    pub priority: i32,
    /// Since its first launch.
    pub run_time: Option<Duration>,
    /// For how long its tasks have used next to no cpu, and the same once that is long.
    pub quiet: Option<Duration>,
    pub idle: Option<Duration>,
    /// Until its `max_run_time` or its `max_idle` ends it.
    pub ends_in: Option<Duration>,
    /// Whether any rule holds for it.
    pub was_served: bool,
    pub strikes: u32,
    /// What is left of an operator's pause.
    pub paused_for: Option<Duration>,
    pub due: Quantities,
    pub preempted: u64,
    pub offers: usize,
    pub oldest_offer: Option<Duration>,
    pub waiting: Option<Duration>,
    /// Its next task, if that fits nowhere and no limit is in its way. It is empty if its size is unknown.
    pub unplaced: Option<Quantities>,
    pub has_had_offer: bool,
    /// These two are empty unless it is observed.
    pub excesses: Vec<Excess>,
    pub spared: Vec<SparedTask>,
}

#[derive(Clone)]
pub(crate) struct GroupPart {
    pub group: GroupPath,
    pub used: Quantities,
    pub offered: Quantities,
}

pub(crate) struct Details {
    pub first_offer: Option<Instant>,
    pub first_launch: Option<Instant>,
}

pub(crate) struct GroupStatus {
    pub path: GroupPath,
    pub limits: Quantities,
    pub guarantees: Quantities,
    pub keep_free: Quantities,
    pub budget: Option<BudgetStanding>,
    /// The share that its past use comes to, if that counts.
    pub past_share: Option<f64>,
    pub order: Order,
    pub weight: f64,
    /// The same, lowered for past use.
    pub effective_weight: f64,
}

pub(crate) struct HeldOffer {
    pub id: OfferId,
    pub hostname: String,
    pub amounts: Quantities,
    pub age: Duration,
}

impl<'a> Inspector<'a> {
    pub(super) fn new(state: &'a State, steering: &'a Steering) -> Self {
        Self { state, steering }
    }

    /// By the wall clock as it last heard of it, in seconds since 1970.
    pub(crate) fn time(&self) -> f64 {
        self.state.time()
    }

    pub(crate) fn agent_count(&self) -> usize {
        self.state.agents().size()
    }

    pub(crate) fn budget(&self) -> BudgetStatus {
        self.steering.budget()
    }

    pub(crate) fn mode_switch(&self) -> Option<Mode> {
        self.state.mode_switch()
    }

    /// Whether the framework has a scheduler, here or at the master.
    pub(crate) fn is_connected(&self, id: &FrameworkId) -> bool {
        self.framework(id).is_some_and(|framework| framework.standing.presence() != Presence::Away)
    }

    pub(crate) fn explain(&self, id: &FrameworkId, main_file: &Path) -> Option<Diagnosis> {
        let state = self.state;
        let framework = self.framework(id)?;
        let quotas = QuotaUse::new(state);
        let case = Diagnostician::new(state, framework, &quotas);
        let obstacles = case.obstacles();
        let adviser = Adviser { case, main_file };
        let findings = obstacles.iter().map(|obstacle| Finding {
            reason: obstacle.as_str(),
            cause: words::describe(case, obstacle),
            advice: adviser.advise(obstacle),
        });
        let remarks = (words::describe_failures(case).into_iter())
            .chain(words::describe_contentment(case, obstacles.first()))
            .chain(words::describe_observation(case))
            .chain(wait::describe(state, case.framework, obstacles.first()))
            .chain(job::describe(state, framework))
            .chain(history::describe(state, case.framework, &obstacles))
            .chain(preemption::describe(state, framework));
        Some(Diagnosis { findings: findings.collect(), remarks: remarks.collect() })
    }

    /// What its framework is to be told, if the gate has killed the task.
    pub(crate) fn cause_of_end(&self, session: SessionId, task: &TaskId) -> Option<String> {
        let losses = &self.state[self.state.framework_of(session)?].losses;
        let loss = losses.of(&Process::Task(task.clone()))?;
        let verb = if loss.kind == LossKind::Preempted { "preempted" } else { "killed," };
        Some(format!("offergate: {verb} {}", loss.cause))
    }

    /// Whether a limit of time is to end the framework now.
    pub(crate) fn is_overdue(&self, id: &FrameworkId) -> bool {
        self.framework(id).is_some_and(|framework| {
            let mut countdowns = countdowns(framework, self.state.now()).into_iter();
            may_end(self.state, framework) && countdowns.any(|countdown| countdown.left().is_zero())
        })
    }

    pub(crate) fn session_of(&self, id: &FrameworkId) -> Option<SessionId> {
        self.framework(id)?.session()
    }

    /// How a group would stand with another budget.
    pub(crate) fn standing_with(&self, group: &GroupPath, budget: Budget) -> BudgetStanding {
        BudgetStanding::of(self.state, group, budget)
    }

    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.state.policy().clone()
    }

    /// What the cluster has, and what of it is running.
    pub(crate) fn totals(&self) -> (Quantities, Quantities) {
        (self.state.agents().total().clone(), self.state.groups().used())
    }

    /// What no task uses on the agents from which the master makes no offers.
    pub(crate) fn unavailable(&self) -> Quantities {
        room::inactive_room(self.state).1
    }

    /// The next few frameworks in order of id. Empty at the end.
    pub(crate) fn frameworks(&self, after: Option<&FrameworkId>) -> Vec<FrameworkStatus> {
        let rest = self.state.by_id().range::<FrameworkId, _>((after.map_or(Unbounded, Excluded), Unbounded));
        let quotas = QuotaUse::new(self.state);
        rest.take(SAMPLE / 2).map(|(_, key)| self.status_of(&self.state[*key], &quotas)).collect()
    }

    /// Finish it outside the engine's lock.
    pub(crate) fn fair_shares(&self) -> PendingFairShares {
        PendingFairShares::new(self.state)
    }

    pub(crate) fn group(&self, path: GroupPath) -> GroupStatus {
        let settings = self.state.policy().group(&path);
        let total = self.state.groups().total();
        GroupStatus {
            limits: settings.limits.resolve(total),
            guarantees: settings.guarantees.resolve(total),
            keep_free: settings.keep_free.resolve(total),
            order: settings.order,
            weight: settings.weight,
            effective_weight: self.state.groups().group(&path).map_or(settings.weight, |node| node.weight),
            budget: settings.budget.map(|budget| BudgetStanding::of(self.state, &path, budget)),
            past_share: history::past_share(self.state, &Payer::Group(path.text())),
            path,
        }
    }

    /// How long to wait between rounds of accounting, and between those with a checkpoint.
    pub(crate) fn tally_intervals(&self) -> (Duration, Duration) {
        tally::intervals(self.state)
    }

    /// Whether the tasks of a framework that the master has removed would correct its account.
    pub(crate) fn wants_tasks_of(&self, id: &FrameworkId, gone: &FrameworkState) -> bool {
        unseen::is_unsettled(self.state, id, gone)
    }

    /// What room must fit, or it is stranded.
    pub(crate) fn needs(&self) -> Needs {
        Needs::of(self.state)
    }

    pub(crate) fn agent(&self, id: &AgentId, needs: &Needs) -> AgentStatus {
        agents::status(self.state, id, needs)
    }

    pub(crate) fn residents(&self, id: &AgentId) -> Vec<Resident> {
        agents::residents(self.state, id)
    }

    /// The next few groups whose past use is remembered, in order of name. Empty at the end.
    pub(crate) fn groups_with_past(&self, after: Option<&str>) -> Vec<String> {
        let last = after.map(|group| Payer::Group(group.into()));
        let groups = self.state.past_use().payers_after(last.as_ref()).map_while(|payer| match payer {
            Payer::Group(group) => Some(group.clone()),
            Payer::Job { .. } => None,
        });
        groups.take(SAMPLE).collect()
    }

    /// Adds the next few agents, and returns whether there may be more.
    pub(crate) fn add_spare(&self, spare: &mut Spare, needs: &Needs) -> bool {
        spare.step(self.state, needs)
    }

    /// What a framework is shown of these agents.
    pub(crate) fn offered_on(
        &self,
        id: &FrameworkId,
        agents: &IndexSet<AgentId>,
    ) -> Vec<(AgentId, Quantities)> {
        let views = self
            .framework(id)
            .into_iter()
            .flat_map(|framework| framework.offers.shown())
            .map(|shown| &shown.view);
        let there = views.filter(|view| agents.contains(&view.offer.agent));
        there.map(|view| (view.offer.agent.clone(), view.quantities().clone())).collect()
    }

    pub(crate) fn has_limits(&self) -> bool {
        self.state.policy().has_limits()
    }

    pub(crate) fn name(&self, id: &FrameworkId) -> String {
        self.framework(id).map(|framework| framework.info.name.clone()).unwrap_or_default()
    }

    pub(crate) fn details(&self, id: &FrameworkId) -> Option<Details> {
        let Experience { first_offer, first_launch, .. } = self.framework(id)?.experience;
        Some(Details { first_offer, first_launch })
    }

    /// The oldest first.
    pub(crate) fn held_offers(
        &self,
        id: &FrameworkId,
        most: usize,
        is_wanted: impl Fn(&Host) -> bool,
    ) -> Vec<HeldOffer> {
        let all = self.framework(id).into_iter().flat_map(|framework| framework.offers.shown());
        let mut shown = Vec::from_iter(all.filter(|shown| is_wanted(&shown.view.offer.host)));
        shown.sort_by_key(|shown| shown.since);
        let held = shown.into_iter().take(most).map(|shown| HeldOffer {
            id: shown.view.offer.id.clone(),
            hostname: shown.view.offer.host.name().into(),
            amounts: shown.view.quantities().clone(),
            age: self.state.now() - shown.since,
        });
        held.collect()
    }

    fn framework(&self, id: &FrameworkId) -> Option<&'a Framework> {
        self.state.get(*self.state.by_id().get(id)?)
    }

    fn part_of(&self, member: Member<'_>) -> GroupPart {
        let load = &self.state.groups().node(member.node()).load;
        GroupPart { group: member.group().clone(), used: load.used.clone(), offered: load.shown.clone() }
    }

    fn status_of(&self, framework: &'a Framework, quotas: &'a QuotaUse<'a>) -> FrameworkStatus {
        let Framework { offers, experience, .. } = framework;
        let now = self.state.now();
        let is_waiting = framework.seems_to_want_more() && !offers.has_shown();
        let waiting = if is_waiting { framework.demand.waiting_since() } else { None };
        let hoard = framework.sync.hoard();
        let offer_times = offers.shown().map(|shown| shown.since).chain(hoard.map(|hoard| hoard.since));
        let obstacle = Diagnostician::new(self.state, framework, quotas).binding_obstacle();
        let is_unplaced =
            is_waiting && framework.demand.wants() == Wants::Surely && obstacle.is_lack_of_room();
        FrameworkStatus {
            id: framework.id.clone(),
            info: framework.info.clone(),
            group: framework.first_member().group().clone(),
            parts: framework.members().map(|member| self.part_of(member)).collect(),
            mode: framework.rule.settings.mode,
            is_enforced: framework.is_enforced(),
            is_connected: framework.session().is_some(),
            reason: obstacle.as_str(),
            used: framework.ledger.usage().clone(),
            offered: hoard.map_or_else(|| offers.cost(), |hoard| hoard.amounts.clone()),
            limits: framework.rule.limits.clone(),
            user_limits: self
                .state
                .groups()
                .user_of(framework.first_member().node())
                .map(|user| user.limits.clone())
                .unwrap_or_default(),
            weight: framework.rule.settings.weight,
            effective_weight: self.state.groups().node(framework.first_member().node()).weight,
            priority: framework.priority(),
            run_time: framework.job.run_time(now),
            quiet: framework.idleness.measured(now),
            idle: framework.idleness.marked(framework.rule.settings.max_idle, now),
            ends_in: countdowns(framework, now).into_iter().map(Countdown::left).min(),
            was_served: framework.sync.was_served(),
            strikes: framework.penalty.strikes(),
            paused_for: framework.standing.paused_until().map(|until| until - now),
            due: framework.trials.due().clone(),
            preempted: framework.losses.count(),
            offers: offers.shown().len(),
            oldest_offer: offer_times.min().map(|since| now - since),
            waiting: waiting.map(|since| self.state.now() - since),
            unplaced: is_unplaced.then(|| framework.need().unwrap_or_default()),
            has_had_offer: experience.first_offer.is_some(),
            excesses: observed::excesses(self.state, framework),
            spared: observed::spared(self.state, framework),
        }
    }
}
