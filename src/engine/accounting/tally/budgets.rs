//! Holds groups to their budgets, and says in the log how those stand.

use crate::engine::accounting::past_use::Spending;
use crate::engine::demand::Event;
use crate::engine::jobs::kill_over_budget;
use crate::engine::offers;
use crate::engine::output::{Decision, Effect};
use crate::engine::reason::Reason;
use crate::engine::state::{NodeKey, State};
use crate::engine::tuning::BUDGET_WARNING;
use crate::model::Payer;
use crate::policy::units::{show_resource_time, show_time};
use crate::policy::{GroupPath, WhenSpent};

const WARNING: (Reason, &str) = (Reason::BudgetLow, "warn");

/// Brings a group or a framework in step with the budgets above it.
pub(super) fn enforce(state: &mut State, node: NodeKey) {
    let Some(framework) = state.groups().get(node).map(|node| node.framework) else { return };
    let verdict = state.review_budgets(node);
    let member = framework.and_then(|key| state[key].members().find(|member| member.node() == node));
    let Some(member) = member else { return };
    let id = member.id();
    if member.over_budget() != verdict {
        let now = state.now();
        let mut edit = state.edit(id.key);
        let framework = edit.framework_mut();
        framework.memberships.set_over_budget(id, verdict);
        framework.demand.observe(Event::Released, now);
        drop(edit);
        offers::reclaim_excess(state, id.key, Reason::OverBudget);
    }
    if verdict == Some(WhenSpent::Kill) {
        kill_over_budget(state, id);
    }
}

/// Logs a change in how the group's budget stands. Returns whether it has one.
pub(super) fn report(state: &mut State, group: &str) -> bool {
    let policy = state.policy().clone();
    let now = state.now();
    let Some(path) = policy.has_budgets().then(|| GroupPath::parse(group).ok()).flatten() else {
        return false;
    };
    let Some(budget) = policy.group(&path).budget else { return false };
    let spent = state.past_use().spent(&path, &budget);
    let Some((name, part)) = budget.most_spent(&spent) else { return false };
    let spending = match part {
        1.0.. => Spending::Spent,
        BUDGET_WARNING.. => Spending::NearlySpent,
        _ => Spending::Within,
    };
    let entry = state.past_use_mut().entry(&Payer::Group(group.into()), policy.sharing.half_life, now);
    let before = std::mem::replace(&mut entry.logged, spending);
    if before == spending {
        return true;
    }
    let renewal =
        show_time(state.past_use().calendar.periods()[budget.per as usize].end, &policy.sharing.time_zone);
    let allowed = show_resource_time(name, budget.allowed.get(name));
    let standing =
        format!("the group \"{path}\" has spent {:.0}% of its {allowed} until {renewal}", part * 100.0);
    let news = match (spending, budget.then) {
        (Spending::Spent, WhenSpent::Stop) => (Reason::OverBudget, "show no more offers"),
        (Spending::Spent, WhenSpent::Kill) => (Reason::OverBudget, "kill its tasks, and show no more offers"),
        (Spending::Spent, WhenSpent::Yield) => (Reason::OverBudget, "show only what nobody else wants"),
        (Spending::NearlySpent, WhenSpent::Kill) => (Reason::BudgetLow, "warn that its tasks will be killed"),
        (Spending::NearlySpent, _) => WARNING,
        (Spending::Within, _) => (Reason::BudgetRenewed, "show offers as usual"),
    };
    // A stretch that is booked late can pass both marks at once, and somebody may be watching only for the first.
    let passed = ((before, spending) == (Spending::Within, Spending::Spent)).then_some(WARNING);
    let mode = state.mode_switch().unwrap_or(policy.defaults.mode);
    for (reason, action) in passed.into_iter().chain([news]) {
        let decision = Decision::for_gate(reason, format!("{action}: {standing}"));
        state.emit(Effect::Decided(Decision { mode, ..decision }));
    }
    true
}
