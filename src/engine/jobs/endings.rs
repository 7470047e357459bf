//! Has a framework torn down at its `max_run_time` or its `max_idle`, after a warning.

use std::time::{Duration, Instant};

use crate::engine::output::{Effect, Teardown};
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, Framework, State};
use crate::model::{Departure, Mode};
use crate::policy::units::{NEVER, show_duration};
use crate::util::backoff::TimeRange;

/// The part of a limit at which the log warns.
const WARNING: f64 = 0.8;
/// A warning comes a tenth of the limit before the end, or this long, also when a new file is in force at once.
const LONGEST_NOTICE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: TimeRange = TimeRange::new(Duration::from_secs(5), Duration::from_secs(300));

/// A limit of time that is running out.
#[derive(Clone, Copy)]
pub(crate) struct Countdown {
    /// Its name is the key.
    pub key: Departure,
    pub limit: Duration,
    pub elapsed: Duration,
}

impl Countdown {
    pub(crate) fn left(self) -> Duration {
        self.limit.saturating_sub(self.elapsed)
    }

    fn cause(self) -> String {
        let verb = if self.key == Departure::MaxIdle { "been idle" } else { "run" };
        format!("it has {verb} for its {} of {}", self.key.as_str(), show_duration(self.limit))
    }
}

/// No rule holds for a framework that goes around the gate.
pub(crate) fn countdowns(framework: &Framework, now: Instant) -> Vec<Countdown> {
    if !framework.sync.was_served() {
        return Vec::new();
    }
    let settings = &framework.rule.settings;
    let limits = [
        (Departure::MaxRunTime, settings.max_run_time, framework.job.run_time(now)),
        (Departure::MaxIdle, settings.max_idle, framework.idleness.measured(now)),
    ];
    let stated = limits.into_iter().filter(|(_, limit, _)| *limit < NEVER);
    stated.filter_map(|(key, limit, elapsed)| Some(Countdown { key, limit, elapsed: elapsed? })).collect()
}

/// Whether the gate is sure which rule the framework has, and is to enforce it. A pause enforces a framework that is
/// otherwise observed, but only as to its offers.
pub(crate) fn may_end(state: &State, framework: &Framework) -> bool {
    let mode = state.mode_switch().unwrap_or(state.policy().settings_for(&framework.info).mode);
    mode == Mode::Enforce
        && framework.is_enforced()
        && framework.sync.is_usage_known()
        && !state.is_regrouping()
}

pub(super) fn review(edit: &mut Edit<'_>) {
    let now = edit.now();
    let countdowns = countdowns(edit.framework(), now);
    let is_near = |countdown: &Countdown| countdown.elapsed >= countdown.limit.mul_f64(WARNING);
    let job = &mut edit.framework_mut().job;
    job.warnings.retain(|(key, _)| countdowns.iter().any(|one| one.key == *key && is_near(one)));
    if job.warnings.is_empty() {
        job.teardown.clear();
    }
    for countdown in countdowns {
        let next = if is_near(&countdown) {
            approach_end(edit, countdown)
        } else {
            now + (countdown.limit.mul_f64(WARNING) - countdown.elapsed)
        };
        // Idle time grows only with a reading, which brings a review of its own.
        if countdown.key == Departure::MaxRunTime || countdown.left().is_zero() {
            edit.framework_mut().job.review_by(next);
        }
    }
}

/// Returns when to look again.
fn approach_end(edit: &mut Edit<'_>, countdown: Countdown) -> Instant {
    let now = edit.now();
    let notice = (countdown.limit / 10).min(LONGEST_NOTICE);
    let warned = warn_once(edit, countdown, notice);
    let ends = (warned + notice).max(now + countdown.left());
    if now < ends {
        return ends;
    }
    let backoff = edit.framework().job.teardown;
    if backoff.is_running(now) {
        return backoff.until().unwrap_or(now);
    }
    if may_end(edit, edit.framework()) {
        let framework = edit.framework().id.clone();
        edit.emit(Effect::TearDown(Teardown {
            framework,
            departure: countdown.key,
            cause: countdown.cause(),
        }));
    } else if edit.framework().is_enforced() {
        return now + RETRY_PAUSE.shortest;
    } else if backoff.failures() == 0 {
        edit.decide(Reason::Ended, format_args!("tear it down, since {}", countdown.cause()));
    }
    let backoff = &mut edit.framework_mut().job.teardown;
    backoff.extend(RETRY_PAUSE, now);
    backoff.until().unwrap_or(now)
}

/// Returns when the warning was given.
fn warn_once(edit: &mut Edit<'_>, countdown: Countdown, notice: Duration) -> Instant {
    let now = edit.now();
    let warnings = &mut edit.framework_mut().job.warnings;
    if let Some((_, warned)) = warnings.iter().find(|(key, _)| *key == countdown.key) {
        return *warned;
    }
    warnings.push((countdown.key, now));
    let left = show_duration(Duration::from_secs(countdown.left().max(notice).as_secs_f64().ceil() as u64));
    let limit = show_duration(countdown.limit);
    edit.decide(
        Reason::EndingSoon,
        format_args!("warn that its {} of {limit} ends it in {left}", countdown.key.as_str()),
    );
    now
}
