//! What is stranded, which agents could go, and who waits for more of them.

use std::cmp::Reverse;

use axum::extract::State;
use axum::response::Response;

use super::active_state::ActiveState;
use super::amounts::amounts;
use super::overview::Overview;
use super::{Admin, Result, json};
use crate::api::{Capacity, EmptyAgent, Unplaced};

use crate::engine::Spare;

pub(super) async fn show(State(admin): State<Admin>) -> Result<Response> {
    let answer = admin.work(|admin| {
        let active = admin.active()?;
        json(&active.capacity(&active.overview(), active.spare()))
    });
    answer.await
}

impl ActiveState {
    pub(super) fn spare(&self) -> Spare {
        let needs = self.gate.inspect(|engine| engine.needs());
        let mut spare = Spare::default();
        while self.gate.inspect(|engine| engine.add_spare(&mut spare, &needs)) {}
        spare
    }

    pub(super) fn capacity(&self, overview: &Overview, Spare { mut empty, .. }: Spare) -> Capacity {
        let time = self.gate.inspect(|engine| engine.time());
        empty.sort_by_key(|agent| Reverse(agent.empty_for));
        let empty_agents = empty.into_iter().map(|agent| EmptyAgent {
            id: agent.id.text(),
            hostname: agent.host.name().into(),
            since: time - agent.empty_for.as_secs_f64(),
        });
        Capacity { empty_agents: empty_agents.collect(), unplaced: unplaced(overview) }
    }
}

fn unplaced(Overview { statuses, .. }: &Overview) -> Vec<Unplaced> {
    let mut unplaced = Vec::from_iter(statuses.iter().filter_map(|status| {
        let task = status.unplaced.as_ref()?;
        Some(Unplaced {
            id: status.id.text(),
            name: status.info.name.clone(),
            task: amounts(task),
            waiting_seconds: status.waiting?.as_secs_f64(),
        })
    }));
    unplaced.sort_by(|one, other| other.waiting_seconds.total_cmp(&one.waiting_seconds));
    unplaced
}
