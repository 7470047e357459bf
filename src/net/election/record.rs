//! The records that a successor needs, as protobuf. Field numbers never change, and a record of an
//! unknown kind is skipped, so that gates of different releases can follow one another.

use std::sync::Arc;

use prost::{Message, Oneof};

use crate::model::{
    Entry, FrameworkId, JobRecord, Mode, OverrideOrder, Reservation, Resource, Scalar, StateRecord,
};
use crate::storage::state::checkpoint;

/// In bytes. It has a node to itself, which ZooKeeper limits to a megabyte.
const LARGEST_CHECKPOINT: usize = 850_000;

#[derive(Message)]
pub(super) struct SharedRecords {
    #[prost(message, repeated, tag = "1")]
    pub list: Vec<SharedRecord>,
}

#[derive(Message)]
pub(super) struct SharedRecord {
    #[prost(bytes, tag = "1")]
    framework: Vec<u8>,
    #[prost(oneof = "Fact", tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11")]
    fact: Option<Fact>,
}

#[derive(Oneof)]
enum Fact {
    #[prost(bool, tag = "2")]
    SwitchEnforces(bool),
    #[prost(double, tag = "3")]
    PausedUntil(f64),
    #[prost(uint32, tag = "4")]
    Strikes(u32),
    #[prost(string, tag = "5")]
    ServedBy(String),
    #[prost(message, tag = "6")]
    Reservations(Reservations),
    #[prost(message, tag = "7")]
    HeldTask(HeldTask),
    #[prost(message, tag = "8")]
    Checkpoint(checkpoint::Stored),
    /// As JSON.
    #[prost(string, tag = "9")]
    Override(String),
    /// As JSON, with its key.
    #[prost(string, tag = "10")]
    Order(String),
    #[prost(message, tag = "11")]
    Job(Job),
}

#[derive(Message)]
struct Job {
    #[prost(int64, tag = "1")]
    arrival: i64,
    #[prost(double, optional, tag = "2")]
    first_launch: Option<f64>,
    #[prost(sint32, optional, tag = "3")]
    priority: Option<i32>,
    #[prost(double, optional, tag = "4")]
    priority_until: Option<f64>,
}

#[derive(Message)]
struct HeldTask {
    #[prost(bytes, tag = "1")]
    task: Vec<u8>,
    #[prost(bytes, tag = "2")]
    agent: Vec<u8>,
}

#[derive(Message)]
struct Reservations {
    #[prost(bytes, tag = "1")]
    agent: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    parts: Vec<Part>,
}

#[derive(Message)]
struct Part {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(double, tag = "2")]
    amount: f64,
    /// That of its dynamic reservation.
    #[prost(bytes, optional, tag = "3")]
    role: Option<Vec<u8>>,
    #[prost(string, optional, tag = "4")]
    principal: Option<String>,
    /// Keys and values in turn.
    #[prost(string, repeated, tag = "5")]
    labels: Vec<String>,
    #[prost(bytes, optional, tag = "6")]
    volume: Option<Vec<u8>>,
}

pub(crate) fn is_shared(record: &StateRecord) -> bool {
    matches!(
        record,
        StateRecord::Switch(_)
            | StateRecord::Pause(_)
            | StateRecord::Strikes(_)
            | StateRecord::Served(_)
            | StateRecord::Reservations(..)
            | StateRecord::HeldTask(..)
            | StateRecord::Checkpoint(_)
            | StateRecord::Override(..)
            | StateRecord::Order(..)
            | StateRecord::Job(_)
    )
}

impl SharedRecord {
    pub(super) fn new(framework: &FrameworkId, record: &StateRecord) -> Self {
        let fact = match record {
            StateRecord::Switch(mode) => mode.map(|mode| Fact::SwitchEnforces(mode == Mode::Enforce)),
            StateRecord::Pause(until) => until.map(Fact::PausedUntil),
            StateRecord::Strikes(strikes) => Some(Fact::Strikes(*strikes)),
            StateRecord::Served(gate) => gate.clone().map(Fact::ServedBy),
            StateRecord::Reservations(agent, parts) => Some(Fact::Reservations(Reservations {
                agent: agent.as_ref().into(),
                parts: parts.iter().map(Part::new).collect(),
            })),
            StateRecord::HeldTask(task, Some(agent)) => {
                Some(Fact::HeldTask(HeldTask { task: task.as_ref().into(), agent: agent.as_ref().into() }))
            }
            StateRecord::Checkpoint(Some(checkpoint)) => {
                let mut stored = checkpoint::Stored::new(checkpoint);
                stored.shrink_to(LARGEST_CHECKPOINT);
                Some(Fact::Checkpoint(stored))
            }
            StateRecord::Override(_, Some(order)) => serde_json::to_string(&**order).ok().map(Fact::Override),
            StateRecord::Order(key, Some(entry)) => {
                serde_json::to_string(&(key, &**entry)).ok().map(Fact::Order)
            }
            StateRecord::Job(job) => {
                job.map(|JobRecord { arrival, first_launch, priority, priority_until }| {
                    Fact::Job(Job { arrival, first_launch, priority, priority_until })
                })
            }
            // A blank record is simply left out.
            StateRecord::HeldTask(_, None)
            | StateRecord::Checkpoint(None)
            | StateRecord::Override(_, None)
            | StateRecord::Order(_, None) => None,
            // These are about one gate's own connections and log.
            StateRecord::Lease(_)
            | StateRecord::Driver(_)
            | StateRecord::DriverOffer(..)
            | StateRecord::DriverTask(..)
            | StateRecord::Command(..)
            | StateRecord::Entry(..) => None,
        };
        Self { framework: framework.as_ref().into(), fact }
    }

    pub(super) fn into_state_record(self) -> Option<(FrameworkId, StateRecord)> {
        let record = match self.fact? {
            Fact::SwitchEnforces(enforces) => {
                StateRecord::Switch(Some(if enforces { Mode::Enforce } else { Mode::Observe }))
            }
            Fact::PausedUntil(until) => StateRecord::Pause(Some(until)),
            Fact::Strikes(strikes) => StateRecord::Strikes(strikes),
            Fact::HeldTask(HeldTask { task, agent }) => {
                StateRecord::HeldTask(task.as_slice().into(), Some(agent.as_slice().into()))
            }
            Fact::Checkpoint(stored) => StateRecord::Checkpoint(Some(stored.into_checkpoint().into())),
            Fact::Override(json) => {
                let order: OverrideOrder = serde_json::from_str(&json).ok()?;
                StateRecord::Override(order.id, Some(order.into()))
            }
            Fact::Order(json) => {
                let (key, entry): (u64, Entry) = serde_json::from_str(&json).ok()?;
                StateRecord::Order(key, Some(entry.into()))
            }
            Fact::Job(Job { arrival, first_launch, priority, priority_until }) => {
                StateRecord::Job(Some(JobRecord { arrival, first_launch, priority, priority_until }))
            }
            Fact::ServedBy(gate) => StateRecord::Served(Some(gate)),
            Fact::Reservations(Reservations { agent, parts }) => StateRecord::Reservations(
                agent.as_slice().into(),
                parts.into_iter().map(Part::into_resource).collect(),
            ),
        };
        Some((self.framework.as_slice().into(), record))
    }
}

impl Part {
    fn new(resource: &Resource) -> Self {
        let reservation = resource.reservation.as_deref();
        let labels = reservation.iter().flat_map(|reservation| &reservation.labels);
        Self {
            name: resource.name.as_str().into(),
            amount: resource.amount.to_f64(),
            role: reservation.map(|reservation| reservation.role.as_ref().into()),
            principal: reservation.and_then(|reservation| reservation.principal.clone()),
            labels: labels.flat_map(|(key, value)| [key.clone(), value.clone()]).collect(),
            volume: resource.volume.as_ref().map(|volume| volume.as_ref().into()),
        }
    }

    fn into_resource(self) -> Resource {
        let Self { name, amount, role, principal, labels, volume } = self;
        let labels = labels.as_chunks().0.iter().map(|[key, value]| (key.clone(), value.clone())).collect();
        Resource {
            reservation: role
                .map(|role| Arc::new(Reservation::new(role.as_slice().into(), principal, labels))),
            volume: volume.map(|volume| volume.as_slice().into()),
            ..Resource::unreserved(name.as_str().into(), Scalar::from_f64(amount))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a gate of the first release writes. Every later one must read this unchanged.
    const SAMPLE: &str = concat!(
        "0a050a016610000a0c0a0166190000000065cddd410a050a016620020a080a01662a03673a310a2f0a0166322a0a0161",
        "12250a046469736b11000000000000f03f1a037765622203616e612a016b2a0176320464617461",
    );

    #[test]
    fn a_job_reaches_the_successor_whole() {
        let job = JobRecord { arrival: 7, first_launch: Some(2e9), priority: Some(-3), priority_until: None };
        let record = StateRecord::Job(Some(job));
        let sent = SharedRecord::new(&"f".into(), &record).encode_to_vec();
        let read = SharedRecord::decode(sent.as_slice()).unwrap().into_state_record();
        assert!(is_shared(&record));
        assert_eq!(read, Some(("f".into(), record)));
    }

    #[test]
    fn released_records_are_read_whole_and_unknown_ones_are_skipped() {
        let labels = vec![("k".into(), "v".into())];
        let reservation =
            Some(Arc::new(Reservation { role: "web".into(), principal: Some("ana".into()), labels }));
        let disk = Resource {
            reservation,
            volume: Some("data".into()),
            ..Resource::unreserved("disk".into(), Scalar::ONE)
        };
        let records = [
            StateRecord::Switch(Some(Mode::Observe)),
            StateRecord::Pause(Some(2e9)),
            StateRecord::Strikes(2),
            StateRecord::Served(Some("g:1".into())),
            StateRecord::Reservations("a".into(), vec![disk]),
        ];
        let list = records.iter().map(|record| SharedRecord::new(&"f".into(), record)).collect();
        assert_eq!(hex::encode(SharedRecords { list }.encode_to_vec()), SAMPLE);

        let with_unknown = hex::decode(format!("{SAMPLE}0a050a01667801")).unwrap();
        let read = SharedRecords::decode(with_unknown.as_slice())
            .unwrap()
            .list
            .into_iter()
            .filter_map(SharedRecord::into_state_record);
        assert_eq!(Vec::from_iter(read), records.map(|record| ("f".into(), record)));
    }
}
