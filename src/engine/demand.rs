//! What a framework wants, inferred from what it did. Mesos never says.

pub(super) mod learn;

use std::time::{Duration, Instant};

use super::tuning::{LOOK_INTERVAL, TURNOVER_MEMORY};
use crate::model::{Name, Quantities, Scalar};
use crate::util::backoff::{Backoff, TimeRange};

/// How long one that has asked for offers or grown goes on seeing them after a decline, since it may need a certain agent.
const SEARCH_TIME: Duration = Duration::from_secs(5);
/// After this many signs of appetite, a framework's declines are about the agents. Growth counts for more than one.
const SIGNS_FOR_OWN_PLACEMENT: u32 = 3;
const SIGNS_IN_GROWTH: u32 = 2;
/// The time before an idle framework with a `min_offer` is taken to have demand again.
const BENEFIT_OF_DOUBT: TimeRange = TimeRange::new(Duration::from_secs(15), Duration::from_secs(600));

/// Whether a framework would launch more if it had the room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wants {
    #[default]
    No,
    /// It should see what is free, but nothing is kept from others for it.
    Maybe,
    Surely,
}

/// How large its next task may be.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Size {
    /// It has neither launched anything nor declined too little.
    Unknown,
    LikeTheLast(Quantities),
    /// So many cpus, with their part of the agent's memory.
    Guessed(Scalar),
}

pub(crate) enum Event {
    /// It has subscribed or revived, or has lost an offer that it meant to use.
    Asked,
    /// It often has another task to run then.
    TaskEnded,
    /// Its task has ended in a group with an order. If it only might want the room, those after it would get that.
    KeepsItsPlace,
    /// The gate has kept it from offers for a time, and no longer does.
    Released,
    Launched(Launch),
    /// It has declined an offer with room for some task, or let that expire.
    Declined(Declined),
    /// Room was gathered for it, and the tasks in the way did not end.
    HoldFailed,
    /// The master lists executors of Spark for it, and the gate has seen no launch.
    FoundSparkExecutors,
    /// Its task was killed for the sake of a part of its room, so it may come back smaller.
    CutDown {
        cpus: Scalar,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Launch {
    pub tasks: usize,
    pub used_up_offer: bool,
    /// Whether it left a cpu or more, which a task that grows with its offer would have taken.
    pub left_a_cpu: bool,
    pub is_spark_executor: bool,
    /// Those of its first task.
    pub cpus: Scalar,
    /// Whether its last answer for this agent was a launch too.
    pub had_launched_there: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Declined {
    pub fit: Fit,
    /// The next size to guess, if the offer was too small.
    pub next_guess: Scalar,
    pub had_launched_there: bool,
}

/// How a declined offer compares with what the gate took the framework's task to need.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    TooSmall,
    /// It was less than its last task, and enough for one that shrinks with its offer.
    IfShrunk,
    Enough,
    /// It was most of an agent or of what the limits allow, so a decline is hardly about its size.
    Ample,
}

#[derive(Default)]
pub(crate) struct Demand {
    wants: Wants,
    /// When it last launched, or began to want more if that is later.
    since: Option<Instant>,
    sure_since: Option<Instant>,
    last_launch: Option<Instant>,
    /// It has asked for offers and launched nothing since, so it may need another size or a certain agent.
    is_searching: bool,
    search_ends: Option<Instant>,
    /// Whether its last answer was a launch that used up its offer.
    has_used_up_offer: bool,
    /// It has used up an offer from an agent where it had launched before, or has grown right after a decline.
    signs_of_demand: u32,
    /// How many of its tasks have ended and not been replaced since it declined room, unless it has grown since.
    vacancies: Option<usize>,
    /// For how many ended tasks it keeps its place, if nothing else says that it wants more.
    kept_places: Option<u64>,
    has_own_placement: bool,
    /// These two are about the time since it last asked or had a task end.
    launches_in_a_row: usize,
    has_declined_room: bool,
    /// Since when agents have been kept from it for packing, while it has neither taken nor declined room.
    steered_since: Option<Instant>,
    /// The smallest task of its last launch.
    shape: Option<Quantities>,
    guess: Option<Scalar>,
    has_fixed_size: bool,
    /// Whether it is Spark, or has launched tasks of two sizes. That counts only while each has filled its offer.
    seems_elastic: bool,
    last_cpus: Option<Scalar>,
    /// The cpus of a task that was killed for a part of them.
    cut_down_from: Option<Scalar>,
    /// `None` if a look is due in any case.
    last_look: Option<Instant>,
    /// When it last answered an offer while a look was due. Its turn lasts until it has seen each agent since then.
    turn_began: Option<Instant>,
    /// How many looks in a row were at less than its task, since it last asked, launched or had a task end.
    looks_at_scraps: Backoff,
    /// How often it has had the benefit of the doubt since its last launch.
    doubts: Backoff,
    /// How many of its tasks ended in a second, as of when.
    turnover: Option<(f64, Instant)>,
}

impl Demand {
    pub(crate) fn wants(&self) -> Wants {
        self.wants
    }

    pub(crate) fn size(&self) -> Size {
        match (self.guess, self.shape()) {
            (Some(cpus), _) => Size::Guessed(cpus),
            (None, None) => Size::Unknown,
            (None, Some(shape)) if self.has_fixed_size => Size::LikeTheLast(shape.clone()),
            (None, Some(shape)) => Size::LikeTheLast(shape.within(&Quantities::of(Name::Cpus, Scalar::ONE))),
        }
    }

    /// When it should next see what is free, whatever it seems to want. It may have new work, or smaller tasks.
    pub(crate) fn next_look(&self) -> Option<Instant> {
        self.last_look.map(|last| last + self.looks_at_scraps.pause(LOOK_INTERVAL)).or(self.since)
    }

    pub(crate) fn turn_began(&self) -> Option<Instant> {
        self.turn_began
    }

    pub(crate) fn waiting_since(&self) -> Option<Instant> {
        if self.wants == Wants::No { None } else { self.since }
    }

    pub(crate) fn has_been_sure_for(&self, time: Duration, now: Instant) -> bool {
        self.sure_since.is_some_and(|since| since + time <= now)
    }

    /// The same, for one that does more than replace the tasks that end.
    pub(crate) fn has_grown_for(&self, time: Duration, now: Instant) -> bool {
        self.vacancies.is_none() && self.has_been_sure_for(time, now)
    }

    /// How many tasks it claims, if it only keeps its place in an order.
    pub(crate) fn kept_places(&self) -> Option<u64> {
        self.kept_places
    }

    pub(crate) fn has_launched_since(&self, then: Instant) -> bool {
        self.last_launch >= Some(then)
    }

    /// Its last task, unless the next may be larger.
    pub(crate) fn shape(&self) -> Option<&Quantities> {
        if self.guess.is_some() || self.cut_down_from.is_some() { None } else { self.shape.as_ref() }
    }

    /// Whether it has shown that its tasks do not grow and shrink with the offer, as Spark's executors do.
    pub(crate) fn has_fixed_size(&self) -> bool {
        self.has_fixed_size
    }

    /// Whether it has shown that they do, so that it would come back smaller after a kill.
    pub(crate) fn is_elastic(&self) -> bool {
        self.seems_elastic && !self.has_fixed_size
    }

    /// Whether it declines some agents, and wants more only where it has been launching.
    pub(crate) fn has_own_placement(&self) -> bool {
        self.has_own_placement
    }

    pub(crate) fn launches_in_a_row(&self) -> usize {
        self.launches_in_a_row
    }

    /// Whether it has turned down room for its task, since it last asked or had a task end.
    pub(crate) fn has_declined_room(&self) -> bool {
        self.has_declined_room
    }

    /// Since when it may have been waiting for a better agent. One that seems to want nothing may have new work.
    pub(crate) fn steered_since(&self) -> Option<Instant> {
        self.waiting_since().max(Some(self.steered_since?))
    }

    pub(crate) fn note_steered(&mut self, now: Instant) {
        self.steered_since.get_or_insert(now);
    }

    /// Whether it has asked for offers, and has yet to find one that it takes.
    pub(crate) fn is_searching(&self) -> bool {
        self.is_searching
    }

    /// How many of its tasks are likely to end in the next `period`.
    pub(crate) fn ends_within(&self, period: Duration, now: Instant) -> f64 {
        let faded = |(rate, at): (f64, Instant)| rate * (-(now - at).div_duration_f64(TURNOVER_MEMORY)).exp();
        self.turnover.map_or(0.0, faded) * period.as_secs_f64()
    }

    pub(crate) fn learn_shape(&mut self, shape: Quantities) {
        if !shape.is_zero() {
            self.shape = Some(shape);
            self.guess = None;
        }
    }

    pub(crate) fn observe(&mut self, event: Event, now: Instant) {
        if self.wants == Wants::No {
            self.since = Some(now);
        }
        if !matches!(event, Event::Declined(_)) {
            self.looks_at_scraps.clear();
        }
        if matches!(event, Event::Asked | Event::TaskEnded) {
            self.launches_in_a_row = 0;
            self.has_declined_room = false;
        }
        if matches!(event, Event::Asked | Event::Launched(_) | Event::Declined(_)) {
            self.kept_places = None;
        }
        match event {
            Event::Asked => self.ask(),
            Event::TaskEnded => {
                let rate = self.ends_within(Duration::from_secs(1), now);
                self.turnover = Some((rate + TURNOVER_MEMORY.as_secs_f64().recip(), now));
                self.vacancies = self.vacancies.map(|vacancies| vacancies + 1);
                self.wants = self.wants.max(Wants::Maybe);
            }
            Event::KeepsItsPlace if self.wants == Wants::Surely => {
                self.kept_places = self.kept_places.map(|places| places + 1);
            }
            Event::KeepsItsPlace => {
                self.wants = Wants::Surely;
                self.kept_places = Some(1);
            }
            Event::Released => self.wants = self.wants.max(Wants::Maybe),
            Event::Launched(launch) => self.launch(launch, now),
            Event::Declined(declined) => self.decline(declined, now),
            Event::HoldFailed if self.guess.is_some() => self.settle(),
            Event::HoldFailed => {}
            Event::FoundSparkExecutors => self.seems_elastic = true,
            Event::CutDown { cpus } => {
                self.cut_down_from = Some(cpus);
                self.ask();
            }
        }
        self.sure_since = (self.wants == Wants::Surely).then(|| self.sure_since.unwrap_or(now));
    }

    pub(super) fn advance(&mut self, now: Instant, has_min_offer: bool) {
        if self.next_deadline(has_min_offer).is_none_or(|at| now < at) {
            return;
        }
        if self.search_ends.is_some() {
            self.settle();
        } else {
            self.doubts.note_failure();
            self.observe(Event::Asked, now);
        }
    }

    /// One with a `min_offer` sees nothing in a busy cluster, so it could never show that it has new work.
    pub(super) fn next_deadline(&self, has_min_offer: bool) -> Option<Instant> {
        if has_min_offer && self.wants != Wants::Surely && self.search_ends.is_none() {
            return Some(self.last_look? + self.doubts.pause(BENEFIT_OF_DOUBT));
        }
        self.search_ends
    }

    fn ask(&mut self) {
        self.wants = Wants::Surely;
        self.is_searching = true;
        self.search_ends = None;
        self.has_own_placement = false;
        self.last_look = None;
        self.vacancies = None;
    }

    fn launch(&mut self, launch: Launch, now: Instant) {
        let came_back_whole = self.cut_down_from.take().is_some_and(|before| launch.cpus >= before);
        self.has_fixed_size |= launch.tasks > 1 || launch.left_a_cpu || came_back_whole;
        let has_changed_size = self.last_cpus.replace(launch.cpus).is_some_and(|last| last != launch.cpus);
        self.seems_elastic |= launch.is_spark_executor || has_changed_size;
        self.since = Some(now);
        self.last_launch = Some(now);
        self.last_look = Some(now);
        self.doubts.clear();
        // One that goes on launching and leaves room may want a task on each host.
        self.has_declined_room |= !launch.used_up_offer && self.launches_in_a_row > 0;
        self.launches_in_a_row += 1;
        self.steered_since = None;
        if !launch.used_up_offer {
            self.signs_of_demand = 0;
            self.vacancies = None;
            return self.settle();
        }
        let has_grown = self.vacancies.is_some_and(|vacancies| vacancies < launch.tasks);
        self.vacancies = self.vacancies.and_then(|vacancies| vacancies.checked_sub(launch.tasks));
        let signs = if has_grown { SIGNS_IN_GROWTH } else { launch.had_launched_there.into() };
        self.signs_of_demand = self.signs_of_demand.saturating_add(signs);
        // One task that fills its gap may be just the successor of one that has ended.
        let is_sure = self.wants == Wants::Surely || self.has_used_up_offer || launch.tasks > 1;
        self.wants = if is_sure || self.signs_of_demand >= SIGNS_FOR_OWN_PLACEMENT {
            Wants::Surely
        } else {
            Wants::Maybe
        };
        self.has_used_up_offer = true;
        self.is_searching = false;
        self.search_ends = None;
    }

    fn decline(&mut self, declined: Declined, now: Instant) {
        let was_due = self.next_look().is_some_and(|due| due <= now);
        if declined.fit != Fit::TooSmall {
            self.looks_at_scraps.clear();
        } else if was_due {
            self.looks_at_scraps.note_failure();
        }
        self.last_look = Some(now);
        if was_due {
            self.turn_began = Some(now);
        }
        let is_size_open = self.wants == Wants::Surely && (self.is_searching || self.shape().is_none());
        match declined.fit {
            Fit::IfShrunk => self.has_fixed_size = true,
            Fit::TooSmall if self.guess.is_none() => {}
            Fit::TooSmall => self.guess = self.guess.max(Some(declined.next_guess)),
            Fit::Enough if is_size_open => self.guess = self.guess.max(Some(declined.next_guess)),
            Fit::Enough | Fit::Ample => self.decline_enough(declined.had_launched_there, now),
        }
    }

    fn decline_enough(&mut self, had_launched_there: bool, now: Instant) {
        let was_growing = std::mem::take(&mut self.has_used_up_offer) && self.vacancies.is_none();
        self.vacancies = Some(0);
        self.has_declined_room = true;
        self.steered_since = None;
        if had_launched_there {
            self.signs_of_demand = 0;
        }
        if !self.is_searching && self.signs_of_demand >= SIGNS_FOR_OWN_PLACEMENT {
            self.has_own_placement = true;
        } else if self.is_searching || was_growing || self.search_ends.is_some() {
            // It may need a certain agent.
            self.wants = Wants::Maybe;
            self.has_own_placement = false;
            self.guess = None;
            self.search_ends.get_or_insert(now + SEARCH_TIME);
        } else {
            self.settle();
        }
    }

    /// It has all that it wants.
    fn settle(&mut self) {
        self.wants = Wants::No;
        self.is_searching = false;
        self.search_ends = None;
        self.has_used_up_offer = false;
        self.has_own_placement = false;
        self.guess = None;
    }
}

#[cfg(test)]
mod tests;
