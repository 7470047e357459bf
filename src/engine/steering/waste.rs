//! What lies idle through the gate's own doing, and the allowance for it.

use std::time::Duration;

use crate::engine::tuning::Tuning;

/// The allowance for waste is an average over this long.
const WASTE_MEMORY: Duration = Duration::from_secs(30);

/// Each has its own part of the allowance, so that none can crowd another out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// Offers that go back for a rival.
    Shares,
    /// Room that is gathered for a large task, or that goes back so that smaller ones do not break it up.
    LargeTasks,
    /// Headroom that is gathered for a large task under a limit that it shares.
    Headroom,
    /// What it takes to learn whether a framework wants anything, or to serve one that draws more than it may have.
    Looks,
    /// Offers that go back since their agent suits the holder less than others do.
    Packing,
}

pub(crate) struct Waste([Account; 5]);

#[derive(Clone, Copy)]
struct Account {
    /// The part of the cluster that may lie idle on average.
    allowance: f64,
    /// What has been wasted and not yet earned back, in seconds of the whole cluster.
    debt: f64,
}

impl Waste {
    pub(crate) fn new(tuning: &Tuning) -> Self {
        let mut accounts = [Account { allowance: tuning.waste_for_turns, debt: 0.0 }; _];
        for cause in [Cause::LargeTasks, Cause::Packing] {
            accounts[cause as usize].allowance = tuning.waste_for_room;
        }
        Self(accounts)
    }

    /// From 0 to 1.
    pub(crate) fn spent(&self, cause: Cause) -> f64 {
        let account = &self.0[cause as usize];
        (account.debt / account.capacity()).min(1.0)
    }

    pub(crate) fn is_spent(&self, cause: Cause) -> bool {
        self.spent(cause) >= 1.0
    }

    /// Whether to begin something whose cost is unknown, and that is of no use unless it is finished.
    pub(crate) fn has_much_left(&self, cause: Cause) -> bool {
        self.spent(cause) < 0.5
    }

    /// This part of the cluster lies idle for so long.
    pub(crate) fn charge(&mut self, cause: Cause, part: f64, time: Duration) {
        let account = &mut self.0[cause as usize];
        // One large loss must not switch shares or looks off for long.
        account.debt = (account.debt + part * time.as_secs_f64()).min(1.25 * account.capacity());
    }

    pub(crate) fn repay(&mut self, cause: Cause, part: f64, time: Duration) {
        let account = &mut self.0[cause as usize];
        account.debt = (account.debt - part * time.as_secs_f64()).max(0.0);
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        for account in &mut self.0 {
            account.debt = (account.debt - account.allowance * time.as_secs_f64()).max(0.0);
        }
    }
}

impl Account {
    fn capacity(&self) -> f64 {
        self.allowance * WASTE_MEMORY.as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_spent_only_by_waste_above_the_allowance_and_comes_back() {
        let second = Duration::from_secs(1);
        for (part, is_spent) in [(0.04, false), (0.2, true)] {
            let mut waste = Waste::new(&Tuning { waste_for_turns: 0.05, ..Tuning::default() });
            for _ in 0..600 {
                waste.pass(second);
                waste.charge(Cause::Shares, part, second);
            }
            assert_eq!((waste.is_spent(Cause::Shares), waste.spent(Cause::Looks)), (is_spent, 0.0));
            waste.pass(2 * WASTE_MEMORY);
            assert_eq!(waste.spent(Cause::Shares), 0.0);
        }
    }
}
