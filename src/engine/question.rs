//! The inputs that have a reply. Each says what it replies if the session is stale.

use std::collections::BTreeSet;

use super::ids::SessionId;
use super::input::{AdminCommand, CommandRefused, NextCall, Verdict};
use super::lifecycle::reload::PolicyRollout;
use super::lifecycle::{self, commands};
use super::state::State;
use super::steering::Steering;
use super::{calls, events, preemption};
use crate::model::{FrameworkId, InverseOffer, OfferId, Registration, Request, TaskId};

/// It takes one question, and then follows up on what that has changed.
pub(crate) struct Question<'a> {
    state: &'a mut State,
    steering: &'a Steering,
    rollout: &'a mut PolicyRollout,
}

impl<'a> Question<'a> {
    pub(super) fn new(state: &'a mut State, steering: &'a Steering, rollout: &'a mut PolicyRollout) -> Self {
        Self { state, steering, rollout }
    }

    /// The master has sent SUBSCRIBED, which ends any earlier session.
    pub(crate) fn subscribe(self, id: &FrameworkId, registration: Registration) -> SessionId {
        lifecycle::subscribe(self.state, id, registration)
    }

    /// Returns what was done, in the imperative.
    pub(crate) fn command(self, id: &FrameworkId, command: AdminCommand) -> Result<String, CommandRefused> {
        commands::execute(self.state, self.steering, id, command)
    }

    /// Returns whether the framework is to hear of it.
    pub(crate) fn rescind(self, session: SessionId, offer: &OfferId) -> bool {
        let Some(key) = self.state.framework_of(session) else { return true };
        events::on_rescind(self.state, key, offer)
    }

    /// Returns for each whether the framework is to see it.
    pub(crate) fn inverse_offers(self, session: SessionId, offers: Vec<InverseOffer>) -> Vec<bool> {
        let Some(key) = self.state.framework_of(session) else { return vec![true; offers.len()] };
        events::on_inverse_offers(self.state, key, offers)
    }

    /// The framework's own call.
    pub(crate) fn request(self, session: SessionId, request: Request) -> Verdict {
        let Some(key) = self.state.framework_of(session) else { return Verdict::Stale };
        // A group that is half filled would let too many tasks pass.
        let launches = matches!(&request, Request::Respond(response) if !response.operations.is_empty());
        let limits_tasks =
            |state: &State| state[key].members().any(|member| state.headroom(member).most_tasks().is_some());
        while launches && self.state.is_regrouping() && limits_tasks(self.state) {
            self.rollout.step(self.state, self.steering);
        }
        calls::request(self.state, self.steering, key, request)
    }

    /// The next call that the gate wants to make in the framework's name.
    pub(crate) fn next_call(self, session: SessionId) -> Option<NextCall> {
        let key = self.state.framework_of(session)?;
        calls::next(self.state, self.steering, key)
    }

    /// Returns the task if the gate has answered for it, since its launch is [held](Verdict::Hold).
    pub(crate) fn kill(self, session: SessionId, task: &TaskId) -> BTreeSet<TaskId> {
        let Some(key) = self.state.framework_of(session) else { return BTreeSet::new() };
        preemption::kill(self.state, self.steering, key, task)
    }

    /// Returns the tasks that the gate has answered for, since their launches are [held](Verdict::Hold).
    pub(crate) fn reconcile(self, session: SessionId, tasks: &BTreeSet<TaskId>) -> BTreeSet<TaskId> {
        let Some(key) = self.state.framework_of(session) else { return BTreeSet::new() };
        preemption::reconcile(self.state, key, tasks)
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            preemption::follow_up(self.state, self.steering);
        }
    }
}
