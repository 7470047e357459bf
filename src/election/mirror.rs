//! Copies to ZooKeeper what a successor needs and the master cannot tell it.
//!
//! Memos are spread over nodes by a checksum, since one node holds under a megabyte.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use prost::Message as _;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tracing::error;
use zookeeper_client::{Acls, Client, CreateMode, Error};

use super::record::{Record, Records, is_shared};
use crate::master::zookeeper::ensure_path;
use crate::model::{FrameworkId, Memo, Slot};
use crate::store::Store;

const NODES: u32 = 64;
const LARGEST_NODE: usize = 900_000;
const COMMIT_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

type Memos = Vec<(FrameworkId, Memo)>;

pub(crate) struct Mirror {
    path: String,
    acls: Acls<'static>,
    state: Mutex<State>,
    wake: Notify,
    /// How many changes are in ZooKeeper, or why the last are not.
    progress: watch::Sender<Result<u64, String>>,
}

#[derive(Default)]
struct State {
    nodes: BTreeMap<u32, BTreeMap<(FrameworkId, Slot), Memo>>,
    unwritten: BTreeSet<u32>,
    changes: u64,
}

impl Mirror {
    /// The memos are `None` if no gate has written any.
    pub(super) async fn load(
        client: &Client,
        path: String,
        acls: Acls<'static>,
    ) -> Result<(Self, Option<Memos>), Error> {
        ensure_path(client, &path, acls).await?;
        let (children, mut memos) = (client.list_children(&path).await?, Vec::new());
        let paths: Vec<String> = children.iter().map(|child| format!("{path}/{child}")).collect();
        let nodes = try_join_all(paths.iter().map(|node| client.get_data(node)));
        for (child, (data, _)) in children.iter().zip(nodes.await?) {
            match Records::decode(data.as_slice()) {
                Ok(records) => memos.extend(records.list.into_iter().filter_map(Record::into_memo)),
                Err(_) => error!("{path}/{child} in ZooKeeper is damaged; going on without it"),
            }
        }
        let mirror = Self {
            path,
            acls,
            state: Mutex::default(),
            wake: Notify::new(),
            progress: watch::Sender::new(Ok(0)),
        };
        memos.iter().for_each(|(framework, memo)| mirror.remember(framework, memo));
        mirror.state.lock().unwritten.clear();
        Ok((mirror, (!children.is_empty()).then_some(memos)))
    }

    pub(crate) fn remember(&self, framework: &FrameworkId, memo: &Memo) {
        if !is_shared(memo) {
            return;
        }
        let (number, slot, mut state) =
            (node_of(framework, memo), (framework.clone(), memo.slot()), self.state.lock());
        let node = state.nodes.entry(number).or_default();
        let has_changed = match memo.is_blank() {
            true => node.remove(&slot).is_some(),
            false => node.insert(slot, memo.clone()).as_ref() != Some(memo),
        };
        if has_changed {
            state.unwritten.insert(number);
            state.changes += 1;
            self.wake.notify_one();
        }
    }

    pub(crate) async fn commit(&self) {
        let (changes, mut progress) = (self.state.lock().changes, self.progress.subscribe());
        let is_settled = |now: &Result<u64, String>| !matches!(now, Ok(written) if *written < changes);
        _ = timeout(COMMIT_PATIENCE, progress.wait_for(is_settled)).await;
    }

    pub(crate) fn trouble(&self) -> Option<String> {
        self.progress.borrow().clone().err()
    }

    /// Each write holds only while the entry `seat` exists, so a deposed gate overwrites nothing.
    pub(super) async fn run(&self, client: &Client, seat: &str) -> Infallible {
        loop {
            let (unwritten, mut progress) = {
                let mut state = self.state.lock();
                (std::mem::take(&mut state.unwritten), Ok(state.changes))
            };
            for number in unwritten {
                if let Err(cause) = self.write(client, seat, number).await {
                    self.state.lock().unwritten.insert(number);
                    progress = Err(format!("cannot save state for a successor in {}: {cause}", self.path));
                }
            }
            let before = self.progress.send_replace(progress.clone());
            match &progress {
                Ok(_) => self.wake.notified().await,
                Err(trouble) if before.is_ok() => error!("{trouble}; serving on, and retrying"),
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn write(
        &self,
        client: &Client,
        seat: &str,
        number: u32,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let list = {
            let state = self.state.lock();
            let memos = state.nodes.get(&number).into_iter().flatten();
            memos.map(|((framework, _), memo)| Record::new(framework, memo)).collect()
        };
        let (node, data) = (format!("{}/{number}", self.path), Records { list }.encode_to_vec());
        if data.len() > LARGEST_NODE {
            return Err("there are more reservations than ZooKeeper has room for".into());
        }
        let mut writer = client.new_check_writer(seat, None)?;
        match client.check_stat(&node).await? {
            Some(_) => writer.add_set_data(&node, &data, None)?,
            None => writer.add_create(&node, &data, &CreateMode::Persistent.with_acls(self.acls))?,
        }
        Ok(writer.commit().await.map(drop)?)
    }
}

fn node_of(framework: &FrameworkId, memo: &Memo) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(framework.as_ref());
    if let Memo::Property(agent, _) = memo {
        checksum.update(agent.as_ref());
    }
    checksum.sum() % NODES
}

/// What a gate at `own` starts its term with. ZooKeeper's word replaces its disk's, and sessions
/// that have since moved to another gate are dropped.
pub(crate) fn inherit(store: &Store, mirror: &Mirror, own: &str, shared: Option<Memos>) -> Memos {
    let local = store.memos();
    let Some(shared) = shared else {
        local.iter().for_each(|(framework, memo)| mirror.remember(framework, memo));
        return local;
    };
    let is_elsewhere = |memo: &Memo| matches!(memo, Memo::Served(Some(gate)) if gate != own);
    let moved: BTreeSet<_> =
        shared.iter().filter(|(_, memo)| is_elsewhere(memo)).map(|(id, _)| id.clone()).collect();
    let (outdated, mut memos): (Memos, Memos) = local.into_iter().partition(|(framework, memo)| {
        is_shared(memo) || moved.contains(framework) && !matches!(memo, Memo::Command(..))
    });
    outdated.into_iter().for_each(|(framework, memo)| store.remember(framework, memo.slot().blank()));
    shared.iter().for_each(|(framework, memo)| store.remember(framework.clone(), memo.clone()));
    memos.extend(shared);
    memos
}
