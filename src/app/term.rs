//! One stretch as the active gate. Without an election it lasts as long as the process.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::stage::Stage;
use super::{Setup, Shared};
use crate::admin::Insight;
use crate::driver::Drivers;
use crate::election::{self, Election, Seat, inherit};
use crate::engine::{Reason, counted};
use crate::front::Front;
use crate::gate::{Gate, Surroundings};
use crate::model::{FrameworkId, Memo};
use crate::proxy::Proxy;

/// How long calls in flight get when the gate stops.
pub(super) const DRAIN: Duration = Duration::from_secs(6);
const LATE_INTERVAL: Duration = Duration::from_secs(1);
const REJOIN_PAUSE: Duration = Duration::from_millis(500);
const VERSION_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Term {
    pub gate: Arc<Gate>,
    pub front: Arc<Front>,
    pub insight: Arc<Insight>,
    stop: CancellationToken,
}

impl Term {
    pub(super) fn reconfigure(&self, setup: &Setup) {
        self.configure(setup);
        self.gate.set_policy(setup.config.policy.clone());
    }

    /// Returns once it has been told to stop, and has drained.
    pub(super) async fn run(&self) {
        let drained = async {
            self.stop.cancelled().await;
            if tokio::time::timeout(DRAIN, self.front.proxy.drained()).await.is_err() {
                warn!("stopping with requests still open after {DRAIN:?}");
            }
        };
        tokio::select! {
            () = drained => self.gate.commit_all().await,
            never = self.recall_late() => match never {},
            never = self.gate.run() => match never {},
            never = self.insight.keep_history() => match never {},
        }
    }

    /// For a disk that could not be used at the start.
    async fn recall_late(&self) -> Infallible {
        loop {
            sleep(LATE_INTERVAL).await;
            let mut memos = self.gate.store.take_late();
            memos.retain(|(_, memo)| !(self.gate.is_elected() && election::is_shared(memo)));
            self.gate.recall(&memos);
            self.front.drivers.recall(&memos);
        }
    }

    fn configure(&self, Setup { config, drivers, digest, .. }: &Setup) {
        self.front.proxy.set_advertise(config.proxy.advertise.clone());
        self.front.drivers.configure(drivers.clone());
        self.gate.failover.configure(config.proxy.failover);
        self.gate.monitor.set_interval(config.proxy.measure_interval);
        let rules = counted(config.policy.rules.len(), "rule");
        self.gate.note(Reason::ConfigLoaded, &format!("apply policy {digest}, with {rules}"));
    }
}

impl Shared {
    pub(super) fn begin_term(&self, seat: Option<Arc<Seat>>, memos: &[(FrameworkId, Memo)]) -> Arc<Term> {
        let (setup, stop) = (self.setup.lock(), self.stop.child_token());
        let (master, store) = (self.desk.master.clone(), self.desk.store.clone());
        let surroundings = Surroundings { master, store, fault: self.fault.clone(), seat };
        let gate =
            Arc::new(Gate::new(setup.config.policy.clone(), setup.config.proxy.failover, surroundings));
        gate.recall(memos);
        let proxy = Arc::new(Proxy::new(gate.clone(), stop.clone()));
        let drivers = Arc::new(Drivers::new(
            gate.clone(),
            proxy.clone(),
            setup.drivers.clone(),
            self.socket.clone(),
            stop.clone(),
        ));
        let insight = Arc::new(Insight::new(gate.clone(), drivers.clone()));
        let front = Arc::new(Front::new(proxy, drivers));
        let term = Arc::new(Term { gate, front, insight, stop: stop.clone() });
        term.configure(&setup);
        term.front.drivers.recall(memos);
        self.enter(Stage::new(&self.desk, Some(term.clone()), stop));
        term
    }

    /// Stands by and serves in turn, until the gate is stopped.
    pub(super) async fn contend(&self, election: &Election) -> Result<(), election::Error> {
        let follow_version = async {
            loop {
                self.desk
                    .master
                    .version()
                    .await
                    .into_iter()
                    .for_each(|version| election.set_mesos_version(version));
                sleep(VERSION_INTERVAL).await;
            }
        };
        let terms = async {
            while !self.stop.is_cancelled() {
                match self.stand_once(election).await {
                    Err(fatal @ election::Error::MastersPath(_)) if self.stage().term.is_none() => {
                        return Err(fatal);
                    }
                    Err(cause) => {
                        warn!("standing by, with no place in the election: {}", election.note_trouble(&cause))
                    }
                    Ok(()) => break,
                }
                self.enter(Stage::new(&self.desk, None, self.stop.child_token()));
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
        if let Some((seat, shared)) = self.stop.run_until_cancelled(candidacy.win()).await.transpose()? {
            info!("this gate is now the active one");
            let memos = inherit(&self.desk.store, &seat.mirror, &election.own, shared);
            let term = self.begin_term(Some(seat.clone()), &memos);
            tokio::select! {
                () = term.run() => seat.give_up(),
                cause = candidacy.hold(&seat) => {
                    term.stop.cancel();
                    return Err(cause);
                }
            }
        }
        candidacy.resign().await;
        Ok(())
    }

    fn enter(&self, stage: Arc<Stage>) {
        std::mem::replace(&mut *self.stage.lock(), stage).stop.cancel();
    }
}
