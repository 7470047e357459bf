//! Who stops listening, so that the master offers an agent to someone else.

use std::time::{Duration, Instant};

use super::Steering;
use super::attendance::Service;
use super::runs::Runs;
use crate::engine::calls::pending::KeptOut;
use crate::engine::demand::Wants;
use crate::engine::ids::FrameworkKey;
use crate::engine::shares::{Grant, Plan, measure};
use crate::engine::state::{Edit, Framework, List, Meant, Member, MemberId, State};
use crate::engine::tuning::RUN_GAP;
use crate::model::{AgentId, Role};
use crate::util::backoff::TimeRange;

/// After this long even frameworks that are about to launch make way for a look.
const LONG_WAIT: Duration = Duration::from_secs(10);
/// How long a framework loses its claim on an agent that the master will not offer it.
const BAR: TimeRange = TimeRange::new(Duration::from_secs(1), Duration::from_secs(120));
/// From this time between a REVIVE and its offers, nobody is suppressed.
const SLOW_MASTER: Duration = Duration::from_secs(3);

/// Who waits for room that is meant for them.
#[derive(Default)]
struct Pressure {
    /// Of those that surely want more, one and the first that is not its equal.
    claimants: Vec<MemberId>,
    /// The largest share of one that is passed over. The master prefers all that have less.
    highest_passed_over: Option<f64>,
    /// The same, of those that surely want more or have waited for long.
    highest_pressing: Option<f64>,
    /// Whether room is short, and one has wanted more for several runs. New demand is often for just one task.
    has_steady_claimant: bool,
}

/// Suppresses those that are in the way of the plan, and returns those that the master has passed over.
pub(super) fn follow(state: &mut State, plan: &Plan, runs: &Runs) -> Vec<FrameworkKey> {
    review_meant_room(state, plan, runs);
    let now = state.now();
    let mut passed_over = Vec::new();
    let mut pressure = Pressure::default();
    let mut others = Vec::new();
    for key in state.listed_keys(List::Eligible) {
        let is_granted = |member: &Member<'_>| plan.grants.contains_key(&member.id());
        let is_waiting = state[key].members().any(|member| is_granted(&member) && !member.is_kept_out());
        let outcome = state.edit(key).attendance_mut().end_round(is_waiting, now);
        let framework = &state[key];
        if framework.attendance.waiting_since().is_some_and(|since| is_passed_over(state, since, runs)) {
            pressure.note_passed_over(state, framework);
            passed_over.push(key);
        }
        for member in framework.members() {
            match plan.grants.get(&member.id()) {
                Some(Grant::Share) => pressure.note_claimant(state, member),
                None if !member.is_kept_out() => others.push((member.id(), outcome)),
                _ => {}
            }
        }
    }
    pressure.has_steady_claimant &= plan.targets.is_room_short;
    for (id, outcome) in others {
        let Some(member) = state.member(id).filter(|member| pressure.is_against(state, *member, outcome))
        else {
            continue;
        };
        for role in Vec::from_iter(member.open_roles().cloned()) {
            suppress(&mut state.edit(id.key), &role, KeptOut::InTheWay, runs);
        }
    }
    passed_over
}

/// The master keeps offering what was freed for `key` to others, so those that it prefers stop listening.
pub(crate) fn clear_the_way(state: &mut State, steering: &Steering, key: FrameworkKey) {
    let own = masters_share(state, &state[key]);
    let preferred = state.listed(List::Eligible).filter(|other| masters_share(state, other) <= own);
    for other in Vec::from_iter(preferred.map(|other| other.key)) {
        suppress_all_roles(&mut state.edit(other), KeptOut::Yielding, &steering.runs);
    }
}

/// The framework loses its claim on the agent, for ever longer.
pub(super) fn bar(state: &mut Edit<'_>, id: &AgentId, role: &Role) {
    let now = state.now();
    state.framework_mut().agent_notes.entry(id, role, now).bar.extend(BAR, now);
}

/// Room that the master has offered to nobody for two runs is out of reach of the one that it was meant for.
fn review_meant_room(state: &mut State, plan: &Plan, runs: &Runs) {
    let now = state.now();
    let patience = 2 * runs.longest_gap(state);
    for (id, taker) in &plan.idle {
        let listening = taker.as_ref().filter(|(key, role)| {
            state.get(*key).is_some_and(|framework| !framework.member_in(role).is_kept_out())
        });
        let Some(agent) = state.agents_mut().get_mut(id) else { continue };
        let earlier = agent.meant.take();
        let Some((key, role)) = listening else { continue };
        let since =
            earlier.filter(|earlier| earlier.key == *key).and_then(|earlier| earlier.since).unwrap_or(now);
        if now < since + patience {
            agent.meant = Some(Meant { key: *key, since: Some(since) });
        } else {
            bar(&mut state.edit(*key), id, role);
        }
    }
}

/// Whether a whole run has gone by since then.
fn is_passed_over(state: &State, since: Instant, runs: &Runs) -> bool {
    let had_run = since + runs.latency() < runs.began() && runs.began() + RUN_GAP <= state.now();
    had_run || since + runs.longest_gap(state) <= state.now()
}

impl Pressure {
    fn claimants<'a>(&self, state: &'a State) -> impl Iterator<Item = Member<'a>> {
        self.claimants.iter().filter_map(|id| state.member(*id))
    }

    fn note_claimant(&mut self, state: &State, framework: Member<'_>) {
        self.has_steady_claimant |= framework.demand.has_been_sure_for(state.patience(), state.now());
        let is_new_kind = self.claimants(state).all(|other| !state.are_equals(other, framework));
        if is_new_kind && self.claimants.len() < 2 {
            self.claimants.push(framework.id());
        }
    }

    fn note_passed_over(&mut self, state: &State, framework: &Framework) {
        let share = masters_share(state, framework);
        let raise = |highest: &mut Option<f64>| *highest = Some(highest.unwrap_or(share).max(share));
        raise(&mut self.highest_passed_over);
        let has_waited_long = framework.demand.next_look().is_some_and(|due| due + LONG_WAIT <= state.now());
        if framework.demand.wants() == Wants::Surely || has_waited_long {
            raise(&mut self.highest_pressing);
        }
    }

    /// For a framework that the plan gives nothing.
    fn is_against(&self, state: &State, framework: Member<'_>, outcome: Service) -> bool {
        // Coming back takes a run or two, which is dear for one that is about to launch.
        let is_churning = framework.is_churning(state.now());
        let passed_over = if is_churning { self.highest_pressing } else { self.highest_passed_over };
        if framework.demand.wants() != Wants::Surely {
            let is_preferred = passed_over.is_some_and(|highest| masters_share(state, &framework) <= highest);
            let is_in_the_way = outcome == Service::Wasted
                || framework.demand.wants() == Wants::No && framework.offers.has_shown();
            return is_preferred || is_in_the_way && (self.has_steady_claimant || passed_over.is_some());
        }
        // Between equals that want more, the master's choice stands.
        let has_unequal_rival = self.claimants(state).any(|other| !state.are_equals(other, framework));
        outcome != Service::NoOffer && has_unequal_rival
    }
}

fn masters_share(state: &State, framework: &Framework) -> f64 {
    measure::dominant(framework.ledger.usage(), state.groups().total())
}

pub(super) fn suppress_all_roles(edit: &mut Edit<'_>, why: KeptOut, runs: &Runs) {
    for role in Vec::from_iter(edit.framework().open_roles().cloned()) {
        suppress(edit, &role, why, runs);
    }
}

/// Leaves alone a role with reservations or volumes, whose owner must always get to see them,
/// one that waits for a launch in hand, and anyone that a slow master could not bring back soon.
pub(super) fn suppress(edit: &mut Edit<'_>, role: &Role, why: KeptOut, runs: &Runs) {
    let is_launching = !edit.framework().trials.launches().is_empty();
    if !edit.agents().has_reservations_of(role) && !is_launching && runs.latency() < SLOW_MASTER {
        let now = edit.now();
        edit.framework_mut().calls.suppress_by_gate(role, why, now);
    }
}
