//! Amounts of one framework, told apart by the role in which it has them.

use smallvec::SmallVec;

use crate::model::{Quantities, Role};

/// Sorted. Nearly all frameworks have one role, and then this takes no allocation.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ByRole(SmallVec<[(Role, Quantities); 1]>);

impl ByRole {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Role, &Quantities)> {
        self.0.iter().map(|(role, amounts)| (role, amounts))
    }

    #[cfg(test)]
    pub(super) fn sum(&self) -> Quantities {
        self.0.iter().fold(Quantities::default(), |sum, (_, amounts)| sum + amounts)
    }

    pub(crate) fn add(&mut self, role: &Role, amounts: &Quantities) {
        match self.find(role) {
            Ok(position) => self.0[position].1 += amounts,
            Err(_) if amounts.is_zero() => {}
            Err(position) => self.0.insert(position, (role.clone(), amounts.clone())),
        }
    }

    pub(crate) fn subtract(&mut self, role: &Role, amounts: &Quantities) {
        let Ok(position) = self.find(role) else { return };
        self.0[position].1 -= amounts;
        // The last one stays, so that the API goes on naming its resources with 0.
        if self.0.len() > 1 && self.0[position].1.is_zero() {
            self.0.remove(position);
        }
    }

    fn find(&self, role: &Role) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| own.cmp(role))
    }
}
