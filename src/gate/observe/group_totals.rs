//! What each group has used in this term, for counters.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::{Posting, Usage};

const MOST_GROUPS: usize = 2_000;
/// After this long a group gives up its place to one that has none.
const IDLE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct GroupTotals(Mutex<BTreeMap<String, Total>>);

struct Total {
    sum: Usage,
    /// The most that it has been. A correction can lower the sum, and a counter must never fall.
    shown: Usage,
    last_use: Instant,
}

impl GroupTotals {
    pub(crate) fn add(&self, posting: &Posting) {
        let mut totals = self.0.lock();
        let now = Instant::now();
        for group in posting.account.owner.groups() {
            if !totals.contains_key(group) && totals.len() < MOST_GROUPS {
                totals.insert(
                    group.into(),
                    Total { sum: Usage::default(), shown: Usage::default(), last_use: now },
                );
            }
            if let Some(total) = totals.get_mut(group) {
                total.sum += &posting.usage;
                total.last_use = now;
            }
        }
    }

    pub(crate) fn read(&self) -> Vec<(String, Usage)> {
        let mut totals = self.0.lock();
        if totals.len() == MOST_GROUPS {
            totals.retain(|_, total| total.last_use.elapsed() < IDLE);
        }
        let shown = totals.iter_mut().map(|(group, Total { sum, shown, .. })| {
            let mut allocated = std::mem::take(&mut shown.allocated);
            allocated.raise_to(&sum.allocated);
            *shown = Usage { allocated, ..sum.clone() };
            (group.clone(), shown.clone())
        });
        shown.collect()
    }
}
