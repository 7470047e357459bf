//! Has the engine tally what frameworks use, and takes the outcome to the records.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::Gate;
use crate::clock::{unix_time, unix_time_of};
use crate::engine::Input;
use crate::model::{Checkpoint, Posting};
use crate::usage::{Event, Gap};

/// A disk that takes longer holds up neither a stop nor the next checkpoint.
const SAVE_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_TERMS: usize = 100;

/// Where the records of this gate have gaps.
#[derive(Default)]
pub(super) struct Continuity {
    /// As in a [`Checkpoint`].
    terms: Mutex<Vec<(String, f64)>>,
    /// When the gate last saw the cluster, in seconds since 1970, and whether it has lost sight of it since.
    sight: Mutex<Option<(f64, bool)>>,
}

impl Gate {
    pub(super) async fn keep_accounts(&self) -> Infallible {
        let intervals = || self.inspect(|engine| engine.tally_intervals());
        let tallies = async {
            loop {
                sleep(intervals().0).await;
                self.tally(false).await;
            }
        };
        let checkpoints = async {
            loop {
                sleep(intervals().1).await;
                self.save_accounts().await;
            }
        };
        tokio::select! {
            never = tallies => never,
            never = checkpoints => never,
        }
    }

    /// Brings the records of use and the recording up to the moment, together with the checkpoint that says so.
    pub(crate) async fn save_accounts(&self) {
        self.tally(true).await;
        self.store.hurry();
        let (usage, recorder) = (self.usage.clone(), self.observers.recorder.clone());
        _ = timeout(
            SAVE_TIMEOUT,
            spawn_blocking(move || {
                usage.save();
                recorder.save();
            }),
        )
        .await;
    }

    pub(super) fn post(&self, mut posting: Posting) {
        if !posting.is_correction {
            posting.usage.measured = self.observers.agent_usage.take_measured(&posting.account.framework);
        }
        self.observers.group_totals.add(&posting);
        self.usage.post(posting);
    }

    /// Notes the stretches that other gates have recorded, and the one since that nobody has.
    pub(super) fn carry_on_from(&self, checkpoint: &Checkpoint) {
        self.continuity.sight.lock().get_or_insert((checkpoint.time, true));
        let Some(own) = self.leadership.as_ref().map(|leadership| &leadership.address) else { return };
        let ends = checkpoint.terms.iter().skip(1).map(|(_, since)| *since).chain([checkpoint.time]);
        for ((gate, since), until) in checkpoint.terms.iter().zip(ends).filter(|((gate, _), _)| gate != own) {
            self.usage.note(Event::Gap(Gap { during: *since..until, gate: Some(gate.clone()) }));
        }
        let mut terms = checkpoint.terms[checkpoint.terms.len().saturating_sub(MOST_TERMS)..].to_vec();
        if terms.last().is_none_or(|(gate, _)| gate != own) {
            terms.push((own.clone(), checkpoint.time));
        }
        *self.continuity.terms.lock() = terms;
    }

    pub(super) fn add_terms(&self, checkpoint: &mut Arc<Checkpoint>) {
        let Some(leadership) = &self.leadership else { return };
        let mut terms = self.continuity.terms.lock();
        if terms.is_empty() {
            terms.push((leadership.address.clone(), unix_time_of(self.started)));
        }
        Arc::make_mut(checkpoint).terms = terms.clone();
    }

    /// A snapshot has come. If the gate or the master was away since the last, that stretch is estimated.
    pub(super) fn note_sight(&self, answering_since: Option<Instant>) {
        let now = unix_time();
        let Some((since, was_lost)) = self.continuity.sight.lock().replace((now, false)) else { return };
        if was_lost || answering_since.is_some_and(|back| unix_time_of(back) > since) {
            self.usage.note(Event::Gap(Gap { during: since..now, gate: None }));
        }
    }

    pub(super) fn note_lost_sight(&self) {
        if let Some((_, was_lost)) = &mut *self.continuity.sight.lock() {
            *was_lost = true;
        }
    }

    async fn tally(&self, with_checkpoint: bool) {
        self.handle(Input::Clock(unix_time()));
        self.handle(Input::Tally { with_checkpoint });
        self.finish_pending_work().await;
    }
}
