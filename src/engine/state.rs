//! All that the engine knows, with the indexes over it.
//!
//! Anyone may read it. A framework changes only through [`State::edit`], which keeps the indexes true.

mod access;
mod agent;
mod agents;
mod attendance;
mod backoff;
mod by_role;
mod calendar;
mod declines;
mod demand;
mod earmark;
mod edit;
mod experience;
mod framework;
mod groups;
mod history;
mod holdings;
mod in_flight;
mod indexes;
#[cfg(test)]
mod invariants;
mod inverse_offers;
mod ledger;
mod losses;
mod member;
mod meter;
mod node;
mod offers;
mod penalty;
mod pending_calls;
mod pools;
mod recent;
mod regroup;
mod relist;
mod sight;
mod trials;
mod turnover;
mod waste;
mod winnings;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::ops::Index;
use std::sync::Arc;
use std::time::Instant;

use slotmap::SlotMap;

pub(super) use agent::{Agent, Meant, Occupant};
pub(super) use agents::Agents;
pub(super) use attendance::{Attendance, Outcome};
pub(super) use calendar::Calendar;
pub(super) use declines::Declines;
pub(super) use demand::{Declined, Event, Fit, Launch, Size, Wants};
pub(super) use earmark::Earmark;
pub(super) use edit::Edit;
pub(super) use experience::{Experience, Failures, Intervention};
pub(super) use framework::{Framework, Presence};
pub(super) use groups::GroupTree;
pub(super) use history::{History, Spending};
pub(super) use holdings::Holdings;
pub(super) use in_flight::{InFlightCall, InFlightResponse, Validated};
pub(super) use indexes::Indexes;
pub(super) use inverse_offers::InverseOffers;
pub(super) use ledger::{Certainty, Charge, ChargeState, Ledger};
pub(super) use losses::Loss;
pub(super) use member::{Member, MemberId};
pub(super) use meter::{Meter, Unseen};
pub(super) use node::{Node, NodeKey, is_exhausted};
pub(super) use offers::{HeldBackOffer, OfferOutcome, OutstandingOffers, Reclaiming, ShownOffer};
pub(super) use pending_calls::KeptOut;
pub(super) use pools::Kind;
pub(super) use sight::{Outage, Sight};
pub(crate) use trials::SparedTask;
pub(super) use trials::{Basis, Comeback, Entitlement, LaunchInHand, Leaving, Need, Refusal, Trial};
pub(super) use turnover::{End, Turnover};
pub(super) use waste::{Cause, Waste};
pub(super) use winnings::Payoff;

use super::ids::{FrameworkKey, SessionId, Tick};
use super::output::{Decision, Effect};
use super::reason::Reason;
use super::tuning::Tuning;
use crate::model::{AllocatorFlags, FrameworkId, GateCall, Mode, Offer, Quantities, Quota, StateRecord};
use crate::policy::{GroupPath, Policy, WhenSpent};

pub(super) struct State {
    now: Instant,
    last_tick: Tick,
    policy: Arc<Policy>,
    policy_since: Instant,
    mode_switch: Option<Mode>,
    /// While frameworks move between groups, offers wait: a group that is half filled has too much headroom.
    is_regrouping: bool,
    has_snapshot: bool,
    knows_all_agents: bool,
    quotas: Vec<Quota>,
    flags: AllocatorFlags,
    tuning: Tuning,
    /// The frameworks removed since the snapshot that is on its way was asked for, which may still list them.
    removed_since_poll: Option<BTreeSet<FrameworkId>>,

    frameworks: SlotMap<FrameworkKey, Framework>,
    by_id: BTreeMap<FrameworkId, FrameworkKey>,
    indexes: Indexes,
    groups: GroupTree,
    agents: Agents,
    history: History,
    sight: Sight,
    turnover: Turnover,
    waste: Waste,
    /// Whether anything has changed since the last pouring began.
    is_stirred: bool,
    /// The last framework to begin to want more, with when.
    newest_claim: Option<(FrameworkKey, Tick)>,
    effects: VecDeque<Effect>,
}

impl Index<FrameworkKey> for State {
    type Output = Framework;

    fn index(&self, key: FrameworkKey) -> &Framework {
        &self.frameworks[key]
    }
}

// Reading.
impl State {
    pub(super) fn now(&self) -> Instant {
        self.now
    }

    /// By the wall clock, in seconds since 1970.
    pub(super) fn time(&self) -> f64 {
        self.history.calendar.time_at(self.now)
    }

    pub(super) fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub(super) fn policy_since(&self) -> Instant {
        self.policy_since
    }

    pub(super) fn mode_switch(&self) -> Option<Mode> {
        self.mode_switch
    }

    pub(super) fn is_regrouping(&self) -> bool {
        self.is_regrouping
    }

    pub(super) fn has_snapshot(&self) -> bool {
        self.has_snapshot
    }

    pub(super) fn knows_all_agents(&self) -> bool {
        self.knows_all_agents
    }

    pub(super) fn quotas(&self) -> &[Quota] {
        &self.quotas
    }

    pub(super) fn flags(&self) -> &AllocatorFlags {
        &self.flags
    }

    pub(super) fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    pub(super) fn turnover(&self) -> &Turnover {
        &self.turnover
    }

    pub(super) fn waste(&self) -> &Waste {
        &self.waste
    }

    pub(super) fn newest_claim(&self) -> Option<(&Framework, Tick)> {
        let (key, since) = self.newest_claim?;
        Some((self.get(key)?, since))
    }

    pub(super) fn is_stirred(&self) -> bool {
        self.is_stirred
    }

    pub(super) fn was_just_removed(&self, id: &FrameworkId) -> bool {
        self.removed_since_poll.as_ref().is_some_and(|removed| removed.contains(id))
    }

    pub(super) fn get(&self, key: FrameworkKey) -> Option<&Framework> {
        self.frameworks.get(key)
    }

    pub(super) fn member(&self, id: MemberId) -> Option<Member<'_>> {
        self.get(id.key)?.member(id)
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.frameworks().flat_map(Framework::members)
    }

    pub(super) fn frameworks(&self) -> impl Iterator<Item = &Framework> {
        self.frameworks.values()
    }

    pub(super) fn framework_count(&self) -> usize {
        self.frameworks.len()
    }

    pub(super) fn with_earmark(&self) -> impl Iterator<Item = &Framework> {
        self.indexes.with_earmark.iter().map(|key| &self[*key])
    }

    pub(super) fn in_preemption(&self) -> impl Iterator<Item = &Framework> {
        self.indexes.in_preemption.iter().map(|key| &self[*key])
    }

    pub(super) fn keys(&self) -> Vec<FrameworkKey> {
        self.frameworks.keys().collect()
    }

    pub(super) fn by_id(&self) -> &BTreeMap<FrameworkId, FrameworkKey> {
        &self.by_id
    }

    /// `None` if the session is stale.
    pub(super) fn framework_of(&self, session: SessionId) -> Option<FrameworkKey> {
        (self.get(session.key)?.session() == Some(session)).then_some(session.key)
    }

    pub(super) fn indexes(&self) -> &Indexes {
        &self.indexes
    }

    pub(super) fn groups(&self) -> &GroupTree {
        &self.groups
    }

    pub(super) fn agents(&self) -> &Agents {
        &self.agents
    }

    pub(super) fn history(&self) -> &History {
        &self.history
    }

    pub(super) fn sight(&self) -> &Sight {
        &self.sight
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.indexes.next_deadline()
    }

    pub(super) fn due_frameworks(&self) -> Vec<FrameworkKey> {
        self.indexes.due_by(self.now).collect()
    }
}

// Changing frameworks.
impl State {
    pub(super) fn new(policy: Policy, tuning: Tuning, now: Instant) -> Self {
        Self {
            now,
            last_tick: Tick::default(),
            policy: policy.into(),
            policy_since: now,
            mode_switch: None,
            is_regrouping: false,
            has_snapshot: false,
            knows_all_agents: false,
            quotas: Vec::new(),
            removed_since_poll: None,
            frameworks: SlotMap::default(),
            by_id: BTreeMap::new(),
            indexes: Indexes::default(),
            groups: GroupTree::default(),
            agents: Agents::default(),
            history: History::new(now),
            sight: Sight::default(),
            turnover: Turnover::default(),
            waste: Waste::new(&tuning),
            is_stirred: false,
            newest_claim: None,
            flags: AllocatorFlags::default(),
            tuning,
            effects: VecDeque::new(),
        }
    }

    /// The only way to a `&mut Framework`. The indexes catch up when the edit is dropped.
    pub(super) fn edit(&mut self, key: FrameworkKey) -> Edit<'_> {
        Edit::new(self, key)
    }

    /// No index depends on a framework's declines.
    pub(super) fn declines_mut(&mut self, key: FrameworkKey) -> &mut Declines {
        &mut self.frameworks[key].declines
    }

    /// Nor on how the master has been serving it.
    pub(super) fn attendance_mut(&mut self, key: FrameworkKey) -> &mut Attendance {
        &mut self.frameworks[key].attendance
    }

    /// Nor on its meter.
    pub(super) fn meter_mut(&mut self, key: FrameworkKey) -> &mut Meter {
        &mut self.frameworks[key].meter
    }

    /// Nor on what the recording is to hear of it, which goes out with the next edit.
    pub(super) fn marked_mut(&mut self, key: FrameworkKey) -> &mut framework::Marked {
        &mut self.frameworks[key].marked
    }

    /// Nor on the call that it has at the master.
    pub(super) fn in_flight_mut(&mut self, key: FrameworkKey) -> &mut Option<InFlightCall> {
        &mut self.frameworks[key].in_flight
    }

    /// Takes the next call that the gate owes the master in the framework's name.
    pub(super) fn start_own_call(&mut self, key: FrameworkKey) -> Option<GateCall> {
        let framework = &mut self.frameworks[key];
        let (call, declined) = framework.calls.take_next(&framework.info.roles)?;
        framework.in_flight = Some(InFlightCall::Own { declined });
        Some(call)
    }

    /// The new framework needs [`Edit::apply_rule`] before anything else.
    pub(super) fn insert(&mut self, id: &FrameworkId) -> Edit<'_> {
        let arrived = self.tick();
        let key = self.frameworks.insert_with_key(|key| Framework::new(key, id.clone(), arrived));
        self.frameworks[key].meter.unseen = Some(self.sight.before_meeting(id, self.now));
        if self.removed_since_poll.is_some() {
            self.frameworks[key].ledger.expect_snapshot();
            self.frameworks[key].meter.expect_snapshot(self.now);
        }
        self.by_id.insert(id.clone(), key);
        self.edit(key)
    }

    /// The framework must have no session and no usage left.
    pub(super) fn remove(&mut self, key: FrameworkKey) {
        let Some(mut framework) = self.frameworks.remove(key) else { return };
        self.effects.extend(framework.last_marks().map(Effect::Marked));
        self.indexes.remove(&mut framework);
        framework.members().for_each(|member| self.groups.detach(member.node()));
        self.by_id.remove(&framework.id);
        if let Some(removed) = &mut self.removed_since_poll {
            removed.insert(framework.id);
        }
    }

    /// Starts noting what a snapshot that is asked for now could be out of date about.
    pub(super) fn expect_snapshot(&mut self) {
        self.removed_since_poll = Some(BTreeSet::new());
        for framework in self.frameworks.values_mut() {
            framework.ledger.expect_snapshot();
            framework.meter.expect_snapshot(self.now);
        }
    }

    pub(super) fn forget_snapshot(&mut self) {
        self.removed_since_poll = None;
        for framework in self.frameworks.values_mut() {
            framework.ledger.forget_snapshot();
        }
    }

    /// Follow it with an edit of each framework, which may now be eligible.
    pub(super) fn note_snapshot(&mut self, lists_all_agents: bool) {
        self.has_snapshot = true;
        self.knows_all_agents |= lists_all_agents;
        self.removed_since_poll = None;
    }
}

// Changing the rest.
impl State {
    pub(super) fn advance(&mut self, now: Instant) {
        self.waste.pass(now.saturating_duration_since(self.now));
        self.now = self.now.max(now);
    }

    pub(super) fn tick(&mut self) -> Tick {
        self.last_tick.next()
    }

    /// Returns the old one. Follow it by applying each group's settings and each framework's rule.
    pub(super) fn set_policy(&mut self, policy: Policy) -> Arc<Policy> {
        self.policy_since = self.now;
        std::mem::replace(&mut self.policy, policy.into())
    }

    pub(super) fn set_mode_switch(&mut self, mode: Option<Mode>) {
        self.mode_switch = mode;
    }

    pub(super) fn set_allocator(&mut self, flags: AllocatorFlags, quotas: Vec<Quota>) {
        self.flags = flags;
        self.quotas = quotas;
    }

    pub(super) fn set_regrouping(&mut self, is_regrouping: bool) {
        self.is_regrouping = is_regrouping;
    }

    /// From now on, percentages and shares are of what the agents in service have at present.
    pub(super) fn adopt_cluster_total(&mut self) {
        self.groups.set_total(self.agents.in_service().clone());
    }

    pub(super) fn apply_group_settings(&mut self, group: NodeKey) {
        self.groups.apply_settings(group, &self.policy);
    }

    pub(super) fn set_past_factor(&mut self, node: NodeKey, factor: f64) {
        self.groups.set_past_factor(node, factor);
    }

    /// Returns the strictest that follows from the budgets down to a node.
    pub(super) fn review_budgets(&mut self, node: NodeKey) -> Option<WhenSpent> {
        self.groups.review_budgets(node, &self.history)
    }

    /// It takes effect in the next round of accounting.
    pub(super) fn history_mut(&mut self) -> &mut History {
        &mut self.history
    }

    pub(super) fn sight_mut(&mut self) -> &mut Sight {
        &mut self.sight
    }

    /// Keeps this much for a group under the limits of the groups above it.
    pub(super) fn keep_headroom_free(&mut self, group: &GroupPath, amounts: &Quantities) {
        self.groups.keep_free(group, amounts);
    }

    /// They keep their own indexes.
    pub(super) fn agents_mut(&mut self) -> &mut Agents {
        &mut self.agents
    }

    /// The offers are back at the master.
    pub(super) fn note_returned(&mut self, offers: impl IntoIterator<Item = Arc<Offer>>) {
        for offer in offers {
            self.agents.note_returned(&offer);
        }
        self.is_stirred = true;
    }

    pub(super) fn waste_mut(&mut self) -> &mut Waste {
        &mut self.waste
    }

    /// Has the next round come soon.
    pub(super) fn stir(&mut self) {
        self.is_stirred = true;
    }

    pub(super) fn settle(&mut self) {
        self.is_stirred = false;
    }
}

// Effects.
impl State {
    pub(super) fn emit(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    /// Emits an effect for the framework's session, if it has one.
    pub(super) fn tell(&mut self, key: FrameworkKey, effect: impl FnOnce(SessionId) -> Effect) {
        self.effects.extend(self.frameworks[key].session().map(effect));
    }

    pub(super) fn persist(&mut self, key: FrameworkKey, record: StateRecord) {
        self.emit(Effect::Persist(self[key].id.clone(), record));
    }

    pub(super) fn log(&mut self, key: FrameworkKey, reason: Reason, action: impl Display) {
        let framework = &self[key];
        self.emit(Effect::Decided(Decision {
            framework: framework.id.clone(),
            name: framework.info.name.clone(),
            mode: framework.rule.settings.mode,
            reason,
            action: action.to_string(),
        }));
    }

    pub(super) fn take_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }
}
