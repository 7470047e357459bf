//! Watches the masters' election in ZooKeeper.

use std::convert::Infallible;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::sleep;
use zookeeper_client::{Acls, Client, CreateMode};

use super::Candidates;
use crate::config::{MasterAddress, ZooKeeperAddress};

pub(crate) const CONTENDER: &str = "json.info_";
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct MasterInfo {
    address: Option<Address>,
    hostname: Option<String>,
    port: u16,
}

#[derive(Deserialize)]
struct Address {
    ip: Option<String>,
}

/// Announces the elected master for as long as it is polled. While ZooKeeper is away, the gate
/// stays with the leader that it has.
pub(super) async fn watch(address: &ZooKeeperAddress, tls: bool, announce: &watch::Sender<Candidates>) {
    loop {
        let Err(error) = follow(address, tls, announce).await;
        let trouble = Err(address.trouble(error));
        announce.send_if_modified(|known| std::mem::replace(known, trouble) != *known);
        sleep(RETRY_INTERVAL).await;
    }
}

pub(crate) async fn connect(
    address: &ZooKeeperAddress,
    session_timeout: Duration,
) -> Result<Client, zookeeper_client::Error> {
    // Mesos bundles ZooKeeper 3.4, and later ones take the same requests.
    let mut connector =
        Client::connector().with_session_timeout(session_timeout).with_server_version(3, 4, 0);
    if let Some(digest) = &address.digest {
        connector = connector.with_auth("digest", digest.0.as_bytes());
    }
    connector.connect(&address.servers).await
}

/// Creating a path takes the right to write to its parent, even if an administrator has made it.
pub(crate) async fn ensure_path(
    client: &Client,
    path: &str,
    acls: Acls<'_>,
) -> Result<(), zookeeper_client::Error> {
    if client.check_stat(path).await?.is_none() {
        client.mkdir(path, &CreateMode::Persistent.with_acls(acls)).await?;
    }
    Ok(())
}

async fn follow(
    address: &ZooKeeperAddress,
    tls: bool,
    announce: &watch::Sender<Candidates>,
) -> Result<Infallible, zookeeper_client::Error> {
    let client = connect(address, SESSION_TIMEOUT).await?;
    loop {
        let (children, watcher) = client.list_and_watch_children(&address.path).await?;
        // The sequence numbers are padded, so the names sort as they do.
        let candidates = match children.iter().filter(|child| child.starts_with(CONTENDER)).min() {
            Some(child) => read(&client.get_data(&address.child(child)).await?.0, tls),
            None => Err(format!("no master is listed in ZooKeeper under {}", address.path)),
        };
        announce.send_if_modified(|known| std::mem::replace(known, candidates) != *known);
        watcher.changed().await;
    }
}

/// Both the master's name and its IP address, since the gate may reach or trust only one of them.
fn read(data: &[u8], tls: bool) -> Candidates {
    let info: MasterInfo =
        serde_json::from_slice(data).map_err(|error| format!("unreadable entry in ZooKeeper: {error}"))?;
    let mut hosts: Vec<String> =
        info.address.and_then(|address| address.ip).into_iter().chain(info.hostname).collect();
    hosts.dedup();
    let parse =
        |host: &String| format!("{host}:{}", info.port).parse().map(|master| MasterAddress { tls, ..master });
    hosts.iter().map(parse).collect()
}
