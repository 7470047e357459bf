//! What a framework wants, inferred from what it did. Mesos never says.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Tick;
use crate::model::{AgentId, IndexMap, Quantities, Role};

/// How long hunger outlasts a pass, so that a framework which needs one agent gets to see them all.
const LINGER: Duration = Duration::from_secs(5);
/// How long a framework keeps its place in line after a look, for the agents that it has yet to see.
const TURN: Duration = Duration::from_millis(500);
/// The first and the longest time before a silent framework with a `min_offer` has room kept again.
const DOUBT: (Duration, Duration) = (Duration::from_secs(15), Duration::from_secs(600));
/// How long a pass is remembered after its filter has run out.
const RECALL: Duration = Duration::from_secs(600);
/// With passes on more agents than this, they are forgotten sooner.
const MANY_AGENTS: usize = 64;

#[derive(Default)]
pub(super) struct Demand {
    appetite: Appetite,
    /// The smallest task of its last launch.
    shape: Option<Quantities>,
    /// It passed on an offer that had been trimmed to its share, which may have been too small.
    pub wants_whole: bool,
    /// It has passed on plenty of room since it last showed any hunger.
    pub is_sated: bool,
    /// Until when it gets no turn at offers that are smaller than its tasks.
    pub no_slivers_until: Option<Instant>,
    /// When it last launched.
    pub served: Tick,
    passes: IndexMap<AgentId, SmallVec<[(Role, Pass); 1]>>,
    place: Tick,
    /// When its present turn ends, and when the next may start.
    turn: Option<(Instant, Instant)>,
    next_turn: Option<Instant>,
    doubts: u32,
}

#[derive(Clone, Copy, Default)]
enum Appetite {
    #[default]
    Hungry,
    Fading(Instant),
    /// It has been shown nothing since then.
    Silent(Instant),
}

/// The framework's last word on an agent. The gate keeps this copy of its filter because a REVIVE
/// wipes the master's, and because the master's also covers what was trimmed off.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    pub at: Instant,
    pub amounts: Quantities,
    pub extras: u64,
    /// The end of the framework's own filter.
    pub refused_until: Instant,
    /// Until when it gets no turn there, even with a shorter filter.
    pub rests_until: Instant,
    /// Until when it has no claim there at all, because the master does not offer it the agent.
    pub barred_until: Instant,
    /// Until when no room is kept for it there, because the last one never filled.
    pub no_room_until: Instant,
    pub failed_rooms: u32,
    pub misses: u32,
    /// How many offers it has declined there since its last launch.
    pub count: u32,
}

impl Pass {
    fn blank(now: Instant) -> Self {
        Self {
            at: now,
            amounts: Quantities::default(),
            extras: 0,
            refused_until: now,
            rests_until: now,
            barred_until: now,
            no_room_until: now,
            failed_rooms: 0,
            misses: 0,
            count: 0,
        }
    }

    /// As in Mesos, a filter covers what was refused and any part of that.
    pub(super) fn refuses(&self, amounts: &Quantities, now: Instant) -> bool {
        now < self.refused_until && self.amounts.contains(amounts)
    }

    /// From when the framework has a claim on `amounts` again.
    pub(super) fn lapses(&self, amounts: &Quantities, is_hungry: bool) -> Instant {
        let lapses = match (self.amounts.contains(amounts), is_hungry) {
            (true, false) => self.refused_until.max(self.rests_until),
            (true, true) => self.refused_until.max(self.at + (self.rests_until - self.at) / 3),
            (false, false) => self.rests_until,
            (false, true) => self.at,
        };
        lapses.max(self.barred_until)
    }
}

impl Demand {
    pub(super) fn is_hungry(&self) -> bool {
        !matches!(self.appetite, Appetite::Silent(_))
    }

    /// Whether it has passed on offers, but on none that was sure to be large enough.
    pub(super) fn is_undecided(&self) -> bool {
        !self.is_sated && !matches!(self.appetite, Appetite::Hungry)
    }

    pub(super) fn shape(&self) -> Option<&Quantities> {
        self.shape.as_ref()
    }

    pub(super) fn place(&self) -> Tick {
        self.place
    }

    pub(super) fn pass(&self, agent: &AgentId, role: &Role) -> Option<&Pass> {
        self.passes.get(agent)?.iter().find(|(own, _)| own == role).map(|(_, pass)| pass)
    }

    pub(super) fn known_pass_mut(&mut self, agent: &AgentId, role: &Role) -> Option<&mut Pass> {
        self.passes.get_mut(agent)?.iter_mut().find(|(own, _)| own == role).map(|(_, pass)| pass)
    }

    pub(super) fn pass_mut(&mut self, agent: &AgentId, role: &Role, now: Instant) -> &mut Pass {
        let passes = self.passes.entry(agent.clone()).or_default();
        let index = passes.iter().position(|(own, _)| own == role).unwrap_or_else(|| {
            passes.push((role.clone(), Pass::blank(now)));
            passes.len() - 1
        });
        &mut passes[index].1
    }

    pub(super) fn subscribed(&mut self, place: Tick) {
        *self = Self { shape: self.shape.take(), served: self.served, place, ..Self::default() };
    }

    pub(super) fn revived(&mut self, roles: &BTreeSet<Role>, now: Instant) {
        let passes = self.passes.values_mut().flatten().filter(|(role, _)| roles.contains(role));
        for (_, pass) in passes {
            (pass.refused_until, pass.rests_until, pass.amounts) = (now, now, Quantities::default());
        }
        self.hunger();
    }

    pub(super) fn learn(&mut self, shape: Quantities) {
        self.shape = Some(shape).filter(|shape| !shape.is_zero());
    }

    pub(super) fn launched(&mut self, used_up: bool, now: Instant, tick: Tick) {
        (self.wants_whole, self.doubts, self.served) = (false, 0, tick);
        self.hunger();
        if !used_up {
            self.appetite = Appetite::Fading(now + LINGER);
        }
    }

    pub(super) fn hunger(&mut self) {
        (self.appetite, self.is_sated) = (Appetite::Hungry, false);
    }

    /// Takes it for hungry for a while, on less than its own word.
    pub(super) fn stir(&mut self, now: Instant) {
        if !matches!(self.appetite, Appetite::Hungry) {
            self.appetite = Appetite::Fading(now + LINGER);
        }
    }

    /// It let an offer go that it could have used.
    pub(super) fn passed(&mut self, now: Instant) {
        self.appetite = match self.appetite {
            Appetite::Hungry => Appetite::Fading(now + LINGER),
            Appetite::Fading(until) => Appetite::Fading(until),
            Appetite::Silent(_) => Appetite::Silent(now),
        };
    }

    pub(super) fn looked(&mut self, now: Instant, rest: Duration) {
        self.turn.get_or_insert((now + TURN, now)).1 = now + rest;
    }

    pub(super) fn is_between_turns(&self, now: Instant) -> bool {
        self.next_turn.is_some_and(|next| now < next)
    }

    /// Shortens filters to a new `max_refuse`, and forgets old ones.
    pub(super) fn tidy(&mut self, now: Instant, max_refuse: Duration) {
        let recall = if self.passes.len() > MANY_AGENTS { RECALL / 30 } else { RECALL };
        self.passes.retain(|_, passes| {
            passes.retain_mut(|(_, pass)| {
                pass.refused_until = pass.refused_until.min(pass.at + max_refuse);
                now < pass.refused_until.max(pass.barred_until).max(pass.no_room_until) + recall
            });
            !passes.is_empty()
        });
        self.passes.shrink_to(2 * self.passes.len());
    }

    pub(super) fn advance(&mut self, now: Instant, back_of_line: Tick, has_min_offer: bool) {
        if let Some((_, next)) = self.turn.take_if(|(ends, _)| *ends <= now) {
            (self.place, self.next_turn) = (back_of_line, Some(next));
        }
        if self.appetite_changes(has_min_offer).is_some_and(|at| at <= now) {
            if self.is_hungry() {
                self.appetite = Appetite::Silent(now);
            } else {
                self.doubts += 1;
                self.hunger();
            }
        }
    }

    pub(super) fn next_deadline(&self, has_min_offer: bool) -> Option<Instant> {
        self.turn.map(|(ends, _)| ends).into_iter().chain(self.appetite_changes(has_min_offer)).min()
    }

    /// In a busy cluster a large offer never forms by itself, so a silent framework that needs one
    /// could never show that it has work again. It gets the benefit of the doubt, ever more rarely.
    fn appetite_changes(&self, has_min_offer: bool) -> Option<Instant> {
        match self.appetite {
            Appetite::Fading(until) => Some(until),
            Appetite::Silent(since) if has_min_offer => Some(since + backoff(DOUBT, self.doubts)),
            _ => None,
        }
    }
}

/// Doubles the first duration `times` over, up to the second.
pub(super) fn backoff((first, longest): (Duration, Duration), times: u32) -> Duration {
    first.saturating_mul(1 << times.min(16)).min(longest)
}
