//! Gathers what is freed on one agent for a framework whose task fits nowhere.

use std::time::{Duration, Instant};

use super::claims::{Claim, Grounds, Lot};
use super::shares::Division;
use super::{Engine, Key, Reason, SCAN};
use crate::model::{AgentId, Offer, Quantities, Resource, Role};

/// However steady the progress, a room is kept for at most this many times `keep_room`.
const MOST_EXTENSIONS: u32 = 4;

pub(super) struct Room {
    pub agent: AgentId,
    role: Role,
    need: Quantities,
    stalls_at: Instant,
    ends_at: Instant,
    /// Tasks were killed for it, so it is not traded for another.
    is_preempted: bool,
}

impl Room {
    pub(super) fn deadline(&self) -> Instant {
        self.stalls_at.min(self.ends_at)
    }
}

impl Engine {
    /// Called when a task has ended on the agent. Returns whether its resources are newly kept from `taker`.
    pub(super) fn keep_room(&mut self, id: &AgentId, taker: Option<&Claim>) -> bool {
        if let Some(framework) =
            self.cluster.get(id).and_then(|agent| self.frameworks.get_mut(agent.kept_for?))
        {
            if let Some(room) = &mut framework.room {
                room.stalls_at = room.stalls_at.max(self.now + framework.settings.keep_room);
            }
            return false;
        }
        let Some(taker) = taker else { return false };
        let division = Division::new(&self.tree);
        let seekers: Vec<Claim> =
            self.tree.hungry().into_iter().filter_map(|key| self.room_sought(key, id)).collect();
        let deserving = seekers.iter().filter(|seeker| division.clearly_precedes(seeker, taker));
        let Some(seeker) = division.best(deserving).filter(|seeker| !self.fits_anywhere(seeker.key)) else {
            return false;
        };
        let patience = self.frameworks[seeker.key].settings.keep_room;
        self.open_room(seeker.key, id, seeker.role.clone(), seeker.unit.clone(), patience, false);
        true
    }

    /// The claim that a framework would have on the agent if enough of it were free.
    fn room_sought(&self, key: Key, id: &AgentId) -> Option<Claim> {
        let (framework, agent) = (&self.frameworks[key], self.cluster.get(id)?);
        let need = framework
            .need()
            .filter(|_| !framework.settings.keep_room.is_zero() && !framework.demand.is_sated)?;
        let claim = self.claim(key, Lot { id, agent, supply: agent.capacity() }, Grounds::Hunger)?;
        let own = framework.ledger.holdings(id).map(|held| held.usage()).unwrap_or_default();
        let free = agent.unused().usable_by(&claim.role);
        let progress = |free: &Quantities| 1.0 - (need.clone() - free).dominant_fraction(&need);
        let is_better = framework.room.as_ref().is_none_or(|room| {
            let kept = self.cluster.get(&room.agent).map(|agent| agent.unused().usable_by(&room.role));
            !room.is_preempted && progress(&free) > progress(&kept.unwrap_or_default())
        });
        let could_fit = (agent.capacity().usable_by(&claim.role) - &own).contains(&need);
        let has_failed =
            framework.demand.pass(id, &claim.role).is_some_and(|pass| self.now < pass.no_room_until);
        (is_better && could_fit && !has_failed && !free.contains(&need)).then_some(claim)
    }

    /// Whether the framework has, or is about to get, an offer that it can use.
    pub(super) fn fits_anywhere(&self, key: Key) -> bool {
        let framework = &self.frameworks[key];
        let mut open = self.cluster.open_agents().take(SCAN);
        framework.tray.shown().take(SCAN).any(|shown| framework.can_use(&shown.view.quantities()))
            || open.any(|(id, agent)| {
                self.claim(key, Lot { id, agent, supply: &agent.unused() }, Grounds::Hunger).is_some()
            })
    }

    pub(super) fn open_room(
        &mut self,
        key: Key,
        id: &AgentId,
        role: Role,
        need: Quantities,
        patience: Duration,
        is_preempted: bool,
    ) {
        let ends_at = self.frameworks[key].room.as_ref().filter(|_| !is_preempted).map(|room| room.ends_at);
        self.release_room(key);
        let Some(agent) = self.cluster.get_mut(id) else { return };
        agent.kept_for = Some(key);
        let action = format!("keep {} until {need} is free", agent.host.name.escape_debug());
        let (stalls_at, ends_at) =
            (self.now + patience, ends_at.unwrap_or(self.now + patience * MOST_EXTENSIONS));
        self.frameworks[key].room =
            Some(Room { agent: id.clone(), role, need, stalls_at, ends_at, is_preempted });
        self.decide(key, Reason::RoomKept, action);
        self.refresh(key);
    }

    /// The framework's claim on the agent that is kept for it, once the room is large enough.
    pub(super) fn room_claim(&self, key: Key, lot: Lot<'_>) -> Option<Claim> {
        let room = self.frameworks.get(key)?.room.as_ref()?;
        let is_ready = lot.supply.usable_by(&room.role).contains(&room.need);
        self.claim(key, lot, Grounds::Hunger).filter(|_| is_ready)
    }

    pub(super) fn fills_room(&self, key: Key, offer: &Offer) -> bool {
        self.frameworks[key]
            .room
            .as_ref()
            .is_none_or(|room| Resource::sum(&offer.resources).contains(&room.need))
    }

    pub(super) fn release_room(&mut self, key: Key) {
        let Some(room) = self.frameworks[key].room.take() else { return };
        if let Some(agent) = self.cluster.get_mut(&room.agent) {
            agent.kept_for = None;
        }
        self.freed.insert(room.agent);
    }

    /// Gives up on a room that has stopped growing, and leaves that agent alone for a while.
    pub(super) fn tend_rooms(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        let Some(room) = framework.room.as_ref().filter(|room| room.deadline() <= self.now) else { return };
        let pass = framework.demand.pass_mut(&room.agent, &room.role, self.now);
        pass.no_room_until = self.now + framework.settings.keep_room * MOST_EXTENSIONS;
        self.decide(key, Reason::RoomKept, "give up the room, since its tasks do not end");
        self.release_room(key);
    }

    /// Ends a room that its framework no longer wants or may have.
    pub(super) fn review_room(&mut self, key: Key, is_eligible: bool) {
        let framework = &self.frameworks[key];
        if framework.room.is_some() && (!is_eligible || framework.demand.is_sated) {
            self.release_room(key);
        }
    }
}
