//! A framework's answers to inverse offers. Each REVIVE makes the master forget their filters, the gate's too.

use std::time::{Duration, Instant};

use crate::model::{AgentId, GateCall, IndexMap, InverseAnswer, InverseOffer};

#[derive(Default)]
pub(crate) struct InverseOffers {
    /// The master has one open for each agent at most.
    shown: IndexMap<AgentId, InverseOffer>,
    answered: IndexMap<AgentId, Answered>,
}

struct Answered {
    unavailability: Vec<u8>,
    accepts: bool,
    until: Instant,
}

impl InverseOffers {
    /// The call that repeats the framework's answer, if its filter still covers the offer.
    pub(crate) fn receive(&mut self, offer: InverseOffer, now: Instant) -> Option<GateCall> {
        let answered = self.answered.get(&offer.agent);
        // The master's filter may run out a moment before the gate's copy does.
        let stands = |answered: &&Answered| {
            answered.unavailability == offer.unavailability && now + Duration::from_secs(1) < answered.until
        };
        if let Some(&Answered { accepts, until, .. }) = answered.filter(stands) {
            return Some(GateCall::AnswerInverse(InverseAnswer {
                offers: vec![offer.id],
                accepts,
                refuse: until - now,
            }));
        }
        self.answered.swap_remove(&offer.agent);
        self.shown.insert(offer.agent.clone(), offer);
        None
    }

    pub(crate) fn note_answer(&mut self, answer: &InverseAnswer, now: Instant) {
        let named = std::collections::BTreeSet::from_iter(&answer.offers);
        for (agent, offer) in self.shown.extract_if(.., |_, offer| named.contains(&offer.id)) {
            let unavailability = offer.unavailability;
            let until = now + answer.refuse;
            self.answered.insert(agent, Answered { unavailability, accepts: answer.accepts, until });
        }
    }

    pub(crate) fn clear_filters(&mut self) {
        self.answered.clear();
    }
}
