//! What is free and of no use: another resource on its agent has run out, or the piece is too small.

use crate::engine::state::{Agent, List, State};
use crate::engine::tuning::SAMPLE;
use crate::model::Quantities;

/// The next tasks of the frameworks that want more and may have more. One that contains another is left out.
#[derive(Clone, Default)]
pub(crate) struct Needs(Vec<Quantities>);

impl Needs {
    pub(crate) fn of(state: &State) -> Self {
        let mut needs: Vec<Quantities> = Vec::new();
        for framework in state.listed(List::Eligible).filter(|framework| framework.seems_to_want_more()) {
            let need = framework.need().unwrap_or_default();
            let has_headroom = framework
                .members()
                .any(|member| member.has_room_in(&state.groups().lasting_headroom(member.node())));
            if !has_headroom || needs.iter().any(|smaller| need.contains(smaller)) {
                continue;
            }
            needs.retain(|larger| !larger.contains(&need));
            needs.push(need);
            // Among so many shapes, one fits nearly any piece.
            if needs.len() > SAMPLE {
                return Self::default();
            }
        }
        Self(needs)
    }

    /// All that no task uses on the agent, or nothing.
    pub(crate) fn stranded_on(&self, agent: &Agent) -> Quantities {
        let unused = agent.unused().total();
        let fits_any = self.0.is_empty() || self.0.iter().any(|need| unused.contains(need));
        let is_of_use = unused.can_run_a_task() && fits_any;
        if agent.is_active() && !is_of_use { unused } else { Quantities::default() }
    }
}
