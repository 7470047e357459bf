//! The admin port.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use crate::gate::{Gate, Health};

pub(crate) fn router(gate: Arc<Gate>) -> Router {
    Router::new().route("/healthz", get(alive)).route("/readyz", get(ready)).with_state(gate)
}

/// Takes the engine's lock, so that a gate which is stuck does not look alive.
async fn alive(State(gate): State<Arc<Gate>>) -> &'static str {
    gate.with(|_| "ok\n")
}

async fn ready(State(gate): State<Arc<Gate>>) -> (StatusCode, String) {
    let Health { obstacle, warnings } = gate.health();
    let warnings: String = warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    match obstacle {
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {obstacle}\n{warnings}")),
        None => (StatusCode::OK, format!("ready\n{warnings}")),
    }
}
