//! Where the masters are.

use std::fmt;
use std::str::FromStr;

const DEFAULT_PORT: u16 = 5050;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Masters {
    List(Vec<MasterAddress>),
    ZooKeeper(ZooKeeperAddress),
}

impl Default for Masters {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

/// One `zk://` address, or addresses with commas between.
impl FromStr for Masters {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().strip_prefix("zk://") {
            Some(rest) => ZooKeeperAddress::parse(rest).map(Self::ZooKeeper),
            None if text.contains("zk://") => {
                Err("give either one zk:// address or a list of masters".into())
            }
            None => text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self::List),
        }
    }
}

impl fmt::Display for Masters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(list) => {
                f.write_str(&list.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::ZooKeeper(ZooKeeperAddress { servers, path, .. }) => write!(f, "zk://{servers}{path}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ZooKeeperAddress {
    /// `host:port,host:port`
    pub servers: String,
    pub path: String,
    /// `user:password`
    pub digest: Option<Secret>,
}

impl ZooKeeperAddress {
    pub(crate) fn trouble(&self, error: impl fmt::Display) -> String {
        format!("ZooKeeper at {}{}: {error}", self.servers, self.path)
    }

    pub(super) fn is_same_place(&self, other: &Self) -> bool {
        self.path == other.path
            && self.servers.split(',').any(|own| other.servers.split(',').any(|s| s == own))
    }

    pub(crate) fn child(&self, name: &str) -> String {
        format!("{}/{name}", self.path.trim_end_matches('/'))
    }

    /// Errors do not quote the text, which may hold a password.
    fn parse(text: &str) -> Result<Self, String> {
        let (digest, rest) =
            text.rsplit_once('@').map_or((None, text), |(digest, rest)| (Some(digest), rest));
        let (servers, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let is_server = |server: &str| {
            let (host, port) = server.rsplit_once(':').unwrap_or((server, "2181"));
            is_host(host) && port.parse::<u16>().is_ok()
        };
        let path = path.trim_end_matches('/');
        if path.contains("//") || !servers.split(',').all(is_server) {
            return Err("a ZooKeeper address looks like \"zk://z1:2181,z2:2181/mesos\"".into());
        }
        Ok(Self {
            servers: servers.into(),
            path: if path.is_empty() { "/" } else { path }.into(),
            digest: digest.map(|digest| Secret(digest.into())),
        })
    }
}

/// Text that no log or message shows.
#[derive(Clone, PartialEq)]
pub(crate) struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MasterAddress {
    pub tls: bool,
    /// `host:port`
    pub authority: String,
}

impl FromStr for MasterAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (tls, rest) = match text.split_once("://") {
            None => (false, text),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
            Some((scheme, _)) => {
                return Err(format!("{scheme:?} is not a kind of address; use host:port, https:// or zk://"));
            }
        };
        let rest = rest.trim_start_matches("master@").trim_end_matches('/');
        if rest.contains('@') {
            return Err("an address takes no credentials; use `principal` and `secret_file`".into());
        }
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !rest.ends_with(']') => (host, port.parse().ok().filter(|port| *port != 0)),
            _ => (rest, Some(DEFAULT_PORT)),
        };
        match port {
            Some(port) if is_host(host) => Ok(Self { tls, authority: format!("{host}:{port}") }),
            _ => Err(format!("{text:?} is not an address such as \"master1:5050\"")),
        }
    }
}

fn is_host(host: &str) -> bool {
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(literal) => literal.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b)),
    }
}

impl fmt::Display for MasterAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.authority)
    }
}
