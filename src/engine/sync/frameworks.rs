//! Checks one framework against a snapshot.

use std::cmp::Ordering;

use crate::engine::accounting::unseen;
use crate::engine::demand::{Event, Size};
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::output::{Effect, Wanted};
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, State};
use crate::engine::steering::Steering;
use crate::engine::tuning::LONGEST_ABSENCE;
use crate::engine::{lifecycle, offers};
use crate::model::{Departure, FrameworkState, Name, Quantities, Resource, Snapshot};

/// Takes the framework's entry out of the snapshot, and returns how many tasks that had.
pub(super) fn merge(state: &mut State, key: FrameworkKey, snapshot: &mut Snapshot, asked: Tick) -> usize {
    let Some(framework) = state.get(key) else { return 0 };
    let has_session = framework.session().is_some();
    let is_outdated = asked <= framework.sync.changed;
    let now = state.now();
    let max_refuse = framework.rule.settings.max_refuse;
    state.edit(key).agent_notes_mut().prune(now, max_refuse);
    let framework = &state[key];
    let Some(listed) = snapshot.frameworks.remove(&framework.id) else {
        if is_outdated {
            // The snapshot is older than the news of it.
        } else if has_session {
            note_hidden(&mut state.edit(key));
        } else if snapshot.recovering.is_empty() {
            // After a failover the master learns of a framework only from its agents.
            merge_unlisted(state, key);
        }
        return 0;
    };
    let tasks = listed
        .tasks
        .len()
        .max(listed.runs.len())
        .max(framework.ledger.usage().get(&Name::Tasks).to_f64() as usize);
    merge_listed(&mut state.edit(key), listed, snapshot, asked);
    tasks
}

/// Follows once all frameworks are merged, since their groups' usage is only then complete.
pub(super) fn deal_with_excess(state: &mut State, steering: &Steering, key: FrameworkKey) {
    if state.get(key).is_none() {
        return;
    }
    state.edit(key).framework_mut().ledger.forget_snapshot();
    offers::reclaim_excess(state, key, Reason::OverLimit);
    report_excess(state, key);
    if !state[key].offers.held_back().is_empty() {
        offers::dispatch(&mut state.edit(key), steering);
    }
}

fn merge_listed(edit: &mut Edit<'_>, mut listed: FrameworkState, snapshot: &Snapshot, asked: Tick) {
    let now = edit.now();
    let knows_all_agents = edit.knows_all_agents() || snapshot.recovering.is_empty();
    let is_connected = listed.connected;
    let is_partial = !snapshot.is_survey && listed.is_partial();
    let is_confirmed =
        if snapshot.is_survey { check_total(edit, &listed, snapshot, asked) } else { !is_partial };
    let info = std::mem::take(&mut listed.info);
    let runs = std::mem::take(&mut listed.runs);
    if edit.framework().session().is_none() {
        note_direct_offers(edit, std::mem::take(&mut listed.offered));
    }
    let stale = edit.framework().ledger.usage().clone();
    let (framework, _, last_tick) = edit.split();
    framework.sync.unlisted_since = None;
    if framework.demand.size() == Size::Unknown
        && let Some(newest) = listed.tasks.last()
    {
        framework.demand.learn_shape(Resource::shape_of(newest.resources.iter()));
        if listed.has_spark_executors {
            framework.demand.observe(Event::FoundSparkExecutors, now);
        }
    }
    if !is_partial && !snapshot.is_survey {
        framework.ledger.audit(listed, &snapshot.recovering, asked, last_tick);
    }
    if asked < framework.sync.changed {
        return;
    }

    let before = (framework.info.clone(), framework.standing.presence());
    framework.sync.is_usage_known |= framework.sync.is_new || is_confirmed && knows_all_agents;
    if framework.session().is_some() {
        framework.info.principal = info.principal;
    } else {
        framework.info = info;
        framework.give_up_unused_place();
        if is_connected {
            framework.standing.note_connected_elsewhere(framework.sync.was_served, now);
        } else {
            framework.standing.disconnect();
        }
    }
    if before != (framework.info.clone(), framework.standing.presence()) {
        lifecycle::apply_rule(edit);
    }
    if is_partial {
        // Its stream is all that there is to go by.
        edit.framework_mut().meter.forget_unseen();
    } else if snapshot.is_complete() {
        unseen::settle(edit, &runs, &stale);
    } else if snapshot.recovering.is_empty() {
        unseen::ask_to_settle(edit);
    }
    if is_partial {
        note_hidden(edit);
    } else if !snapshot.is_survey {
        edit.framework_mut().sync.missed_snapshots = 0;
    }
}

/// Returns whether the master's total for the framework is the ledger's, and asks for its tasks if not.
fn check_total(edit: &mut Edit<'_>, listed: &FrameworkState, snapshot: &Snapshot, asked: Tick) -> bool {
    let framework = edit.framework_mut();
    let order = framework.ledger.compare(&listed.allocated, &snapshot.recovering, asked);
    let was_short = std::mem::replace(&mut framework.sync.was_short, order == Ordering::Less);
    // One that is away may be about to come back to a group that it shares, but a hidden one cannot be helped.
    let is_urgent = framework.sync.was_served && framework.sync.missed_snapshots < 2;
    let wanted = match order {
        Ordering::Equal => return true,
        _ if !is_urgent => Wanted::TasksSometime,
        Ordering::Less if framework.session().is_none() => Wanted::TasksSometime,
        // The master can know of an end before its stream tells.
        Ordering::Less if !was_short && framework.sync.is_usage_known => Wanted::Survey,
        Ordering::Less | Ordering::Greater => Wanted::Tasks,
    };
    edit.emit(Effect::SnapshotWanted(wanted));
    false
}

/// A new leader does not know a framework that has no tasks. It may be back for its reservations, or
/// still have a pause to serve or a failed launch to hear of.
fn merge_unlisted(state: &mut State, key: FrameworkKey) {
    let now = state.now();
    let framework = &state[key];
    let since = framework.sync.unlisted_since.unwrap_or(now);
    let is_worth_keeping = framework.ledger.has_reservations()
        || framework.standing.is_paused()
        || framework.trials.has_unreported();
    if !is_worth_keeping || since + LONGEST_ABSENCE <= now {
        let has_left = framework.experience.has_subscribed();
        return lifecycle::remove(state, key, if has_left { Departure::Left } else { Departure::Unlisted });
    }
    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    framework.sync.unlisted_since = Some(since);
    framework.standing.disconnect();
    framework.standing.give_up_place();
    framework.ledger.release_all(|_, _| true);
}

fn note_direct_offers(edit: &mut Edit<'_>, amounts: Quantities) {
    let now = edit.now();
    if edit.framework_mut().sync.note_direct_offers(amounts.clone(), now) {
        let action = format_args!("take back its offers of {amounts}, but it goes around the gate");
        edit.decide(Reason::Hoarding, action);
    }
}

/// Once may be a framework that is just leaving.
fn note_hidden(edit: &mut Edit<'_>) {
    let sync = &mut edit.framework_mut().sync;
    sync.missed_snapshots += 1;
    sync.is_usage_known |= sync.is_new;
    if sync.missed_snapshots == 1 {
        edit.emit(Effect::SnapshotWanted(Wanted::TasksSometime));
    } else if sync.missed_snapshots == 2 {
        let action = "go by its stream alone, since the master hides it or its tasks from the gate; \
                      let the gate's principal view frameworks, tasks, executors and roles in --acls";
        edit.decide(Reason::Hidden, action);
    }
}

fn report_excess(state: &mut State, key: FrameworkKey) {
    let mut ceilings = state[key].members().flat_map(|member| state.groups().ceilings(member.node()).rev());
    let excess = ceilings.find_map(|node| {
        let name = node.load.used.excess_over(&node.limits)?;
        let whose = if node.is_group() { format!("the {}", node.title()) } else { "it".to_owned() };
        Some(format!(
            "{whose} uses {name}:{}, over the limit of {}",
            node.load.used.get(name),
            node.limits.get(name)
        ))
    });
    drop(ceilings);
    if excess.is_some() == state[key].sync.is_reported_over_limit {
        return;
    }
    let mut edit = state.edit(key);
    edit.framework_mut().sync.is_reported_over_limit = excess.is_some();
    if let Some(excess) = excess {
        edit.decide(Reason::OverLimit, format_args!("let its usage drain: {excess}"));
    }
}
