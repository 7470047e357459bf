//! A checkpoint as protobuf, for the disk and for ZooKeeper. Field numbers never change.

use std::collections::BTreeMap;

use prost::Message;
use rusqlite::types::Type;

use crate::model::{
    Allocation, Balance, Boot, Checkpoint, Name, Oversight, Payer, ResourceTime, Scalar, Unchecked,
};
use crate::util::text::bounded;

#[derive(Message)]
pub(crate) struct Stored {
    #[prost(double, tag = "1")]
    time: f64,
    /// The day, the week and the month.
    #[prost(message, repeated, tag = "2")]
    periods: Vec<StoredPeriod>,
    #[prost(message, repeated, tag = "3")]
    balances: Vec<StoredBalance>,
    #[prost(message, repeated, tag = "4")]
    allocations: Vec<StoredAllocation>,
    #[prost(message, repeated, tag = "5")]
    terms: Vec<StoredTerm>,
    #[prost(string, optional, tag = "6")]
    boot_id: Option<String>,
    #[prost(double, optional, tag = "7")]
    boot_time: Option<f64>,
}

#[derive(Message)]
struct StoredPeriod {
    #[prost(double, tag = "1")]
    start: f64,
    #[prost(double, tag = "2")]
    end: f64,
}

#[derive(Message)]
struct StoredBalance {
    #[prost(string, tag = "1")]
    group: String,
    /// Only a job has these two.
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
    #[prost(string, tag = "3")]
    user: String,
    #[prost(message, optional, tag = "4")]
    past: Option<Amounts>,
    /// For each period.
    #[prost(message, repeated, tag = "5")]
    spent: Vec<Amounts>,
}

#[derive(Message)]
struct StoredAllocation {
    #[prost(bytes, tag = "1")]
    framework: Vec<u8>,
    #[prost(uint32, tag = "2")]
    oversight: u32,
    #[prost(message, optional, tag = "3")]
    amounts: Option<Amounts>,
    #[prost(double, tag = "4")]
    tasks: f64,
    #[prost(message, optional, tag = "5")]
    metered: Option<Amounts>,
    #[prost(double, tag = "6")]
    metered_seconds: f64,
    #[prost(double, tag = "7")]
    unmetered_seconds: f64,
}

#[derive(Message)]
struct StoredTerm {
    #[prost(string, tag = "1")]
    gate: String,
    #[prost(double, tag = "2")]
    since: f64,
}

#[derive(Message)]
struct Amounts {
    #[prost(btree_map = "string, double", tag = "1")]
    by_name: BTreeMap<String, f64>,
}

impl Stored {
    pub(crate) fn new(checkpoint: &Checkpoint) -> Self {
        let periods =
            checkpoint.periods.iter().map(|period| StoredPeriod { start: period.start, end: period.end });
        let terms =
            checkpoint.terms.iter().map(|(gate, since)| StoredTerm { gate: gate.clone(), since: *since });
        Self {
            time: checkpoint.time,
            periods: periods.collect(),
            balances: checkpoint.balances.iter().map(StoredBalance::new).collect(),
            allocations: checkpoint.allocations.iter().map(StoredAllocation::new).collect(),
            terms: terms.collect(),
            boot_id: checkpoint.boot.as_ref().map(|boot| boot.id.clone()),
            boot_time: checkpoint.boot.as_ref().map(|boot| boot.time),
        }
    }

    /// Leaves out what matters least until it fits in `most` bytes: the allocations, which only help an
    /// estimate, and then the balances of jobs before those of groups, each the lightest first.
    pub(crate) fn shrink_to(&mut self, most: usize) {
        let mut size = self.encoded_len();
        while size > most
            && let Some(left_out) = self.allocations.pop()
        {
            size -= left_out.encoded_len();
        }
        if size > most {
            self.balances.sort_by(|one, other| {
                one.name.is_some().cmp(&other.name.is_some()).then(other.cpus().total_cmp(&one.cpus()))
            });
        }
        while size > most
            && let Some(left_out) = self.balances.pop()
        {
            size -= left_out.encoded_len();
        }
    }

    pub(crate) fn from_column(blob: &[u8]) -> rusqlite::Result<Self> {
        Self::decode(blob)
            .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Blob, error.into()))
    }

    pub(crate) fn into_checkpoint(self) -> Checkpoint {
        let mut periods = self.periods.into_iter().map(|period| period.start..period.end);
        Checkpoint {
            time: self.time,
            periods: std::array::from_fn(|_| periods.next().unwrap_or_default()),
            balances: self.balances.into_iter().map(StoredBalance::into_balance).collect(),
            allocations: self.allocations.into_iter().map(StoredAllocation::into_allocation).collect(),
            terms: self.terms.into_iter().map(|term| (term.gate, term.since)).collect(),
            boot: self.boot_id.zip(self.boot_time).map(|(id, time)| Boot { id, time }),
        }
    }
}

impl StoredBalance {
    fn new((payer, balance): &(Payer, Balance)) -> Self {
        let (group, name, user) = match payer.clone() {
            Payer::Group(group) => (group, None, String::new()),
            Payer::Job { group, user, name } => (group, Some(name), user),
        };
        let spent = balance.spent.iter().map(|spent| Amounts::new(spent.iter())).collect();
        Self { group, name, user, past: Some(Amounts::new(balance.past.iter())), spent }
    }

    fn cpus(&self) -> f64 {
        self.past.iter().chain(&self.spent).filter_map(|amounts| amounts.by_name.get("cpus")).sum()
    }

    fn into_balance(self) -> (Payer, Balance) {
        let Self { group, name, user, past, spent } = self;
        let group = Vec::from_iter(group.split('/').map(bounded)).join("/");
        let payer = match name {
            Some(name) => Payer::Job { group, user: bounded(&user), name: bounded(&name) },
            None => Payer::Group(group),
        };
        let time =
            |amounts: Option<&Amounts>| ResourceTime::from_iter(amounts.into_iter().flat_map(Amounts::iter));
        (
            payer,
            Balance {
                past: time(past.as_ref()),
                spent: std::array::from_fn(|period| time(spent.get(period))),
            },
        )
    }
}

impl StoredAllocation {
    fn new(Allocation { framework, oversight, amounts, unchecked }: &Allocation) -> Self {
        let resources = amounts.iter().filter(|(name, _)| **name != Name::Tasks);
        Self {
            framework: framework.as_ref().into(),
            oversight: *oversight as u32,
            amounts: Some(Amounts::new(resources.map(|(name, amount)| (name, amount.to_f64())))),
            tasks: amounts.get(&Name::Tasks).to_f64(),
            metered: (!unchecked.metered.is_empty()).then(|| Amounts::new(unchecked.metered.iter())),
            metered_seconds: unchecked.metered_seconds,
            unmetered_seconds: unchecked.unmetered_seconds,
        }
    }

    fn into_allocation(self) -> Allocation {
        let amounts = self.amounts.iter().flat_map(Amounts::iter).chain([(Name::Tasks, self.tasks)]);
        Allocation {
            framework: self.framework.as_slice().into(),
            oversight: Oversight::from_stored(self.oversight as usize),
            amounts: amounts.map(|(name, amount)| (name, Scalar::from_f64(amount))).collect(),
            unchecked: Unchecked {
                metered: self.metered.iter().flat_map(Amounts::iter).collect(),
                metered_seconds: self.metered_seconds,
                unmetered_seconds: self.unmetered_seconds,
            },
        }
    }
}

impl Amounts {
    fn new<'a>(amounts: impl Iterator<Item = (&'a Name, f64)>) -> Self {
        Self { by_name: amounts.map(|(name, amount)| (name.as_str().into(), amount)).collect() }
    }

    fn iter(&self) -> impl Iterator<Item = (Name, f64)> {
        self.by_name.iter().map(|(name, amount)| (name.as_str().into(), *amount))
    }
}
