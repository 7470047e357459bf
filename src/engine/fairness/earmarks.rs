//! Who deserves an earmark: a framework whose task fits nowhere, while small tasks refill each gap.

use super::Fairness;
use super::division::Division;
use super::resources::{AgentResources, Claim, ClaimKind, is_offered};
use crate::engine::ids::FrameworkKey;
use crate::engine::share::part_of;
use crate::engine::state::{Agent, Earmark, Framework, State};
use crate::engine::tuning::{AGENTS_PER_EARMARK, SCAN};
use crate::model::{AgentId, Name, Offer, Quantities, Role, Supply};

/// A framework that an agent could be kept for.
pub(in crate::engine) struct Seeker {
    /// What it would claim there if there were room.
    pub claim: Claim,
    /// The agent whose earmark it would give up for that.
    pub instead_of: Option<AgentId>,
}

impl Fairness<'_> {
    /// The one for whom the agent should be kept from `taker`, who would otherwise get what is free there.
    pub(in crate::engine) fn earmark_deserved(self, id: &AgentId, taker: &Claim) -> Option<Seeker> {
        let state = self.state;
        let is_guessing = state.with_earmark().any(|other| other.earmarks.has_guess());
        let undecided = state.undecided().take_while(|_| !is_guessing);
        let guesses = undecided.filter_map(|seeker| as_seeker(state, seeker, id, taker)).take(SCAN);
        // Those whose task fits there end the search too, since a seeker must come before them.
        let free = state.agents().get(id)?.unused().total();
        let sized = state.groups().candidates(SCAN / 4, &|key| {
            let seeker = state[key].need().and_then(|_| as_seeker(state, &state[key], id, taker));
            (seeker.is_some() || state[key].can_use(&free)).then_some(seeker)
        });
        let seekers: Vec<Seeker> = sized.into_iter().flatten().chain(guesses).collect();

        let unspoken =
            |agent: &Agent| if agent.reviving().is_none() { agent.idle() } else { Supply::default() };
        let division = Division::new(state.groups());
        let claims = seekers.iter().map(|seeker| &seeker.claim);
        let best = division.best(claims.filter(|claim| division.clearly_precedes(claim, taker)))?;
        let key = (best.is_guess || !self.fits_anywhere(&state[best.key], unspoken)).then_some(best.key)?;
        seekers.into_iter().find(|seeker| seeker.claim.key == key)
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

pub(in crate::engine) fn fills_earmark(state: &State, framework: &Framework, offer: &Offer) -> bool {
    let earmark = framework.earmarks.on(&offer.agent);
    earmark.is_some_and(|earmark| {
        offer.resources.total().within(&state.headroom(framework)).contains(&earmark.need)
    })
}

/// `None` unless the framework lacks room on the agent, and keeping `taker` out could make some.
fn as_seeker(state: &State, framework: &Framework, id: &AgentId, taker: &Claim) -> Option<Seeker> {
    let (rule, agent, now) = (&framework.rule, state.agents().get(id)?, state.now());
    let is_wanted = !rule.settings.keep_room.is_zero() && framework.may_want_room();
    if !is_wanted || !agent.admits(&rule.group) || agent.promised_to().is_some() {
        return None;
    }
    framework.open_roles().filter(|role| is_offered(framework, role, id, agent)).find_map(|role| {
        let need = framework.need().unwrap_or_else(|| plenty(state, framework, agent, role));
        let free = agent.unused().usable_by(role);
        if !lacks_headroom(state, framework, &need, taker)? && free.contains(&need) {
            return None;
        }
        let own = framework.ledger.holdings(id).map(|held| held.usage()).unwrap_or_default();
        let is_ruled_out = framework.declines.get(id, role).is_some_and(|decline| {
            now < decline.no_earmark_until || now < decline.barred_until || decline.refuses(&need, now)
        });
        let could_fit = (agent.capacity().usable_by(role) - &own - &agent.kept_from(&rule.group))
            .within(&rule.max_offer)
            .contains(&need);
        if !could_fit || is_ruled_out {
            return None;
        }
        let (key, node, is_guess) = (framework.key, framework.node(), framework.need().is_none());
        let claim = Claim { key, node, role: role.clone(), kind: ClaimKind::Demand, task: need, is_guess };
        let progress = |earmark: &Earmark| {
            let gathered =
                state.agents().get(&earmark.agent).map(|agent| agent.unused().usable_by(&earmark.role));
            part_of(&claim.task, &gathered.unwrap_or_default())
        };
        let instead_of = match framework.earmarks.all().first() {
            Some(_) if deserves_another(state, &claim, taker) => None,
            Some(oldest) if progress(oldest) >= part_of(&claim.task, &free) => return None,
            oldest => oldest.map(|oldest| oldest.agent.clone()),
        };
        Some(Seeker { claim, instead_of })
    })
}

/// One agent at a time would take hours to bring a large cluster to its shares. But gathered room lies idle, which
/// only stated policy is worth, and only while the framework has been filling it.
fn deserves_another(state: &State, claim: &Claim, taker: &Claim) -> bool {
    let (framework, earmarks) = (&state[claim.key], state[claim.key].earmarks.all().len());
    let is_affordable = || {
        let in_all: usize = state.with_earmark().map(|other| other.earmarks.all().len()).sum();
        in_all < state.agents().size() / AGENTS_PER_EARMARK
    };
    !claim.is_guess
        && earmarks <= framework.earmarks.window
        && !state.are_equals(framework, &state[taker.key])
        && (&claim.task * (earmarks as u64 + 1)).is_within(&state.headroom(framework))
        && is_affordable()
        && {
            let mut division = Division::new(state.groups());
            division.assume(claim, &(&claim.task * earmarks as u64));
            division.clearly_precedes(claim, taker)
        }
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
