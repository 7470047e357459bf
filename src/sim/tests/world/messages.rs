//! Carries events, calls and snapshots between the jobs, the engine and the cluster, each after a seeded delay.

use std::time::{Duration, Instant};

use super::{Habit, Player, World, seconds};
use crate::engine::{Decision, Effect, Input, NextCall, Outcome, SessionId, SessionInput, Verdict, Wanted};
use crate::model::{
    FrameworkId, GateCall, OfferId, OfferResponse, Progress, Registration, Request, Snapshot, StateRecord,
    View,
};
use crate::sim::calls::{Call, position_of, rewrite, source_at, view_of};
use crate::sim::cluster::Notice;

pub(super) enum Step {
    Subscribe(usize),
    Assign(usize),
    Rescind(SessionId, OfferId),
    Event(SessionId, Notice),
    Show(SessionId, Vec<View>),
    Request(SessionId, Request),
    Arrive(SessionId, Call),
    Settle(SessionId, Outcome),
    AskSnapshot,
    Work,
    TakeSnapshot { run: u32, is_survey: bool },
    Snapshot(u32, Box<Snapshot>),
    AgentsReturn,
    Tally,
}

impl World {
    pub(super) fn take(&mut self, step: Step) {
        match step {
            Step::Subscribe(player) => {
                let registration =
                    Registration { info: self.players[player].job.info.clone(), ..Registration::default() };
                let id = self.cluster.subscribe(registration.clone());
                let session = self.handle(Input::Subscribed(id.clone(), registration.into())).session();
                self.players[player].session = Some(session);
                self.by_session.insert(session, player);
                self.by_id.insert(id.clone(), player);
                self.players[player].job.live =
                    self.cluster.frameworks[&id].used.count(&self.players[player].job.shape);
                self.players[player].job.info.id = Some(id);
                self.tell(session, SessionInput::Ready);
            }
            Step::Event(session, Notice::Offers(offers)) => {
                self.tell(session, SessionInput::Offers(offers.into_iter().map(Into::into).collect()));
            }
            Step::Event(session, Notice::Update(update)) => {
                self.tell(session, SessionInput::Update(update.clone()));
                self.player(session)
                    .inspect(|player| self.players[*player].hear(&update.task, update.progress));
            }
            Step::Event(session, Notice::Removed) => _ = self.tell(session, SessionInput::Closed),
            Step::Show(session, views) => {
                let Some(player) = self.player(session) else { return };
                let Player { job, habit, held, queue, .. } = &mut self.players[player];
                let mut launches = Vec::new();
                let (mut due, mut declined, refuse) = (Vec::new(), Vec::new(), job.refuse);
                for view in views {
                    let is_new_host = held.iter().all(|other| other.offer.agent != view.offer.agent);
                    match habit {
                        Habit::Rounds(_) => held.push(view),
                        Habit::Gang(_)
                            if job.live == 0 && is_new_host && view.quantities().contains(&job.shape) =>
                        {
                            held.push(view)
                        }
                        Habit::Gang(_) => declined.push(view.offer.id.clone()),
                        Habit::AtOnce => due.push(view),
                        Habit::Queue => match queue.launch(&view, self.now) {
                            Some(launch) => launches.push(launch),
                            None => declined.push(view.offer.id.clone()),
                        },
                    }
                }
                if matches!(habit, Habit::Gang(hosts) if held.len() >= *hosts) {
                    due.append(held);
                }
                self.answer(player, due);
                for launch in launches {
                    self.later(Duration::ZERO, Step::Request(session, Request::Respond(launch)));
                }
                if !declined.is_empty() {
                    let decline = OfferResponse { offers: declined, refuse, ..OfferResponse::default() };
                    self.later(Duration::ZERO, Step::Request(session, Request::Respond(decline)));
                }
            }
            Step::Assign(player) => {
                let held = std::mem::take(&mut self.players[player].held);
                self.players[player].held = self.answer(player, held);
                if let Habit::Rounds(period) = self.players[player].habit {
                    self.at(self.now + period, Step::Assign(player));
                }
            }
            Step::Rescind(session, id) => {
                let Some(player) = self.player(session) else { return };
                self.players[player].held.retain(|view| view.offer.id != id);
                self.players[player].rescinds += 1;
            }
            Step::Request(session, request) => {
                let Some(player) = self.player(session) else { return };
                self.players[player].calls.push_back(request);
                self.may_call.insert(player);
            }
            Step::Arrive(session, call) => {
                let Some(player) = self.player(session) else { return };
                self.deliver(&self.players[player].job.info.id.clone().unwrap(), call);
                self.later(Duration::ZERO, Step::Settle(session, Outcome::Taken));
            }
            Step::Settle(session, outcome) => {
                self.tell(session, SessionInput::CallCompleted(outcome));
                let Some(player) = self.player(session) else { return };
                self.players[player].is_busy = false;
                self.may_call.insert(player);
            }
            Step::AskSnapshot => {
                self.is_polling = true;
                self.trace.view(self.now, self.engine.inspect());
                self.handle(Input::SnapshotRequested);
                let is_survey = !std::mem::take(&mut self.wants_tasks);
                self.task_polls += u32::from(!is_survey);
                self.later(Duration::ZERO, Step::TakeSnapshot { run: self.run, is_survey });
            }
            Step::TakeSnapshot { run, is_survey } => {
                self.later(self.longest_delay, Step::Snapshot(run, self.cluster.snapshot(is_survey).into()))
            }
            // Other steps come between those of the engine's pending work.
            Step::Work => {
                self.handle(Input::Work);
                if self.engine.has_pending_work() {
                    self.work_soon();
                }
            }
            Step::Snapshot(run, snapshot) => {
                assert_eq!(run, self.run);
                self.is_polling = false;
                self.next_poll = self.now + seconds(2.0);
                self.handle(Input::Snapshot(Some(snapshot)));
                self.work_soon();
            }
            Step::Tally => {
                self.handle(Input::Clock(self.time()));
                self.handle(Input::Tally { with_checkpoint: true });
                self.work_soon();
                self.at(self.now + self.engine.inspect().tally_intervals().0, Step::Tally);
            }
            Step::AgentsReturn => {
                self.cluster.agents.values_mut().for_each(|agent| agent.is_recovering = false)
            }
        }
    }

    /// Returns the offers that the job sits on.
    fn answer(&mut self, player: usize, mut views: Vec<View>) -> Vec<View> {
        views.retain(|view| {
            let Player { job, session: Some(session), latency, .. } = &mut self.players[player] else {
                return false;
            };
            let Some(answer) = job.answer(&view.offer, view.quantities()) else { return true };
            let (latency, session) = (*latency, *session);
            self.later(latency, Step::Request(session, Request::Respond(answer)));
            false
        });
        views
    }

    pub(super) fn deliver(&mut self, id: &FrameworkId, call: Call) {
        match call {
            Call::Kill(_) if self.kills_to_lose > 0 => self.kills_to_lose -= 1,
            Call::Kill(task) => self.cluster.kill(id, &task),
            Call::Request(request) => {
                if let Request::Respond(answer) = &request {
                    for offer in answer.offers.iter().filter(|offer| !offer.as_ref().ends_with(b")")) {
                        assert!(self.answered.insert(offer.clone()), "{offer} was answered twice");
                        self.open_offers.remove(offer);
                    }
                }
                self.cluster.call(id, request);
            }
        }
    }

    /// Sends on what the engine and the cluster have to say.
    pub(super) fn dispatch(&mut self) {
        loop {
            let Some(effect) = self.engine.poll_effect() else {
                let Some(player) = self.may_call.pop_first() else { break };
                self.next_call(player);
                continue;
            };
            self.trace.effect(self.now, &effect);
            match effect {
                Effect::Show(session, views) => self.later(Duration::ZERO, Step::Show(session, views)),
                Effect::ShowTrial(session, trial) => {
                    self.player(session).inspect(|player| self.players[*player].trials += 1);
                    self.later(Duration::ZERO, Step::Show(session, vec![view_of(*trial)]));
                }
                Effect::TaskFailed(session, failed) => {
                    let Some(player) = self.player(session) else { continue };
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
                Effect::Steered { .. } => self.gate_runs += 1,
                Effect::OperationFailed(..) | Effect::TaskStaging(..) | Effect::Held(_) => {}
            }
        }
        for (id, notice) in std::mem::take(&mut self.cluster.notices) {
            let delay = self.delay();
            let Some(player) = self.by_id.get(&id).map(|player| &mut self.players[*player]) else { continue };
            let Some(session) = player.session else { continue };
            if let Notice::Offers(offers) = &notice {
                self.open_offers.extend(offers.iter().map(|offer| (offer.id.clone(), self.now)));
            }
            player.stream_clear = player.stream_clear.max(self.now + delay);
            let arrival = player.stream_clear;
            self.at(arrival, Step::Event(session, notice));
        }
    }

    fn next_call(&mut self, player: usize) {
        let Player { session: Some(session), is_busy: false, .. } = self.players[player] else { return };
        let own = self.tell(session, SessionInput::NextCall).call();
        if let Some(own) = &own {
            self.trace.note(self.now, format_args!("call {player} {own:?}"));
        }
        let call = match own {
            Some(NextCall::Own(own)) => {
                if let GateCall::Kill { agent, task, .. } = &own
                    && self.players[player].killed.insert(task.clone())
                {
                    self.kills.push((self.now, agent.clone()));
                }
                Call::of_gate(own).expect("the simulation has no executors or maintenance")
            }
            Some(NextCall::Held(..)) if self.refuses_held_launches => {
                self.players[player].is_busy = true;
                return self.later(Duration::ZERO, Step::Settle(session, Outcome::Refused));
            }
            Some(NextCall::Held(source, changes)) => Call::Request(rewrite(
                Request::Respond(self.held_calls[position_of(&source).unwrap()].1.clone()),
                changes,
            )),
            None => {
                let Some(mut request) = self.players[player].calls.pop_front() else { return };
                if let Request::Respond(answer) = &mut request {
                    answer.source = source_at(self.held_calls.len());
                }
                let verdict = self.tell(session, SessionInput::Request(request.clone())).verdict();
                self.trace.note(self.now, format_args!("verdict {player} {verdict:?}"));
                match (verdict, request) {
                    (Verdict::Forward(_), request)
                        if self.refusals > 0.0 && self.random.f64() < self.refusals =>
                    {
                        self.players[player].calls.push_front(request);
                        self.players[player].is_busy = true;
                        return self.later(Duration::ZERO, Step::Settle(session, Outcome::Refused));
                    }
                    (Verdict::Forward(changes), request) => Call::Request(rewrite(request, changes)),
                    (Verdict::Hold, Request::Respond(answer)) => {
                        self.held_calls.push((self.now, answer));
                        return self.next_call(player);
                    }
                    _ => return self.next_call(player),
                }
            }
        };
        self.players[player].is_busy = true;
        self.later(Duration::ZERO, Step::Arrive(session, call));
    }

    fn player(&self, session: SessionId) -> Option<usize> {
        self.by_session.get(&session).copied().filter(|player| self.players[*player].session == Some(session))
    }

    fn delay(&mut self) -> Duration {
        self.longest_delay.mul_f64(0.1 + 0.9 * self.random.f64().powi(2))
    }

    fn later(&mut self, after: Duration, step: Step) {
        let at = self.now + after + self.delay();
        self.at(at, step);
    }

    pub(super) fn work_soon(&mut self) {
        let at = self.now + self.delay() / 8;
        self.at(at, Step::Work);
    }

    pub(super) fn at(&mut self, at: Instant, step: Step) {
        self.serial += 1;
        self.steps.insert((at, self.serial), step);
    }
}
