//! Free resources on one agent, what a framework would see of them, and a claim on them.

use crate::engine::ids::FrameworkKey;
use crate::engine::state::{Agent, Framework, NodeKey, State};
use crate::model::{AgentId, Quantities, Role, Supply};

#[derive(Clone, Copy)]
pub(in crate::engine) struct AgentResources<'a> {
    pub id: &'a AgentId,
    pub agent: &'a Agent,
    pub supply: &'a Supply,
}

#[derive(Clone, Debug)]
pub(in crate::engine) struct Claim {
    pub key: FrameworkKey,
    pub node: NodeKey,
    pub role: Role,
    pub kind: ClaimKind,
    /// What one of its tasks takes.
    pub task: Quantities,
    pub is_guess: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::engine) enum ClaimKind {
    /// It has shown that it wants more.
    Demand,
    /// It is idle, but may have new work and has not seen an offer lately.
    Turn,
    /// None, except that the master made it the offer.
    Fallback,
}

/// What the framework would see of the resources, if that is of any use.
pub(in crate::engine) fn visible(
    state: &State,
    framework: &Framework,
    role: &Role,
    resources: AgentResources<'_>,
) -> Option<Quantities> {
    visible_within(framework, role, resources, &state.headroom(framework))
}

pub(super) fn visible_within(
    framework: &Framework,
    role: &Role,
    AgentResources { id, agent, supply }: AgentResources<'_>,
    headroom: &Quantities,
) -> Option<Quantities> {
    let (rule, mut amounts) = (&framework.rule, supply.usable_by(role));
    if framework.is_enforced() {
        amounts = (amounts - &agent.kept_from(&rule.group)).within(headroom).within(&rule.max_offer);
        let is_shut_out = !agent.admits(&rule.group) || agent.is_earmarked_against(framework.key);
        if is_shut_out || !framework.fits_in(headroom) || !amounts.contains(&rule.min_offer) {
            return None;
        }
    }
    let is_enough = framework.could_start(id, &amounts) && framework.info.offer_filters.allow(role, &amounts);
    (is_enough && is_offered(framework, role, id, agent)).then_some(amounts)
}

/// The master goes by offer constraints and regions, and by default keeps agents with GPUs for frameworks that ask for them.
pub(in crate::engine) fn is_offered(framework: &Framework, role: &Role, id: &AgentId, agent: &Agent) -> bool {
    (framework.info.takes_gpus || !agent.has_gpus())
        && (framework.info.is_region_aware || !agent.is_remote)
        && framework.constraints.allow(role, &agent.host)
        || framework.declines.get(id, role).is_some_and(|last| last.is_offered_anyway)
}
