//! Amounts in thousandths, as Mesos computes them.

use std::fmt;
use std::ops::{Add, Mul, Sub};

/// A non-negative amount. Arithmetic saturates, so no input can wrap around a limit.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Scalar(u64);

impl Scalar {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const ONE: Self = Self(1000);
    /// Beyond any real amount, yet so far below overflow that sums of it subtract back exactly.
    pub(crate) const HUGE: Self = Self(1 << 44);

    pub(crate) const fn from_thousandths(thousandths: u64) -> Self {
        Self(thousandths)
    }

    pub(crate) fn thousandths(self) -> u64 {
        self.0
    }

    /// Rounds as Mesos does. Values that it rejects never make room: negatives count as zero and
    /// NaN as huge.
    pub(crate) fn from_f64(value: f64) -> Self {
        if value.is_nan() {
            return Self::HUGE;
        }
        Self((value * 1000.0).round() as u64).min(Self::HUGE)
    }

    pub(crate) fn to_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub(crate) fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    pub(crate) fn floor(self) -> Self {
        Self(self.0 - self.0 % 1000)
    }

    /// How many times `unit` fits, or `None` if it is zero.
    pub(crate) fn count(self, unit: Self) -> Option<u64> {
        self.0.checked_div(unit.0)
    }

    pub(crate) fn split(self, parts: u64) -> Self {
        Self(self.0 / parts.max(1))
    }

    /// The fraction of `whole` that this is; nothing is a fraction of zero.
    pub(crate) fn fraction_of(self, whole: Self) -> f64 {
        if whole.is_zero() { 0.0 } else { self.0 as f64 / whole.0 as f64 }
    }
}

impl Add for Scalar {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Scalar {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Scalar {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_f64().fmt(f)
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tenths_add_up_exactly() {
        let sum = (0..30).fold(Scalar::ZERO, |sum, _| sum + Scalar::from_f64(0.1));
        assert_eq!(sum, Scalar::ONE * 3);
    }

    #[test]
    fn rounds_to_the_nearest_thousandth() {
        assert_eq!(Scalar::from_f64(1.0004), Scalar::ONE);
        assert_eq!(Scalar::from_f64(0.9996), Scalar::ONE);
    }

    #[test]
    fn invalid_values_make_no_room() {
        assert_eq!(Scalar::from_f64(-7.0), Scalar::ZERO);
        for value in [f64::NAN, f64::INFINITY, 1e300] {
            assert_eq!(Scalar::from_f64(value), Scalar::HUGE);
        }
    }
}
