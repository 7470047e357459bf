//! A round of accounting, step by step: it reads each meter, and then lets past use and budgets take effect.

mod budgets;
mod weights;

use std::time::Duration;

use crate::engine::accounting;
use crate::engine::ids::FrameworkKey;
use crate::engine::output::Effect;
use crate::engine::state::{NodeKey, State};
use crate::engine::stride::next_few;
use crate::engine::tuning::FEW;
use crate::model::{Balance, Checkpoint, FrameworkId, Payer, StateRecord};
use crate::util::backoff::TimeRange;
use weights::PastWeights;

/// Between rounds of accounting, while shares or budgets depend on them. A budget is overspent by as much.
const TALLY_INTERVAL: TimeRange = TimeRange::new(Duration::from_millis(500), Duration::from_secs(10));
/// What a crash loses of this is worked out from the master's account.
const CHECKPOINT_INTERVAL: TimeRange = TimeRange::new(Duration::from_secs(5), Duration::from_secs(30));
/// For each framework and balance, so that rounds take a small part of the gate's time.
const TALLY_PAUSE_PER_ITEM: Duration = Duration::from_millis(1);
/// Beyond this many groups and jobs, the past of idle ones is forgotten. A group with a budget is spared far longer.
const MOST_BALANCES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Tally {
    progress: Option<Box<Progress>>,
}

struct Progress {
    phase: Phase,
    /// Filled on the way, if the round is to end with one.
    checkpoint: Option<Checkpoint>,
    weights: PastWeights,
}

/// In order, each with what it has left to do.
enum Phase {
    Meters(Vec<FrameworkKey>),
    Balances { after: Option<Payer> },
    Weighing(Vec<NodeKey>),
    Applying(Vec<NodeKey>),
}

/// How long the gate should wait between rounds, and between those with a checkpoint.
pub(crate) fn intervals(state: &State) -> (Duration, Duration) {
    let pause = TALLY_PAUSE_PER_ITEM * (state.framework_count() + state.past_use().size()) as u32;
    let checkpoints = CHECKPOINT_INTERVAL.clamp(2 * pause);
    (if decides_by_past_use(state) { TALLY_INTERVAL.clamp(pause) } else { checkpoints }, checkpoints)
}

impl Tally {
    pub(crate) fn is_pending(&self) -> bool {
        self.progress.is_some()
    }

    /// Replaces a round that is under way.
    pub(crate) fn start(&mut self, state: &State, with_checkpoint: bool) {
        let with_checkpoint =
            with_checkpoint || self.progress.as_ref().is_some_and(|last| last.checkpoint.is_some());
        // While nothing is being counted, the last checkpoint still says where the outage began.
        let is_counting =
            || state.has_snapshot() || state.frameworks().any(|one| one.meter.account.is_some());
        let checkpoint = (with_checkpoint && is_counting())
            .then(|| Checkpoint { time: state.time(), ..Checkpoint::default() });
        let phase = Phase::Meters(state.keys());
        let weights = PastWeights::default();
        self.progress = Some(Progress { phase, checkpoint, weights }.into());
    }

    pub(crate) fn step(&mut self, state: &mut State) {
        let Some(progress) = &mut self.progress else { return };
        let Progress { phase, checkpoint, weights } = &mut **progress;
        match phase {
            Phase::Meters(keys) if !keys.is_empty() => {
                for key in next_few(keys, FEW) {
                    let Some(framework) = state.get(key).filter(|one| one.meter.account.is_some()) else {
                        continue;
                    };
                    weights.count(state, framework);
                    accounting::post(&mut state.edit(key));
                    if let Some(checkpoint) = checkpoint {
                        checkpoint.allocations.extend(state[key].meter.allocation());
                    }
                }
            }
            Phase::Meters(_) => {
                if let Some(checkpoint) = checkpoint {
                    checkpoint.allocations.extend(accounting::unseen::still_unmet(state));
                }
                *phase = Phase::Balances { after: None };
            }
            Phase::Balances { after } => {
                let payers = Vec::from_iter(state.past_use().payers_after(after.as_ref()).take(FEW).cloned());
                *after = payers.last().cloned();
                let balances = payers.into_iter().filter_map(|payer| review_balance(state, payer));
                let balances = Vec::from_iter(balances);
                if let Some(checkpoint) = checkpoint {
                    checkpoint.balances.extend(balances);
                }
                if after.is_none() {
                    let has_effect = decides_by_past_use(state);
                    *phase =
                        Phase::Weighing(if has_effect { state.groups().managed_keys() } else { Vec::new() });
                }
            }
            Phase::Weighing(nodes) if !nodes.is_empty() => {
                for node in next_few(nodes, FEW) {
                    weights.weigh(state, node);
                }
            }
            Phase::Weighing(_) => {
                // Observed frameworks have no weight to lower, but the log says when their budgets are spent.
                let observed =
                    if state.policy().has_budgets() { state.groups().unmanaged_keys() } else { Vec::new() };
                *phase = Phase::Applying([weights.nodes(), observed].concat());
            }
            Phase::Applying(nodes) if !nodes.is_empty() => {
                for node in next_few(nodes, FEW) {
                    state.set_past_factor(node, weights.factor_of(node));
                    budgets::enforce(state, node);
                }
            }
            Phase::Applying(_) => {
                if let Some(checkpoint) = checkpoint.take() {
                    let checkpoint =
                        Checkpoint { periods: state.past_use().calendar.periods(), ..checkpoint };
                    let record = StateRecord::Checkpoint(Some(checkpoint.into()));
                    state.emit(Effect::Persist(FrameworkId::default(), record));
                }
                self.progress = None;
            }
        }
    }
}

fn decides_by_past_use(state: &State) -> bool {
    state.policy().sharing.half_life.is_some() || state.policy().has_budgets()
}

/// Returns the balance, or forgets it if it no longer matters.
fn review_balance(state: &mut State, payer: Payer) -> Option<(Payer, Balance)> {
    let has_budget = matches!(&payer, Payer::Group(group) if budgets::report(state, group));
    let now = state.now();
    let half_life = state.policy().sharing.half_life;
    let is_crowded = state.past_use().size() > if has_budget { 10 * MOST_BALANCES } else { MOST_BALANCES };
    let entry = state.past_use_mut().entry(&payer, half_life, now);
    let balance = entry.balance().clone();
    let is_idle = now - entry.last_use > CHECKPOINT_INTERVAL.longest;
    if balance == Balance::default() || is_crowded && is_idle {
        state.past_use_mut().forget(&payer);
        return None;
    }
    Some((payer, balance))
}
