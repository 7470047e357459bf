//! Gathers room for a framework whose task fits nowhere, while small tasks refill each gap.
//!
//! A room is what becomes free on one agent, and as much headroom in the framework's groups.

use std::time::{Duration, Instant};

use super::claims::{Claim, Grounds, Lot, is_offered};
use super::cluster::Agent;
use super::demand::backoff;
use super::shares::Division;
use super::{Engine, Key, Reason, SCAN};
use crate::model::{AgentId, Name, Offer, Quantities, Role, Supply};

/// However steady the progress, a room is kept for at most this many times `keep_room`.
const MOST_EXTENSIONS: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub(super) struct Room {
    pub agent: AgentId,
    pub need: Quantities,
    role: Role,
    purpose: Purpose,
    stalls_at: Instant,
    ends_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// For a task of known size.
    Task,
    /// To find out whether a framework that has never launched is idle or has large tasks.
    Guess,
    /// Tasks were killed for it, so it is not traded for another.
    Preempted,
}

impl Room {
    pub(super) fn deadline(&self) -> Instant {
        self.stalls_at.min(self.ends_at)
    }
}

impl Engine {
    /// Called when a task has ended on the agent. Returns whether it is newly kept from `taker`.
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
        let is_guessing = |key: &Key| {
            self.frameworks[*key].room.as_ref().is_some_and(|room| room.purpose == Purpose::Guess)
        };
        let curious = if self.rooms.iter().take(SCAN).any(is_guessing) { Vec::new() } else { self.curious() };
        let sized = self.tree.hungry().iter().copied().filter(|key| self.frameworks[*key].need().is_some());
        let seekers: Vec<Claim> =
            sized.chain(curious).filter_map(|key| self.room_sought(key, id, taker)).collect();

        let unspoken = |agent: &Agent| if agent.summons.is_none() { agent.idle() } else { Supply::default() };
        let division = Division::new(&self.tree);
        let deserving = seekers.iter().filter(|seeker| division.clearly_precedes(seeker, taker));
        let Some(seeker) =
            division.best(deserving).filter(|s| s.is_guess || !self.fits_anywhere(s.key, unspoken))
        else {
            return false;
        };
        let purpose = if seeker.is_guess { Purpose::Guess } else { Purpose::Task };
        let patience = self.frameworks[seeker.key].settings.keep_room;
        self.open_room(seeker.key, id, seeker.role.clone(), seeker.unit.clone(), patience, purpose);
        true
    }

    /// Some frameworks that have never launched, and have passed only on small offers.
    fn curious(&self) -> Vec<Key> {
        let line = self.line.iter().take(SCAN).map(|(_, key)| *key);
        line.filter(|key| {
            self.frameworks[*key].need().is_none() && self.frameworks[*key].demand.is_undecided()
        })
        .collect()
    }

    /// Half of the agent, or the most that the framework may have. A pass on this much means
    /// something even if its tasks are unknown.
    pub(super) fn plenty(&self, key: Key, agent: &Agent, role: &Role) -> Quantities {
        let (framework, capacity) = (&self.frameworks[key], agent.capacity().usable_by(role));
        let half =
            capacity.map(|name, all| if *name == Name::Gpus { all.split(2).floor() } else { all.split(2) });
        self.tree.lineage(framework.node).fold(half.within(&framework.max_offer), |plenty, node| {
            plenty.within(&node.limits.map(|_, most| most.split(node.load.eligible as u64)))
        })
    }

    /// The claim that a framework would have on the agent if there were room, where there is none.
    fn room_sought(&self, key: Key, id: &AgentId, taker: &Claim) -> Option<Claim> {
        let (framework, agent) = (&self.frameworks[key], self.cluster.get(id)?);
        let is_wanted = !framework.settings.keep_room.is_zero() && framework.may_want_room();
        if !is_wanted || !agent.admits(&framework.group) || !is_offered(framework, agent) {
            return None;
        }
        let own = framework.ledger.holdings(id).map(|held| held.usage()).unwrap_or_default();
        framework.open_roles().find_map(|role| {
            let need = framework.need().unwrap_or_else(|| self.plenty(key, agent, role));
            let is_ruled_out = framework.demand.pass(id, role).is_some_and(|pass| {
                self.now < pass.no_room_until || self.now < pass.barred_until || pass.refuses(&need, self.now)
            });
            let could_fit =
                (agent.capacity().usable_by(role) - &own).within(&framework.max_offer).contains(&need);
            let free = agent.unused().usable_by(role);
            let is_lacking = self.lacks_headroom(key, &need, taker)? || !free.contains(&need);
            let progress = |free: &Quantities| 1.0 - (need.clone() - free).dominant_fraction(&need);
            let is_better = framework.room.as_ref().is_none_or(|room| {
                let kept = self.cluster.get(&room.agent).map(|agent| agent.unused().usable_by(&room.role));
                room.purpose != Purpose::Preempted && progress(&free) > progress(&kept.unwrap_or_default())
            });
            let (node, is_guess) = (framework.node, framework.need().is_none());
            (could_fit && is_lacking && is_better && !is_ruled_out).then(|| Claim {
                key,
                node,
                role: role.clone(),
                grounds: Grounds::Hunger,
                unit: need,
                is_guess,
            })
        })
    }

    /// Whether a limit is in the way of `need`, or `None` if holding `taker` back cannot change that.
    fn lacks_headroom(&self, key: Key, need: &Quantities, taker: &Claim) -> Option<bool> {
        let leaf = self.frameworks[key].node;
        let own = &self.tree.node(leaf).load;
        self.tree.path(leaf).iter().try_fold(false, |lacks, at| {
            let node = self.tree.node(*at);
            if need.is_within(&node.headroom_for(own)) {
                return Some(lacks);
            }
            let attainable = node.limits.clone() - &own.used - &(node.load.kept.clone() - &own.kept);
            (need.is_within(&attainable) && self.tree.path(taker.node).contains(at)).then_some(true)
        })
    }

    /// Whether the framework holds an offer that it can use, or has a claim on what `free` finds somewhere.
    pub(super) fn fits_anywhere(&self, key: Key, free: impl Fn(&Agent) -> Supply) -> bool {
        let framework = &self.frameworks[key];
        let mut open = self.cluster.open_agents().take(SCAN);
        framework.tray.shown().take(SCAN).any(|shown| framework.can_use(shown.view.quantities()))
            || open.any(|(id, agent)| {
                self.claim(key, Lot { id, agent, supply: &free(agent) }, Grounds::Hunger).is_some()
            })
    }

    pub(super) fn open_room(
        &mut self,
        key: Key,
        id: &AgentId,
        role: Role,
        need: Quantities,
        patience: Duration,
        purpose: Purpose,
    ) {
        let moved = self.frameworks[key].room.as_ref().filter(|_| purpose != Purpose::Preempted);
        let ends_at = moved.map_or(self.now + patience * MOST_EXTENSIONS, |room| room.ends_at);
        self.release_room(key);
        let Some(agent) = self.cluster.get_mut(id) else { return };
        agent.kept_for = Some(key);
        let action = format!("keep {} until {need} is free", agent.host.name().escape_debug());
        let room = Room { agent: id.clone(), role, need, purpose, stalls_at: self.now + patience, ends_at };
        self.frameworks[key].room = Some(room);
        self.frameworks[key].demand.stir(self.now);
        self.rooms.insert(key);
        self.decide(key, Reason::RoomKept, action);
        self.refresh(key);
    }

    /// The framework's claim on the agent that is kept for it, once that is worth showing.
    pub(super) fn room_claim(&self, key: Key, lot: Lot<'_>) -> Option<Claim> {
        let role = &self.frameworks.get(key)?.room.as_ref()?.role;
        self.claim(key, lot, Grounds::Hunger).filter(|_| self.may_see_room(key, &lot.supply.usable_by(role)))
    }

    /// A guess is shown as it grows, since less may do.
    pub(super) fn may_see_room(&self, key: Key, amounts: &Quantities) -> bool {
        self.frameworks[key].room.as_ref().is_none_or(|room| room.purpose == Purpose::Guess)
            || self.fills_room(key, amounts)
    }

    fn fills_room(&self, key: Key, amounts: &Quantities) -> bool {
        let framework = &self.frameworks[key];
        framework
            .room
            .as_ref()
            .is_some_and(|room| amounts.within(&self.tree.headroom(framework.node)).contains(&room.need))
    }

    /// An offer from the kept agent is about to be shown. A full guess can answer the same question about others.
    pub(super) fn room_shown(&mut self, key: Key, offer: &Offer) {
        if !self.fills_room(key, offer.resources.total()) {
            return;
        }
        if self.frameworks[key].room.as_ref().is_some_and(|room| room.purpose == Purpose::Guess) {
            for other in self.curious() {
                self.frameworks[other].demand.stir(self.now);
                self.refresh(other);
            }
        }
        self.release_room(key);
    }

    /// A task has ended, which may have freed the headroom that a room on another agent waits for.
    pub(super) fn look_at_rooms(&mut self) {
        let rooms = self.rooms.iter().take(SCAN).filter_map(|key| self.frameworks[*key].room.as_ref());
        self.freed.extend(rooms.map(|room| room.agent.clone()));
    }

    /// Gives up on a room that has stopped growing, and leaves that agent alone for ever longer.
    pub(super) fn tend_room(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        let Some(room) = framework.room.as_ref().filter(|room| room.deadline() <= self.now) else { return };
        framework.demand.is_sated |= room.purpose == Purpose::Guess;
        let pass = framework.demand.pass_mut(&room.agent, &room.role, self.now);
        let first_pause = framework.settings.keep_room * MOST_EXTENSIONS;
        pass.no_room_until = self.now + backoff((first_pause, LONGEST_PAUSE), pass.failed_rooms);
        pass.failed_rooms += 1;
        self.decide(key, Reason::RoomKept, "give up the room, since the tasks in its way do not end");
        self.release_room(key);
    }

    /// Ends a room that its framework no longer wants or may have.
    pub(super) fn review_room(&mut self, key: Key, is_eligible: bool) {
        let framework = &self.frameworks[key];
        let is_answered = framework.room.as_ref().is_some_and(|room| room.purpose == Purpose::Guess)
            && framework.need().is_some();
        if !is_eligible || is_answered || !framework.may_want_room() {
            self.release_room(key);
        }
    }

    fn release_room(&mut self, key: Key) {
        let Some(room) = self.frameworks[key].room.take() else { return };
        if let Some(agent) = self.cluster.get_mut(&room.agent) {
            agent.kept_for = None;
        }
        self.rooms.remove(&key);
        self.freed.insert(room.agent);
    }
}
