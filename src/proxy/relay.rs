//! Sends a request that belongs to no session to whichever master leads.

use std::time::Duration;

use hyper::{Response, StatusCode};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Cut;
use super::reply::{Reply, relayed, text};
use crate::gate::{Gate, Stage};
use crate::master::{Client, Error, Master, Outgoing, redirect_target};
use crate::policy::MasterAddress;

/// How long a SUBSCRIBE waits for a leader, and how long any other request does.
pub(super) const SUBSCRIBE_HOLD: Duration = Duration::from_secs(10);
const HOLD: Duration = Duration::from_secs(2);
/// How long a master that is known to be alive may take over an answer.
pub(super) const ANSWER_DEADLINE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Whether a request may be sent again when it is unknown if the first one arrived.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Never,
    Safe,
}

// Boxed, so that the futures of the usual calls stay small.
pub(super) async fn pass(gate: &Gate, outgoing: Outgoing) -> Reply {
    Box::pin(send_once(gate, outgoing))
        .await
        .unwrap_or_else(|cause| text(StatusCode::SERVICE_UNAVAILABLE, &cause))
}

pub(super) async fn call(gate: &Gate, outgoing: Outgoing) -> Result<Reply, Cut> {
    Box::pin(send_once(gate, outgoing)).await.map_err(|_| Cut)
}

async fn send_once(gate: &Gate, outgoing: Outgoing) -> Result<Reply, String> {
    let attempt = |client: Client, leader: MasterAddress| {
        let outgoing = outgoing.clone();
        async move {
            let response = client.send(&leader, outgoing).await?;
            if is_not_leading(&response, &leader) {
                Err(Error::NotLeading(response.status()))
            } else {
                Ok(response)
            }
        }
    };
    tokio::select! {
        sent = send(gate, attempt, HOLD, Repeat::Never, drop) => sent.map(|(_, response)| relayed(response)),
        cause = despair(&gate.master, HOLD) => Err(cause),
    }
}

/// Completes when a client should wait no longer: after `hold` if no leader is answering.
pub(super) async fn despair(master: &Master, hold: Duration) -> String {
    sleep(hold).await;
    match timeout(ANSWER_DEADLINE - hold, master.trouble()).await {
        Ok(trouble) => format!("no leading master: {trouble}"),
        Err(_) => format!("the master has not answered in {ANSWER_DEADLINE:?}"),
    }
}

/// Looks for a leader for up to `hold`, and waits for its answer for as long as it leads.
pub(super) async fn send<T, F: Future<Output = Result<T, Error>>>(
    gate: &Gate,
    attempt: impl Fn(Client, MasterAddress) -> F,
    hold: Duration,
    repeat: Repeat,
    note: impl Fn(Stage),
) -> Result<(MasterAddress, T), String> {
    let (master, until) = (&gate.master, Instant::now() + hold);
    let mut cause = String::new();
    while let Ok(leader) = timeout_at(until, master.leader()).await {
        gate.ensure_active()?;
        note(Stage::MasterTried(leader.clone()));
        let sent = tokio::select! {
            sent = attempt(master.client(), leader.clone()) => sent,
            () = master.deposed(&leader) => Err(Error::Deposed),
        };
        let may_have_arrived =
            sent.as_ref().is_err_and(|error| !matches!(error, Error::Connect(_) | Error::NotLeading(_)));
        cause = match sent {
            Ok(response) => return Ok((leader, response)),
            Err(Error::NotLeading(status)) => format!("{leader} answers {status}"),
            Err(error) => format!("{leader}: {error}"),
        };
        note(Stage::Refused(cause.clone()));
        master.suspect();
        // Also before giving up, since some clients try again with no pause of their own.
        sleep(RETRY_PAUSE).await;
        if may_have_arrived && repeat == Repeat::Never || Instant::now() >= until {
            break;
        }
    }
    Err(format!("no answer from a leading master: {}", master.leadership().trouble.unwrap_or(cause)))
}

/// Whether a master has turned a request away because it does not lead, or not yet.
fn is_not_leading<B>(response: &Response<B>, master: &MasterAddress) -> bool {
    response.status() == StatusCode::SERVICE_UNAVAILABLE
        || response.status() == StatusCode::TEMPORARY_REDIRECT && redirect_target(response, master).is_some()
}
