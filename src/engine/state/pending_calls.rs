//! The calls that the gate owes the master for one session, and the state of its roles there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::ids::FrameworkKey;
use crate::engine::reason::Reason;
use crate::engine::tuning::OWN_REVIVE_INTERVAL;
use crate::model::{GateCall, Offer, Role};

#[derive(Default)]
pub(in crate::engine) struct PendingCalls {
    /// Roles that the framework suppressed. The gate never revives them.
    pub suppressed: BTreeSet<Role>,
    /// Roles that the gate suppressed, to get the framework out of the way of others.
    pub gate_suppressed: BTreeSet<Role>,
    pub gate_suppression_ends: Option<Instant>,
    /// The rival that must first catch up with it.
    pub ahead_of: Option<FrameworkKey>,
    booking: Option<Booking>,
    /// When its last booked revive went out.
    pub revived_at: Option<Instant>,
    /// The same for one that ended a suppression.
    pub unsuppressed_at: Option<Instant>,
    /// The framework's own REVIVE, held back because it came too soon after another.
    deferred: Option<DelayedRevive>,
    next_own_revive: Option<Instant>,
    /// Whether the master may have a filter or a SUPPRESS that is the gate's doing.
    pub has_steered: bool,

    to_suppress: BTreeSet<Role>,
    to_decline: BTreeMap<Duration, Vec<Arc<Offer>>>,
    others: VecDeque<GateCall>,
    to_revive: BTreeSet<Role>,
    has_new_call: bool,
}

/// A revive of the gate's that waits for the next round.
pub(in crate::engine) struct Booking {
    since: Instant,
    /// If not, it is for a run, or to clear filters.
    ends_suppression: bool,
    reason: Reason,
    roles: BTreeSet<Role>,
}

impl Booking {
    /// One that listens needs no REVIVE, unless the run that began at `last_run` has passed it over.
    pub(in crate::engine) fn is_needed(&self, last_run: Instant) -> bool {
        self.ends_suppression || self.since < last_run
    }
}

struct DelayedRevive {
    at: Instant,
    roles: BTreeSet<Role>,
}

impl DelayedRevive {
    fn new(at: Instant) -> Self {
        Self { at, roles: BTreeSet::new() }
    }
}

impl PendingCalls {
    pub(in crate::engine) fn is_reviving(&self, role: &Role) -> bool {
        self.to_revive.contains(role)
            || self.booking.as_ref().is_some_and(|booking| booking.roles.contains(role))
    }

    pub(in crate::engine) fn has_deferred_revive(&self) -> bool {
        self.deferred.is_some()
    }

    /// Filters are rounded up to seconds, so that offers share calls.
    pub(in crate::engine) fn decline(&mut self, offer: Arc<Offer>, refuse: Duration) {
        self.to_decline.entry(Duration::from_secs_f64(refuse.as_secs_f64().ceil())).or_default().push(offer);
        self.has_steered = true;
        self.has_new_call = true;
    }

    /// For a call that merges with no other, such as a KILL.
    pub(in crate::engine) fn push(&mut self, call: GateCall) {
        self.others.push_back(call);
        self.has_new_call = true;
    }

    pub(in crate::engine) fn suppress_by_gate(&mut self, role: &Role, ends: Instant) {
        self.cancel_needless_booking();
        if !self.is_reviving(role)
            && !self.suppressed.contains(role)
            && self.gate_suppressed.insert(role.clone())
        {
            self.to_suppress.insert(role.clone());
            self.gate_suppression_ends.get_or_insert(ends);
            self.has_steered = true;
            self.has_new_call = true;
        }
    }

    pub(in crate::engine) fn revive(&mut self, roles: BTreeSet<Role>) {
        self.end_gate_suppression(&roles);
        self.to_revive.extend(roles);
        self.has_new_call = true;
    }

    /// Unlike any other, this also revives a role that the framework has suppressed.
    pub(in crate::engine) fn revive_for_launch(&mut self, role: &Role) {
        let call = GateCall::Revive { roles: vec![role.clone()] };
        self.end_gate_suppression(&[role.clone()].into());
        if !self.others.contains(&call) {
            self.push(call);
        }
    }

    /// For a launch in hand that is ready to go.
    pub(in crate::engine) fn wake(&mut self) {
        self.has_new_call = true;
    }

    pub(in crate::engine) fn booking(&self) -> Option<&Booking> {
        self.booking.as_ref()
    }

    pub(in crate::engine) fn book(&mut self, role: Role, reason: Reason, now: Instant) {
        let booking = self.booking.get_or_insert(Booking {
            since: now,
            ends_suppression: false,
            reason,
            roles: BTreeSet::new(),
        });
        booking.ends_suppression |= self.gate_suppressed.contains(&role);
        booking.roles.insert(role);
    }

    /// The master is making it offers as it is.
    pub(in crate::engine) fn cancel_needless_booking(&mut self) {
        self.booking.take_if(|booking| !booking.ends_suppression);
    }

    /// Returns why it was booked.
    pub(in crate::engine) fn send_booked(&mut self, now: Instant) -> Option<Reason> {
        let Booking { roles, reason, ends_suppression, .. } = self.booking.take()?;
        self.revive(roles);
        self.revived_at = Some(now);
        self.unsuppressed_at = ends_suppression.then_some(now).or(self.unsuppressed_at);
        Some(reason)
    }

    /// Takes note of the framework's own REVIVE, and returns whether it may go out now.
    pub(in crate::engine) fn note_own_revive(
        &mut self,
        roles: &BTreeSet<Role>,
        may_defer: bool,
        now: Instant,
    ) -> bool {
        self.suppressed.retain(|role| !roles.contains(role));
        if let Some(at) = self.next_own_revive.filter(|at| may_defer && now < *at) {
            self.deferred.get_or_insert(DelayedRevive::new(at)).roles.extend(roles.iter().cloned());
            return false;
        }
        self.next_own_revive = Some(now + OWN_REVIVE_INTERVAL);
        self.end_gate_suppression(roles);
        true
    }

    /// The roles of the deferred REVIVE, once it is due.
    pub(in crate::engine) fn take_deferred(&mut self, now: Instant) -> Option<BTreeSet<Role>> {
        let due = self.deferred.take_if(|deferred| deferred.at <= now)?;
        self.next_own_revive = Some(now + OWN_REVIVE_INTERVAL);
        Some(due.roles)
    }

    /// SUBSCRIBE and UPDATE_FRAMEWORK replace all suppression at the master, the gate's too.
    pub(in crate::engine) fn set_suppressed(&mut self, roles: BTreeSet<Role>) {
        self.end_gate_suppression(&self.gate_suppressed.clone());
        self.suppressed = roles;
    }

    pub(in crate::engine) fn into_offers(self) -> impl Iterator<Item = Arc<Offer>> {
        self.to_decline.into_values().flatten()
    }

    /// Whether a call was added since this was last asked.
    pub(super) fn take_has_new_call(&mut self) -> bool {
        take(&mut self.has_new_call)
    }

    /// The next call, with the offers that it declines. SUPPRESS comes before DECLINE, so that the
    /// resources do not come straight back.
    pub(super) fn take_next(&mut self, subscribed: &[Role]) -> Option<(GateCall, Vec<Arc<Offer>>)> {
        // One role that the framework has left would void the whole call.
        let open = |roles: BTreeSet<Role>| -> Vec<Role> {
            roles
                .into_iter()
                .filter(|role| subscribed.contains(role) && !self.suppressed.contains(role))
                .collect()
        };
        let roles = open(take(&mut self.to_suppress));
        if !roles.is_empty() {
            return Some((GateCall::Suppress { roles }, Vec::new()));
        }
        if let Some((refuse, declined)) = self.to_decline.pop_first() {
            let offers = declined.iter().map(|offer| offer.id.clone()).collect();
            return Some((GateCall::Decline { offers, refuse }, declined));
        }
        if let Some(call) = self.others.pop_front() {
            return Some((call, Vec::new()));
        }
        let roles = Some(open(take(&mut self.to_revive))).filter(|roles| !roles.is_empty())?;
        Some((GateCall::Revive { roles }, Vec::new()))
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.deferred.iter().map(|revive| revive.at).chain(self.gate_suppression_ends).min()
    }

    fn end_gate_suppression(&mut self, roles: &BTreeSet<Role>) {
        self.gate_suppressed.retain(|role| !roles.contains(role));
        self.to_suppress.retain(|role| !roles.contains(role));
        if self.gate_suppressed.is_empty() {
            self.gate_suppression_ends = None;
            self.ahead_of = None;
            self.booking.take_if(|booking| booking.ends_suppression);
        }
    }
}
