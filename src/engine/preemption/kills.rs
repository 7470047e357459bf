//! Tells victims to end, and goes on telling them.

use std::sync::Arc;
use std::time::Duration;

use super::losses::{Loss, LossKind};
use super::victims::{Casualty, Victim};
use crate::engine::demand::Event;
use crate::engine::reason::Reason;
use crate::engine::state::Edit;
use crate::model::{GateCall, Name, Process, Quantities, Scalar};
use crate::policy::WhenSpent;
use crate::util::text::counted;

/// A task that has outlived its KILL and `preempt_grace` by this long counts as running again.
const LONGEST_KILL: Duration = Duration::from_secs(300);

/// `is_oversize` says that its owner could spare only a part of it.
pub(super) fn kill(edit: &mut Edit<'_>, victim: &Victim, is_oversize: bool, cause: &Arc<str>) {
    let now = edit.now();
    for member in &victim.members {
        end(edit, member, !victim.rank.is_task, cause);
    }
    if is_oversize {
        let cpus = victim.amounts.get(&Name::Cpus);
        edit.framework_mut().demand.observe(Event::CutDown { cpus }, now);
    }
}

/// Sends again the calls that may have been lost, and gives up on victims that outlive them all.
pub(super) fn repeat(edit: &mut Edit<'_>) {
    let now = edit.now();
    let framework = edit.framework_mut();
    let may_preempt = framework.rule.settings.preemptible;
    let is_over_budget = framework.members().any(|member| member.over_budget() == Some(WhenSpent::Kill));
    let longest = LONGEST_KILL + framework.rule.settings.preempt_grace.unwrap_or_default();
    let hopeless = framework.losses.give_up(|loss| loss.at + longest <= now);
    for (kind, call) in framework.losses.take_repeats(now) {
        let still_holds = if kind == LossKind::Preempted { may_preempt } else { is_over_budget };
        if still_holds && framework.is_enforced() && framework.session().is_some() {
            framework.calls.push(call);
        }
    }
    if hopeless > 0 {
        let tasks = counted(hopeless, "task");
        edit.decide(Reason::PreemptionFailed, format_args!("give up on {tasks} that outlived every KILL"));
    }
}

fn end(edit: &mut Edit<'_>, member: &Casualty, is_idle: bool, cause: &Arc<str>) {
    let agent = member.agent.clone();
    let grace = edit.framework().rule.settings.preempt_grace;
    let order = match member.process.clone() {
        Process::Executor(..) if member.ends_with_tasks && !is_idle => None,
        Process::Executor(_, executor) => {
            let what = format!("shut down {}executor {executor}", if is_idle { "idle " } else { "" });
            Some((what, GateCall::Shutdown { executor, agent }))
        }
        Process::Task(task) => Some((format!("kill task {task}"), GateCall::Kill { task, agent, grace })),
    };
    let loss = Loss {
        kind: LossKind::Preempted,
        at: edit.now(),
        role: member.role.clone(),
        amounts: member.amounts.clone(),
        cause: cause.clone(),
    };
    let owner = edit.framework_mut();
    let call = order.as_ref().map(|(_, call)| call.clone());
    owner.losses.note_kill(member.process.clone(), loss, call, grace.unwrap_or_default());
    let Some((what, call)) = order else { return };
    owner.calls.push(call);
    let amounts = member.amounts.within(&Quantities::of(Name::Tasks, Scalar::ZERO));
    edit.decide(Reason::Preempted, format_args!("{what} ({amounts}) {cause}"));
}
