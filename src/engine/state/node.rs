//! A group, a user or a framework in the tree: its limits, and the load on them.

use std::time::{Duration, Instant};

use super::recent::RecentPeak;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::tuning::LEAST_CPUS;
use crate::model::{Name, Quantities, Scalar};
use crate::policy::{Budget, GroupPath, GroupSettings, Order, WhenSpent};

slotmap::new_key_type! {
    pub(crate) struct NodeKey;
}

/// What a framework adds to every node above it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Load {
    pub used: Quantities,
    /// What it could add to `used` by accepting all that it was shown.
    pub shown: Quantities,
    /// What its launches in hand will add.
    pub promised: Quantities,
    /// Headroom that is being gathered for it.
    pub earmarked: Quantities,
    pub eligible: usize,
    pub with_demand: usize,
    pub claiming: usize,
    pub admitted: usize,
    pub with_priority: usize,
}

impl Load {
    /// What it would use if all that is shown were accepted.
    pub(crate) fn drawn(&self) -> Quantities {
        self.used.clone() + &self.shown
    }

    pub(super) fn exchange(&mut self, old: &Self, new: &Self) {
        let amounts = [
            (&mut self.used, &old.used, &new.used),
            (&mut self.shown, &old.shown, &new.shown),
            (&mut self.promised, &old.promised, &new.promised),
            (&mut self.earmarked, &old.earmarked, &new.earmarked),
        ];
        for (sum, old, new) in amounts {
            *sum -= old;
            *sum += new;
        }
        self.eligible = self.eligible + new.eligible - old.eligible;
        self.with_demand = self.with_demand + new.with_demand - old.with_demand;
        self.claiming = self.claiming + new.claiming - old.claiming;
        self.admitted = self.admitted + new.admitted - old.admitted;
        self.with_priority = self.with_priority + new.with_priority - old.with_priority;
    }
}

/// What `keep_free` keeps under a group's limits.
#[derive(Clone, Default)]
pub(super) struct KeptFree {
    pub(super) own: Quantities,
    /// For the groups below it.
    pub(super) below: Quantities,
}

#[derive(Default)]
pub(crate) struct Node {
    /// `None` for a group or a user.
    pub framework: Option<FrameworkKey>,
    /// Set for a user that has limits.
    pub user: Option<String>,
    /// For a framework, the node of its user.
    pub(super) user_node: Option<NodeKey>,
    /// For a framework in several groups, the node beside the tree that has its own limits.
    pub(super) whole_node: Option<NodeKey>,
    pub(super) side: Side,
    pub group: GroupPath,
    /// From the root down to this node.
    pub(super) path: Vec<NodeKey>,
    pub(super) children: usize,
    pub limits: Quantities,
    pub guarantees: Quantities,
    pub stated_weight: f64,
    /// The same, lowered for past use.
    pub weight: f64,
    pub order: Order,
    pub budget: Option<Budget>,
    pub over_budget: Option<WhenSpent>,
    pub max_frameworks: Option<usize>,
    /// How long a group may stay under its guarantee, and under its fair share.
    pub preempt_after: Option<Duration>,
    pub share_preempt_after: Option<Duration>,
    pub(super) kept_free: KeptFree,
    pub load: Load,
    /// What it used just before tasks ended, if it has limits. Only `explain` reads it.
    pub peak_use: RecentPeak,
    /// The limits less what is used, shown and promised, kept because every claim asks for it.
    pub(super) headroom: Quantities,
    /// When something was last launched in it.
    pub last_launch: Tick,
    /// When a task last ended in it, if it has limits.
    pub last_end: Option<Instant>,
}

impl Node {
    pub(crate) fn is_group(&self) -> bool {
        self.framework.is_none()
    }

    /// Whether it only has limits, and is never ranked.
    pub(crate) fn is_beside_tree(&self) -> bool {
        self.path.len() == 1 && (self.user.is_some() || self.framework.is_some())
    }

    /// Such as `group "a/b"`, for what is not a framework.
    pub(crate) fn title(&self) -> String {
        self.user
            .as_ref()
            .map_or_else(|| format!("group \"{}\"", self.group), |user| format!("user {user:?}"))
    }

    pub(crate) fn past_factor(&self) -> f64 {
        if self.stated_weight > 0.0 { self.weight / self.stated_weight } else { 1.0 }
    }

    pub(crate) fn is_overfull(&self) -> bool {
        self.max_frameworks.is_some_and(|most| self.load.admitted > most)
    }

    pub(crate) fn headroom(&self) -> Quantities {
        self.headroom.clone()
    }

    pub(super) fn set_limits(&mut self, settings: &GroupSettings, total: &Quantities) {
        self.limits = settings.limits.resolve(total);
        self.max_frameworks = Some(settings.max_frameworks).filter(|most| *most < usize::MAX);
        self.update_headroom();
    }

    pub(super) fn update_headroom(&mut self) {
        self.headroom = self.limits.clone() - &self.load.used - &self.load.shown - &self.load.promised;
    }

    /// The headroom less what is earmarked for frameworks other than the one with `own` load.
    pub(crate) fn headroom_for(&self, own: &Load) -> Quantities {
        if self.load.earmarked.is_zero() {
            self.headroom()
        } else {
            self.headroom() - &(self.load.earmarked.clone() - &own.earmarked)
        }
    }
}

/// Whether no task can start within a bound.
pub(crate) fn is_exhausted(bound: &Quantities) -> bool {
    lacks_more_than_memory(bound) || bound.bound(&Name::Mem).is_some_and(|left| left < Scalar::ONE)
}

/// Whether not even a task on a running executor can.
pub(super) fn lacks_more_than_memory(bound: &Quantities) -> bool {
    let lacks = |name: Name, least: Scalar| bound.bound(&name).is_some_and(|left| left < least);
    lacks(Name::Cpus, LEAST_CPUS) || lacks(Name::Tasks, Scalar::ONE)
}

/// Observed and bypassing frameworks have a tree of their own, which only says what would happen.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side {
    #[default]
    Managed,
    Unmanaged,
}
