//! Every constant that shapes the engine's behaviour, with its reason.

use std::time::Duration;

use crate::model::Scalar;

const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A time that grows from `shortest` to `longest`.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub shortest: Duration,
    pub longest: Duration,
}

impl Span {
    const fn new(shortest: Duration, longest: Duration) -> Self {
        Self { shortest, longest }
    }

    pub(super) fn doubled(self, times: u32) -> Duration {
        self.shortest.saturating_mul(1 << times.min(16)).min(self.longest)
    }

    pub(super) fn clamp(self, time: Duration) -> Duration {
        time.clamp(self.shortest, self.longest)
    }
}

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
    /// The part of the cluster that may lie idle for each `Cause`. It bounds what a wrong guess can cost.
    pub waste_for_shares: f64,
    pub waste_for_large_tasks: f64,
    pub waste_for_headroom: f64,
    pub waste_for_looks: f64,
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
            waste_for_shares: 0.02,
            waste_for_large_tasks: 0.04,
            waste_for_headroom: 0.01,
            waste_for_looks: 0.02,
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
/// Of the launches of one executor id. The master takes only one shape, so more are a flood.
pub(super) const MOST_COMPARED_LAUNCHES: usize = 8;

// Offers

/// The master's default `min_allocatable_resources`. Less headroom than this starts no task.
pub(super) const LEAST_CPUS: Scalar = Scalar::from_thousandths(10);
/// How long an offer is held back for the answer to those shown before it, which may free headroom.
pub(super) const HOLD_BACK: Span = Span::new(millis(500), seconds(2));
/// Offers that are held back are lost to everyone else meanwhile.
pub(super) const MOST_HELD_BACK: usize = 512;
/// So many wait for the headroom that others' offers take up. Each could take all of it.
pub(super) const MOST_AWAITING_HEADROOM: usize = 2;
/// How many views of one offer a framework gets to decline before its filter applies.
pub(super) const MOST_VIEWS: usize = 8;

// Demand

/// How long one that has asked for offers or grown goes on seeing them after a decline, since it may need a certain agent.
pub(super) const SEARCH_TIME: Duration = seconds(5);
/// How often a framework sees what is free, whatever it seems to want. It grows while that is less than its task.
pub(super) const LOOK_INTERVAL: Span = Span::new(seconds(4), seconds(60));
/// After this many signs of appetite, a framework's declines are about the agents. Growth counts for more than one.
pub(super) const CHOOSY_AFTER: u32 = 3;
pub(super) const SIGNS_IN_GROWTH: u32 = 2;
/// Over about this long the rate is taken at which a framework's tasks end.
pub(super) const TURNOVER_MEMORY: Duration = seconds(10);
/// The time before an idle framework with a `min_offer` is taken to have demand again.
pub(super) const BENEFIT_OF_DOUBT: Span = Span::new(seconds(15), seconds(600));
/// How long a decline is remembered after its filter has run out: for a framework that has declined more than a
/// [`SAMPLE`] of agents, and for any other.
pub(super) const DECLINE_MEMORY: Span = Span::new(seconds(20), seconds(600));

// Shares

/// A framework gets one task in each turn, and one more for every so many that it has had, so that pouring is quick.
pub(super) const BATCHES: u64 = 32;
/// Fair shares are exact to one part in this many of a cpu.
pub(super) const DROPS_IN_A_CPU: f64 = 40.0;
/// How many ended tasks the forecast of the next ends goes by.
pub(super) const MOST_FORECAST_ENDS: usize = 4096;
/// The allowance for waste is an average over this long.
pub(super) const WASTE_MEMORY: Duration = seconds(30);
/// However steady the progress, a hold lasts at most this many times `keep_room`.
pub(super) const HOLD_EXTENSIONS: u32 = 4;
/// An agent on which holds keep failing is tried again at least this often, since its tasks may end.
pub(super) const LONGEST_HOLD_PAUSE: Duration = seconds(3600);

// Hoarding

/// Further strikes would shut a framework out for good.
pub(super) const MOST_STRIKES: u32 = 5;
/// How long the first and the last strike keep a framework from what others want.
pub(super) const PENALTY: Span = Span::new(seconds(5), seconds(80));
/// Strikes shorten a deadline no further, so that a framework which has recovered can meet it.
pub(super) const SHORTEST_DEADLINE: Duration = seconds(1);
/// A deadline leaves a slow framework this many times what its last answer took.
pub(super) const ANSWER_MARGIN: f32 = 1.5;
/// How long a strike lasts for a framework that answers in time, and for one that is not put to the test.
pub(super) const STRIKE_FADE: Span = Span::new(seconds(15), seconds(60));
/// For this long after a launch on an offer that it had held, a framework gets no strike.
pub(super) const CACHE_MEMORY: Duration = seconds(300);
/// Each step of taking offers back for a rival takes this many times the agents of the last.
pub(super) const RECLAIM_GROWTH: usize = 4;
/// How often offers that are past `contended_hold` are checked for a rival, who may come at any time.
pub(super) const CONTENTION_RECHECK: Duration = millis(500);
/// The filter on an offer that expired with nobody else wanting it. It may as well come back soon.
pub(super) const UNCONTENDED_FILTER: Duration = seconds(1);

// Steering

/// About how many frameworks and agents one step of a pouring looks at, and the pause before the next.
pub(super) const SURVEY_STRIDE: usize = 4096;
pub(super) const STEP_PAUSE: Duration = millis(2);
/// The rest after a round, for each framework and agent that it looked at.
pub(super) const ROUND_REST: Span = Span::new(Duration::from_micros(50), Duration::from_micros(200));
pub(super) const ROUNDS_IN_AN_INTERVAL: u32 = 4;
/// Offers that come this long after the last belong to a new run.
pub(super) const RUN_GAP: Duration = millis(150);
/// After this long even frameworks that are about to launch make way for a look.
pub(super) const LONG_WAIT: Duration = seconds(10);
/// The filter that the gate sets to let others have an agent, in allocation intervals.
pub(super) const YIELD_FILTER: u32 = 3;
/// How long a framework loses its claim on an agent that the master will not offer it.
pub(super) const BAR: Span = Span::new(seconds(1), seconds(120));
/// The gate ends its own SUPPRESS after this long, in case it is wrong about what is free.
pub(super) const LONGEST_GATE_SUPPRESSION: Duration = seconds(30);
/// A framework's own REVIVEs reach the master at most this often, since each is an allocation run.
pub(super) const OWN_REVIVE_INTERVAL: Duration = seconds(1);

// The budget, in what one offer and its answer cost the master. docs/performance.md has the measurements.

/// An allocation run with nothing to offer costs one, and one more for so many agents.
pub(super) const AGENTS_PER_OFFER_COST: f64 = 40.0;
/// What it costs on top that a framework answers in a call of its own.
pub(super) const ANSWER_COST: f64 = 0.5;
pub(super) const TASK_COST: f64 = 7.0;
/// How much of the allowance can be saved up, if that is more than these many runs.
pub(super) const SAVINGS: Duration = seconds(3);
pub(super) const SAVED_RUNS: f64 = 4.0;
/// From this time between a REVIVE and its offers, nobody is suppressed.
pub(super) const SLOW_MASTER: Duration = seconds(3);
/// The gate's runs are this many times the master's latency apart.
pub(super) const RUN_SPACING: u32 = 3;
/// The pause between runs that bring no offer.
pub(super) const UNANSWERED_PAUSE: Span = Span::new(millis(250), seconds(4));

// Preemption

/// How often a framework is checked for being due room, and how soon again if it waits for a real offer.
pub(super) const REVIEW_INTERVAL: Span = Span::new(millis(250), millis(500));
/// The pause after a review, for each framework and task that it looked at. It keeps reviews to a small part of a core.
pub(super) const REVIEW_PAUSE: Duration = Duration::from_micros(10);
/// Pouring one framework's fair share takes about as long as looking at so many tasks.
pub(super) const DIVISION_EFFORT: usize = 20;
/// How many agents are compared for one trial.
pub(super) const TRIAL_WINDOW: usize = 16;
/// Trials follow each other at once until a framework has declined every agent or this many, and then ever more slowly.
pub(super) const MOST_QUICK_TRIALS: u32 = 512;
pub(super) const TRIAL_GAP: Span = Span::new(millis(500), seconds(4));
/// After a round of all agents with nothing to show, the search rests this long for each, within the same span.
pub(super) const REST_PER_AGENT: Duration = millis(10);
/// How often a REVIVE makes them quick again, since some frameworks revive all the time.
pub(super) const SEARCH_RESTART: Duration = seconds(60);
/// No other framework can try the agent while a trial is open.
pub(super) const LONGEST_TRIAL: Duration = seconds(60);
/// Where there is free room, a trial must follow the decline of a real offer this closely. Otherwise work that
/// has come since would kill for nothing.
pub(super) const FRESH_DECLINE: Duration = millis(600);
/// Free room that the master has not offered for this long is taken to be out of reach.
pub(super) const FREE_ROOM_WAIT: Duration = seconds(15);
/// How often observe mode says what it would free.
pub(super) const OBSERVED_TRIAL_GAP: Duration = seconds(30);
/// Bounds the harm of one launch.
pub(super) const MOST_KILLS: usize = 64;
/// How many other choices of victims are tried for one launch, after the obvious ones.
pub(super) const MOST_COMPARED_PLANS: usize = 1024;
/// Each holds an agent and the bytes of a call.
pub(super) const MOST_LAUNCHES_IN_HAND: usize = 16;
/// How many trial offers a gang may hold at once.
pub(super) const MOST_OPEN_TRIALS: usize = 256;
/// How long a launch waits for its room, beyond the victims' `preempt_grace`.
pub(super) const LAUNCH_TIMEOUT: Duration = seconds(20);
/// How long it waits for an owner to take back the part of its task that it could not spare.
pub(super) const LONGEST_COMEBACK: Duration = seconds(2);
/// The pause between revives for the room, and after how many the frameworks in the way are suppressed.
pub(super) const LAUNCH_REVIVE_PAUSE: Span = Span::new(millis(50), seconds(1));
pub(super) const REVIVES_BEFORE_CLEARING: u32 = 3;
/// How long a framework gets no trial after a launch that failed, since its tasks were killed for nothing.
pub(super) const SETBACK: Span = Span::new(seconds(5), seconds(600));
/// A launch has paid if a task of it lasts the shorter time, or the longer if it then crashes.
pub(super) const PROBATION: Span = Span::new(seconds(5), seconds(60));
/// The pause before a KILL is sent again, beyond `preempt_grace`.
pub(super) const KILL_REPEAT: Span = Span::new(seconds(5), seconds(60));
/// A task that has outlived its KILL and `preempt_grace` by this long counts as running again.
pub(super) const LONGEST_KILL: Duration = seconds(300);
/// How long there is no trial on an agent whose free room the master would not offer, unless it makes an offer there.
pub(super) const UNOFFERED_AGENT_PAUSE: Duration = seconds(3600);

// Snapshots

/// The master lists a framework a moment before the gate hears that it has subscribed.
pub(super) const SUBSCRIBE_LAG: Duration = seconds(3);
/// How long the gate remembers who owns a reservation, while the master lists not the owner or not the agent.
pub(super) const LONGEST_ABSENCE: Duration = seconds(3600);

// Accounting

/// Between rounds of accounting, while shares or budgets depend on them. A budget is overspent by as much.
pub(super) const TALLY_INTERVAL: Span = Span::new(millis(500), seconds(10));
/// What a crash loses of this is worked out from the master's account.
pub(super) const CHECKPOINT_INTERVAL: Span = Span::new(seconds(5), seconds(30));
/// For each framework and balance, so that rounds take a small part of the gate's time.
pub(super) const TALLY_PAUSE_PER_ITEM: Duration = millis(1);
/// Beyond this many groups and jobs, the past of idle ones is forgotten. A group with a budget is spared far longer.
pub(super) const MOST_BALANCES: usize = 10_000;
/// How many times past use can halve a weight.
pub(super) const MOST_HALVINGS: f64 = 3.0;
/// A weight changes in so many steps for each halving, so that equals stay equal and are seldom ranked anew.
pub(super) const STEPS_PER_HALVING: f64 = 8.0;
pub(super) const BUDGET_WARNING: f64 = 0.8;
/// In seconds. A framework that is removed so soon after it has left has missed too little to ask for its tasks.
pub(super) const NEGLIGIBLE_GAP: f64 = 1.0;
/// In seconds. The gate's idea of when a task began or ended may be so far from its agent's.
pub(super) const LAUNCH_SLACK: f64 = 5.0;
/// The master itself remembers only 50 by default.
pub(super) const MOST_DEPARTED: usize = 1000;

// Explanations

/// How many agents `explain` searches. It is asked seldom, so it can afford more than a decision.
pub(super) const MOST_EXPLAINED_AGENTS: usize = 4096;
/// For this long a decision or an answer still explains a framework, so that the gaps between offers change nothing.
pub(super) const LATELY: Duration = seconds(15);
/// What a task frees in a busy cluster or under a limit is taken again within this, even after a default filter.
pub(super) const REFILL: Duration = seconds(6);
/// After so many revives that brought no offer, the master is taken to keep an agent from a framework.
pub(super) const TELLING_MISSED_REVIVES: u32 = 3;
