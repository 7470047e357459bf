//! The engine's parameters, and the constants that several features share. Any other is beside the code that uses it.

use std::time::Duration;

use crate::model::Scalar;
use crate::util::backoff::TimeRange;

/// The parameters that trade idle room, misplaced shares and the master's work against each other. Costs are in what
/// one offer and its answer cost the master.
#[derive(Clone, Debug)]
pub(crate) struct Tuning {
    /// A framework may be above its target by the tasks that it ends in so many runs. With less, offers go back in
    /// every run, which costs the master half as much again.
    pub band: f64,
    /// In a second, a framework's lead grows by this part of what it is ahead. The master prefers small shares, so
    /// without leads the light frameworks stay at the top of their bands, and the heavy ones bear all that is idle.
    pub lead_gain: f64,
    /// The part of the cluster that may lie idle for each `Cause`, which bounds what a wrong guess can cost. The second
    /// is for room that is kept for a task of a certain size or shape, since that takes longer to pay.
    pub waste_for_turns: f64,
    pub waste_for_room: f64,
    /// A share that a large task has won for good repays as much room lying idle for this long. Otherwise a job that is
    /// far behind catches up more slowly than with no gate.
    pub worth_of_gain: Duration,
    /// While a framework is behind by less than this part, it displaces no equal, and none that the room suits better.
    /// One of two is always a little behind, and to mend that strands more than it moves.
    pub slack: f64,
    /// The part of the cluster that holds may be gathering at once. With less, large tasks catch up too slowly.
    pub most_held: f64,
    /// Room is gathered once the owners of smaller tasks are ahead by so many large ones. Less than that is chance.
    pub size_lead: f64,
    /// From this factor on, a smaller task breaks up the room that a larger one needs.
    pub larger_task: f64,
    /// This part of a guessed task is worth a try. Otherwise a job whose guess has overshot gets nothing.
    pub least_guess: f64,
    /// For so many allocation intervals the master's own choice stands. It meets most new demand by itself.
    pub patience: f64,
    /// What the gate may spend in a second, where a run costs nothing. It is half that at `halving_price`.
    pub allowance: f64,
    pub halving_price: f64,
    /// The part that it may add to what the master spends anyway.
    pub surcharge: f64,
    /// A run that offers this few agents is always worth it. Each agent with room adds to that: much if the master's
    /// next run may pass it by too, and little if not.
    pub cheap_run: f64,
    pub worth_of_blocked_room: f64,
    pub worth_of_freed_room: f64,
    /// The least time between rounds, and between those with no news. A forecast needs fewer rounds than a real gate.
    pub shortest_round: Duration,
    pub quiet_round: Duration,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            band: 4.0,
            lead_gain: 0.2,
            waste_for_turns: 0.015,
            waste_for_room: 0.05,
            worth_of_gain: Duration::from_secs(15),
            slack: 0.05,
            most_held: 0.2,
            size_lead: 1.0,
            larger_task: 1.5,
            least_guess: 0.6,
            patience: 3.0,
            allowance: 200.0,
            halving_price: 16.0,
            surcharge: 0.2,
            cheap_run: 14.0,
            worth_of_blocked_room: 12.0,
            worth_of_freed_room: 1.5,
            shortest_round: Duration::ZERO,
            quiet_round: Duration::ZERO,
        }
    }
}

// Bounds on work

/// How many agents are tried where any of many will do.
pub(super) const SAMPLE: usize = 64;
/// About how many agents or tasks one step of a snapshot or a reload looks at, so that calls wait little.
pub(super) const STRIDE: usize = 128;
/// In a snapshot a framework costs about as much as this many of those.
pub(super) const FRAMEWORK_EFFORT: usize = 4;
/// How many frameworks or groups one step of a reload or a tally takes.
pub(super) const FEW: usize = STRIDE / 8;
/// How many ended tasks and retired offers are remembered. A snapshot heals what is forgotten.
pub(super) const MOST_REMEMBERED: usize = 256;

// Offers

/// The master's default `min_allocatable_resources`. Less headroom than this starts no task.
pub(super) const LEAST_CPUS: Scalar = Scalar::from_thousandths(10);
/// How long an offer is held back for the answer to those shown before it, which may free headroom.
pub(super) const HOLD_BACK: TimeRange = TimeRange::new(Duration::from_millis(500), Duration::from_secs(2));

// Demand

/// How often a framework sees what is free, whatever it seems to want. It grows while that is less than its task.
pub(super) const LOOK_INTERVAL: TimeRange = TimeRange::new(Duration::from_secs(4), Duration::from_secs(60));
/// Over about this long the rate is taken at which a framework's tasks end.
pub(super) const TURNOVER_MEMORY: Duration = Duration::from_secs(10);

// Steering

/// About how many frameworks and agents one step of a pouring looks at, and the pause before the next.
pub(super) const POURING_STRIDE: usize = 4096;
pub(super) const STEP_PAUSE: Duration = Duration::from_millis(2);
/// Offers that come this long after the last belong to a new run.
pub(super) const RUN_GAP: Duration = Duration::from_millis(150);

/// The gate's runs are this many times the master's latency apart.
pub(super) const RUN_SPACING: u32 = 3;

// Snapshots

/// How long the gate remembers who owns a reservation, while the master lists not the owner or not the agent.
pub(super) const LONGEST_ABSENCE: Duration = Duration::from_secs(3600);

// Accounting

/// The part of a budget at which the log and `explain` warn.
pub(super) const BUDGET_WARNING: f64 = 0.8;

// Explanations

/// For this long a decision or an answer still explains a framework, so that the gaps between offers change nothing.
pub(super) const LATELY: Duration = Duration::from_secs(15);
/// What a task frees in a busy cluster or under a limit is taken again within this, even after a default filter.
pub(super) const REFILL: Duration = Duration::from_secs(6);
