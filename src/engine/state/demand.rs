//! What a framework wants, inferred from what it did. Mesos never says.

use std::time::{Duration, Instant};

use crate::engine::ids::Tick;
use crate::engine::tuning::{BENEFIT_OF_DOUBT, DEMAND_DECAY, TURN_LENGTH};
use crate::model::Quantities;

#[derive(Default)]
pub(in crate::engine) struct Demand {
    state: DemandState,
    /// The smallest task of its last launch.
    shape: Option<Quantities>,
    /// It declined an offer that had been trimmed to its share, which may have been too small.
    pub wants_whole_offers: bool,
    /// It has declined plenty of room since it last showed any demand.
    pub is_satisfied: bool,
    /// Until when it gets no turn at offers that are smaller than its tasks.
    pub no_slivers_until: Option<Instant>,
    pub last_launch: Tick,
    /// In the round robin.
    position: Tick,
    turn: Option<Turn>,
    next_turn: Option<Instant>,
    /// How often it has had the benefit of the doubt since its last launch.
    doubts: u32,
}

#[derive(Clone, Copy, Default)]
enum DemandState {
    #[default]
    Active,
    Decaying {
        until: Instant,
    },
    /// It has been shown nothing since then.
    Idle {
        since: Instant,
    },
}

/// A look at what is free, which every framework gets now and then in case it has new work.
#[derive(Clone, Copy)]
struct Turn {
    ends: Instant,
    next: Instant,
}

impl Demand {
    /// Whether it is taken to want more.
    pub(in crate::engine) fn is_present(&self) -> bool {
        !matches!(self.state, DemandState::Idle { .. })
    }

    /// Whether it has declined offers, but none that was sure to be large enough.
    pub(in crate::engine) fn is_undecided(&self) -> bool {
        !self.is_satisfied && !matches!(self.state, DemandState::Active)
    }

    pub(in crate::engine) fn shape(&self) -> Option<&Quantities> {
        self.shape.as_ref()
    }

    pub(in crate::engine) fn is_between_turns(&self, now: Instant) -> bool {
        self.next_turn.is_some_and(|next| now < next)
    }

    pub(in crate::engine) fn note_subscribe(&mut self, position: Tick) {
        *self = Self { shape: self.shape.take(), last_launch: self.last_launch, position, ..Self::default() };
    }

    pub(in crate::engine) fn learn_shape(&mut self, shape: Quantities) {
        self.shape = Some(shape).filter(|shape| !shape.is_zero());
    }

    pub(in crate::engine) fn note_launch(&mut self, used_up_offer: bool, now: Instant, tick: Tick) {
        self.wants_whole_offers = false;
        self.doubts = 0;
        self.last_launch = tick;
        self.is_satisfied = !used_up_offer;
        self.state = if used_up_offer { DemandState::Active } else { DemandState::decaying_from(now) };
    }

    /// It has shown that it wants more.
    pub(in crate::engine) fn activate(&mut self) {
        self.state = DemandState::Active;
        self.is_satisfied = false;
    }

    /// Takes it to want more for a while, on less than its own word.
    pub(in crate::engine) fn assume(&mut self, now: Instant) {
        if !matches!(self.state, DemandState::Active) {
            self.state = DemandState::decaying_from(now);
        }
    }

    /// It let an offer go that it could have used.
    pub(in crate::engine) fn note_decline(&mut self, now: Instant) {
        match self.state {
            DemandState::Active => self.state = DemandState::decaying_from(now),
            DemandState::Decaying { .. } => {}
            DemandState::Idle { .. } => self.state = DemandState::Idle { since: now },
        }
    }

    /// It has seen an offer, and has its next turn after `rest`.
    pub(in crate::engine) fn note_turn(&mut self, now: Instant, rest: Duration) {
        let ends = self.turn.map_or(now + TURN_LENGTH, |turn| turn.ends);
        self.turn = Some(Turn { ends, next: now + rest });
    }

    pub(super) fn position(&self) -> Tick {
        self.position
    }

    pub(super) fn advance(&mut self, now: Instant, back_of_round: Tick, has_min_offer: bool) {
        if let Some(turn) = self.turn.take_if(|turn| turn.ends <= now) {
            self.position = back_of_round;
            self.next_turn = Some(turn.next);
        }
        if self.next_change(has_min_offer).is_some_and(|at| at <= now) {
            if self.is_present() {
                self.state = DemandState::Idle { since: now };
            } else {
                self.doubts += 1;
                self.activate();
            }
        }
    }

    pub(super) fn next_deadline(&self, has_min_offer: bool) -> Option<Instant> {
        self.turn.map(|turn| turn.ends).into_iter().chain(self.next_change(has_min_offer)).min()
    }

    fn next_change(&self, has_min_offer: bool) -> Option<Instant> {
        match self.state {
            DemandState::Decaying { until } => Some(until),
            DemandState::Idle { since } if has_min_offer => {
                Some(since + BENEFIT_OF_DOUBT.doubled(self.doubts))
            }
            DemandState::Active | DemandState::Idle { .. } => None,
        }
    }
}

impl DemandState {
    fn decaying_from(now: Instant) -> Self {
        Self::Decaying { until: now + DEMAND_DECAY }
    }
}
