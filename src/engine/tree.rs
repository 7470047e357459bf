//! The tree of groups with frameworks as its leaves: limits above each, and who comes first.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use slotmap::SlotMap;

use super::{Key, SCAN, Tick, relist};
use crate::model::{Name, Quantities, Scalar};
use crate::policy::{GroupPath, Policy};

/// The master's default `min_allocatable_resources`.
const LEAST_CPUS: Scalar = Scalar::from_thousandths(10);

slotmap::new_key_type! {
    pub(super) struct NodeKey;
}

/// What a framework adds to every node above it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Load {
    pub used: Quantities,
    /// What it could add to `used` by accepting all that it was shown.
    pub shown: Quantities,
    /// What it is likely to add.
    pub expected: Quantities,
    /// Headroom that is being gathered for it.
    pub kept: Quantities,
    pub eligible: usize,
    pub hungry: usize,
    pub admitted: usize,
}

impl Load {
    fn exchange(&mut self, old: &Self, new: &Self) {
        let amounts = [
            (&mut self.used, &old.used, &new.used),
            (&mut self.shown, &old.shown, &new.shown),
            (&mut self.expected, &old.expected, &new.expected),
            (&mut self.kept, &old.kept, &new.kept),
        ];
        for (sum, old, new) in amounts {
            *sum -= old;
            *sum += new;
        }
        self.eligible = self.eligible + new.eligible - old.eligible;
        self.hungry = self.hungry + new.hungry - old.hungry;
        self.admitted = self.admitted + new.admitted - old.admitted;
    }
}

#[derive(Default)]
pub(super) struct Node {
    /// `None` for a group.
    framework: Option<Key>,
    side: Side,
    pub group: GroupPath,
    /// From the root down to this node.
    path: Vec<NodeKey>,
    children: usize,
    pub limits: Quantities,
    pub guarantees: Quantities,
    pub weight: f64,
    pub max_frameworks: Option<usize>,
    pub load: Load,
    /// The limits less what is used and shown, kept because every claim asks for it.
    headroom: Quantities,
    /// When something was last launched in it.
    pub served: Tick,
    /// Children with a hungry framework, roughly the best claim first.
    hungry: BTreeSet<(Standing, NodeKey)>,
    standing: Option<Standing>,
    is_out_of_rank: bool,
}

/// The part of a guarantee that is met, the weighted share, and the last launch. The fractions are
/// not negative, so their bits sort as they do.
type Standing = (u64, u64, Tick);

impl Node {
    pub(super) fn is_group(&self) -> bool {
        self.framework.is_none()
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.max_frameworks.is_some_and(|most| self.load.admitted > most)
    }

    pub(super) fn headroom(&self) -> Quantities {
        self.headroom.clone()
    }

    fn update_headroom(&mut self) {
        self.headroom = self.limits.clone() - &self.load.used - &self.load.shown;
    }

    /// The headroom less what is kept for frameworks other than the one with `own` load.
    pub(super) fn headroom_for(&self, own: &Load) -> Quantities {
        if self.load.kept.is_zero() {
            self.headroom()
        } else {
            self.headroom() - &(self.load.kept.clone() - &own.kept)
        }
    }

    /// How much of its guarantee `held` meets, going by the resources in `wanted`. `None` once it
    /// is met in any of them, or a guarantee of much memory would be one of unlimited cpus.
    pub(super) fn unmet_guarantee(&self, held: &Quantities, wanted: &Quantities) -> Option<f64> {
        let relevant =
            self.guarantees.iter().filter(|(name, amount)| !amount.is_zero() && !wanted.get(name).is_zero());
        let met = relevant.map(|(name, amount)| held.get(name).fraction_of(amount)).reduce(f64::max)?;
        (met < 1.0).then_some(met)
    }
}

/// Whether no task can start within a bound.
pub(super) fn is_exhausted(bound: &Quantities) -> bool {
    let lacks = |name: Name, least: Scalar| bound.bound(&name).is_some_and(|left| left < least);
    lacks(Name::Cpus, LEAST_CPUS) || lacks(Name::Mem, Scalar::ONE) || lacks(Name::Tasks, Scalar::ONE)
}

/// Observed and bypassing frameworks have a tree of their own, which only says what would happen.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    #[default]
    Shared,
    Outside,
}

pub(super) struct Tree {
    nodes: SlotMap<NodeKey, Node>,
    groups: BTreeMap<(Side, GroupPath), NodeKey>,
    root: NodeKey,
    outside: NodeKey,
    /// Kept until the next change, since one input may steer a thousand agents.
    hungry: OnceCell<Vec<Key>>,
    total: Quantities,
}

impl Default for Tree {
    fn default() -> Self {
        let mut nodes = SlotMap::default();
        let mut root =
            || nodes.insert_with_key(|key| Node { path: vec![key], weight: 1.0, ..Node::default() });
        Self {
            root: root(),
            outside: root(),
            nodes,
            groups: BTreeMap::new(),
            hungry: OnceCell::new(),
            total: Quantities::default(),
        }
    }
}

impl Tree {
    /// Follow it with [`Self::retune`] for each group, and by attaching each framework anew.
    pub(super) fn set_total(&mut self, total: Quantities) {
        self.total = total;
    }

    pub(super) fn group_keys(&self) -> Vec<NodeKey> {
        self.groups.values().copied().collect()
    }

    /// Gives a group, if it still exists, the settings that the policy has for it.
    pub(super) fn retune(&mut self, group: NodeKey, policy: &Policy) {
        let Some(node) = self.nodes.get_mut(group) else { return };
        let settings = policy.group(&node.group);
        (node.limits, node.guarantees) =
            (settings.limits.resolve(&self.total), settings.guarantees.resolve(&self.total));
        (node.weight, node.max_frameworks) =
            (settings.weight, Some(settings.max_frameworks).filter(|most| *most < usize::MAX));
        node.update_headroom();
        self.hungry.take();
    }

    pub(super) fn total(&self) -> &Quantities {
        &self.total
    }

    /// The cluster less what is used beyond the gate's control.
    pub(super) fn shareable(&self) -> Quantities {
        self.total.clone() - &self.nodes[self.outside].load.used
    }

    pub(super) fn node(&self, key: NodeKey) -> &Node {
        &self.nodes[key]
    }

    pub(super) fn group(&self, path: &GroupPath) -> Option<&Node> {
        self.groups.get(&(Side::Shared, path.clone())).map(|key| &self.nodes[*key])
    }

    /// What all frameworks use and are shown, under the gate's control or not.
    pub(super) fn loads(&self) -> [&Load; 2] {
        [self.root, self.outside].map(|key| &self.nodes[key].load)
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &Node> {
        self.groups.iter().filter(|((side, _), _)| *side == Side::Shared).map(|(_, key)| &self.nodes[*key])
    }

    /// The keys from the root down to a node.
    pub(super) fn path(&self, key: NodeKey) -> &[NodeKey] {
        &self.nodes[key].path
    }

    /// The nodes from the root down to a node.
    pub(super) fn lineage(&self, key: NodeKey) -> impl DoubleEndedIterator<Item = &Node> {
        self.path(key).iter().map(|key| &self.nodes[*key])
    }

    pub(super) fn attach(
        &mut self,
        framework: Key,
        parent: NodeKey,
        limits: Quantities,
        weight: f64,
    ) -> NodeKey {
        self.insert(
            parent,
            Node { framework: Some(framework), headroom: limits.clone(), limits, weight, ..Node::default() },
        )
    }

    /// Removes a framework, and the groups that this leaves empty.
    pub(super) fn detach(&mut self, leaf: NodeKey) {
        if !self.nodes.contains_key(leaf) {
            return;
        }
        self.set_load(leaf, Load::default());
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
        if self.nodes[leaf].load == load && !std::mem::take(&mut self.nodes[leaf].is_out_of_rank) {
            return;
        }
        self.hungry.take();
        let old = self.nodes[leaf].load.clone();
        for depth in (0..self.path(leaf).len()).rev() {
            let key = self.path(leaf)[depth];
            self.nodes[key].load.exchange(&old, &load);
            self.nodes[key].update_headroom();
            if let Some(parent) = depth.checked_sub(1).map(|above| self.path(leaf)[above]) {
                let (mut listed, standing) = (self.nodes[key].standing, self.standing(key));
                relist(&mut self.nodes[parent].hungry, key, &mut listed, standing);
                self.nodes[key].standing = listed;
            }
        }
    }

    /// Takes an offer out of the headroom at once. The order of claims waits for [`Self::set_load`].
    pub(super) fn add_shown(&mut self, leaf: NodeKey, cost: &Quantities, expected: &Quantities) {
        self.nodes[leaf].is_out_of_rank = true;
        for depth in 0..self.path(leaf).len() {
            let key = self.path(leaf)[depth];
            let node = &mut self.nodes[key];
            node.load.shown += cost;
            node.load.expected += expected;
            node.headroom -= cost;
        }
    }

    pub(super) fn serve(&mut self, leaf: NodeKey, at: Tick) {
        for key in self.path(leaf).to_vec() {
            self.nodes[key].served = self.nodes[key].served.max(at);
        }
    }

    /// The bound on what a framework may still be shown.
    pub(super) fn headroom(&self, leaf: NodeKey) -> Quantities {
        let mut headroom = Quantities::default();
        for node in self.lineage(leaf).filter(|node| !node.limits.is_unbounded()) {
            match node.load.kept.is_zero() {
                true => headroom.tighten(&node.headroom),
                false => headroom.tighten(&node.headroom_for(&self.nodes[leaf].load)),
            }
        }
        headroom
    }

    pub(super) fn is_limited(&self, leaf: NodeKey) -> bool {
        self.lineage(leaf).any(|node| !node.limits.is_unbounded() || node.max_frameworks.is_some())
    }

    /// Whether every group above a framework has room for one more.
    pub(super) fn has_vacancy(&self, leaf: NodeKey) -> bool {
        self.lineage(leaf).all(|node| node.max_frameworks.is_none_or(|most| node.load.admitted < most))
    }

    /// Some hungry frameworks, roughly the best claim first.
    pub(super) fn hungry(&self) -> &[Key] {
        self.hungry.get_or_init(|| {
            let mut found = Vec::new();
            self.collect_hungry(self.root, SCAN, &mut found);
            found
        })
    }

    /// Splits `quota` among the children, so that one large group does not hide the others.
    fn collect_hungry(&self, key: NodeKey, quota: usize, found: &mut Vec<Key>) {
        let node = &self.nodes[key];
        found.extend(node.framework);
        let each = (quota / node.hungry.len().max(1)).max(quota / 4).max(1);
        let end = found.len() + quota;
        for (_, child) in node.hungry.iter().take(SCAN) {
            if found.len() < end && !is_exhausted(&self.nodes[*child].headroom) {
                self.collect_hungry(*child, each, found);
            }
        }
    }

    fn standing(&self, key: NodeKey) -> Option<Standing> {
        let node = Some(&self.nodes[key]).filter(|node| node.load.hungry > 0)?;
        let held = node.load.used.clone() + &node.load.expected;
        let own = node.unmet_guarantee(&held, &node.guarantees).unwrap_or(1.0).to_bits();
        let guarantee = node.hungry.first().map_or(own, |((below, ..), _)| own.min(*below));
        Some((guarantee, (held.dominant_fraction(&self.total) / node.weight).to_bits(), node.served))
    }

    pub(super) fn ensure_group(&mut self, side: Side, path: &GroupPath, policy: &Policy) -> NodeKey {
        let Some(above) = path.parent() else {
            return if side == Side::Shared { self.root } else { self.outside };
        };
        if let Some(key) = self.groups.get(&(side, path.clone())) {
            return *key;
        }
        let parent = self.ensure_group(side, &above, policy);
        let key = self.insert(parent, Node { side, group: path.clone(), ..Node::default() });
        self.retune(key, policy);
        self.groups.insert((side, path.clone()), key);
        key
    }

    fn insert(&mut self, parent: NodeKey, node: Node) -> NodeKey {
        self.nodes[parent].children += 1;
        let above = self.path(parent).to_vec();
        self.nodes.insert_with_key(|key| Node { path: [above, vec![key]].concat(), ..node })
    }
}
