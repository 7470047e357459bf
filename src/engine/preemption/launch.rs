//! A launch in hand, from the kills until the master gets it or its tasks fail. The framework hears of each task once.

use std::collections::BTreeSet;
use std::mem::take;
use std::time::Duration;

use super::payoff::{credit_lasting_launches, note_failed_launch};
use super::trials::{LaunchInHand, Relaunch};
use crate::engine::ids::FrameworkKey;
use crate::engine::offers;
use crate::engine::offers::outstanding::{HeldBackOffer, ShownOffer};
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, Framework, State};
use crate::engine::steering::{self, Steering};
use crate::engine::tuning::RUN_SPACING;
use crate::model::{
    Action, AgentId, Failure, GateCall, OfferResponse, Quantities, Scalar, StateRecord, Supply, Task,
    TaskFailure, TaskId, View,
};
use crate::util::backoff::TimeRange;

/// How long it waits for an owner to take back the part of its task that it could not spare.
const LONGEST_RELAUNCH: Duration = Duration::from_secs(2);
/// The pause between revives for the room, and after how many the frameworks in the way are suppressed.
const LAUNCH_REVIVE_PAUSE: TimeRange = TimeRange::new(Duration::from_millis(50), Duration::from_secs(1));
const REVIVES_BEFORE_CLEARING: u32 = 3;
/// How long there is no trial on an agent whose free room the master would not offer, unless it makes an offer there.
const UNOFFERED_AGENT_PAUSE: Duration = Duration::from_secs(3600);

/// Looks at the launches on whose agents something has changed.
pub(crate) fn follow_up(state: &mut State, steering: &Steering) {
    while let Some(key) = state.agents_mut().pop_changed_promise() {
        if state.get(key).is_some() {
            review(&mut state.edit(key), steering);
        }
    }
}

pub(super) fn review(edit: &mut Edit<'_>, steering: &Steering) {
    for id in agents_promised(edit.framework()) {
        review_relaunches(edit, steering, &id);
        let now = edit.now();
        let framework = edit.framework();
        let Some(launch) = framework.trials.launch_on(&id) else { continue };
        if is_ready(edit, framework, launch) {
            edit.framework_mut().calls.wake();
        } else if let Some(cause) = obstacle(edit, framework, launch) {
            fail(edit, steering, &id, cause);
        } else {
            ask_for_room(edit, steering, &id);
        }
        if let Some(launch) = edit.framework_mut().trials.launch_mut(&id) {
            let times = [launch.next_revive, launch.deadline].into_iter().filter(|at| now < *at);
            launch.next_look = times.fold(now + LAUNCH_REVIVE_PAUSE.longest, std::cmp::min);
        }
    }
}

/// A call that is ready, on the master's own offers, which then count as shown.
pub(crate) fn release(state: &mut State, key: FrameworkKey) -> Option<OfferResponse> {
    let ready = state[key].trials.launches().iter().find(|launch| is_ready(state, &state[key], launch));
    let id = ready?.trial.agent.clone();
    let now = state.now();
    let mut edit = state.edit(key);
    let real =
        Vec::from_iter(real_offers(edit.framework(), edit.framework().trials.launch_on(&id)?).cloned());
    let LaunchInHand { mut call, trial, need, .. } = finish(&mut edit, &id)?;
    persist_tasks(&mut edit, &call, false);
    edit.catch_up();

    call.offers = real.iter().map(|held| held.offer.id.clone()).collect();
    // The framework's filter is about what it saw.
    call.refuse = Duration::ZERO;
    let mut unseen = trial.amounts;
    let mut cost = need.amounts;
    for HeldBackOffer { offer, .. } in real {
        let amounts: Vec<Scalar> =
            offer.resources.iter().map(|entry| unseen.take(&entry.name, entry.amount)).collect();
        let view = View::new(offer, amounts);
        let cost = take(&mut cost);
        let expected = cost.clone();
        let shown = ShownOffer {
            view,
            role: trial.role.clone(),
            since: now,
            cost,
            expected,
            is_share: true,
            has_next_view: false,
            is_reported: false,
        };
        edit.show(shown, now);
    }
    let framework = edit.framework_mut();
    for id in &call.offers {
        framework.offers.take_held_back(id);
    }
    framework.winnings.note_release(&call, now);
    credit_lasting_launches(&mut edit);
    Some(call)
}

/// Returns the tasks that the gate has answered for, since the master does not know them.
pub(crate) fn kill(
    state: &mut State,
    steering: &Steering,
    key: FrameworkKey,
    task: &TaskId,
) -> BTreeSet<TaskId> {
    let holding =
        state[key].trials.launches().iter().find(|launch| launch.call.tasks().any(|held| held.id == *task));
    let Some(id) = holding.map(|launch| launch.trial.agent.clone()) else { return BTreeSet::new() };
    let mut edit = state.edit(key);
    let mut call =
        edit.framework_mut().trials.launch_mut(&id).map(|launch| take(&mut launch.call)).unwrap_or_default();
    let is_named = |tasks: &[Task]| tasks.iter().any(|held| held.id == *task);
    withdraw(
        &mut edit,
        &mut call,
        is_named,
        Failure::KilledInHand,
        "offergate: killed while room was being made for it",
    );
    let only_launches =
        call.operations.iter().all(|one| matches!(one.action, Action::Launch(_) | Action::LaunchGroup(..)));
    if only_launches && call.tasks().next().is_none() {
        finish(&mut edit, &id);
        note_failed_launch(&mut edit);
        offers::dispatch(&mut edit, steering);
    } else if let Some(launch) = edit.framework_mut().trials.launch_mut(&id) {
        launch.call = call;
    }
    [task.clone()].into()
}

/// The same. With no task named, it is about all.
pub(crate) fn reconcile(state: &mut State, key: FrameworkKey, named: &BTreeSet<TaskId>) -> BTreeSet<TaskId> {
    let held = state[key].trials.launches().iter().flat_map(|launch| launch.call.tasks());
    let asked = held.filter(|task| named.is_empty() || named.contains(&task.id));
    let asked = Vec::from_iter(asked.map(|task| (task.id.clone(), task.agent.clone())));
    for (task, agent) in asked.clone() {
        state.tell(key, |session| Effect::TaskStaging(session, task, agent));
    }
    asked.into_iter().map(|(task, _)| task).collect()
}

/// The master has dropped its offers, and the framework can be told nothing until it is back.
pub(crate) fn end_session(edit: &mut Edit<'_>) {
    for id in agents_promised(edit.framework()) {
        let Some(launch) = edit.take_launch(&id) else { continue };
        let tasks = launch.call.tasks().map(|task| (task.id.clone(), task.agent.clone()));
        edit.framework_mut().trials.unreported.extend(tasks);
        edit.decide(Reason::PreemptionFailed, "fail a launch in hand, since its subscription has ended");
        note_failed_launch(edit);
    }
    let trials = &mut edit.framework_mut().trials;
    trials.open.clear();
    trials.forget_dues();
    trials.search.forget_refusals(|_| true);
    trials.may_be_shown = false;
}

pub(crate) fn begin_session(edit: &mut Edit<'_>) {
    let now = edit.now();
    edit.framework_mut().trials.may_be_shown = true;
    edit.framework_mut().losses.repeat_all(now);
    for (task, agent) in edit.framework_mut().trials.take_unreported() {
        let message = "offergate: the subscription ended while room was being made for it".into();
        report(edit, TaskFailure { task, agent, failure: Failure::KilledLate, message });
    }
}

/// The framework had 202 for this call long ago, and never saw the offers that went with it.
pub(crate) fn note_refused_launch(edit: &mut Edit<'_>, mut call: OfferResponse, offers: Vec<ShownOffer>) {
    const REFUSED: &str = "offergate: the master refused the launch for which room had been made";
    edit.framework_mut().winnings.note_refusal();
    for shown in offers {
        edit.framework_mut().calls.decline(shown.view.offer, Duration::ZERO);
    }
    withdraw(edit, &mut call, |_| true, Failure::KilledLate, REFUSED);
    fail_operations(edit, &call, REFUSED);
    edit.decide(Reason::PreemptionFailed, "fail a launch that the master refused");
    note_failed_launch(edit);
}

/// Ends the launches of a call that `is_picked`, each of them a task or a task group.
pub(super) fn withdraw(
    edit: &mut Edit<'_>,
    call: &mut OfferResponse,
    mut is_picked: impl FnMut(&[Task]) -> bool,
    failure: Failure,
    message: &str,
) {
    for task in call.launches_mut().filter(|(_, tasks)| is_picked(tasks)).flat_map(|(_, tasks)| tasks) {
        task.is_withdrawn = true;
        report(edit, task.failure(failure, message));
    }
}

pub(super) fn fail_operations(edit: &mut Edit<'_>, call: &OfferResponse, message: &str) {
    let key = edit.key();
    for id in call.operations.iter().filter_map(|operation| operation.id.clone()) {
        edit.tell(key, |session| Effect::OperationFailed(session, id, message.into()));
    }
}

pub(super) fn persist_tasks(edit: &mut Edit<'_>, call: &OfferResponse, are_held: bool) {
    let key = edit.key();
    for task in call.tasks() {
        edit.persist(key, StateRecord::HeldTask(task.id.clone(), are_held.then(|| task.agent.clone())));
    }
}

fn report(edit: &mut Edit<'_>, failure: TaskFailure) {
    let key = edit.key();
    edit.persist(key, StateRecord::HeldTask(failure.task.clone(), None));
    edit.tell(key, |session| Effect::TaskFailed(session, failure));
}

fn agents_promised(framework: &Framework) -> Vec<AgentId> {
    framework.trials.launches().iter().map(|launch| launch.trial.agent.clone()).collect()
}

fn real_offers<'a>(
    framework: &'a Framework,
    launch: &'a LaunchInHand,
) -> impl Iterator<Item = &'a HeldBackOffer> {
    let trial = &launch.trial;
    framework
        .offers
        .held_back()
        .iter()
        .filter(|held| held.offer.agent == trial.agent && framework.role_of(&held.offer) == trial.role)
}

fn is_ready(state: &State, framework: &Framework, launch: &LaunchInHand) -> bool {
    let offered =
        Supply::of_ordinary(real_offers(framework, launch).flat_map(|held| held.offer.resources.iter()));
    // The gate does not read the ports of offers, so it waits for all that the agent has.
    let has_ports = || {
        let stock =
            state.agents().get(&launch.trial.agent).map(|agent| agent.unused().usable_by(&launch.trial.role));
        let all = real_offers(framework, launch)
            .fold(Quantities::default(), |sum, held| sum + held.offer.resources.total());
        let is_whole = |stock: Quantities| {
            !(stock - &all).can_run_a_task() || launch.revives.failures() > REVIVES_BEFORE_CLEARING
        };
        !launch.victims.iter().any(|victim| state.is_running(victim)) && stock.is_some_and(is_whole)
    };
    let member = framework.member_in(&launch.trial.role);
    let within_limits = state.groups().ceilings(member.node()).all(|node| {
        let room = node.limits.clone() - &node.load.drawn();
        launch.need.amounts.is_within(&room)
    });
    launch.need.pools.beyond(&offered).is_zero()
        && (launch.need.ports.is_empty() || has_ports())
        && launch.relaunches.is_empty()
        && within_limits
        && framework.is_enforced()
        && state.exclusion(member).is_none()
        && !state.is_regrouping()
}

fn obstacle(state: &State, framework: &Framework, launch: &LaunchInHand) -> Option<&'static str> {
    if state.agents().get(&launch.trial.agent).is_none_or(|agent| !agent.is_active()) {
        Some("its agent is gone")
    } else if !framework.is_enforced() || state.exclusion(framework.member_in(&launch.trial.role)).is_some() {
        Some("the policy for its framework has changed")
    } else if state.now() < launch.deadline {
        None
    } else if launch.victims.iter().any(|victim| state.is_running(victim)) {
        Some("the tasks in its way did not end in time")
    } else {
        Some("the master did not offer the room in time")
    }
}

/// Once the victims have ended, each owner with a relaunch gets a moment to answer an offer there.
fn review_relaunches(edit: &mut Edit<'_>, steering: &Steering, id: &AgentId) {
    let now = edit.now();
    let Some(launch) = edit.launch_on(id).filter(|launch| !launch.relaunches.is_empty()) else { return };
    let has_room = || !launch.victims.iter().any(|victim| edit.is_running(victim));
    let began = launch.relaunches_began.or_else(|| has_room().then_some(now));
    let is_open = |relaunch: &Relaunch| {
        let owner = edit.get(relaunch.owner).filter(|owner| owner.is_listening() && owner.is_enforced());
        owner.is_some_and(|owner| {
            let mut answers = owner.open_roles().filter_map(|role| owner.agent_notes.get(id, role));
            began.is_none_or(|began| {
                now < began + LONGEST_RELAUNCH && answers.all(|last| last.answer.at() <= began)
            })
        })
    };
    let open = Vec::from_iter(launch.relaunches.iter().copied().filter(is_open));
    let are_over = open.is_empty();
    let Some(launch) = edit.framework_mut().trials.launch_mut(id) else { return };
    launch.relaunches = open;
    launch.relaunches_began = began;
    if are_over {
        launch.revives.clear();
        launch.next_revive = now;
        offers::clear_agent(edit, steering, id);
    }
}

/// Each REVIVE starts a run. Whoever else gets the room in it sends it back, with a filter.
fn ask_for_room(edit: &mut Edit<'_>, steering: &Steering, id: &AgentId) {
    let now = edit.now();
    let key = edit.key();
    let Some((agent, launch)) = edit.agents().get(id).zip(edit.framework().trials.launch_on(id)) else {
        return;
    };
    let is_at_master = launch.need.pools.beyond(&agent.unused()).is_zero() && !agent.idle().total().is_zero();
    let role = launch.trial.role.clone();
    let revives = launch.revives;
    let next = launch.relaunches.first().map(|relaunch| relaunch.owner);
    if !is_at_master || now < launch.next_revive {
        return;
    }
    if revives.failures() == REVIVES_BEFORE_CLEARING && next.is_none() {
        steering::clear_the_way(edit, steering, key);
    }
    match next {
        Some(owner) => edit.edit(owner).framework_mut().revive_open_roles(),
        None => edit.framework_mut().calls.revive_for_launch(&role),
    }
    if let Some(launch) = edit.framework_mut().trials.launch_mut(id) {
        launch.revives.note_failure();
        launch.next_revive =
            now + revives.pause(LAUNCH_REVIVE_PAUSE).max(steering.budget().latency * RUN_SPACING);
    }
}

fn fail(edit: &mut Edit<'_>, steering: &Steering, id: &AgentId, cause: &str) {
    let Some(launch) = finish(edit, id) else { return };
    let pause = pause_on_agent(edit, &launch);
    let LaunchInHand { mut call, trial, .. } = launch;
    let message = format!("offergate: no room could be made for it, since {cause}");
    withdraw(edit, &mut call, |_| true, Failure::KilledLate, &message);
    fail_operations(edit, &call, &message);
    edit.decide(Reason::PreemptionFailed, format_args!("fail a launch in hand, since {cause}"));
    note_failed_launch(edit);
    let now = edit.now();
    let framework = edit.framework_mut();
    let failure_pause = framework.trials.search.paused_until().unwrap_or(now) - now;
    framework.agent_notes.entry(id, &trial.role, now).no_trial_until = now + pause.max(2 * failure_pause);
    edit.catch_up();
    offers::dispatch(edit, steering);
}

/// If the room is free and the master has not offered it, it has a reason that the gate cannot see, such as a whitelist.
fn pause_on_agent(state: &State, launch: &LaunchInHand) -> Duration {
    let agent = state.agents().get(&launch.trial.agent).filter(|agent| agent.is_active());
    let is_free = agent.is_some_and(|agent| launch.need.pools.beyond(&agent.unused()).is_zero());
    if is_free && launch.deadline <= state.now() { UNOFFERED_AGENT_PAUSE } else { Duration::ZERO }
}

/// Frees the agent, and suppresses again what the framework had suppressed.
fn finish(edit: &mut Edit<'_>, id: &AgentId) -> Option<LaunchInHand> {
    let launch = edit.take_launch(id)?;
    let framework = edit.framework_mut();
    let role = &launch.trial.role;
    if framework.calls.suppressed().contains(role) {
        framework.calls.push(GateCall::Suppress { roles: vec![role.clone()] });
    }
    Some(launch)
}
