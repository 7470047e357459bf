//! Every decision that the gate makes, with no socket, clock or encoding in sight.
//!
//! Give each [`Input`] to [`Engine::handle`]. After each, carry out what [`Engine::poll_effect`] returns,
//! and arrange for an [`Input::Timeout`] at [`Engine::poll_timeout`]. [`Engine::inspect`] only reads.
//! `docs/architecture.md` lists the modules, and what each may change.

mod accounting;
mod calls;
mod commands;
mod events;
mod ids;
mod input;
mod inspect;
mod keep_free;
mod lifecycle;
mod offers;
mod output;
mod preemption;
mod reason;
mod reload;
pub(crate) mod share;
mod shares;
mod state;
mod steering;
mod stride;
mod sync;
mod tally;
#[cfg(test)]
mod tests;
mod tuning;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use ids::SessionId;
pub(crate) use input::{
    AdminCommand, CommandRefused, Input, NextCall, Outcome, Reply, SessionInput, Verdict,
};
pub(crate) use inspect::{
    AgentStatus, BudgetStanding, Diagnosis, Excess, Finding, FrameworkStatus, GroupStatus, Inspector,
};
pub(crate) use output::{Decision, Effect, Wanted};
pub(crate) use reason::Reason;
pub(crate) use tuning::Tuning;

use crate::model::{Offer, Request, StateRecord};
use crate::policy::Policy;
use ids::FrameworkKey;
use keep_free::FreeRoom;
use preemption::Preemptor;
use reload::PolicyRollout;
use state::State;
use steering::Steering;
use sync::SnapshotSync;
use tally::Tally;

pub(crate) struct Engine {
    state: State,
    steering: Steering,
    preemptor: Preemptor,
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
            preemptor: Preemptor::new(now),
            free_room: FreeRoom::default(),
            sync: SnapshotSync::default(),
            rollout: PolicyRollout::default(),
            tally: Tally::default(),
        }
    }

    /// Does what has come due by `now`, and then takes the input.
    pub(crate) fn handle(&mut self, now: Instant, input: Input) -> Reply {
        // A step of pending work must stay short, so it leaves the timers to the next input.
        // After a freeze they would read meters as if nothing had been missed.
        if !matches!(input, Input::Work | Input::Thawed(_)) {
            self.handle_timeouts(now);
        }
        let reply = self.take(input);
        preemption::follow_up(&mut self.state, &self.steering);
        reply
    }

    pub(crate) fn poll_effect(&mut self) -> Option<Effect> {
        self.state.take_effect()
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        let review = self.preemptor.next_deadline(&self.state).filter(|_| !self.is_in_flux());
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

    fn take(&mut self, input: Input) -> Reply {
        let Self { state, steering, sync, rollout, .. } = self;
        match input {
            Input::Timeout => {}
            Input::Clock(time) => {
                let (now, zone) = (state.now(), state.policy().sharing.time_zone.clone());
                state.history_mut().calendar.set(now, time, &zone);
            }
            Input::Tally { with_checkpoint } => self.tally.start(state, with_checkpoint),
            Input::Thawed(since) => {
                for key in state.keys() {
                    state.meter_mut(key).lose_sight(since);
                }
            }
            Input::Work => self.do_pending_work(),
            Input::Subscribed(id, registration) => {
                return Reply::Session(lifecycle::subscribe(state, &id, *registration));
            }
            Input::Session(session, input) => {
                if let Some(key) = state.framework_of(session) {
                    return self.handle_session(key, input);
                }
            }
            Input::SnapshotRequested => sync.expect(state),
            Input::Snapshot(snapshot) => sync.receive(state, snapshot),
            Input::Policy(policy) => rollout.set_policy(state, *policy),
            Input::ModeSwitch(mode) => rollout.set_mode_switch(state, mode),
            Input::Command(id, command) => {
                return Reply::Command(commands::execute(state, steering, &id, command));
            }
            Input::RestorePause(id, duration) => commands::pause(state, &id, duration),
            Input::Restore(_, StateRecord::Checkpoint(Some(last))) => accounting::restore(state, &last),
            Input::Restore(id, record) => lifecycle::restore(state, &id, &record),
        }
        Reply::None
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
            self.preemptor.review_if_due(&mut self.state);
        }
    }

    fn handle_deadlines(&mut self, key: FrameworkKey) {
        let Self { state, steering, .. } = self;
        let mut edit = state.edit(key);
        edit.advance_penalty_and_demand();
        commands::expire_pause(&mut edit);
        steering::send_deferred_revive(&mut edit);
        steering::expire_holds(&mut edit);
        offers::expire(&mut edit, steering);
        preemption::expire(&mut edit, steering);
        drop(edit);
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

    fn handle_session(&mut self, key: FrameworkKey, input: SessionInput) -> Reply {
        let Self { state, steering, .. } = self;
        match input {
            SessionInput::Offers(offers) => return self.handle_offers(key, offers),
            SessionInput::Rescind(offer) => return Reply::Relay(events::on_rescind(state, key, &offer)),
            SessionInput::InverseOffers(offers) => {
                return Reply::RelayEach(events::on_inverse_offers(state, key, offers));
            }
            SessionInput::Request(request) => return self.handle_request(key, request),
            SessionInput::NextCall => return Reply::Call(calls::next(state, steering, key)),
            SessionInput::Kill(task) => {
                return Reply::Answered(preemption::kill(state, steering, key, &task));
            }
            SessionInput::Reconcile(tasks) => {
                return Reply::Answered(preemption::reconcile(state, key, &tasks));
            }
            SessionInput::Ready => preemption::begin_session(&mut state.edit(key)),
            SessionInput::Update(update) => events::on_update(state, steering, key, &update),
            SessionInput::Failure(agent, executor) => {
                events::on_failure(state, key, &agent, executor.as_ref())
            }
            SessionInput::CallCompleted(outcome) => calls::complete(state, steering, key, outcome),
            SessionInput::Backlog(is_behind) => {
                steering::note_backlog(&mut state.edit(key), steering, is_behind)
            }
            SessionInput::Closed => lifecycle::close(state, key),
        }
        Reply::None
    }

    fn handle_offers(&mut self, key: FrameworkKey, offers: Vec<Arc<Offer>>) -> Reply {
        let Self { state, steering, rollout, free_room, .. } = self;
        let (mut edit, count) = (state.edit(key), offers.len());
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
        Reply::None
    }

    fn handle_request(&mut self, key: FrameworkKey, request: Request) -> Reply {
        let Self { state, steering, rollout, .. } = self;
        // A group that is half filled would let too many tasks pass.
        let launches = matches!(&request, Request::Respond(response) if !response.operations.is_empty());
        let limits_tasks =
            |state: &State| state[key].members().any(|member| state.headroom(member).most_tasks().is_some());
        while launches && state.is_regrouping() && limits_tasks(state) {
            rollout.step(state, steering);
        }
        Reply::Verdict(calls::request(state, steering, key, request))
    }
}
