//! Calls on their way to the master: the framework's own, and the gate's in its name.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::answer::Answered;
use super::{Engine, Key, Reason, SessionId};
use crate::model::{GateCall, Offer, Registration, Request, Rewrite, Role};

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Send it on with these changes, and then call [`Engine::settle`].
    Forward(Rewrite),
    /// Answer it as the master would. The gate will say the same to the master later.
    Absorb,
    /// The session is over, so the call must have no effect.
    Stale,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Taken,
    /// The master said no, and did nothing. If it is unknown what it did, end the session instead.
    Refused,
}

/// What remains to be done once the master has answered a call.
pub(super) enum Flight {
    Answer(Box<Answered>),
    Return(Vec<Arc<Offer>>),
    Revive { was_suppressed: BTreeSet<Role> },
    Suppress(BTreeSet<Role>),
    Update(Box<Registration>),
    Teardown,
}

impl Engine {
    pub(crate) fn request(&mut self, session: SessionId, request: Request) -> Verdict {
        let Some(key) = self.current(session) else { return Verdict::Stale };
        // A group that is half filled would let too many tasks pass.
        let counts_tasks =
            |engine: &Self| engine.tree.headroom(engine.frameworks[key].node).most_tasks().is_some();
        let launches = matches!(&request, Request::Answer(answer) if !answer.operations.is_empty());
        while launches && self.is_regrouping() && counts_tasks(self) {
            self.replant_step();
        }
        let flight = match request {
            Request::Answer(answer) => return Verdict::Forward(self.answer(key, &answer)),
            Request::Revive(roles) => return self.own_revive(key, &roles),
            Request::Suppress(roles) => Flight::Suppress(self.frameworks[key].info.roles_named(&roles)),
            Request::Update(registration) => Flight::Update(Box::new(registration)),
            Request::Teardown => Flight::Teardown,
        };
        self.frameworks[key].flight = Some(flight);
        Verdict::Forward(Rewrite::default())
    }

    /// The next call that the gate wants to make in this session. Follow it with [`Self::settle`].
    pub(crate) fn poll_call(&mut self, session: SessionId) -> Option<GateCall> {
        let key = self.current(session)?;
        let framework = &mut self.frameworks[key];
        let (call, returned) = framework.agenda.next_call(&framework.info.roles)?;
        framework.flight = Some(Flight::Return(returned));
        Some(call)
    }

    pub(crate) fn settle(&mut self, session: SessionId, outcome: Outcome) {
        let Some(key) = self.current(session) else { return };
        let framework = &mut self.frameworks[key];
        match (framework.flight.take(), outcome) {
            (Some(Flight::Answer(answered)), _) => {
                self.settle_answer(key, *answered, outcome);
                self.refresh(key);
                if self.frameworks[key].tray.shown().len() == 0 {
                    self.present(key);
                }
            }
            (Some(Flight::Return(offers)), _) => self.forget_offers(offers),
            (Some(Flight::Revive { was_suppressed }), Outcome::Refused) => {
                framework.agenda.suppressed = was_suppressed;
                framework.agenda.revive(framework.open_roles().cloned().collect());
            }
            (Some(Flight::Suppress(roles)), Outcome::Taken) => framework.agenda.suppressed.extend(roles),
            (Some(Flight::Update(registration)), Outcome::Taken) => self.updated(key, *registration),
            (Some(Flight::Teardown), Outcome::Taken) => {
                self.remove(key);
                return self.steer_freed();
            }
            _ => {}
        }
        self.refresh(key);
        self.steer_freed();
    }

    /// The offers are back at the master.
    pub(super) fn forget_offers(&mut self, offers: impl IntoIterator<Item = Arc<Offer>>) {
        for offer in offers {
            self.cluster.returned(&offer);
            self.freed.insert(offer.agent.clone());
        }
    }

    /// Takes effect before the master answers, since its offers can overtake that answer.
    fn own_revive(&mut self, key: Key, named: &[Role]) -> Verdict {
        let framework = &mut self.frameworks[key];
        let roles = framework.info.roles_named(named);
        if roles.is_empty() {
            return Verdict::Forward(Rewrite::default());
        }
        let (was_suppressed, was_deferred) =
            (framework.agenda.suppressed.clone(), framework.agenda.deferred.is_some());
        let verdict = if framework.agenda.own_revive(&roles, framework.is_enforced(), self.now) {
            framework.demand.revived(&roles, self.now);
            framework.flight = Some(Flight::Revive { was_suppressed });
            Verdict::Forward(Rewrite::default())
        } else {
            if !was_deferred {
                self.decide(key, Reason::ReviveStorm, "delay a REVIVE that came within a second of the last");
            }
            Verdict::Absorb
        };
        self.refresh(key);
        verdict
    }
}
