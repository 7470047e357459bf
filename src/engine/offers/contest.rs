//! How much a framework is due of the offers that others have a claim on too.

use std::collections::BTreeSet;

use crate::engine::fairness::{AgentResources, Claim, ClaimKind, Division, Fairness};
use crate::engine::state::Framework;
use crate::engine::tuning::{THRIFTY_LEAD, TRUSTED_LEAD};
use crate::model::{Offer, Quantities};

pub(super) struct Contest {
    pub amounts: Quantities,
    pub holder: Claim,
    rivals: Vec<Claim>,
}

pub(super) struct Verdict {
    pub tasks_due: u64,
    pub tasks_that_fit: u64,
    /// Whether no rival stands in the way of all that the offers and its limits allow.
    pub gets_all: bool,
    /// The rival for whose sake it should stop listening.
    pub ahead_of: Option<Claim>,
}

impl Contest {
    /// `None` if the offer has no rival.
    pub(super) fn of(fairness: Fairness<'_>, framework: &Framework, offer: &Offer) -> Option<Self> {
        let (agent, supply) = (fairness.state.agents().get(&offer.agent)?, offer.resources.supply());
        let resources = AgentResources { id: &offer.agent, agent, supply };
        let mut rivals = fairness.rivals(framework, resources);
        let (state, is_cheap) = (fairness.state, fairness.pacing.are_runs_cheap);
        // What goes back lies idle for a whole run, which only policy or lasting demand is worth.
        if !is_cheap && rivals.iter().all(|rival| state.are_equals(&state[rival.key], framework)) {
            rivals.retain(|rival| !fairness.is_being_served(rival));
        }
        let revived = agent.reviving().filter(|other| *other != framework.key);
        if rivals.is_empty() && revived.is_none() {
            return None;
        }
        let holder = fairness.holder_claim(framework, &framework.role_of(offer), resources);
        // Among idle frameworks the one that has the offer may as well have its turn first.
        let turn = revived
            .filter(|_| holder.kind != ClaimKind::Turn)
            .and_then(|key| fairness.turn_claim(key, resources));
        rivals.extend(turn.filter(|turn| {
            if is_cheap { fairness.is_waiting(turn) } else { fairness.is_long_overdue(turn.key) }
        }));
        (!rivals.is_empty()).then(|| Self { amounts: supply.total(), holder, rivals })
    }
}

impl Verdict {
    pub(super) fn of<'c>(
        fairness: Fairness<'_>,
        contests: impl Iterator<Item = &'c Contest> + Clone,
    ) -> Self {
        let Fairness { state, pacing } = fairness;
        let mut division = Division::new(state.groups());
        let mut seen = BTreeSet::new();
        for rival in contests.clone().flat_map(|contest| &contest.rivals) {
            let undivided = &state[rival.key].offers.undivided;
            if !undivided.is_zero() && seen.insert(rival.key) {
                division.assume(rival, undivided);
            }
        }

        let (mut tasks_due, mut tasks_that_fit, mut last) = (0, 0, None);
        for contest @ Contest { amounts, holder, rivals } in contests {
            let framework = &state[holder.key];
            let lead = framework.lead(state.now());
            let longer_lead = lead + f64::from(framework.is_churning(state.now()));
            let lead_over = |division: &Division<'_>, rival: &Claim| match &state[rival.key] {
                _ if pacing.are_runs_cheap => None,
                // What the holder's tasks free elsewhere is of no use to it.
                other if other.demand.is_choosy() => Some(0.0),
                other
                    if state.are_peers(other, framework)
                        && other.calls.gate_suppressed.is_empty()
                        && division.is_masters_choice(rival, holder) =>
                {
                    Some(longer_lead * TRUSTED_LEAD)
                }
                _ if state.has_yielded_much() => Some(longer_lead * THRIFTY_LEAD),
                _ => Some(lead),
            };
            tasks_due += division.deal(amounts, holder, rivals, lead_over);
            tasks_that_fit += amounts.count(&holder.task);
            last = Some(contest);
        }
        let Some(Contest { holder, rivals, .. }) = last else {
            return Self { tasks_due, tasks_that_fit, gets_all: true, ahead_of: None };
        };
        let is_sure = holder.kind != ClaimKind::Fallback;
        let gets_all =
            division.got_all_it_may(holder) || is_sure && tasks_due > 0 && tasks_due == tasks_that_fit;

        // It need not stop for a rival that the master prefers in any case, unless it has had too much already,
        // or would gain on siblings that do stop.
        let top = |claim: &Claim| state.groups().path(claim.node)[1];
        let has_siblings = rivals.iter().any(|rival| top(rival) == top(holder));
        let behind = rivals.iter().filter(|rival| {
            rival.kind == ClaimKind::Demand
                && !state[rival.key].demand.is_choosy()
                && (!gets_all
                    || has_siblings && top(rival) != top(holder)
                    || division.is_masters_choice(holder, rival))
        });
        let ahead_of = division.best(behind.filter(|rival| division.clearly_precedes(rival, holder)));
        Self {
            tasks_due,
            tasks_that_fit,
            gets_all,
            ahead_of: ahead_of.filter(|_| !pacing.are_runs_cheap).cloned(),
        }
    }
}
