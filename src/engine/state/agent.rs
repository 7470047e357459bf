//! One agent, and what is believed to be free on it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::turnover::End;
use crate::engine::holds::hold::Holds;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::tuning::TURNOVER_MEMORY;
use crate::model::{AgentProfile, Host, Name, Process, Quantities, Supply, Unavailability};
use crate::policy::{GroupPath, Policy};

/// What keeps some frameworks from an agent, whatever its name and attributes.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Kind {
    /// The groups that an `[[agents]]` rule keeps it for.
    pub keepers: Option<Vec<GroupPath>>,
    pub has_gpus: bool,
    /// Whether it is in another region than the master.
    pub is_remote: bool,
}

impl Kind {
    pub(crate) fn admits(&self, group: &GroupPath) -> bool {
        self.keepers.as_ref().is_none_or(|keepers| keepers.iter().any(|keeper| group.is_within(keeper)))
    }
}

/// The framework that the last round meant an agent's idle room for.
pub(crate) struct Meant {
    pub key: FrameworkKey,
    /// Since when it has been so. `None` once the master has offered the agent to anyone.
    pub since: Option<Instant>,
}

/// A task or an executor on an agent. Its owner's ledger has the rest.
pub(crate) struct Occupant {
    pub owner: FrameworkKey,
    pub process: Process,
    /// When it was launched.
    pub since: Instant,
    /// How often its work has been lost to preemption.
    pub losses: u8,
}

#[derive(Default)]
pub(crate) struct Agent {
    pub host: Host,
    /// `None` until a snapshot lists it.
    pub profile: Option<Arc<AgentProfile>>,
    pub address: Option<SocketAddr>,
    pub unavailability: Option<Unavailability>,
    pub(super) kind: Kind,
    pub holds: Holds,
    /// By when they started.
    pub(super) occupants: BTreeMap<Tick, Occupant>,
    pub meant: Option<Meant>,
    /// Whether its last offer went back unused, and nothing has ended there since.
    pub was_refused: bool,
    pub(super) last_offered: Option<Instant>,
    /// The task or executor that last left it.
    pub last_end: Option<End>,
    /// The smallest of those that have left it lately. The end of a large one does not show that small ones are gone.
    pub smallest_end: Option<End>,
    /// When a snapshot first listed it.
    pub(super) known_since: Option<Instant>,
    /// Whether it has dynamic reservations or volumes.
    pub(super) has_reservations: bool,
    pub(super) is_active: bool,
    /// Whether it is in the indexes of these names, which `Agents` keeps.
    pub(super) is_open: bool,
    pub(super) is_roomy: bool,
    pub(super) is_offerable: bool,
    pub(super) total: Supply,
    pub(super) used: Supply,
    pub(super) offered: Supply,
}

impl Agent {
    pub(crate) fn earmarked_for(&self) -> Option<FrameworkKey> {
        self.holds.for_large_task().map(|(owner, _)| owner)
    }

    pub(crate) fn promised_to(&self) -> Option<FrameworkKey> {
        self.holds.for_launch().map(|(owner, _)| owner)
    }

    pub(crate) fn occupants(&self) -> &BTreeMap<Tick, Occupant> {
        &self.occupants
    }

    /// What a member of `group` must leave free there.
    pub(crate) fn kept_free_from(&self, group: &GroupPath) -> Quantities {
        self.holds.kept_for(|keeper| !group.is_within(keeper))
    }

    /// Who is to get what is free there next.
    pub(crate) fn next_taker(&self) -> Option<FrameworkKey> {
        self.promised_to().or(self.earmarked_for()).or(self.meant_for())
    }

    pub(crate) fn meant_for(&self) -> Option<FrameworkKey> {
        self.meant.as_ref().map(|meant| meant.key)
    }

    pub(crate) fn last_vacated(&self) -> Option<Instant> {
        self.last_end.as_ref().map(|end| end.at)
    }

    pub(super) fn note_end(&mut self, end: End) {
        self.was_refused = false;
        self.last_end = Some(end.clone());
        let is_smaller = |earlier: &End| {
            let [before, now] = [earlier, &end].map(|end| end.supply.total());
            end.at < earlier.at + TURNOVER_MEMORY && now != before && now.contains(&before)
        };
        if !self.smallest_end.as_ref().is_some_and(is_smaller) {
            self.smallest_end = Some(end);
        }
    }

    /// Set while it is in service, and nothing would be lost with it.
    pub(crate) fn empty_since(&self) -> Option<Instant> {
        let is_empty = self.is_active && self.occupants.is_empty() && !self.has_reservations;
        if is_empty { Some(self.known_since?).max(self.last_vacated()) } else { None }
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.kind
    }

    pub(crate) fn capacity(&self) -> &Supply {
        &self.total
    }

    /// What no task uses, though it may be on offer.
    pub(crate) fn unused(&self) -> Supply {
        let mut unused = self.total.clone();
        unused -= &self.used;
        unused
    }

    /// What the master could offer now.
    pub(crate) fn idle(&self) -> Supply {
        let mut idle = self.unused();
        idle -= &self.offered;
        idle
    }

    /// Whether the master has offered it in the last `period`. An older offer may not come back soon.
    pub(crate) fn has_fresh_offer(&self, now: Instant, period: Duration) -> bool {
        self.last_offered.is_some_and(|at| now < at + period)
    }

    pub(crate) fn is_active(&self) -> bool {
        self.is_active
    }

    pub(crate) fn admits(&self, group: &GroupPath) -> bool {
        self.kind.admits(group)
    }

    /// Follows each change of its total, its host or the policy.
    pub(super) fn describe(&mut self, host: &Host, policy: &Policy) {
        self.host = host.clone();
        self.kind.keepers = policy.agent_rule(host).map(|rule| rule.only.clone());
        self.kind.has_gpus = !self.total.total().get(&Name::Gpus).is_zero();
    }
}
