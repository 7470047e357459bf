//! Raises a framework's `failover_timeout` at the master, and puts it back when the framework leaves.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use tokio::time::timeout;
use tracing::warn;

use super::caller::Caller;
use crate::gate::Gate;
use crate::model::{Lease, Registration};
use crate::wire::{self, Encoding, call, snapshot};

const RESTORE_DEADLINE: Duration = Duration::from_secs(20);

/// What it takes to give the master the framework's own `failover_timeout` back.
pub(super) struct Terms {
    pub lease: Lease,
    info: Vec<u8>,
    encoding: Encoding,
}

impl Terms {
    /// Raises the timeout in a SUBSCRIBE or UPDATE_FRAMEWORK to the gate's floor, and returns that call too.
    pub(super) fn impose(
        gate: &Gate,
        encoding: Encoding,
        body: &[u8],
        registration: &Registration,
    ) -> wire::Result<(Self, Vec<u8>)> {
        let lease = gate.failover.terms_for(registration.info.failover_timeout);
        let info = call::info_of(encoding, body)?;
        let body = if lease.is_raised() {
            call::with_failover_timeout(encoding, body, lease.timeout)?
        } else {
            body.into()
        };
        Ok((Self { lease, info, encoding }, body))
    }
}

impl Caller {
    /// Gives the master the framework's own timeout back, and returns whether that worked.
    pub(super) async fn restore_timeout(&self) -> bool {
        if !self.terms.lease.is_raised() {
            return true;
        }
        let restored =
            timeout(RESTORE_DEADLINE, self.try_restore()).await.unwrap_or(Err("it takes too long".into()));
        restored
            .inspect_err(
                |cause| warn!(framework = %self.framework, "cannot put its failover_timeout back: {cause}"),
            )
            .is_ok()
    }

    /// The master refuses any change to the principal, which it may have filled in itself. Its own
    /// copy of FrameworkInfo always does, but takes a whole snapshot to get, so it is tried last.
    async fn try_restore(&self) -> Result<(), String> {
        let Terms { info, encoding, .. } = &self.terms;
        for principal in self
            .credentials
            .as_ref()
            .and_then(basic_user)
            .iter()
            .map(|user| Some(user.as_str()))
            .chain([None])
        {
            if self.update(*encoding, info, principal).await? == StatusCode::OK {
                return Ok(());
            }
        }
        let state = self
            .gate
            .master
            .operate(&self.leader, snapshot::request())
            .await
            .map_err(|error| error.to_string())?;
        let Some(info) =
            snapshot::framework_info(&state, &self.framework).map_err(|error| error.to_string())?
        else {
            return Err("the master does not list it".into());
        };
        match self.update(Encoding::Protobuf, &info, None).await? {
            StatusCode::OK => Ok(()),
            status => Err(format!("the master answers {status}")),
        }
    }

    async fn update(
        &self,
        encoding: Encoding,
        info: &[u8],
        principal: Option<&str>,
    ) -> Result<StatusCode, String> {
        let call = call::update(encoding, &self.framework, info, self.terms.lease.own_timeout, principal);
        Ok(self.send(self.own(encoding, call.map_err(|error| error.to_string())?)).await?.status())
    }
}

fn basic_user(authorization: &HeaderValue) -> Option<String> {
    let pair = BASE64_STANDARD.decode(authorization.as_bytes().strip_prefix(b"Basic ")?).ok()?;
    Some(str::from_utf8(&pair).ok()?.split_once(':')?.0.into())
}
