//! Shareable resources on one agent, by the role that they are reserved for.

use std::ops::{AddAssign, SubAssign};

use super::{Quantities, Resource, Role};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Supply {
    unreserved: Quantities,
    reserved: Vec<(Role, Quantities)>,
}

impl Supply {
    /// Leaves out earmarked resources.
    pub(crate) fn of<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let mut supply = Self::default();
        resources.into_iter().for_each(|resource| supply.add(resource));
        supply
    }

    #[inline]
    pub(super) fn add(&mut self, resource: &Resource) {
        if !resource.is_earmarked() {
            self.pool(resource.role.as_ref()).add_to(&resource.name, resource.amount);
        }
    }

    #[inline]
    pub(crate) fn total(&self) -> Quantities {
        self.reserved.iter().fold(self.unreserved.clone(), |sum, (_, pool)| sum + pool)
    }

    #[inline]
    pub(crate) fn usable_by(&self, role: &Role) -> Quantities {
        let inherited = self.reserved.iter().filter(|(owner, _)| role.inherits(owner));
        inherited.fold(self.unreserved.clone(), |sum, (_, pool)| sum + pool)
    }

    #[inline]
    fn pool(&mut self, role: Option<&Role>) -> &mut Quantities {
        let Some(role) = role else { return &mut self.unreserved };
        let index = self.reserved.iter().position(|(owner, _)| owner == role).unwrap_or_else(|| {
            self.reserved.push((role.clone(), Quantities::default()));
            self.reserved.len() - 1
        });
        &mut self.reserved[index].1
    }
}

impl AddAssign<&Self> for Supply {
    fn add_assign(&mut self, other: &Self) {
        self.unreserved += &other.unreserved;
        for (role, pool) in &other.reserved {
            *self.pool(Some(role)) += pool;
        }
    }
}

impl SubAssign<&Self> for Supply {
    fn sub_assign(&mut self, other: &Self) {
        self.unreserved -= &other.unreserved;
        for (role, pool) in &other.reserved {
            *self.pool(Some(role)) -= pool;
        }
        self.reserved.retain(|(_, pool)| !pool.is_zero());
    }
}
