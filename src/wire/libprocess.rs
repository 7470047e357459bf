//! The transport of libmesos drivers: each message is an HTTP POST that nobody waits on.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use bytes::Bytes;

const LONGEST_ID: usize = 128;
/// The start of an answer, up to the end of its status code.
pub(crate) const STATUS_LENGTH: usize = "HTTP/1.1 202".len();

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a libprocess message needs a sender with a PID such as scheduler@10.0.0.1:5000")]
pub(crate) struct BadPid;

/// The address of one actor in a process: `id@ip:port`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pid {
    id: String,
    pub address: SocketAddr,
}

impl Pid {
    pub(crate) fn master(address: SocketAddr) -> Self {
        Self { id: "master".into(), address }
    }

    /// Another actor in the same process, whom no driver takes for its master.
    pub(crate) fn stranger(&self) -> Self {
        Self { id: "offergate".into(), address: self.address }
    }
}

impl FromStr for Pid {
    type Err = BadPid;

    /// The id goes into request lines and logs, so only plain ones pass.
    fn from_str(text: &str) -> Result<Self, BadPid> {
        let (id, address) = text.trim().split_once('@').ok_or(BadPid)?;
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"()-_.".contains(&byte));
        if !is_plain || !(1..=LONGEST_ID).contains(&id.len()) {
            return Err(BadPid);
        }
        Ok(Self { id: id.into(), address: address.parse().map_err(|_| BadPid)? })
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.id, self.address)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DriverMessage {
    /// The full name of its protobuf type.
    pub name: String,
    pub body: Bytes,
}

impl DriverMessage {
    /// It has no User-Agent, since before 1.4 a message with libprocess's own gets no answer.
    pub(crate) fn encode(&self, from: &Pid, to: &Pid) -> Vec<u8> {
        let Self { name, body } = self;
        let head = format!(
            "POST /{}/{name} HTTP/1.1\r\nLibprocess-From: {from}\r\n\
             Connection: Keep-Alive\r\nHost: {}\r\nContent-Length: {}\r\n\r\n",
            to.id,
            to.address,
            body.len()
        );
        [head.as_bytes(), body].concat()
    }
}

/// Whether an answer that starts with `status` says that the receiver exists.
pub(crate) fn is_delivered(status: &[u8; STATUS_LENGTH]) -> bool {
    status.starts_with(b"HTTP/") && status.ends_with(b" 202")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_pid_is_taken() {
        assert_eq!(" s(1)@10.0.0.1:7".parse::<Pid>().unwrap().to_string(), "s(1)@10.0.0.1:7");
        for bad in ["nobody", "a b@10.0.0.1:7", "@10.0.0.1:7", "s@host:7"] {
            assert_eq!(bad.parse::<Pid>(), Err(BadPid));
        }
    }

    proptest::proptest! {
        #[test]
        fn a_damaged_subscribe_is_refused_or_translated(at: proptest::sample::Index, byte: u8) {
            let mut subscribe = *b"\x10\x01\x1a\x10\x0a\x09\x0a\x01u\x12\x01n\x42\x01p\x10\x01\x1a\x01*";
            assert!(crate::wire::v0::to_v1(&subscribe.to_vec().into()).is_ok());
            *at.get_mut(&mut subscribe) = byte;
            crate::fuzz::check_driver(&subscribe);
        }
    }
}
