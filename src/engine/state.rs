//! All that the engine knows, with the indexes over it.
//!
//! Anyone may read it. A framework changes only through [`State::edit`], which keeps the indexes true. Each feature
//! has its own part of a [`Framework`], in a file of its own folder that imports no state.

mod access;
mod agent;
mod agents;
pub(super) mod by_role;
mod edit;
mod effects;
mod framework;
mod groups;
mod holding;
mod holdings;
mod indexes;
#[cfg(test)]
mod invariants;
pub(super) mod ledger;
mod lookup;
mod member;
mod memberships;
mod node;
mod pools;
pub(super) mod recent;
mod regroup;
mod turnover;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Index;
use std::sync::Arc;
use std::time::Instant;

use slotmap::SlotMap;

pub(super) use agent::Kind;
pub(super) use agent::{Agent, Meant, Occupant};
pub(super) use agents::Agents;
pub(super) use edit::Edit;
pub(super) use framework::Framework;
pub(super) use groups::GroupTree;
pub(super) use holdings::Holdings;
pub(super) use indexes::List;
pub(super) use ledger::{Certainty, Charge, ChargeState, Ledger};
pub(super) use member::Member;
pub(super) use memberships::MemberId;
pub(crate) use node::{Node, NodeKey, is_exhausted};
pub(super) use turnover::{End, Turnover};

use super::accounting::blind_spots::BlindSpots;
use super::accounting::meter::Meter;
use super::accounting::past_use::PastUse;
use super::ids::{FrameworkKey, SessionId, Tick};
use super::output::Effect;
use super::steering::waste::Waste;
use super::tuning::Tuning;
use crate::model::{AllocatorFlags, FrameworkId, Mode, Offer, Quantities, Quota};
use crate::policy::{GroupPath, Policy, WhenSpent};
use framework::Listing;
use indexes::Indexes;

pub(crate) struct State {
    now: Instant,
    last_tick: Tick,
    /// In microseconds since 1970. A newcomer comes after this, whatever the clock says.
    last_arrival: i64,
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
    /// The frameworks with an open edit, of which the indexes may not have heard yet.
    under_edit: Vec<FrameworkKey>,
    groups: GroupTree,
    agents: Agents,
    past_use: PastUse,
    blind_spots: BlindSpots,
    turnover: Turnover,
    waste: Waste,
    /// Whether anything has changed since the last pouring began.
    wants_round: bool,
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
        self.past_use.calendar.time_at(self.now)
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

    pub(super) fn wants_round(&self) -> bool {
        self.wants_round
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

    pub(super) fn groups(&self) -> &GroupTree {
        &self.groups
    }

    pub(super) fn agents(&self) -> &Agents {
        &self.agents
    }

    pub(super) fn past_use(&self) -> &PastUse {
        &self.past_use
    }

    pub(super) fn blind_spots(&self) -> &BlindSpots {
        &self.blind_spots
    }
}

// Changing frameworks.
impl State {
    pub(super) fn new(policy: Policy, tuning: Tuning, now: Instant) -> Self {
        Self {
            now,
            last_tick: Tick::default(),
            last_arrival: 0,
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
            under_edit: Vec::new(),
            groups: GroupTree::default(),
            agents: Agents::default(),
            past_use: PastUse::new(now),
            blind_spots: BlindSpots::default(),
            turnover: Turnover::default(),
            waste: Waste::new(&tuning),
            wants_round: false,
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

    /// The new framework needs [`Edit::apply_rule`] before anything else.
    pub(super) fn insert(&mut self, id: &FrameworkId) -> Edit<'_> {
        let arrived = self.tick();
        let meter = Meter::new(self.blind_spots.before_meeting(id, self.now));
        let key = self.frameworks.insert_with_key(|key| Framework::new(key, id.clone(), arrived, meter));
        self.by_id.insert(id.clone(), key);
        let mut edit = self.edit(key);
        if edit.removed_since_poll.is_some() {
            edit.expect_snapshot();
        }
        edit
    }

    /// The framework must have no session and no usage left.
    pub(super) fn remove(&mut self, key: FrameworkKey) {
        let Some(framework) = self.frameworks.remove(key) else { return };
        self.effects.extend(framework.last_marks().map(Effect::Marked));
        self.indexes.relist(key, &framework.listing, &Listing::default());
        framework.members().for_each(|member| self.groups.detach(member.node()));
        self.by_id.remove(&framework.id);
        if let Some(removed) = &mut self.removed_since_poll {
            removed.insert(framework.id);
        }
    }

    /// Starts noting what a snapshot that is asked for now could be out of date about.
    pub(super) fn note_snapshot_requested(&mut self) {
        self.removed_since_poll = Some(BTreeSet::new());
        for key in self.keys() {
            self.edit(key).expect_snapshot();
        }
    }

    pub(super) fn note_snapshot_failed(&mut self) {
        self.removed_since_poll = None;
        for key in self.keys() {
            self.edit(key).forget_snapshot();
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
        self.groups.review_budgets(node, &self.past_use)
    }

    /// It takes effect in the next round of accounting.
    pub(super) fn past_use_mut(&mut self) -> &mut PastUse {
        &mut self.past_use
    }

    pub(super) fn blind_spots_mut(&mut self) -> &mut BlindSpots {
        &mut self.blind_spots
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
        self.wants_round = true;
    }

    pub(super) fn waste_mut(&mut self) -> &mut Waste {
        &mut self.waste
    }

    /// Has the next round come soon.
    pub(super) fn request_round(&mut self) {
        self.wants_round = true;
    }

    pub(super) fn clear_round_request(&mut self) {
        self.wants_round = false;
    }
}
