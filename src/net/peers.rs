//! How one gate of an election asks another, on the frameworks' port.

use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method};

use super::election::{Election, PEER_KEY};
use super::master::{Client, Outgoing};
use crate::config::MasterAddress;

/// All that it takes to reach the other gates. A reload replaces it.
#[derive(Clone)]
pub(crate) struct PeerAccess {
    pub client: Client,
    pub tls: bool,
}

/// Another gate.
#[derive(Clone)]
pub(crate) struct Peer {
    pub address: MasterAddress,
    pub client: Client,
    headers: HeaderMap,
}

impl Peer {
    pub(crate) fn new(authority: String, access: &PeerAccess, election: &Election) -> Self {
        Self {
            address: MasterAddress { tls: access.tls, authority },
            client: access.client.clone(),
            headers: election.key().map(|key| (PEER_KEY, key)).into_iter().collect(),
        }
    }

    pub(crate) fn request(
        &self,
        path: &'static str,
        mut headers: HeaderMap,
        body: impl Into<bytes::Bytes>,
    ) -> Outgoing {
        headers.extend(self.headers.clone());
        Outgoing { method: Method::POST, target: PathAndQuery::from_static(path), headers, body: body.into() }
    }
}
