//! How past use and budgets bear on a framework.

use super::obstacle::Obstacle;
use crate::engine::state::{Framework, Member, Node, State};
use crate::engine::tuning::BUDGET_WARNING;
use crate::model::{Payer, ResourceTime};
use crate::policy::units::{show_resource_time, show_time};
use crate::policy::{Budget, GroupPath, WhenSpent};

pub(crate) struct BudgetStanding {
    pub budget: Budget,
    pub spent: ResourceTime,
    /// In seconds since 1970.
    pub renews: f64,
}

impl BudgetStanding {
    pub(super) fn of(state: &State, group: &GroupPath, budget: Budget) -> Self {
        let renews = state.past_use().calendar.periods()[budget.per as usize].end;
        Self { spent: state.past_use().spent(group, &budget), renews, budget }
    }

    /// The largest part that is spent of any resource.
    pub(crate) fn part(&self) -> f64 {
        self.budget.most_spent(&self.spent).map_or(0.0, |(_, part)| part)
    }
}

pub(super) fn past_share(state: &State, payer: &Payer) -> Option<f64> {
    let half_life = state.policy().sharing.half_life?;
    Some(state.past_use().past_share(payer, state.groups().total(), half_life, state.now()))
}

/// What is not the obstacle, and still makes a difference.
pub(super) fn describe(state: &State, framework: Member<'_>, obstacles: &[Obstacle]) -> Vec<String> {
    let mut sentences = Vec::new();
    for key in state.groups().path(framework.node()) {
        let node = state.groups().node(*key);
        if !obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::OverBudget(spent) if spent == key)) {
            sentences.extend(describe_budget(state, node));
        }
        sentences.extend(describe_weight(state, &framework, node));
    }
    sentences
}

/// Nothing unless it is nearly spent.
pub(super) fn describe_budget(state: &State, node: &Node) -> Option<String> {
    let BudgetStanding { budget, spent, renews } =
        BudgetStanding::of(state, &node.group, node.budget.clone()?);
    let (name, _) = budget.most_spent(&spent).filter(|(_, part)| *part >= BUDGET_WARNING)?;
    let consequence = match node.over_budget {
        Some(WhenSpent::Stop) => ", so it gets no offers",
        Some(WhenSpent::Kill) => ", so its tasks are killed and it gets no offers",
        None if budget.then == WhenSpent::Kill => ", and its tasks will be killed once all is spent",
        Some(WhenSpent::Yield) => ", so it gets only what nobody else wants",
        None => "",
    };
    Some(format!(
        "Its group \"{}\" has spent {} of the {} that it has for this {}{consequence}. The budget is renewed on {}.",
        node.group,
        show_resource_time(name, spent.get(name)),
        show_resource_time(name, budget.allowed.get(name)),
        budget.per.as_str(),
        show_time(renews, &state.policy().sharing.time_zone),
    ))
}

fn describe_weight(state: &State, framework: &Framework, node: &Node) -> Option<String> {
    let (who, payer) = match node.is_group() {
        _ if node.past_factor() >= 1.0 => return None,
        true => (format!("Its group \"{}\" has", node.group), Payer::Group(node.group.text())),
        false => ("Frameworks of its name and user have".into(), framework.meter.account()?.job()),
    };
    Some(format!(
        "{who} lately had {:.0}% of the cluster, so the weight of {} counts as {:.2} until that fades.",
        past_share(state, &payer)? * 100.0,
        node.stated_weight,
        node.weight,
    ))
}
