//! Asks an agent, with the settings that the gate has for the masters.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, StatusCode};

use super::client::Outgoing;
use super::{Access, Master};
use crate::clock::{self, Witness};
use crate::config::MasterAddress;

const DEADLINE: Duration = Duration::from_secs(3);
const LARGEST_ANSWER: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AgentError {
    #[error(transparent)]
    Http(#[from] super::Error),
    #[error(
        "it needs credentials; set mesos.principal and mesos.secret_file, and add them to its --http_credentials"
    )]
    NoCredentials,
    #[error("it answers {0}; check that its --http_credentials and --acls admit mesos.principal")]
    Denied(StatusCode),
}

impl Master {
    /// An agent's certificate may be for its hostname or for its address. Masters without TLS may have such agents.
    pub(crate) async fn ask_agent(
        &self,
        hostname: &str,
        address: SocketAddr,
        path: &'static str,
    ) -> Result<Bytes, AgentError> {
        let access = self.access.borrow().clone();
        let needs_tls = self.status().last.is_some_and(|leader| leader.tls);
        let by_address = MasterAddress { tls: needs_tls, authority: address.to_string() };
        let mut answer = access.ask_agent(&by_address, path).await;
        let by_name = MasterAddress { tls: true, authority: format!("{hostname}:{}", address.port()) };
        if (needs_tls || access.tls)
            && matches!(answer, Err(AgentError::Http(super::Error::Connect(_) | super::Error::Exchange(_))))
        {
            answer = access.ask_agent(&by_name, path).await;
        }
        answer
    }
}

impl Access {
    /// Only an agent that asks for the gate's credential gets it.
    async fn ask_agent(&self, agent: &MasterAddress, path: &'static str) -> Result<Bytes, AgentError> {
        let get = |mut headers: HeaderMap| {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
            let target = PathAndQuery::from_static(path);
            let request = Outgoing { method: Method::GET, target, headers, body: Bytes::new() };
            self.client.fetch(agent, request, LARGEST_ANSWER, DEADLINE)
        };
        let mut response = get(HeaderMap::new()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.authorization.as_ref().ok_or(AgentError::NoCredentials)?;
            response = get(self.headers()).await?;
        }
        clock::hear(Witness::Agent, response.headers());
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(AgentError::Denied(status)),
            status => Err(super::Error::Status(status).into()),
        }
    }
}
