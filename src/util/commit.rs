//! How far a writer in the background has got, for those who must wait for it.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

/// A disk or a ZooKeeper that takes longer than this holds nothing up.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct WriteProgress(watch::Sender<Report>);

#[derive(Default)]
struct Report {
    written: u64,
    trouble: Option<String>,
}

impl WriteProgress {
    /// Returns whether the first `count` changes are written, once they are or it is clear that they will not be soon.
    pub(crate) async fn commit(&self, count: u64) -> bool {
        let mut reports = self.0.subscribe();
        let report =
            timeout(COMMIT_TIMEOUT, reports.wait_for(|now| now.written >= count || now.trouble.is_some()));
        matches!(report.await, Ok(Ok(report)) if report.trouble.is_none())
    }

    /// The writer has tried the first `written` changes. Returns the trouble that it had before.
    pub(crate) fn report(&self, written: u64, trouble: Option<String>) -> Option<String> {
        self.0.send_replace(Report { written, trouble }).trouble
    }

    /// Why the last try failed, if it did.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.0.borrow().trouble.clone()
    }
}
