//! What groups and jobs have used lately: faded by its age for shares, and by period for budgets.

use std::collections::BTreeMap;
use std::f64::consts::LN_2;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use super::calendar::Calendar;
use crate::model::{Balance, Payer, Quantities, ResourceTime};
use crate::policy::{Budget, GroupPath, WhenSpent};

pub(crate) struct PastUse {
    pub calendar: Calendar,
    entries: BTreeMap<Payer, Entry>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    balance: Balance,
    faded_at: Instant,
    /// The periods that `balance.spent` is of.
    period_numbers: [u32; 3],
    pub last_use: Instant,
    /// The last that was logged about its budget.
    pub logged: Spending,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Spending {
    #[default]
    Within,
    NearlySpent,
    Spent,
}

impl PastUse {
    pub(crate) fn new(now: Instant) -> Self {
        Self { calendar: Calendar::new(now), entries: BTreeMap::new() }
    }

    pub(crate) fn size(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn payers_after(&self, last: Option<&Payer>) -> impl Iterator<Item = &Payer> {
        self.entries.range::<Payer, _>((last.map_or(Unbounded, Excluded), Unbounded)).map(|(payer, _)| payer)
    }

    /// Counts what was used evenly over the last `seconds`.
    pub(crate) fn add(
        &mut self,
        payer: &Payer,
        (used, seconds): (&ResourceTime, f64),
        half_life: Option<Duration>,
        now: Instant,
    ) {
        let parts = self.calendar.parts_in_periods(self.calendar.time_at(now), seconds);
        let entry = self.entry(payer, half_life, now);
        entry.last_use = now;
        if let Some(half_life) = half_life {
            let halvings = (seconds / half_life.as_secs_f64()).max(f64::EPSILON);
            entry.balance.past.add_scaled(used, -(-halvings * LN_2).exp_m1() / (halvings * LN_2));
        }
        if matches!(payer, Payer::Group(_)) {
            for (spent, part) in entry.balance.spent.iter_mut().zip(parts) {
                spent.add_scaled(used, part);
            }
        }
    }

    /// Takes over a balance that is `age` seconds old. The calendar must still be at that time.
    pub(crate) fn restore(
        &mut self,
        (payer, balance): &(Payer, Balance),
        age: f64,
        half_life: Option<Duration>,
        now: Instant,
    ) {
        let entry = self.entry(payer, half_life, now);
        entry.balance.past.add_scaled(&balance.past, fading(age, half_life));
        for (spent, earlier) in entry.balance.spent.iter_mut().zip(&balance.spent) {
            *spent += earlier;
        }
    }

    /// Brought up to date, and made if there is none.
    pub(crate) fn entry(&mut self, payer: &Payer, half_life: Option<Duration>, now: Instant) -> &mut Entry {
        let period_numbers = self.calendar.period_numbers();
        let entry = self.entries.entry(payer.clone()).or_insert_with(|| Entry {
            balance: Balance::default(),
            faded_at: now,
            period_numbers,
            last_use: now,
            logged: Spending::default(),
        });
        entry.balance.past.scale(fading((now - entry.faded_at).as_secs_f64(), half_life));
        entry.balance.past.retain(|_, seconds| seconds >= 1.0e-3);
        for (index, spent) in entry.balance.spent.iter_mut().enumerate() {
            if entry.period_numbers[index] != period_numbers[index] {
                *spent = ResourceTime::default();
            }
        }
        entry.faded_at = now;
        entry.period_numbers = period_numbers;
        entry
    }

    pub(crate) fn forget(&mut self, payer: &Payer) {
        self.entries.remove(payer);
    }

    /// The dominant share that would come to its past use, if it had always been had.
    pub(crate) fn past_share(
        &self,
        payer: &Payer,
        total: &Quantities,
        half_life: Duration,
        now: Instant,
    ) -> f64 {
        let Some(entry) = self.entries.get(payer) else { return 0.0 };
        let scale =
            fading((now - entry.faded_at).as_secs_f64(), Some(half_life)) * LN_2 / half_life.as_secs_f64();
        let present = total.iter().filter(|(_, whole)| !whole.is_zero());
        present.map(|(name, whole)| entry.balance.past.get(name) * scale / whole.to_f64()).fold(0.0, f64::max)
    }

    /// What a group has spent in the running period of its budget.
    pub(crate) fn spent(&self, group: &GroupPath, budget: &Budget) -> ResourceTime {
        let period = budget.per as usize;
        let entry = self.entries.get(&Payer::Group(group.text()));
        let current =
            entry.filter(|entry| entry.period_numbers[period] == self.calendar.period_numbers()[period]);
        current.map(|entry| entry.balance.spent[period].clone()).unwrap_or_default()
    }

    /// What follows for the group, if its budget is spent.
    pub(crate) fn verdict(&self, group: &GroupPath, budget: &Budget) -> Option<WhenSpent> {
        budget.most_spent(&self.spent(group, budget)).filter(|(_, part)| *part >= 1.0).map(|_| budget.then)
    }
}

impl Entry {
    pub(crate) fn balance(&self) -> &Balance {
        &self.balance
    }
}

/// What is left of past use after `seconds`.
fn fading(seconds: f64, half_life: Option<Duration>) -> f64 {
    half_life.map_or(0.0, |half_life| (-seconds / half_life.as_secs_f64()).exp2())
}
