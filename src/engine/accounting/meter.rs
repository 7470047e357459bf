//! What one framework has used since that was last posted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crate::engine::state::by_role::ByRole;
use crate::model::{Account, Allocation, Portion, Quantities, ResourceTime, Role, Unchecked, Usage};

#[derive(Default)]
pub(crate) struct Meter {
    /// `None` until the gate knows who the framework is.
    pub(super) account: Option<Arc<Account>>,
    /// One for each role, if it has several. The first role's comes first.
    pub(super) role_accounts: Vec<(Role, Arc<Account>)>,
    pub(super) unseen: Option<Unseen>,
    rates: Rates,
    read_at: Option<Instant>,
    unposted: Usage,
    unposted_by_role: BTreeMap<Role, ResourceTime>,
    posted_at: Option<Instant>,
}

#[derive(Default, PartialEq)]
pub(crate) struct Rates {
    pub allocated: Quantities,
    /// The same, if it has several roles.
    pub by_role: ByRole,
    pub held: Quantities,
    pub made_room: Quantities,
    pub is_waiting: bool,
}

/// A stretch in which its tasks may have come and gone with no word to the gate. The meter runs on by what the
/// gate last knew, and a snapshot then shows by how much that was wrong.
#[derive(Clone)]
pub(crate) struct Unseen {
    pub opened: Instant,
    /// For how many seconds before that it went on with no meter running.
    pub unmetered: f64,
    /// For how many more an earlier gate metered it.
    inherited: f64,
    /// What it had at the start.
    pub before: Quantities,
    metered: ResourceTime,
    /// When the snapshot that is on its way was asked for, and what had been metered by then.
    pub asked: Option<(Instant, ResourceTime)>,
}

impl Unseen {
    pub(crate) fn new(opened: Instant, unmetered: f64, before: Quantities) -> Self {
        Self { opened, unmetered, inherited: 0.0, before, metered: ResourceTime::default(), asked: None }
    }

    /// Carries on from a checkpoint that was taken `outage` seconds before `opened`.
    pub(super) fn inherit(opened: Instant, outage: f64, last: &Allocation) -> Self {
        let Unchecked { metered, metered_seconds, unmetered_seconds } = last.unchecked.clone();
        Self {
            inherited: metered_seconds,
            metered,
            ..Self::new(opened, outage + unmetered_seconds, last.amounts.clone())
        }
    }

    /// How many seconds before `opened` it began.
    pub(crate) fn lead_in(&self) -> f64 {
        self.unmetered + self.inherited
    }

    /// Stops the stretch at `now`, since the snapshot that is asked for then can say nothing of later times.
    pub(crate) fn ask(&mut self, now: Instant) {
        self.asked = Some((now, self.metered.clone()));
    }

    /// Whether too little can have been missed to ask the master about it.
    pub(crate) fn is_shorter_than(&self, seconds: f64, now: Instant) -> bool {
        self.lead_in() + (now - self.opened).as_secs_f64() < seconds
    }

    pub(crate) fn is_without_use(&self) -> bool {
        self.before.is_zero() && self.metered.is_empty()
    }
}

impl Meter {
    /// The framework may have run in this stretch before the gate knew of it.
    pub(crate) fn new(unseen: Unseen) -> Self {
        Self { unseen: Some(unseen), ..Self::default() }
    }

    pub(crate) fn account(&self) -> Option<&Account> {
        self.account.as_deref()
    }

    /// Whether some of its use is a guess that a snapshot has yet to correct.
    pub(crate) fn is_estimating(&self) -> bool {
        self.unseen.is_some()
    }

    /// There is nothing to correct, or no snapshot will tell how.
    pub(crate) fn forget_unseen(&mut self) {
        self.unseen = None;
    }

    pub(crate) fn set_rates(&mut self, rates: Rates, now: Instant) {
        if rates != self.rates {
            self.read(now);
            self.rates = rates;
        }
    }

    /// A task that had run for so many `seconds` has been preempted.
    pub(crate) fn note_preempted(&mut self, amounts: &Quantities, seconds: f64) {
        self.unposted.preempted.accrue(amounts, seconds);
    }

    /// What was used since the last call, in how many seconds, and in which roles.
    pub(crate) fn take(&mut self, now: Instant) -> (Usage, f64, Vec<Portion>) {
        self.read(now);
        let since = self.posted_at.replace(now).unwrap_or(now);
        let by_role = std::mem::take(&mut self.unposted_by_role);
        (std::mem::take(&mut self.unposted), (now - since).as_secs_f64(), self.portions(by_role))
    }

    /// For use that nobody saw, which is taken to have been divided as it is now.
    pub(crate) fn present_portions(&self) -> Vec<Portion> {
        let mut by_role = BTreeMap::new();
        accrue_by_role(&mut by_role, &self.rates.by_role, 1.0);
        self.portions(by_role)
    }

    fn portions(&self, by_role: BTreeMap<Role, ResourceTime>) -> Vec<Portion> {
        let empty = |(_, account): &(Role, Arc<Account>)| Portion {
            account: account.clone(),
            weights: ResourceTime::default(),
        };
        let mut portions = Vec::from_iter(self.role_accounts.iter().map(empty));
        for (role, time) in by_role {
            let own_roles = || self.role_accounts.iter().map(|(own, _)| own);
            let position = own_roles()
                .position(|own| *own == role)
                .or_else(|| own_roles().position(|own| own.inherits(&role)));
            if let Some(portion) = portions.get_mut(position.unwrap_or(0)) {
                portion.weights += &time;
            }
        }
        portions
    }

    /// What a later gate needs to carry on from the last reading. `None` if there is nothing to carry on.
    pub(crate) fn allocation(&self) -> Option<Allocation> {
        let (account, read_at) = self.account.as_ref().zip(self.read_at)?;
        let (amounts, unchecked) = match &self.unseen {
            None => (self.rates.allocated.clone(), Unchecked::default()),
            Some(unseen) => (
                unseen.before.clone(),
                Unchecked {
                    metered: unseen.metered.clone(),
                    metered_seconds: unseen.inherited + (read_at - unseen.opened).as_secs_f64(),
                    unmetered_seconds: unseen.unmetered,
                },
            ),
        };
        let framework = account.framework.clone();
        let oversight = account.owner.oversight;
        (!amounts.is_zero() || unchecked != Unchecked::default()).then_some(Allocation {
            framework,
            oversight,
            amounts,
            unchecked,
        })
    }

    /// From `since` on, or from its last reading if that is later.
    pub(crate) fn begin_unseen(&mut self, since: Instant) {
        let since = self.read_at.map_or(since, |read_at| read_at.max(since));
        self.read(since);
        self.unseen.get_or_insert_with(|| Unseen::new(since, 0.0, self.rates.allocated.clone()));
    }

    /// All up to now is settled.
    pub(crate) fn begin_anew(&mut self, unseen: Option<Unseen>, now: Instant) {
        self.read(now);
        self.unseen = unseen;
    }

    pub(crate) fn expect_snapshot(&mut self, now: Instant) {
        if self.unseen.is_some() {
            self.read(now);
        }
        if let Some(unseen) = &mut self.unseen {
            unseen.ask(now);
        }
    }

    fn read(&mut self, now: Instant) {
        let seconds = self.read_at.replace(now).map_or(0.0, |last| (now - last).as_secs_f64());
        self.posted_at.get_or_insert(now);
        self.unposted.allocated.accrue(&self.rates.allocated, seconds);
        accrue_by_role(&mut self.unposted_by_role, &self.rates.by_role, seconds);
        self.unposted.held.accrue(&self.rates.held, seconds);
        self.unposted.made_room.accrue(&self.rates.made_room, seconds);
        if self.rates.is_waiting {
            self.unposted.waiting += seconds;
        }
        if let Some(unseen) = &mut self.unseen {
            unseen.metered.accrue(&self.rates.allocated, seconds);
        }
    }
}

fn accrue_by_role(sums: &mut BTreeMap<Role, ResourceTime>, rates: &ByRole, seconds: f64) {
    for (role, amounts) in rates.iter() {
        sums.entry(role.clone()).or_default().accrue(amounts, seconds);
    }
}
