//! Ends the tasks of a group that has spent a budget with `then = "kill"`.

use std::sync::Arc;

use super::endings::may_end;
use crate::engine::preemption::losses::{Loss, LossKind};
use crate::engine::reason::Reason;
use crate::engine::state::{ChargeState, MemberId, State};
use crate::model::{GateCall, Process, Resource};
use crate::policy::WhenSpent;
use crate::util::text::counted;

/// The calls go out in the framework's name, so it needs a session. Use that is still an estimate kills nothing.
pub(crate) fn kill_over_budget(state: &mut State, id: MemberId) {
    let Some(member) = state.member(id) else { return };
    if member.session().is_none() || member.meter.is_estimating() || !may_end(state, &member) {
        return;
    }
    let mut groups = state.groups().lineage(member.node());
    let Some(spender) = groups.find(|group| group.over_budget == Some(WhenSpent::Kill)) else { return };
    let cause: Arc<str> = format!("since the {} has spent its budget", spender.title()).into();
    drop(groups);

    let grace = member.rule.settings.preempt_grace;
    let mut kills = Vec::new();
    for (process, charge) in member.ledger.charges() {
        let is_live = matches!(charge.state, ChargeState::Launching | ChargeState::Running);
        if !is_live || !member.answers_for(&charge.role) || member.losses.is_ending(process) {
            continue;
        }
        let agent = charge.agent.clone();
        let call = match process.clone() {
            Process::Task(task) => GateCall::Kill { task, agent, grace },
            Process::Executor(_, executor) => GateCall::Shutdown { executor, agent },
        };
        let loss = Loss {
            kind: LossKind::OverBudget,
            at: state.now(),
            role: charge.role.clone(),
            amounts: Resource::sum(charge.resources.iter()),
            cause: cause.clone(),
        };
        kills.push((process.clone(), loss, call));
    }
    if kills.is_empty() {
        return;
    }

    let mut edit = state.edit(id.key);
    edit.decide(Reason::Ended, format_args!("kill {}, {cause}", counted(kills.len(), "task")));
    let framework = edit.framework_mut();
    for (process, loss, call) in kills {
        framework.losses.note_kill(process, loss, Some(call.clone()), grace.unwrap_or_default());
        framework.calls.push(call);
    }
}
