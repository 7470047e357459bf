//! Resources multiplied by the time for which they were had.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::quantities::{Name, Quantities};

/// Resource-seconds by name. An amount is negative in a correction of what was counted too high.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ResourceTime(BTreeMap<Name, f64>);

impl ResourceTime {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, f64)> {
        self.0.iter().map(|(name, seconds)| (name, *seconds))
    }

    pub(crate) fn get(&self, name: &Name) -> f64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add_to(&mut self, name: &Name, seconds: f64) {
        if seconds != 0.0 && seconds.is_finite() {
            *self.0.entry(name.clone()).or_default() += seconds;
        }
    }

    /// Adds `amounts` that were had for `seconds`. A number of tasks is no resource.
    pub(crate) fn accrue(&mut self, amounts: &Quantities, seconds: f64) {
        for (name, amount) in amounts.iter().filter(|(name, _)| **name != Name::Tasks) {
            self.add_to(name, amount.to_f64() * seconds);
        }
    }

    pub(crate) fn add_scaled(&mut self, other: &Self, factor: f64) {
        for (name, seconds) in other.iter() {
            self.add_to(name, seconds * factor);
        }
    }

    pub(crate) fn scale(&mut self, factor: f64) {
        for seconds in self.0.values_mut() {
            *seconds *= factor;
        }
    }

    /// Makes each amount at least that of `other`.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        for (name, least) in other.iter() {
            self.add_to(name, (least - self.get(name)).max(0.0));
        }
    }

    pub(crate) fn retain(&mut self, mut is_kept: impl FnMut(&Name, f64) -> bool) {
        self.0.retain(|name, seconds| is_kept(name, *seconds));
    }
}

impl AddAssign<&Self> for ResourceTime {
    fn add_assign(&mut self, other: &Self) {
        self.add_scaled(other, 1.0);
    }
}

impl FromIterator<(Name, f64)> for ResourceTime {
    fn from_iter<I: IntoIterator<Item = (Name, f64)>>(amounts: I) -> Self {
        let mut sum = Self::default();
        for (name, seconds) in amounts {
            sum.add_to(&name, seconds);
        }
        sum
    }
}
