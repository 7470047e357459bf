//! What a framework wants, inferred from what it did. Mesos never says.

use std::time::{Duration, Instant};

use crate::engine::ids::Tick;
use crate::engine::tuning::{BENEFIT_OF_DOUBT, CHOOSY_AFTER, DEMAND_DECAY, TURNOVER_MEMORY};
use crate::model::Quantities;

#[derive(Default)]
pub(in crate::engine) struct Demand {
    state: DemandState,
    /// The smallest task of its last launch.
    shape: Option<Quantities>,
    /// Its next task may be larger than its last, so the shape counts for nothing until that is settled.
    pub is_shape_in_doubt: bool,
    /// How often its task's size was doubled, because it declined a share that may have been too small.
    pub doublings: u32,
    /// It has shown that its tasks do not grow and shrink with the offer, as Spark's executors do by default.
    pub is_rigid: bool,
    appetite: Appetite,
    /// It has declined plenty of room since it last showed any demand.
    pub is_satisfied: bool,
    /// Until when it gets no turn at offers that are smaller than its tasks.
    pub no_slivers_until: Option<Instant>,
    /// How many it has declined in a row that were so small because of a limit.
    pub trimmed_slivers: u32,
    pub last_launch: Tick,
    /// How often in a row it has used up an offer from an agent where it had launched before.
    refills: u32,
    /// How many of its tasks have ended and are yet to be replaced.
    vacancies: usize,
    /// How many of its tasks ended in a second, as of when.
    turnover: Option<(f64, Instant)>,
    /// How often it has had the benefit of the doubt since its last launch.
    doubts: u32,
}

#[derive(Clone, Copy, Default)]
enum DemandState {
    /// It has asked for offers, or has used up all that it got for a while.
    #[default]
    Hungry,
    /// It has used up an offer, which may have been just what it needed.
    Probable {
        proven_at: Instant,
    },
    Decaying {
        until: Instant,
    },
    /// It has been shown nothing since then.
    Idle {
        since: Instant,
    },
}

/// Whether it would take more than the successors of its own tasks.
#[derive(Clone, Copy, Default, PartialEq)]
enum Appetite {
    /// It has asked for offers and launched nothing since, perhaps because it needs a certain agent.
    #[default]
    Seeking,
    Growing,
    None,
}

/// What a launch says about demand.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Launch {
    pub tasks: usize,
    pub used_up_offer: bool,
    /// Whether its last answer for this agent was a launch too.
    pub is_refill: bool,
    /// How long it must go without leaving anything to count as hungry, if it only replaces tasks.
    pub proof: Duration,
}

impl Demand {
    /// Whether it may well want more.
    pub(in crate::engine) fn is_present(&self) -> bool {
        !matches!(self.state, DemandState::Idle { .. })
    }

    /// Whether it is sure enough to want more that others may be kept waiting for it.
    pub(in crate::engine) fn is_hungry(&self) -> bool {
        matches!(self.state, DemandState::Hungry)
    }

    pub(in crate::engine) fn has_appetite(&self) -> bool {
        self.is_present() && self.appetite != Appetite::None || self.is_choosy()
    }

    pub(in crate::engine) fn is_seeking(&self) -> bool {
        self.appetite == Appetite::Seeking
    }

    /// Whether it declines some agents, and takes all that it gets on others.
    pub(in crate::engine) fn is_choosy(&self) -> bool {
        self.is_present() && !self.is_hungry() && self.refills >= CHOOSY_AFTER
    }

    /// Whether it has declined offers, but none that was sure to be large enough.
    pub(in crate::engine) fn is_undecided(&self) -> bool {
        !self.is_satisfied && matches!(self.state, DemandState::Decaying { .. } | DemandState::Idle { .. })
    }

    pub(in crate::engine) fn shape(&self) -> Option<&Quantities> {
        self.shape.as_ref().filter(|_| !self.is_shape_in_doubt)
    }

    /// How many of its tasks are likely to end in the next `period`.
    pub(in crate::engine) fn ends_within(&self, period: Duration, now: Instant) -> f64 {
        let faded = |(rate, at): (f64, Instant)| rate * (-(now - at).div_duration_f64(TURNOVER_MEMORY)).exp();
        self.turnover.map_or(0.0, faded) * period.as_secs_f64()
    }

    pub(in crate::engine) fn note_subscribe(&mut self) {
        let Self { is_rigid, last_launch, .. } = *self;
        *self = Self { shape: self.shape.take(), is_rigid, last_launch, ..Self::default() };
    }

    pub(in crate::engine) fn learn_shape(&mut self, shape: Quantities) {
        self.shape = Some(shape).filter(|shape| !shape.is_zero());
        self.is_shape_in_doubt = false;
    }

    pub(in crate::engine) fn note_launch(&mut self, launch: Launch, now: Instant, tick: Tick) {
        self.doublings = 0;
        self.doubts = 0;
        self.trimmed_slivers = 0;
        self.last_launch = tick;
        self.is_satisfied = !launch.used_up_offer;
        self.refills =
            if launch.used_up_offer { self.refills.saturating_add(launch.is_refill.into()) } else { 0 };
        self.appetite = match self.appetite {
            Appetite::None if launch.tasks <= self.vacancies => Appetite::None,
            _ if launch.used_up_offer => Appetite::Growing,
            _ => Appetite::None,
        };
        let grows = launch.tasks > self.vacancies && self.refills < CHOOSY_AFTER;
        self.vacancies = self.vacancies.saturating_sub(launch.tasks);
        self.state = match self.state {
            _ if !launch.used_up_offer => DemandState::decaying_from(now),
            _ if grows || launch.proof.is_zero() => DemandState::Hungry,
            DemandState::Hungry | DemandState::Probable { .. } => self.state,
            _ => DemandState::Probable { proven_at: now + launch.proof },
        };
    }

    /// It often has another task to run.
    pub(in crate::engine) fn note_task_end(&mut self, now: Instant) {
        let rate = self.ends_within(Duration::from_secs(1), now) + TURNOVER_MEMORY.as_secs_f64().recip();
        self.turnover = Some((rate, now));
        self.vacancies = self.vacancies.saturating_add(1);
        self.assume(now);
    }

    /// It has shown that it wants more.
    pub(in crate::engine) fn activate(&mut self) {
        self.state = DemandState::Hungry;
        self.is_satisfied = false;
        self.appetite = Appetite::Seeking;
        self.no_slivers_until = None;
    }

    /// Takes it to want more for a while, on less than its own word.
    pub(in crate::engine) fn assume(&mut self, now: Instant) {
        if matches!(self.state, DemandState::Decaying { .. } | DemandState::Idle { .. }) {
            self.state = DemandState::decaying_from(now);
        }
    }

    /// It let an offer go that it could have used.
    pub(in crate::engine) fn note_decline(&mut self, had_launched_there: bool, now: Instant) {
        if self.appetite == Appetite::Growing {
            self.appetite = Appetite::None;
        }
        if had_launched_there {
            self.refills = 0;
        }
        match self.state {
            DemandState::Hungry | DemandState::Probable { .. } => {
                self.state = DemandState::decaying_from(now)
            }
            DemandState::Decaying { .. } => {}
            DemandState::Idle { .. } => self.state = DemandState::Idle { since: now },
        }
    }

    pub(super) fn advance(&mut self, now: Instant, has_min_offer: bool) {
        if self.next_deadline(has_min_offer).is_none_or(|at| now < at) {
            return;
        }
        match self.state {
            DemandState::Decaying { .. } => {
                (self.state, self.vacancies, self.appetite) =
                    (DemandState::Idle { since: now }, 0, Appetite::None)
            }
            DemandState::Idle { .. } => {
                self.doubts += 1;
                self.activate();
            }
            DemandState::Hungry | DemandState::Probable { .. } => self.state = DemandState::Hungry,
        }
    }

    pub(super) fn next_deadline(&self, has_min_offer: bool) -> Option<Instant> {
        match self.state {
            DemandState::Probable { proven_at: at } | DemandState::Decaying { until: at } => Some(at),
            DemandState::Idle { since } if has_min_offer => {
                Some(since + BENEFIT_OF_DOUBT.doubled(self.doubts))
            }
            DemandState::Hungry | DemandState::Idle { .. } => None,
        }
    }
}

impl DemandState {
    fn decaying_from(now: Instant) -> Self {
        Self::Decaying { until: now + DEMAND_DECAY }
    }
}
