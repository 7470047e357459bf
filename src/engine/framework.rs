//! All that the engine knows of one framework.

use std::time::Instant;

use super::agenda::Agenda;
use super::calls::Flight;
use super::conduct::Conduct;
use super::demand::Demand;
use super::ledger::Ledger;
use super::room::Room;
use super::tray::Tray;
use super::tree::{Load, NodeKey, is_exhausted};
use super::{Key, SessionId, Tick};
use crate::model::{FrameworkId, FrameworkInfo, Offer, Quantities, Role};
use crate::policy::{GroupPath, Mode, Settings};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Presence {
    Connected(Tick),
    /// Not subscribed, though its tasks may run on.
    #[default]
    Away,
    /// Connected at the master since then, with no session here. It may be just coming or going.
    Elsewhere(Instant),
    /// Subscribed at the master, and never through the gate.
    Bypassing,
}

#[derive(Default)]
pub(super) struct Framework {
    pub id: FrameworkId,
    pub info: FrameworkInfo,
    pub presence: Presence,
    pub arrived: Tick,
    /// When its presence or info last changed. An older snapshot says nothing about them.
    pub changed: Tick,
    /// Whether the gate has seen all that it ever launched.
    pub is_new: bool,
    /// Whether it has ever subscribed through the gate. Its usage then stays with its group.
    pub was_served: bool,
    pub usage_known: bool,
    /// Whether it has a place in the groups that limit their number of frameworks.
    pub admitted: bool,
    /// Whether it has been reported as over a limit.
    pub is_over: bool,
    /// How many snapshots in a row did not list it.
    pub missed_snapshots: u32,
    /// Since when the master has not known it, if it is only kept for its reservations.
    pub unlisted: Option<Instant>,
    /// When it last made or gave up a reservation or volume.
    pub converted: Tick,
    pub paused_until: Option<Instant>,
    pub record: Record,

    pub settings: Settings,
    pub group: GroupPath,
    pub node: NodeKey,
    pub limits: Quantities,
    pub min_offer: Quantities,
    pub max_offer: Quantities,
    /// Whether a limit applies to it, or might once its principal is known.
    pub needs_usage: bool,

    pub ledger: Ledger,
    pub demand: Demand,
    pub conduct: Conduct,
    pub room: Option<Room>,

    pub tray: Tray,
    pub agenda: Agenda,
    pub flight: Option<Flight>,

    /// Where the engine's line and timers list it.
    pub place: Option<Tick>,
    pub wake: Option<Instant>,
}

/// What its present or last subscription has come to. No decision depends on it.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub subscribed: Option<Instant>,
    pub first_offer: Option<Instant>,
    pub first_launch: Option<Instant>,
    /// How many trimmed offers in a row it has declined, and the last of them.
    pub declined_trimmed: (usize, Quantities),
}

impl Framework {
    pub(super) fn session(&self, key: Key) -> Option<SessionId> {
        let Presence::Connected(since) = self.presence else { return None };
        Some(SessionId { key, since })
    }

    pub(super) fn is_enforced(&self) -> bool {
        self.settings.mode == Mode::Enforce && self.presence != Presence::Bypassing
    }

    /// Whether it is subscribed and asks for offers in some role.
    pub(super) fn is_listening(&self) -> bool {
        matches!(self.presence, Presence::Connected(_)) && self.open_roles().next().is_some()
    }

    pub(super) fn is_outsider(&self) -> bool {
        matches!(self.presence, Presence::Elsewhere(_) | Presence::Bypassing)
            || self.is_listening() && !self.is_enforced()
    }

    /// The roles that it has not suppressed.
    pub(super) fn open_roles(&self) -> impl Iterator<Item = &Role> {
        self.info.roles.iter().filter(|role| !self.agenda.suppressed.contains(role))
    }

    pub(super) fn role_of(&self, offer: &Offer) -> Role {
        offer.role.as_ref().or(self.info.roles.first()).cloned().unwrap_or_default()
    }

    /// The least that is of use to it, as far as we know.
    pub(super) fn need(&self) -> Option<Quantities> {
        let need =
            self.demand.shape().map_or_else(|| self.min_offer.clone(), |shape| shape.max(&self.min_offer));
        (!need.is_zero()).then_some(need)
    }

    pub(super) fn can_use(&self, amounts: &Quantities) -> bool {
        self.need().map_or(amounts.can_run_a_task(), |need| amounts.contains(&need))
    }

    /// Whether its strikes keep it from what others want: during a penalty, and after that
    /// while it holds an offer.
    pub(super) fn is_restricted(&self) -> bool {
        self.conduct.is_penalised() || self.conduct.strikes() > 0 && self.tray.shown().len() > 0
    }

    /// Whether it is worth keeping or making room for.
    pub(super) fn may_want_room(&self) -> bool {
        !self.demand.is_sated && !self.conduct.is_penalised()
    }

    pub(super) fn own_headroom(&self) -> Quantities {
        self.limits.clone() - self.ledger.usage() - &self.tray.cost()
    }

    pub(super) fn has_room_in(&self, headroom: &Quantities) -> bool {
        !is_exhausted(headroom) && self.min_offer.is_within(headroom)
    }

    pub(super) fn load(&self, is_eligible: bool) -> Load {
        Load {
            used: self.ledger.usage().clone(),
            shown: self.tray.cost(),
            expected: self.tray.expected().clone(),
            kept: self.room.as_ref().map(|room| room.need.clone()).unwrap_or_default(),
            eligible: is_eligible.into(),
            hungry: (is_eligible && self.demand.is_hungry() && !self.is_restricted()).into(),
            admitted: self.admitted.into(),
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.conduct.next_deadline(),
            self.demand.next_deadline(!self.min_offer.is_zero()),
            self.agenda.next_deadline(),
            self.tray.waits_until(),
            self.tray.inspect_at,
            self.paused_until,
            self.room.as_ref().map(Room::deadline),
        ];
        deadlines.into_iter().flatten().min()
    }
}
