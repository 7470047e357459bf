//! What outlasts a framework's sessions and the gate's restarts: its place in line, its priority and its age.
//!
//! Lengths of time are kept by the monotonic clock, so a wall clock that jumps ends nothing.

use std::time::{Duration, Instant};

use crate::model::{Departure, JobRecord, StateRecord};
use crate::policy::units::NEVER;
use crate::util::backoff::Backoff;

/// After a restart, a framework keeps its place in line for this long while it has yet to come back.
const RETURN_TIME: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct Job {
    /// In microseconds since 1970. `None` until the gate knows the time.
    arrival: Option<i64>,
    /// How long it had run at that moment.
    run_time: Option<(Instant, Duration)>,
    /// What an operator has ordered, and until when.
    priority: Option<(i32, Option<Instant>)>,
    /// What an earlier gate stored, until this one knows the time.
    undated: Option<JobRecord>,
    is_unsaved: bool,
    awaited_until: Option<Instant>,
    next_review: Option<Instant>,
    /// For each limit of time that it has nearly reached, when that was logged.
    pub(super) warnings: Vec<(Departure, Instant)>,
    /// The pause before the master is asked again to tear it down.
    pub(super) teardown: Backoff,
    has_launched_other_than_drivers: bool,
}

impl Job {
    pub(super) fn arrival(&self) -> Option<i64> {
        self.arrival
    }

    /// Since its first launch.
    pub(crate) fn run_time(&self, now: Instant) -> Option<Duration> {
        self.run_time.map(|(then, so_far)| so_far + (now - then))
    }

    /// With its end, if it has one.
    pub(crate) fn ordered_priority(&self) -> Option<(i32, Option<Instant>)> {
        self.priority
    }

    /// Whether it has been restored, and may be just about to subscribe again.
    pub(crate) fn is_awaited(&self) -> bool {
        self.awaited_until.is_some()
    }

    pub(crate) fn has_launched_other_than_drivers(&self) -> bool {
        self.has_launched_other_than_drivers
    }

    pub(crate) fn note_launch_of_other_than_drivers(&mut self) {
        self.has_launched_other_than_drivers = true;
    }

    /// `None` leaves it to the rule.
    pub(crate) fn order_priority(&mut self, priority: Option<i32>, duration: Duration, now: Instant) {
        let until = (duration < NEVER).then(|| now + duration);
        self.priority = priority.map(|priority| (priority, until));
        self.is_unsaved = true;
        if let Some(record) = &mut self.undated {
            record.priority_until = None;
        }
    }

    pub(crate) fn note_subscription(&mut self) {
        self.awaited_until = None;
    }

    pub(crate) fn restore(&mut self, record: JobRecord, now: Instant) {
        self.arrival = Some(record.arrival);
        self.priority = self.priority.or(record.priority.map(|priority| (priority, None)));
        self.undated = Some(record);
        self.awaited_until = Some(now + RETURN_TIME);
    }

    /// Follows each change of the framework, once the gate knows the `time`.
    pub(crate) fn date(&mut self, has_tasks: bool, last_arrival: &mut i64, time: f64, now: Instant) {
        let duration = |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or_default().min(NEVER);
        if let Some(record) = self.undated.take() {
            self.run_time = record.first_launch.map(|first| (now, duration(time - first))).or(self.run_time);
            if let (Some((_, until)), Some(stored)) = (&mut self.priority, record.priority_until) {
                *until = Some(now + duration(stored - time));
            }
            self.review_by(now);
        }
        let arrival = *self.arrival.get_or_insert_with(|| {
            self.is_unsaved = true;
            ((time * 1.0e6) as i64).max(last_arrival.saturating_add(1))
        });
        *last_arrival = arrival.max(*last_arrival);
        if has_tasks && self.run_time.is_none() {
            self.run_time = Some((now, Duration::ZERO));
            self.is_unsaved = true;
            self.review_by(now);
        }
    }

    /// Its record, if that has changed since this was last asked.
    pub(crate) fn take_record(&mut self, time: f64, now: Instant) -> Option<StateRecord> {
        if !std::mem::take(&mut self.is_unsaved) {
            return None;
        }
        Some(StateRecord::Job(Some(JobRecord {
            arrival: self.arrival?,
            first_launch: self.run_time(now).map(|run_time| time - run_time.as_secs_f64()),
            priority: self.priority.map(|(priority, _)| priority),
            priority_until: self.priority_ends().map(|until| time + (until - now).as_secs_f64()),
        })))
    }

    /// Has its limits of time looked at, then or sooner.
    pub(crate) fn review_by(&mut self, at: Instant) {
        self.next_review = Some(self.next_review.map_or(at, |next| next.min(at)));
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        [self.next_review, self.priority_ends(), self.awaited_until].into_iter().flatten().min()
    }

    pub(super) fn store_anew(&mut self) {
        self.is_unsaved = true;
    }

    pub(super) fn take_due_review(&mut self, now: Instant) -> bool {
        self.next_review.take_if(|at| *at <= now).is_some()
    }

    /// Returns whether the order has just ended.
    pub(super) fn expire_priority(&mut self, now: Instant) -> bool {
        let has_ended = self.priority_ends().is_some_and(|until| until <= now);
        if has_ended {
            self.order_priority(None, NEVER, now);
        }
        has_ended
    }

    /// Returns whether the wait for its return has just ended.
    pub(super) fn expire_awaited(&mut self, now: Instant) -> bool {
        self.awaited_until.take_if(|until| *until <= now).is_some()
    }

    fn priority_ends(&self) -> Option<Instant> {
        self.priority?.1
    }
}
