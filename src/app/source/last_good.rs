//! The last text of each config file that was in force. A copy in the state folder outlasts the process.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::error;

use crate::config;

const FILE: &str = "last-good-config.json";
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// By the paths that the config gives.
pub(super) type Texts = BTreeMap<PathBuf, Vec<u8>>;

/// What is stored. It has no comments, which people keep passwords in.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastGood {
    /// In full. Another config that is given the same folder must not take these texts for its own.
    main: PathBuf,
    /// By full path. A main file that holds a password is left out.
    texts: BTreeMap<PathBuf, String>,
}

impl LastGood {
    pub(super) fn new<'a>(main: &Path, texts: impl Iterator<Item = (&'a PathBuf, &'a Vec<u8>)>) -> Self {
        let texts = texts.map(|(file, bytes)| (in_full(file), config::without_comments(bytes)));
        Self { main: in_full(main), texts: texts.collect() }
    }

    /// `None` if no gate has run in `folder` with this config file.
    pub(super) fn load(folder: &Path, main: &Path) -> Option<Texts> {
        let stored: Self = serde_json::from_slice(&fs::read(folder.join(FILE)).ok()?).ok()?;
        if stored.main != in_full(main) {
            return None;
        }
        // Paths in the config start at the main file, however this run spells its folder.
        let spelt = main.parent()?;
        let respell = |file: PathBuf| match stored.main.parent().map(|folder| file.strip_prefix(folder)) {
            Some(Ok(within)) => spelt.join(within),
            _ => file,
        };
        Some(stored.texts.into_iter().map(|(file, text)| (respell(file), text.into_bytes())).collect())
    }

    /// Writes each one that is sent, off the threads that serve and reload, until the sender is dropped.
    pub(crate) async fn keep_saving(folder: PathBuf, mut latest: watch::Receiver<Option<Self>>) {
        let mut is_failing = false;
        loop {
            let Some(unsaved) = latest.borrow_and_update().clone() else { return };
            let target = folder.clone();
            let saved = spawn_blocking(move || unsaved.save(&target)).await;
            match saved.map_err(io::Error::other).flatten() {
                Ok(()) if latest.changed().await.is_err() => return,
                Ok(()) => is_failing = false,
                Err(cause) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        error!(
                            "cannot save {}: {cause}; serving on, and retrying",
                            folder.join(FILE).display()
                        );
                    }
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    fn save(&self, folder: &Path) -> io::Result<()> {
        let mut staged = NamedTempFile::new_in(folder)?;
        staged.write_all(&serde_json::to_vec(self)?)?;
        staged.as_file().sync_all()?;
        staged.persist(folder.join(FILE))?;
        Ok(())
    }
}

fn in_full(file: &Path) -> PathBuf {
    absolute(file).unwrap_or_else(|_| file.into())
}
