//! What preemption has done for a framework and to it, in plain sentences.

use super::words::{amounts, seconds};
use crate::engine::preemption::trial::Basis;
use crate::engine::state::{Framework, State};
use crate::model::{AgentId, Name, Quantities};
use crate::util::text::counted;

pub(super) fn describe(state: &State, framework: &Framework) -> Vec<String> {
    let now = state.now();
    let trials = &framework.trials;
    let host =
        |id: &AgentId| state.agents().get(id).map(|agent| agent.host.name().into_owned()).unwrap_or_default();
    let launches = trials.launches().iter().map(|launch| {
        let need = amounts(&launch.need.pools.total());
        let host = host(&launch.trial.agent);
        format!("It has accepted {need} on {host:?}, and its launch waits while that room is freed.")
    });
    let open = trials.open().iter().map(|trial| {
        format!("It holds a trial offer of {} on {:?}.", amounts(&trial.amounts), host(&trial.agent))
    });
    let declines = trials.search.declines();
    let last_refused = if declines > 0 { trials.search.last_refused() } else { None };
    let declined = last_refused.map(|last| {
        format!(
            "It has declined {} of room that could be freed, the last with {} on {:?}, so nobody was killed for it.",
            counted(declines as usize, "trial offer"),
            amounts(&last.amounts),
            host(&last.agent),
        )
    });
    let pause = trials.search.paused_until().filter(|ends| now < *ends).map(|ends| {
        format!(
            "Its last launch on a trial offer failed, so it gets none for another {}.",
            seconds(ends - now)
        )
    });
    let lost = framework.losses.last().map(|last| {
        let count = counted(framework.losses.count() as usize, "task");
        format!("It has lost {count} to preemption, the last {} ago {}.", seconds(now - last.at), last.cause)
    });
    due(state, framework)
        .into_iter()
        .chain(launches)
        .chain(open)
        .chain(declined)
        .chain(pause)
        .chain(lost)
        .collect()
}

fn due(state: &State, framework: &Framework) -> Option<String> {
    let now = state.now();
    let trials = &framework.trials;
    let (entitlement, since) = trials.entitlement()?;
    let node = state.groups().lineage(state.member(entitlement.member)?.node()).nth(entitlement.depth)?;
    let after = match entitlement.basis {
        Basis::Guarantee => node.preempt_after?,
        Basis::FairShare => node.share_preempt_after.unwrap_or(framework.rule.settings.share_preempt_after),
    };
    let what = entitlement.basis.as_str();
    let who = if node.is_group() { format!("Its {}", node.title()) } else { "It".into() };
    let is_named = |name: &Name| match entitlement.basis {
        Basis::Guarantee => !trials.due().get(name).is_zero(),
        Basis::FairShare => matches!(name, Name::Cpus | Name::Mem),
    };
    let due: Quantities = trials
        .due()
        .iter()
        .filter(|(name, _)| is_named(name))
        .map(|(name, due)| (name.clone(), due))
        .collect();
    let is_stuck = !trials.has_any() && trials.search.declines() == 0;
    let next = match (*since + after).checked_duration_since(now) {
        Some(wait) => format!(" Tasks may be preempted for it in {}.", seconds(wait)),
        None if is_stuck && framework.is_enforced() => {
            " It gets a trial offer once no free room will do, and the tasks that may be preempted would make room.".into()
        }
        None => String::new(),
    };
    Some(format!(
        "{who} has been under its {what} for {}, now by {}.{next}",
        seconds(now - *since),
        amounts(&due)
    ))
}
