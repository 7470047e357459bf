//! Takes in what an agent says of its tasks' use of cpu.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::engine::state::{Edit, Framework, State};
use crate::model::{CpuReading, Name};

/// An executor is quiet below this part of a cpu, or of its framework's cpus on the agent if those are less than one.
const QUIET: f64 = 0.05;
/// The readings of many agents come together, and are summed up once.
const GATHERING_TIME: Duration = Duration::from_millis(100);

pub(crate) fn note_reading(state: &mut State, reading: &CpuReading) {
    let now = state.now();
    let Some(agent) = state.agents().get(&reading.agent) else { return };
    for key in BTreeSet::from_iter(agent.occupants().values().map(|occupant| occupant.owner)) {
        let Some(framework) = state.get(key) else { continue };
        if is_quiet(framework, reading) {
            let mut edit = state.edit(key);
            let framework = edit.framework_mut();
            framework.idleness.note_quiet(&reading.agent, reading.since, now);
            framework.job.review_by(now + GATHERING_TIME);
        } else if framework.idleness.is_quiet_on(&reading.agent) {
            state.edit(key).framework_mut().idleness.note_doubt(&reading.agent);
        }
    }
}

pub(super) fn review(edit: &mut Edit<'_>) {
    let framework = edit.framework_mut();
    framework.idleness.sum_up(framework.ledger.charges().map(|(_, charge)| &charge.agent));
}

/// Low use of cpu proves nothing of a task with GPUs, nor of a Spark driver, whose executors do the work.
fn is_quiet(framework: &Framework, reading: &CpuReading) -> bool {
    let Some(held) = framework.ledger.holdings(&reading.agent).map(|held| held.usage()) else { return false };
    if !held.get(&Name::Gpus).is_zero() || framework.rule.is_dispatcher {
        return false;
    }
    let bar = QUIET * held.get(&Name::Cpus).to_f64().min(1.0);
    reading.busiest.get(&framework.id).is_some_and(|cpus| *cpus < bar)
}
