//! A gate's entry in ZooKeeper: a MasterInfo in JSON, with one more member that clients ignore.

use std::net::SocketAddrV4;

use serde_json::{Value, json};

use super::Error;
use crate::api::{ConfiguredMode, Peer};
use crate::model::Mode;
use crate::net::server::ipv4_of;

#[derive(Clone, PartialEq)]
pub(super) struct Listing {
    /// `host:port`
    pub address: String,
    pub resolved: SocketAddrV4,
    /// Tells clients that this is a new leader, even at the old address.
    pub id: u128,
    pub key_digest: String,
    pub policy: String,
    pub mode_switch: Option<Mode>,
    pub configured_mode: Option<ConfiguredMode>,
    pub mesos_version: Option<String>,
}

impl Listing {
    pub(super) async fn new(address: &str, key_digest: String) -> Result<Self, Error> {
        let resolved = ipv4_of(address).await.ok_or_else(|| Error::Unresolved(address.into()))?;
        Ok(Self {
            address: address.into(),
            resolved,
            id: fastrand::u128(..),
            key_digest,
            policy: String::new(),
            mode_switch: None,
            configured_mode: None,
            mesos_version: None,
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let ip = self.resolved.ip();
        let port = self.resolved.port();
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
                "key_digest": self.key_digest,
                "policy": self.policy,
                "mode_switch": self.mode_switch.map(Mode::as_str),
                "configured_mode": self.configured_mode,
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
