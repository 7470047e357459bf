//! "When will my job start?" Who is ahead of a framework, and a time wherever there are grounds for one.

use std::time::Duration;

use super::obstacle::{Ceiling, Obstacle};
use super::words::{ahead_in_line, is_under, seconds, title};
use crate::engine::jobs::countdowns;
use crate::engine::reason::Reason;
use crate::engine::state::{Framework, Member, NodeKey, State};
use crate::model::{Departure, Name, Scalar};
use crate::policy::GroupSettings;
use crate::policy::units::show_time;

const MOST_NAMED: usize = 3;
/// Fewer ends than this in a minute are no rate to go by.
const LEAST_ENDS: f64 = 6.0;
const NO_GROUNDS: &str = "The gate has no grounds to say when it will get more.";

pub(super) fn describe(state: &State, framework: Member<'_>, binding: Option<&Obstacle>) -> Vec<String> {
    let wait = Wait { state, framework };
    match binding {
        Some(Obstacle::Queued) => wait.for_a_place(),
        Some(Obstacle::Reached(ceiling)) if ceiling.reason != Reason::MaxOffer => wait.under_limit(ceiling),
        Some(Obstacle::Yielding(_) | Obstacle::Fragmented(_) | Obstacle::ClusterFull) => {
            Vec::from_iter(wait.place_in_group())
        }
        _ => Vec::new(),
    }
}

/// Those of its own group that run or want something, and get all that they want before it does.
pub(super) fn ahead_in_group<'a>(state: &'a State, framework: Member<'a>) -> Vec<Member<'a>> {
    let own = state.precedence(framework);
    let peers = state.members().filter(|other| other.is_enforced() && other.group() == framework.group());
    let active = peers.filter(|other| other.is_claiming() || !other.usage().is_zero());
    let mut ahead = Vec::from_iter(active.filter(|other| state.precedence(*other) < own));
    ahead.sort_by_key(|other| state.precedence(*other));
    ahead
}

struct Wait<'a> {
    state: &'a State,
    framework: Member<'a>,
}

impl Wait<'_> {
    fn for_a_place(&self) -> Vec<String> {
        let Self { state, framework } = *self;
        let Some(full) = state.groups().full_ceiling(framework.first_member().node()) else {
            return Vec::new();
        };
        let node = state.groups().node(full);
        let most = node.max_frameworks.unwrap_or_default();
        let ahead = ahead_in_line(state, &framework, full);
        let running = Vec::from_iter(self.others_under(full).filter(|other| other.standing.is_admitted()));
        let mut sentences = Vec::new();
        if !running.is_empty() {
            sentences.push(format!("It waits for a place of {}.", names(&running, "or")));
        }
        if !ahead.is_empty() {
            sentences.push(format!("In line it comes after {}.", names(&ahead, "and")));
        }
        let mut ends = Vec::from_iter(running.iter().filter_map(|other| self.time_left(other)));
        ends.sort();
        let must_leave = ahead.len() + running.len().saturating_sub(most);
        let by_run_time = ends.get(must_leave).map(|left| {
            format!("By the max_run_time of those that run, it has a place in {} at the latest, unless another moves ahead.", seconds(*left))
        });
        let by_override = self.by_override(full, |settings| settings.max_frameworks > most + ahead.len());
        sentences.extend(grounds([by_run_time, by_override]));
        sentences
    }

    fn under_limit(&self, Ceiling { node: key, resource, .. }: &Ceiling) -> Vec<String> {
        let Self { state, framework } = *self;
        let node = state.groups().node(*key);
        let mut sentences = Vec::new();
        if node.is_group() {
            sentences.extend(self.place_in_group());
        }
        let need = framework.need().map_or(Scalar::ONE, |need| need.get(resource));
        let lacking = node.load.used.get(resource) + need - node.limits.get(resource);
        let by_override = self.by_override(*key, |settings| {
            settings
                .limits
                .resolve(state.groups().total())
                .bound(resource)
                .is_none_or(|limit| limit > node.limits.get(resource))
        });
        let by_run_time = self.by_run_times(*key, resource, lacking);
        sentences.extend(grounds([self.by_rate(*key, resource, lacking), by_run_time, by_override]));
        sentences
    }

    fn place_in_group(&self) -> Option<String> {
        let ahead =
            Vec::from_iter(ahead_in_group(self.state, self.framework).into_iter().map(Member::framework));
        if ahead.is_empty() {
            return None;
        }
        let place = ahead.len() + 1;
        Some(format!(
            "By priority and order it is number {place} in its group, so it gets only what is left after {}.",
            names(&ahead, "and")
        ))
    }

    /// When so many others will have been ended that `lacking` is free.
    fn by_run_times(&self, key: NodeKey, resource: &Name, mut lacking: Scalar) -> Option<String> {
        let holders = self.others_under(key).filter(|other| !other.ledger.usage().get(resource).is_zero());
        let mut ends = Vec::from_iter(holders.filter_map(|other| Some((self.time_left(other)?, other))));
        ends.sort_by_key(|(left, _)| *left);
        for (left, other) in ends {
            lacking = lacking - other.ledger.usage().get(resource);
            if lacking.is_zero() {
                return Some(format!(
                    "The max_run_time of {} frees room under that limit in {}.",
                    title(other),
                    seconds(left)
                ));
            }
        }
        None
    }

    fn by_rate(&self, key: NodeKey, resource: &Name, lacking: Scalar) -> Option<String> {
        let minute = Duration::from_secs(60);
        let mut ends = 0.0;
        let mut freed = 0.0;
        for other in self.state.frameworks().filter(|other| is_under(self.state, other, key)) {
            let usage = other.ledger.usage();
            let own_ends = other.demand.ends_within(minute, self.state.now());
            ends += own_ends;
            freed += own_ends * usage.get(resource).to_f64() / usage.get(&Name::Tasks).to_f64().max(1.0);
        }
        if ends < LEAST_ENDS || freed <= 0.0 {
            return None;
        }
        let wait =
            Duration::try_from_secs_f64((minute.as_secs_f64() * lacking.to_f64() / freed).max(1.0)).ok()?;
        Some(format!(
            "At the rate at which tasks under that limit end, room for its task is freed about every {}.",
            seconds(wait)
        ))
    }

    fn by_override(&self, key: NodeKey, is_more: impl Fn(&GroupSettings) -> bool) -> Option<String> {
        let node = self.state.groups().node(key);
        if !node.is_group() || node.user.is_some() {
            return None;
        }
        let policy = self.state.policy();
        let start = policy.next_raise(&node.group, self.state.time(), is_more)?;
        Some(format!("An override raises that limit on {}.", show_time(start, &policy.sharing.time_zone)))
    }

    fn others_under(&self, key: NodeKey) -> impl Iterator<Item = &Framework> {
        self.state
            .frameworks()
            .filter(move |other| other.key != self.framework.key && is_under(self.state, other, key))
    }

    fn time_left(&self, framework: &Framework) -> Option<Duration> {
        let mut countdowns = countdowns(framework, self.state.now()).into_iter();
        Some(countdowns.find(|countdown| countdown.key == Departure::MaxRunTime)?.left())
    }
}

fn grounds<const N: usize>(each: [Option<String>; N]) -> Vec<String> {
    let found = Vec::from_iter(each.into_iter().flatten());
    if found.is_empty() { vec![NO_GROUNDS.into()] } else { found }
}

fn names(frameworks: &[&Framework], conjunction: &str) -> String {
    let mut names = Vec::from_iter(frameworks.iter().take(MOST_NAMED).map(|framework| title(framework)));
    if frameworks.len() > MOST_NAMED {
        names.push(format!("{} more", frameworks.len() - MOST_NAMED));
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
