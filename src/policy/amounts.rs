//! Amounts as the config file gives them: absolute, or a part of the cluster or of the limit above.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::{Name, Quantities, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Amount {
    Absolute(Scalar),
    Percent(f64),
    /// In percent, of the nearest limit above. With none it is of the cluster.
    OfParent(f64),
    /// Cancels what `[defaults]` or a pattern set.
    Unlimited,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Amounts(pub BTreeMap<Name, Amount>);

impl Amounts {
    /// A bound, with no entry for what is unlimited.
    pub(crate) fn resolve(&self, cluster: &Quantities) -> Quantities {
        let resolve = |(name, amount): (&Name, &Amount)| match *amount {
            Amount::Absolute(amount) => Some((name.clone(), amount)),
            Amount::Percent(percent) | Amount::OfParent(percent) => {
                Some((name.clone(), Scalar::from_f64(cluster.get(name).to_f64() * percent / 100.0)))
            }
            Amount::Unlimited => None,
        };
        self.0.iter().filter_map(resolve).collect()
    }

    /// The percentage for each resource that has one.
    pub(crate) fn percentages(&self) -> impl Iterator<Item = (&Name, f64)> {
        self.0.iter().filter_map(
            |(name, amount)| if let Amount::Percent(part) = amount { Some((name, *part)) } else { None },
        )
    }

    pub(crate) fn has_part_of_parent(&self) -> bool {
        self.0.values().any(|amount| matches!(amount, Amount::OfParent(_)))
    }

    /// Puts each part of the parent in terms of the `limits` above.
    pub(super) fn under(mut self, limits: &Self) -> Self {
        for (name, amount) in &mut self.0 {
            let Amount::OfParent(part) = *amount else { continue };
            *amount = match limits.0.get(name) {
                Some(Amount::Absolute(limit)) => {
                    Amount::Absolute(Scalar::from_f64(limit.to_f64() * part / 100.0))
                }
                Some(Amount::Percent(limit)) => Amount::Percent(limit * part / 100.0),
                _ => Amount::Percent(part),
            };
        }
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.values().all(|amount| *amount == Amount::Unlimited)
    }

    pub(crate) fn override_with(&mut self, stated: Option<Self>) {
        self.0.extend(stated.unwrap_or_default().0);
    }

    pub(super) fn overridden_by(mut self, other: &Self) -> Self {
        self.0.extend(other.0.clone());
        self
    }
}

impl fmt::Display for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("none");
        }
        let mut separator = "";
        for (name, amount) in &self.0 {
            match (amount, name) {
                (Amount::Unlimited, _) => continue,
                (Amount::Percent(percent), _) => write!(f, "{separator}{name} {percent}% of the cluster")?,
                (Amount::OfParent(percent), _) => write!(f, "{separator}{name} {percent}% of parent")?,
                (Amount::Absolute(size), Name::Mem | Name::Disk) => {
                    write!(f, "{separator}{name} {size} MiB")?
                }
                (Amount::Absolute(amount), _) => write!(f, "{separator}{name} {amount}")?,
            }
            separator = ", ";
        }
        Ok(())
    }
}
