//! `offergate health`, for an image that has no curl.

use std::io::{Write, stdout};

use clap::Args;
use hyper::{Method, StatusCode};

use super::Result;
use super::client::{Client, Target};
use crate::util::text::safe;

#[derive(Args)]
pub(super) struct Arguments {
    /// Ask whether it is ready to serve, which a standby is not
    #[arg(long)]
    ready: bool,
}

pub(super) fn run(target: Target, Arguments { ready }: Arguments) -> Result {
    let client = Client::new(Target { token_file: None, ..target })?;
    let response = client.send(Method::GET, if ready { "/readyz" } else { "/healthz" }, Vec::new())?;
    let text = Vec::from_iter(String::from_utf8_lossy(response.body()).lines().map(safe)).join("\n");
    match response.status() {
        StatusCode::OK => Ok(writeln!(stdout(), "{text}")?),
        StatusCode::SERVICE_UNAVAILABLE => Err(text.into()),
        status => Err(client.stranger(status).into()),
    }
}
