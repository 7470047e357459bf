//! Whether a framework is there, and whether it may have offers at all.

use std::time::{Duration, Instant};

use crate::engine::ids::Tick;

/// The master lists a framework a moment before the gate hears that it has subscribed.
const SUBSCRIBE_LAG: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Standing {
    presence: Presence,
    /// Whether it has a place in the groups that limit their number of frameworks.
    is_admitted: bool,
    paused_until: Option<Instant>,
    /// Whether it is far behind in reading its events.
    has_backlog: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Presence {
    Connected(Tick),
    /// Not subscribed, though its tasks may run on.
    #[default]
    Away,
    /// Connected at the master since then, with no session here. It may be just coming or going.
    Elsewhere(Instant),
    /// Subscribed at the master, and never through the gate.
    Bypassing,
}

impl Standing {
    pub(crate) fn presence(&self) -> Presence {
        self.presence
    }

    pub(crate) fn is_admitted(&self) -> bool {
        self.is_admitted
    }

    pub(crate) fn paused_until(&self) -> Option<Instant> {
        self.paused_until
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    pub(crate) fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    pub(super) fn connect(&mut self, since: Tick) {
        self.presence = Presence::Connected(since);
    }

    pub(crate) fn disconnect(&mut self) {
        self.presence = Presence::Away;
        self.has_backlog = false;
    }

    /// It has no session here, and a snapshot lists it as connected at the master.
    pub(crate) fn note_connected_elsewhere(&mut self, was_served: bool, now: Instant) {
        self.presence = match self.presence {
            Presence::Elsewhere(since) if !was_served && since + SUBSCRIBE_LAG <= now => Presence::Bypassing,
            Presence::Away => Presence::Elsewhere(now),
            unchanged => unchanged,
        };
    }

    pub(crate) fn admit(&mut self) {
        self.is_admitted = true;
    }

    pub(crate) fn give_up_place(&mut self) {
        self.is_admitted = false;
    }

    pub(super) fn pause(&mut self, until: Instant) {
        self.paused_until = Some(until);
    }

    pub(super) fn resume(&mut self) {
        self.paused_until = None;
    }

    pub(crate) fn set_backlog(&mut self, is_behind: bool) {
        self.has_backlog = is_behind;
    }
}
