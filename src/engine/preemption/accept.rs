//! A framework's answer to its trial offer. Only here is anything killed.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use super::launch::{fail_operations, persist_tasks, withdraw};
use super::outlook::{Outlook, Party};
use super::plan::{Site, Terms};
use super::search::note_decline;
use super::victims::{BusyExecutors, Victim};
use crate::engine::ids::FrameworkKey;
use crate::engine::input::Verdict;
use crate::engine::offers;
use crate::engine::reason::Reason;
use crate::engine::state::{
    Basis, Edit, Framework, LaunchInHand, Leaving, Loss, Need, OfferOutcome, State, Trial,
};
use crate::engine::steering::Steering;
use crate::engine::tuning::{LAUNCH_TIMEOUT, REVIEW_INTERVAL, TRIAL_WINDOW};
use crate::model::{
    Action, AgentId, Executor, ExecutorId, Failure, GateCall, Name, OfferResponse, Ports, Process,
    Quantities, Resource, Scalar, Supply, Task,
};
use crate::text::clip;

const NO_ROOM: &str = "offergate: the room that it was offered can no longer be freed";
/// Of a framework's name, in the updates that another gets.
const LONGEST_NAME: usize = 100;

/// What can be done for an ACCEPT.
struct Grant {
    /// Whether each of its launches fits.
    fits: Vec<bool>,
    need: Need,
    /// With whether each is more than its owner can spare.
    victims: Vec<(Victim, bool)>,
    harm: u64,
}

/// `None` if the master is to get the call, which has other offers to decline, or none that it could accept.
pub(in crate::engine) fn answer(
    state: &mut State,
    steering: &Steering,
    key: FrameworkKey,
    call: &mut OfferResponse,
) -> Option<Verdict> {
    state[key].trials.open.as_ref().filter(|trial| call.offers.contains(&trial.id))?;
    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    let mut trial = framework.trials.open.take()?;
    if call.operations.is_empty() {
        framework.offers.retire(trial.id.clone(), OfferOutcome::Spent);
        note_decline(&mut edit, trial, call.refuse);
        return (call.offers.len() == 1).then_some(Verdict::Absorb);
    }
    let is_beside = |id| {
        let offer = framework.offers.get(id).map(|shown| &shown.view.offer);
        *id == trial.id
            || offer.is_some_and(|offer| offer.agent == trial.agent && framework.role_of(offer) == trial.role)
    };
    let is_valid = call.offers.iter().all(is_beside);
    framework.offers.retire(trial.id.clone(), OfferOutcome::Reclaimed);
    if !is_valid {
        note_decline(&mut edit, trial, Duration::ZERO);
        return None;
    }
    // The master offers these again, together with what is freed.
    for id in &call.offers {
        let Some(shown) = framework.offers.take(id) else { continue };
        trial.amounts += shown.view.quantities();
        framework.offers.retire(id.clone(), OfferOutcome::Reclaimed);
        framework.calls.decline(shown.view.offer, Duration::ZERO);
    }
    edit.catch_up();

    let (agent, mut call) = (trial.agent.clone(), take(call));
    let Some(grant) = grant(&edit, edit.framework(), &trial, &mut call) else {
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

/// Goes by how things stand now, which may not be as they stood for the trial.
fn grant(state: &State, seeker: &Framework, trial: &Trial, call: &mut OfferResponse) -> Option<Grant> {
    let agent = state
        .agents()
        .get(&trial.agent)
        .filter(|agent| agent.is_active() && agent.promised_to().is_none())?;
    let may_launch =
        seeker.is_enforced() && state.exclusion(seeker).is_none() && agent.admits(&seeker.rule.group);
    let outlook = Outlook::new(state, seeker);
    let due = outlook.dues().into_iter().find(|due| due.entitlement == trial.entitlement);
    let due = due.filter(|_| may_launch && !state.is_regrouping())?;
    let terms = Terms::new(&outlook, &due, &trial.role);
    let grants = [BusyExecutors::Stay, BusyExecutors::Go].into_iter().filter_map(|busy| {
        let site = terms.site(&trial.agent, agent, busy)?;
        let (fits, need) = fit(&terms, &site, trial, call);
        let plan = site.fewest(&need).filter(|_| !need.pools.total().is_zero())?;
        let victims = site.victims(&plan).map(|(victim, part)| (victim.clone(), part < 1.0)).collect();
        Some(Grant { fits, need, victims, harm: site.harm(&plan) })
    });
    grants.min_by_key(|grant| (grant.fits.iter().filter(|fits| !**fits).count(), grant.harm))
}

/// Takes the launches in order, as long as they are within the offer, what is due, and what can be freed.
fn fit(terms: &Terms<'_>, site: &Site<'_>, trial: &Trial, call: &mut OfferResponse) -> (Vec<bool>, Need) {
    let (outlook, due, largest) = (terms.outlook, terms.due, site.largest());
    let held = outlook.held(Party::Node(due.node));
    let is_due = |before: &Need, after: &Need| match due.entitlement.basis {
        Basis::FairShare => after.amounts.is_within(&due.amount),
        Basis::Guarantee => {
            let (held, more) = (held.clone() + &before.amounts, after.amounts.clone() - &before.amounts);
            more.is_within(&Quantities::of(Name::Cpus, Scalar::ZERO))
                || outlook.state.groups().node(due.node).unmet_guarantee(&held, &more).is_some()
        }
    };
    let is_granted = |before: &Need, after: &Need| {
        trial.amounts.contains(&after.pools.total())
            && is_due(before, after)
            && site.suffices(&largest, after)
    };
    let (mut need, mut executors) = (Need::default(), BTreeSet::<ExecutorId>::new());
    for operation in &call.operations {
        if let Action::Reserve(resources) = &operation.action {
            add(&mut need, &Supply::unreserved(Resource::sum(resources)), &Ports::default());
        }
    }
    if !is_granted(&Need::default(), &need) {
        return Default::default();
    }
    let fits = call.launches_mut().map(|(executor, tasks)| {
        let executor = executor.filter(|executor| is_new(outlook.seeker, &trial.agent, executor, &executors));
        let with = with_launch(need.clone(), executor.as_ref(), tasks);
        let fits = tasks.iter().all(|task| task.agent == trial.agent) && is_granted(&need, &with);
        if fits {
            need = with;
            executors.extend(executor.map(|executor| executor.id));
        }
        fits
    });
    (fits.collect(), need)
}

fn is_new(seeker: &Framework, agent: &AgentId, executor: &Executor, launched: &BTreeSet<ExecutorId>) -> bool {
    !launched.contains(&executor.id) && !seeker.ledger.executors_on(agent).any(|id| *id == executor.id)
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
    let (now, mut fits) = (edit.now(), grant.fits.into_iter());
    withdraw(edit, &mut call, |_| fits.next() != Some(true), Failure::KilledLate, NO_ROOM);
    persist_tasks(edit, &call, true);

    let (cause, mut victims, mut grace) = (cause(edit, &trial), Vec::new(), Duration::ZERO);
    for (victim, is_oversize) in &grant.victims {
        grace = grace.max(edit[victim.owner].rule.settings.preempt_grace.unwrap_or_default());
        kill(&mut edit.edit(victim.owner), victim, *is_oversize, Loss { at: now, cause: cause.clone() });
        victims.extend(victim.members.iter().map(|member| Leaving {
            owner: victim.owner,
            agent: victim.agent.clone(),
            started: member.started,
            amounts: member.amounts.clone(),
        }));
    }
    let search = &mut edit.framework_mut().trials.search;
    // The next losses fall elsewhere.
    search.cursor += TRIAL_WINDOW;
    search.restart(now);
    let (need, deadline) = (grant.need, now + grace + LAUNCH_TIMEOUT);
    edit.hold_launch(LaunchInHand {
        call,
        trial,
        need,
        victims,
        deadline,
        next_look: now,
        revives: 0,
        next_revive: now,
    });
}

fn cause(edit: &Edit<'_>, trial: &Trial) -> Arc<str> {
    let seeker = edit.framework();
    let node =
        edit.groups().lineage(seeker.node()).nth(trial.entitlement.depth).filter(|node| node.is_group());
    let what = if trial.entitlement.basis == Basis::Guarantee { "guarantee" } else { "fair share" };
    let whose =
        node.map_or(format!("its {what}"), |node| format!("the {what} of the group \"{}\"", node.group));
    format!("for {:?} ({}), toward {whose}", clip(&seeker.info.name, LONGEST_NAME), seeker.id).into()
}

fn kill(edit: &mut Edit<'_>, victim: &Victim, is_oversize: bool, loss: Loss) {
    let (agent, is_idle) = (&victim.agent, !victim.rank.is_task);
    for member in &victim.members {
        let owner = edit.framework_mut();
        owner.losses.note_kill(member.process.clone(), loss.clone());
        let (what, call) = match member.process.clone() {
            Process::Executor(..) if victim.is_pod && !is_idle => continue,
            Process::Executor(_, executor) => (
                format!("shut down {}executor {executor}", if is_idle { "idle " } else { "" }),
                GateCall::Shutdown { executor, agent: agent.clone() },
            ),
            Process::Task(task) => (
                format!("kill task {task}"),
                GateCall::Kill { task, agent: agent.clone(), grace: owner.rule.settings.preempt_grace },
            ),
        };
        owner.calls.push(call);
        owner.losses.count += 1;
        let amounts = member.amounts.within(&Quantities::of(Name::Tasks, Scalar::ZERO));
        edit.decide(Reason::Preempted, format_args!("{what} ({amounts}) {}", loss.cause));
    }
    if is_oversize {
        let owner = edit.framework_mut();
        owner.losses.oversize = Some(victim.amounts.get(&Name::Cpus));
        owner.demand.is_shape_in_doubt = true;
        owner.demand.activate();
    }
}
