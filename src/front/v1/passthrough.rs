//! Sends a request that belongs to no session to whichever master leads.

use std::time::Duration;

use hyper::StatusCode;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::CloseConnection;
use super::reply::{Reply, relayed, text};
use crate::config::MasterAddress;
use crate::gate::observe::RegistrationStep;
use crate::gate::{Deposed, Gate};
use crate::net::master::{Client, Error, Master, Outgoing, from_leader};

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

/// Why a request got no answer from a master.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unanswered {
    #[error("no leading master: {0}")]
    NoLeader(String),
    #[error("no answer from a leading master: {0}")]
    Failed(String),
    #[error("the master has not answered in {ANSWER_DEADLINE:?}")]
    Timeout,
    #[error(transparent)]
    Deposed(#[from] Deposed),
}

// Boxed, so that the futures of the usual calls stay small.
pub(super) async fn pass(gate: &Gate, outgoing: Outgoing) -> Reply {
    Box::pin(send_once(gate, outgoing))
        .await
        .unwrap_or_else(|cause| text(StatusCode::SERVICE_UNAVAILABLE, &cause.to_string()))
}

pub(super) async fn call(gate: &Gate, outgoing: Outgoing) -> Result<Reply, CloseConnection> {
    Box::pin(send_once(gate, outgoing)).await.map_err(|_| CloseConnection)
}

async fn send_once(gate: &Gate, outgoing: Outgoing) -> Result<Reply, Unanswered> {
    let attempt = |client: Client, leader: MasterAddress| {
        let outgoing = outgoing.clone();
        async move { from_leader(client.send(&leader, outgoing).await?) }
    };
    tokio::select! {
        sent = send(gate, attempt, HOLD, Repeat::Never, drop) => sent.map(|(_, response)| relayed(response)),
        cause = leader_timeout(gate.master(), HOLD) => Err(cause),
    }
}

/// Completes when a client should wait no longer: after `hold` if no leader is answering.
pub(super) async fn leader_timeout(master: &Master, hold: Duration) -> Unanswered {
    sleep(hold).await;
    match timeout(ANSWER_DEADLINE - hold, master.trouble()).await {
        Ok(trouble) => Unanswered::NoLeader(trouble),
        Err(_) => Unanswered::Timeout,
    }
}

/// Looks for a leader for up to `hold`, and waits for its answer for as long as it leads.
pub(super) async fn send<T, F: Future<Output = Result<T, Error>>>(
    gate: &Gate,
    attempt: impl Fn(Client, MasterAddress) -> F,
    hold: Duration,
    repeat: Repeat,
    note: impl Fn(RegistrationStep),
) -> Result<(MasterAddress, T), Unanswered> {
    let master = &gate.master();
    let until = Instant::now() + hold;
    let mut cause = String::new();
    while let Ok(leader) = timeout_at(until, master.leader()).await {
        gate.ensure_active()?;
        note(RegistrationStep::MasterTried(leader.clone()));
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
        note(RegistrationStep::Refused(cause.clone()));
        master.suspect();
        // Also before giving up, since some clients try again with no pause of their own.
        sleep(RETRY_PAUSE).await;
        if may_have_arrived && repeat == Repeat::Never || Instant::now() >= until {
            break;
        }
    }
    Err(Unanswered::Failed(master.status().trouble.unwrap_or(cause)))
}
