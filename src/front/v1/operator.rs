//! Requests for the master's other endpoints. Those that only read pass, with the gate named as the leader.

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use hyper::{HeaderMap, Request, Response, StatusCode};

use super::reply::{self, Reply};
use super::{CloseConnection, V1Front, passthrough, request};
use crate::config::OperatorCalls;
use crate::front::route::Route;
use crate::net::server::ConnectionAddrs;
use crate::util::offload::in_proportion;
use crate::wire::Encoding;
use crate::wire::leader::{GateAddress, StateRewriter};
use crate::wire::snapshot::{Query, reading_in};

const LARGEST_MASTER_INFO: usize = 1 << 20;
const REFUSAL: &str = "this port passes only the scheduler API and requests that read; send this to the master \
                       itself, or set proxy.operator_calls = \"pass\"";

impl V1Front {
    pub(in crate::front) async fn pass(
        &self,
        request: Request<Bytes>,
        route: Route,
        addrs: ConnectionAddrs,
    ) -> Result<Reply, CloseConnection> {
        let query = match encoding_in(request.headers()) {
            Some(encoding) if route == Route::Operator => {
                let body = request.body().clone();
                in_proportion(body.len(), move || reading_in(encoding, &body)).await
            }
            _ => None,
        };
        let only_reads = match route {
            Route::State | Route::View => true,
            Route::Switch => false,
            _ => query.is_some() || request.method().is_safe(),
        };
        if !only_reads && self.settings.lock().operator_calls == OperatorCalls::Refuse {
            return Ok(self.forbid(addrs, request.uri().path(), REFUSAL));
        }
        if route != Route::State && query != Some(Query::GetMaster) {
            return Ok(passthrough::pass(&self.gate, request::outgoing(request)).await);
        }

        let own = self.own_address(request::host_in(request.headers()), addrs).await;
        let mut outgoing = request::outgoing(request);
        outgoing.headers.remove(ACCEPT_ENCODING);
        let mut reply = passthrough::pass(&self.gate, outgoing).await;
        if reply.status() != StatusCode::OK {
            return Ok(reply);
        }
        reply.headers_mut().remove(CONTENT_LENGTH);
        if route == Route::State {
            Ok(name_in_state(reply, own))
        } else {
            name_in_get_master(reply, own).await
        }
    }
}

fn encoding_in(headers: &HeaderMap) -> Option<Encoding> {
    Encoding::from_media_type(headers.get_all(CONTENT_TYPE).iter().next_back()?.as_bytes())
}

fn name_in_state(reply: Reply, own: GateAddress) -> Reply {
    let mut rewriter = StateRewriter::new(own);
    reply.map(|body| {
        body.map_frame(move |frame| frame.map_data(|piece| rewriter.push(&piece).into())).boxed_unsync()
    })
}

async fn name_in_get_master(reply: Reply, own: GateAddress) -> Result<Reply, CloseConnection> {
    let (head, body) = reply.into_parts();
    let answer =
        Limited::new(body, LARGEST_MASTER_INFO).collect().await.map_err(|_| CloseConnection)?.to_bytes();
    let encoding = encoding_in(&head.headers).ok_or(CloseConnection)?;
    let renamed = own.in_get_master(encoding, &answer).map_err(|_| CloseConnection)?;
    Ok(reply::whole(Response::from_parts(head, renamed)))
}
