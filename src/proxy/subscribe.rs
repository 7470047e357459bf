//! Opens a stream at the master for a framework.

use std::sync::Arc;
use std::time::Instant;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::events::Events;
use super::lane::{Lane, Terms};
use super::message::{Reply, relayed, text};
use super::session::{Opening, Upstream};
use super::{Cut, Proxy, STREAM_ID, relay};
use crate::gate::Outlet;
use crate::master::Outgoing;
use crate::model::Registration;
use crate::server::Ends;
use crate::wire::Encoding;

impl Proxy {
    /// Goes on if the client hangs up meanwhile, so that its timeout is put back all the same.
    pub(super) async fn subscribe(
        self: Arc<Self>,
        outgoing: Outgoing,
        encoding: Encoding,
        registration: Registration,
        ends: Ends,
    ) -> Result<Reply, Cut> {
        let (sessions, stop) = (self.sessions.clone(), self.stop.clone());
        let opening =
            async move { stop.run_until_cancelled(self.open(outgoing, encoding, registration, ends)).await };
        sessions.spawn(opening).await.ok().flatten().unwrap_or(Err(Cut))
    }

    async fn open(
        self: Arc<Self>,
        mut outgoing: Outgoing,
        encoding: Encoding,
        registration: Registration,
        ends: Ends,
    ) -> Result<Reply, Cut> {
        let (started, name) = (Instant::now(), &registration.info.name);
        if let Some(framework) = &registration.info.id {
            self.gate.leases.restart_grace(Some(framework));
        }
        let terms = Terms::impose(&self.gate, &mut outgoing, encoding, &registration).map_err(|_| Cut)?;
        let credentials = super::lane::credentials(&outgoing.headers);
        let (leader, response) = match relay::send(&self.gate.master, outgoing, relay::SUBSCRIBE_HOLD).await {
            Ok(sent) => sent,
            Err(cause) => {
                self.refusals
                    .then(|| warn!(?name, peer = %ends.peer, "cannot subscribe a framework: {cause}"));
                return Ok(text(StatusCode::SERVICE_UNAVAILABLE, &cause));
            }
        };
        if response.status() != StatusCode::OK {
            let status = response.status().as_u16();
            self.refusals.then(|| warn!(?name, peer = %ends.peer, status, "the master refused a SUBSCRIBE"));
            return Ok(relayed(response));
        }

        let (head, body) = response.into_parts();
        let stream_encoding =
            head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).and_then(Encoding::from_media_type);
        let (Some(stream_id), Some(stream_encoding)) =
            (head.headers.get(STREAM_ID).cloned(), stream_encoding)
        else {
            let cause = format!("{leader} answered SUBSCRIBE without a stream that the gate can read");
            return Ok(self.refuse(ends, StatusCode::SERVICE_UNAVAILABLE, &cause));
        };
        let (outlet, hung_up) = (Arc::<Outlet>::default(), CancellationToken::new());
        let events = Events::new(outlet.clone(), stream_encoding, hung_up.clone().drop_guard());
        let (lane, jobs) = Lane::new();
        self.lanes.insert(stream_id.clone(), lane.clone());
        let upstream = Upstream::new(body, stream_encoding);
        let opening = Opening {
            leader,
            stream_id,
            credentials,
            terms,
            registration,
            upstream,
            outlet,
            hung_up,
            lane,
            jobs,
            ends,
            started,
        };
        self.sessions.spawn(opening.run(self.clone()));
        Ok(relayed(Response::from_parts(head, events)))
    }
}
