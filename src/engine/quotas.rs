//! What roles lack of their quotas' guarantees. The master keeps that much free, and offers it to no other role.

use super::state::{Member, State};
use crate::model::{Quantities, Quota};

/// Each guarantee that is not met, with what it lacks. `held` says what counts toward the quota at a position.
pub(super) fn unmet_guarantees(
    state: &State,
    held: impl Fn(usize, &Quota) -> Quantities,
) -> Vec<(&Quota, Quantities)> {
    let quotas = state.quotas();
    let outermost = quotas.iter().enumerate().filter(|(_, quota)| quota.is_outermost_guarantee(quotas));
    let lacks = outermost.map(|(position, quota)| (quota, quota.guarantees.clone() - &held(position, quota)));
    lacks.filter(|(_, unmet)| !unmet.is_zero()).collect()
}

/// What is kept free for roles in which nobody wants more.
pub(super) fn held_back_by_master(state: &State, wants_more: impl Fn(Member<'_>) -> bool) -> Quantities {
    let is_wanted = |quota| state.members().filter(|member| member.is_under(quota)).any(&wants_more);
    let unmet = unmet_guarantees(state, |_, quota| held_under(state, quota));
    let unwanted = unmet.into_iter().filter(|(quota, _)| !is_wanted(quota));
    unwanted.fold(Quantities::default(), |sum, (_, unmet)| sum + &unmet)
}

/// What is used in the quota's roles, and what launches in hand will add there.
pub(super) fn held_under(state: &State, quota: &Quota) -> Quantities {
    let parts = state.frameworks().flat_map(|framework| {
        let launches = framework.trials.launches().iter();
        let promised = launches.map(|launch| (&launch.trial.role, &launch.need.amounts));
        framework.ledger.by_role().iter().chain(promised)
    });
    let covered = parts.filter(|(role, _)| quota.covers(role));
    covered.fold(Quantities::default(), |sum, (_, amounts)| sum + amounts)
}
