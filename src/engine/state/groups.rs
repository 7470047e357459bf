//! The tree of groups with frameworks as its leaves, and the limits above each.

use std::collections::BTreeMap;
use std::time::Instant;

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::node::{KeptFree, Load, Node, NodeKey, Side};
use crate::engine::accounting::past_use::PastUse;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::model::Quantities;
use crate::policy::units::NEVER;
use crate::policy::{GroupPath, Policy, WhenSpent};

pub(crate) struct GroupTree {
    nodes: SlotMap<NodeKey, Node>,
    groups: BTreeMap<(Side, GroupPath), NodeKey>,
    users: BTreeMap<(Side, String), NodeKey>,
    root: NodeKey,
    unmanaged_root: NodeKey,
    total: Quantities,
    /// Also for groups that have no node at present.
    kept_free: BTreeMap<GroupPath, KeptFree>,
}

impl Default for GroupTree {
    fn default() -> Self {
        let mut nodes = SlotMap::default();
        let mut root =
            || nodes.insert_with_key(|key| Node { path: vec![key], weight: 1.0, ..Node::default() });
        Self {
            root: root(),
            unmanaged_root: root(),
            nodes,
            groups: BTreeMap::new(),
            users: BTreeMap::new(),
            total: Quantities::default(),
            kept_free: BTreeMap::new(),
        }
    }
}

impl GroupTree {
    /// Follow it with [`Self::apply_settings`] for each group, and by attaching each framework anew.
    pub(super) fn set_total(&mut self, total: Quantities) {
        self.total = total;
    }

    pub(crate) fn group_keys(&self) -> Vec<NodeKey> {
        self.groups.values().copied().collect()
    }

    /// Those of groups and frameworks alike.
    pub(crate) fn managed_keys(&self) -> Vec<NodeKey> {
        self.nodes.iter().filter(|(_, node)| node.path[0] == self.root).map(|(key, _)| key).collect()
    }

    pub(crate) fn unmanaged_keys(&self) -> Vec<NodeKey> {
        self.below(self.unmanaged_root)
    }

    pub(super) fn set_past_factor(&mut self, key: NodeKey, factor: f64) {
        if let Some(node) = self.nodes.get_mut(key) {
            node.weight = node.stated_weight * factor;
        }
    }

    /// Notes which groups down to a node have spent their budgets, and returns the strictest that follows.
    pub(super) fn review_budgets(&mut self, lowest: NodeKey, past_use: &PastUse) -> Option<WhenSpent> {
        for key in self.path(lowest).to_vec() {
            let node = &mut self.nodes[key];
            node.over_budget = node.budget.as_ref().and_then(|budget| past_use.verdict(&node.group, budget));
        }
        self.lineage(lowest).filter_map(|node| node.over_budget).max()
    }

    /// Gives a group, if it still exists, the settings that the policy has for it.
    pub(super) fn apply_settings(&mut self, group: NodeKey, policy: &Policy) {
        let Some(node) = self.nodes.get_mut(group) else { return };
        let settings = policy.group(&node.group);
        node.set_limits(&settings, &self.total);
        node.guarantees = settings.guarantees.resolve(&self.total);
        let past_factor = if policy.sharing.half_life.is_some() { node.past_factor() } else { 1.0 };
        node.stated_weight = settings.weight;
        node.weight = settings.weight * past_factor;
        node.order = settings.order;
        node.budget = settings.budget;
        node.kept_free = self.kept_free.get(&node.group).cloned().unwrap_or_default();
        node.preempt_after = Some(settings.preempt_after).filter(|after| *after < NEVER);
        node.share_preempt_after = Some(settings.share_preempt_after).filter(|after| *after < NEVER);
    }

    pub(crate) fn total(&self) -> &Quantities {
        &self.total
    }

    /// The cluster less what is used beyond the gate's control.
    pub(crate) fn shareable(&self) -> Quantities {
        self.total.clone() - &self.nodes[self.unmanaged_root].load.used
    }

    pub(crate) fn node(&self, key: NodeKey) -> &Node {
        &self.nodes[key]
    }

    /// `None` if it has been removed.
    pub(crate) fn get(&self, key: NodeKey) -> Option<&Node> {
        self.nodes.get(key)
    }

    /// All nodes below a root, parents first.
    pub(crate) fn below(&self, root: NodeKey) -> Vec<NodeKey> {
        let is_below = |node: &Node| node.path.len() > 1 && node.path[0] == root;
        let mut keys =
            Vec::from_iter(self.nodes.iter().filter(|(_, node)| is_below(node)).map(|(key, _)| key));
        keys.sort_by_key(|key| self.path(*key).len());
        keys
    }

    pub(crate) fn group(&self, path: &GroupPath) -> Option<&Node> {
        self.groups.get(&(Side::Managed, path.clone())).map(|key| &self.nodes[*key])
    }

    /// What all frameworks use, under the gate's control or not.
    pub(crate) fn used(&self) -> Quantities {
        self.nodes[self.root].load.used.clone() + &self.nodes[self.unmanaged_root].load.used
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &Node> {
        self.groups.iter().filter(|((side, _), _)| *side == Side::Managed).map(|(_, key)| &self.nodes[*key])
    }

    /// The keys from the root down to a node.
    pub(crate) fn path(&self, key: NodeKey) -> &[NodeKey] {
        &self.nodes[key].path
    }

    pub(crate) fn parent_of(&self, key: NodeKey) -> Option<NodeKey> {
        self.path(key).iter().nth_back(1).copied()
    }

    /// The root, for a framework in no group.
    pub(crate) fn group_of(&self, leaf: NodeKey) -> &Node {
        &self.nodes[self.parent_of(leaf).unwrap_or(self.root)]
    }

    /// The node of the same group or user on the other side.
    pub(crate) fn twin_of(&self, key: NodeKey) -> Option<NodeKey> {
        let node = &self.nodes[key];
        if !node.is_group() || self.nodes[self.unmanaged_root].children == 0 {
            return None;
        }
        let other = if node.side == Side::Managed { Side::Unmanaged } else { Side::Managed };
        match &node.user {
            Some(user) => self.users.get(&(other, user.clone())).copied(),
            None => self.groups.get(&(other, node.group.clone())).copied(),
        }
    }

    /// What the same group or user uses on the other side.
    pub(crate) fn used_by_twin(&self, key: NodeKey) -> Quantities {
        self.twin_of(key).map(|twin| self.nodes[twin].load.used.clone()).unwrap_or_default()
    }

    /// The nodes from the root down to a node.
    pub(crate) fn lineage(&self, key: NodeKey) -> impl DoubleEndedIterator<Item = &Node> {
        self.path(key).iter().map(|key| &self.nodes[*key])
    }

    /// The keys of all whose limits hold for a framework: its user, its path, and its own.
    pub(crate) fn ceiling_keys(&self, leaf: NodeKey) -> impl DoubleEndedIterator<Item = NodeKey> {
        let Node { user_node, path, whole_node, .. } = &self.nodes[leaf];
        user_node.iter().chain(path).chain(whole_node).copied()
    }

    pub(crate) fn ceilings(&self, leaf: NodeKey) -> impl DoubleEndedIterator<Item = &Node> {
        self.ceiling_keys(leaf).map(|key| &self.nodes[key])
    }

    pub(crate) fn user_of(&self, leaf: NodeKey) -> Option<&Node> {
        self.nodes[leaf].user_node.map(|key| &self.nodes[key])
    }

    pub(crate) fn has_overfull(&self) -> bool {
        self.nodes.values().any(Node::is_overfull)
    }

    /// Puts a framework that has no load yet under its user's limits, as the policy now has them.
    pub(super) fn attach_to_user(&mut self, leaf: NodeKey, side: Side, user: &str, policy: &Policy) {
        let Some(settings) = policy.user(user) else { return };
        let key = *self.users.entry((side, user.into())).or_insert_with(|| {
            self.nodes.insert_with_key(|key| Node {
                side,
                user: Some(user.into()),
                path: vec![key],
                ..Node::default()
            })
        });
        let node = &mut self.nodes[key];
        node.children += 1;
        node.set_limits(&settings, &self.total);
        self.nodes[leaf].user_node = Some(key);
    }

    /// Gives a framework a leaf in each of these groups.
    pub(super) fn attach(
        &mut self,
        framework: FrameworkKey,
        parents: &[NodeKey],
        limits: &Quantities,
        weight: f64,
    ) -> Vec<NodeKey> {
        let leaf = || Node { framework: Some(framework), weight, stated_weight: weight, ..Node::default() };
        let limited = Node { limits: limits.clone(), headroom: limits.clone(), ..leaf() };
        if let [parent] = parents {
            return vec![self.insert(*parent, limited)];
        }
        let whole =
            self.nodes.insert_with_key(|key| Node { path: vec![key], children: parents.len(), ..limited });
        parents
            .iter()
            .map(|parent| self.insert(*parent, Node { whole_node: Some(whole), ..leaf() }))
            .collect()
    }

    /// Removes a framework, and the groups that this leaves empty.
    pub(super) fn detach(&mut self, leaf: NodeKey) {
        if !self.nodes.contains_key(leaf) {
            return;
        }
        self.set_load(leaf, Load::default());
        for key in [self.nodes[leaf].user_node, self.nodes[leaf].whole_node].into_iter().flatten() {
            self.nodes[key].children -= 1;
            if self.nodes[key].children == 0
                && let Some(Node { side, user: Some(user), .. }) = self.nodes.remove(key)
            {
                self.users.remove(&(side, user));
            }
        }
        for pair in self.path(leaf).to_vec().windows(2).rev() {
            if self.nodes[pair[1]].children > 0 {
                break;
            }
            if let Some(group) = self.nodes.remove(pair[1]).filter(Node::is_group) {
                self.groups.remove(&(group.side, group.group));
            }
            self.nodes[pair[0]].children -= 1;
        }
    }

    pub(super) fn set_load(&mut self, leaf: NodeKey, load: Load) {
        if self.nodes[leaf].load == load {
            return;
        }
        let old = self.nodes[leaf].load.clone();
        for key in SmallVec::<[_; 12]>::from_iter(self.ceiling_keys(leaf)) {
            self.nodes[key].load.exchange(&old, &load);
            self.nodes[key].update_headroom();
        }
    }

    /// Takes an offer out of the headroom at once.
    pub(super) fn add_shown(&mut self, leaf: NodeKey, cost: &Quantities) {
        for key in SmallVec::<[_; 12]>::from_iter(self.ceiling_keys(leaf)) {
            let node = &mut self.nodes[key];
            node.load.shown += cost;
            node.headroom -= cost;
        }
    }

    pub(super) fn note_launch(&mut self, leaf: NodeKey, at: Tick) {
        for key in self.path(leaf).to_vec() {
            self.nodes[key].last_launch = self.nodes[key].last_launch.max(at);
        }
    }

    pub(super) fn note_peak_use(&mut self, leaf: NodeKey, now: Instant) {
        for key in SmallVec::<[_; 12]>::from_iter(self.ceiling_keys(leaf)) {
            let node = &mut self.nodes[key];
            if !node.limits.is_unbounded() {
                node.peak_use.note(&node.load.used, now);
                node.last_end = Some(now);
            }
        }
    }

    /// The bound on what a framework may still be shown.
    pub(crate) fn headroom(&self, leaf: NodeKey) -> Quantities {
        let mut headroom = self.headroom_in_groups(leaf);
        if let Some(user) = self.user_of(leaf) {
            headroom.tighten(&user.headroom_for(&self.nodes[leaf].load));
        }
        headroom
    }

    /// The same once the offers that others under its limits hold have been declined.
    pub(crate) fn lasting_headroom(&self, leaf: NodeKey) -> Quantities {
        let own = &self.nodes[leaf].load;
        let mut headroom = Quantities::default();
        for key in self.ceiling_keys(leaf).filter(|key| !self.nodes[*key].limits.is_unbounded()) {
            let Node { limits, load, .. } = &self.nodes[key];
            headroom.tighten(
                &(limits.clone() - &load.used - &load.promised - &own.shown - &self.kept_within(key, leaf)),
            );
        }
        headroom
    }

    /// Whether every limit leaves room for `need`, earmarks aside. This is far quicker to see than its headroom.
    pub(crate) fn has_room_for(&self, leaf: NodeKey, need: &Quantities) -> bool {
        self.ceilings(leaf).all(|node| need.is_within(&node.headroom))
    }

    /// Its headroom, leaving its user aside.
    pub(crate) fn headroom_in_groups(&self, leaf: NodeKey) -> Quantities {
        let mut headroom = Quantities::default();
        let own_and_groups = self.path(leaf).iter().chain(&self.nodes[leaf].whole_node);
        for key in own_and_groups.filter(|key| !self.nodes[**key].limits.is_unbounded()) {
            let node = &self.nodes[*key];
            match node.load.earmarked.is_zero() && node.kept_free.below.is_zero() {
                true => headroom.tighten(&node.headroom),
                false => headroom
                    .tighten(&(node.headroom_for(&self.nodes[leaf].load) - &self.kept_within(*key, leaf))),
            }
        }
        headroom
    }

    /// What a framework must leave of the limits of a group above it, for the groups there that it is not in.
    pub(crate) fn kept_within(&self, group: NodeKey, leaf: NodeKey) -> Quantities {
        let own = self.lineage(leaf).skip(self.path(group).len());
        own.fold(self.nodes[group].kept_free.below.clone(), |kept, node| kept - &node.kept_free.own)
    }

    pub(super) fn keep_free(&mut self, path: &GroupPath, amounts: &Quantities) {
        let before = self.kept_free.get(path).map(|kept| kept.own.clone()).unwrap_or_default();
        if before == *amounts {
            return;
        }
        for group in path.lineage() {
            let mut kept = self.kept_free.remove(&group).unwrap_or_default();
            let sum = if group == *path { &mut kept.own } else { &mut kept.below };
            *sum = sum.clone() - &before + amounts;
            for side in [Side::Managed, Side::Unmanaged] {
                if let Some(key) = self.groups.get(&(side, group.clone())) {
                    self.nodes[*key].kept_free = kept.clone();
                }
            }
            if !kept.own.is_zero() || !kept.below.is_zero() {
                self.kept_free.insert(group, kept);
            }
        }
    }

    pub(crate) fn is_limited(&self, leaf: NodeKey) -> bool {
        self.ceilings(leaf).any(|node| !node.limits.is_unbounded() || node.max_frameworks.is_some())
    }

    /// The nearest group above a framework, or its user, that has no room for one more.
    pub(crate) fn full_ceiling(&self, leaf: NodeKey) -> Option<NodeKey> {
        let is_full = |node: &Node| node.max_frameworks.is_some_and(|most| node.load.admitted >= most);
        self.ceiling_keys(leaf).rfind(|key| is_full(&self.nodes[*key]))
    }

    pub(crate) fn has_vacancy(&self, leaf: NodeKey) -> bool {
        self.full_ceiling(leaf).is_none()
    }

    pub(super) fn ensure_group(&mut self, side: Side, path: &GroupPath, policy: &Policy) -> NodeKey {
        let Some(above) = path.parent() else {
            return if side == Side::Managed { self.root } else { self.unmanaged_root };
        };
        if let Some(key) = self.groups.get(&(side, path.clone())) {
            return *key;
        }
        let parent = self.ensure_group(side, &above, policy);
        let key = self.insert(parent, Node { side, group: path.clone(), ..Node::default() });
        self.apply_settings(key, policy);
        self.groups.insert((side, path.clone()), key);
        key
    }

    #[cfg(test)]
    pub(super) fn check_invariants(&self) {
        let mut sums = slotmap::SecondaryMap::<NodeKey, Load>::new();
        for (own, leaf) in self.nodes.iter().filter(|(_, node)| !node.is_group() && !node.is_beside_tree()) {
            for key in self.ceiling_keys(own) {
                sums.entry(key).unwrap().or_default().exchange(&Load::default(), &leaf.load);
            }
        }
        let is_same = |one: &Quantities, other: &Quantities| one.contains(other) && other.contains(one);
        for (key, node) in &self.nodes {
            let kept_up = &node.load;
            let sum = sums.get(key).cloned().unwrap_or_default();
            assert!(is_same(&kept_up.used, &sum.used) && is_same(&kept_up.shown, &sum.shown));
            assert!(is_same(&kept_up.earmarked, &sum.earmarked));
            let counts = |load: &Load| (load.eligible, load.with_demand, load.claiming, load.admitted);
            assert_eq!(counts(kept_up), counts(&sum));
            assert_eq!(node.headroom, node.limits.clone() - &sum.used - &sum.shown - &sum.promised);
        }
    }

    fn insert(&mut self, parent: NodeKey, node: Node) -> NodeKey {
        self.nodes[parent].children += 1;
        let above = self.path(parent).to_vec();
        self.nodes.insert_with_key(|key| Node { path: [above, vec![key]].concat(), ..node })
    }
}
