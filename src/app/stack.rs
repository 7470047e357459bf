//! The layers of the frameworks' port, outermost first. `server` has the limits on connections.

use std::sync::Arc;

use hyper::body::Incoming;
use tower::{Service, ServiceBuilder, ServiceExt};

use super::Shared;
use crate::front::v1::{CloseConnection, Reply};
use crate::front::{self, Front, Inner, Routed, around};
use crate::net::server::Inbound;

pub(super) fn stack(
    shared: Arc<Shared>,
) -> impl Service<Inbound<Incoming>, Response = Reply, Error = CloseConnection, Future: Send> + Clone + Send + Sync
{
    ServiceBuilder::new()
        .map_request(front::route)
        .layer(around(front::see_through))
        .layer(around(front::trace))
        .layer(around(front::unbuffer))
        .layer(around(move |routed, inner| when_active(shared.clone(), routed, inner)))
        .layer(around(front::read_body))
        .service_fn(front::dispatch)
}

async fn when_active(
    shared: Arc<Shared>,
    routed: Routed<Incoming>,
    inner: impl Inner<(Arc<Front>, Routed<Incoming>)>,
) -> Result<Reply, CloseConnection> {
    let mut serving_mode = shared.serving_mode();
    if serving_mode.term.is_none() && !routed.is_for_any_gate() {
        Box::pin(serving_mode.catch_up()).await;
        serving_mode = shared.serving_mode();
        if serving_mode.term.is_none() {
            return serving_mode.redirect(&routed);
        }
    }
    inner.oneshot((serving_mode.front.clone(), routed)).await
}
