//! Amounts as the config file gives them: absolute, or a part of the cluster.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::{Name, Quantities, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Amount {
    Absolute(Scalar),
    Percent(f64),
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
            Amount::Percent(percent) => {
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
