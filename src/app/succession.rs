//! Begins and ends terms as the active gate.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tracing::{info, warn};

use super::Shared;
use super::serving_mode::ServingMode;
use super::term::Term;
use crate::admin::ActiveState;
use crate::election::{self, Election, Leadership, inherit};
use crate::front::Front;
use crate::front::libprocess::LibprocessFront;
use crate::front::v1::V1Front;
use crate::gate::{Gate, GateDeps};
use crate::model::{FrameworkId, StateRecord};

const REJOIN_PAUSE: Duration = Duration::from_millis(500);
const VERSION_INTERVAL: Duration = Duration::from_secs(60);

impl Shared {
    pub(super) fn begin_term(
        &self,
        leadership: Option<Arc<Leadership>>,
        records: &[(FrameworkId, StateRecord)],
    ) -> Arc<Term> {
        let (setup, stop) = (self.setup.lock(), self.stop.child_token());
        let (master, store) = (self.node.master.clone(), self.node.store.clone());
        let deps = GateDeps {
            master,
            store,
            usage: self.node.usage.clone(),
            recorder: self.node.recorder.clone(),
            fault: self.fault.clone(),
            leadership,
        };
        let gate = Arc::new(Gate::new(setup.config.policy.clone(), setup.config.proxy.failover, deps));
        gate.restore(records);
        self.node.publish_mode_switch(gate.inspect(|engine| engine.mode_switch()));
        let v1 = Arc::new(V1Front::new(gate.clone(), stop.clone()));
        let libprocess = Arc::new(LibprocessFront::new(
            gate.clone(),
            v1.clone(),
            setup.drivers.clone(),
            self.socket.clone(),
            stop.clone(),
        ));
        let active = Arc::new(ActiveState::new(gate.clone(), libprocess.clone()));
        let front = Arc::new(Front::new(v1, libprocess));
        let term = Arc::new(Term { gate, front, active, stop: stop.clone() });
        term.configure(&setup, &[]);
        term.front.libprocess.restore(records);
        self.enter(ServingMode::new(&self.node, Some(term.clone()), stop));
        term
    }

    /// Stands by and serves in turn, until the gate is stopped.
    pub(super) async fn contend(&self, election: &Election) -> Result<(), election::Error> {
        let follow_version = async {
            loop {
                if let Some(version) = self.node.master.version().await {
                    election.set_mesos_version(version);
                }
                sleep(VERSION_INTERVAL).await;
            }
        };
        let terms = async {
            while !self.stop.is_cancelled() {
                match self.stand_once(election).await {
                    Err(fatal @ election::Error::MastersPath(_)) if self.serving_mode().term.is_none() => {
                        return Err(fatal);
                    }
                    Err(cause) => {
                        warn!("standing by, with no place in the election: {}", election.note_trouble(&cause))
                    }
                    Ok(()) => break,
                }
                self.enter(ServingMode::new(&self.node, None, self.stop.child_token()));
                sleep(REJOIN_PAUSE).await;
            }
            Ok(())
        };
        tokio::select! {
            outcome = terms => outcome,
            never = follow_version => never,
        }
    }

    /// `Ok` if the gate was stopped.
    async fn stand_once(&self, election: &Election) -> Result<(), election::Error> {
        let Some(mut candidacy) = self.stop.run_until_cancelled(election.join()).await.transpose()? else {
            return Ok(());
        };
        if let Some((leadership, shared)) =
            self.stop.run_until_cancelled(candidacy.win()).await.transpose()?
        {
            info!("this gate is now the active one");
            let records = inherit(&self.node.store, &leadership.mirror, &election.own, shared);
            let term = self.begin_term(Some(leadership.clone()), &records);
            tokio::select! {
                () = term.run() => leadership.give_up(),
                cause = candidacy.hold(&leadership) => {
                    term.stop.cancel();
                    return Err(cause);
                }
            }
        }
        candidacy.resign().await;
        Ok(())
    }

    fn enter(&self, serving_mode: Arc<ServingMode>) {
        std::mem::replace(&mut *self.serving_mode.lock(), serving_mode).stop.cancel();
    }
}
