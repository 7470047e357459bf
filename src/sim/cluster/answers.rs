//! What the simulated master does with an ACCEPT or a DECLINE.

use super::{Cluster, Offered};
use crate::model::{FrameworkId, OfferResponse, Progress, Resource, Task};
use crate::sim::job::run_time;

impl Cluster {
    pub(super) fn answer(&mut self, id: &FrameworkId, answer: &OfferResponse) {
        let Some(framework) = self.frameworks.get_mut(id) else { return };
        let mut offers: Vec<Offered> =
            answer.offers.iter().filter_map(|offer| framework.offers.remove(offer)).collect();
        let is_valid =
            offers.len() == answer.offers.len() && offers.iter().all(|offer| offer.agent == offers[0].agent);
        let is_accept = !answer.operations.is_empty();
        if let Some(rationing) = &mut self.rationing {
            rationing.note_answer(id, is_accept, offers.len(), self.now);
        }
        while is_accept && is_valid && offers.len() > 1 {
            let merged = offers.remove(1);
            offers[0].amounts += &merged.amounts;
        }
        for task in answer.operations.iter().flat_map(|operation| operation.action.tasks()) {
            let is_launched =
                offers.first_mut().is_some_and(|offer| is_valid && self.launch(id, task, offer));
            self.report(
                id,
                &task.id,
                &task.agent,
                if is_launched { Progress::Live } else { Progress::Rejected },
            );
        }
        for Offered { agent, role, amounts } in offers {
            self.recover(id, &agent, &amounts);
            let sets_filter = !answer.refuse.is_zero() && (is_valid || !is_accept);
            if sets_filter && let Some(framework) = self.frameworks.get_mut(id) {
                let filters = framework.filters.entry((agent, role)).or_default();
                filters.retain(|(_, until)| self.now < *until);
                filters.push((amounts, self.now + answer.refuse.max(self.flags.allocation_interval)));
            }
        }
    }

    pub(super) fn launch(&mut self, id: &FrameworkId, task: &Task, offer: &mut Offered) -> bool {
        let amounts = Resource::sum(&task.resources);
        let Some(framework) = self.frameworks.get_mut(id) else { return false };
        if !offer.amounts.contains(&amounts) || framework.tasks.contains_key(&task.id) {
            return false;
        }
        self.spent.tasks += 1;
        offer.amounts -= &amounts;
        framework.used += &amounts;
        self.agents.entry(offer.agent.clone()).and_modify(|agent| agent.tasks += 1);
        framework.tasks.insert(task.id.clone(), (offer.agent.clone(), amounts));
        self.endings.extend(run_time(&task.id).map(|time| (self.now + time, id.clone(), task.id.clone())));
        true
    }
}
