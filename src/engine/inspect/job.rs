//! A framework's priority, its idleness and what will end it, in plain sentences.

use super::words::{amounts, seconds};
use crate::engine::jobs::{Countdown, countdowns};
use crate::engine::state::{Framework, State};
use crate::model::{Departure, Name};
use crate::policy::units::{NEVER, show_duration};

pub(super) fn describe(state: &State, framework: &Framework) -> Vec<String> {
    let now = state.now();
    let settings = &framework.rule.settings;
    let mut sentences = Vec::from_iter(priority(state, framework));
    if let Some(idle) = framework.idleness.marked(settings.max_idle, now) {
        let held = amounts(framework.ledger.usage());
        sentences.push(format!(
            "It is idle. Its tasks have used next to no cpu for {}, and it holds {held}.",
            seconds(idle)
        ));
    }
    sentences.extend(countdowns(framework, now).into_iter().map(|countdown| ending(framework, countdown)));
    if settings.max_idle < NEVER && !framework.ledger.usage().get(&Name::Gpus).is_zero() {
        sentences.push(
            "Its max_idle does not end it while it has GPUs, since the gate cannot measure their use.".into(),
        );
    }
    if framework.rule.is_dispatcher {
        let halves = state.policy().limits_for_drivers(&framework.info, state.groups().total());
        if !halves.is_unbounded() {
            sentences.push(format!(
                "As Spark's dispatcher it may use {}, which is half of what it shares with its jobs. Limits in a rule of its own replace that.",
                amounts(&halves)
            ));
        }
    }
    sentences
}

fn priority(state: &State, framework: &Framework) -> Option<String> {
    match framework.job.ordered_priority() {
        Some((priority, None)) => Some(format!("An operator has given it the priority {priority}.")),
        Some((priority, Some(until))) => Some(format!(
            "An operator has given it the priority {priority} for another {}.",
            seconds(until - state.now())
        )),
        None if framework.priority() == 0 => None,
        None => Some(format!("Its rule gives it the priority {}.", framework.priority())),
    }
}

fn ending(framework: &Framework, countdown: Countdown) -> String {
    let verb = if framework.is_enforced() { "ends" } else { "would end" };
    let when = if countdown.left().is_zero() {
        "at any moment".into()
    } else {
        format!("in {}", seconds(countdown.left()))
    };
    let unless = if countdown.key == Departure::MaxIdle { ", unless its tasks work again" } else { "" };
    format!("Its {} of {} {verb} it {when}{unless}.", countdown.key.as_str(), show_duration(countdown.limit))
}
