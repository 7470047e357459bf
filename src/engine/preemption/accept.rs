//! A framework's answer to its trial offer. Only here is anything killed.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use super::conditions::Conditions;
use super::kills::kill;
use super::launch::{fail_operations, persist_tasks, withdraw};
use super::open_trials::{due_for, note_decline};
use super::plan::Candidates;
use super::projection::{Party, Projection};
use super::trial::Trial;
use super::trials::{LaunchInHand, Leaving, Need, Relaunch};
use super::tuning::{LAUNCH_TIMEOUT, REVIEW_INTERVAL};
use super::victims::{BusyExecutors, Victim};
use crate::engine::ids::FrameworkKey;
use crate::engine::input::Verdict;
use crate::engine::offers;
use crate::engine::offers::outstanding::OfferOutcome;
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, Framework, State};
use crate::engine::steering::Steering;
use crate::model::{
    Action, AgentId, Executor, ExecutorId, Failure, Name, OfferResponse, Ports, Quantities, Resource, Scalar,
    Supply, Task,
};
use crate::util::backoff::Backoff;
use crate::util::text::clip;

const NO_ROOM: &str = "offergate: the room that it was offered can no longer be freed";
/// Of a framework's name, in the updates that another gets.
const LONGEST_NAME: usize = 100;

/// What can be done for an ACCEPT.
struct Grant {
    /// Whether each of its launches fits.
    fits: Vec<bool>,
    need: Need,
    /// With the part of each that its owner can spare.
    victims: Vec<(Victim, f64)>,
    harm: u64,
    is_beside_quotas: bool,
}

/// `None` if the master is to get the call after all. The trial's id is then taken out of it, or fails it.
pub(crate) fn answer(
    state: &mut State,
    steering: &Steering,
    key: FrameworkKey,
    call: &mut OfferResponse,
) -> Option<Verdict> {
    let position = state[key].trials.open.iter().position(|trial| call.offers.contains(&trial.id))?;
    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    let mut trial = framework.trials.open.remove(position);
    framework.offers.retire(trial.id.clone(), OfferOutcome::Reclaimed);
    if call.operations.is_empty() {
        call.offers.retain(|id| *id != trial.id);
        note_decline(&mut edit, trial, call.refuse);
        drop(edit);
        // A gang may decline several at once.
        return if call.offers.is_empty() {
            Some(Verdict::Absorb)
        } else {
            answer(state, steering, key, call)
        };
    }
    let Some(real) = real_part(framework, &trial, call) else {
        note_decline(&mut edit, trial, Duration::ZERO);
        return None;
    };
    if !needs_trial(framework, &trial, call, &real) {
        call.offers.retain(|id| *id != trial.id);
        note_decline(&mut edit, trial, call.refuse);
        return call.offers.is_empty().then_some(Verdict::Absorb);
    }
    // The master offers these again, together with what is freed.
    for id in &call.offers {
        let Some(shown) = framework.offers.take(id) else { continue };
        framework.offers.retire(id.clone(), OfferOutcome::Reclaimed);
        framework.calls.decline(shown.view.offer, Duration::ZERO);
    }
    trial.amounts += &real;
    edit.catch_up();

    let agent = trial.agent.clone();
    let mut call = take(call);
    let Some(grant) = grant(&edit, edit.framework(), &trial, &mut call, &real) else {
        withdraw(&mut edit, &mut call, |_| true, Failure::KilledLate, NO_ROOM);
        fail_operations(&mut edit, &call, NO_ROOM);
        edit.decide(Reason::PreemptionFailed, "fail a launch that no allowed victims would make room for");
        note_decline(&mut edit, trial, REVIEW_INTERVAL.longest);
        return Some(Verdict::Absorb);
    };
    hold(&mut edit, trial, call, grant);
    drop(edit);
    offers::clear_agent(state, steering, &agent);
    Some(Verdict::Hold)
}

/// What the call's other offers have. `None` if it launches on some that the master would not combine.
fn real_part(preemptor: &Framework, trial: &Trial, call: &OfferResponse) -> Option<Quantities> {
    let mut others = call.offers.iter().filter(|id| **id != trial.id);
    others.try_fold(Quantities::default(), |sum, id| {
        let view = &preemptor.offers.get(id)?.view;
        (view.offer.agent == trial.agent && preemptor.role_of(&view.offer) == trial.role)
            .then(|| sum + view.quantities())
    })
}

fn needs_trial(preemptor: &Framework, trial: &Trial, call: &mut OfferResponse, real: &Quantities) -> bool {
    if real.is_zero() {
        return true;
    }
    let reserved = reserved_by(call);
    let none = BTreeSet::new();
    let all = call.launches_mut().fold(reserved, |need, (executor, tasks)| {
        with_launch(
            need,
            executor.filter(|executor| is_new(preemptor, &trial.agent, executor, &none)).as_ref(),
            tasks,
        )
    });
    let pools = all.pools.total();
    !real.contains(&pools) || !pools.is_zero() && all.ports.overlaps(&trial.ports)
}

/// Goes by how things stand now, which may not be as they stood for the trial.
fn grant(
    state: &State,
    preemptor: &Framework,
    trial: &Trial,
    call: &mut OfferResponse,
    real: &Quantities,
) -> Option<Grant> {
    let preemptor = preemptor.member_in(&trial.role);
    let projection = Projection::new(state, preemptor);
    let agent = state.agents().get(&trial.agent)?;
    let due = due_for(&projection, trial)?;
    let conditions = Conditions::new(&projection, &due, &trial.role);
    let is_beside_quotas = conditions.ceilings.iter().any(|ceiling| ceiling.party == Party::Cluster);
    let grants = [BusyExecutors::Stay, BusyExecutors::Go].into_iter().filter_map(|busy| {
        let site = conditions.site(&trial.agent, agent, busy)?;
        let (fits, need) = fit(&conditions, &site, trial, call, real);
        if need.pools.total().is_zero() {
            return None;
        }
        // Less than this the master would not offer.
        let amounts = projection.least_offer(&trial.role, &need.amounts, &trial.amounts);
        let plan = site.fewest(&Need { amounts, ..need.clone() })?;
        let victims = site.victims(&plan).map(|(victim, part)| (victim.clone(), part)).collect();
        Some(Grant { fits, need, victims, harm: site.harm(&plan), is_beside_quotas })
    });
    grants.min_by_key(|grant| (grant.fits.iter().filter(|fits| !**fits).count(), grant.harm))
}

/// Takes the launches in order, as long as they are within the offers, what is due on top of the `real`
/// ones, and what can be freed.
fn fit(
    conditions: &Conditions<'_>,
    site: &Candidates<'_>,
    trial: &Trial,
    call: &mut OfferResponse,
    real: &Quantities,
) -> (Vec<bool>, Need) {
    let Conditions { projection, due, .. } = conditions;
    let largest = site.largest();
    let is_due = |before: &Need, after: &Need| {
        let before = before.pools.total() - real;
        let after = after.pools.total() - real;
        let more = after.clone() - &before;
        more.is_zero() || after.is_within(&due.amount) && (due.lacking.clone() - &before).overlaps(&more)
    };
    // The trial has no volume or dynamic reservation, so the master would turn down a task that names one.
    let has_only_ordinary = real.is_zero() && !call.makes_reservations();
    let is_valid = |task: &Task| {
        task.agent == trial.agent && (!has_only_ordinary || task.resources.iter().all(Resource::is_ordinary))
    };
    let is_granted = |before: &Need, after: &Need| {
        trial.amounts.contains(&after.pools.total())
            && is_due(before, after)
            && site.suffices(&largest, after)
    };
    let mut need = reserved_by(call);
    let mut executors = BTreeSet::new();
    if !is_granted(&Need::default(), &need) {
        return Default::default();
    }
    let fits = call.launches_mut().map(|(executor, tasks)| {
        let executor =
            executor.filter(|executor| is_new(&projection.preemptor, &trial.agent, executor, &executors));
        let with = with_launch(need.clone(), executor.as_ref(), tasks);
        let fits = tasks.iter().all(is_valid) && is_granted(&need, &with);
        if fits {
            need = with;
            executors.extend(executor.map(|executor| executor.id));
        }
        fits
    });
    (fits.collect(), need)
}

/// A reservation takes its room as a launch does, and so does a volume on a static reservation.
fn reserved_by(call: &OfferResponse) -> Need {
    let mut need = Need::default();
    for operation in &call.operations {
        match &operation.action {
            Action::Reserve(resources) => {
                add(&mut need, &Supply::unreserved(Resource::sum(resources)), &Ports::default());
            }
            Action::Create(volumes) => {
                let disks =
                    Vec::from_iter(volumes.iter().map(|volume| Resource { volume: None, ..volume.clone() }));
                add(&mut need, &Supply::of_ordinary(&disks), &Ports::default());
            }
            _ => {}
        }
    }
    need
}

fn is_new(
    preemptor: &Framework,
    agent: &AgentId,
    executor: &Executor,
    launched: &BTreeSet<ExecutorId>,
) -> bool {
    !launched.contains(&executor.id) && !preemptor.ledger.executors_on(agent).any(|id| *id == executor.id)
}

fn with_launch(mut need: Need, executor: Option<&Executor>, tasks: &[Task]) -> Need {
    let parts = tasks.iter().map(|task| (&task.resources, &task.ports));
    for (resources, ports) in parts.chain(executor.map(|executor| (&executor.resources, &executor.ports))) {
        add(&mut need, &Supply::of_ordinary(resources), ports);
    }
    need.amounts.add_to(&Name::Tasks, Scalar::ONE * tasks.len() as u64);
    need
}

fn add(need: &mut Need, pools: &Supply, ports: &Ports) {
    need.amounts += &pools.total();
    need.pools += pools;
    need.ports.add(ports);
}

fn hold(edit: &mut Edit<'_>, trial: Trial, mut call: OfferResponse, grant: Grant) {
    let now = edit.now();
    let mut fits = grant.fits.into_iter();
    withdraw(edit, &mut call, |_| fits.next() != Some(true), Failure::KilledLate, NO_ROOM);
    persist_tasks(edit, &call, true);

    let cause = cause(edit, &trial);
    let mut victims = Vec::new();
    let mut grace = Duration::ZERO;
    for (victim, part) in &grant.victims {
        grace = grace.max(edit[victim.owner].rule.settings.preempt_grace.unwrap_or_default());
        kill(&mut edit.edit(victim.owner), victim, *part < 1.0, &cause);
        victims.extend(victim.members.iter().map(|member| Leaving {
            owner: victim.owner,
            role: member.role.clone(),
            agent: member.agent.clone(),
            started: member.started,
            amounts: member.amounts.clone(),
        }));
    }
    edit.framework_mut().trials.search.note_launch(now);
    // One that came back first might take the ports.
    let oversize = grant.victims.iter().filter(|(_, part)| *part < 1.0 && grant.need.ports.is_empty());
    let relaunch = |(victim, part): &(Victim, f64)| Relaunch {
        owner: victim.owner,
        cpus: victim.amounts.scaled(1.0 - part).get(&Name::Cpus),
    };
    let relaunches = oversize.map(relaunch).collect();
    edit.hold_launch(LaunchInHand {
        call,
        trial,
        need: grant.need,
        victims,
        is_beside_quotas: grant.is_beside_quotas,
        relaunches,
        relaunches_began: None,
        deadline: now + grace + LAUNCH_TIMEOUT,
        next_look: now,
        revives: Backoff::default(),
        next_revive: now,
    });
}

fn cause(edit: &Edit<'_>, trial: &Trial) -> Arc<str> {
    let preemptor = edit.framework();
    let node = edit
        .groups()
        .lineage(preemptor.member_in(&trial.role).node())
        .nth(trial.entitlement.depth)
        .filter(|node| node.is_group());
    let what = trial.entitlement.basis.as_str();
    let whose = node.map_or(format!("its {what}"), |node| format!("the {what} of the {}", node.title()));
    format!("for {:?} ({}), toward {whose}", clip(&preemptor.info.name, LONGEST_NAME), preemptor.id).into()
}
