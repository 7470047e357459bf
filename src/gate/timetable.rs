//! Keeps the engine's policy in step with the config, the overrides given by command, and the clock.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::sleep;
use tracing::error;

use super::books::Books;
use super::engine_lock::{EngineLock, PULSE};
use super::observe::Observers;
use super::records::Records;
use crate::clock::unix_time;
use crate::config;
use crate::engine::{Decision, Input, Reason};
use crate::model::{FrameworkId, OverrideOrder, StateRecord};
use crate::policy::units::show_time;
use crate::policy::{Override, Policy};

/// They all go into one node of ZooKeeper.
const MOST_ORDERS: usize = 200;

pub(crate) struct Timetable {
    /// Taken before the engine's lock, if both are.
    current: Mutex<Current>,
    engine: Arc<EngineLock>,
    records: Arc<Records>,
    books: Arc<Books>,
    observers: Arc<Observers>,
}

struct Current {
    /// The config's policy, with the orders after its own overrides, as of the last change.
    policy: Policy,
    last_id: u64,
}

impl Current {
    fn orders(&self) -> impl Iterator<Item = &Override> {
        self.policy.overrides.iter().filter(|one| one.order.is_some())
    }
}

impl Timetable {
    /// The engine starts with the same policy.
    pub(super) fn new(
        policy: Policy,
        engine: Arc<EngineLock>,
        records: Arc<Records>,
        books: Arc<Books>,
        observers: Arc<Observers>,
    ) -> Self {
        Self { current: Current { policy, last_id: 0 }.into(), engine, records, books, observers }
    }

    pub(crate) fn set_policy(&self, policy: Policy) {
        self.change_policy(|_, current| *current = with_orders_of(current, policy));
    }

    /// What would be in force at `time` if the config had this policy.
    pub(crate) fn policy_from(&self, policy: Policy, time: f64) -> Policy {
        with_orders_of(&self.current.lock().policy, policy).as_of(time)
    }

    /// Gives the order its id. Returns that with what was done, in the imperative, and any warnings.
    pub(crate) async fn add_override(
        &self,
        mut order: OverrideOrder,
    ) -> Result<(u64, String, Vec<String>), String> {
        let (mut read, mut warnings) = config::read_order(&order)?;
        if self.current.lock().orders().count() >= MOST_ORDERS {
            return Err(format!("there are {MOST_ORDERS} overrides by command already; cancel some"));
        }
        let total = self.engine.inspect(|engine| engine.totals().0);
        let action = self.change_policy(|last_id, policy| {
            *last_id += 1;
            order.id = *last_id;
            read.order = Some(order.clone().into());
            warnings.extend(policy.as_of(order.from).obstacles_to(&read, &total));
            let action = format!(
                "set {read}, {}, as override {}",
                read.schedule.describe(&policy.sharing.time_zone),
                order.id
            );
            self.records.persist(FrameworkId::default(), StateRecord::Override(order.id, read.order.clone()));
            self.observers.note_order(&Decision::for_gate(Reason::Overridden, action.clone()), &order.actor);
            policy.overrides.push(read);
            action
        });
        self.engine.finish_pending_work().await;
        self.records.commit_all().await;
        Ok((order.id, action, warnings))
    }

    /// Returns what was done, or `None` if no order has that id.
    pub(crate) async fn cancel_override(&self, id: u64, actor: &str) -> Option<String> {
        let is_it = |one: &Override| one.order.as_ref().is_some_and(|order| order.id == id);
        let action = format!(
            "cancel override {id}, which set {}",
            self.current.lock().orders().find(|one| is_it(one))?
        );
        self.observers.note_order(&Decision::for_gate(Reason::Overridden, action.clone()), actor);
        self.change_policy(|_, policy| policy.overrides.retain(|one| !is_it(one)));
        self.records.persist(FrameworkId::default(), StateRecord::Override(id, None));
        self.engine.finish_pending_work().await;
        self.records.commit_all().await;
        Some(action)
    }

    pub(super) fn restore(&self, order: &Arc<OverrideOrder>) {
        let mut read = match config::read_order(order) {
            Ok((read, _)) => read,
            Err(cause) => return error!("going on without the stored override {}: {cause}", order.id),
        };
        self.change_policy(|last_id, policy| {
            *last_id = order.id.max(*last_id);
            // Another may have got its id while the disk was away.
            let mut in_force = policy.overrides.iter().filter_map(|one| one.order.as_ref());
            if in_force.any(|other| other.id == order.id && other != order) {
                *last_id += 1;
                read.order = Some(OverrideOrder { id: *last_id, ..(**order).clone() }.into());
                self.records
                    .persist(FrameworkId::default(), StateRecord::Override(*last_id, read.order.clone()));
            }
            policy.overrides.push(read);
            policy.overrides.sort_by_key(|one| one.order.as_ref().map(|order| order.id));
        });
    }

    pub(super) async fn run(&self) -> Infallible {
        loop {
            sleep(PULSE).await;
            self.review();
        }
    }

    pub(super) fn review(&self) {
        let is_due = {
            let current = self.current.lock();
            let now = unix_time();
            current.policy.is_outdated_at(now) || current.orders().any(|order| self.has_expired(order, now))
        };
        if is_due {
            self.change_policy(|_, _| ());
        }
    }

    fn has_expired(&self, one: &Override, now: f64) -> bool {
        one.order.is_some() && one.schedule.is_over(now) && self.books.knows_the_time()
    }

    /// Then drops the orders that are over, gives the engine the outcome, and logs what has begun and ended.
    fn change_policy<T>(&self, change: impl FnOnce(&mut u64, &mut Policy) -> T) -> T {
        let mut current = self.current.lock();
        let now = unix_time();
        let Current { policy, last_id } = &mut *current;
        let before = BTreeSet::from_iter(policy.overrides_in_force().map(ToString::to_string));
        let outcome = change(last_id, policy);
        for over in policy.overrides.extract_if(.., |one| self.has_expired(one, now)) {
            if let Some(order) = over.order {
                self.records.persist(FrameworkId::default(), StateRecord::Override(order.id, None));
            }
        }
        *policy = policy.as_of(now);
        self.engine.handle(Input::Policy(policy.clone().into()));

        let mut ended = before;
        let zone = &policy.sharing.time_zone;
        for one in policy.overrides_in_force() {
            let was_in_force = ended.remove(&one.to_string());
            if was_in_force {
                continue;
            }
            let end = show_time(one.schedule.end_after(now, zone).unwrap_or(now), zone);
            self.observers.note_change(Reason::OverrideBegan, &format!("apply {one}, until {end}"));
        }
        for one in ended {
            self.observers.note_change(Reason::OverrideEnded, &format!("end {one}"));
        }
        outcome
    }
}

fn with_orders_of(current: &Policy, mut new: Policy) -> Policy {
    new.overrides.extend(current.overrides.iter().filter(|one| one.order.is_some()).cloned());
    new
}
