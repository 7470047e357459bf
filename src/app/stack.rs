//! The layers of the frameworks' port, outermost first. `server` has the limits on connections.

use std::sync::Arc;

use hyper::body::Incoming;
use tower::{Service, ServiceBuilder, ServiceExt};

use super::Shared;
use crate::front::{self, Front, Inner, Routed, around};
use crate::proxy::{Cut, Reply};
use crate::server::Inbound;

pub(super) fn stack(
    shared: Arc<Shared>,
) -> impl Service<Inbound<Incoming>, Response = Reply, Error = Cut, Future: Send> + Clone + Send + Sync {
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
) -> Result<Reply, Cut> {
    let mut stage = shared.stage();
    if stage.term.is_none() {
        Box::pin(stage.catch_up()).await;
        stage = shared.stage();
    }
    match &stage.term {
        Some(term) => inner.oneshot((term.front.clone(), routed)).await,
        None => stage.redirect(&routed.request),
    }
}
