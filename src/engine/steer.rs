//! Gets the master to offer free resources to the framework with the best claim.
//!
//! The master offers an agent to the first framework in its own order that has neither a filter
//! nor suppressed its role. So the gate *benches* those in the way, with a filter and a SUPPRESS,
//! and *summons* the one whose turn it is with a REVIVE, which also starts an allocation at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::agenda::LONGEST_BENCH;
use super::claims::{Claim, Grounds, Lot};
use super::demand::backoff;
use super::{Engine, Key, Reason, SCAN};
use crate::model::{AgentId, Offer, Role};

pub(super) const SWEEP_INTERVAL: Duration = Duration::from_millis(250);
/// If nobody is hungry, a turn waits this long for the last framework to return its other offers, so that one revive does for all.
const GATHER: Duration = Duration::from_millis(60);
/// The shortest and longest filter that the gate sets to let others have an agent.
const BRIEF_FILTER: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(60));
/// The shortest and longest time before a framework that declined has a claim on the agent again.
const REST: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(5));
/// How long a framework loses its claim on an agent that the master will not offer it.
const MISSED: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(120));

/// The framework that an agent's idle resources should go to.
pub(super) struct Summons {
    pub key: Key,
    role: Role,
    sent: Instant,
    /// When to give up waiting for an offer. `None` once the master has offered the agent to anyone.
    deadline: Option<Instant>,
}

impl Engine {
    pub(super) fn sweep(&mut self) {
        let agents = self.cluster.next_to_sweep(SCAN / 2);
        self.freed.extend(agents);
    }

    pub(super) fn steer_freed(&mut self) {
        while !self.freed.is_empty() {
            std::mem::take(&mut self.freed).iter().for_each(|id| self.steer(id));
        }
    }

    fn steer(&mut self, id: &AgentId) {
        let Some(agent) = self.cluster.get_mut(id) else { return };
        let has_churned = std::mem::take(&mut agent.has_churned);
        match agent.summons.as_ref().and_then(|summons| summons.deadline) {
            Some(deadline) if self.now < deadline => return,
            Some(_) => self.give_up_summons(id),
            None => {}
        }
        let Some(agent) = self.cluster.get(id).filter(|agent| agent.is_active() && !self.line.is_empty())
        else {
            return;
        };
        let idle = agent.idle();
        if !idle.total().can_run_a_task() {
            return;
        }
        let lot = Lot { id, agent, supply: &idle };
        let (claim, cursor) = match agent.kept_for {
            Some(key) => (self.room_claim(key, lot), agent.line_cursor),
            None => (agent.summons.as_ref().and_then(|summons| self.pending_turn(summons.key, lot)))
                .map_or_else(|| self.next_claim(lot, None), |turn| (Some(turn), agent.line_cursor)),
        };
        let is_repeat =
            agent.summons.as_ref().zip(claim.as_ref()).is_some_and(|(old, new)| old.key == new.key);
        let is_leisurely = claim.as_ref().is_some_and(|claim| claim.grounds == Grounds::Turn)
            && !self.is_hungered_for(lot, None);
        let pause = if is_leisurely { GATHER } else { Duration::ZERO };
        let is_kept = has_churned && self.keep_room(id, claim.as_ref());
        let summons = claim.filter(|_| !is_kept).and_then(|claim| self.summon(claim, is_repeat, pause));
        if let Some(agent) = self.cluster.get_mut(id) {
            agent.revived_for = summons.as_ref().map(|new| (new.key, new.sent)).or(agent.revived_for);
            (agent.summons, agent.line_cursor) = (summons, cursor);
        }
    }

    /// A silent framework keeps its turn while others are moved out of its way.
    fn pending_turn(&self, key: Key, lot: Lot<'_>) -> Option<Claim> {
        self.claim(key, lot, Grounds::Turn).filter(|_| !self.frameworks[key].demand.is_hungry())
    }

    fn summon(&mut self, claim: Claim, is_repeat: bool, pause: Duration) -> Option<Summons> {
        let Claim { key, role, grounds, .. } = claim;
        let agenda = &mut self.frameworks[key].agenda;
        if agenda.booked.is_none() && !agenda.is_reviving(&role) {
            let takes_turn = grounds == Grounds::Turn && !is_repeat;
            if self.budget.is_overbooked(self.now) || takes_turn && !self.budget.has_turn(self.now) {
                return None;
            }
            if takes_turn {
                self.budget.spend_turn(self.now);
            }
            agenda.booked = Some((self.budget.book(self.now) + pause, [].into()));
            let reason = if grounds == Grounds::Turn { Reason::Turn } else { Reason::HasClaim };
            self.decide(key, reason, "revive");
        }
        let mut sent = self.now;
        if let Some((at, roles)) = &mut self.frameworks[key].agenda.booked {
            roles.insert(role.clone());
            sent = *at;
        }
        self.tend_revives(key);
        self.refresh(key);
        Some(Summons { key, role, sent, deadline: Some(sent + self.budget.patience()) })
    }

    pub(super) fn tend_revives(&mut self, key: Key) {
        let is_eligible = self.is_eligible(key);
        let framework = &mut self.frameworks[key];
        if let Some((_, roles)) = framework.agenda.booked.take_if(|(at, _)| *at <= self.now) {
            framework.agenda.revive(roles);
        }
        if let Some(roles) = framework.agenda.take_deferred(self.now) {
            framework.demand.revived(&roles, self.now);
            framework.agenda.revive(roles);
        }
        if framework.agenda.bench_ends.is_some_and(|ends| ends <= self.now) {
            let has_room = is_eligible && framework.has_room_in(&self.tree.headroom(framework.node));
            let has_property = framework.agenda.benched.iter().any(|role| self.cluster.has_property_of(role));
            framework.agenda.bench_ends = Some(self.now + LONGEST_BENCH);
            if (has_room || has_property) && self.budget.has_turn(self.now) {
                self.budget.spend_turn(self.now);
                self.revive_all(key);
            }
        }
    }

    /// Undoes all that the gate has done to keep offers from a framework.
    pub(super) fn revive_all(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        let roles: Vec<Role> = framework.open_roles().cloned().collect();
        let booked = framework.agenda.booked.get_or_insert_with(|| (self.budget.book(self.now), [].into()));
        booked.1.extend(roles);
    }

    /// The master has offered the agent to someone, so it is not keeping it from the summoned.
    /// Returns how long it took, if `key` was revived for it.
    pub(super) fn summons_answered(&mut self, key: Key, id: &AgentId) -> Option<Duration> {
        let agent = self.cluster.get_mut(id)?;
        agent.summons.iter_mut().for_each(|summons| summons.deadline = None);
        let (_, sent) = agent.revived_for.take().filter(|(summoned, _)| *summoned == key)?;
        self.now.checked_duration_since(sent)
    }

    /// A framework whose launches all fail would otherwise be summoned as fast as the budget allows.
    pub(super) fn launch_rejected(&mut self, key: Key, id: &AgentId) {
        let framework = &mut self.frameworks[key];
        for role in framework.info.roles.iter().filter(|_| self.cluster.get(id).is_some()) {
            framework.demand.pass_mut(id, role, self.now).barred_until = self.now + MISSED.0;
        }
    }

    /// The offer is about to be shown.
    pub(super) fn arrived(&mut self, key: Key, offer: &Offer) {
        let framework = &mut self.frameworks[key];
        let role = framework.role_of(offer);
        if let Some(pass) = framework.demand.known_pass_mut(&offer.agent, &role) {
            (pass.misses, pass.barred_until) = (0, self.now);
        }
        let Some(agent) = self.cluster.get_mut(&offer.agent) else { return };
        agent.summons.take_if(|summons| summons.key == key);
        if agent.kept_for == Some(key) {
            self.room_shown(key, offer);
        }
    }

    /// The master does not offer the agent to the summoned framework: a quota, an offer constraint
    /// or a framework that the gate cannot steer is in the way.
    pub(super) fn give_up_summons(&mut self, id: &AgentId) {
        let Some(Summons { key, role, .. }) = self.cluster.get_mut(id).and_then(|agent| agent.summons.take())
        else {
            return;
        };
        let Some(framework) = self.frameworks.get_mut(key) else { return };
        if !framework.agenda.benched.contains(&role) {
            let pass = framework.demand.pass_mut(id, &role, self.now);
            pass.barred_until = self.now + backoff(MISSED, pass.misses);
            pass.misses += 1;
        }
    }

    /// Declines an offer that the framework never saw.
    pub(super) fn send_back(&mut self, key: Key, offer: Arc<Offer>, reason: Reason) {
        let mut refuse = self.brief_filter();
        let is_awaited =
            self.cluster.get(&offer.agent).and_then(|agent| agent.summons.as_ref()).map(|s| s.key);
        let framework = &mut self.frameworks[key];
        let role = framework.role_of(&offer);
        // Summoning it again for what it cannot be shown would spin.
        if is_awaited == Some(key)
            && matches!(
                reason,
                Reason::Filtered | Reason::BelowMinOffer | Reason::RoomKept | Reason::Penalised
            )
        {
            self.give_up_summons(&offer.agent);
        }
        let framework = &mut self.frameworks[key];
        if let Some(pass) = framework.demand.pass(&offer.agent, &role).filter(|_| reason == Reason::Filtered)
        {
            let left = pass.refused_until.saturating_duration_since(self.now);
            let is_all = pass.amounts.contains(offer.resources.total());
            refuse = if is_all && is_awaited.is_none() { left } else { refuse };
        }
        framework.agenda.decline(offer, refuse);
        let is_in_the_way = match reason {
            Reason::Filtered
            | Reason::BelowMinOffer
            | Reason::AgentKept
            | Reason::RoomKept
            | Reason::Penalised => is_awaited.is_some_and(|other| other != key),
            _ => true,
        };
        if is_in_the_way {
            self.bench(key, &role);
        }
    }

    /// Leaves alone a role with reservations or volumes, whose owner must always get to see them,
    /// and anyone that the budget could not bring back soon.
    pub(super) fn bench(&mut self, key: Key, role: &Role) {
        if !self.cluster.has_property_of(role) && !self.budget.is_overbooked(self.now) {
            self.frameworks[key].agenda.bench(role, self.now);
        }
    }

    /// Long enough for everyone else to be asked.
    pub(super) fn brief_filter(&self) -> Duration {
        (self.budget.interval() * 2 * self.line.len() as u32).clamp(BRIEF_FILTER.0, BRIEF_FILTER.1)
    }

    /// Keeps a small idle cluster to a few revives a second, even if nobody sets a filter.
    pub(super) fn rest(&self) -> Duration {
        (Duration::from_secs(1) / 4 * self.line.len() as u32).clamp(REST.0, REST.1)
    }
}
