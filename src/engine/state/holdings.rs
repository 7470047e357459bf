//! What one framework holds on one agent, with everything counted once.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Name, Quantities, Reservation, Resource, Role, Scalar, VolumeId};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Holdings {
    /// Kept apart because most holdings have nothing else, and then take no allocation.
    plain: Quantities,
    /// By dynamic reservation; `None` has the volumes outside of any.
    pools: BTreeMap<Option<Arc<Reservation>>, Pool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Pool {
    /// What the framework reserved. Its tasks run inside this at no further cost.
    owned: Quantities,
    used: Quantities,
    volumes: BTreeMap<VolumeId, Volume>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Volume {
    size: Scalar,
    users: usize,
    owned: bool,
}

impl Pool {
    fn occupied(&self) -> Quantities {
        let mut occupied = self.used.clone();
        self.volumes.values().for_each(|volume| occupied.add_to(&Name::Disk, volume.size));
        occupied
    }

    fn volume(&mut self, id: &VolumeId, size: Scalar) -> &mut Volume {
        let volume = self.volumes.entry(id.clone()).or_default();
        volume.size = volume.size.max(size);
        volume
    }
}

impl Holdings {
    pub(crate) fn usage(&self) -> Quantities {
        self.pools.values().fold(self.plain.clone(), |sum, pool| sum + &pool.occupied().max(&pool.owned))
    }

    /// The usage that is not plain, by the role that it is reserved for. A volume outside of any reservation has none.
    pub(super) fn reserved_usage(&self) -> impl Iterator<Item = (Role, Quantities)> {
        self.pools.iter().map(|(reservation, pool)| {
            let role = reservation.as_ref().map(|reservation| reservation.role.clone());
            (role.unwrap_or_default(), pool.occupied().max(&pool.owned))
        })
    }

    /// A copy of just what `resources` fall into, in which using or owning them costs as much as in the whole.
    pub(crate) fn part_for<'a>(&self, resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let mut part = Self::default();
        for resource in resources {
            if let Some((reservation, pool)) = self.pools.get_key_value(&resource.reservation) {
                part.pools.entry(reservation.clone()).or_insert_with(|| pool.clone());
            }
        }
        part
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.plain.is_zero() && self.pools.is_empty()
    }

    /// What the framework made, in a form that [`Self::own`] takes.
    pub(crate) fn owned(&self) -> Vec<Resource> {
        let mut owned = Vec::new();
        for (reservation, pool) in &self.pools {
            let volumes = pool.volumes.iter().filter(|(_, volume)| volume.owned).map(|(id, volume)| {
                Resource { volume: Some(id.clone()), ..Resource::unreserved(Name::Disk, volume.size) }
            });
            let parts = Resource::list(&pool.owned).into_iter().chain(volumes);
            owned.extend(parts.map(|part| Resource { reservation: reservation.clone(), ..part }));
        }
        owned
    }

    /// How much of `resource` the framework could use without adding to its usage.
    pub(crate) fn credit(&self, resource: &Resource) -> Scalar {
        let Some(pool) = self.pools.get(&resource.reservation) else { return Scalar::ZERO };
        let volume = resource.volume.as_ref().and_then(|id| pool.volumes.get(id));
        let spare = pool.owned.get(&resource.name) - pool.occupied().get(&resource.name);
        resource.amount.min(spare + volume.map_or(Scalar::ZERO, |volume| volume.size))
    }

    pub(crate) fn occupy<'a>(&mut self, resources: impl IntoIterator<Item = &'a Resource>) {
        for resource in resources {
            match &resource.volume {
                _ if resource.is_plain() => self.plain.add_to(&resource.name, resource.amount),
                Some(id) => self.pool(resource).volume(id, resource.amount).users += 1,
                None => self.pool(resource).used.add_to(&resource.name, resource.amount),
            }
        }
    }

    pub(crate) fn vacate(&mut self, resources: &[Resource]) {
        for resource in resources {
            if resource.is_plain() {
                self.plain.take(&resource.name, resource.amount);
                continue;
            }
            let pool = self.pool(resource);
            match resource.volume.as_ref().and_then(|id| pool.volumes.get_mut(id)) {
                Some(volume) => volume.users = volume.users.saturating_sub(1),
                None => _ = pool.used.take(&resource.name, resource.amount),
            }
        }
        self.prune();
    }

    /// Records a reservation or a volume that the framework made.
    pub(crate) fn own(&mut self, resource: &Resource) {
        let pool = self.pool(resource);
        match &resource.volume {
            Some(id) => pool.volume(id, resource.amount).owned = true,
            None => pool.owned.add_to(&resource.name, resource.amount),
        }
    }

    /// Gives up what is not among the agent's `existing` reservations and volumes, and takes the
    /// rest out of them, since nothing has two owners.
    pub(crate) fn keep_owned_within(&mut self, existing: &mut Self) {
        for (reservation, pool) in &mut self.pools {
            let there = existing.pools.entry(reservation.clone()).or_default();
            pool.owned = pool.owned.map(|name, amount| there.owned.take(name, amount));
            for (id, volume) in pool.volumes.iter_mut().filter(|(_, volume)| volume.owned) {
                match there.volumes.remove(id) {
                    Some(found) => volume.size = found.size,
                    None => volume.owned = false,
                }
            }
        }
        self.prune();
    }

    /// All reservations and volumes among an agent's resources, as if one framework owned them.
    pub(crate) fn existing(resources: &[Resource]) -> Self {
        let mut existing = Self::default();
        for resource in resources {
            if resource.reservation.is_some() {
                existing.own(&Resource { volume: None, ..resource.clone() });
            }
            if resource.volume.is_some() {
                existing.own(resource);
            }
        }
        existing
    }

    /// Takes over the reservations in `existing` that `is_own` picks.
    pub(crate) fn adopt(&mut self, existing: &mut Self, is_own: impl Fn(&Reservation) -> bool) {
        for (reservation, there) in &mut existing.pools {
            if reservation.as_deref().is_some_and(&is_own) && !there.owned.is_zero() {
                self.pools.entry(reservation.clone()).or_default().owned += &std::mem::take(&mut there.owned);
            }
        }
    }

    fn pool(&mut self, resource: &Resource) -> &mut Pool {
        self.pools.entry(resource.reservation.clone()).or_default()
    }

    fn prune(&mut self) {
        self.pools.retain(|_, pool| {
            pool.volumes.retain(|_, volume| volume.owned || volume.users > 0);
            !(pool.owned.is_zero() && pool.used.is_zero() && pool.volumes.is_empty())
        });
    }
}
