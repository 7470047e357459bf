//! The calls that the gate owes the master for one session, and the state of its roles there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::{GateCall, Offer, Role};

/// A framework's own REVIVEs reach the master at most this often, since each is an allocation run.
const OWN_REVIVE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct PendingCalls {
    /// Roles that the framework suppressed. The gate never revives them.
    suppressed: BTreeSet<Role>,
    /// Roles that the gate suppressed, to get the framework out of the way of others.
    gate_suppressed: BTreeSet<Role>,
    /// Since when, and why.
    kept_out: Option<(Instant, KeptOut)>,
    /// When the gate last revived it in a round.
    revived_at: Option<Instant>,
    /// The end of the last filter that the master has, and that the framework did not ask for.
    gate_filter_ends: Option<Instant>,
    /// Whether those keep an agent from it that it may need now.
    is_revive_owed: bool,
    /// The framework's own REVIVE, held back because it came too soon after another.
    deferred: Option<DelayedRevive>,
    next_own_revive: Option<Instant>,
    /// Whether the master may have a filter or a SUPPRESS that is the gate's doing.
    has_steered: bool,

    to_suppress: BTreeSet<Role>,
    to_decline: BTreeMap<Duration, Vec<Arc<Offer>>>,
    others: VecDeque<GateCall>,
    to_revive: BTreeSet<Role>,
    has_new_call: bool,
}

/// Why the gate has suppressed a framework, as far as that matters for its return.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KeptOut {
    InTheWay,
    /// A rival is to have the next run without it.
    Yielding,
    /// The master prefers it for its small share, and so offers it far more than its limits let it take.
    Crowding,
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
    pub(crate) fn suppressed(&self) -> &BTreeSet<Role> {
        &self.suppressed
    }

    pub(crate) fn is_suppressed_by_gate(&self, role: &Role) -> bool {
        self.gate_suppressed.contains(role)
    }

    pub(crate) fn revived_at(&self) -> Option<Instant> {
        self.revived_at
    }

    pub(crate) fn has_steered(&self) -> bool {
        self.has_steered
    }

    /// The master has taken the framework's own SUPPRESS.
    pub(super) fn note_own_suppress(&mut self, roles: BTreeSet<Role>) {
        self.suppressed.extend(roles);
    }

    /// The master has refused the framework's own REVIVE, before which these roles were suppressed.
    pub(super) fn undo_own_revive(&mut self, was_suppressed: BTreeSet<Role>) {
        self.suppressed = was_suppressed;
    }

    pub(crate) fn revive_in_round(&mut self, roles: BTreeSet<Role>, now: Instant) {
        self.revive(roles);
        self.revived_at = Some(now);
    }

    pub(crate) fn has_gate_filter(&self, now: Instant) -> bool {
        self.gate_filter_ends.is_some_and(|ends| now < ends)
    }

    pub(crate) fn note_gate_filter(&mut self, ends: Instant) {
        self.gate_filter_ends = self.gate_filter_ends.max(Some(ends));
    }

    /// The gate's filters are to end with the next round, if the master has any.
    pub(crate) fn owe_revive(&mut self, now: Instant) {
        self.is_revive_owed = self.has_gate_filter(now);
    }

    pub(crate) fn is_revive_owed(&self) -> bool {
        self.is_revive_owed
    }

    pub(crate) fn has_deferred_revive(&self) -> bool {
        self.deferred.is_some()
    }

    /// Filters are rounded up to seconds, so that offers share calls.
    pub(crate) fn decline(&mut self, offer: Arc<Offer>, refuse: Duration) {
        self.to_decline.entry(Duration::from_secs_f64(refuse.as_secs_f64().ceil())).or_default().push(offer);
        self.has_steered = true;
        self.has_new_call = true;
    }

    /// For a call that merges with no other, such as a KILL.
    pub(crate) fn push(&mut self, call: GateCall) {
        self.others.push_back(call);
        self.has_new_call = true;
    }

    pub(crate) fn kept_out_since(&self) -> Option<Instant> {
        self.kept_out.map(|(since, _)| since)
    }

    pub(crate) fn is_kept_out_for(&self, why: KeptOut) -> bool {
        self.kept_out.is_some_and(|(_, own)| own == why)
    }

    pub(crate) fn suppress_by_gate(&mut self, role: &Role, why: KeptOut, now: Instant) {
        if self.to_revive.contains(role) || self.suppressed.contains(role) {
            return;
        }
        if self.gate_suppressed.insert(role.clone()) {
            self.to_suppress.insert(role.clone());
            self.kept_out = Some((now, why));
            self.has_steered = true;
            self.has_new_call = true;
        } else if let Some((_, earlier)) = &mut self.kept_out {
            *earlier = why;
        }
    }

    pub(crate) fn revive(&mut self, roles: BTreeSet<Role>) {
        self.end_gate_suppression(&roles);
        self.gate_filter_ends = None;
        self.is_revive_owed = false;
        self.to_revive.extend(roles);
        self.has_new_call = true;
    }

    /// Unlike any other, this also revives a role that the framework has suppressed.
    pub(crate) fn revive_for_launch(&mut self, role: &Role) {
        let call = GateCall::Revive { roles: vec![role.clone()] };
        self.end_gate_suppression(&[role.clone()].into());
        if !self.others.contains(&call) {
            self.push(call);
        }
    }

    /// For a launch in hand that is ready to go.
    pub(crate) fn wake(&mut self) {
        self.has_new_call = true;
    }

    /// Takes note of the framework's own REVIVE, and returns whether it may go out now.
    pub(crate) fn note_own_revive(&mut self, roles: &BTreeSet<Role>, may_defer: bool, now: Instant) -> bool {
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
    pub(crate) fn take_deferred(&mut self, now: Instant) -> Option<BTreeSet<Role>> {
        let due = self.deferred.take_if(|deferred| deferred.at <= now)?;
        self.next_own_revive = Some(now + OWN_REVIVE_INTERVAL);
        Some(due.roles)
    }

    /// SUBSCRIBE and UPDATE_FRAMEWORK replace all suppression at the master, the gate's too.
    pub(crate) fn set_suppressed(&mut self, roles: BTreeSet<Role>) {
        self.end_gate_suppression(&self.gate_suppressed.clone());
        self.suppressed = roles;
    }

    pub(crate) fn into_offers(self) -> impl Iterator<Item = Arc<Offer>> {
        self.to_decline.into_values().flatten()
    }

    /// Whether a call was added since this was last asked.
    pub(crate) fn take_has_new_call(&mut self) -> bool {
        take(&mut self.has_new_call)
    }

    /// The next call, with the offers that it declines. SUPPRESS comes before DECLINE, so that the
    /// resources do not come straight back.
    pub(crate) fn take_next(&mut self, subscribed: &[Role]) -> Option<(GateCall, Vec<Arc<Offer>>)> {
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

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.deferred.as_ref().map(|revive| revive.at)
    }

    fn end_gate_suppression(&mut self, roles: &BTreeSet<Role>) {
        self.gate_suppressed.retain(|role| !roles.contains(role));
        self.to_suppress.retain(|role| !roles.contains(role));
        if self.gate_suppressed.is_empty() {
            self.kept_out = None;
        }
    }
}
