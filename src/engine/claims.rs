//! Who has a claim on an agent's resources.

use std::time::Duration;

use super::cluster::Agent;
use super::framework::Framework;
use super::shares::Division;
use super::tree::NodeKey;
use super::{Engine, Key, SCAN, Tick};
use crate::model::{AgentId, Name, Quantities, Role, Scalar, Supply};

/// How long the master gets to serve a silent framework by itself, which costs no revive.
const GRACE: Duration = Duration::from_millis(1200);
/// Into how many parts an offer is cut for a framework whose tasks are unknown.
const MOST_SLICES: u64 = 8;

#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub key: Key,
    pub node: NodeKey,
    pub role: Role,
    pub grounds: Grounds,
    /// What one of its tasks takes.
    pub unit: Quantities,
    pub is_guess: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Grounds {
    /// It has shown that it wants more.
    Hunger,
    /// It is silent, but may have new work and has not had a look lately.
    Turn,
    /// None, except that the master made it the offer.
    Holder,
}

/// Whose interest in an offer counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rivals {
    All,
    /// Leaves out the silent, who have shown no sign of wanting anything.
    Hungry,
}

/// Free resources on one agent.
#[derive(Clone, Copy)]
pub(super) struct Lot<'a> {
    pub id: &'a AgentId,
    pub agent: &'a Agent,
    pub supply: &'a Supply,
}

impl Engine {
    /// The claims of those in `hungry` that want the lot, as many as could be served soon.
    pub(super) fn hungry_claims(&self, hungry: &[Key], lot: Lot<'_>, except: Option<Key>) -> Vec<Claim> {
        let others = hungry.iter().filter(|key| Some(**key) != except);
        others.filter_map(|key| self.claim(*key, lot, Grounds::Hunger)).take(self.budget.reach()).collect()
    }

    /// A framework's claim on the lot in any of its roles.
    pub(super) fn claim(&self, key: Key, lot: Lot<'_>, grounds: Grounds) -> Option<Claim> {
        let framework = self.frameworks.get(key).filter(|framework| framework.place.is_some())?;
        framework.open_roles().find_map(|role| {
            let mut delay = Duration::ZERO;
            if grounds == Grounds::Turn && !framework.agenda.benched.contains(role) {
                delay += GRACE;
            }
            // Waiting for its next turn lets one revive show it all agents.
            if grounds == Grounds::Turn && framework.demand.is_between_turns(self.now) {
                delay += self.rest();
            }
            self.claim_as(key, role, lot, grounds, delay)
        })
    }

    /// The claim of the framework that the lot was offered to. It always has one, if only the weakest.
    pub(super) fn holder_claim(&self, key: Key, role: &Role, lot: Lot<'_>) -> Claim {
        let framework = &self.frameworks[key];
        let was_summoned = lot.agent.summons.as_ref().is_some_and(|summons| summons.key == key);
        let grounds = [
            framework.demand.is_hungry().then_some(Grounds::Hunger),
            (was_summoned || lot.agent.affords_look(self.now)).then_some(Grounds::Turn),
        ];
        let claim =
            grounds.into_iter().flatten().find_map(|g| self.claim_as(key, role, lot, g, Duration::ZERO));
        claim.unwrap_or_else(|| {
            self.claim_on(key, role, lot, &self.tree.headroom(framework.node), Grounds::Holder)
        })
    }

    pub(super) fn is_hungered_for(&self, lot: Lot<'_>, except: Option<Key>) -> bool {
        let mut others = self.tree.hungry().iter().filter(|key| Some(**key) != except);
        others.any(|key| self.claim(*key, lot, Grounds::Hunger).is_some())
    }

    /// Whether [`Self::next_claim`] would find anyone. The first hungry framework usually settles it.
    pub(super) fn is_claimed(&self, lot: Lot<'_>, except: Key) -> bool {
        self.is_hungered_for(lot, Some(except)) || self.next_claim(lot, Some(except)).0.is_some()
    }

    /// Who should get the lot next, and how far down the line the search went.
    pub(super) fn next_claim(&self, lot: Lot<'_>, except: Option<Key>) -> (Option<Claim>, Tick) {
        let division = Division::new(&self.tree);
        let hungry = self.hungry_claims(self.tree.hungry(), lot, except);
        let best = division.best(&hungry);
        let mut cursor = lot.agent.line_cursor;
        if best.is_some() && !(lot.agent.affords_look(self.now) && self.budget.has_turn(self.now)) {
            return (best.cloned(), cursor);
        }

        // The head of the line comes first, and a stretch that moves on covers the rest in time.
        let head = self.line.iter().take(SCAN / 2);
        // Not `next_back`, which would walk in from the end of the whole line.
        let start = head.clone().max().map_or(cursor, |(place, _)| cursor.max(*place));
        let further = self.line.range((start, Key::default())..).take(SCAN / 2);
        cursor = further.clone().nth(SCAN / 2 - 1).map(|(place, _)| *place).unwrap_or_default();
        let turn = head
            .chain(further)
            .filter(|(_, key)| Some(*key) != except && hungry.iter().all(|claim| claim.key != *key))
            .filter_map(|(_, key)| self.claim(*key, lot, Grounds::Turn))
            .find(|turn| best.is_none_or(|best| division.precedes(turn, best)));
        (turn.or(best.cloned()), cursor)
    }

    /// Whether a framework other than `holder` might use the lot: it has headroom, and has not
    /// just declined there.
    pub(super) fn might_be_used(&self, holder: Key, lot: Lot<'_>, rivals: Rivals) -> bool {
        let silent = self.line.iter().take(if rivals == Rivals::All { SCAN } else { 0 }).map(|(_, key)| *key);
        let all =
            self.tree.hungry().iter().copied().chain(silent).chain(self.outsiders.iter().take(SCAN).copied());
        let mut others = all.filter(|key| *key != holder && !self.frameworks[*key].conduct.is_penalised());
        others.any(|key| {
            let framework = &self.frameworks[key];
            framework.open_roles().any(|role| {
                self.visible(key, role, lot).is_some_and(|amounts| {
                    framework.demand.pass(lot.id, role).is_none_or(|pass| !pass.refuses(&amounts, self.now))
                })
            })
        })
    }

    fn claim_as(
        &self,
        key: Key,
        role: &Role,
        lot: Lot<'_>,
        grounds: Grounds,
        delay: Duration,
    ) -> Option<Claim> {
        let framework = &self.frameworks[key];
        let headroom = self.tree.headroom(framework.node);
        let amounts = self.visible_within(key, role, lot, &headroom)?;
        let is_hunger = grounds == Grounds::Hunger;
        let lapses = framework.demand.pass(lot.id, role).map(|pass| pass.lapses(&amounts, is_hunger));
        if lapses.is_some_and(|at| self.now < at + delay) {
            return None;
        }
        if framework.is_restricted() && is_hunger || self.is_kept_from_hoarder(key, lot.id, &amounts) {
            return None;
        }
        let fits = framework.need().is_none_or(|need| amounts.contains(&need));
        // Its next task may be smaller than its last.
        let may_fit = !is_hunger && framework.demand.no_slivers_until.is_none_or(|until| until <= self.now);
        (fits || may_fit).then(|| self.claim_on(key, role, lot, &headroom, grounds))
    }

    /// What the framework would see of the lot, if that is of any use.
    pub(super) fn visible(&self, key: Key, role: &Role, lot: Lot<'_>) -> Option<Quantities> {
        self.visible_within(key, role, lot, &self.tree.headroom(self.frameworks[key].node))
    }

    fn visible_within(
        &self,
        key: Key,
        role: &Role,
        lot: Lot<'_>,
        headroom: &Quantities,
    ) -> Option<Quantities> {
        let framework = &self.frameworks[key];
        let mut amounts = lot.supply.usable_by(role);
        if framework.is_enforced() {
            amounts = amounts.within(headroom).within(&framework.max_offer);
            let is_shut_out =
                !lot.agent.admits(&framework.group) || lot.agent.kept_for.is_some_and(|kept| kept != key);
            if is_shut_out || !framework.has_room_in(headroom) || !amounts.contains(&framework.min_offer) {
                return None;
            }
        }
        (amounts.can_run_a_task() && is_offered(framework, lot.agent)).then_some(amounts)
    }

    fn claim_on(
        &self,
        key: Key,
        role: &Role,
        lot: Lot<'_>,
        headroom: &Quantities,
        grounds: Grounds,
    ) -> Claim {
        let (framework, amounts) = (&self.frameworks[key], lot.supply.usable_by(role));
        let reachable = amounts.within(headroom);
        let need = framework.need().filter(|need| reachable.contains(need));
        let is_guess = need.is_none();
        let unit = need.unwrap_or_else(|| slice(&amounts).within(&reachable));
        Claim { key, node: framework.node, role: role.clone(), grounds, unit, is_guess }
    }
}

/// The master keeps agents with GPUs for frameworks that ask for them.
pub(super) fn is_offered(framework: &Framework, agent: &Agent) -> bool {
    framework.info.takes_gpus || !agent.has_gpus()
}

/// A stand-in for a task of unknown shape: about a cpu, with its part of the memory.
fn slice(amounts: &Quantities) -> Quantities {
    let parts = amounts.get(&Name::Cpus).count(Scalar::ONE).unwrap_or(1).clamp(1, MOST_SLICES);
    [Name::Cpus, Name::Mem].into_iter().map(|name| (name.clone(), amounts.get(&name).split(parts))).collect()
}
