//! The one way to change a framework.

use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use super::State;
use super::agent::Occupant;
use super::framework::Framework;
use super::groups::GroupTree;
use super::indexes::Indexes;
use super::turnover::End;
use crate::engine::accounting::marked::Marked;
use crate::engine::accounting::meter::Meter;
use crate::engine::calls::in_flight::InFlightCall;
use crate::engine::demand::Wants;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::offers::agent_notes::AgentNotes;
use crate::engine::offers::outstanding::ShownOffer;
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::steering::attendance::Attendance;
use crate::model::{GateCall, Name, Role};

/// Changes to one framework. The indexes, the loads of its groups and the use of its agents catch up
/// when this is dropped, so that a batch of offers costs one update. It lends the whole [`State`] too.
pub(crate) struct Edit<'a> {
    state: &'a mut State,
    key: FrameworkKey,
    needs_catching_up: bool,
    /// Whether no other edit of this framework is open around it.
    is_outermost: bool,
}

impl<'a> Edit<'a> {
    pub(super) fn new(state: &'a mut State, key: FrameworkKey) -> Self {
        let is_outermost = !state.under_edit.contains(&key);
        if is_outermost {
            state.under_edit.push(key);
        }
        Self { state, key, needs_catching_up: false, is_outermost }
    }

    pub(crate) fn key(&self) -> FrameworkKey {
        self.key
    }

    pub(crate) fn framework(&self) -> &Framework {
        &self.state.frameworks[self.key]
    }

    pub(crate) fn framework_mut(&mut self) -> &mut Framework {
        self.needs_catching_up = true;
        &mut self.state.frameworks[self.key]
    }

    /// For a change that reads the groups, or takes ticks, as it goes.
    pub(crate) fn split(&mut self) -> (&mut Framework, &GroupTree, &mut Tick) {
        self.needs_catching_up = true;
        (&mut self.state.frameworks[self.key], &self.state.groups, &mut self.state.last_tick)
    }

    /// Records a decision about this framework.
    pub(crate) fn decide(&mut self, reason: Reason, action: impl Display) {
        self.state.log(self.key, reason, action);
    }

    pub(crate) fn advance_penalty_and_demand(&mut self) {
        let now = self.now;
        let framework = self.framework_mut();
        framework.penalty.advance(now);
        framework.demand.advance(now, framework.rule.has_min_offer());
    }

    /// Takes the offer out of the headroom at once, since the next offer of a batch must fit beside it.
    pub(crate) fn show(&mut self, offer: ShownOffer, due: Instant) {
        let node = self.framework().member_in(&offer.role).node();
        self.state.groups.add_shown(node, &offer.cost);
        self.framework_mut().offers.put(offer, due);
    }

    pub(crate) fn note_launch(&mut self, role: &Role, tick: Tick) {
        let node = self.framework().member_in(role).node();
        self.framework_mut().last_launch = tick;
        self.state.groups.note_launch(node, tick);
    }

    /// Call it as a task ends, while the groups' loads still have that task.
    pub(crate) fn note_peak_use(&mut self) {
        let State { frameworks, groups, now, .. } = &mut *self.state;
        frameworks[self.key].members().for_each(|member| groups.note_peak_use(member.node(), *now));
    }

    /// Lets the indexes catch up now, for an edit whose next step depends on them.
    pub(crate) fn catch_up(&mut self) {
        self.publish_changes();
        let is_eligible = self.is_eligible(self.framework());
        self.framework_mut().is_eligible = is_eligible;
        self.release_needless_earmarks();
        self.state.wants_round = true;
        let framework = &mut self.state.frameworks[self.key];
        let was_claiming =
            std::mem::replace(&mut framework.was_claiming, framework.demand.wants() == Wants::Surely);
        if framework.is_claiming() && !was_claiming {
            self.state.newest_claim = Some((self.key, self.state.last_tick.next()));
        }
        for (node, load) in framework.loads() {
            self.state.groups.set_load(node, load);
        }
        framework.meter.set_rates(framework.rates(), self.state.now);
        let listing = Indexes::listing_of(framework);
        self.state.indexes.relist(self.key, &framework.listing, &listing);
        framework.listing = listing;
    }

    fn publish_changes(&mut self) {
        let time = self.time();
        let knows_time = self.past_use().calendar.is_set();
        let State { frameworks, agents, turnover, effects, now, last_tick, last_arrival, .. } =
            &mut *self.state;
        let framework = &mut frameworks[self.key];
        let mut progressing = Vec::new();
        for change in framework.ledger.take_changes() {
            effects.push_back(Effect::Marked(framework.mark_of(&change)));
            framework.idleness.note_change_of_tasks(*now);
            if change.is_release {
                let unused = agents.get(&change.agent).map(|agent| agent.unused().total());
                let end = End {
                    at: *now,
                    owner: self.key,
                    role: change.role.clone(),
                    agent: change.agent.clone(),
                    supply: change.supply.clone(),
                    room: unused.unwrap_or_default() + &change.supply.total(),
                };
                turnover.note(end.clone());
                if let Some(gone) = agents.vacate(&change, end) {
                    framework.note_end(&gone, &change.supply.total(), *now);
                }
                let owner = agents.get(&change.agent).and_then(|agent| agent.earmarked_for());
                progressing.extend(owner.map(|owner| (owner, change.agent)));
            } else {
                let losses = framework.losses.note_start(&change.process);
                let age =
                    change.running_since.and_then(|since| Duration::try_from_secs_f64(time - since).ok());
                let since = age.and_then(|age| now.checked_sub(age)).unwrap_or(*now);
                agents.occupy(
                    &change,
                    Occupant { owner: self.key, process: change.process.clone(), since, losses },
                );
            }
        }
        effects.extend(
            framework.mark_identity().into_iter().chain(framework.mark_demand(last_tick)).map(Effect::Marked),
        );
        let mut records = framework.ledger.take_records();
        records.extend(framework.penalty.take_record());
        if knows_time && framework.sync.was_served() {
            let has_tasks = !framework.ledger.usage().get(&Name::Tasks).is_zero();
            framework.job.date(has_tasks, last_arrival, time, *now);
            records.extend(framework.job.take_record(time, *now));
        }
        effects.extend(records.into_iter().map(|record| Effect::Persist(framework.id.clone(), record)));
        if let Some(session) = framework.session()
            && framework.calls.take_has_new_call()
        {
            effects.push_back(Effect::CallReady(session));
        }
        for (owner, agent) in progressing {
            self.note_progress(owner, &agent);
        }
    }
}

// Nothing is derived from these parts, so changing them costs no catching up.
impl Edit<'_> {
    pub(crate) fn agent_notes_mut(&mut self) -> &mut AgentNotes {
        &mut self.state.frameworks[self.key].agent_notes
    }

    pub(crate) fn attendance_mut(&mut self) -> &mut Attendance {
        &mut self.state.frameworks[self.key].attendance
    }

    pub(crate) fn meter_mut(&mut self) -> &mut Meter {
        &mut self.state.frameworks[self.key].meter
    }

    /// What the recording is to hear of it goes out with the next change of another part.
    pub(crate) fn marked_mut(&mut self) -> &mut Marked {
        &mut self.state.frameworks[self.key].marked
    }

    pub(crate) fn in_flight_mut(&mut self) -> &mut Option<InFlightCall> {
        &mut self.state.frameworks[self.key].in_flight
    }

    /// Takes the next call that the gate owes the master in the framework's name.
    pub(crate) fn start_own_call(&mut self) -> Option<GateCall> {
        let framework = &mut self.state.frameworks[self.key];
        let (call, declined) = framework.calls.take_next(&framework.info.roles)?;
        framework.in_flight = Some(InFlightCall::Own { declined });
        Some(call)
    }

    pub(super) fn expect_snapshot(&mut self) {
        let framework = &mut self.state.frameworks[self.key];
        framework.ledger.expect_snapshot();
        framework.meter.expect_snapshot(self.state.now);
    }

    pub(super) fn forget_snapshot(&mut self) {
        self.state.frameworks[self.key].ledger.forget_snapshot();
    }
}

impl Drop for Edit<'_> {
    fn drop(&mut self) {
        if self.needs_catching_up && !std::thread::panicking() {
            self.catch_up();
        }
        if self.is_outermost {
            self.state.under_edit.pop();
        }
    }
}

impl Deref for Edit<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
    }
}

impl DerefMut for Edit<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.state
    }
}
