//! Log lines go to standard error from a thread of their own, so that a full pipe stops nobody.

use std::io::{IsTerminal, stderr};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use clap::ValueEnum;
use parking_lot::Mutex;
use tracing::{Level, error, warn};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::throttle::QUIET;

const MOST_WAITING_LINES: usize = 16_384;
const FLUSH_DEADLINE: Duration = Duration::from_millis(500);

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();
static WRITER: Mutex<Option<WorkerGuard>> = Mutex::new(None);

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// Other crates stay quiet at any level, since their debug lines can quote credentials.
pub(crate) fn start(format: Format, level: Level) {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MOST_WAITING_LINES)
        .thread_name("log")
        .finish(stderr());
    DROPPED.get_or_init(|| writer.error_counter());
    *WRITER.lock() = Some(guard);
    let logs =
        tracing_subscriber::fmt::layer().with_target(false).with_writer(writer).log_internal_errors(false);
    let logs = match format {
        Format::Text => logs.with_ansi(stderr().is_terminal()).boxed(),
        Format::Json => logs.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(logs).with(Targets::new().with_target("offergate", level)).init();
    std::panic::set_hook(Box::new(|panic| error!(cause = ?panic.to_string(), "a fault in offergate")));
}

pub(crate) fn dropped_lines() -> u64 {
    DROPPED.get().map_or(0, |counter| counter.dropped_lines() as u64)
}

/// A warning that is itself dropped raises the count, so it is repeated until one gets through.
pub(crate) async fn report_dropped_lines() {
    let mut reported = 0;
    loop {
        tokio::time::sleep(QUIET).await;
        let dropped = dropped_lines();
        if std::mem::replace(&mut reported, dropped) < dropped {
            warn!(dropped, "log lines have been dropped, because standard error was not being read");
        }
    }
}

/// Writes the lines that wait, and returns whether standard error took them.
pub(crate) fn finish() -> bool {
    let guard = WRITER.lock().take();
    let (done, flushed) = mpsc::channel();
    // Dropping the guard can itself print, and block.
    _ = std::thread::Builder::new().spawn(move || {
        drop(guard);
        drop(stderr().lock());
        done.send(())
    });
    flushed.recv_timeout(FLUSH_DEADLINE).is_ok()
}
