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

// Bounds on work

/// How many rivals one decision weighs, and how many agents it samples. Those who cannot use an offer do not count.
pub(super) const SCAN: usize = 64;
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
/// Into how many parts an offer is cut for a framework whose tasks are unknown, so that none is tiny.
pub(super) const MOST_SLICES: u64 = 8;
/// How many views of one offer a framework gets to decline before its filter applies.
pub(super) const MOST_VIEWS: usize = 8;
/// A share that was too small is doubled so often, which makes it any agent's whole.
pub(super) const MOST_DOUBLINGS: u32 = 8;
/// Tiny tasks are dealt out in this many batches for each offer, since one by one takes too long.
pub(super) const DEAL_BATCHES: u64 = 32;

/// A holder may be ahead of its rivals by the tasks that it will end in this time, and by this part of what it
/// runs at most. That mends itself, whereas an offer that is sent back lies idle until the next run.
pub(super) const LEAD: Duration = seconds(4);
pub(super) const LARGEST_LEAD: f64 = 1.0 / 6.0;
/// It then stays suppressed until it is behind by this part of its lead, so that its mean share is right.
pub(super) const LEAD_REPAID: f64 = 0.4;
/// The lead, with a task added, is this many times longer over a rival that the master will prefer in its next run.
pub(super) const TRUSTED_LEAD: f64 = 3.0;
/// The same over all rivals while too much is being sent back.
pub(super) const THRIFTY_LEAD: f64 = 1.25;
/// That is more than this part of what tasks free, beyond so many tasks at once.
pub(super) const MOST_YIELDED: f64 = 0.12;
pub(super) const YIELD_BURST: f64 = 16.0;
/// How often the gate looks whether the rival of a framework that is ahead has caught up.
pub(super) const LEAD_REVIEW: Duration = millis(250);

// Demand

/// How long demand outlasts a decline, so that a framework which needs one agent gets to see them all.
pub(super) const DEMAND_DECAY: Duration = seconds(5);
/// How long a framework keeps its position after seeing an offer, for the agents that it has yet to see.
pub(super) const TURN_LENGTH: Duration = millis(500);
/// A framework that uses up an offer is hungry if it leaves nothing of the master's next run either.
pub(super) const HUNGER_PROOF: Duration = millis(1500);
/// For this long the master is left to meet a framework's demand among its equals. Often that is for one task.
pub(super) const NEW_DEMAND: Duration = seconds(4);
/// The time between turns at offers that are smaller than its tasks. It grows if a limit makes them so.
pub(super) const SLIVER_PAUSE: Span = Span::new(seconds(6), seconds(60));
/// After this many launches in a row on agents where it launched before, its declines are about the agents.
pub(super) const CHOOSY_AFTER: u32 = 3;
/// Over about this long the rate is taken at which a framework's tasks end.
pub(super) const TURNOVER_MEMORY: Duration = seconds(10);
/// A framework churns if one of its tasks is likely to end in this time.
pub(super) const CHURN_PERIOD: Duration = seconds(20);
/// The time before an idle framework with a `min_offer` is taken to have demand again. In a busy cluster
/// a large offer never forms by itself, so it could never show that it has work.
pub(super) const BENEFIT_OF_DOUBT: Span = Span::new(seconds(15), seconds(600));
/// How long a decline is remembered after its filter has run out, to show other agents first.
pub(super) const DECLINE_MEMORY: Duration = seconds(600);
/// The same for a framework that has declined more than [`MANY_AGENTS`], to bound its memory.
pub(super) const SHORT_DECLINE_MEMORY: Duration = seconds(20);
pub(super) const MANY_AGENTS: usize = 64;
/// Turns may take up one part in this many of an agent's time, while a framework with demand waits for it.
pub(super) const TURN_INTEREST: u32 = 10;
/// An agent may owe this much and still afford a turn, and never owes more than the second.
pub(super) const TURN_DEBT: Span = Span::new(seconds(2), seconds(20));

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

/// How often some idle agents are steered even though nothing happened there, as claims lapse with time.
pub(super) const SWEEP_INTERVAL: Duration = millis(250);
/// The master's default `--allocation_interval`, and how long it gets to serve a framework by itself.
pub(super) const ALLOCATION_INTERVAL: Duration = seconds(1);
pub(super) const ALLOCATION_WAIT: Duration = millis(1200);
/// One that is hungry for more than its tasks' successors is taken to be passed over sooner.
pub(super) const HUNGRY_WAIT: Duration = millis(800);
/// Offers that come this long after the last belong to a new run.
pub(super) const RUN_GAP: Duration = millis(150);
/// The offers of a run, or the answers to them, are all in once none has come for this long, or after the second.
pub(super) const GATHER: Duration = millis(60);
pub(super) const LONGEST_GATHER: Duration = millis(400);
/// After this long even frameworks that are about to launch make way for a turn.
pub(super) const LONG_WAIT: Duration = seconds(10);
/// The filter that the gate sets to let others have an agent: long enough for all of them to be asked.
pub(super) const YIELD_FILTER: Span = Span::new(seconds(3), seconds(60));
pub(super) const YIELD_FILTER_PER_FRAMEWORK: Duration = millis(100);
/// The time before a framework that declined has a claim on the agent again, and what each framework adds
/// to it. This keeps a small idle cluster to a few revives a second, even if nobody sets a filter.
pub(super) const REST: Span = Span::new(seconds(3), seconds(5));
pub(super) const REST_PER_FRAMEWORK: Duration = millis(250);
/// How long a framework loses its claim on an agent that the master will not offer it.
pub(super) const MISSED_REVIVE_PAUSE: Span = Span::new(seconds(1), seconds(120));
/// The gate ends its own SUPPRESS after this long, in case it is wrong about what is free.
pub(super) const LONGEST_GATE_SUPPRESSION: Duration = seconds(30);
/// A framework's own REVIVEs reach the master at most this often, since each is an allocation run.
pub(super) const OWN_REVIVE_INTERVAL: Duration = seconds(1);

// The budget, in what one offer and its answer cost the master. docs/performance.md has the measurements.

/// An allocation run with nothing to offer costs this, and one more for so many agents.
pub(super) const RUN_COST: f64 = 1.0;
pub(super) const AGENTS_PER_OFFER_COST: f64 = 40.0;
pub(super) const CALL_COST: f64 = 1.0;
/// Up to this price, a run for each correction is affordable.
pub(super) const CHEAP_RUN: f64 = 16.0;
/// What the gate may spend in a second where runs are cheap, and elsewhere: 4% and 1% of a core.
pub(super) const SMALL_CLUSTER_ALLOWANCE: f64 = 160.0;
pub(super) const ALLOWANCE: f64 = 40.0;
/// On top of that, a fifth of what the master spends in any case. A task costs it about seven offers.
pub(super) const ALLOWANCE_PER_OFFER: f64 = 0.2;
pub(super) const ALLOWANCE_PER_TASK: f64 = 1.5;
/// How much of the allowance can be saved up, if that is more than these many runs.
pub(super) const SAVINGS: Duration = seconds(3);
pub(super) const SAVED_RUNS: f64 = 4.0;
/// A run of the gate's own is worth this much for each agent that would otherwise lie idle against a claim.
pub(super) const WORTH_OF_AN_AGENT: f64 = 12.0;
/// From the first of these times between a REVIVE and its offers no run is cheap, and from the second nobody
/// is suppressed.
pub(super) const SLOW_MASTER: Span = Span::new(millis(250), seconds(3));
/// The part of the budget that is kept from runs for a turn, and from those for an ended task's successor.
pub(super) const RESERVE_FROM_TURNS: f64 = 0.25;
pub(super) const RESERVE_FROM_PROMPTS: f64 = 0.5;
/// The gate's runs are this many times the master's latency apart.
pub(super) const RUN_SPACING: u32 = 3;
/// The pause between runs that bring no offer.
pub(super) const UNANSWERED_PAUSE: Span = Span::new(millis(250), seconds(4));
/// How long to wait for offers after a REVIVE, on top of a multiple of what the master usually takes.
pub(super) const LEAST_REVIVE_TIMEOUT: Duration = millis(750);

// Earmarks

/// However steady the progress, an earmark lasts at most this many times `keep_room`.
pub(super) const MOST_EARMARK_EXTENSIONS: u32 = 4;
/// A framework gets further earmarks only while fewer than one agent in so many has one, since room lies idle there.
pub(super) const AGENTS_PER_EARMARK: usize = 4;
/// An agent on which earmarks keep failing is tried again at least this often, since its tasks may end.
pub(super) const LONGEST_EARMARK_PAUSE: Duration = seconds(3600);

// Preemption

/// How often a framework is checked for being due room, and how soon again if it waits for a real offer.
pub(super) const REVIEW_INTERVAL: Span = Span::new(millis(250), millis(500));
/// The pause after a review, for each framework and task that it looked at. It keeps reviews to a small part of a core.
pub(super) const REVIEW_PAUSE: Duration = Duration::from_micros(10);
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
/// Each holds an agent and the bytes of a call.
pub(super) const MOST_LAUNCHES_IN_HAND: usize = 16;
/// How long a launch waits for its room, beyond the victims' `preempt_grace`.
pub(super) const LAUNCH_TIMEOUT: Duration = seconds(20);
/// How long it waits for an owner to take back the part of its task that it could not spare.
pub(super) const LONGEST_COMEBACK: Duration = seconds(2);
/// The pause between revives for the room, and after how many the frameworks in the way are suppressed.
pub(super) const LAUNCH_REVIVE_PAUSE: Span = Span::new(millis(50), seconds(1));
pub(super) const REVIVES_BEFORE_CLEARING: u32 = 3;
/// How long a framework gets no trial after a launch that failed, since its tasks were killed for nothing.
pub(super) const SETBACK: Span = Span::new(seconds(5), seconds(600));
/// A task that has ignored its KILL is passed over for this long.
pub(super) const STUBBORN_VICTIM_PAUSE: Duration = seconds(600);

// Snapshots

/// The master lists a framework a moment before the gate hears that it has subscribed.
pub(super) const SUBSCRIBE_LAG: Duration = seconds(3);
/// How long reservations keep their owner while the master lists not it, or not their agent. Either may
/// just be on its way to a new leader.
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
