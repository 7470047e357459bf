//! What is counted as it happens. All other metrics are read off the engine at a scrape.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub(crate) struct Metrics {
    pub calls: Histogram,
    pub holds: Histogram,
    pub subscriptions: Histogram,
    /// By reason and mode.
    pub interventions: Family<[(&'static str, &'static str); 2], Counter>,
    pub leader_changes: Counter,
    pub steering_runs: Counter,
    pub steering_cost: Counter<f64, AtomicU64>,
    /// By what was read.
    pub polls: Family<[(&'static str, &'static str); 1], Counter>,
    pub engine_inputs: Counter,
    pub engine_seconds: Counter<f64, AtomicU64>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            calls: Histogram::new(exponential_buckets(0.000_25, 4.0, 9)),
            holds: Histogram::new([0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0, 600.0]),
            subscriptions: Histogram::new([0.01, 0.1, 1.0, 3.0, 10.0, 60.0, 600.0]),
            interventions: Family::default(),
            leader_changes: Counter::default(),
            steering_runs: Counter::default(),
            steering_cost: Counter::default(),
            polls: Family::default(),
            engine_inputs: Counter::default(),
            engine_seconds: Counter::default(),
        }
    }
}
