//! Sends a request that belongs to no session to whichever master leads.

use std::time::Duration;

use hyper::body::Incoming;
use hyper::{Response, StatusCode};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Cut;
use super::message::{Reply, relayed, text};
use crate::master::{Error, Master, Outgoing, redirect_target};
use crate::policy::MasterAddress;

/// How long a SUBSCRIBE waits for a leader, and how long any other request does.
pub(super) const SUBSCRIBE_HOLD: Duration = Duration::from_secs(10);
const HOLD: Duration = Duration::from_secs(2);
/// How long a master that is known to be alive may take over an answer.
pub(super) const ANSWER_DEADLINE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn pass(master: &Master, outgoing: Outgoing) -> Reply {
    match send(master, outgoing, HOLD).await {
        Ok((_, response)) => relayed(response),
        Err(cause) => text(StatusCode::SERVICE_UNAVAILABLE, &cause),
    }
}

pub(super) async fn call(master: &Master, outgoing: Outgoing) -> Result<Reply, Cut> {
    send(master, outgoing, HOLD).await.map(|(_, response)| relayed(response)).map_err(|_| Cut)
}

/// Tries again for up to `hold`, but only with a request that no master can have acted on.
pub(super) async fn send(
    master: &Master,
    outgoing: Outgoing,
    hold: Duration,
) -> Result<(MasterAddress, Response<Incoming>), String> {
    let until = Instant::now() + hold;
    let mut cause = String::new();
    while let Ok(leader) = timeout_at(until, master.leader()).await {
        let client = master.client();
        let sent = tokio::select! {
            sent = timeout(ANSWER_DEADLINE, client.send(&leader, outgoing.clone())) => sent,
            () = master.lost(&leader, until) => return Err(format!("the master {leader} does not answer")),
        };
        cause = match sent.unwrap_or(Err(Error::Timeout(ANSWER_DEADLINE))) {
            Ok(response) if !is_not_leading(&response, &leader) => return Ok((leader, response)),
            Ok(response) => format!("the master {leader} answers {}", response.status()),
            Err(error @ Error::Connect(_)) => format!("the master {leader} is out of reach: {error}"),
            Err(error) => {
                master.suspect();
                return Err(format!("the master {leader} did not answer: {error}"));
            }
        };
        master.suspect();
        if Instant::now() + RETRY_PAUSE >= until {
            break;
        }
        sleep(RETRY_PAUSE).await;
    }
    Err(format!("no leading master: {}", master.leadership().trouble.unwrap_or(cause)))
}

/// Whether a master has turned a request away because it does not lead, or not yet.
pub(super) fn is_not_leading<B>(response: &Response<B>, master: &MasterAddress) -> bool {
    response.status() == StatusCode::SERVICE_UNAVAILABLE
        || response.status() == StatusCode::TEMPORARY_REDIRECT && redirect_target(response, master).is_some()
}
