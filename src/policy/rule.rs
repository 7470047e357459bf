//! What applies to one framework, and how a rule combines with `[defaults]`.

use std::fmt;
use std::time::Duration;

use super::group::Template;
use super::{Budget, FrameworkMatch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Enforce,
    /// Changes nothing, and logs what it would have done.
    Observe,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Enforce { "enforce" } else { "observe" })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub line: usize,
    pub matcher: FrameworkMatch,
    /// With the defaults filled in.
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub mode: Mode,
    pub limits: Budget,
    pub min_offer: Budget,
    pub max_offer: Budget,
    pub hold: Duration,
    pub contended_hold: Duration,
    pub max_refuse: Duration,
    pub keep_room: Duration,
    pub weight: f64,
    pub group: Option<Template>,
    pub preemptible: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Enforce,
            limits: Budget::default(),
            min_offer: Budget::default(),
            max_offer: Budget::default(),
            hold: Duration::from_secs(30),
            contended_hold: Duration::from_secs(5),
            max_refuse: Duration::from_secs(600),
            keep_room: Duration::from_secs(20),
            weight: 1.0,
            group: None,
            preemptible: false,
        }
    }
}

/// The keys that one table sets.
#[derive(Debug, Default)]
pub(super) struct Overrides {
    pub mode: Option<Mode>,
    pub limits: Budget,
    pub min_offer: Budget,
    pub max_offer: Budget,
    pub hold: Option<Duration>,
    pub contended_hold: Option<Duration>,
    pub max_refuse: Option<Duration>,
    pub keep_room: Option<Duration>,
    pub weight: Option<f64>,
    pub group: Option<Template>,
    pub preemptible: Option<bool>,
}

impl Overrides {
    /// Key by key, and resource by resource.
    pub(super) fn apply_to(self, base: Settings) -> Settings {
        Settings {
            mode: self.mode.unwrap_or(base.mode),
            limits: base.limits.overridden_by(&self.limits),
            min_offer: base.min_offer.overridden_by(&self.min_offer),
            max_offer: base.max_offer.overridden_by(&self.max_offer),
            hold: self.hold.unwrap_or(base.hold),
            contended_hold: self.contended_hold.unwrap_or(base.contended_hold),
            max_refuse: self.max_refuse.unwrap_or(base.max_refuse),
            keep_room: self.keep_room.unwrap_or(base.keep_room),
            weight: self.weight.unwrap_or(base.weight),
            group: self.group.or(base.group),
            preemptible: self.preemptible.unwrap_or(base.preemptible),
        }
    }
}
