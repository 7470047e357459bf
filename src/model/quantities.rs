//! Amounts by resource name.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::scalar::Scalar;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Name {
    Cpus,
    Mem,
    Disk,
    Gpus,
    /// The number of live tasks. No offer holds it, but it is limited like a resource.
    Tasks,
    Custom(Arc<str>),
}

impl Name {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Cpus => "cpus",
            Self::Mem => "mem",
            Self::Disk => "disk",
            Self::Gpus => "gpus",
            Self::Custom(name) => name,
            Self::Tasks => "tasks",
        }
    }

    /// One of the resources that Mesos itself defines.
    pub(crate) fn usual(resource: &[u8]) -> Option<Self> {
        match resource {
            b"cpus" => Some(Self::Cpus),
            b"mem" => Some(Self::Mem),
            b"disk" => Some(Self::Disk),
            b"gpus" => Some(Self::Gpus),
            _ => None,
        }
    }

    /// Its place in [`USUAL`].
    fn index(&self) -> Option<usize> {
        match self {
            Self::Cpus => Some(0),
            Self::Mem => Some(1),
            Self::Disk => Some(2),
            Self::Gpus => Some(3),
            Self::Tasks => Some(4),
            Self::Custom(_) => None,
        }
    }
}

impl From<&str> for Name {
    fn from(resource: &str) -> Self {
        Self::usual(resource.as_bytes()).unwrap_or_else(|| Self::Custom(resource.into()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.as_str().escape_debug())
    }
}

/// Amounts by name.
///
/// As an amount, a missing name is zero. As a *bound* it is unlimited, and only an explicit zero
/// means none; the methods that take a bound say so.
#[derive(Clone, Default)]
pub(crate) struct Quantities {
    /// For each of [`USUAL`], zero unless its bit in `present` is set.
    usual: [Scalar; USUAL.len()],
    present: u8,
    /// Sorted, and never empty.
    custom: Option<Arc<Vec<(Name, Scalar)>>>,
}

/// Nearly all amounts have only these, and arithmetic on them needs no search.
static USUAL: [Name; 5] = [Name::Cpus, Name::Mem, Name::Disk, Name::Gpus, Name::Tasks];

impl Quantities {
    pub(crate) fn of(name: Name, amount: Scalar) -> Self {
        let mut one = Self::default();
        one.set(&name, amount);
        one
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, Scalar)> {
        let mut left = self.present;
        let mut custom = self.custom().iter();
        std::iter::from_fn(move || match left.trailing_zeros() as usize {
            index if index < USUAL.len() => {
                left &= left - 1;
                Some((&USUAL[index], self.usual[index]))
            }
            _ => custom.next().map(|(name, amount)| (name, *amount)),
        })
    }

    #[inline]
    pub(crate) fn get(&self, name: &Name) -> Scalar {
        name.index().map_or_else(|| self.bound(name).unwrap_or_default(), |index| self.usual[index])
    }

    #[inline]
    pub(crate) fn bound(&self, name: &Name) -> Option<Scalar> {
        match name.index() {
            Some(index) => self.has(index).then_some(self.usual[index]),
            None => self.position(name).ok().map(|index| self.custom()[index].1),
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, name: &Name, amount: Scalar) {
        match name.index() {
            Some(index) => (self.usual[index], self.present) = (amount, self.present | 1 << index),
            None => self.set_custom(name, amount),
        }
    }

    #[inline]
    pub(crate) fn add_to(&mut self, name: &Name, amount: Scalar) {
        self.set(name, self.get(name) + amount);
    }

    /// Takes up to `amount` and returns what was there to take.
    pub(crate) fn take(&mut self, name: &Name, amount: Scalar) -> Scalar {
        let Some(held) = self.bound(name) else { return Scalar::ZERO };
        self.set(name, held - amount);
        amount.min(held)
    }

    #[inline]
    pub(crate) fn is_zero(&self) -> bool {
        self.usual.iter().all(|amount| amount.is_zero())
            && self.custom().iter().all(|(_, amount)| amount.is_zero())
    }

    /// Whether, as a bound, this limits nothing.
    pub(crate) fn is_unbounded(&self) -> bool {
        self.present == 0 && self.custom.is_none()
    }

    #[inline]
    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.usual.iter().zip(&other.usual).all(|(own, other)| other <= own)
            && other.custom().iter().all(|(name, amount)| *amount <= self.get(name))
    }

    /// Whether both have some of one resource.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.iter().any(|(name, amount)| !amount.is_zero() && !other.get(name).is_zero())
    }

    /// How many tasks this allows as a bound.
    pub(crate) fn most_tasks(&self) -> Option<u64> {
        self.bound(&Name::Tasks)?.count(Scalar::ONE)
    }

    /// How many whole `unit`s fit.
    pub(crate) fn count(&self, unit: &Self) -> u64 {
        unit.iter().filter_map(|(name, amount)| self.get(name).count(amount)).min().unwrap_or(0)
    }

    /// The first resource of which there is more than `bound` allows.
    pub(crate) fn excess_over(&self, bound: &Self) -> Option<&Name> {
        self.iter()
            .find(|(name, amount)| bound.bound(name).is_some_and(|most| *amount > most))
            .map(|(name, _)| name)
    }

    #[inline]
    pub(crate) fn is_within(&self, bound: &Self) -> bool {
        (0..USUAL.len()).all(|index| !bound.has(index) || self.usual[index] <= bound.usual[index])
            && bound.custom().iter().all(|(name, most)| self.get(name) <= *most)
    }

    /// These amounts, cut down to `bound`.
    #[inline]
    pub(crate) fn within(&self, bound: &Self) -> Self {
        let mut cut = self.clone();
        for (index, (amount, most)) in cut.usual.iter_mut().zip(bound.usual).enumerate() {
            *amount = if bound.has(index) { most.min(*amount) } else { *amount };
        }
        cut.merge_custom(bound, |own, most| own.map(|own| own.min(most)));
        cut
    }

    /// Makes this bound at least as strict as `other`.
    #[inline]
    pub(crate) fn tighten(&mut self, other: &Self) {
        for (index, most) in other.usual.into_iter().enumerate() {
            if other.has(index) && (!self.has(index) || most < self.usual[index]) {
                self.usual[index] = most;
            }
        }
        self.present |= other.present;
        self.merge_custom(other, |own, most| Some(own.map_or(most, |own| own.min(most))));
    }

    /// The larger amount of each resource.
    #[inline]
    pub(crate) fn max(&self, other: &Self) -> Self {
        let mut larger = self.clone();
        larger.usual.iter_mut().zip(other.usual).for_each(|(own, other)| *own = other.max(*own));
        larger.present |= other.present;
        larger.merge_custom(other, |own, other| own.max(Some(other)));
        larger
    }

    /// The largest fraction that any resource is of `whole`.
    pub(crate) fn dominant_fraction(&self, whole: &Self) -> f64 {
        self.iter().map(|(name, amount)| amount.fraction_of(whole.get(name))).fold(0.0, f64::max)
    }

    /// Whether a task could run in this: every task needs some cpu and some memory.
    pub(crate) fn can_run_a_task(&self) -> bool {
        !self.get(&Name::Cpus).is_zero() && !self.get(&Name::Mem).is_zero()
    }

    pub(crate) fn map(&self, mut amount_of: impl FnMut(&Name, Scalar) -> Scalar) -> Self {
        let mut mapped = self.clone();
        self.iter().for_each(|(name, amount)| mapped.set(name, amount_of(name, amount)));
        mapped
    }

    pub(crate) fn scaled(&self, factor: f64) -> Self {
        self.map(|_, amount| Scalar::from_f64(amount.to_f64() * factor))
    }

    fn has(&self, index: usize) -> bool {
        self.present & 1 << index != 0
    }

    /// Sets what `merge` makes of this one's and `other`'s amounts, for each custom name of `other`.
    #[inline]
    fn merge_custom(&mut self, other: &Self, merge: fn(Option<Scalar>, Scalar) -> Option<Scalar>) {
        #[cold]
        fn each(
            own: &mut Quantities,
            other: &[(Name, Scalar)],
            merge: fn(Option<Scalar>, Scalar) -> Option<Scalar>,
        ) {
            for (name, amount) in other {
                if let Some(merged) = merge(own.bound(name), *amount) {
                    own.set(name, merged);
                }
            }
        }
        if let Some(custom) = &other.custom {
            each(self, custom, merge);
        }
    }

    #[cold]
    fn set_custom(&mut self, name: &Name, amount: Scalar) {
        let position = self.position(name);
        let custom = Arc::make_mut(self.custom.get_or_insert_default());
        match position {
            Ok(index) => custom[index].1 = amount,
            Err(index) => custom.insert(index, (name.clone(), amount)),
        }
    }

    fn custom(&self) -> &[(Name, Scalar)] {
        self.custom.as_deref().map_or(&[], Vec::as_slice)
    }

    #[cold]
    fn position(&self, name: &Name) -> Result<usize, usize> {
        self.custom().binary_search_by(|(own, _)| own.cmp(name))
    }
}

impl PartialEq for Quantities {
    fn eq(&self, other: &Self) -> bool {
        self.usual == other.usual
            && (self.custom.is_none() && other.custom.is_none()
                || self.contains(other) && other.contains(self))
    }
}

impl Eq for Quantities {}

impl Hash for Quantities {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.usual.hash(hasher);
    }
}

impl AddAssign<&Self> for Quantities {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        for (index, (own, more)) in self.usual.iter_mut().zip(other.usual).enumerate() {
            *own = *own + more;
            self.present |= u8::from(!more.is_zero()) << index;
        }
        self.merge_custom(other, |own, more| (!more.is_zero()).then(|| own.unwrap_or_default() + more));
    }
}

/// Stops at zero and adds no names, so it also takes an amount out of a bound.
impl SubAssign<&Self> for Quantities {
    #[inline]
    fn sub_assign(&mut self, other: &Self) {
        self.usual.iter_mut().zip(other.usual).for_each(|(own, less)| *own = *own - less);
        self.merge_custom(other, |own, less| own.map(|own| own - less));
    }
}

impl Add<&Self> for Quantities {
    type Output = Self;

    #[inline]
    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
    }
}

impl Sub<&Self> for Quantities {
    type Output = Self;

    #[inline]
    fn sub(mut self, other: &Self) -> Self {
        self -= other;
        self
    }
}

impl Mul<u64> for &Quantities {
    type Output = Quantities;

    fn mul(self, times: u64) -> Quantities {
        self.map(|_, amount| amount * times)
    }
}

impl FromIterator<(Name, Scalar)> for Quantities {
    fn from_iter<I: IntoIterator<Item = (Name, Scalar)>>(amounts: I) -> Self {
        let mut sum = Self::default();
        for (name, amount) in amounts {
            sum.add_to(&name, amount);
        }
        sum
    }
}

impl<const N: usize> From<[(&str, f64); N]> for Quantities {
    fn from(amounts: [(&str, f64); N]) -> Self {
        amounts.into_iter().map(|(name, value)| (name.into(), Scalar::from_f64(value))).collect()
    }
}

/// Mesos's own spelling: `cpus:4;mem:8192`.
impl fmt::Display for Quantities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("nothing");
        }
        let mut separator = "";
        for (name, amount) in self.iter().filter(|(_, amount)| !amount.is_zero()) {
            write!(f, "{separator}{name}:{amount}")?;
            separator = ";";
        }
        Ok(())
    }
}

/// As an object of numbers.
impl Serialize for Quantities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, amount)| (name.as_str(), amount.to_f64())))
    }
}

impl<'de> Deserialize<'de> for Quantities {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amounts = BTreeMap::<String, f64>::deserialize(deserializer)?;
        Ok(amounts.iter().map(|(name, amount)| (name.as_str().into(), Scalar::from_f64(*amount))).collect())
    }
}

impl fmt::Debug for Quantities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_name_is_unlimited_as_a_bound_and_zero_as_an_amount() {
        let offer = Quantities::from([("cpus", 8.0), ("mem", 64.0), ("gpus", 1.0)]);
        let limit = Quantities::from([("cpus", 2.0), ("gpus", 0.0)]);
        assert_eq!(offer.within(&limit), [("cpus", 2.0), ("mem", 64.0)].into());
        assert!(offer.within(&limit).is_within(&limit));
        assert!(!limit.contains(&offer.within(&limit)));
    }

    #[test]
    fn counts_by_the_scarcest_resource() {
        let offer = Quantities::from([("cpus", 8.0), ("mem", 100.0)]);
        assert_eq!(offer.count(&[("cpus", 1.0), ("mem", 30.0)].into()), 3);
        assert_eq!(offer.count(&[("cpus", 1.0), ("gpus", 1.0)].into()), 0);
    }
}
