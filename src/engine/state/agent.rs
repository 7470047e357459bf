//! One agent, and what is believed to be free on it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::tuning::{TURN_DEBT, TURN_INTEREST};
use crate::model::{AgentProfile, Host, Name, Process, Quantities, Role, Supply};
use crate::policy::{GroupPath, Policy};

/// The framework that an agent's idle resources should go to, and that the gate revives for them.
pub(in crate::engine) struct PendingRevive {
    pub key: FrameworkKey,
    pub role: Role,
    /// When that was decided. `None` once the master has offered the agent to anyone.
    pub since: Option<Instant>,
}

/// What has happened on an agent since it was last steered.
#[derive(Clone, Copy, Default)]
pub(in crate::engine) struct Change {
    /// A task has ended.
    pub has_churned: bool,
    /// An offer has gone back to the master.
    pub was_returned: bool,
}

/// A task or an executor on an agent. Its owner's ledger has the rest.
pub(in crate::engine) struct Occupant {
    pub owner: FrameworkKey,
    pub process: Process,
    /// When the gate first knew of it.
    pub since: Instant,
    /// How often its work has been lost to preemption.
    pub losses: u8,
}

#[derive(Default)]
pub(in crate::engine) struct Agent {
    pub host: Host,
    /// `None` until a snapshot lists it.
    pub profile: Option<Arc<AgentProfile>>,
    pub address: Option<SocketAddr>,
    /// Whether it is in another region than the master.
    pub is_remote: bool,
    /// What frameworks outside each of these groups must leave free there.
    pub kept_free: Vec<(GroupPath, Quantities)>,
    /// The framework whose launch in hand waits for it. Only a comeback is shown its offers meanwhile.
    pub(super) promised_to: Option<FrameworkKey>,
    /// By when they started.
    pub(super) occupants: BTreeMap<Tick, Occupant>,
    /// The groups that an `[[agents]]` rule keeps it for.
    pub keepers: Option<Vec<GroupPath>>,
    /// The framework that its freed resources are being gathered for.
    pub(super) earmarked_for: Option<FrameworkKey>,
    pub pending_revive: Option<PendingRevive>,
    /// Until when it pays off the time that it spent on turns.
    turn_debt: Option<Instant>,
    pub change: Change,
    /// When a task or an executor last left it.
    pub last_vacated: Option<Instant>,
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
    pub(in crate::engine) fn earmarked_for(&self) -> Option<FrameworkKey> {
        self.earmarked_for
    }

    pub(in crate::engine) fn is_earmarked_against(&self, key: FrameworkKey) -> bool {
        self.promised_to.is_some() || self.earmarked_for.is_some_and(|owner| owner != key)
    }

    pub(in crate::engine) fn promised_to(&self) -> Option<FrameworkKey> {
        self.promised_to
    }

    pub(in crate::engine) fn occupants(&self) -> &BTreeMap<Tick, Occupant> {
        &self.occupants
    }

    /// What a member of `group` must leave free there.
    pub(in crate::engine) fn kept_from(&self, group: &GroupPath) -> Quantities {
        self.kept_for(|keeper| !group.is_within(keeper))
    }

    pub(in crate::engine) fn kept_for(&self, is_counted: impl Fn(&GroupPath) -> bool) -> Quantities {
        let counted = self.kept_free.iter().filter(|(keeper, _)| is_counted(keeper));
        counted.fold(Quantities::default(), |sum, (_, amounts)| sum + amounts)
    }

    /// Who is to get what is free there next.
    pub(in crate::engine) fn next_taker(&self) -> Option<FrameworkKey> {
        self.promised_to.or(self.earmarked_for).or(self.reviving())
    }

    pub(in crate::engine) fn reviving(&self) -> Option<FrameworkKey> {
        self.pending_revive.as_ref().map(|revive| revive.key)
    }

    pub(in crate::engine) fn capacity(&self) -> &Supply {
        &self.total
    }

    /// What no task uses, though it may be on offer.
    pub(in crate::engine) fn unused(&self) -> Supply {
        let mut unused = self.total.clone();
        unused -= &self.used;
        unused
    }

    /// What the master could offer now.
    pub(in crate::engine) fn idle(&self) -> Supply {
        let mut idle = self.unused();
        idle -= &self.offered;
        idle
    }

    /// Whether it can spare the time for a turn while a framework with demand waits.
    pub(in crate::engine) fn affords_turn(&self, now: Instant) -> bool {
        self.turn_debt.is_none_or(|until| until <= now + TURN_DEBT.shortest)
    }

    pub(in crate::engine) fn lend_for_turn(&mut self, took: Duration, now: Instant) {
        let owed = self.turn_debt.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        self.turn_debt = Some(now + (owed + took * TURN_INTEREST).min(TURN_DEBT.longest));
    }

    pub(in crate::engine) fn is_active(&self) -> bool {
        self.is_active
    }

    pub(in crate::engine) fn has_gpus(&self) -> bool {
        !self.total.total().get(&Name::Gpus).is_zero()
    }

    pub(in crate::engine) fn admits(&self, group: &GroupPath) -> bool {
        self.keepers.as_ref().is_none_or(|keepers| keepers.iter().any(|keeper| group.is_within(keeper)))
    }

    pub(super) fn describe(&mut self, host: &Host, policy: &Policy) {
        self.host = host.clone();
        self.keepers = policy.agent_rule(host).map(|rule| rule.only.clone());
    }
}
