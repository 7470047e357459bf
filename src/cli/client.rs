//! How commands reach a gate's admin port.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use clap::Args;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{HeaderMap, Method, Response, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};

use super::Result;
use super::print::table;
use crate::api::{self, Amounts, Failure, Status};
use crate::app::secret_in;
use crate::config::{MasterAddress, Masters, MesosConfig, ProxyConfig};
use crate::net::master::{self, Outgoing};
use crate::net::tls;
use crate::util::small_file;
use crate::util::text::safe;

const LARGEST_ANSWER: usize = 256 << 20;
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(next_help_heading = "Options for commands that ask a running gate")]
pub(super) struct Target {
    /// The gate's admin port [default: 127.0.0.1:5056]
    #[arg(long, global = true, value_name = "ADDR", env = "OFFERGATE_ADMIN")]
    pub admin: Option<String>,
    /// The file with its token, if it has tokens
    #[arg(long, global = true, value_name = "FILE", env = "OFFERGATE_TOKEN_FILE")]
    pub token_file: Option<PathBuf>,
    /// Print JSON instead of text
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot reach a gate at {0}: {1}; name its admin port with --admin or OFFERGATE_ADMIN")]
pub(super) struct Unreachable(pub String, pub master::Error);

pub(super) struct Client {
    pub address: MasterAddress,
    pub json: bool,
    headers: HeaderMap,
    deadline: Duration,
    http: master::Client,
    runtime: Runtime,
}

impl Client {
    pub(super) fn new(Target { admin, token_file, json }: Target) -> Result<Self> {
        let default = ProxyConfig::default().admin;
        let admin = match admin.map(|text| text.trim_end_matches('/').to_owned()) {
            Some(text) if text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) => text,
            Some(host) if host.starts_with("https://") => format!("{host}:443"),
            Some(host) => format!("{host}:{}", default.port()),
            None => default.to_string(),
        };
        let address: MasterAddress =
            admin.parse().map_err(|_| "--admin takes an address such as 127.0.0.1:5056")?;
        let mut headers = HeaderMap::new();
        if let Some(file) = token_file {
            let token = secret_in(&file, small_file::read_argument(&file))?;
            let bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            headers.insert(
                AUTHORIZATION,
                bearer.map_err(|_| format!("{}: a token is one line of text", file.display()))?,
            );
        }
        let gate = MesosConfig { masters: Masters::List(vec![address.clone()]), ..MesosConfig::default() };
        let tls = tls::client(&gate, &mut small_file::read)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { address, json, headers, deadline: DEADLINE, http: master::Client::new(tls), runtime })
    }

    pub(super) fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.decode(&self.send(Method::GET, &format!("/api/v1/{route}"), Vec::new())?)
    }

    pub(super) fn download(mut self, route: &str, deadline: Duration) -> Result<Bytes> {
        self.deadline = deadline;
        let response = self.send(Method::GET, &format!("/api/v1/{route}"), Vec::new())?;
        if response.status() != StatusCode::OK {
            self.decode::<()>(&response)?;
        }
        Ok(response.into_body())
    }

    pub(super) fn post<T: DeserializeOwned>(&self, route: &str, body: Vec<u8>) -> Result<T> {
        self.decode(&self.send(Method::POST, &format!("/api/v1/{route}"), body)?)
    }

    /// The resources that a table has a column for: those of the cluster, with disk only if it is used or limited.
    pub(super) fn resources<'a>(&self, mut shown: impl Iterator<Item = &'a Amounts>) -> Result<Vec<String>> {
        let mut others = if self.json { Amounts::new() } else { self.get::<Status>("status")?.cluster.total };
        let has_disk = shown.any(|amounts| amounts.contains_key("disk"));
        others.retain(|name, total| {
            *total > 0.0 && !["cpus", "mem"].contains(&name.as_str()) && (has_disk || name != "disk")
        });
        Ok(["cpus".into(), "mem".into()]
            .into_iter()
            .chain(others.into_keys())
            .chain(["tasks".into()])
            .collect())
    }

    /// Prints `value` as JSON if that was asked for, and otherwise as `text` words it.
    pub(super) fn show<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { text(value) };
        Ok(writeln!(stdout(), "{}", text.trim_end())?)
    }

    pub(super) fn send(&self, method: Method, target: &str, body: Vec<u8>) -> Result<Response<Bytes>> {
        let request =
            Outgoing { method, target: target.parse()?, headers: self.headers.clone(), body: body.into() };
        let response =
            self.runtime.block_on(self.http.fetch(&self.address, request, LARGEST_ANSWER, self.deadline));
        Ok(response.map_err(|cause| Unreachable(self.address.authority.clone(), cause))?)
    }

    pub(super) fn stranger(&self, status: StatusCode) -> String {
        format!("{} answers {status}, and not as a gate's admin port does", self.address.authority)
    }

    fn decode<T: DeserializeOwned>(&self, response: &Response<Bytes>) -> Result<T> {
        let status = response.status();
        let stranger = || self.stranger(status);
        if status == StatusCode::OK {
            return Ok(serde_json::from_slice(response.body()).map_err(|_| stranger())?);
        }
        let Failure { error, candidates } =
            serde_json::from_slice(response.body()).map_err(|_| stranger())?;
        let more = match status {
            StatusCode::UNAUTHORIZED => "; give that file with --token-file or OFFERGATE_TOKEN_FILE".into(),
            _ if candidates.is_empty() => String::new(),
            _ => format!("\n{}", list_candidates(&candidates)),
        };
        Err(format!("{}{more}", safe(&error)).into())
    }
}

pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn list_candidates(rows: &[api::Framework]) -> String {
    let cells = rows
        .iter()
        .map(|row| [row.id.clone(), row.name.clone(), row.distinction.clone().unwrap_or_default()]);
    table(["ID", "NAME", "DIFFERS BY"], cells)
}
