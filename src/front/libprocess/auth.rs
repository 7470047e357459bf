//! CRAM-MD5, as drivers speak it, against a file of Mesos credentials.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hmac::{Hmac, KeyInit, Mac};
use hyper::header::HeaderValue;
use md5::Md5;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::inbox::InboundMessage;
use super::link::Link;
use super::{LibprocessFront, MOST_ACTORS};
use crate::net::master::basic_authorization;
use crate::wire::v0;

const DEADLINE: Duration = Duration::from_secs(15);
/// A scheduler that has authenticated and not subscribed may be forgotten after this long, to make way for others.
const ADMISSION: Duration = Duration::from_secs(300);

/// Secrets by principal.
pub(crate) struct Credentials(HashMap<String, String>);

impl Credentials {
    /// Reads JSON, or a principal and a secret on each line. An error never quotes the text.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct File {
            credentials: Vec<Credential>,
        }
        #[derive(Deserialize)]
        struct Credential {
            principal: String,
            secret: String,
        }
        let text = text.trim_start_matches('\u{feff}');
        if text.trim_start().starts_with('{') {
            let file: File = serde_json::from_str(text).map_err(|error| {
                format!("line {} does not fit Mesos's JSON format for credentials", error.line())
            })?;
            return Ok(Self(
                file.credentials.into_iter().map(|entry| (entry.principal, entry.secret)).collect(),
            ));
        }
        let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        let pairs = lines.map(|(index, line)| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [principal, secret] => Ok((principal.into(), secret.into())),
            _ => Err(format!("line {} is not a principal and a secret with a space between", index + 1)),
        });
        pairs.collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn authorization(&self, principal: &str) -> Option<HeaderValue> {
        basic_authorization(principal, self.0.get(principal)?)
    }

    /// The principal, if `response` answers `challenge` with its secret.
    fn verify<'a>(&self, challenge: &str, response: &'a str) -> Option<&'a str> {
        let (principal, digest) = response.rsplit_once(' ')?;
        let mac = Hmac::<Md5>::new_from_slice(self.0.get(principal)?.as_bytes()).ok()?;
        mac.chain_update(challenge).verify_slice(&hex::decode(digest).ok()?).ok().map(|()| principal)
    }
}

/// A driver that gets no verdict tries again by itself.
pub(super) async fn authenticate(
    front: &LibprocessFront,
    mut link: Link,
    mut messages: mpsc::Receiver<InboundMessage>,
) {
    let exchange = timeout(DEADLINE, exchange(front, &mut link, &mut messages));
    let Some(Ok(Some(outcome))) = front.stop.run_until_cancelled(exchange).await else { return };
    if let Err(cause) = outcome {
        front.warnings.warn(link.to.address, &format!("a driver failed to authenticate: {cause}"));
    }
    link.send(&v0::verdict(outcome.is_ok())).await;
    link.close().await;
}

async fn exchange(
    front: &LibprocessFront,
    link: &mut Link,
    messages: &mut mpsc::Receiver<InboundMessage>,
) -> Option<Result<(), &'static str>> {
    let scheduler = v0::authenticating(&messages.recv().await?.message.body)?;
    link.send(&v0::mechanisms("CRAM-MD5")).await;
    messages.recv().await?;
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce).ok()?;
    let challenge = format!("<{}@offergate>", hex::encode(nonce));
    link.send(&v0::challenge(&challenge)).await;
    let response = v0::response_in(&messages.recv().await?.message.body)?;

    let settings = front.settings();
    let Some(credentials) = &settings.credentials else {
        return Some(Err("proxy.driver_credentials is not set"));
    };
    let Some(principal) = credentials.verify(&challenge, &response) else {
        return Some(Err("its principal and secret are not in proxy.driver_credentials"));
    };
    // mesos-go authenticates from another port than its scheduler's.
    if scheduler.address.ip() != link.to.address.ip() {
        return Some(Err("it speaks for a scheduler on another host"));
    }
    let mut admitted = front.admitted.lock();
    admitted.retain(|_, (_, at)| at.elapsed() < ADMISSION);
    (admitted.len() < MOST_ACTORS)
        .then(|| admitted.insert(scheduler, (principal.into(), Instant::now())))
        .map(|_| Ok(()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example exchange of RFC 2195.
    #[test]
    fn both_file_formats_verify_a_known_answer() {
        let challenge = "<1896.697170952@postoffice.reston.mci.net>";
        for file in [
            "\ntim  tanstaaftanstaaf\r\n",
            r#"{"credentials": [{"principal": "tim", "secret": "tanstaaftanstaaf"}]}"#,
        ] {
            let credentials = Credentials::parse(file).unwrap();
            assert_eq!(credentials.verify(challenge, "tim b913a602c7eda7a495b4e6e7334d3890"), Some("tim"));
            assert_eq!(credentials.verify(challenge, "tim b913a602c7eda7a495b4e6e7334d3891"), None);
            assert_eq!(credentials.verify(challenge, "tim "), None);
        }
    }

    #[test]
    fn a_bad_file_is_refused_by_line_without_being_quoted() {
        for file in ["a b\nana my hunter2", "{\n\"credentials\": \"hunter2\"}"] {
            let error = Credentials::parse(file).err().unwrap();
            assert!(error.starts_with("line 2 ") && !error.contains("hunter2"), "{error}");
        }
    }
}
