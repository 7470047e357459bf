//! All that the engine knows of one framework.

use std::collections::BTreeSet;
use std::time::Instant;

use super::agent::Occupant;
use super::by_role::ByRole;
use super::ledger::Ledger;
use super::memberships::Memberships;
use super::node::{is_exhausted, lacks_more_than_memory};
use crate::engine::accounting::marked::Marked;
use crate::engine::accounting::meter::{Meter, Rates};
use crate::engine::calls::in_flight::InFlightCall;
use crate::engine::calls::pending::PendingCalls;
use crate::engine::demand::{Demand, Event, Size, Wants};
use crate::engine::hoarding::penalty::Penalty;
use crate::engine::holds::earmark::Earmarks;
use crate::engine::ids::{FrameworkKey, SessionId, Tick};
use crate::engine::inspect::experience::Experience;
use crate::engine::jobs::idleness::Idleness;
use crate::engine::jobs::job::Job;
use crate::engine::lifecycle::standing::{Presence, Standing};
use crate::engine::offers::agent_notes::AgentNotes;
use crate::engine::offers::inverse::InverseOffers;
use crate::engine::offers::outstanding::OutstandingOffers;
use crate::engine::preemption::losses::Losses;
use crate::engine::preemption::trials::Trials;
use crate::engine::preemption::winnings::Winnings;
use crate::engine::steering::attendance::Attendance;
use crate::engine::sync::status::SyncStatus;
use crate::engine::tuning::TURNOVER_MEMORY;
use crate::model::{
    AgentId, FrameworkId, FrameworkInfo, Mode, Name, Offer, OfferConstraints, Quantities, Role,
};
use crate::policy::dispatcher::is_dispatcher;
use crate::policy::{Policy, Settings};

/// Who it is, and then one part for each feature. A part's fields are private to that feature's folder.
#[derive(Default)]
pub(crate) struct Framework {
    pub key: FrameworkKey,
    pub id: FrameworkId,
    pub arrived: Tick,
    pub info: FrameworkInfo,
    pub constraints: OfferConstraints,
    pub rule: ResolvedRule,
    pub memberships: Memberships,

    pub standing: Standing,
    pub job: Job,
    pub idleness: Idleness,
    pub sync: SyncStatus,
    pub ledger: Ledger,
    pub meter: Meter,
    pub marked: Marked,
    pub demand: Demand,
    pub penalty: Penalty,
    pub earmarks: Earmarks,
    pub trials: Trials,
    pub winnings: Winnings,
    pub losses: Losses,

    // These start anew with each session.
    pub offers: OutstandingOffers,
    pub agent_notes: AgentNotes,
    pub inverse_offers: InverseOffers,
    pub calls: PendingCalls,
    pub in_flight: Option<InFlightCall>,
    pub experience: Experience,
    pub attendance: Attendance,

    // These tie it to the groups and the indexes, so only an edit sets them.
    pub(super) last_launch: Tick,
    pub(super) is_eligible: bool,
    pub(super) was_claiming: bool,
    pub(super) listing: Listing,
}

/// Where the indexes have a framework.
#[derive(Default)]
pub(super) struct Listing {
    pub lists: [bool; 6],
    pub reviews: [Option<Instant>; 2],
    pub deadline: Option<Instant>,
}

/// What the policy says of a framework, with percentages as amounts.
#[derive(Default)]
pub(crate) struct ResolvedRule {
    pub settings: Settings,
    pub limits: Quantities,
    pub min_offer: Quantities,
    pub max_offer: Quantities,
    /// Whether a limit applies to it, or might once its principal is known.
    pub needs_usage: bool,
    /// Whether it is taken for the dispatcher of Spark.
    pub is_dispatcher: bool,
}

impl ResolvedRule {
    pub(super) fn new(policy: &Policy, framework: &Framework, total: &Quantities) -> Self {
        let info = &framework.info;
        let settings = policy.settings_for(info);
        let is_dispatcher = is_dispatcher(info, framework.job.has_launched_other_than_drivers());
        let mut limits = policy.limits_for(info, total);
        if is_dispatcher {
            limits.tighten(&policy.limits_for_drivers(info, total));
        }
        Self {
            limits,
            is_dispatcher,
            min_offer: settings.min_offer.resolve(total).max(&info.offer_filters.least(&info.roles)),
            max_offer: settings.max_offer.resolve(total),
            needs_usage: false,
            settings: settings.clone(),
        }
    }

    pub(crate) fn has_min_offer(&self) -> bool {
        !self.min_offer.is_zero()
    }
}

impl Framework {
    pub(super) fn new(key: FrameworkKey, id: FrameworkId, arrived: Tick, meter: Meter) -> Self {
        Self { key, id, arrived, meter, ..Self::default() }
    }

    pub(crate) fn session(&self) -> Option<SessionId> {
        let Presence::Connected(since) = self.standing.presence() else { return None };
        Some(SessionId { key: self.key, since })
    }

    /// Whether it had a claim on anything after its last edit, leaving aside the limits of its groups.
    pub(crate) fn is_eligible(&self) -> bool {
        self.is_eligible
    }

    pub(crate) fn last_launch(&self) -> Tick {
        self.last_launch
    }

    /// Whether room is poured on it, and kept from others for its sake.
    pub(crate) fn is_claiming(&self) -> bool {
        self.is_eligible && self.demand.wants() == Wants::Surely && !self.is_restricted()
    }

    /// Whether one of its tasks is likely to end soon.
    pub(crate) fn is_churning(&self, now: Instant) -> bool {
        self.demand.ends_within(2 * TURNOVER_MEMORY, now) >= 1.0
    }

    pub(crate) fn is_enforced(&self) -> bool {
        self.rule.settings.mode == Mode::Enforce && self.standing.presence() != Presence::Bypassing
    }

    /// Whether it is subscribed and asks for offers in some role.
    pub(crate) fn is_listening(&self) -> bool {
        self.session().is_some() && self.open_roles().next().is_some()
    }

    /// The roles that it has not suppressed.
    pub(crate) fn open_roles(&self) -> impl Iterator<Item = &Role> {
        self.info.roles.iter().filter(|role| !self.calls.suppressed().contains(role))
    }

    pub(crate) fn role_of(&self, offer: &Offer) -> Role {
        offer.role.as_ref().or(self.info.roles.first()).cloned().unwrap_or_default()
    }

    /// The least that is of use to it, as far as we know.
    pub(crate) fn need(&self) -> Option<Quantities> {
        let min_offer = &self.rule.min_offer;
        let need = self.demand.shape().map_or_else(|| min_offer.clone(), |shape| shape.max(min_offer));
        (!need.is_zero()).then_some(need)
    }

    /// What its next task is taken to need, unless that depends on the agent.
    pub(crate) fn known_task(&self) -> Option<Quantities> {
        match self.demand.size() {
            Size::LikeTheLast(task) => Some(task.max(&self.rule.min_offer)),
            Size::Unknown if self.rule.has_min_offer() => Some(self.rule.min_offer.clone()),
            Size::Unknown | Size::Guessed(_) => None,
        }
    }

    pub(crate) fn can_use(&self, amounts: &Quantities) -> bool {
        self.need().map_or(amounts.can_run_a_task(), |need| amounts.contains(&need))
    }

    /// Whether its strikes keep it from what others want: during a penalty, and after that
    /// while it holds an offer.
    pub(crate) fn is_restricted(&self) -> bool {
        self.penalty.is_running() || self.penalty.strikes() > 0 && self.offers.has_shown()
    }

    /// A task needs no memory on an executor that is already there.
    pub(crate) fn could_start(&self, agent: &AgentId, amounts: &Quantities) -> bool {
        amounts.can_run_a_task()
            || !amounts.get(&Name::Cpus).is_zero() && self.ledger.has_executor(Some(agent))
    }

    /// Under its own limits alone.
    pub(crate) fn own_headroom(&self) -> Quantities {
        self.rule.limits.clone() - self.ledger.usage() - &self.offers.cost() - &self.trials.promised()
    }

    /// Whether `headroom` allows an offer that is worth showing it.
    pub(crate) fn fits_in(&self, headroom: &Quantities) -> bool {
        let has_enough =
            !is_exhausted(headroom) || !lacks_more_than_memory(headroom) && self.ledger.has_executor(None);
        has_enough && self.rule.min_offer.is_within(headroom)
    }

    /// Whether `headroom` allows another task like its last.
    pub(crate) fn has_room_in(&self, headroom: &Quantities) -> bool {
        self.fits_in(headroom) && self.need().is_none_or(|need| need.is_within(headroom))
    }

    /// Whether it is subscribed, or may be just about to subscribe again after a restart of the gate.
    pub(crate) fn is_expected(&self) -> bool {
        self.session().is_some() || self.job.is_awaited()
    }

    /// One that runs nothing keeps its place in its group only while it is subscribed.
    pub(crate) fn give_up_unused_place(&mut self) {
        if self.ledger.usage().is_zero() && !self.job.is_awaited() {
            self.standing.give_up_place();
        }
    }

    /// A REVIVE of its own ends its filters, and shows demand.
    pub(crate) fn note_revive(&mut self, roles: &BTreeSet<Role>, now: Instant) {
        self.agent_notes.clear_filters(roles, now);
        self.agent_notes.prune(now, self.rule.settings.max_refuse);
        self.inverse_offers.clear_filters();
        self.trials.note_revive(self.demand.wants() == Wants::No, now);
        self.demand.observe(Event::Asked, now);
    }

    /// Ends its own filters. The master has them until a REVIVE, so they count as the gate's.
    pub(crate) fn lift_filters(&mut self, now: Instant) {
        let roles = self.info.roles.iter().cloned().collect();
        if let Some(until) = self.agent_notes.clear_filters(&roles, now) {
            self.calls.note_gate_filter(until);
        }
    }

    /// The same, on one agent.
    pub(crate) fn lift_filters_on(&mut self, agent: &AgentId, now: Instant) {
        if let Some(until) = self.agent_notes.clear_filters_on(agent, now) {
            self.calls.note_gate_filter(until);
        }
    }

    /// Has a REVIVE sent for all the roles that it has not suppressed, whatever the budget.
    pub(crate) fn revive_open_roles(&mut self) {
        self.calls.revive(self.open_roles().cloned().collect());
    }

    pub(super) fn is_unmanaged(&self) -> bool {
        matches!(self.standing.presence(), Presence::Elsewhere(_) | Presence::Bypassing)
            || self.is_listening() && !self.is_enforced()
    }

    /// Whether it may well take more if it gets the chance.
    pub(crate) fn wants_more(&self) -> bool {
        self.is_listening()
            && self.demand.wants() == Wants::Surely
            && !self.trials.search.is_exhausted()
            && self.members().any(|member| member.over_budget().is_none())
    }

    /// Its place in the line of those that want more, and in that of the rest.
    pub(super) fn next_review(&self) -> [Option<Instant>; 2] {
        let at = self.trials.next_review();
        if at.is_some() && self.wants_more() { [at, None] } else { [None, at] }
    }

    /// One of its tasks or executors has left its agent.
    pub(super) fn note_end(&mut self, gone: &Occupant, amounts: &Quantities, now: Instant) {
        self.winnings.forget(&gone.process);
        if self.losses.note_end(&gone.process, gone.losses) {
            self.meter.note_preempted(amounts, (now - gone.since).as_secs_f64());
        }
    }

    /// Whether it has shown demand, and not since let room go that it could have used.
    pub(crate) fn seems_to_want_more(&self) -> bool {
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
            self.job.next_deadline(),
            self.penalty.next_deadline(),
            self.demand.next_deadline(self.rule.has_min_offer()),
            self.calls.next_deadline(),
            self.offers.held_back_until(),
            self.offers.watch.next_check(),
            self.trials.next_deadline(),
            self.losses.next_deadline(),
            self.standing.paused_until(),
            self.earmarks.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
