//! Logs what is wrong with drivers. One that is refused aborts, so its line must not be lost to another's.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::warn;

use crate::util::text::{clip, safe};
use crate::util::throttle::QUIET;

/// How many different warnings are logged in a quiet period.
const MOST_AT_ONCE: usize = 64;
const LONGEST: usize = 1000;

#[derive(Default)]
pub(super) struct Warnings(Mutex<HashMap<(String, String), Instant>>);

impl Warnings {
    /// `text` may quote what a driver sent.
    pub(super) fn warn(&self, driver: impl Display, text: &str) {
        let driver = driver.to_string();
        let text = safe(clip(text, LONGEST));
        if self.is_news((driver.clone(), text.clone())) {
            warn!(%driver, "{text}");
        }
    }

    fn is_news(&self, warning: (String, String)) -> bool {
        let mut recent = self.0.lock();
        recent.retain(|_, at| at.elapsed() < QUIET);
        let is_news = recent.len() < MOST_AT_ONCE && !recent.contains_key(&warning);
        if is_news {
            recent.insert(warning, Instant::now());
        }
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_driver_is_heard_once_and_a_flood_is_cut_off() {
        let warnings = Warnings::default();
        let is_news = |driver: usize| warnings.is_news((driver.to_string(), "refused".into()));
        assert_eq!([0, 1, 0].map(is_news), [true, true, false]);
        assert_eq!((2..1000).filter(|driver| is_news(*driver)).count(), MOST_AT_ONCE - 2);
    }
}
