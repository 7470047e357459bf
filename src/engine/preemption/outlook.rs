//! Who will hold what once the launches in hand have gone through, and what each is entitled to.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;

use slotmap::SecondaryMap;

use crate::engine::share::{self, Claimant};
use crate::engine::state::{Framework, Leaving, NodeKey, State};
use crate::model::{Quantities, Quota};

/// Some frameworks whose usage counts together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    /// A group, a user or one framework.
    Node(NodeKey),
    /// Those under one of the master's quotas, by its position.
    Quota(usize),
}

/// The cluster as it looks to one framework that may be due room. It changes nothing.
pub(super) struct Outlook<'a> {
    pub state: &'a State,
    pub seeker: &'a Framework,
    /// What launches in hand wait for, and all that has been told to end, which may take longer.
    leaving: BTreeMap<Party, Quantities>,
    ending: BTreeMap<Party, Quantities>,
    under_quotas: OnceCell<Vec<Quantities>>,
    fair_shares: OnceCell<SecondaryMap<NodeKey, f64>>,
    /// About how many frameworks and tasks have been looked at.
    effort: Cell<u32>,
}

impl<'a> Outlook<'a> {
    pub(super) fn new(state: &'a State, seeker: &'a Framework) -> Self {
        let (mut leaving, mut ending) = (BTreeMap::new(), BTreeMap::new());
        let mut effort = 1;
        let mut add = |sums: &mut BTreeMap<Party, Quantities>, owner: &Framework, amounts: &Quantities| {
            effort += 1;
            parties_of(state, owner).for_each(|party| *sums.entry(party).or_default() += amounts);
        };
        for framework in state.in_preemption() {
            let victims = framework.trials.launches().iter().flat_map(|launch| &launch.victims);
            for victim in victims.filter(|victim| is_running(state, victim)) {
                add(&mut leaving, &state[victim.owner], &victim.amounts);
            }
            framework.losses.ending().for_each(|loss| add(&mut ending, framework, &loss.amounts));
        }
        let (under_quotas, fair_shares) = Default::default();
        Self { state, seeker, leaving, ending, under_quotas, fair_shares, effort: effort.into() }
    }

    pub(super) fn spend(&self, effort: usize) {
        self.effort.set(self.effort.get().saturating_add(effort as u32));
    }

    pub(super) fn effort(&self) -> u32 {
        self.effort.get()
    }

    /// From the root down to the seeker.
    pub(super) fn path(&self) -> &'a [NodeKey] {
        self.state.groups().path(self.seeker.node())
    }

    pub(super) fn held(&self, party: Party) -> Quantities {
        self.held_without(party, &self.leaving)
    }

    /// The least that it may be left with by the kills so far.
    pub(super) fn surely_held(&self, party: Party) -> Quantities {
        self.held_without(party, &self.ending)
    }

    fn held_without(&self, party: Party, gone: &BTreeMap<Party, Quantities>) -> Quantities {
        let held = match party {
            Party::Node(key) => {
                let load = &self.state.groups().node(key).load;
                load.used.clone() + &load.promised
            }
            Party::Quota(position) => {
                self.under_quotas.get_or_init(|| self.sum_under_quotas())[position].clone()
            }
        };
        gone.get(&party).into_iter().fold(held, |held, gone| held - gone)
    }

    /// What the node is due of each resource, were it its dominant one, if the seeker wants more.
    pub(super) fn fair_share(&self, key: NodeKey) -> Quantities {
        self.state.groups().total().scaled(self.fair_fraction(key))
    }

    pub(super) fn fair_fraction(&self, key: NodeKey) -> f64 {
        self.fair_shares.get_or_init(|| self.divide()).get(key).copied().unwrap_or_default()
    }

    /// A framework with several roles counts in full toward each, since the ledger does not tell them apart.
    fn sum_under_quotas(&self) -> Vec<Quantities> {
        self.spend(self.state.framework_count());
        let sum = |quota| {
            let members = self.state.frameworks().filter(|framework| is_under(framework, quota));
            members.fold(Quantities::default(), |sum, one| sum + one.ledger.usage() + &one.trials.promised())
        };
        self.state.quotas().iter().map(sum).collect()
    }

    fn divide(&self) -> SecondaryMap<NodeKey, f64> {
        let (groups, root) = (self.state.groups(), self.path()[0]);
        let (keys, total) = (groups.below(root), groups.total());
        self.spend(keys.len());
        let places: SecondaryMap<NodeKey, usize> = keys.iter().copied().zip(0..).collect();
        let mut in_use = 0.0;
        let claimants = keys.iter().map(|key| {
            let (node, held) = (groups.node(*key), self.held(Party::Node(*key)));
            let framework = node.framework.map(|key| &self.state[key]);
            let share = framework.map_or(0.0, |_| share::dominant(&held, total));
            let wants_more = framework.is_some_and(|one| {
                one.key == self.seeker.key || one.wants_more() && self.state.exclusion(one).is_none()
            });
            in_use += share;
            Claimant {
                parent: groups.path(*key).iter().nth_back(1).and_then(|parent| places.get(*parent)).copied(),
                weight: node.weight,
                guarantee: share::dominant(&node.guarantees, total),
                cap: share::cap(&node.limits, &held, total).unwrap_or(f64::INFINITY),
                demand: if wants_more { 1.0 } else { share },
            }
        });
        let claimants = claimants.collect();
        // Observed and enforced frameworks share apart. Shares of different resources can add up to more than the whole.
        let other_side = share::dominant(&(groups.used() - &groups.node(root).load.used), total);
        keys.into_iter().zip(share::divide(claimants, (1.0 - other_side).max(in_use))).collect()
    }
}

pub(super) fn parties_of<'a>(state: &'a State, framework: &'a Framework) -> impl Iterator<Item = Party> {
    let quotas = state.quotas().iter().enumerate().filter(|(_, quota)| is_under(framework, quota));
    let nodes = state.groups().ceiling_keys(framework.node()).map(Party::Node);
    nodes.chain(quotas.map(|(position, _)| Party::Quota(position)))
}

pub(super) fn is_running(state: &State, victim: &Leaving) -> bool {
    state.agents().get(&victim.agent).is_some_and(|agent| agent.occupants().contains_key(&victim.started))
}

fn is_under(framework: &Framework, quota: &Quota) -> bool {
    framework.info.roles.iter().any(|role| role.inherits(&quota.role))
}
