//! Carries events, calls and snapshots between the jobs, the engine and the cluster, each after a seeded delay.

use std::time::{Duration, Instant};

use super::{Habit, Player, World, seconds};
use crate::engine::{Input, Outcome, SessionId, SessionInput};
use crate::model::{FrameworkId, OfferId, OfferResponse, Registration, Request, Snapshot, View};
use crate::sim::cluster::Notice;
use crate::sim::front::Call;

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
            Step::Subscribe(player) if self.players[player].ended.is_some() => {}
            Step::Subscribe(player) => {
                let registration =
                    Registration { info: self.players[player].job.info.clone(), ..Registration::default() };
                let id = self.cluster.subscribe(registration.clone());
                let session = self.front.subscribe(self.now, &id, registration);
                self.players[player].session = Some(session);
                self.by_session.insert(session, player);
                self.by_id.insert(id.clone(), player);
                self.players[player].job.live =
                    self.cluster.frameworks[&id].used.count(&self.players[player].job.shape);
                self.players[player].job.info.id = Some(id);
            }
            Step::Event(session, notice) => {
                if let (Notice::Update(update), Some(player)) = (&notice, self.player(session)) {
                    self.players[player].hear(&update.task, update.progress);
                }
                self.front.hear(self.now, session, notice);
            }
            Step::Show(session, views) => {
                let Some(player) = self.player(session) else { return };
                let Player { job, habit, held, queue, .. } = &mut self.players[player];
                let mut launches = Vec::new();
                let mut due = Vec::new();
                let mut declined = Vec::new();
                let refuse = job.refuse;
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
                self.trace.view(self.now, self.front.engine.inspect());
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
                if self.front.engine.has_pending_work() {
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
                self.at(self.now + self.front.engine.inspect().tally_intervals().0, Step::Tally);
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
            let latency = *latency;
            let session = *session;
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

    pub(super) fn player(&self, session: SessionId) -> Option<usize> {
        self.by_session.get(&session).copied().filter(|player| self.players[*player].session == Some(session))
    }

    pub(super) fn delay(&mut self) -> Duration {
        self.longest_delay.mul_f64(0.1 + 0.9 * self.random.f64().powi(2))
    }

    pub(super) fn later(&mut self, after: Duration, step: Step) {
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
