//! A gate's entry in ZooKeeper: a MasterInfo in JSON, with one more member that clients ignore.

use std::net::{SocketAddr, SocketAddrV4};

use serde_json::{Value, json};
use tokio::net::lookup_host;

use super::Error;
use crate::api::Peer;
use crate::model::Mode;

#[derive(Clone, PartialEq)]
pub(super) struct Listing {
    /// `host:port`
    pub address: String,
    pub resolved: SocketAddrV4,
    /// Tells clients that this is a new leader, even at the old address.
    pub id: u128,
    pub policy: String,
    pub mode_switch: Option<Mode>,
    pub mesos_version: Option<String>,
}

impl Listing {
    pub(super) async fn new(address: &str) -> Result<Self, Error> {
        let first = lookup_host(address).await.into_iter().flatten().find_map(|found| match found {
            SocketAddr::V4(found) => Some(found),
            SocketAddr::V6(_) => None,
        });
        let resolved = first.ok_or_else(|| Error::Unresolved(address.into()))?;
        Ok(Self {
            address: address.into(),
            resolved,
            id: fastrand::u128(..),
            policy: String::new(),
            mode_switch: None,
            mesos_version: None,
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let (ip, port) = (self.resolved.ip(), self.resolved.port());
        let hostname = self.address.rsplit_once(':').map_or("", |(host, _)| host);
        let mut info = json!({
            "id": format!("offergate-{:032x}", self.id),
            "address": { "hostname": hostname, "ip": ip, "port": port },
            "hostname": hostname,
            // Mesos writes the bytes in network order as a little-endian number.
            "ip": u32::from_le_bytes(ip.octets()),
            "port": port,
            "pid": format!("master@{}", self.resolved),
            "offergate": {
                "address": self.address,
                "version": env!("CARGO_PKG_VERSION"),
                "policy": self.policy,
                "mode_switch": self.mode_switch.map(Mode::as_str),
            },
        });
        if let Some(version) = &self.mesos_version {
            info["version"] = json!(version);
        }
        info.to_string().into()
    }

    /// `None` if the entry is not a gate's.
    pub(super) fn peer(data: &[u8], active: bool) -> Option<Peer> {
        let own = serde_json::from_slice::<Value>(data).ok()?.get_mut("offergate")?.take();
        Some(Peer { active, ..serde_json::from_value(own).ok()? })
    }
}
