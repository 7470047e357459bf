//! A framework's ACCEPT or DECLINE: what the master gets of it, and what it costs the framework.

use std::time::Duration;

use super::in_flight::{InFlightCall, InFlightResponse, Validated};
use super::validate::{Allowance, Validator};
use crate::engine::demand::Event;
use crate::engine::demand::learn::{learn_from_accept, learn_from_decline};
use crate::engine::ids::FrameworkKey;
use crate::engine::input::Outcome;
use crate::engine::offers::outstanding::{OfferOutcome, OutstandingOffers, ShownOffer};
use crate::engine::output::{Effect, Wanted};
use crate::engine::preemption;
use crate::engine::reason::Reason;
use crate::engine::shares::measure::{self, Fraction};
use crate::engine::state::{Charge, Edit, GroupTree, NodeKey, State};
use crate::engine::steering::Steering;
use crate::model::{Action, Cut, Failure, Name, OfferId, OfferResponse, Process, Quantities, Rewrite};
use crate::policy::dispatcher::is_driver;
use crate::util::text::counted;

pub(super) fn respond(
    state: &mut State,
    steering: &Steering,
    key: FrameworkKey,
    call: &OfferResponse,
) -> Rewrite {
    let outstanding = &state[key].offers;
    let invalidated = |id| invalidate_offer_id(id, outstanding);
    // Only so many outcomes are remembered, so an id that is unknown may have been reclaimed too.
    let is_late = call.offers.iter().any(|id| invalidated(id).is_some());
    let offer_ids =
        is_late.then(|| call.offers.iter().map(|id| invalidated(id).unwrap_or_else(|| id.clone())).collect());

    let response = charge(&mut state.edit(key), call, is_late);
    let rewrite = Rewrite {
        offers: offer_ids,
        refuse: upstream_filter(state, steering, key, &response).filter(|refuse| *refuse != call.refuse),
        cuts: response.validated.cuts.clone(),
    };
    *state.edit(key).in_flight_mut() = Some(InFlightCall::Response(Box::new(response)));
    rewrite
}

pub(super) fn complete(
    edit: &mut Edit<'_>,
    steering: &Steering,
    mut response: InFlightResponse,
    outcome: Outcome,
) {
    // Confirming an id goes through all its launches, and a call may repeat one.
    response.validated.charged.sort_unstable();
    response.validated.charged.dedup();
    let now = edit.now();
    let tick = edit.tick();
    edit.framework_mut().offers.set_in_flight(None);
    if response.validated.converts {
        edit.framework_mut().sync.note_conversion(tick);
        edit.emit(Effect::SnapshotWanted(Wanted::Survey));
    }
    let framework = edit.framework_mut();
    if outcome == Outcome::Refused {
        for process in &response.validated.charged {
            framework.ledger.roll_back(process);
        }
        match response.held {
            Some(call) => preemption::note_refused_launch(edit, call, response.offers),
            None => response.offers.into_iter().for_each(|shown| framework.offers.put(shown, now)),
        }
        return;
    }

    for process in &response.validated.charged {
        framework.ledger.settle(process, tick);
    }
    for shown in &response.offers {
        framework.penalty.note_answer(now - shown.since);
        framework.offers.retire(shown.view.offer.id.clone(), OfferOutcome::Spent);
    }
    edit.agents_mut().note_reservations(&response.validated.made);
    edit.note_returned(response.offers.iter().map(|shown| shown.view.offer.clone()));
    if let Some(first) = response.offers.first() {
        edit.emit(Effect::Held(now - first.since));
    }
    if response.is_invalid {
        // It says nothing of what the framework wants.
    } else if response.validated.launched.is_empty() && !response.validated.converts {
        for shown in &response.offers {
            let is_of_use = edit.framework().can_use(shown.view.quantities());
            edit.framework_mut().experience.note_decline(&shown.view, shown.is_share, is_of_use, now);
            steering.charge_for_look(edit, shown);
            learn_from_decline(edit, shown, response.refuse);
        }
    } else {
        learn_from_accept(edit, &response);
    }
    review_dispatcher(edit, &response.validated.charged);
    report_cuts(edit, response.validated);
}

/// A framework that only subscribes as Spark's dispatcher does is not bound as one.
fn review_dispatcher(edit: &mut Edit<'_>, launched: &[Process]) {
    let is_other = |process: &Process| matches!(process, Process::Task(task) if !is_driver(task));
    let framework = edit.framework();
    if framework.rule.is_dispatcher
        && !framework.job.has_launched_other_than_drivers()
        && launched.iter().any(is_other)
    {
        edit.framework_mut().job.note_launch_of_other_than_drivers();
        edit.apply_rule();
    }
}

/// Takes the offers that the call names, and charges the ledger for what it may launch on them.
fn charge(edit: &mut Edit<'_>, call: &OfferResponse, is_late: bool) -> InFlightResponse {
    let outstanding = &mut edit.framework_mut().offers;
    let mut offers = Vec::with_capacity(call.offers.len().min(outstanding.shown().len()));
    offers.extend(call.offers.iter().filter_map(|id| outstanding.take(id)));
    let places = || offers.iter().map(|shown| (&shown.view.offer.agent, &shown.view.offer.role));
    let is_one_place = places().next().is_some_and(|first| places().all(|place| place == first));
    let is_invalid = !(call.operations.is_empty() || offers.len() == call.offers.len() && is_one_place);

    let before = edit.framework().ledger.usage().clone();
    let validated = match offers.first() {
        _ if is_invalid => fail_invalid_accept(edit, call, is_late),
        Some(first) if !call.operations.is_empty() => validate(edit, first, &offers, call),
        _ => Validated::default(),
    };
    let size = |shape: &&Quantities| Fraction::from(measure::dominant(shape, edit.groups().total()));
    let smallest = validated.launched.iter().min_by_key(size);
    let framework = edit.framework_mut();
    let added = framework.ledger.usage().clone() - &before;
    let rest = sum(&offers, |shown| &shown.cost) - &added;
    framework.offers.set_in_flight(offers.first().map(|first| (first.role.clone(), rest)));
    if let Some(task) = smallest {
        framework.demand.learn_shape(task.clone());
    }
    InFlightResponse { offers, validated, refuse: call.refuse, is_invalid, held: None }
}

/// All the offers have the agent and the role of the `first`.
fn validate(
    edit: &mut Edit<'_>,
    first: &ShownOffer,
    offers: &[ShownOffer],
    call: &OfferResponse,
) -> Validated {
    let (framework, groups, last_tick) = edit.split();
    let node = framework.member_in(&first.role).node();
    let is_enforced = framework.is_enforced();
    let cost = sum(offers, |shown| &shown.cost);
    let headroom = groups.headroom(node);
    let own = sum(offers, |shown| shown.view.quantities()) - &cost;
    // Only a launch in hand has its tasks counted beforehand.
    let counted_tasks = cost.most_tasks().unwrap_or_default();
    let tasks_left = if is_enforced { headroom.most_tasks() } else { None };
    let allowance = Allowance {
        resources: (is_enforced && offers.iter().any(|shown| shown.view.is_trimmed())).then_some(cost),
        tasks: tasks_left.map(|left| left + counted_tasks),
        // An UNRESERVE can fail unseen, so what it frees must fit the limits on top of the reservation.
        own: own.within(&headroom),
        is_strict: is_enforced && groups.is_limited(node),
    };
    let max_offer = &framework.rule.max_offer;
    let validator = Validator {
        ledger: &mut framework.ledger,
        agent: &first.view.offer.agent,
        role: &first.role,
        offered: offers.iter().flat_map(|shown| shown.view.offer.resources.iter()).collect(),
        allowance,
        limit: |name: &Name| name_limit(groups, node, max_offer, name),
        last_tick,
        validated: Validated::default(),
    };
    let launches_spark_executor = call.tasks().any(|task| task.is_spark_executor);
    Validated { launches_spark_executor, ..validator.run(&call.operations) }
}

/// What is tightest for a resource, in words.
fn name_limit(groups: &GroupTree, leaf: NodeKey, max_offer: &Quantities, name: &Name) -> String {
    let limited = groups.ceilings(leaf).filter_map(|node| Some((node.headroom().bound(name)?, node)));
    match (limited.min_by_key(|(left, _)| *left), max_offer.bound(name)) {
        (Some((_, node)), _) if node.is_group() => {
            format!("the limit of {name}:{} of the {}", node.limits.get(name), node.title())
        }
        (Some((_, node)), _) => format!("this framework's limit of {name}:{}", node.limits.get(name)),
        (None, Some(most)) => format!("this framework's max_offer of {name}:{most}"),
        (None, None) => "this framework's fair share".to_owned(),
    }
}

/// The master will fail every task of this call. Spark's executors are failed here instead, in
/// a way that it does not hold against the agent.
fn fail_invalid_accept(edit: &mut Edit<'_>, call: &OfferResponse, is_late: bool) -> Validated {
    let mut validated = Validated::default();
    for (operation, action) in call.operations.iter().map(|operation| &operation.action).enumerate() {
        for (position, task) in action.tasks().iter().enumerate() {
            if is_late && task.is_spark_executor && matches!(action, Action::Launch(_)) {
                validated.cuts.push(Cut { operation, task: Some(position) });
                validated
                    .failed_tasks
                    .push(task.failure(Failure::KilledLate, "offergate: the offer was reclaimed"));
                continue;
            }
            let process = Process::Task(task.id.clone());
            let charge = Charge::invalid(edit.tick());
            edit.framework_mut().ledger.add(process.clone(), charge);
            validated.charged.push(process);
        }
    }
    if is_late {
        let tasks = counted(validated.charged.len() + validated.cuts.len(), "task");
        edit.decide(
            Reason::LateAccept,
            format_args!("fail {tasks} launched on an offer that it does not hold"),
        );
        let now = edit.now();
        edit.framework_mut().demand.observe(Event::Asked, now);
    }
    validated
}

/// The filter that the master should apply, if it is not the framework's own.
fn upstream_filter(
    state: &mut State,
    steering: &Steering,
    key: FrameworkKey,
    response: &InFlightResponse,
) -> Option<Duration> {
    if !state[key].is_enforced() || response.is_invalid {
        return None;
    }
    let first = response.offers.first()?;
    let brief = steering.yield_filter(state);
    let max_refuse = state[key].rule.settings.max_refuse;
    let mut refuse = response.refuse.min(max_refuse);
    if response.offers.iter().any(|shown| shown.view.is_trimmed()) {
        refuse = refuse.min(brief);
    }
    if refuse < brief && steering.is_awaited(state, key, &first.view.offer.agent) {
        refuse = brief;
    }
    if refuse > response.refuse || response.offers.iter().any(|shown| shown.view.is_trimmed()) {
        let ends = state.now() + refuse;
        state.edit(key).framework_mut().calls.note_gate_filter(ends);
    }
    if response.refuse > max_refuse {
        let asked = response.refuse.as_secs();
        state.log(key, Reason::MaxRefuse, format_args!("shorten a filter of {asked}s to {max_refuse:?}"));
    }
    Some(refuse)
}

fn report_cuts(
    edit: &mut Edit<'_>,
    Validated { failed_tasks, failed_operations, complaint, cuts, .. }: Validated,
) {
    let key = edit.key();
    if let Some(complaint) = complaint {
        edit.decide(
            Reason::Overreach,
            format_args!("cut {} from an ACCEPT; {complaint}", counted(cuts.len(), "item")),
        );
    }
    for failed in failed_tasks {
        edit.tell(key, |session| Effect::TaskFailed(session, failed));
    }
    for (id, message) in failed_operations {
        edit.tell(key, |session| Effect::OperationFailed(session, id, message));
    }
}

/// An id that is not the framework's to answer becomes one that the master cannot know. The master
/// then fails the call in its own words, and no other framework's offer is touched.
fn invalidate_offer_id(id: &OfferId, offers: &OutstandingOffers) -> Option<OfferId> {
    let note: &[u8] = match offers.get(id).map(|_| OfferOutcome::Spent).or_else(|| offers.outcome(id)) {
        Some(OfferOutcome::Spent) => return None,
        Some(OfferOutcome::Reclaimed) => b" (reclaimed by offergate)",
        None => b" (not held by this framework)",
    };
    Some([id.as_ref(), note].concat().as_slice().into())
}

fn sum(offers: &[ShownOffer], part: impl Fn(&ShownOffer) -> &Quantities) -> Quantities {
    offers.iter().fold(Quantities::default(), |sum, shown| sum + part(shown))
}
