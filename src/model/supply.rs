//! Shareable resources on one agent, by the role that they are reserved for.

use std::ops::{AddAssign, Sub, SubAssign};

use super::ids::Role;
use super::quantities::Quantities;
use super::resource::Resource;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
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

    pub(crate) fn unreserved(unreserved: Quantities) -> Self {
        Self { unreserved, reserved: Vec::new() }
    }

    pub(crate) fn of_ordinary<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        Self::of(resources.into_iter().filter(|resource| resource.is_ordinary()))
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

    /// The entries that give a role `amounts`, from what is reserved for it first.
    pub(crate) fn entries_for(&self, role: &Role, amounts: &Quantities) -> Vec<Resource> {
        let reserved = self.reserved.iter().filter(|(owner, _)| role.inherits(owner));
        let pools = reserved.map(|(owner, pool)| (Some(owner), pool)).chain([(None, &self.unreserved)]);
        let mut left = amounts.clone();
        let entries = pools.flat_map(|(owner, pool)| {
            let taken = Resource::list(&pool.map(|name, amount| left.take(name, amount)));
            taken.into_iter().map(move |entry| Resource { role: owner.cloned(), ..entry })
        });
        entries.collect()
    }

    /// Takes `amounts` for a role, from what is reserved for it first.
    pub(crate) fn take(&mut self, role: &Role, amounts: &Quantities) {
        let mut left = amounts.clone();
        for (_, pool) in self.reserved.iter_mut().filter(|(owner, _)| role.inherits(owner)) {
            left = left.map(|name, amount| amount - pool.take(name, amount));
        }
        self.unreserved -= &left;
    }

    /// How much of this `other` does not have in the same pools.
    pub(crate) fn beyond(&self, other: &Self) -> Quantities {
        let mut rest = self.clone();
        rest -= other;
        rest.total()
    }

    pub(crate) fn scaled(&self, factor: f64) -> Self {
        let reserved = self.reserved.iter().map(|(owner, pool)| (owner.clone(), pool.scaled(factor)));
        Self { unreserved: self.unreserved.scaled(factor), reserved: reserved.collect() }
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

impl Sub<&Self> for Supply {
    type Output = Self;

    fn sub(mut self, other: &Self) -> Self {
        self -= other;
        self
    }
}
