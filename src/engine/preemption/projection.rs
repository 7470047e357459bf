//! Who will hold what once the launches in hand have gone through, and what each is entitled to.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::slice;

use crate::engine::quotas::held_under;
use crate::engine::shares::{Division, Portions};
use crate::engine::state::{Framework, List, Member, NodeKey, State};
use crate::model::{Name, Quantities, Role};

/// Pouring one framework's fair share takes about as long as looking at so many tasks.
const DIVISION_EFFORT: usize = 20;

/// Some frameworks whose usage counts together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    /// A group, a user or one framework.
    Node(NodeKey),
    /// Those under one of the master's quotas, by its position.
    Quota(usize),
    /// All of them. What is reserved counts as held, since the master cannot meet a guarantee from it.
    Cluster,
}

/// The cluster as it looks to one framework that may be due room. It changes nothing.
pub(super) struct Projection<'a> {
    pub state: &'a State,
    pub preemptor: Member<'a>,
    /// What launches in hand wait for, and all that has been told to end, which may take longer.
    leaving: BTreeMap<Party, Quantities>,
    ending: BTreeMap<Party, Quantities>,
    under_quotas: OnceCell<Vec<Quantities>>,
    fair_shares: OnceCell<Portions>,
    unwanted: RefCell<BTreeMap<NodeKey, Quantities>>,
    /// About how many frameworks and tasks have been looked at.
    effort: Cell<u32>,
}

impl<'a> Projection<'a> {
    pub(super) fn new(state: &'a State, preemptor: Member<'a>) -> Self {
        let mut leaving = BTreeMap::new();
        let mut ending = BTreeMap::new();
        let mut effort = 1;
        let mut add =
            |sums: &mut BTreeMap<Party, Quantities>, owner: &Framework, role: &Role, amounts: &Quantities| {
                effort += 1;
                for party in parties_of(state, owner.member_in(role), slice::from_ref(role)) {
                    *sums.entry(party).or_default() += amounts;
                }
            };
        for framework in state.listed(List::InPreemption) {
            let victims = framework.trials.launches().iter().flat_map(|launch| &launch.victims);
            for victim in victims.filter(|victim| state.is_running(victim)) {
                add(&mut leaving, &state[victim.owner], &victim.role, &victim.amounts);
            }
            for loss in framework.losses.ending() {
                add(&mut ending, framework, &loss.role, &loss.amounts);
            }
        }
        Self {
            state,
            preemptor,
            leaving,
            ending,
            under_quotas: OnceCell::new(),
            fair_shares: OnceCell::new(),
            unwanted: RefCell::default(),
            effort: effort.into(),
        }
    }

    /// Takes the [fair shares](division_for) from a pouring that was done beforehand, in steps.
    pub(super) fn with_fair_shares(self, division: Division) -> Self {
        let portions = self.spend_on(division).finish();
        Self { fair_shares: portions.into(), ..self }
    }

    pub(super) fn spend(&self, effort: usize) {
        self.effort.set(self.effort.get().saturating_add(effort as u32));
    }

    pub(super) fn effort(&self) -> u32 {
        self.effort.get()
    }

    /// From the root down to the preemptor.
    pub(super) fn path(&self) -> &'a [NodeKey] {
        self.state.groups().path(self.preemptor.node())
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
            Party::Cluster => self.not_free(),
        };
        gone.get(&party).into_iter().fold(held, |held, gone| held - gone)
    }

    /// What the node is due of each resource, were it its dominant one, if the preemptor wants more.
    pub(super) fn fair_share(&self, key: NodeKey) -> Quantities {
        let portion = self.portion(key);
        self.state.groups().total().scaled(self.share_of(&portion)).max(&portion)
    }

    pub(super) fn is_under_fair_share(&self, key: NodeKey) -> bool {
        self.share_of(&self.held(Party::Node(key))) < self.share_of(&self.portion(key))
    }

    /// What nobody outside the node wants, if those in it keep to what they have.
    pub(super) fn unwanted_outside(&self, key: NodeKey) -> Quantities {
        let Self { state, preemptor, .. } = *self;
        let wants_more = |one: Member<'_>| {
            let is_outside = !state.groups().path(one.node()).contains(&key);
            is_outside && (one.id() == preemptor.id() || one.wants_more() && state.exclusion(one).is_none())
        };
        let mut known = self.unwanted.borrow_mut();
        known
            .entry(key)
            .or_insert_with(|| self.spend_on(division_beside(state, preemptor, wants_more)).unwanted())
            .clone()
    }

    fn not_free(&self) -> Quantities {
        let state = self.state;
        self.spend(state.agents().size());
        let anyone = Role::from(Role::DEFAULT);
        let mut held = state.groups().total().clone();
        for (_, agent) in state.agents().window(0, usize::MAX).filter(|(_, agent)| agent.is_active()) {
            held -= &agent.unused().usable_by(&anyone);
        }
        state.listed(List::InPreemption).fold(held, |held, framework| held + &framework.trials.promised())
    }

    /// Only the resources that the preemptor's task needs count.
    fn share_of(&self, amounts: &Quantities) -> f64 {
        let need = self.preemptor.need().unwrap_or_default();
        let counts = |name: &Name| matches!(name, Name::Cpus | Name::Mem) || !need.get(name).is_zero();
        let total = self.state.groups().total();
        let parts = amounts.iter().filter(|(name, _)| counts(name));
        parts.map(|(name, amount)| amount.fraction_of(total.get(name))).fold(0.0, f64::max)
    }

    fn portion(&self, key: NodeKey) -> Quantities {
        let divide = || self.spend_on(division_for(self.state, self.preemptor)).finish();
        self.fair_shares.get_or_init(divide).get(key).cloned().unwrap_or_default()
    }

    fn sum_under_quotas(&self) -> Vec<Quantities> {
        self.spend(self.state.framework_count());
        self.state.quotas().iter().map(|quota| held_under(self.state, quota)).collect()
    }

    fn spend_on(&self, division: Division) -> Division {
        self.spend(DIVISION_EFFORT * division.size());
        division
    }
}

/// The fair shares, if the preemptor wants more.
pub(super) fn division_for(state: &State, preemptor: Member<'_>) -> Division {
    let wants_more =
        |one: Member<'_>| one.id() == preemptor.id() || one.wants_more() && state.exclusion(one).is_none();
    division_beside(state, preemptor, wants_more)
}

/// Observed and enforced frameworks share apart.
fn division_beside(
    state: &State,
    preemptor: Member<'_>,
    wants_more: impl Fn(Member<'_>) -> bool,
) -> Division {
    Division::new(state, |one| one.is_enforced() == preemptor.is_enforced(), wants_more)
}

/// Those that count what the framework holds in these roles.
pub(super) fn parties_of<'a>(
    state: &'a State,
    framework: Member<'a>,
    roles: &'a [Role],
) -> impl Iterator<Item = Party> {
    let quotas = state.quotas().iter().enumerate();
    let quotas = quotas.filter(|(_, quota)| roles.iter().any(|role| quota.covers(role)));
    let nodes = state.groups().ceiling_keys(framework.node()).map(Party::Node);
    nodes.chain(quotas.map(|(position, _)| Party::Quota(position))).chain([Party::Cluster])
}
