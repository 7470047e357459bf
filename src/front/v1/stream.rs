//! The master's side of a subscription.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::task::spawn_blocking;

use super::passthrough::ANSWER_DEADLINE;
use crate::net::master::Master;
use crate::wire::event::{self, Event};
use crate::wire::{Encoding, recordio};

/// Reading a larger one would hold up other frameworks.
const LARGE_RECORD: usize = 2 << 20;
/// Mesos's own. With a shorter one, a stall could end streams before the gate knows it for a stall.
const USUAL_HEARTBEAT: Duration = Duration::from_secs(15);

pub(super) struct MasterStream {
    master: Arc<Master>,
    body: Incoming,
    decoder: recordio::Decoder,
    pub encoding: Encoding,
    /// How long it may be silent while the master answers others.
    timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum StreamError {
    #[error("the master's stream broke: {0}")]
    Broke(Box<dyn std::error::Error + Send + Sync>),
    #[error("the master has sent no heartbeat for {0:?}")]
    Silent(Duration),
}

fn broke(cause: impl std::error::Error + Send + Sync + 'static) -> StreamError {
    StreamError::Broke(cause.into())
}

impl MasterStream {
    pub(super) fn new(master: Arc<Master>, body: Incoming, encoding: Encoding) -> Self {
        Self { master, body, decoder: recordio::Decoder::default(), encoding, timeout: ANSWER_DEADLINE }
    }

    pub(super) fn expect_heartbeats(&mut self, interval: Option<Duration>) {
        self.timeout = interval.unwrap_or_default().clamp(USUAL_HEARTBEAT, ANSWER_DEADLINE) * 5 / 2;
    }

    /// `None` once the master has ended the stream.
    pub(super) async fn next(&mut self) -> Result<Option<(Bytes, Event)>, StreamError> {
        loop {
            if let Some(record) = self.decoder.next_record().map_err(broke)? {
                let event = match (self.encoding, record.clone()) {
                    (encoding, record) if record.len() <= LARGE_RECORD => event::read(encoding, &record),
                    (encoding, record) => {
                        spawn_blocking(move || event::read(encoding, &record)).await.map_err(broke)?
                    }
                };
                return Ok(Some((record, event.map_err(broke)?)));
            }
            let Ok(frame) = self.master.unless_ignored(self.timeout, self.body.frame()).await else {
                return Err(StreamError::Silent(self.timeout));
            };
            let Some(frame) = frame else { return Ok(None) };
            self.decoder.push(&frame.map_err(broke)?.into_data().unwrap_or_default());
        }
    }
}
