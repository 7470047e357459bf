//! Reads the config file, and again whenever it or a file that it names has been saved.
//!
//! A file with a fault keeps its own last good text, and all others take effect.

mod included;
mod last_good;
mod saved_files;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

pub(crate) use last_good::LastGood;

use super::setup::Setup;
use super::state_dir;
use crate::config::{self, Config, Files, Masters, Report};
use crate::policy::Place;
use crate::util::small_file::{self, Content};
use last_good::Texts;
use saved_files::{SETTLE, SavedFiles};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// For a config that includes many files, so that watching them takes a small part of a core.
const PAUSE_FOR_EACH_POLL_TAKEN: u32 = 50;

/// The config as it stands, with its warnings and its files. A fault in any of them fails it.
pub(crate) fn read_config(file: &Path, masters: Option<&Masters>) -> Result<(Config, Report, Files), Report> {
    let main = small_file::read_argument(file);
    let mut files = vec![(file.to_owned(), main.clone())];
    let (config, warnings) = parse(file, main, masters, |globs| {
        files.extend(included::read(file, globs, [].into_iter()));
        files[1..].to_vec()
    })?;
    Ok((config, warnings, files))
}

fn parse(
    file: &Path,
    main: Content,
    masters: Option<&Masters>,
    included: impl FnOnce(&[String]) -> Files,
) -> Result<(Config, Report), Report> {
    let main = main.map_err(|cause| fault(file, format!("cannot read the file: {cause}")))?;
    config::read_with_includes(file, &main, masters, |globs| Ok(included(globs)))
}

fn fault(file: &Path, message: String) -> Report {
    let mut report = Report::new(file);
    report.error(&Place::default(), message);
    report
}

pub(crate) struct Source {
    file: PathBuf,
    /// From the command line, in place of the file's.
    masters: Option<Masters>,
    saved: SavedFiles,
    /// `None` until some config has been in force. Nothing is then known of what a bad file should say.
    last_good: Option<Texts>,
}

/// One try at making a config of the files, with some of them set back to their last good text.
struct Attempt {
    outcome: Result<(Config, Report), Report>,
    /// The text that each file took part with, the main file first.
    files: Files,
}

impl Source {
    pub(crate) fn new(file: PathBuf, masters: Option<Masters>) -> Self {
        let mut saved = SavedFiles::new(file.clone());
        let proxy = saved.read(&file).ok().and_then(|bytes| config::salvage_proxy(&file, &bytes));
        let folder = proxy.and_then(|proxy| state_dir::locate(&proxy).ok()?);
        let last_good = folder.and_then(|folder| LastGood::load(&folder, &file));
        Self { file, masters, saved, last_good }
    }

    /// For the start.
    pub(crate) fn load(&mut self) -> Result<Setup, Report> {
        self.read(None, false)
    }

    /// Whether the main file or a secret is among the faults of the last reading.
    pub(crate) fn is_own_fault(&self, faults: &Report) -> bool {
        faults.blames(&self.file)
    }

    /// Watches from a thread of its own until the sender that it returns is dropped. Sending forces a reload.
    pub(crate) fn watch(
        mut self,
        mut in_force: Setup,
        setups: mpsc::Sender<Setup>,
    ) -> io::Result<SyncSender<()>> {
        let (force, forced) = sync_channel(1);
        std::thread::Builder::new().name("config".into()).spawn(move || {
            let mut pause = POLL_INTERVAL;
            loop {
                let is_forced = match forced.recv_timeout(pause) {
                    Ok(()) => true,
                    Err(RecvTimeoutError::Timeout) => false,
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                let started = Instant::now();
                let has_changed = self.saved.refresh(if is_forced { Duration::ZERO } else { SETTLE });
                pause = (started.elapsed() * PAUSE_FOR_EACH_POLL_TAKEN).clamp(POLL_INTERVAL, SETTLE);
                if has_changed || is_forced {
                    in_force = self.reload(&in_force, !is_forced);
                    _ = setups.blocking_send(in_force.clone());
                }
            }
        })?;
        Ok(force)
    }

    /// Tokens and certificates are read even if no policy can be.
    fn reload(&mut self, in_force: &Setup, doubts_cut_files: bool) -> Setup {
        self.read(Some(in_force), doubts_cut_files).unwrap_or_else(|faults| {
            let renewed = Setup { faults, ..in_force.clone() };
            renewed.with_secrets(&mut |file| self.saved.read(file))
        })
    }

    fn read(&mut self, in_force: Option<&Setup>, doubts_cut_files: bool) -> Result<Setup, Report> {
        let mut faults = Report::new(&self.file);
        let mut set_back = BTreeSet::new();
        let (config, warnings, files) = loop {
            let Attempt { outcome, files } = self.attempt(&set_back, doubts_cut_files);
            let report = match outcome {
                Ok((config, warnings)) => break (config, warnings, files),
                Err(report) => report,
            };
            let culprits = self.culprits(&report, &files);
            faults.add_errors_of(report);
            if culprits.is_empty() {
                return Err(faults);
            }
            for file in culprits {
                if !faults.blames(&file) {
                    let place = Place { file: Some(file.as_path().into()), line: None };
                    faults.error(&place, "the other files do not go with this change");
                }
                set_back.insert(file);
            }
        };

        let mut secrets = BTreeSet::new();
        let read_secret = &mut |file: &Path| {
            secrets.insert(file.to_owned());
            self.saved.read(file)
        };
        let setup = match in_force {
            Some(in_force) => Setup { config, faults, ..in_force.clone() }.with_secrets(read_secret),
            None => Setup::start(config, faults, read_secret)?,
        };
        self.saved.watch_only(&secrets);
        Ok(self.put_in_force(setup, warnings, files))
    }

    fn put_in_force(&mut self, setup: Setup, warnings: Report, files: Files) -> Setup {
        let texts =
            Vec::from_iter(files.into_iter().map(|(file, content)| (file, content.unwrap_or_default())));
        let policy_files =
            texts.iter().map(|(file, bytes)| (file.display().to_string(), config::policy_only(bytes)));
        let storable = texts.iter().skip(usize::from(setup.config.has_password()));
        let setup = Setup {
            file: Some(self.file.clone()),
            digest: setup.config.policy.digest(),
            policy_files: policy_files.collect(),
            last_good: Some(LastGood::new(&self.file, storable.map(|(file, bytes)| (file, bytes)))),
            warnings: warnings.lines().collect(),
            ..setup
        };
        self.last_good = Some(texts.into_iter().collect());
        setup
    }

    fn attempt(&mut self, set_back: &BTreeSet<PathBuf>, doubts_cut_files: bool) -> Attempt {
        let no_texts = Texts::new();
        let last_good = self.last_good.as_ref().unwrap_or(&no_texts);
        // A file that is set back and has never been good is left out.
        let choose = |(file, saved): (PathBuf, Content)| {
            let content = match (last_good.get(&file), saved) {
                (old, _) if set_back.contains(&file) => Ok(old?.clone()),
                (Some(old), Ok(new)) if doubts_cut_files && is_cut_off(&new, old) => Err(CUT_OFF.into()),
                (_, saved) => saved,
            };
            Some((file, content))
        };
        let mut files = Vec::from_iter(choose((self.file.clone(), self.saved.read(&self.file))));
        let main = files.first().map_or(Ok(Vec::new()), |(_, content)| content.clone());
        let outcome = parse(&self.file, main, self.masters.as_ref(), |globs| {
            let included = self.saved.read_included(globs, last_good.keys());
            files.extend(included.into_iter().filter_map(choose));
            files[1..].to_vec()
        });
        Attempt { outcome, files }
    }

    /// The files to set back next. Only one that has changed can be, so a team's file never displaces another's.
    fn culprits(&self, report: &Report, files: &Files) -> Vec<PathBuf> {
        let Some(last_good) = &self.last_good else { return Vec::new() };
        let has_changed = |(file, content): &&(PathBuf, Content)| match (last_good.get(file), content) {
            (Some(old), Ok(new)) => old != new && *old != config::without_comments(new).as_bytes(),
            (Some(_), Err(_)) => true,
            (None, _) => *file != self.file,
        };
        let changed = Vec::from_iter(files.iter().filter(has_changed));
        let mut blamed =
            Vec::from_iter(changed.iter().map(|(file, _)| file.clone()).filter(|file| report.blames(file)));
        if blamed.len() > 1 {
            blamed.retain(|file| *file != self.file);
        }
        if !blamed.is_empty() {
            return blamed;
        }
        // A bound on all files together is passed in whichever comes last.
        let largest = changed.iter().max_by_key(|(_, content)| content.as_ref().map_or(0, Vec::len));
        largest.map(|(file, _)| file.clone()).into_iter().collect()
    }
}

const CUT_OFF: &str = "it looks half-written; if it is whole, end it with a newline or send SIGHUP";

/// Whether `new` is empty, or is `old` broken off in the middle of a line.
fn is_cut_off(new: &[u8], old: &[u8]) -> bool {
    let rest = old.strip_prefix(new).and_then(|rest| rest.first());
    rest.is_some_and(|next| new.is_empty() || !new.ends_with(b"\n") && !b"\r\n".contains(next))
}
