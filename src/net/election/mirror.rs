//! Copies to ZooKeeper what a successor needs and the master cannot tell it.
//!
//! State records are spread over nodes by a checksum, since one node holds under a megabyte.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use prost::Message as _;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::error;
use zookeeper_client::{Acls, Client, Error};

use super::record::{SharedRecord, SharedRecords, is_shared};
use crate::model::{FrameworkId, RecordKey, StateRecord};
use crate::net::master::zookeeper::ensure_path;
use crate::storage::state::Store;
use crate::util::commit::WriteProgress;

const NODES: u32 = 64;
const LARGEST_NODE: usize = 900_000;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

type Records = Vec<(FrameworkId, StateRecord)>;

pub(crate) struct Mirror {
    path: String,
    acls: Acls<'static>,
    state: Mutex<State>,
    wake: Notify,
    progress: WriteProgress,
}

#[derive(Default)]
struct State {
    nodes: BTreeMap<u32, BTreeMap<(FrameworkId, RecordKey), StateRecord>>,
    unwritten: BTreeSet<u32>,
    changes: u64,
}

impl Mirror {
    /// The records are `None` if no gate has written any.
    pub(super) async fn load(
        client: &Client,
        path: String,
        acls: Acls<'static>,
    ) -> Result<(Self, Option<Records>), Error> {
        ensure_path(client, &path, acls).await?;
        let children = client.list_children(&path).await?;
        let mut records = Vec::new();
        let paths: Vec<String> = children.iter().map(|child| format!("{path}/{child}")).collect();
        let nodes = try_join_all(paths.iter().map(|node| client.get_data(node)));
        let mut was_written = false;
        for (child, (data, stat)) in children.iter().zip(nodes.await?) {
            was_written |= stat.version > 0 || !data.is_empty();
            match SharedRecords::decode(data.as_slice()) {
                Ok(shared) => {
                    records.extend(shared.list.into_iter().filter_map(SharedRecord::into_state_record))
                }
                Err(_) => error!("{path}/{child} in ZooKeeper is damaged; going on without it"),
            }
        }
        let mirror = Self {
            path,
            acls,
            state: Mutex::default(),
            wake: Notify::new(),
            progress: WriteProgress::default(),
        };
        records.iter().for_each(|(framework, record)| mirror.persist(framework, record));
        mirror.state.lock().unwritten.clear();
        Ok((mirror, was_written.then_some(records)))
    }

    pub(crate) fn persist(&self, framework: &FrameworkId, record: &StateRecord) {
        if !is_shared(record) {
            return;
        }
        let number = node_of(framework, record);
        let key = (framework.clone(), record.key());
        let mut state = self.state.lock();
        let node = state.nodes.entry(number).or_default();
        let has_changed = match record.is_blank() {
            true => node.remove(&key).is_some(),
            false => node.insert(key, record.clone()).as_ref() != Some(record),
        };
        if has_changed {
            state.unwritten.insert(number);
            state.changes += 1;
            self.wake.notify_one();
        }
    }

    /// The address of the gate that the framework last subscribed at.
    pub(crate) fn served_by(&self, framework: &FrameworkId) -> Option<String> {
        let state = self.state.lock();
        let node = state.nodes.get(&node_of(framework, &StateRecord::Served(None)))?;
        let Some(StateRecord::Served(gate)) = node.get(&(framework.clone(), RecordKey::Served)) else {
            return None;
        };
        gate.clone()
    }

    /// Returns whether ZooKeeper has all records so far.
    pub(crate) async fn commit(&self) -> bool {
        let changes = self.state.lock().changes;
        self.progress.commit(changes).await
    }

    pub(crate) fn trouble(&self) -> Option<String> {
        self.progress.trouble()
    }

    /// Each write holds only while the node `entry` exists, so a deposed gate overwrites nothing.
    pub(super) async fn run(&self, client: &Client, entry: &str) -> Infallible {
        loop {
            let (unwritten, changes) = {
                let mut state = self.state.lock();
                (std::mem::take(&mut state.unwritten), state.changes)
            };
            let mut trouble = None;
            for number in unwritten {
                if let Err(cause) = self.write(client, entry, number).await {
                    self.state.lock().unwritten.insert(number);
                    trouble = Some(format!("cannot save state for a successor in {}: {cause}", self.path));
                }
            }
            let before = self.progress.report(changes, trouble.clone());
            match trouble {
                None => self.wake.notified().await,
                Some(trouble) if before.is_none() => error!("{trouble}; serving on, and retrying"),
                Some(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn write(
        &self,
        client: &Client,
        entry: &str,
        number: u32,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let records = self.state.lock().nodes.get(&number).cloned().unwrap_or_default();
        let encode = move || {
            let list = records.iter().map(|((framework, _), record)| SharedRecord::new(framework, record));
            SharedRecords { list: list.collect() }.encode_to_vec()
        };
        let node = format!("{}/{number}", self.path);
        let data = spawn_blocking(encode).await?;
        if data.len() > LARGEST_NODE {
            return Err("there is more state than a node of ZooKeeper has room for".into());
        }
        // Apart from the write, since the client creates within a transaction only as ZooKeeper 3.4 cannot.
        ensure_path(client, &node, self.acls).await?;
        let mut writer = client.new_check_writer(entry, None)?;
        writer.add_set_data(&node, &data, None)?;
        Ok(writer.commit().await.map(drop)?)
    }
}

fn node_of(framework: &FrameworkId, record: &StateRecord) -> u32 {
    // It changes every few seconds, and may fill a node.
    if matches!(record, StateRecord::Checkpoint(_)) {
        return NODES;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(framework.as_ref());
    match record {
        StateRecord::Reservations(agent, _) => checksum.update(agent.as_ref()),
        StateRecord::Order(key, _) => checksum.update(&key.to_le_bytes()),
        _ => {}
    }
    checksum.sum() % NODES
}

/// What a gate at `own` starts its term with. ZooKeeper's word replaces its disk's, and sessions
/// that have since moved to another gate are dropped.
pub(crate) fn inherit(store: &Store, mirror: &Mirror, own: &str, shared: Option<Records>) -> Records {
    let local = store.records();
    let Some(shared) = shared else {
        local.iter().for_each(|(framework, record)| mirror.persist(framework, record));
        return local;
    };
    let is_elsewhere =
        |record: &StateRecord| matches!(record, StateRecord::Served(Some(gate)) if gate != own);
    let moved: BTreeSet<_> =
        shared.iter().filter(|(_, record)| is_elsewhere(record)).map(|(id, _)| id.clone()).collect();
    let (outdated, mut records): (Records, Records) = local.into_iter().partition(|(framework, record)| {
        is_shared(record) || moved.contains(framework) && !matches!(record, StateRecord::Command(..))
    });
    outdated.into_iter().for_each(|(framework, record)| store.persist(framework, record.key().blank()));
    shared.iter().for_each(|(framework, record)| store.persist(framework.clone(), record.clone()));
    records.extend(shared);
    records
}
