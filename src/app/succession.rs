//! Begins and ends terms as the active gate.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::Shared;
use super::serving_mode::ServingMode;
use super::term::Term;
use crate::admin::ActiveState;
use crate::front::libprocess::{ActiveGate, Uplink};
use crate::front::v1::V1Front;
use crate::gate::{Gate, GateDeps};
use crate::model::{FrameworkId, StateRecord};
use crate::net::election::{self, Election, Leadership, inherit};
use crate::net::peers::Peer;

const REJOIN_PAUSE: Duration = Duration::from_millis(500);
const VERSION_INTERVAL: Duration = Duration::from_secs(60);

impl Shared {
    pub(super) fn begin_term(
        &self,
        leadership: Option<Arc<Leadership>>,
        records: &[(FrameworkId, StateRecord)],
    ) -> Arc<Term> {
        let setup = self.setup.lock();
        let stop = self.stop.child_token();
        let master = self.node.master.clone();
        let store = self.node.store.clone();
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
        gate.records().share_orders();
        self.node.publish_mode_switch(gate.inspect(|engine| engine.mode_switch()));
        let v1 = Arc::new(V1Front::new(gate.clone(), stop.clone()));
        let active = Arc::new(ActiveState::new(gate.clone()));
        let term = Arc::new(Term {
            gate,
            v1: v1.clone(),
            drivers: self.drivers.clone(),
            active,
            stop: stop.clone(),
        });
        term.configure(&setup, &[]);
        self.drivers.restore(records);
        self.drivers.connect(Some(Uplink::Own(v1)));
        self.enter(Some(term.clone()), stop);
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
                self.drivers.connect(None);
                self.enter(None, self.stop.child_token());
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
        let won = tokio::select! {
            won = self.stop.run_until_cancelled(candidacy.win()) => won.transpose()?,
            never = self.follow_active_gate(election) => match never {},
        };
        if let Some((leadership, shared)) = won {
            info!("this gate is now the active one");
            let records = inherit(&self.node.store, &leadership.mirror, &election.own, shared);
            let term = self.begin_term(Some(leadership.clone()), &records);
            tokio::select! {
                () = self.serve_term(&term) => leadership.give_up(),
                cause = candidacy.hold(&leadership) => {
                    term.stop.cancel();
                    return Err(cause);
                }
            }
        }
        if self.is_upgrading.load(Ordering::Relaxed) {
            *self.bequeathed_entry.lock() = Some(candidacy.bequeath());
        } else {
            candidacy.resign().await;
        }
        Ok(())
    }

    /// The successor gets the last of the records before this gate resigns.
    async fn serve_term(&self, term: &Term) {
        let Some(replication) = &self.node.replication else { return term.run().await };
        tokio::select! {
            () = term.run() => {}
            never = replication.run() => match never {},
        }
        replication.flush().await;
    }

    /// Keeps this gate's drivers connected through whichever other gate is active.
    async fn follow_active_gate(&self, election: &Election) -> Infallible {
        let mut followed = None;
        loop {
            election.next_look().await;
            let first = election.peers().unwrap_or_default().into_iter().next();
            // A gate without a key would let this one evict a driver that has moved to it.
            let active = first.filter(|gate| gate.address != election.own && gate.key_digest.is_some());
            let active = active.map(|gate| (gate.address, gate.key_digest));
            if active == followed {
                continue;
            }
            followed.clone_from(&active);
            self.drivers.connect(active.map(|(address, _)| {
                let peer = Peer::new(address, &self.setup.lock().peers, election);
                Uplink::Relayed(ActiveGate::new(peer, self.node.master.clone()).into())
            }));
        }
    }

    fn enter(&self, term: Option<Arc<Term>>, stop: CancellationToken) {
        let serving_mode = ServingMode::new(&self.node, &self.drivers, term, stop);
        std::mem::replace(&mut *self.serving_mode.lock(), serving_mode).stop.cancel();
    }
}
