//! A framework's ACCEPT or DECLINE: what the master gets of it, and what the gate learns from it.

use std::time::Duration;

use super::calls::{Flight, Outcome};
use super::check::{Allowance, Check, Checked};
use super::claims::Lot;
use super::effect::counted;
use super::ledger::Charge;
use super::tray::{Fate, Shown, Tray};
use super::{Effect, Engine, Key, Reason};
use crate::model::{Action, AgentId, Answer, Cut, Failure, Name, OfferId, Process, Quantities, Rewrite};

/// An answer that is on its way to the master.
pub(super) struct Answered {
    pub offers: Vec<Shown>,
    pub checked: Checked,
    refuse: Duration,
    /// Whether the master will throw the call out for its offer ids.
    is_void: bool,
}

impl Engine {
    pub(super) fn answer(&mut self, key: Key, answer: &Answer) -> Rewrite {
        let framework = &mut self.frameworks[key];
        let disguised = |id| disguise(id, &framework.tray);
        // Only so many fates are remembered, so an id that is unknown may have been reclaimed too.
        let is_late = answer.offers.iter().any(|id| disguised(id).is_some());
        let ids = is_late
            .then(|| answer.offers.iter().map(|id| disguised(id).unwrap_or_else(|| id.clone())).collect());
        let mut offers = Vec::with_capacity(answer.offers.len().min(framework.tray.shown().len()));
        offers.extend(answer.offers.iter().filter_map(|id| framework.tray.take(id)));
        let places = || offers.iter().map(|shown| (&shown.view.offer.agent, &shown.view.offer.role));
        let is_valid = offers.len() == answer.offers.len()
            && places().next().is_some_and(|first| places().all(|p| p == first));
        let is_void = !answer.operations.is_empty() && !is_valid;

        let before = framework.ledger.usage().clone();
        let checked = match offers.first() {
            _ if is_void => self.doom(key, answer, is_late),
            Some(first) if !answer.operations.is_empty() => {
                self.check(key, &first.view.offer.agent, &offers, answer)
            }
            _ => Checked::default(),
        };
        let framework = &mut self.frameworks[key];
        let added = framework.ledger.usage().clone() - &before;
        framework.tray.in_flight = sum(&offers, |shown| &shown.cost) - &added;
        if let Some(shape) = self.smallest(&checked.launched) {
            self.frameworks[key].demand.learn(shape);
        }
        self.refresh(key);

        let answered = Answered { offers, checked, refuse: answer.refuse, is_void };
        let rewrite = Rewrite {
            offers: ids,
            refuse: self.upstream_filter(key, &answered).filter(|refuse| *refuse != answer.refuse),
            cuts: answered.checked.cuts.clone(),
        };
        self.frameworks[key].flight = Some(Flight::Answer(Box::new(answered)));
        rewrite
    }

    fn check(&mut self, key: Key, agent: &AgentId, offers: &[Shown], answer: &Answer) -> Checked {
        let framework = &mut self.frameworks[key];
        let (tree, node, is_enforced) = (&self.tree, framework.node, framework.is_enforced());
        let cost = sum(offers, |shown| &shown.cost);

        let own = sum(offers, |shown| shown.view.quantities()) - &cost;
        let headroom = tree.headroom(node);
        let allowance = Allowance {
            resources: (is_enforced && offers.iter().any(|shown| shown.view.is_trimmed())).then_some(cost),
            tasks: headroom.most_tasks().filter(|_| is_enforced),
            // An UNRESERVE can fail unseen, so what it frees must fit the limits on top of the reservation.
            own: own.within(&headroom),
            is_strict: is_enforced && tree.is_limited(node),
        };
        let max_offer = &framework.max_offer;
        let limit = |name: &Name| {
            let limited = tree.lineage(node).filter_map(|node| Some((node.headroom().bound(name)?, node)));
            match (limited.min_by_key(|(left, _)| *left), max_offer.bound(name)) {
                (Some((_, node)), _) if node.is_group() => {
                    format!("the limit of {name}:{} of the group \"{}\"", node.limits.get(name), node.group)
                }
                (Some((_, node)), _) => format!("this framework's limit of {name}:{}", node.limits.get(name)),
                (None, Some(most)) => format!("this framework's max_offer of {name}:{most}"),
                (None, None) => "this framework's fair share".to_owned(),
            }
        };
        let offered = offers.iter().flat_map(|shown| shown.view.offer.resources.iter()).collect();
        let last_tick = &mut self.last_tick;
        let tick = || last_tick.next();
        let check = Check {
            ledger: &mut framework.ledger,
            agent,
            offered,
            allowance,
            limit,
            tick,
            checked: Checked::default(),
        };
        check.run(&answer.operations)
    }

    /// The master will fail every task of this call. Spark's executors are failed here instead, in
    /// a way that it does not hold against the agent.
    fn doom(&mut self, key: Key, answer: &Answer, is_late: bool) -> Checked {
        let mut checked = Checked::default();
        for (operation, action) in answer.operations.iter().map(|operation| &operation.action).enumerate() {
            for (position, task) in action.tasks().iter().enumerate() {
                if is_late && task.is_spark_executor && matches!(action, Action::Launch(_)) {
                    checked.cuts.push(Cut { operation, task: Some(position) });
                    checked
                        .failed_tasks
                        .push(task.failure(Failure::KilledLate, "offergate: the offer was reclaimed"));
                    continue;
                }
                let (process, charge) = (Process::Task(task.id.clone()), Charge::doomed(self.tick()));
                self.frameworks[key].ledger.add(process.clone(), charge);
                checked.charged.push(process);
            }
        }
        if is_late {
            let tasks = counted(checked.charged.len() + checked.cuts.len(), "task");
            self.decide(
                key,
                Reason::LateAccept,
                format_args!("fail {tasks} launched on an offer that it does not hold"),
            );
            self.frameworks[key].demand.hunger();
        }
        checked
    }

    /// The filter that the master should apply, if it is not the framework's own.
    fn upstream_filter(&mut self, key: Key, answered: &Answered) -> Option<Duration> {
        let framework = &self.frameworks[key];
        let first = answered.offers.first().filter(|_| framework.is_enforced() && !answered.is_void)?;
        let (brief, max_refuse) = (self.brief_filter(), framework.settings.max_refuse);
        let mut refuse = answered.refuse.min(max_refuse);
        if answered.offers.iter().any(|shown| shown.view.is_trimmed()) {
            refuse = refuse.min(brief);
        }
        if refuse < brief && self.is_awaited(key, &first.view.offer.agent) {
            refuse = brief;
        }
        if answered.refuse > max_refuse {
            let asked = answered.refuse.as_secs();
            self.decide(
                key,
                Reason::MaxRefuse,
                format_args!("shorten a filter of {asked}s to {max_refuse:?}"),
            );
        }
        Some(refuse)
    }

    /// Whether another framework has a claim on what is unused on the agent.
    fn is_awaited(&self, key: Key, id: &AgentId) -> bool {
        let Some(agent) = self.cluster.get(id).filter(|_| self.line.iter().any(|(_, other)| *other != key))
        else {
            return false;
        };
        agent.kept_for.is_some_and(|kept| kept != key)
            || self.is_claimed(Lot { id, agent, supply: &agent.unused() }, key)
    }

    pub(super) fn settle_answer(&mut self, key: Key, mut answered: Answered, outcome: Outcome) {
        // Settling an id goes through all its launches, and a call may repeat one.
        answered.checked.charged.sort_unstable();
        answered.checked.charged.dedup();
        let settled = self.tick();
        let framework = &mut self.frameworks[key];
        framework.tray.in_flight = Quantities::default();
        if answered.checked.converts {
            framework.converted = settled;
            self.effects.push_back(Effect::SnapshotWanted);
        }
        if outcome == Outcome::Refused {
            answered.checked.charged.iter().for_each(|process| framework.ledger.roll_back(process));
            answered.offers.into_iter().for_each(|shown| framework.tray.put(shown, self.now));
            return;
        }

        answered.checked.charged.iter().for_each(|process| framework.ledger.settle(process, settled));
        self.cluster.note_property(&answered.checked.made);
        self.effects.extend(answered.offers.first().map(|shown| Effect::Held(self.now - shown.since)));
        for Shown { view, since, .. } in &answered.offers {
            framework.conduct.answered(self.now - *since);
            framework.tray.retire(view.offer.id.clone(), Fate::Spent);
            self.cluster.returned(&view.offer);
            self.freed.insert(view.offer.agent.clone());
        }
        if answered.checked.launched.is_empty() && !answered.checked.converts && !answered.is_void {
            answered.offers.iter().for_each(|shown| self.learn_from_pass(key, shown, answered.refuse));
        } else if !answered.is_void {
            self.learn_from_accept(key, &answered);
        }

        let Checked { failed_tasks, failed_operations, complaint, cuts, .. } = answered.checked;
        if let Some(complaint) = complaint {
            self.decide(
                key,
                Reason::Overreach,
                format_args!("cut {} from an ACCEPT; {complaint}", counted(cuts.len(), "item")),
            );
        }
        failed_tasks
            .into_iter()
            .for_each(|failed| self.tell(key, |session| Effect::TaskFailed(session, failed)));
        for (id, message) in failed_operations {
            self.tell(key, |session| Effect::OperationFailed(session, id, message));
        }
    }

    fn learn_from_accept(&mut self, key: Key, answered: &Answered) {
        let Some(offer) = answered.offers.first().map(|shown| &shown.view.offer) else { return };
        let tick = self.tick();
        let framework = &mut self.frameworks[key];
        let left = answered
            .checked
            .launched
            .iter()
            .fold(sum(&answered.offers, |s| s.view.quantities()), |l, t| l - t);
        let used_up = !framework.can_use(&left);
        framework.demand.launched(used_up, self.now, tick);
        framework.record.declined_trimmed = Default::default();
        if !answered.checked.launched.is_empty() {
            framework.record.first_launch.get_or_insert(self.now);
        }
        framework.demand.is_sated = !used_up;
        framework.demand.looked(self.now, Duration::ZERO);
        self.tree.serve(framework.node, tick);

        // What an operation converts comes back from the master without a filter.
        let refuse = if answered.checked.converts { Duration::ZERO } else { answered.refuse };
        let refused_until = self.now + refuse.min(framework.settings.max_refuse);
        let role = framework.role_of(offer);
        let pass = framework.demand.pass_mut(&offer.agent, &role, self.now);
        (pass.at, pass.amounts, pass.extras, pass.count) = (self.now, left, offer.extras, 0);
        (pass.refused_until, pass.rests_until) = (refused_until, self.now);
    }

    /// The framework declined an offer, or let it expire.
    pub(super) fn learn_from_pass(&mut self, key: Key, shown: &Shown, refuse: Duration) {
        let (offer, amounts, rest) = (&shown.view.offer, shown.view.quantities(), self.rest());
        let role = self.frameworks[key].role_of(offer);
        let is_plenty = |agent| amounts.contains(&self.plenty(key, agent, &role));
        let framework = &self.frameworks[key];
        let need = framework.need();
        let is_sating = framework.demand.is_sated
            || need.is_some()
            || self.cluster.get(&offer.agent).is_some_and(is_plenty);
        let framework = &mut self.frameworks[key];
        let was_hungry = framework.demand.is_hungry();
        let is_sliver = !framework.can_use(amounts);
        if shown.view.is_trimmed() && !shown.is_share {
            framework.record.declined_trimmed = (framework.record.declined_trimmed.0 + 1, amounts.clone());
        }
        let refused_until = self.now + refuse.min(framework.settings.max_refuse);
        let pass = framework.demand.pass_mut(&offer.agent, &role, self.now);
        (pass.at, pass.amounts, pass.extras, pass.count) =
            (self.now, amounts.clone(), offer.extras, pass.count + 1);
        (pass.refused_until, pass.rests_until) = (refused_until, self.now + rest);

        framework.demand.looked(self.now, rest);
        framework.demand.wants_whole |= shown.is_share;
        if is_sliver && amounts.can_run_a_task() {
            framework.demand.no_slivers_until = Some(self.now + rest * 2);
        }
        let Some(agent) = self.cluster.get_mut(&offer.agent) else { return };
        if !is_sliver && !shown.is_share {
            framework.demand.passed(self.now);
            framework.demand.is_sated = is_sating;
        }
        if (!was_hungry || is_sliver) && amounts.can_run_a_task() && !framework.conduct.is_penalised() {
            agent.lend_for_look(self.now - shown.since, self.now);
        }
        if !framework.is_enforced() {
            // The gate cannot move it out of the way, and with no filter it will not move by itself.
            if refuse.is_zero() {
                self.give_up_summons(&offer.agent);
            }
        } else if amounts.can_run_a_task() && self.is_awaited(key, &offer.agent) {
            self.bench(key, &role);
        }
    }

    fn smallest(&self, shapes: &[Quantities]) -> Option<Quantities> {
        let size = |shape: &&Quantities| shape.dominant_fraction(self.tree.total()).to_bits();
        shapes.iter().min_by_key(size).cloned()
    }
}

/// An id that is not the framework's to answer becomes one that the master cannot know. The master
/// then fails the call in its own words, and no other framework's offer is touched.
fn disguise(id: &OfferId, tray: &Tray) -> Option<OfferId> {
    let note: &[u8] = match tray.get(id).map(|_| Fate::Spent).or_else(|| tray.fate(id)) {
        Some(Fate::Spent) => return None,
        Some(Fate::Reclaimed) => b" (reclaimed by offergate)",
        None => b" (not held by this framework)",
    };
    Some([id.as_ref(), note].concat().as_slice().into())
}

fn sum(offers: &[Shown], part: impl Fn(&Shown) -> &Quantities) -> Quantities {
    offers.iter().fold(Quantities::default(), |sum, shown| sum + part(shown))
}
