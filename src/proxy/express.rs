//! Serves a connection for as long as it carries nothing but plain calls of live sessions.
//!
//! Nearly all traffic is of this kind, and hyper's generality would add a third to its cost. The first
//! request of any other kind hands the connection to hyper, with none of its bytes lost.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout_at};

use super::Proxy;
use super::lane::Lane;
use crate::server::Stream;
use crate::wire::call::{self, Call, Kind};
use crate::wire::http::{Post, Request};

/// A request that takes longer to arrive is left to hyper and its deadlines.
const PATIENCE: Duration = Duration::from_secs(1);
/// Fits most calls, and is all that an idle connection keeps.
const ROOM: usize = 4 << 10;

impl Proxy {
    /// Returns what is still unread, or `None` if the connection is over.
    pub(crate) async fn express(&self, stream: &mut impl Stream, start: Bytes) -> Option<Bytes> {
        let (mut unread, mut due) = (Vec::from(start), None);
        let mut stopped = pin!(self.stop.cancelled());
        loop {
            if unread.is_empty() {
                unread.shrink_to(ROOM);
                unread.reserve_exact(ROOM);
                let size = tokio::select! {
                    biased;
                    size = stream.read_buf(&mut unread) => size.ok()?,
                    () = &mut stopped => 0,
                };
                if size == 0 {
                    _ = stream.shutdown().await;
                    return None;
                }
            }
            let (served, lacking) = match Request::read(&unread) {
                Request::Plain(post, size) => {
                    let Some((lane, call)) = self.admit(&post) else { break };
                    let response = lane.submit(post, call).await.ok()?;
                    stream.write_all(&response.into_bytes()).await.ok()?;
                    stream.flush().await.ok()?;
                    due = None;
                    (size, 0)
                }
                Request::Partial(lacking) => (0, lacking),
                Request::Unusual => break,
            };
            unread.drain(..served);
            if lacking > 0 {
                let due = *due.get_or_insert_with(|| Instant::now() + PATIENCE);
                unread.reserve(lacking);
                if !matches!(timeout_at(due, stream.read_buf(&mut unread)).await, Ok(Ok(1..))) {
                    break;
                }
            }
        }
        Some(unread.into())
    }

    /// `None` for a call that is refused or opens a stream. So too behind a stuck call, because only
    /// hyper notices a client that gives up waiting.
    fn admit(&self, post: &Post<'_>) -> Option<(Arc<Lane>, Call)> {
        let (lane, call) = (self.lane(post.stream_id?)?, call::read(post.encoding, &post.body).ok()?);
        let is_plain = matches!(call.kind, Kind::Request(_) | Kind::Other);
        (is_plain && !lane.is_stuck_for(PATIENCE)).then_some((lane, call))
    }
}
