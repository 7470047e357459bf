//! Takes the master's events to a driver.

use std::ops::ControlFlow::{self, Break, Continue};

use bytes::Bytes;

use super::{Session, Stop};
use crate::clock::unix_time;
use crate::front::libprocess::upstream::Upstream;
use crate::model::{Failure, Progress, TaskFailure, TaskUpdate};
use crate::wire::Encoding::Protobuf;
use crate::wire::event::{self, Event};
use crate::wire::v0;

impl Session {
    pub(super) async fn tell(&mut self, upstream: &mut Upstream, record: Bytes) -> ControlFlow<Stop> {
        let is_closing = self.front.closing.is_cancelled();
        match event::read(Protobuf, &record) {
            // The answer might find the port closed. Both come again after the restart.
            Ok(Event::Offers(_) | Event::Update(TaskUpdate { uuid: Some(_), .. })) if is_closing => {}
            Ok(Event::Offers(offers)) if self.is_aborted => {
                self.decline(upstream, offers.iter().map(|offer| offer.id.clone()).collect()).await;
            }
            Ok(Event::Offers(offers)) => {
                offers.iter().for_each(|offer| self.state.set_offer(&offer.id, true));
                self.pass_on(&record).await;
            }
            Ok(Event::Rescind(offer)) => {
                self.pass_on(&record).await;
                self.state.set_offer(&offer, false);
            }
            Ok(Event::Update(update)) => self.tell_update(update, record).await,
            _ => match event::error_in(Protobuf, &record) {
                Some(message) => return Break(Stop::Error(message)),
                _ => self.pass_on(&record).await,
            },
        }
        Continue(())
    }

    async fn tell_update(
        &mut self,
        TaskUpdate { task, agent, progress, uuid, .. }: TaskUpdate,
        record: Bytes,
    ) {
        // Its agent tells of that end too, and Spark would count two failures against the agent.
        if self.is_catching_up && progress == Progress::Doubtful && event::is_of_known_task(Protobuf, &record)
        {
            return;
        }
        self.unheard.remove(&task);
        let never_started = self.unsure_executors.remove(&task) && progress == Progress::Doubtful;
        if progress == Progress::Live {
            if let Some(agent) = &agent {
                self.state.task_lives(&task, agent);
            }
            return self.pass_on(&record).await;
        }
        // An agent repeats its update until it is acknowledged. The master's own comes only once.
        if uuid.is_some() {
            self.state.task_ended(&task);
        }
        match agent {
            Some(agent) if never_started => {
                let message = "offergate: the launch did not reach the master".into();
                let failure =
                    TaskFailure { task: task.clone(), agent, failure: Failure::KilledLate, message };
                self.pass_on(&event::task_failure(Protobuf, &failure, unix_time())).await;
            }
            _ => self.pass_on(&record).await,
        }
        self.state.task_ended(&task);
    }

    async fn pass_on(&mut self, record: &[u8]) {
        for message in v0::from_v1(record, &self.state.framework, &self.link.master_pid).unwrap_or_default() {
            self.link.send(&message).await;
        }
    }
}
