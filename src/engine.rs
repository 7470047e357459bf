//! Every decision that the gate makes, with no socket, clock or encoding in sight.
//!
//! Give each [`Input`] to [`Engine::handle`], and put what needs a reply through [`Engine::ask`]. After each, carry
//! out what [`Engine::poll_effect`] returns, and arrange for an [`Input::Timeout`] at [`Engine::poll_timeout`].
//! [`Engine::inspect`] only reads. `docs/architecture.md` lists the folders, one for each feature.

mod accounting;
mod calls;
mod demand;
mod events;
mod hoarding;
mod holds;
mod ids;
mod input;
mod inspect;
mod jobs;
mod lifecycle;
pub(crate) mod offers;
mod output;
mod packing;
pub(crate) mod preemption;
mod question;
mod quotas;
mod reason;
#[cfg(test)]
pub(crate) mod scenarios;
pub(crate) mod shares;
pub(crate) mod state;
mod steering;
mod stride;
mod sync;
#[cfg(test)]
mod tests;
mod tuning;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use ids::SessionId;
pub(crate) use input::{AdminCommand, CommandRefused, Input, NextCall, Outcome, SessionInput, Verdict};
pub(crate) use inspect::{
    AgentStatus, BudgetStanding, Diagnosis, Excess, Finding, FrameworkStatus, GroupStatus, Inspector,
    Resident, Spare,
};
pub(crate) use output::{Decision, Effect, Teardown, Wanted};
pub(crate) use question::Question;
pub(crate) use reason::Reason;
pub(crate) use tuning::Tuning;

use crate::model::{Offer, StateRecord};
use crate::policy::Policy;
use accounting::tally::Tally;
use holds::keep_free::FreeRoom;
use ids::FrameworkKey;
use lifecycle::commands;
use lifecycle::reload::PolicyRollout;
use preemption::Reviews;
use state::State;
use steering::Steering;
use sync::SnapshotSync;

pub(crate) struct Engine {
    state: State,
    steering: Steering,
    reviews: Reviews,
    free_room: FreeRoom,
    sync: SnapshotSync,
    rollout: PolicyRollout,
    tally: Tally,
}

impl Engine {
    pub(crate) fn new(policy: Policy, now: Instant) -> Self {
        Self::tuned(policy, Tuning::default(), now)
    }

    pub(crate) fn tuned(policy: Policy, tuning: Tuning, now: Instant) -> Self {
        let state = State::new(policy, tuning, now);
        Self {
            steering: Steering::new(&state),
            state,
            reviews: Reviews::new(now),
            free_room: FreeRoom::default(),
            sync: SnapshotSync::default(),
            rollout: PolicyRollout::default(),
            tally: Tally::default(),
        }
    }

    /// Does what has come due by `now`, and then takes the input.
    pub(crate) fn handle(&mut self, now: Instant, input: Input) {
        // A step of pending work must stay short, so it leaves the timers to the next input.
        // After a freeze they would read meters as if nothing had been missed.
        if !matches!(input, Input::Work | Input::Thawed(_)) {
            self.handle_timeouts(now);
        }
        self.take(input);
        preemption::follow_up(&mut self.state, &self.steering);
    }

    /// Does what has come due by `now`, and is then ready for one question.
    pub(crate) fn ask(&mut self, now: Instant) -> Question<'_> {
        self.handle_timeouts(now);
        Question::new(&mut self.state, &self.steering, &mut self.rollout)
    }

    pub(crate) fn poll_effect(&mut self) -> Option<Effect> {
        self.state.take_effect()
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        let review = if self.is_in_flux() { None } else { self.reviews.next_deadline(&self.state) };
        [self.state.next_deadline(), self.steering.next_deadline(&self.state), review]
            .into_iter()
            .flatten()
            .min()
    }

    /// Whether a snapshot, a new policy or a tally still needs [`Input::Work`].
    pub(crate) fn has_pending_work(&self) -> bool {
        self.is_in_flux() || self.tally.is_pending()
    }

    pub(crate) fn inspect(&self) -> Inspector<'_> {
        Inspector::new(&self.state, &self.steering)
    }

    /// Panics unless every index is what a rebuild from the frameworks gives.
    #[cfg(test)]
    pub(crate) fn check_invariants(&self) {
        self.state.check_invariants(self.is_in_flux());
    }

    /// Whether a snapshot or a policy is only partly taken in.
    fn is_in_flux(&self) -> bool {
        self.sync.is_pending() || self.rollout.is_pending()
    }

    fn take(&mut self, input: Input) {
        let Self { state, sync, rollout, .. } = self;
        match input {
            Input::Timeout => {}
            Input::Clock(time) => {
                let now = state.now();
                let zone = state.policy().sharing.time_zone.clone();
                let has_jumped = jobs::has_clock_jumped(state, time);
                state.past_use_mut().calendar.set(now, time, &zone);
                if has_jumped {
                    jobs::store_all_anew(state);
                }
            }
            Input::Tally { with_checkpoint } => self.tally.start(state, with_checkpoint),
            Input::Thawed(since) => {
                for key in state.keys() {
                    state.edit(key).meter_mut().begin_unseen(since);
                }
            }
            Input::Work => self.do_pending_work(),
            Input::Session(session, input) => {
                if let Some(key) = state.framework_of(session) {
                    self.handle_session(key, input);
                }
            }
            Input::SnapshotRequested => sync.expect(state),
            Input::Snapshot(snapshot) => sync.receive(state, snapshot),
            Input::Policy(policy) => rollout.set_policy(state, *policy),
            Input::Measured(reading) => jobs::note_reading(state, &reading),
            Input::TornDown(id, departure) => lifecycle::note_torn_down(state, &id, departure),
            Input::ModeSwitch(mode) => rollout.set_mode_switch(state, mode),
            Input::RestorePause(id, duration) => commands::pause(state, &id, duration),
            Input::Restore(_, StateRecord::Checkpoint(Some(last))) => accounting::restore(state, &last),
            Input::Restore(id, record) => lifecycle::restore(state, &id, &record),
        }
    }

    fn handle_timeouts(&mut self, now: Instant) {
        self.state.advance(now);
        if self.steering.advance(&mut self.state) {
            self.free_room.review(&mut self.state);
        }
        for key in self.state.due_frameworks() {
            self.handle_deadlines(key);
        }
        if !self.is_in_flux() {
            self.reviews.review_if_due(&mut self.state);
        }
    }

    fn handle_deadlines(&mut self, key: FrameworkKey) {
        let Self { state, steering, .. } = self;
        let mut edit = state.edit(key);
        edit.advance_penalty_and_demand();
        commands::expire_pause(&mut edit);
        steering::send_deferred_revive(&mut edit);
        holds::expire(&mut edit);
        hoarding::expire(&mut edit, steering);
        preemption::expire(&mut edit, steering);
        let has_line_changed = jobs::expire(&mut edit);
        drop(edit);
        if has_line_changed {
            lifecycle::admit_queued(state);
        }
        if state[key].offers.held_back_until().is_some_and(|until| until <= state.now()) {
            offers::dispatch(&mut state.edit(key), steering);
        }
    }

    fn do_pending_work(&mut self) {
        if self.rollout.is_pending() {
            self.rollout.step(&mut self.state, &self.steering);
        } else if self.sync.is_pending() {
            self.sync.step(&mut self.state, &self.steering, &mut self.rollout);
        } else {
            self.tally.step(&mut self.state);
        }
    }

    fn handle_session(&mut self, key: FrameworkKey, input: SessionInput) {
        let Self { state, steering, .. } = self;
        match input {
            SessionInput::Offers(offers) => self.handle_offers(key, offers),
            SessionInput::Ready => preemption::begin_session(&mut state.edit(key)),
            SessionInput::Update(update) => events::on_update(state, steering, key, &update),
            SessionInput::Failure(agent, executor) => {
                events::on_failure(state, key, &agent, executor.as_ref())
            }
            SessionInput::CallCompleted(outcome) => calls::complete(state, steering, key, outcome),
            SessionInput::Backlog(is_behind) => {
                hoarding::note_backlog(&mut state.edit(key), steering, is_behind)
            }
            SessionInput::Closed => lifecycle::close(state, key),
        }
    }

    fn handle_offers(&mut self, key: FrameworkKey, offers: Vec<Arc<Offer>>) {
        let Self { state, steering, rollout, free_room, .. } = self;
        let mut edit = state.edit(key);
        let count = offers.len();
        offers::receive(&mut edit, offers);
        // A limit that is a percentage means nothing before the first agent is known.
        if edit.groups().total().is_zero() && !edit.agents().in_service().is_zero() {
            rollout.resize(&mut edit);
            while rollout.is_pending() {
                rollout.step(&mut edit, steering);
            }
        }
        free_room.take_from_offers(&mut edit);
        offers::dispatch(&mut edit, steering);
        drop(edit);
        steering.note_offers(state, key, count);
    }
}
