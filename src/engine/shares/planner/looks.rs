//! Who is to see what is free, though the pouring gave it nothing. A framework that is silent may have new work.

use std::cmp::Reverse;
use std::time::Duration;

use super::{Grant, Planner, Site};
use crate::engine::demand::Wants;
use crate::engine::shares::reach::Place;
use crate::engine::state::{Framework, Member, MemberId, State};
use crate::engine::steering::waste::Cause;
use crate::engine::tuning::SAMPLE;
use crate::model::{IndexSet, Quantities};

impl Planner {
    /// The one that has waited longest is last.
    pub(super) fn lookers(&self, state: &State) -> Vec<MemberId> {
        // One that waits for its turn under a limit would not be shown what it drew.
        let rivals = self.plan.targets.rivals.iter();
        let in_line = rivals.filter(|rival| rival.limit.is_some() && rival.task.is_some());
        let in_line = IndexSet::from_iter(in_line.map(|rival| rival.id));
        let claimants =
            self.claimants.values().map(|claimant| &claimant.id).filter(|id| !in_line.contains(*id));
        let others = claimants.chain(&self.bystanders).filter(|id| !self.plan.grants.contains_key(*id));
        let mut lookers = Vec::from_iter(others.filter_map(|id| state.member(*id)).filter(|framework| {
            match framework.demand.wants() {
                Wants::No if framework.offers.has_shown() => self.is_mid_turn(state, *framework),
                Wants::Surely if framework.is_kept_out() => true,
                Wants::Maybe => true,
                _ => is_look_due(state, framework) || self.is_mid_turn(state, *framework),
            }
        }));
        lookers.sort_by_cached_key(|framework| {
            (self.is_mid_turn(state, *framework), Reverse(framework.demand.next_look()))
        });
        lookers.into_iter().map(|framework| framework.id()).collect()
    }

    /// Each takes a site of its own, since the master offers an agent to one framework in a run.
    pub(super) fn grant_look(&mut self, state: &State, id: MemberId) {
        let Some(framework) = state.member(id) else { return };
        let headroom = state.groups().lasting_headroom(framework.node());
        let is_due = is_look_due(state, &framework) || self.is_mid_turn(state, framework);
        if !framework.fits_in(&headroom) {
            return;
        }
        // Once it listens it may get any offer, so it is in the way of all who have been given room.
        let is_in_the_way = self.plan.grants.first().is_some_and(|(_, grant)| *grant == Grant::Share);
        let may_waste = is_due && !(is_in_the_way && state.waste().is_spent(Cause::Looks));
        if !may_waste && !self.might_launch(framework, &headroom) {
            return;
        }
        let open = self.sites.iter().enumerate().filter(|(_, site)| !site.has_look);
        let mut tried = 0;
        let found = open.take(SAMPLE).find_map(|(index, site)| {
            tried += 1;
            let mut places = Place::all(state, framework, &site.agent);
            let place = places.find(|place| self.may_look(*place, site, may_waste))?;
            Some((index, place.role.clone()))
        });
        self.effort += tried;
        let Some((index, role)) = found else { return };
        let site = &mut self.sites[index];
        site.has_look = true;
        site.taker.get_or_insert((id.key, role));
        self.plan.grants.insert(id, Grant::Look);
    }

    /// One that took part in the pouring has only the headroom which that has left, also under the master's quotas.
    fn might_launch(&self, framework: Member<'_>, headroom: &Quantities) -> bool {
        let leaf = self.pouring.vessel_of(framework.node()).filter(|_| framework.is_claiming());
        framework.demand.wants() != Wants::No
            && framework.has_room_in(headroom)
            && leaf.is_none_or(|leaf| framework.has_room_in(&self.pouring.headroom(leaf)))
    }

    /// Whether an idle framework has yet to see an agent that nobody wants, which may be the only one that it can use.
    /// The master offers it a few in each run, so a turn can wait for that only where runs are cheap.
    fn is_mid_turn(&self, state: &State, framework: Member<'_>) -> bool {
        let is_unseen = |place: Place<'_>, site: &Site| {
            let last_answer = framework.agent_notes.get(place.id, place.role).map(|last| last.answer.at());
            last_answer < framework.demand.turn_began() && place.room_for_task(&site.supply).is_some()
        };
        let mut unwanted = self.sites.iter().filter(|site| site.taker.is_none() || site.has_look);
        framework.demand.wants() == Wants::No
            && !framework.is_kept_out()
            && state.agents().offerable() as f64 <= state.tuning().cheap_run
            && unwanted
                .any(|site| Place::all(state, framework, &site.agent).any(|place| is_unseen(place, site)))
    }

    /// Whether it would get some of the site if it did want more.
    fn may_look(&self, place: Place<'_>, site: &Site, may_be_too_small: bool) -> bool {
        let Place { state, framework, .. } = place;
        let sees = |supply| {
            if may_be_too_small { place.room(supply) } else { place.room_for_task(supply) }.is_some()
        };
        let Some(taker) = site.taker.as_ref().and_then(|(key, role)| Some(state.get(*key)?.member_in(role)))
        else {
            return sees(&site.supply);
        };
        if framework.is_restricted() || !sees(&site.supply) {
            return false;
        }
        if framework.is_claiming() && place.claim(&site.supply).is_some() {
            // The pouring has put it behind, which counts only where the policy tells it from another.
            let mut granted = self.plan.grants.iter().filter(|(_, grant)| **grant == Grant::Share);
            return granted
                .all(|(id, _)| state.member(*id).is_none_or(|other| state.are_equals(framework, other)));
        }
        let leaves = self.pouring.vessel_of(framework.node()).zip(self.pouring.vessel_of(taker.node()));
        leaves.is_some_and(|(own, theirs)| self.pouring.precedes(own, theirs, &place.task()))
            || sees(&site.left)
    }
}

/// A look may cost the master a run, so looks are rarer where its own runs are.
fn is_look_due(state: &State, framework: &Framework) -> bool {
    let slowness = state.flags().allocation_interval.saturating_sub(Duration::from_secs(1));
    framework
        .demand
        .next_look()
        .is_some_and(|due| due + slowness.mul_f64(state.tuning().patience) <= state.now())
}
