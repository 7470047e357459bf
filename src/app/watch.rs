//! Reads the config file, and again whenever it or a file that it names has been saved.
//!
//! Comparing contents works however a file is saved: in place, by rename or by a symlink swap.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tracing::{error, info, warn};

use super::Setup;
use super::setup::files_of;
use crate::policy::{self, Config, Files, Masters, Place, Report};

const LARGEST_FILE: u64 = 16 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A file that has not changed for this long is taken to be complete.
const SETTLE: Duration = Duration::from_millis(800);

/// For a config that includes many files, so that watching them takes a small part of a core.
const PAUSE_FOR_EACH_POLL_TAKEN: u32 = 50;
const MOST_INCLUDED: usize = 1000;

pub(crate) struct Source {
    file: PathBuf,
    /// From the command line, in place of the file's.
    masters: Option<Masters>,
    /// The globs of `include`, and the secrets and certificates.
    globs: Vec<String>,
    named: Vec<PathBuf>,
    in_force: Files,
    /// What was last acted on.
    known: Contents,
    unsettled: Option<(Contents, Instant)>,
}

#[derive(Clone, Default, PartialEq)]
struct Contents {
    /// The config file, and then those that it includes.
    config: Files,
    named: Vec<Result<Vec<u8>, String>>,
}

impl Source {
    pub(crate) fn new(file: PathBuf, masters: Option<Masters>) -> Self {
        let (globs, named, in_force, known) = Default::default();
        Self { file, masters, globs, named, in_force, known, unsettled: None }
    }

    /// The config alone, with its warnings.
    pub(crate) fn parse(&mut self) -> Result<(Config, Report), Report> {
        let main = read(&self.file);
        let mut config = vec![(self.file.clone(), main.clone())];
        self.globs.clear();
        let parsed = match main {
            Ok(bytes) => policy::read_with_includes(&self.file, &bytes, self.masters.as_ref(), |globs| {
                self.globs = globs.into();
                read_included(&self.file, globs).inspect(|included| config.extend(included.clone()))
            }),
            Err(cause) => Err(self.fault(None, format!("cannot read the file: {cause}"))),
        };
        if let Ok((config, _)) = &parsed {
            self.named = files_of(config);
        }
        self.known = Contents { config, named: self.named.iter().map(|file| read(file)).collect() };
        parsed
    }

    /// What was last parsed: the config file, and then those that it includes.
    pub(crate) fn files(&self) -> &Files {
        &self.known.config
    }

    /// Logs the warnings.
    pub(crate) fn load(&mut self) -> Result<Setup, Report> {
        let (config, warnings) = self.parse()?;
        let setup = Setup::load(config).map_err(|error| self.fault(None, error.to_string()))?;
        warnings.lines().for_each(|line| warn!("{line}"));
        self.in_force = self.known.config.clone();
        let texts = self.in_force.iter().map(|(file, bytes)| {
            (file.display().to_string(), policy::policy_only(bytes.as_deref().unwrap_or_default()))
        });
        Ok(Setup { file: Some(self.file.clone()), policy_files: texts.collect(), ..setup })
    }

    /// Watches from a thread of its own until the sender that it returns is dropped. Sending forces a reload.
    pub(crate) fn watch(
        mut self,
        outcomes: mpsc::Sender<Result<Setup, Report>>,
    ) -> io::Result<SyncSender<()>> {
        let (force, forced) = sync_channel(1);
        std::thread::Builder::new().name("config".into()).spawn(move || {
            let mut pause = POLL_INTERVAL;
            loop {
                let outcome = match forced.recv_timeout(pause) {
                    Ok(()) => self.reload(),
                    Err(RecvTimeoutError::Timeout) => {
                        let (started, contents) = (Instant::now(), self.contents());
                        pause = (started.elapsed() * PAUSE_FOR_EACH_POLL_TAKEN).clamp(POLL_INTERVAL, SETTLE);
                        self.poll(contents)
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                if let Some(outcome) = outcome {
                    _ = outcomes.blocking_send(outcome);
                }
            }
        })?;
        Ok(force)
    }

    fn contents(&self) -> Contents {
        let mut config = vec![(self.file.clone(), read(&self.file))];
        config.extend(read_included(&self.file, &self.globs).unwrap_or_default());
        Contents { config, named: self.named.iter().map(|file| read(file)).collect() }
    }

    /// What came of a save, once it has settled.
    fn poll(&mut self, contents: Contents) -> Option<Result<Setup, Report>> {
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
        let torn = contents.config.iter().find(|(file, new)| {
            let old = self.in_force.iter().find(|(other, _)| other == file);
            matches!((new, old), (Ok(new), Some((_, Ok(old)))) if is_torn(new, old))
        });
        if let Some((file, _)) = torn {
            let cause = "the file looks half-written; if it is whole, end it with a newline or send SIGHUP";
            let report = self.fault(Some(file), cause.into());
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

    fn fault(&self, file: Option<&Path>, message: String) -> Report {
        let mut report = Report::new(&self.file);
        report.error(&Place { file: file.map(Into::into), line: None }, message);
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

/// In order of name. Hidden files, such as an editor's own, are left out.
fn read_included(main: &Path, globs: &[String]) -> Result<Files, String> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut files = BTreeSet::new();
    for pattern in globs {
        // A file that is named in full must be there.
        if !pattern.contains(['*', '?', '[']) {
            files.insert(PathBuf::from(pattern));
        }
        for found in
            glob::glob_with(pattern, options).map_err(|error| error.to_string())?.take(2 * MOST_INCLUDED)
        {
            files.extend(Some(found.map_err(|error| error.to_string())?).filter(|file| !file.is_dir()));
        }
    }
    files.retain(|file| file.strip_prefix(".").unwrap_or(file) != main.strip_prefix(".").unwrap_or(main));
    if files.len() > MOST_INCLUDED {
        return Err(format!("this is more than {MOST_INCLUDED} files"));
    }
    let mut size = 0;
    let contents = files.into_iter().map(|file| {
        let bytes = read(&file);
        size += bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        if size > LARGEST_FILE {
            Err(format!("together these files are over {} MiB", LARGEST_FILE >> 20))
        } else {
            Ok((file, bytes))
        }
    });
    contents.collect()
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read {
        Ok(size) if size as u64 > LARGEST_FILE => Err(format!("it is over {} MiB", LARGEST_FILE >> 20)),
        result => result.map(|_| bytes).map_err(|error: io::Error| error.to_string()),
    }
}
