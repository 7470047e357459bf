//! Reads the config file, and again whenever it or a file that it names has been saved.
//!
//! Comparing contents works however a file is saved: in place, by rename or by a symlink swap.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tracing::{error, info, warn};

use super::Setup;
use super::setup::files_of;
use crate::policy::{self, Config, Masters, Report};

const LARGEST_FILE: u64 = 16 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A file that has not changed for this long is taken to be complete.
const SETTLE: Duration = Duration::from_millis(800);

/// The config file first, then the files that it names.
type Contents = Vec<Result<Vec<u8>, String>>;

pub(crate) struct Source {
    file: PathBuf,
    /// From the command line, in place of the file's.
    masters: Option<Masters>,
    named: Vec<PathBuf>,
    in_force: Vec<u8>,
    /// What was last acted on.
    known: Contents,
    unsettled: Option<(Contents, Instant)>,
}

impl Source {
    pub(crate) fn new(file: PathBuf, masters: Option<Masters>) -> Self {
        Self { file, masters, named: Vec::new(), in_force: Vec::new(), known: Vec::new(), unsettled: None }
    }

    /// The config alone, with its warnings.
    pub(crate) fn parse(&mut self) -> Result<(Config, Report), Report> {
        self.known = vec![read(&self.file)];
        let parsed = match &self.known[0] {
            Ok(bytes) => policy::read(&self.file, bytes, self.masters.as_ref()),
            Err(cause) => Err(self.fault(format!("cannot read the file: {cause}"))),
        };
        if let Ok((config, _)) = &parsed {
            self.named = files_of(config);
        }
        self.known.extend(self.named.iter().map(|file| read(file)));
        parsed
    }

    /// Logs the warnings.
    pub(crate) fn load(&mut self) -> Result<Setup, Report> {
        let (config, warnings) = self.parse()?;
        let setup = Setup::load(config).map_err(|error| self.fault(error.to_string()))?;
        warnings.lines().for_each(|line| warn!("{line}"));
        self.in_force = self.known[0].clone().unwrap_or_default();
        Ok(Setup { file: Some(self.file.clone()), ..setup })
    }

    /// Watches from a thread of its own until the sender that it returns is dropped. Sending forces a reload.
    pub(crate) fn watch(
        mut self,
        outcomes: mpsc::Sender<Result<Setup, Report>>,
    ) -> io::Result<SyncSender<()>> {
        let (force, forced) = sync_channel(1);
        std::thread::Builder::new().name("config".into()).spawn(move || {
            loop {
                let outcome = match forced.recv_timeout(POLL_INTERVAL) {
                    Ok(()) => self.reload(),
                    Err(RecvTimeoutError::Timeout) => self.poll(),
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                if let Some(outcome) = outcome {
                    _ = outcomes.blocking_send(outcome);
                }
            }
        })?;
        Ok(force)
    }

    /// What came of a save, once it has settled.
    fn poll(&mut self) -> Option<Result<Setup, Report>> {
        let contents: Contents = [&self.file].into_iter().chain(&self.named).map(|file| read(file)).collect();
        let since = self
            .unsettled
            .take()
            .filter(|(last, _)| *last == contents)
            .map_or_else(Instant::now, |(_, at)| at);
        if contents == self.known {
            return None;
        }
        if since.elapsed() < SETTLE {
            self.unsettled = Some((contents, since));
            return None;
        }
        if contents[0].as_ref().is_ok_and(|new| is_torn(new, &self.in_force)) {
            let report = self.fault(
                "the file looks half-written; if it is whole, end it with a newline or send SIGHUP".into(),
            );
            self.known = contents;
            return reject(report);
        }
        self.reload()
    }

    /// What comes of the files as they are now.
    fn reload(&mut self) -> Option<Result<Setup, Report>> {
        match self.load() {
            Ok(setup) => {
                info!(file = ?self.file, rules = setup.config.policy.rules.len(), "reloaded the config");
                Some(Ok(setup))
            }
            Err(report) => reject(report),
        }
    }

    fn fault(&self, message: String) -> Report {
        let mut report = Report { file: self.file.clone(), ..Report::default() };
        report.error(None, message);
        report
    }
}

fn reject(report: Report) -> Option<Result<Setup, Report>> {
    report.lines().for_each(|line| error!("{line}"));
    error!("the config was not reloaded; the last good one stays in force");
    Some(Err(report))
}

/// Whether `new` is empty, or is `old` broken off in the middle of a line.
fn is_torn(new: &[u8], old: &[u8]) -> bool {
    let rest = old.strip_prefix(new).and_then(|rest| rest.first());
    rest.is_some_and(|next| new.is_empty() || !new.ends_with(b"\n") && !b"\r\n".contains(next))
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read {
        Ok(size) if size as u64 > LARGEST_FILE => Err(format!("it is over {} MiB", LARGEST_FILE >> 20)),
        result => result.map(|_| bytes).map_err(|error: io::Error| error.to_string()),
    }
}
