//! The calls that the gate owes the master for one session, and the state of its roles there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::{GateCall, Offer, Role};

/// A framework's own REVIVEs reach the master at most this often.
const OWN_REVIVE_INTERVAL: Duration = Duration::from_secs(1);
/// A benched framework is brought back after this long, in case the gate is wrong about what is free.
pub(super) const LONGEST_BENCH: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Agenda {
    /// Roles that the framework suppressed. The gate never revives them.
    pub suppressed: BTreeSet<Role>,
    /// Roles that the gate suppressed, to get the framework out of the way of others.
    pub benched: BTreeSet<Role>,
    pub bench_ends: Option<Instant>,
    /// A revive that waits for the budget.
    pub booked: Option<(Instant, BTreeSet<Role>)>,
    /// The framework's own REVIVE, held back because it came too soon after another.
    pub deferred: Option<(Instant, BTreeSet<Role>)>,
    /// Whether the master may have a filter or a SUPPRESS that is the gate's doing.
    pub has_steered: bool,
    next_own_revive: Option<Instant>,

    to_suppress: BTreeSet<Role>,
    to_decline: BTreeMap<Duration, Vec<Arc<Offer>>>,
    to_end: VecDeque<GateCall>,
    to_revive: BTreeSet<Role>,
    alarm: bool,
}

impl Agenda {
    /// Whether a call was added since this was last asked.
    pub(super) fn take_alarm(&mut self) -> bool {
        take(&mut self.alarm)
    }

    /// Filters are rounded up to seconds, so that offers share calls.
    pub(super) fn decline(&mut self, offer: Arc<Offer>, refuse: Duration) {
        self.to_decline.entry(Duration::from_secs_f64(refuse.as_secs_f64().ceil())).or_default().push(offer);
        (self.has_steered, self.alarm) = (true, true);
    }

    pub(super) fn end(&mut self, call: GateCall) {
        self.to_end.push_back(call);
        self.alarm = true;
    }

    pub(super) fn is_reviving(&self, role: &Role) -> bool {
        self.to_revive.contains(role) || self.booked.as_ref().is_some_and(|(_, roles)| roles.contains(role))
    }

    pub(super) fn bench(&mut self, role: &Role, now: Instant) {
        if !self.is_reviving(role) && !self.suppressed.contains(role) && self.benched.insert(role.clone()) {
            self.to_suppress.insert(role.clone());
            self.bench_ends.get_or_insert(now + LONGEST_BENCH);
            (self.has_steered, self.alarm) = (true, true);
        }
    }

    pub(super) fn revive(&mut self, roles: BTreeSet<Role>) {
        self.unbench(&roles);
        self.to_revive.extend(roles);
        self.alarm = true;
    }

    /// Takes note of the framework's own REVIVE, and returns whether it may go out now.
    pub(super) fn own_revive(&mut self, roles: &BTreeSet<Role>, coalesce: bool, now: Instant) -> bool {
        self.suppressed.retain(|role| !roles.contains(role));
        if let Some(at) = self.next_own_revive.filter(|at| coalesce && now < *at) {
            self.deferred.get_or_insert((at, BTreeSet::new())).1.extend(roles.iter().cloned());
            return false;
        }
        self.next_own_revive = Some(now + OWN_REVIVE_INTERVAL);
        self.unbench(roles);
        true
    }

    /// The roles of the deferred REVIVE, once it is due.
    pub(super) fn take_deferred(&mut self, now: Instant) -> Option<BTreeSet<Role>> {
        let (_, roles) = self.deferred.take_if(|(at, _)| *at <= now)?;
        self.next_own_revive = Some(now + OWN_REVIVE_INTERVAL);
        Some(roles)
    }

    /// SUBSCRIBE and UPDATE_FRAMEWORK replace all suppression at the master, the gate's too.
    pub(super) fn set_suppressed(&mut self, roles: BTreeSet<Role>) {
        self.unbench(&self.benched.clone());
        self.suppressed = roles;
    }

    /// The next call, with the offers that it returns. SUPPRESS comes before DECLINE, so that the
    /// resources do not come straight back.
    pub(super) fn next_call(&mut self, subscribed: &[Role]) -> Option<(GateCall, Vec<Arc<Offer>>)> {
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
        if let Some((refuse, returned)) = self.to_decline.pop_first() {
            let offers = returned.iter().map(|offer| offer.id.clone()).collect();
            return Some((GateCall::Decline { offers, refuse }, returned));
        }
        if let Some(call) = self.to_end.pop_front() {
            return Some((call, Vec::new()));
        }
        let roles = Some(open(take(&mut self.to_revive))).filter(|roles| !roles.is_empty())?;
        Some((GateCall::Revive { roles }, Vec::new()))
    }

    pub(super) fn into_offers(self) -> impl Iterator<Item = Arc<Offer>> {
        self.to_decline.into_values().flatten()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        [&self.booked, &self.deferred].into_iter().flatten().map(|(at, _)| *at).chain(self.bench_ends).min()
    }

    fn unbench(&mut self, roles: &BTreeSet<Role>) {
        self.benched.retain(|role| !roles.contains(role));
        self.to_suppress.retain(|role| !roles.contains(role));
        self.bench_ends.take_if(|_| self.benched.is_empty());
    }
}
