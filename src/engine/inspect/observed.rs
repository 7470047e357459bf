//! By how much an observed framework's use is not what enforcing would allow.

use crate::engine::preemption::trials::SparedTask;
use crate::engine::state::{Framework, State};
use crate::model::{IndexSet, Name, Scalar};

/// A limit that is passed.
#[derive(Clone)]
pub(crate) struct Excess {
    /// Such as `group "ml"`. `None` for the framework's own limit.
    pub whose: Option<String>,
    pub resource: Name,
    pub used: Scalar,
    pub limit: Scalar,
}

pub(super) fn excesses(state: &State, framework: &Framework) -> Vec<Excess> {
    let observed = framework.members().filter(|member| !member.is_enforced());
    let keys =
        observed.flat_map(|member| state.groups().ceiling_keys(member.node())).collect::<IndexSet<_>>();
    let excesses = keys.into_iter().flat_map(|key| {
        let node = state.groups().node(key);
        let used = state.groups().used_by_twin(key) + &node.load.used;
        let passed = node.limits.iter().filter(|(name, limit)| used.get(name) > *limit);
        let own = passed.filter(|(name, _)| !framework.ledger.usage().get(name).is_zero());
        let excesses = own.map(|(name, limit)| Excess {
            whose: node.is_group().then(|| node.title()),
            resource: name.clone(),
            used: used.get(name),
            limit,
        });
        Vec::from_iter(excesses)
    });
    excesses.collect()
}

pub(super) fn spared(state: &State, framework: &Framework) -> Vec<SparedTask> {
    if framework.is_enforced() { Vec::new() } else { framework.trials.spared(state.now()).to_vec() }
}
