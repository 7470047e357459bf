//! All that the engine knows of one framework.

mod marks;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::agent::Occupant;
use super::attendance::Attendance;
use super::by_role::ByRole;
use super::declines::Declines;
use super::demand::{Demand, Event, Size, Wants};
use super::earmark::Earmarks;
use super::experience::Experience;
use super::in_flight::InFlightCall;
use super::inverse_offers::InverseOffers;
use super::ledger::Ledger;
use super::losses::Losses;
use super::member::Memberships;
use super::meter::{Meter, Rates};
use super::node::{is_exhausted, lacks_more_than_memory};
use super::offers::OutstandingOffers;
use super::penalty::Penalty;
use super::pending_calls::PendingCalls;
use super::trials::Trials;
use super::winnings::Winnings;
use crate::engine::ids::{FrameworkKey, SessionId, Tick};
use crate::engine::tuning::{MOST_LAUNCHES_IN_HAND, TURNOVER_MEMORY};
use crate::model::{
    AgentId, FrameworkId, FrameworkInfo, Mode, Name, Offer, OfferConstraints, Quantities, Role,
};
use crate::policy::{Policy, Settings};
pub(super) use marks::Marked;

#[derive(Default)]
pub(in crate::engine) struct Framework {
    pub key: FrameworkKey,
    pub id: FrameworkId,
    pub arrived: Tick,
    pub info: FrameworkInfo,
    pub constraints: OfferConstraints,
    pub presence: Presence,
    pub sync: SyncStatus,

    pub rule: Rule,
    /// Whether it has a place in the groups that limit their number of frameworks.
    pub is_admitted: bool,
    pub paused_until: Option<Instant>,
    pub memberships: Memberships,

    pub ledger: Ledger,
    pub meter: Meter,
    pub marked: Marked,
    pub demand: Demand,
    pub last_launch: Tick,
    pub declines: Declines,
    pub penalty: Penalty,
    pub earmarks: Earmarks,
    pub trials: Trials,
    pub winnings: Winnings,
    pub losses: Losses,

    // These start anew with each session.
    pub offers: OutstandingOffers,
    pub inverse_offers: InverseOffers,
    pub calls: PendingCalls,
    pub in_flight: Option<InFlightCall>,
    pub experience: Experience,
    pub attendance: Attendance,
    /// Whether it is far behind in reading its events.
    pub has_backlog: bool,

    // These tie it to the groups, the agents and the indexes, so only the state sets them.
    pub(super) is_eligible: bool,
    pub(super) was_claiming: bool,
    pub(super) listed_deadline: Option<Instant>,
    pub(super) listed_review: [Option<Instant>; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::engine) enum Presence {
    Connected(Tick),
    /// Not subscribed, though its tasks may run on.
    #[default]
    Away,
    /// Connected at the master since then, with no session here. It may be just coming or going.
    Elsewhere(Instant),
    /// Subscribed at the master, and never through the gate.
    Bypassing,
}

/// How the gate's knowledge of a framework stands to the master's snapshots.
#[derive(Default)]
pub(in crate::engine) struct SyncStatus {
    /// When its presence or info last changed. An older snapshot says nothing about them.
    pub changed: Tick,
    /// When it last made or gave up a reservation or volume.
    pub converted: Tick,
    /// Whether the gate has seen all that it ever launched.
    pub is_new: bool,
    /// Whether it has ever subscribed through the gate. Its usage then stays with its group.
    pub was_served: bool,
    pub is_usage_known: bool,
    /// Whether the last survey found less at the master than in its ledger.
    pub was_short: bool,
    pub is_reported_over_limit: bool,
    /// How many snapshots in a row did not list it.
    pub missed_snapshots: u32,
    /// Since when the master has not known it, if it is only kept for its reservations.
    pub unlisted_since: Option<Instant>,
}

/// What the policy says of a framework, with percentages as amounts.
#[derive(Default)]
pub(in crate::engine) struct Rule {
    pub settings: Settings,
    pub limits: Quantities,
    pub min_offer: Quantities,
    pub max_offer: Quantities,
    /// Whether a limit applies to it, or might once its principal is known.
    pub needs_usage: bool,
}

impl Rule {
    pub(super) fn new(policy: &Policy, info: &FrameworkInfo, total: &Quantities) -> Self {
        let settings = policy.settings_for(info);
        Self {
            limits: settings.limits.resolve(total),
            min_offer: settings.min_offer.resolve(total).max(&info.offer_filters.least(&info.roles)),
            max_offer: settings.max_offer.resolve(total),
            needs_usage: false,
            settings: settings.clone(),
        }
    }

    pub(in crate::engine) fn has_min_offer(&self) -> bool {
        !self.min_offer.is_zero()
    }
}

impl Framework {
    pub(super) fn new(key: FrameworkKey, id: FrameworkId, arrived: Tick) -> Self {
        Self { key, id, arrived, ..Self::default() }
    }

    pub(in crate::engine) fn session(&self) -> Option<SessionId> {
        let Presence::Connected(since) = self.presence else { return None };
        Some(SessionId { key: self.key, since })
    }

    /// Whether it had a claim on anything after its last edit, leaving aside the limits of its groups.
    pub(in crate::engine) fn is_eligible(&self) -> bool {
        self.is_eligible
    }

    /// Whether room is poured on it, and kept from others for its sake.
    pub(in crate::engine) fn is_claiming(&self) -> bool {
        self.is_eligible && self.demand.wants() == Wants::Surely && !self.is_restricted()
    }

    /// Whether one of its tasks is likely to end soon.
    pub(in crate::engine) fn is_churning(&self, now: Instant) -> bool {
        self.demand.ends_within(2 * TURNOVER_MEMORY, now) >= 1.0
    }

    pub(in crate::engine) fn is_enforced(&self) -> bool {
        self.rule.settings.mode == Mode::Enforce && self.presence != Presence::Bypassing
    }

    /// Whether it is subscribed and asks for offers in some role.
    pub(in crate::engine) fn is_listening(&self) -> bool {
        self.session().is_some() && self.open_roles().next().is_some()
    }

    /// The roles that it has not suppressed.
    pub(in crate::engine) fn open_roles(&self) -> impl Iterator<Item = &Role> {
        self.info.roles.iter().filter(|role| !self.calls.suppressed.contains(role))
    }

    pub(in crate::engine) fn role_of(&self, offer: &Offer) -> Role {
        offer.role.as_ref().or(self.info.roles.first()).cloned().unwrap_or_default()
    }

    /// The least that is of use to it, as far as we know.
    pub(in crate::engine) fn need(&self) -> Option<Quantities> {
        let min_offer = &self.rule.min_offer;
        let need = self.demand.shape().map_or_else(|| min_offer.clone(), |shape| shape.max(min_offer));
        (!need.is_zero()).then_some(need)
    }

    /// What its next task is taken to need, unless that depends on the agent.
    pub(in crate::engine) fn known_task(&self) -> Option<Quantities> {
        match self.demand.size() {
            Size::LikeTheLast(task) => Some(task.max(&self.rule.min_offer)),
            Size::Unknown if self.rule.has_min_offer() => Some(self.rule.min_offer.clone()),
            Size::Unknown | Size::Guessed(_) => None,
        }
    }

    pub(in crate::engine) fn can_use(&self, amounts: &Quantities) -> bool {
        self.need().map_or(amounts.can_run_a_task(), |need| amounts.contains(&need))
    }

    /// Whether its strikes keep it from what others want: during a penalty, and after that
    /// while it holds an offer.
    pub(in crate::engine) fn is_restricted(&self) -> bool {
        self.penalty.is_running() || self.penalty.strikes() > 0 && self.offers.has_shown()
    }

    /// How long it may hold an offer that another framework might use.
    pub(in crate::engine) fn contended_hold(&self) -> Duration {
        let Settings { contended_hold, hold, is_contended_hold_stated, .. } = self.rule.settings;
        hold.min(if is_contended_hold_stated {
            contended_hold
        } else {
            self.penalty.deadline(contended_hold)
        })
    }

    /// Whether it holds offers on purpose, by its rule or its habits.
    pub(in crate::engine) fn keeps_offers(&self, now: Instant) -> bool {
        self.rule.settings.is_contended_hold_stated || self.penalty.is_cache(now)
    }

    /// A task needs no memory on an executor that is already there.
    pub(in crate::engine) fn could_start(&self, agent: &AgentId, amounts: &Quantities) -> bool {
        amounts.can_run_a_task()
            || !amounts.get(&Name::Cpus).is_zero() && self.ledger.has_executor(Some(agent))
    }

    /// Under its own limits alone.
    pub(in crate::engine) fn own_headroom(&self) -> Quantities {
        self.rule.limits.clone() - self.ledger.usage() - &self.offers.cost() - &self.trials.promised()
    }

    /// Whether `headroom` allows an offer that is worth showing it.
    pub(in crate::engine) fn fits_in(&self, headroom: &Quantities) -> bool {
        let has_enough =
            !is_exhausted(headroom) || !lacks_more_than_memory(headroom) && self.ledger.has_executor(None);
        has_enough && self.rule.min_offer.is_within(headroom)
    }

    /// Whether `headroom` allows another task like its last.
    pub(in crate::engine) fn has_room_in(&self, headroom: &Quantities) -> bool {
        self.fits_in(headroom) && self.need().is_none_or(|need| need.is_within(headroom))
    }

    /// A REVIVE of its own ends its filters, and shows demand.
    pub(in crate::engine) fn note_revive(&mut self, roles: &BTreeSet<Role>, now: Instant) {
        self.declines.clear_filters(roles, now);
        self.declines.prune(now, self.rule.settings.max_refuse);
        self.inverse_offers.clear_filters();
        self.trials.note_revive(self.demand.wants() == Wants::No, now);
        self.demand.observe(Event::Asked, now);
    }

    /// Has a REVIVE sent for all the roles that it has not suppressed, whatever the budget.
    pub(in crate::engine) fn revive_open_roles(&mut self) {
        self.calls.revive(self.open_roles().cloned().collect());
    }

    pub(super) fn is_unmanaged(&self) -> bool {
        matches!(self.presence, Presence::Elsewhere(_) | Presence::Bypassing)
            || self.is_listening() && !self.is_enforced()
    }

    /// Whether it may well take more if it gets the chance.
    pub(in crate::engine) fn wants_more(&self) -> bool {
        self.is_listening()
            && self.demand.wants() == Wants::Surely
            && !self.trials.search.is_exhausted()
            && self.members().any(|member| member.over_budget().is_none())
    }

    /// Its place in the line of those that want more, and in that of the rest.
    pub(super) fn next_review(&self) -> [Option<Instant>; 2] {
        let is_free = self.trials.launches.len() < MOST_LAUNCHES_IN_HAND;
        let at = if is_free && self.trials.may_be_shown { self.trials.search.next_review } else { None };
        if at.is_some() && self.wants_more() { [at, None] } else { [None, at] }
    }

    pub(super) fn is_in_preemption(&self) -> bool {
        !self.trials.open.is_empty() || !self.trials.launches.is_empty() || self.losses.has_ending()
    }

    /// One of its tasks or executors has left its agent.
    pub(super) fn note_end(&mut self, gone: &Occupant, amounts: &Quantities, now: Instant) {
        self.winnings.forget(&gone.process);
        if self.losses.note_end(&gone.process, gone.losses) {
            self.meter.note_preempted(amounts, (now - gone.since).as_secs_f64());
        }
    }

    pub(super) fn is_queued(&self) -> bool {
        !self.is_admitted && self.session().is_some()
    }

    /// Whether it has shown demand, and not since let room go that it could have used.
    pub(in crate::engine) fn seems_to_want_more(&self) -> bool {
        self.is_listening() && self.demand.wants() != Wants::No
    }

    pub(super) fn rates(&self) -> Rates {
        Rates {
            allocated: self.ledger.usage().clone(),
            by_role: if self.info.roles.len() > 1 {
                self.ledger.by_role().clone()
            } else {
                ByRole::default()
            },
            held: self.offers.cost(),
            made_room: self.winnings.total().clone(),
            is_waiting: self.seems_to_want_more() && !self.offers.has_shown(),
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.penalty.next_deadline(),
            self.demand.next_deadline(self.rule.has_min_offer()),
            self.calls.next_deadline(),
            self.offers.held_back_until(),
            self.offers.next_expiry,
            self.trials.next_deadline(),
            self.losses.next_deadline(),
            self.paused_until,
            self.earmarks.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
