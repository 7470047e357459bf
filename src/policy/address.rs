//! Where a master is.

use std::fmt;
use std::str::FromStr;

const DEFAULT_PORT: u16 = 5050;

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
                return Err(format!("{scheme:?} addresses are not supported; list the masters as host:port"));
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
