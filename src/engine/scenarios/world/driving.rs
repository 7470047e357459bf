//! What the world does with the engine's effects, the jobs' calls and the master's events.

use std::time::Duration;

use super::messages::Step;
use super::{Player, World, seconds};
use crate::engine::{Decision, Effect, Input, NextCall, Outcome, SessionId, Teardown, Verdict, Wanted};
use crate::model::{FrameworkId, GateCall, Progress, StateRecord};
use crate::sim::cluster::{Cluster, Notice};
use crate::sim::driver::Driver;
use crate::sim::front::{Call, Front, rewrite, view_of};

impl Driver for World {
    fn front(&mut self) -> &mut Front {
        &mut self.front
    }

    fn cluster(&mut self) -> &mut Cluster {
        &mut self.cluster
    }

    fn next_caller(&mut self) -> Option<usize> {
        self.may_call.pop_first()
    }

    fn make_call(&mut self, player: usize) {
        let Player { session: Some(session), is_busy: false, .. } = self.players[player] else { return };
        let Some(step) = self.gates_call(player, session).or_else(|| self.own_call(player, session)) else {
            return;
        };
        self.players[player].is_busy = true;
        self.later(Duration::ZERO, step);
    }

    fn carry_out(&mut self, effect: Effect) {
        self.trace.effect(self.now, &effect);
        match effect {
            Effect::Show(session, views) => self.later(Duration::ZERO, Step::Show(session, views)),
            Effect::ShowTrial(session, trial) => {
                if let Some(player) = self.player(session) {
                    self.players[player].trials += 1;
                }
                self.later(Duration::ZERO, Step::Show(session, vec![view_of(*trial)]));
            }
            Effect::TaskFailed(session, failed) => {
                let Some(player) = self.player(session) else { return };
                self.players[player].hear(&failed.task, Progress::Rejected);
                *self.cut.entry(player).or_default() += 1;
            }
            Effect::SnapshotWanted(wanted) => {
                self.wants_tasks |= wanted != Wanted::Survey;
                if wanted != Wanted::TasksSometime {
                    self.next_poll = self.next_poll.min(self.now + seconds(0.1));
                }
            }
            Effect::Persist(framework, record) => {
                if matches!(record, StateRecord::Checkpoint(_)) {
                    self.records.retain(|(_, earlier)| earlier.key() != record.key());
                }
                self.records.push((framework, record));
            }
            Effect::Used(posting) => {
                *self.usage.entry(posting.account.name.clone()).or_default() += &posting.usage
            }
            Effect::Marked(_) | Effect::Decided(_) if self.is_quiet => {}
            Effect::Marked(mark) => self.marks.push((mark, self.time())),
            Effect::AccountOpened(..) | Effect::Departed(..) => {}
            Effect::Decided(decision) => {
                // A test that fails shows these.
                let Decision { name, reason, action, .. } = &decision;
                println!("{:.3} {name} {reason}: {action}", (self.now - self.started).as_secs_f64());
                self.decisions.push(decision);
            }
            Effect::CallReady(session) => self.may_call.extend(self.player(session)),
            Effect::Rescind(session, id) => self.later(self.longest_delay, Step::Rescind(session, id)),
            Effect::TearDown(Teardown { framework, departure, .. }) => {
                let player = self.by_id[&framework];
                self.players[player].ended = Some((self.now, departure));
                self.players[player].session = None;
                self.cluster.remove(&framework);
                self.front.engine.handle(self.now, Input::TornDown(framework, departure));
            }
            Effect::Steered { .. } => self.gate_runs += 1,
            Effect::OperationFailed(..) | Effect::TaskStaging(..) | Effect::Held(_) => {}
        }
    }

    fn notify(&mut self, id: &FrameworkId, notice: Notice) {
        let delay = self.delay();
        let Some(player) = self.by_id.get(id).map(|player| &mut self.players[*player]) else { return };
        let Some(session) = player.session else { return };
        if let Notice::Offers(offers) = &notice {
            self.open_offers.extend(offers.iter().map(|offer| (offer.id.clone(), self.now)));
        }
        player.stream_clear = player.stream_clear.max(self.now + delay);
        let arrival = player.stream_clear;
        self.at(arrival, Step::Event(session, notice));
    }
}

impl World {
    fn gates_call(&mut self, player: usize, session: SessionId) -> Option<Step> {
        let call = self.front.engine.ask(self.now).next_call(session)?;
        self.trace.note(self.now, format_args!("call {player} {call:?}"));
        match &call {
            NextCall::Own(GateCall::Kill { agent, task, .. })
                if self.players[player].killed.insert(task.clone()) =>
            {
                self.kills.push((self.now, agent.clone()));
            }
            NextCall::Held(..) if self.refuses_held_launches => {
                return Some(Step::Settle(session, Outcome::Refused));
            }
            _ => {}
        }
        let call = self.front.for_master(call).expect("the simulation has no executors or maintenance");
        Some(Step::Arrive(session, call))
    }

    /// The gate may answer it by itself, and then have a call of its own to make.
    fn own_call(&mut self, player: usize, session: SessionId) -> Option<Step> {
        let request = self.players[player].calls.pop_front()?;
        let verdict = self.front.request(self.now, session, &request);
        self.trace.note(self.now, format_args!("verdict {player} {verdict:?}"));
        let Verdict::Forward(changes) = verdict else {
            return self.gates_call(player, session).or_else(|| self.own_call(player, session));
        };
        if self.refusals > 0.0 && self.random.f64() < self.refusals {
            self.players[player].calls.push_front(request);
            return Some(Step::Settle(session, Outcome::Refused));
        }
        Some(Step::Arrive(session, Call::Request(rewrite(request, changes))))
    }
}
