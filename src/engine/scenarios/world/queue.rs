//! A batch scheduler, whose tasks differ in size and arrive over time.

use std::time::{Duration, Instant};

use super::World;
use crate::model::{Action, OfferResponse, Operation, Quantities, Request, Resource, Task, View};
use crate::sim::job::timed_task_id;

const REVIVE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Queue {
    pub waiting: Vec<Submitted>,
    /// How many seconds each launched task had waited.
    pub waits: Vec<f64>,
    revived: Option<Instant>,
}

pub(crate) struct Submitted {
    at: Instant,
    shape: Quantities,
    run_time: Duration,
}

impl Queue {
    /// Launches all that fits, in order of arrival.
    pub(super) fn launch(&mut self, view: &View, now: Instant) -> Option<OfferResponse> {
        let mut left = view.quantities().clone();
        let mut tasks = Vec::new();
        while let Some(next) = self.waiting.iter().position(|task| left.contains(&task.shape)) {
            let Submitted { at, shape, run_time } = self.waiting.remove(next);
            left -= &shape;
            self.waits.push((now - at).as_secs_f64());
            tasks.push(Task {
                id: timed_task_id(self.waits.len() as u64, Some(run_time)),
                agent: view.offer.agent.clone(),
                resources: Resource::list(&shape),
                ..Task::default()
            });
        }
        (!tasks.is_empty()).then(|| OfferResponse {
            offers: vec![view.offer.id.clone()],
            operations: vec![Operation { id: None, action: Action::Launch(tasks) }],
            refuse: Duration::ZERO,
            ..OfferResponse::default()
        })
    }
}

impl World {
    /// The player revives for the task, unless it has just done so for another.
    pub(in crate::engine::scenarios) fn submit(
        &mut self,
        player: usize,
        shape: Quantities,
        run_time: Duration,
    ) {
        let now = self.now;
        let queue = &mut self.players[player].queue;
        queue.waiting.push(Submitted { at: now, shape, run_time });
        if queue.revived.is_none_or(|revived| revived + REVIVE_INTERVAL <= now) {
            queue.revived = Some(now);
            self.request(player, Request::Revive(Vec::new()));
        }
    }
}
