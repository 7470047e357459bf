//! The timeline of each registration, from the first contact on and across retries.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::warn;

use crate::config::MasterAddress;
use crate::model::{FrameworkId, FrameworkInfo};
use crate::util::text::{LONGEST_TEXT, clip};

/// A registration that takes this long is warned of, and again each time that its age has doubled.
const SLOW: Duration = Duration::from_secs(3);
/// A driver pauses for up to a minute between tries.
const RETRY: Duration = Duration::from_secs(70);
/// Most schedulers stop once they are told that their framework has been removed.
const RETRY_ONCE_REMOVED: Duration = Duration::from_secs(5);
const MOST_PENDING: usize = 10_000;
const MOST_STEPS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RegistrationStep {
    FirstContact,
    MasterTried(MasterAddress),
    Refused(String),
    Subscribed,
}

#[derive(Clone)]
pub(crate) struct Timeline {
    pub source: SocketAddr,
    pub started: Instant,
    pub steps: Vec<(Instant, RegistrationStep)>,
}

#[derive(Clone)]
pub(crate) struct Pending {
    pub number: u64,
    /// Only its id, name and user.
    pub info: FrameworkInfo,
    pub timeline: Timeline,
    /// When its last try ended, unless one is under way.
    idle_since: Option<Instant>,
    warn_at: Duration,
}

/// What marks a try as a retry.
type Caller = (IpAddr, String, Option<FrameworkId>);

#[derive(Default)]
pub(crate) struct Registrations(Mutex<State>);

#[derive(Default)]
struct State {
    count: u64,
    pending: BTreeMap<u64, Pending>,
    idle: HashMap<Caller, u64>,
    subscribed: HashMap<FrameworkId, Timeline>,
}

/// One try.
pub(crate) struct Attempt {
    registrations: Arc<Registrations>,
    number: u64,
}

impl Registrations {
    pub(crate) fn begin(self: &Arc<Self>, info: &FrameworkInfo, source: SocketAddr) -> Attempt {
        let id = info.id.clone().filter(|id| id.as_ref().len() <= LONGEST_TEXT);
        let info = FrameworkInfo {
            id,
            name: info.name.clone(),
            user: info.user.clone(),
            ..FrameworkInfo::default()
        };
        let mut state = self.0.lock();
        let earlier = state.idle.remove(&caller(&info, source));
        if let Some(pending) = earlier.and_then(|number| state.pending.get_mut(&number)) {
            pending.idle_since = None;
            pending.timeline.source = source;
            return Attempt { registrations: self.clone(), number: pending.number };
        }
        state.count += 1;
        let number = state.count;
        let started = Instant::now();
        let timeline = Timeline { source, started, steps: vec![(started, RegistrationStep::FirstContact)] };
        if state.pending.len() < MOST_PENDING {
            state.pending.insert(number, Pending { number, info, timeline, idle_since: None, warn_at: SLOW });
        }
        Attempt { registrations: self.clone(), number }
    }

    pub(crate) fn pending(&self) -> Vec<Pending> {
        self.0.lock().pending.values().cloned().collect()
    }

    pub(crate) fn timeline(&self, framework: &FrameworkId) -> Option<Timeline> {
        self.0.lock().subscribed.get(framework).cloned()
    }

    /// Forgets the frameworks that had subscribed by `moment` and are gone.
    pub(crate) fn retain(&self, moment: Instant, exists: impl Fn(&FrameworkId) -> bool) {
        self.0.lock().subscribed.retain(|id, timeline| exists(id) || timeline.last().0 >= moment);
    }

    /// Warns of slow registrations, and forgets those that were given up.
    pub(super) fn review(&self) {
        let mut slow = Vec::new();
        let mut state = self.0.lock();
        let State { pending, idle, .. } = &mut *state;
        pending.retain(|_, pending| {
            let patience = if pending.timeline.is_removed() { RETRY_ONCE_REMOVED } else { RETRY };
            pending.idle_since.is_none_or(|since| since.elapsed() < patience)
        });
        idle.retain(|_, number| pending.contains_key(number));
        for pending in pending.values_mut() {
            let age = pending.idle_since.unwrap_or_else(Instant::now) - pending.timeline.started;
            if age >= pending.warn_at && slow.len() < MOST_STEPS {
                pending.warn_at = age * 2;
                slow.push((pending.clone(), age.as_secs()));
            }
        }
        drop(state);
        for (Pending { info, timeline, .. }, seconds) in slow {
            let stage = timeline.last().1.as_str();
            let cause = timeline.holdup();
            warn!(name = ?info.name, peer = %timeline.source, seconds, %stage, "a registration is slow: {cause}");
        }
    }
}

impl Attempt {
    pub(crate) fn reached(&self, mut stage: RegistrationStep) {
        if let RegistrationStep::Refused(cause) = &mut stage {
            *cause = clip(cause, 4 * LONGEST_TEXT).into();
        }
        if let Some(pending) = self.registrations.0.lock().pending.get_mut(&self.number) {
            pending.timeline.add(stage);
        }
    }

    /// Returns the time since the first contact.
    pub(crate) fn subscribed(self, framework: &FrameworkId) -> Duration {
        let mut state = self.registrations.0.lock();
        let Some(Pending { mut timeline, .. }) = state.pending.remove(&self.number) else {
            return Duration::ZERO;
        };
        timeline.add(RegistrationStep::Subscribed);
        let took = timeline.started.elapsed();
        state.subscribed.insert(framework.clone(), timeline);
        took
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let mut state = self.registrations.0.lock();
        let Some(pending) = state.pending.get_mut(&self.number) else { return };
        pending.idle_since = Some(Instant::now());
        let caller = caller(&pending.info, pending.timeline.source);
        // Two tries that overlapped were most likely one framework's.
        let twin = state.idle.insert(caller, self.number).and_then(|twin| state.pending.remove(&twin));
        if let Some((twin, own)) =
            twin.zip(state.pending.get_mut(&self.number)).filter(|(t, own)| t.number < own.number)
        {
            own.timeline.started = twin.timeline.started;
            own.timeline.steps[0].0 = twin.timeline.started;
        }
    }
}

impl Timeline {
    pub(crate) fn last(&self) -> &(Instant, RegistrationStep) {
        &self.steps[self.steps.len() - 1]
    }

    /// What it is waiting for.
    pub(crate) fn holdup(&self) -> String {
        match &self.last().1 {
            RegistrationStep::FirstContact => "it is waiting for a master to lead".into(),
            RegistrationStep::MasterTried(master) => format!("it is waiting for {master} to answer"),
            RegistrationStep::Refused(cause) => format!("its last try failed: {cause}"),
            RegistrationStep::Subscribed => "it has subscribed".into(),
        }
    }

    fn is_removed(&self) -> bool {
        matches!(&self.last().1, RegistrationStep::Refused(cause) if is_removal(cause))
    }

    /// Keeps the first steps and the last.
    fn add(&mut self, stage: RegistrationStep) {
        if self.last().1 == stage {
            return;
        }
        if self.steps.len() == MOST_STEPS {
            self.steps.remove(MOST_STEPS / 2);
        }
        self.steps.push((Instant::now(), stage));
    }
}

impl RegistrationStep {
    pub(crate) fn as_str(&self) -> &'static str {
        match self {
            Self::FirstContact => "first_contact",
            Self::MasterTried(_) => "master_tried",
            Self::Refused(_) => "refused",
            Self::Subscribed => "subscribed",
        }
    }
}

pub(crate) fn is_removal(refusal: &str) -> bool {
    refusal.contains("Framework has been removed")
}

fn caller(info: &FrameworkInfo, source: SocketAddr) -> Caller {
    (source.ip(), info.name.clone(), info.id.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_continues_the_timeline_and_a_namesake_gets_its_own() {
        let registrations = Arc::<Registrations>::default();
        let source = "10.0.0.1:7".parse().unwrap();
        let info = FrameworkInfo { name: "job".into(), ..FrameworkInfo::default() };
        (0..40).for_each(|number| {
            registrations.begin(&info, source).reached(RegistrationStep::Refused(number.to_string()))
        });
        let retry = registrations.begin(&info, source);
        let _namesake = registrations.begin(&info, source);
        assert_eq!(registrations.pending().len(), 2);
        retry.subscribed(&"id".into());
        let steps = registrations.timeline(&"id".into()).unwrap().steps;
        assert_eq!(
            (&steps[0].1, &steps[MOST_STEPS - 1].1),
            (&RegistrationStep::FirstContact, &RegistrationStep::Subscribed)
        );
        assert_eq!(registrations.pending().len(), 1);
    }
}
