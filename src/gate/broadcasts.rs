//! Paces the calls that make the master write to every agent: a SUBSCRIBE with an id, and UPDATE_FRAMEWORK.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::sleep;

/// About twice what one message to an agent takes the master.
const PER_AGENT: Duration = Duration::from_micros(60);
const BURST: Duration = Duration::from_secs(1);
/// Clients give up on a SUBSCRIBE after ten seconds or so, and would then send another.
const LONGEST_WAIT: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(super) struct Broadcasts {
    /// When the master will have had the time for all that were let through.
    busy_until: Mutex<Option<Instant>>,
}

impl Broadcasts {
    pub(super) async fn pace(&self, agents: usize) {
        let wait = self.book(agents, Instant::now());
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }

    /// Takes the next place, and returns how long to wait for it.
    fn book(&self, agents: usize, now: Instant) -> Duration {
        let mut busy_until = self.busy_until.lock();
        let start = busy_until.unwrap_or(now).clamp(now, now + BURST + LONGEST_WAIT);
        *busy_until = Some(start + PER_AGENT.mul_f64(agents as f64));
        start.saturating_duration_since(now + BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_waits_in_proportion_to_the_agents_and_never_for_long() {
        let last_wait = |agents, frameworks| {
            let broadcasts = Broadcasts::default();
            let now = Instant::now();
            (0..frameworks).map(|_| broadcasts.book(agents, now)).last().unwrap().as_secs_f64().round()
        };
        assert_eq!([last_wait(8, 1000), last_wait(1000, 100), last_wait(50_000, 100)], [0.0, 5.0, 8.0]);
    }
}
