//! Who deserves an earmark: a framework whose task fits nowhere, while small tasks refill each gap.

use super::Fairness;
use super::division::Division;
use super::resources::{AgentResources, Claim, ClaimKind, is_offered};
use crate::engine::ids::FrameworkKey;
use crate::engine::state::{Agent, Framework, Purpose, State};
use crate::engine::tuning::SCAN;
use crate::model::{AgentId, Name, Quantities, Role, Supply};

impl Fairness<'_> {
    /// The claim for which the agent should be kept from `taker`, who would otherwise get what is free there.
    pub(in crate::engine) fn earmark_deserved(self, id: &AgentId, taker: &Claim) -> Option<Claim> {
        let state = self.state;
        let is_guessing = state.with_earmark().any(|other| other.has_earmark_for(Purpose::Guess));
        let undecided = state.undecided().take_while(|_| !is_guessing);
        let guesses = undecided.filter_map(|seeker| claim_if_freed(state, seeker, id, taker)).take(SCAN);
        // Those whose task fits there end the search too, since a seeker must come before them.
        let free = state.agents().get(id)?.unused().total();
        let sized = state.groups().candidates(SCAN / 4, &|key| {
            let claim = state[key].need().and_then(|_| claim_if_freed(state, &state[key], id, taker));
            (claim.is_some() || state[key].can_use(&free)).then_some(claim)
        });
        let seekers: Vec<Claim> = sized.into_iter().flatten().chain(guesses).collect();

        let unspoken =
            |agent: &Agent| if agent.reviving().is_none() { agent.idle() } else { Supply::default() };
        let division = Division::new(state.groups());
        let best = division.best(seekers.iter().filter(|seeker| division.clearly_precedes(seeker, taker)))?;
        (best.is_guess || !self.fits_anywhere(&state[best.key], unspoken)).then(|| best.clone())
    }

    /// The framework's claim on the agent that is earmarked for it. Room is shown as it grows, since less may do
    /// than its last task took.
    pub(in crate::engine) fn earmark_claim(
        self,
        key: FrameworkKey,
        resources: AgentResources<'_>,
    ) -> Option<Claim> {
        self.claim(key, resources, ClaimKind::Demand).or_else(|| self.claim(key, resources, ClaimKind::Turn))
    }

    /// Whether the framework holds an offer that it can use, or has a claim on what `free` finds somewhere.
    fn fits_anywhere(self, framework: &Framework, free: impl Fn(&Agent) -> Supply) -> bool {
        framework.offers.shown().any(|shown| framework.can_use(shown.view.quantities()))
            || self.state.agents().open_agents().take(SCAN).any(|(id, agent)| {
                let resources = AgentResources { id, agent, supply: &free(agent) };
                self.claim(framework.key, resources, ClaimKind::Demand).is_some()
            })
    }
}

/// Three quarters of the agent, or the most that the framework may have. Declining this much means
/// something even if its tasks are unknown.
pub(in crate::engine) fn plenty(
    state: &State,
    framework: &Framework,
    agent: &Agent,
    role: &Role,
) -> Quantities {
    let capacity = agent.capacity().usable_by(role);
    let most =
        capacity.map(|name, all| if *name == Name::Gpus { all.split(2).floor() } else { all.split(4) * 3 });
    state.groups().ceilings(framework.node()).fold(most.within(&framework.rule.max_offer), |plenty, node| {
        plenty.within(&node.limits.map(|_, most| most.split(node.load.eligible as u64)))
    })
}

pub(in crate::engine) fn fills_earmark(state: &State, framework: &Framework, amounts: &Quantities) -> bool {
    framework
        .earmark()
        .is_some_and(|earmark| amounts.within(&state.headroom(framework)).contains(&earmark.need))
}

/// The claim that a framework would have on the agent if there were room, where there is none.
fn claim_if_freed(state: &State, framework: &Framework, id: &AgentId, taker: &Claim) -> Option<Claim> {
    let (rule, agent, now) = (&framework.rule, state.agents().get(id)?, state.now());
    let is_wanted = !rule.settings.keep_room.is_zero() && framework.may_want_room();
    if !is_wanted || !agent.admits(&rule.group) || agent.promised_to().is_some() {
        return None;
    }
    let own = framework.ledger.holdings(id).map(|held| held.usage()).unwrap_or_default();
    framework.open_roles().filter(|role| is_offered(framework, role, id, agent)).find_map(|role| {
        let need = framework.need().unwrap_or_else(|| plenty(state, framework, agent, role));
        let is_ruled_out = framework.declines.get(id, role).is_some_and(|decline| {
            now < decline.no_earmark_until || now < decline.barred_until || decline.refuses(&need, now)
        });
        let could_fit = (agent.capacity().usable_by(role) - &own - &agent.kept_from(&rule.group))
            .within(&rule.max_offer)
            .contains(&need);
        let free = agent.unused().usable_by(role);
        let is_lacking = lacks_headroom(state, framework, &need, taker)? || !free.contains(&need);
        let progress = |free: &Quantities| 1.0 - (need.clone() - free).dominant_fraction(&need);
        let is_better = framework.earmark().is_none_or(|earmark| {
            let gathered =
                state.agents().get(&earmark.agent).map(|agent| agent.unused().usable_by(&earmark.role));
            progress(&free) > progress(&gathered.unwrap_or_default())
        });
        (could_fit && is_lacking && is_better && !is_ruled_out).then(|| Claim {
            key: framework.key,
            node: framework.node(),
            role: role.clone(),
            kind: ClaimKind::Demand,
            task: need,
            is_guess: framework.need().is_none(),
        })
    })
}

/// Whether a limit is in the way of `need`, or `None` if holding `taker` back cannot change that.
fn lacks_headroom(state: &State, framework: &Framework, need: &Quantities, taker: &Claim) -> Option<bool> {
    let groups = state.groups();
    let own = &groups.node(framework.node()).load;
    groups.ceiling_keys(framework.node()).try_fold(false, |lacks, at| {
        let node = groups.node(at);
        if need.is_within(&node.headroom_for(own)) {
            return Some(lacks);
        }
        let attainable = node.limits.clone() - &own.used - &(node.load.earmarked.clone() - &own.earmarked);
        (need.is_within(&attainable) && groups.ceiling_keys(taker.node).any(|key| key == at)).then_some(true)
    })
}
