//! Gives the master a framework's own `failover_timeout` back when the framework leaves.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use tokio::time::timeout;
use tracing::warn;

use super::failover_override::FailoverOverride;
use super::forward::{CallError, Forwarder};
use crate::net::master;
use crate::wire::snapshot::{self, Query};
use crate::wire::{self, Encoding, call};

const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
enum RestoreError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Snapshot(#[from] master::Error),
    #[error(transparent)]
    Wire(#[from] wire::Error),
    #[error("the master does not list it")]
    Unlisted,
    #[error("the master answers {0}")]
    Refused(StatusCode),
    #[error("it takes too long")]
    Slow,
}

/// Returns whether that worked.
pub(super) async fn restore_timeout(forwarder: &Forwarder) -> bool {
    if !forwarder.failover.lease.is_raised() {
        return true;
    }
    let restored = timeout(DEADLINE, try_restore(forwarder)).await.unwrap_or(Err(RestoreError::Slow));
    if let Err(cause) = &restored {
        warn!(framework = %forwarder.session.framework(), "cannot put its failover_timeout back: {cause}");
    }
    restored.is_ok()
}

/// The master refuses any change to the principal, which it may have filled in itself. Its own
/// copy of FrameworkInfo always does, but comes with all other frameworks, so it is tried last.
async fn try_restore(forwarder: &Forwarder) -> Result<(), RestoreError> {
    let FailoverOverride { info, encoding, .. } = &forwarder.failover;
    forwarder.gate.pace_broadcast().await;
    let user = forwarder.credentials.as_ref().and_then(basic_user);
    for principal in user.as_deref().map(Some).into_iter().chain([None]) {
        if update(forwarder, *encoding, info, principal).await? == StatusCode::OK {
            return Ok(());
        }
    }
    let state =
        forwarder.gate.master().operate(&forwarder.leader, snapshot::request(Query::GetFrameworks)).await?;
    let info =
        snapshot::framework_info(&state, forwarder.session.framework())?.ok_or(RestoreError::Unlisted)?;
    match update(forwarder, Encoding::Protobuf, &info, None).await? {
        StatusCode::OK => Ok(()),
        status => Err(RestoreError::Refused(status)),
    }
}

async fn update(
    forwarder: &Forwarder,
    encoding: Encoding,
    info: &[u8],
    principal: Option<&str>,
) -> Result<StatusCode, RestoreError> {
    let own_timeout = forwarder.failover.lease.own_timeout;
    let call = call::update(encoding, forwarder.session.framework(), info, own_timeout, principal)?;
    Ok(forwarder.send(forwarder.own(encoding, call)).await?.status())
}

fn basic_user(authorization: &HeaderValue) -> Option<String> {
    let pair = BASE64_STANDARD.decode(authorization.as_bytes().strip_prefix(b"Basic ")?).ok()?;
    Some(str::from_utf8(&pair).ok()?.split_once(':')?.0.into())
}
