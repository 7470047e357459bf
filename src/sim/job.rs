//! A scripted framework.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{
    Action, AgentId, FrameworkInfo, Host, Name, Offer, OfferResponse, Operation, Progress, Quantities,
    Resource, Role, Scalar, Task, TaskId,
};

/// What a job does with an offer that it has no use for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Otherwise {
    Decline,
    Hoard,
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub info: FrameworkInfo,
    pub shape: Quantities,
    /// How many tasks it wants running.
    pub wanted: u64,
    /// `None` for tasks that never end. Each runs for a half to one and a half times this.
    pub run_time: Option<Duration>,
    pub otherwise: Otherwise,
    pub refuse: Duration,
    /// The only hosts that it can use, unless there are none.
    pub hosts: Vec<String>,
    /// Whether it launches one task on an offer, with all of its cpus, as Spark does by default.
    pub is_elastic: bool,
    /// Set if it wants just one task on each agent: those where it has launched.
    pub covered: Option<BTreeSet<AgentId>>,
    pub takes_only_trials: bool,
    /// How many tasks it launches beyond those that fit.
    pub overreach: u64,
    pub live: u64,
    pub launched: u64,
    pub refused: u64,
    pub offers_seen: u64,
}

impl Job {
    /// Takes all that it can get, for good.
    pub(crate) fn greedy(name: &str, cpus: f64, mem: f64) -> Self {
        let roles = vec![Role::DEFAULT.into()];
        Self {
            info: FrameworkInfo { name: name.into(), user: "demo".into(), roles, ..FrameworkInfo::default() },
            shape: [("cpus", cpus), ("mem", mem)].into(),
            wanted: u64::MAX,
            run_time: None,
            otherwise: Otherwise::Decline,
            refuse: Duration::from_secs(5),
            hosts: Vec::new(),
            is_elastic: false,
            covered: None,
            takes_only_trials: false,
            overreach: 0,
            live: 0,
            launched: 0,
            refused: 0,
            offers_seen: 0,
        }
    }

    pub(crate) fn wanting(self, wanted: u64) -> Self {
        Self { wanted, ..self }
    }

    pub(crate) fn idle(name: &str) -> Self {
        Self::greedy(name, 1.0, 256.0).wanting(0)
    }

    /// `None` if it sits on the offer.
    pub(crate) fn answer(&mut self, offer: &Offer, amounts: &Quantities) -> Option<OfferResponse> {
        self.offers_seen += 1;
        if self.is_elastic {
            self.shape.set(&Name::Cpus, amounts.get(&Name::Cpus).floor().max(Scalar::ONE));
        }
        let is_usable = self.likes(&offer.host) && (offer.id.is_trial() || !self.takes_only_trials);
        let mut count =
            if is_usable { amounts.count(&self.shape).min(self.wanted.saturating_sub(self.live)) } else { 0 };
        if count > 0
            && let Some(covered) = &mut self.covered
        {
            count = covered.insert(offer.agent.clone()).into();
        }
        let mut answer =
            OfferResponse { offers: vec![offer.id.clone()], refuse: self.refuse, ..OfferResponse::default() };
        if count == 0 {
            return (self.otherwise == Otherwise::Decline).then_some(answer);
        }
        let tasks = (0..count + self.overreach).map(|_| self.next_task(offer)).collect();
        answer.operations.push(Operation { id: None, action: Action::Launch(tasks) });
        Some(answer)
    }

    pub(crate) fn likes(&self, host: &Host) -> bool {
        self.hosts.is_empty() || self.hosts.iter().any(|liked| liked.as_bytes() == host.raw_name())
    }

    pub(crate) fn updated(&mut self, progress: Progress) {
        self.live = self.live.saturating_sub(u64::from(progress != Progress::Live));
        self.refused += u64::from(progress == Progress::Rejected);
    }

    fn next_task(&mut self, offer: &Offer) -> Task {
        self.launched += 1;
        self.live += 1;
        let spread = 0.5 + (self.launched as f64 * std::f64::consts::SQRT_2).fract();
        Task {
            id: timed_task_id(self.launched, self.run_time.map(|time| time.mul_f64(spread))),
            agent: offer.agent.clone(),
            resources: reserved(&self.shape, offer.resources.first().and_then(|first| first.role.as_ref())),
            is_spark_executor: self.is_elastic,
            ..Task::default()
        }
    }
}

/// A simulated agent is reserved for one role as a whole, or not at all.
pub(crate) fn reserved(amounts: &Quantities, role: Option<&Role>) -> Vec<Resource> {
    let unreserved = Resource::list(amounts).into_iter();
    unreserved.map(|resource| Resource { role: role.cloned(), ..resource }).collect()
}

/// A simulated task says in its id how many milliseconds it runs for.
pub(crate) fn timed_task_id(number: u64, time: Option<Duration>) -> TaskId {
    time.map_or(number.to_string(), |time| format!("{number}@{}", time.as_millis())).as_str().into()
}

pub(crate) fn run_time(task: &TaskId) -> Option<Duration> {
    Some(Duration::from_millis(str::from_utf8(task.as_ref()).ok()?.split_once('@')?.1.parse().ok()?))
}
