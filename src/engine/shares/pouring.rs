//! The order in which room is given out: guarantees, then weighted dominant resource fairness down the tree, and
//! within a group its priorities and its order.
//!
//! It knows nothing of agents. Its user asks whose turn it is, and either gives that one something or retires it.

mod leads;
mod pools;
mod shapes;

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use slotmap::SecondaryMap;
use smallvec::SmallVec;

use super::measure::{self, Fraction};
use crate::engine::ids::Tick;
use crate::engine::jobs::order::Precedence;
use crate::engine::state::{Member, NodeKey, State};
use crate::model::{IndexMap, Quantities};
pub(super) use leads::Leads;

/// The position of a framework, a group, a user or one of the master's quotas.
pub(super) type VesselId = usize;

const ROOT: VesselId = 0;

pub(super) struct Pouring {
    vessels: Vec<Vessel>,
    by_node: SecondaryMap<NodeKey, VesselId>,
    /// By the vessel of a group, the one that its frameworks share if they may differ in their precedence.
    pools: IndexMap<VesselId, VesselId>,
    total: Quantities,
}

#[derive(Default)]
struct Vessel {
    node: Option<NodeKey>,
    parent: VesselId,
    weight: f64,
    held: Quantities,
    /// The part of that which is still being gathered.
    gathering: Quantities,
    /// It is ranked as if it had this much more share.
    handicap: f64,
    longest_lead: Quantities,
    guarantees: Quantities,
    is_over_budget: bool,
    precedence: Precedence,
    /// Set for a framework in a pool that has all it wants: the share that this is.
    settled_share: Option<f64>,
    last_launch: Tick,
    /// The children that still take part, with the sum of their weights.
    line: BinaryHeap<Reverse<(Rank, VesselId)>>,
    weight_in_line: f64,
    /// A framework's part of the whole when the pouring began. A user or a quota has the sum of those in line.
    first_part: f64,
    /// These are set for a framework alone. It counts toward its user and its role's quotas beside its groups.
    task: Quantities,
    beside: SmallVec<[VesselId; 2]>,
    ceilings: Vec<(VesselId, Quantities)>,
}

/// Among siblings, the lower comes first. The fields are compared in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    class: Class,
    holding: Holding,
}

/// What comes before any question of shares.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    is_over_budget: bool,
    /// The least that is met of its own guarantee and those below it.
    guarantee_met: Fraction,
    precedence: Precedence,
}

/// Whoever holds nothing comes first, so that a large task is not starved by its own size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holding {
    Nothing { last_launch: Tick },
    WeightedShare(Fraction),
}

impl Pouring {
    /// Shares are of `total`.
    pub(super) fn new(state: &State, total: Quantities) -> Self {
        let quotas = state.quotas().iter();
        let quotas = quotas.map(|quota| Vessel { guarantees: quota.guarantees.clone(), ..Vessel::default() });
        Self {
            vessels: [Vessel::default()].into_iter().chain(quotas).collect(),
            by_node: SecondaryMap::new(),
            pools: IndexMap::default(),
            total,
        }
    }

    /// Adds a framework that holds nothing yet, with all that is above it.
    pub(super) fn add(&mut self, state: &State, framework: Member<'_>, wants_more: bool) -> VesselId {
        let groups = state.groups();
        let mut leaf = ROOT;
        for key in &groups.path(framework.node())[1..] {
            leaf = match *key == framework.node() && state.is_in_ordered_group(framework) {
                true => self.add_to_pool(state, framework, leaf, wants_more),
                false => self.vessel_for(state, *key, leaf),
            };
        }
        let mut beside = SmallVec::new();
        let mut ceilings = Vec::new();
        for key in groups.ceiling_keys(framework.node()) {
            let node = groups.node(key);
            if node.is_beside_tree() {
                beside.push(self.vessel_for(state, key, ROOT));
            }
            if !node.limits.is_unbounded() {
                ceilings.push((
                    self.by_node[key],
                    node.limits.clone() - &groups.kept_within(key, framework.node()),
                ));
            }
        }
        for (quota, id) in state.quotas().iter().zip(ROOT + 1..) {
            if framework.roles().iter().all(|role| quota.covers(role)) {
                beside.push(id);
                ceilings.push((id, quota.limits.clone()));
            }
        }
        self.vessels[leaf].beside = beside;
        self.vessels[leaf].ceilings = ceilings;
        leaf
    }

    pub(super) fn limit(&mut self, leaf: VesselId, most: Quantities) {
        self.vessels[leaf].ceilings.push((leaf, most));
    }

    /// Counts `amounts` as the framework's. Once it is in line, use [`Self::give`].
    pub(super) fn count(&mut self, leaf: VesselId, amounts: &Quantities) {
        for id in self.counted_in(leaf) {
            self.vessels[id].held += amounts;
        }
    }

    /// Ranks the framework as if it held `amounts` too.
    pub(super) fn handicap(&mut self, leaf: VesselId, amounts: &Quantities) {
        for id in self.lineage(leaf) {
            self.vessels[id].handicap += measure::dominant(amounts, &self.total);
        }
    }

    /// So much of what the framework is given is room that has yet to be gathered.
    pub(super) fn note_gathering(&mut self, leaf: VesselId, amounts: &Quantities) {
        for id in self.lineage(leaf) {
            self.vessels[id].gathering += amounts;
        }
    }

    pub(super) fn release(&mut self, leaf: VesselId, amounts: &Quantities) {
        for id in self.counted_in(leaf) {
            self.vessels[id].held -= amounts;
        }
    }

    /// Puts frameworks in line, each with the task that it is ranked by.
    pub(super) fn line_up(&mut self, claimants: impl Iterator<Item = (VesselId, Quantities)>) {
        for (leaf, task) in claimants {
            self.vessels[leaf].task = task;
        }
        // A parent comes before its children, so this ranks each after all that is below it.
        for id in (1..self.vessels.len()).rev() {
            if !self.vessels[id].task.is_zero() || !self.vessels[id].line.is_empty() {
                self.enter(id);
            }
        }
        for leaf in 1..self.vessels.len() {
            if !self.vessels[leaf].task.is_zero() {
                self.vessels[leaf].first_part = self.part_in(leaf, ROOT);
                self.add_first_part(leaf, 1.0);
            }
        }
    }

    fn add_first_part(&mut self, leaf: VesselId, sign: f64) {
        for id in self.vessels[leaf].beside.clone() {
            self.vessels[id].first_part += sign * self.vessels[leaf].first_part;
        }
    }

    /// The framework whose turn it is.
    pub(super) fn first(&self) -> Option<VesselId> {
        Some(self.first_below(ROOT)).filter(|leaf| *leaf != ROOT)
    }

    /// Gives `amounts` to the [first](Self::first).
    pub(super) fn give(&mut self, leaf: VesselId, amounts: &Quantities) {
        self.count(leaf, amounts);
        self.leave(leaf);
        self.enter(leaf);
        self.rank_above(leaf);
    }

    /// Takes the [first](Self::first) out of line.
    pub(super) fn retire(&mut self, leaf: VesselId) {
        self.add_first_part(leaf, -1.0);
        self.leave(leaf);
        self.rank_above(leaf);
    }

    pub(super) fn held(&self, id: VesselId) -> &Quantities {
        &self.vessels[id].held
    }

    pub(super) fn vessel_of(&self, node: NodeKey) -> Option<VesselId> {
        self.by_node.get(node).copied()
    }

    /// What each group and framework holds.
    pub(super) fn holdings(&self) -> SecondaryMap<NodeKey, Quantities> {
        self.by_node.iter().map(|(key, id)| (key, self.vessels[*id].held.clone())).collect()
    }

    /// The bound on what the framework may still be given.
    pub(super) fn headroom(&self, leaf: VesselId) -> Quantities {
        let mut headroom = Quantities::default();
        for (id, most) in &self.vessels[leaf].ceilings {
            headroom.tighten(&(most.clone() - &self.vessels[*id].held));
        }
        headroom
    }

    /// The group or user whose limit alone keeps `amounts` from the framework, if others could make way under it.
    pub(super) fn shared_limit(&self, leaf: VesselId, amounts: &Quantities) -> Option<NodeKey> {
        let mut shared = None;
        for (id, most) in &self.vessels[leaf].ceilings {
            if !amounts.is_within(&(most.clone() - &self.vessels[leaf].held)) {
                return None;
            }
            if !amounts.is_within(&(most.clone() - &self.vessels[*id].held)) {
                shared = Some(self.vessels[*id].node?);
            }
        }
        shared
    }

    /// The most that the framework can be given of `room` at once, with no risk that others come short by it. That is
    /// half its part of each thing that it shares with others in line, and all of what it has to itself.
    pub(super) fn safe_batch(&self, leaf: VesselId, room: &Quantities) -> Quantities {
        let part_of = |id: VesselId, amounts: Quantities| match self.part_in(leaf, id) {
            1.0.. if id != ROOT => amounts,
            part => amounts.scaled(part / 2.0),
        };
        let mut batch = part_of(ROOT, room.clone());
        for (id, most) in &self.vessels[leaf].ceilings {
            batch = batch.within(&part_of(*id, most.clone() - &self.vessels[*id].held));
        }
        for id in self.counted_in(leaf) {
            let vessel = &self.vessels[id];
            if vessel.unmet_guarantee(&self.vessels[leaf].task).is_some() {
                let unmet = vessel.guarantees.clone() - &vessel.held;
                batch = batch.within(&unmet.scaled(self.part_in(leaf, id) / 2.0));
            }
        }
        batch
    }

    /// The framework's part of what is poured into a vessel that it counts in, by the weights of those in line.
    fn part_in(&self, leaf: VesselId, id: VesselId) -> f64 {
        if self.vessels[leaf].beside.contains(&id) {
            return self.vessels[leaf].first_part / self.vessels[id].first_part;
        }
        let below = self.lineage(leaf).into_iter().take_while(|below| *below != id);
        let parts = below.map(|below| {
            let Vessel { parent, weight, .. } = self.vessels[below];
            weight / self.vessels[parent].weight_in_line
        });
        parts.product()
    }

    /// Whether the first framework comes before the second.
    pub(super) fn precedes(&self, leaf: VesselId, other: VesselId, task: &Quantities) -> bool {
        let Some((own, theirs)) = self.branches(leaf, other) else { return false };
        self.rank_of(&own, task, 0.0) < self.rank_of(&theirs, self.task_or(other, task), 0.0)
    }

    /// How many of `task` the framework can add before it has as much as `other`, where their paths part. It is
    /// negative if the framework is ahead.
    pub(super) fn tasks_behind(&self, leaf: VesselId, other: VesselId, task: &Quantities) -> f64 {
        let Some((own, theirs)) = self.branches(leaf, other) else { return 0.0 };
        let share = |rank: Rank| match rank.holding {
            Holding::Nothing { .. } => 0.0,
            Holding::WeightedShare(share) => share.into(),
        };
        let own_rank = self.rank_of(&own, task, 0.0);
        let their_rank = self.rank_of(&theirs, self.task_or(other, task), 0.0);
        match own_rank.class.cmp(&their_rank.class) {
            Ordering::Less => f64::INFINITY,
            Ordering::Greater => f64::NEG_INFINITY,
            Ordering::Equal => {
                let weight = own.last().map_or(1.0, |top| self.vessels[*top].weight);
                (share(their_rank) - share(own_rank)) * weight / measure::dominant(task, &self.total)
            }
        }
    }

    fn task_or<'a>(&'a self, leaf: VesselId, otherwise: &'a Quantities) -> &'a Quantities {
        Some(&self.vessels[leaf].task).filter(|task| !task.is_zero()).unwrap_or(otherwise)
    }

    /// The paths up from two frameworks, to just below where they meet.
    fn branches(&self, one: VesselId, other: VesselId) -> Option<(Path, Path)> {
        let mut one = self.lineage(one);
        let mut other = self.lineage(other);
        while one.last()? == other.last()? {
            one.pop();
            other.pop();
        }
        Some((one, other))
    }

    /// The rank of the top of `branch`, after `tasks` more of `task`.
    fn rank_of(&self, branch: &[VesselId], task: &Quantities, tasks: f64) -> Rank {
        let on_branch = || branch.iter().map(|id| &self.vessels[*id]);
        let quotas = self.vessels[branch[0]].beside.iter().map(|id| &self.vessels[*id]);
        let unmet = on_branch().chain(quotas).filter_map(|vessel| vessel.unmet_guarantee(task));
        let top = &self.vessels[branch[branch.len() - 1]];
        Rank {
            class: Class {
                is_over_budget: on_branch().any(|vessel| vessel.is_over_budget),
                guarantee_met: unmet.fold(1.0, f64::min).into(),
                precedence: top.precedence,
            },
            holding: match measure::in_resources_of(task, tasks, &top.held, &self.total) {
                Some(share) => Holding::WeightedShare(((share + top.handicap) / top.weight).into()),
                None => Holding::Nothing { last_launch: top.last_launch },
            },
        }
    }

    /// Ranks a vessel halfway through the next task below it, which rounds shares to the nearest whole task.
    fn enter(&mut self, id: VesselId) {
        let leaf = self.first_below(id);
        let mut branch = self.lineage(leaf);
        while branch.last().is_some_and(|top| *top != id) {
            branch.pop();
        }
        let rank = self.rank_of(&branch, &self.vessels[leaf].task, 0.5);
        let Vessel { parent, weight, .. } = self.vessels[id];
        self.vessels[parent].line.push(Reverse((rank, id)));
        self.vessels[parent].weight_in_line += weight;
    }

    /// The vessel must be the first of its siblings.
    fn leave(&mut self, id: VesselId) {
        let Vessel { parent, weight, .. } = self.vessels[id];
        self.vessels[parent].line.pop();
        self.vessels[parent].weight_in_line -= weight;
    }

    fn rank_above(&mut self, leaf: VesselId) {
        for id in self.lineage(leaf).into_iter().skip(1) {
            self.leave(id);
            if !self.vessels[id].line.is_empty() {
                self.enter(id);
            }
        }
    }

    fn first_below(&self, mut id: VesselId) -> VesselId {
        while let Some(Reverse((_, child))) = self.vessels[id].line.peek() {
            id = *child;
        }
        id
    }

    /// From a vessel up, without the root.
    fn lineage(&self, id: VesselId) -> Path {
        let upwards = std::iter::successors(Some(id), |id| Some(self.vessels[*id].parent));
        upwards.take_while(|id| *id != ROOT).collect()
    }

    fn counted_in(&self, leaf: VesselId) -> Path {
        let mut ids = self.lineage(leaf);
        ids.extend_from_slice(&self.vessels[leaf].beside);
        ids
    }

    /// A group has one vessel for its enforced and its observed frameworks.
    fn vessel_for(&mut self, state: &State, key: NodeKey, parent: VesselId) -> VesselId {
        if let Some(id) = self.vessel_of(key) {
            return id;
        }
        let twin = state.groups().twin_of(key).and_then(|twin| self.vessel_of(twin));
        let id = twin.unwrap_or_else(|| {
            let node = state.groups().node(key);
            self.vessels.push(Vessel {
                node: Some(key),
                parent,
                weight: node.weight,
                guarantees: node.guarantees.clone(),
                is_over_budget: node.over_budget.is_some(),
                last_launch: node.last_launch,
                ..Vessel::default()
            });
            self.vessels.len() - 1
        });
        self.by_node.insert(key, id);
        id
    }
}

type Path = SmallVec<[VesselId; 6]>;

impl Vessel {
    fn unmet_guarantee(&self, task: &Quantities) -> Option<f64> {
        measure::unmet_guarantee(&self.guarantees, &self.held, task)
    }
}
