//! The times and bounds that several steps of preemption go by.

use std::time::Duration;

use crate::util::backoff::TimeRange;

/// How often a framework is checked for being due room, and how soon again if it waits for a real offer.
pub(super) const REVIEW_INTERVAL: TimeRange =
    TimeRange::new(Duration::from_millis(250), Duration::from_millis(500));
/// How many agents are compared for one trial.
pub(super) const TRIAL_WINDOW: usize = 16;
/// Trials follow each other at once until a framework has declined every agent or this many, and then ever more slowly.
pub(super) const MOST_QUICK_TRIALS: u32 = 512;
pub(super) const TRIAL_GAP: TimeRange = TimeRange::new(Duration::from_millis(500), Duration::from_secs(4));
/// No other framework can try the agent while a trial is open.
pub(super) const LONGEST_TRIAL: Duration = Duration::from_secs(60);
/// How often observe mode says what it would free.
pub(super) const OBSERVED_TRIAL_GAP: Duration = Duration::from_secs(30);
/// Bounds the harm of one launch.
pub(super) const MOST_KILLS: usize = 64;
/// How long a launch waits for its room, beyond the victims' `preempt_grace`.
pub(super) const LAUNCH_TIMEOUT: Duration = Duration::from_secs(20);
