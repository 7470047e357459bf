//! Kills tasks of preemptible frameworks for a group that stays under its guarantee.
//!
//! Each round makes room for one task on one agent, and the next waits until the group has
//! launched something. A group that only seemed to want more therefore costs one round.

mod plan;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::ids::Tick;
use super::reason::Reason;
use super::state::{Agent, Framework, Purpose, State};
use super::steering::{self, Steering};
use super::tuning::{KILL_TIMEOUT, PREEMPTION_INTERVAL};
use crate::model::{GateCall, Process};
use crate::policy::GroupPath;
use crate::policy::units::NEVER;
use plan::{Plan, Victim};

#[derive(Default)]
pub(super) struct Preemptor {
    shortfalls: BTreeMap<GroupPath, Shortfall>,
}

/// A group's time under its guarantee.
#[derive(Default)]
struct Shortfall {
    since: Option<Instant>,
    last_round: Option<(Instant, Tick)>,
}

impl Preemptor {
    pub(super) fn run(&mut self, state: &mut State, steering: &Steering) {
        if !state.policy().may_preempt() {
            return;
        }
        let groups = state.groups().groups();
        let short =
            groups.filter(|group| group.unmet_guarantee(&group.load.used, &group.guarantees).is_some());
        let short: BTreeSet<GroupPath> = short.map(|group| group.group.clone()).collect();
        self.shortfalls.retain(|path, _| short.contains(path));
        for path in short {
            if let Some(plan) = self.plan_if_due(state, steering, &path) {
                self.apply(state, &path, plan);
            }
        }
    }

    fn plan_if_due(&mut self, state: &State, steering: &Steering, path: &GroupPath) -> Option<Plan> {
        let (now, after) = (state.now(), state.policy().group(path).preempt_after);
        let group = state.groups().group(path).filter(|_| after < NEVER)?;
        let seeker = seeker_in(state, path);
        let shortfall = self.shortfalls.entry(path.clone()).or_default();
        shortfall.since = seeker.map(|_| shortfall.since.unwrap_or(now));
        let is_due = shortfall.since.is_some_and(|since| since + after <= now)
            && shortfall
                .last_round
                .is_none_or(|(at, tick)| at + PREEMPTION_INTERVAL <= now && tick < group.last_launch);
        let seeker = seeker
            .filter(|seeker| is_due && !steering.fairness(state).fits_anywhere(seeker, Agent::unused))?;
        plan::plan(state, seeker, group)
    }

    fn apply(&mut self, state: &mut State, group: &GroupPath, plan: Plan) {
        for Victim { owner, process, amounts, .. } in plan.victims {
            let (what, call) = match process {
                Process::Task(task) => {
                    (format!("kill task {task}"), GateCall::Kill { task, agent: plan.agent.clone() })
                }
                Process::Executor(agent, executor) => {
                    (format!("shut down idle executor {executor}"), GateCall::Shutdown { executor, agent })
                }
            };
            let mut edit = state.edit(owner);
            edit.framework_mut().calls.push(call);
            edit.decide(
                Reason::Preempted,
                format_args!("{what} ({amounts}) for the guarantee of \"{group}\""),
            );
        }
        self.shortfalls.entry(group.clone()).or_default().last_round = Some((state.now(), state.tick()));
        let mut edit = state.edit(plan.seeker);
        edit.framework_mut().demand.activate();
        steering::earmark(&mut edit, &plan.agent, plan.role, plan.need, KILL_TIMEOUT, Purpose::Preempted);
    }
}

/// The member with demand that has waited longest.
fn seeker_in<'a>(state: &'a State, group: &GroupPath) -> Option<&'a Framework> {
    let members = state.indexes().round_robin.iter().map(|(_, key)| &state[*key]).filter(|framework| {
        framework.rule.group.is_within(group)
            && framework.may_want_room()
            && framework.has_room_in(&state.headroom(framework))
    });
    members.min_by_key(|framework| framework.demand.last_launch)
}
