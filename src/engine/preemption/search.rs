//! Looks for a trial offer that a framework takes: agent by agent and size by size, and ever more slowly.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::conditions::Conditions;
use super::due::Due;
use super::open_trials::{can_honour, may_try, rescind};
use super::plan::{Candidates, Plan};
use super::projection::{Projection, division_for};
use super::trial::{Entitlement, Trial};
use super::trials::{Need, SparedTask};
use super::tuning::{LAUNCH_TIMEOUT, LONGEST_TRIAL, OBSERVED_TRIAL_GAP, REVIEW_INTERVAL, TRIAL_WINDOW};
use super::victims::BusyExecutors;
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::shares::Division;
use crate::engine::shares::measure::{self, Fraction, VictimRank, chiefly};
use crate::engine::state::{Agent, Edit, Framework, List, Member, MemberId, State, is_exhausted};
use crate::engine::tuning::{LEAST_CPUS, SAMPLE};
use crate::model::{AgentId, Name, OfferId, Ports, Process, Quantities, Resource, Role, Scalar, TrialOffer};
use crate::policy::units::NEVER;
use crate::util::text::counted;
use std::collections::BTreeMap;

/// Free room that the master has not offered for this long is taken to be out of reach.
const FREE_ROOM_WAIT: Duration = Duration::from_secs(15);
/// How many trial offers a gang may hold at once.
const MOST_OPEN_TRIALS: usize = 256;

/// In the order in which they are tried on one agent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Size {
    /// Just what is due, without the first victims that will do.
    Modest,
    /// Without all that may go, so with more of the other resources, and with their ports.
    Whole,
    WithExecutors,
}

struct Proposal {
    rank: ProposalRank,
    entitlement: Entitlement,
    agent: AgentId,
    role: Role,
    resources: Vec<Resource>,
    ports: Ports,
    /// How many it would kill.
    tasks: u64,
    /// Only for a framework that is observed.
    spared: Vec<SparedTask>,
}

/// The lower is shown first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ProposalRank {
    size: Size,
    has_maintenance: bool,
    is_working: bool,
    is_within_budget: bool,
    losses: u8,
    room: Reverse<Fraction>,
    harm: u64,
    first_victim: VictimRank,
}

enum Finding {
    NotYet(Instant),
    /// Among the agents that the search is at.
    Nothing,
    Found(Proposal),
}

/// What a framework is due in all its groups.
#[derive(Default)]
struct Review {
    /// The open trials that can no longer be honoured.
    void: Vec<OfferId>,
    entitlements: Vec<(Entitlement, Instant)>,
    due: Option<Quantities>,
    finding: Option<Finding>,
    effort: u32,
}

impl Review {
    fn add(&mut self, projection: &Projection<'_>) {
        let Projection { state, preemptor, .. } = *projection;
        let own = preemptor.trials.open.iter().filter(|trial| preemptor.answers_for(&trial.role));
        self.void.extend(own.filter(|trial| !can_honour(projection, trial)).map(|trial| trial.id.clone()));
        let dues = if may_ask(state, preemptor) { projection.dues() } else { Vec::new() };
        let since = |due: &Due| {
            let earlier =
                preemptor.trials.entitlements.iter().find(|(earlier, _)| *earlier == due.entitlement);
            earlier.map_or(state.now(), |(_, since)| *since)
        };
        self.entitlements.extend(dues.iter().map(|due| (due.entitlement, since(due))));
        if let Some(first) = dues.first() {
            self.due.get_or_insert_with(|| first.lacking.clone());
            let found = find(projection, dues.iter().map(|due| (due, since(due))));
            self.finding = Some(match (self.finding.take(), found) {
                (Some(Finding::NotYet(one)), Finding::NotYet(other)) => Finding::NotYet(one.min(other)),
                (Some(earlier @ Finding::Found(_)), _) | (Some(earlier), Finding::NotYet(_)) => earlier,
                (_, found) => found,
            });
        }
        self.effort += projection.effort();
    }
}

/// For each of a framework's groups in which it may be due a fair share.
pub(super) type Divisions = BTreeMap<MemberId, Division>;

/// What is to be poured before a review.
pub(super) fn divisions_for(state: &State, framework: &Framework) -> Divisions {
    let preempts_for_share = |member: &Member<'_>| {
        member.rule.settings.share_preempt_after < NEVER
            || state.groups().lineage(member.node()).any(|node| node.share_preempt_after.is_some())
    };
    let seekers = framework.members().filter(|member| may_ask(state, *member)).filter(preempts_for_share);
    seekers.map(|preemptor| (preemptor.id(), division_for(state, preemptor))).collect()
}

fn may_ask(state: &State, preemptor: Member<'_>) -> bool {
    let is_listening = preemptor.is_listening() && preemptor.open_roles().next().is_some();
    let is_known = state.knows_all_agents() && preemptor.sync.is_usage_known();
    let is_kept_back = state.exclusion(preemptor).is_some() || preemptor.penalty.is_running();
    is_listening && is_known && !is_kept_back && preemptor.fits_in(&preemptor.own_headroom())
}

/// Notes what the framework is due, and shows it a trial if it is time. Returns the effort that this took.
pub(super) fn review(edit: &mut Edit<'_>, mut divisions: Divisions) -> u32 {
    let mut review = Review::default();
    for member in edit.framework().members() {
        let projection = Projection::new(edit, member);
        match divisions.remove(&member.id()) {
            Some(division) => review.add(&projection.with_fair_shares(division)),
            None => review.add(&projection),
        }
    }
    let Review { void, entitlements, due, finding, effort } = review;
    for id in &void {
        rescind(edit, id);
    }
    let now = edit.now();
    let agents = edit.agents().size();
    let trials = &mut edit.framework_mut().trials;
    trials.entitlements = entitlements;
    trials.due = due.unwrap_or_default();
    match finding.unwrap_or(Finding::NotYet(now + REVIEW_INTERVAL.longest)) {
        Finding::NotYet(at) => trials.search.review_at(at),
        Finding::Nothing => trials.search.move_on(agents, now),
        Finding::Found(proposal) if edit.framework().is_enforced() => show(edit, proposal),
        Finding::Found(proposal) => observe(edit, &proposal),
    }
    effort
}

fn find<'a>(projection: &Projection<'_>, dues: impl Iterator<Item = (&'a Due, Instant)>) -> Finding {
    let now = projection.state.now();
    let preemptor = projection.preemptor;
    let most_open = if preemptor.rule.settings.gang { MOST_OPEN_TRIALS } else { 1 };
    if preemptor.trials.open.len() >= most_open || is_gang_leaving(projection.state) {
        return Finding::NotYet(now + REVIEW_INTERVAL.shortest);
    }
    let (ripe, waiting): (Vec<_>, Vec<_>) =
        dues.map(|(due, since)| (due, since + due.after)).partition(|(_, ripens)| *ripens <= now);
    let Some(ripe_since) = ripe.iter().map(|(_, ripened)| *ripened).min() else {
        let ripens = waiting.into_iter().map(|(_, ripens)| ripens);
        return Finding::NotYet(ripens.fold(now + REVIEW_INTERVAL.longest, Instant::min));
    };
    if awaits_free_room(projection, ripe_since) || !preemptor.is_enforced() && !preemptor.wants_more() {
        return Finding::NotYet(now + REVIEW_INTERVAL.shortest);
    }
    let best = ripe.into_iter().find_map(|(due, _)| {
        let each_role =
            preemptor.open_roles().filter_map(|role| best_in_window(&Conditions::new(projection, due, role)));
        each_role.min_by(|one, other| one.rank.cmp(&other.rank))
    });
    best.map_or(Finding::Nothing, Finding::Found)
}

/// A gang frees room beyond the launch that it was killed for, which may be enough for the next.
fn is_gang_leaving(state: &State) -> bool {
    let mut gangs = state.listed(List::InPreemption).filter(|owner| owner.rule.settings.gang);
    gangs.any(|gang| gang.losses.ending().any(|loss| state.now() < loss.at + LAUNCH_TIMEOUT))
}

/// Nobody is killed while room lies free that the framework might take.
fn awaits_free_room(projection: &Projection<'_>, ripe_since: Instant) -> bool {
    let Projection { state, preemptor, .. } = *projection;
    let now = state.now();
    if preemptor.trials.search.has_just_declined_room(now) {
        return false;
    }
    let is_in_time =
        now < preemptor.offers.last_shown().unwrap_or(ripe_since).max(ripe_since) + FREE_ROOM_WAIT;
    let mut bound = state.offer_bound(preemptor);
    if preemptor.offers.has_shown() {
        let own = preemptor.offers.cost();
        bound = bound.map(|name, most| most + own.get(name));
    }
    let a_cpu = || [(Name::Cpus, Scalar::ONE), (Name::Mem, Scalar::ONE)].into_iter().collect();
    let need = preemptor.need().unwrap_or_else(a_cpu);
    preemptor.open_roles().any(|role| {
        let mut bound = bound.clone();
        for ceiling in projection.quota_ceilings(role) {
            bound.tighten(&ceiling.headroom(&Quantities::default()));
        }
        projection.spend(state.agents().roomy_count().min(4 * SAMPLE));
        let mut agents = state.agents().roomy_agents().take(4 * SAMPLE);
        !is_exhausted(&bound)
            && agents.any(|(id, agent)| {
                let room = (agent.unused().usable_by(role) - &agent.kept_free_from(preemptor.group()))
                    .within(&bound);
                let is_filtered =
                    preemptor.agent_notes.get(id, role).is_some_and(|last| last.answer.refuses(&room, now));
                let is_collected = preemptor.rule.settings.gang
                    && preemptor.offers.shown().any(|shown| shown.view.offer.agent == *id);
                room.contains(&need)
                    && (is_in_time || is_filtered)
                    && !is_collected
                    && projection.is_allocatable(role, &room)
                    && may_try(projection, role, id, agent)
            })
    })
}

fn best_in_window(conditions: &Conditions<'_>) -> Option<Proposal> {
    let Projection { state, preemptor, .. } = *conditions.projection;
    // Others may yet accept theirs.
    let open = Vec::from_iter(
        state
            .listed(List::InPreemption)
            .flat_map(|other| other.trials.open.iter().map(move |trial| (other, trial))),
    );
    let shared = open.iter().filter(|(other, trial)| {
        state.groups().path(other.member_in(&trial.role).node()).contains(&conditions.due.node)
    });
    let amount = shared.fold(conditions.due.amount.clone(), |amount, (_, trial)| amount - &trial.amounts);
    if amount.iter().any(|(name, left)| left.is_zero() && !conditions.due.amount.get(name).is_zero()) {
        return None;
    }
    let window =
        state.agents().window(preemptor.trials.search.cursor(), TRIAL_WINDOW).filter(|(id, agent)| {
            let has_failed = preemptor
                .agent_notes
                .get(id, conditions.role)
                .is_some_and(|last| state.now() < last.no_trial_until);
            let is_on_trial = open.iter().any(|(_, trial)| trial.agent == **id);
            !has_failed && !is_on_trial && may_try(conditions.projection, conditions.role, id, agent)
        });
    window
        .filter_map(|(id, agent)| next_size(conditions, &amount, id, agent))
        .min_by(|one, other| one.rank.cmp(&other.rank))
}

fn next_size(
    conditions: &Conditions<'_>,
    amount: &Quantities,
    id: &AgentId,
    agent: &Agent,
) -> Option<Proposal> {
    let mut bound = amount.clone();
    bound.tighten(&conditions.projection.preemptor.rule.max_offer);
    let site = conditions.site(id, agent, BusyExecutors::Stay)?;
    let of_size =
        |size, site: &Candidates<'_>, plan: Plan| propose(conditions, id, size, site, &plan, &bound);
    of_size(Size::Modest, &site, site.modestly_toward(&aim(conditions, &bound)))
        .or_else(|| of_size(Size::Whole, &site, site.largest()))
        .or_else(|| {
            let has_executors =
                agent.occupants().values().any(|one| matches!(one.process, Process::Executor(..)));
            if !has_executors {
                return None;
            }
            let site = conditions.site(id, agent, BusyExecutors::Go)?;
            of_size(Size::WithExecutors, &site, site.largest())
        })
}

/// What is chiefly due, and enough of the rest for one task.
fn aim(conditions: &Conditions<'_>, bound: &Quantities) -> Need {
    let least = [(Name::Cpus, LEAST_CPUS), (Name::Mem, Scalar::ONE), (Name::Tasks, Scalar::ONE)];
    let task = conditions.projection.preemptor.need().unwrap_or_default().max(&least.into_iter().collect());
    let amounts = chiefly(&conditions.due.lacking).max(&task).within(bound);
    Need {
        amounts: conditions.projection.least_offer(conditions.role, &amounts, &amounts.max(bound)),
        ..Need::default()
    }
}

/// `None` if the plan needs no victim, or gives nothing that is worth showing.
fn propose(
    conditions: &Conditions<'_>,
    id: &AgentId,
    size: Size,
    site: &Candidates<'_>,
    plan: &Plan,
    bound: &Quantities,
) -> Option<Proposal> {
    let Projection { state, preemptor, .. } = conditions.projection;
    let role = conditions.role;
    let first_victim = site.victims(plan).next()?.0.rank;
    // It may combine the trial with the offers that it holds there.
    let held = preemptor.offers.shown().filter(|shown| shown.view.offer.agent == *id);
    let amounts = held.fold(site.room(plan), |room, shown| room - shown.view.quantities()).within(bound);
    let amounts = amounts.map(|name, amount| if *name == Name::Gpus { amount.floor() } else { amount });
    let is_refused = preemptor.trials.search.refused(state.now()).any(|trial| {
        trial.agent == *id
            && trial.role == *role
            && trial.amounts.contains(&amounts)
            && plan.ports.clone().without(&trial.ports).is_empty()
    });
    let is_of_use = preemptor.could_start(id, &amounts)
        && site.headroom(plan).most_tasks() != Some(0)
        && amounts.contains(&preemptor.rule.min_offer)
        && amounts.overlaps(&conditions.due.lacking)
        && conditions.projection.is_allocatable(role, &amounts);
    (is_of_use && !is_refused).then(|| Proposal {
        rank: ProposalRank {
            size,
            has_maintenance: state.agents().get(id).is_some_and(|agent| agent.unavailability.is_some()),
            is_working: site.victims(plan).any(|(victim, _)| victim.rank.is_task && victim.rank.is_working),
            is_within_budget: site.victims(plan).any(|(victim, _)| victim.rank.is_within_budget),
            losses: site.victims(plan).map(|(victim, _)| victim.rank.losses).max().unwrap_or_default(),
            room: Reverse(measure::dominant(&amounts, &chiefly(&conditions.due.lacking)).into()),
            harm: site.harm(plan),
            first_victim,
        },
        entitlement: conditions.due.entitlement,
        agent: id.clone(),
        role: role.clone(),
        resources: plan.supply.entries_for(role, &amounts),
        ports: plan.ports.clone(),
        tasks: site.victims(plan).filter_map(|(victim, _)| victim.amounts.most_tasks()).sum(),
        spared: if preemptor.is_enforced() { Vec::new() } else { spared_by(state, site, plan) },
    })
}

fn spared_by(state: &State, site: &Candidates<'_>, plan: &Plan) -> Vec<SparedTask> {
    let members =
        site.victims(plan).flat_map(|(victim, _)| victim.members.iter().map(|member| (victim.owner, member)));
    let spared = members.take(SAMPLE).map(|(owner, member)| SparedTask {
        framework: state[owner].id.clone(),
        id: match &member.process {
            Process::Task(task) => task.text(),
            Process::Executor(_, executor) => executor.text(),
        },
        amounts: member.amounts.clone(),
    });
    spared.collect()
}

fn show(edit: &mut Edit<'_>, Proposal { entitlement, agent, role, resources, ports, .. }: Proposal) {
    let id = OfferId::of_trial(&agent, edit.tick().number());
    let key = edit.key();
    let now = edit.now();
    let framework = edit.framework();
    let amounts = Resource::sum(&resources);
    let Some(Agent { host, address, unavailability, profile: Some(profile), .. }) = edit.agents().get(&agent)
    else {
        return;
    };
    let action = format!("offer {amounts} on {} that could be freed", host.name().escape_debug());
    let offer = TrialOffer {
        id: id.clone(),
        framework: framework.id.clone(),
        role: role.clone(),
        is_multi_role: framework.info.is_multi_role,
        refines_reservations: framework.info.refines_reservations,
        agent: agent.clone(),
        host: host.clone(),
        address: *address,
        profile: profile.clone(),
        unavailability: *unavailability,
        resources,
        ports: ports.clone(),
        executors: framework.ledger.executors_on(&agent).cloned().collect(),
    };
    let expires = now + framework.contended_hold().min(LONGEST_TRIAL);
    let trials = &mut edit.framework_mut().trials;
    trials.open.push(Trial { id, agent, role, amounts, ports, entitlement, expires });
    trials.search.note_trial();
    edit.tell(key, |session| Effect::ShowTrial(session, offer.into()));
    edit.decide(Reason::TrialOffer, action);
}

fn observe(edit: &mut Edit<'_>, proposal: &Proposal) {
    let host = edit.agents().get(&proposal.agent).map(|agent| agent.host.name().escape_debug().to_string());
    let amounts = Resource::sum(&proposal.resources);
    let tasks = counted(proposal.tasks as usize, "task");
    let named =
        Vec::from_iter(proposal.spared.iter().map(|task| format!("{:?} of {}", task.id, task.framework)));
    let action = format!(
        "offer {amounts} on {}, and kill up to {tasks} for it: {}",
        host.unwrap_or_default(),
        named.join(", ")
    );
    let next = edit.now() + OBSERVED_TRIAL_GAP;
    edit.framework_mut().trials.spared = Some((edit.now(), proposal.spared.clone()));
    edit.framework_mut().trials.search.review_at(next);
    edit.decide(Reason::TrialOffer, action);
}
