//! Resources multiplied by the time for which they were had.

use std::ops::AddAssign;

use super::quantities::{Name, Quantities};

/// Resource-seconds by name. An amount is negative in a correction of what was counted too high.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ResourceTime(
    /// Sorted. Each group has several of these with two or three names, for which a map takes four times the memory.
    Vec<(Name, f64)>,
);

impl ResourceTime {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, f64)> {
        self.0.iter().map(|(name, seconds)| (name, *seconds))
    }

    pub(crate) fn get(&self, name: &Name) -> f64 {
        self.position(name).map_or(0.0, |position| self.0[position].1)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add_to(&mut self, name: &Name, seconds: f64) {
        if seconds == 0.0 || !seconds.is_finite() {
            return;
        }
        match self.position(name) {
            Ok(position) => self.0[position].1 += seconds,
            Err(position) => self.0.insert(position, (name.clone(), seconds)),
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
        for (_, seconds) in &mut self.0 {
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
        self.0.retain(|(name, seconds)| is_kept(name, *seconds));
    }

    fn position(&self, name: &Name) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| own.cmp(name))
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
