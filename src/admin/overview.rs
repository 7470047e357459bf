//! All frameworks and groups at about one moment. The engine is read in small parts, so that no call waits long.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::amounts::amounts;
use super::group_row;
use crate::api;
use crate::clock::unix_time;
use crate::engine::shares::measure;
use crate::engine::{FrameworkStatus, GroupStatus, Reason};
use crate::gate::Gate;
use crate::gate::observe::Pending;
use crate::model::{FrameworkId, Quantities};
use crate::policy::units::NEVER;
use crate::policy::{GroupPath, Policy};

pub(super) const SUBSCRIBING: &str = "subscribing";

pub(super) struct Overview {
    pub policy: Arc<Policy>,
    pub total: Quantities,
    pub running: Quantities,
    pub offered: Quantities,
    /// In order of id, and each one's fair share.
    pub statuses: Vec<FrameworkStatus>,
    pub fair_shares: Vec<f64>,
    /// Parents come first.
    pub groups: Vec<GroupSum>,
    /// Attempts to subscribe by frameworks that the engine does not know.
    pub newcomers: Vec<Pending>,
    /// The others.
    pub returning: BTreeMap<FrameworkId, Pending>,
}

pub(super) struct GroupSum {
    pub settings: GroupStatus,
    pub used: Quantities,
    pub offered: Quantities,
    pub row: api::Group,
}

impl Overview {
    pub(super) fn of(gate: &Gate) -> Self {
        let pending = gate.observers().registrations.pending();
        let (policy, (total, running)) = gate.inspect(|engine| (engine.policy(), engine.totals()));
        let mut statuses: Vec<FrameworkStatus> = Vec::new();
        loop {
            let more = gate.inspect(|engine| engine.frameworks(statuses.last().map(|last| &last.id)));
            if more.is_empty() {
                break;
            }
            statuses.extend(more);
        }
        let offered = statuses.iter().fold(Quantities::default(), |sum, status| sum + &status.offered);
        let mut overview = Self {
            policy,
            total,
            running,
            offered,
            statuses,
            fair_shares: Vec::new(),
            groups: Vec::new(),
            newcomers: Vec::new(),
            returning: BTreeMap::new(),
        };
        for attempt in pending {
            match attempt
                .info
                .id
                .as_ref()
                .and_then(|id| overview.index_of(id))
                .map(|index| &mut overview.statuses[index])
            {
                Some(status) if status.is_connected => {}
                Some(status) => {
                    status.reason = SUBSCRIBING;
                    overview.returning.insert(status.id.clone(), attempt);
                }
                None => overview.newcomers.push(attempt),
            }
        }
        overview.sum_groups(gate);
        overview.work_out_fair_shares(gate);
        overview
    }

    pub(super) fn index_of(&self, id: &FrameworkId) -> Option<usize> {
        self.statuses.binary_search_by(|status| status.id.cmp(id)).ok()
    }

    pub(super) fn name_of(&self, id: &FrameworkId) -> String {
        self.index_of(id).map(|index| self.statuses[index].info.name.clone()).unwrap_or_default()
    }

    pub(super) fn share(&self, amounts: &Quantities) -> f64 {
        measure::dominant(amounts, &self.total)
    }

    pub(super) fn cap(&self, limits: &Quantities, used: &Quantities) -> Option<f64> {
        measure::cap(limits, used, &self.total)
    }

    /// How many frameworks there are for each reason.
    pub(super) fn reasons(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for reason in
            self.statuses.iter().map(|status| status.reason).chain(self.newcomers.iter().map(|_| SUBSCRIBING))
        {
            *counts.entry(reason.into()).or_default() += 1;
        }
        counts
    }

    pub(super) fn row(&self, index: usize) -> api::Framework {
        let status = &self.statuses[index];
        api::Framework {
            id: status.id.text(),
            name: status.info.name.clone(),
            distinction: None,
            user: status.info.user.clone(),
            principal: status.info.principal.clone(),
            roles: status.info.roles.iter().map(|role| role.text()).collect(),
            group: Some(status.group.text()).filter(|group| !group.is_empty()),
            mode: status.mode.to_string(),
            reason: status.reason.into(),
            used: amounts(&status.used),
            offered: amounts(&status.offered),
            limits: amounts(&status.limits),
            user_limits: amounts(&status.user_limits),
            measured: None,
            weight: status.weight,
            effective_weight: status.effective_weight,
            finished: None,
            share: self.share(&status.used),
            fair_share: self.fair_shares[index],
            priority: status.priority,
            run_seconds: status.run_time.map(|time| time.as_secs_f64()),
            idle_seconds: status.idle.map(|time| time.as_secs_f64()),
            ends_in_seconds: status.ends_in.map(|time| time.as_secs_f64()),
            strikes: status.strikes,
            paused: status.paused_for.is_some(),
            paused_until: status
                .paused_for
                .filter(|left| *left < NEVER / 2)
                .map(|left| unix_time() + left.as_secs_f64()),
            due: amounts(&status.due),
            preempted: status.preempted,
            offers: status.offers,
            oldest_offer_seconds: status.oldest_offer.map(|age| age.as_secs_f64()),
            waiting_seconds: status.waiting.map(|time| time.as_secs_f64()),
        }
    }

    fn sum_groups(&mut self, gate: &Gate) {
        let paths: BTreeSet<&GroupPath> = self
            .policy
            .named_groups()
            .chain(self.statuses.iter().flat_map(|status| &status.parts).map(|part| &part.group))
            .collect();
        let paths: BTreeSet<GroupPath> = paths.into_iter().flat_map(GroupPath::lineage).collect();
        let sums = paths.into_iter().map(|path| {
            let (used, offered, row) = Default::default();
            (
                path.clone(),
                GroupSum { settings: gate.inspect(|engine| engine.group(path)), used, offered, row },
            )
        });
        let mut groups: BTreeMap<GroupPath, GroupSum> = sums.collect();
        for status in &self.statuses {
            let mut paths = BTreeSet::new();
            for part in &status.parts {
                for path in part.group.lineage() {
                    let Some(group) = groups.get_mut(&path) else { continue };
                    group.used += &part.used;
                    group.offered += &part.offered;
                    paths.insert(path);
                }
            }
            for path in paths {
                let Some(group) = groups.get_mut(&path) else { continue };
                group.row.frameworks += 1;
                group.row.queued += usize::from(status.reason == Reason::Queued.as_str());
            }
        }
        for GroupSum { settings, used, offered, row } in groups.values_mut() {
            *row = api::Group {
                frameworks: row.frameworks,
                queued: row.queued,
                share: self.share(used),
                used: amounts(used),
                offered: amounts(offered),
                ..group_row::idle(settings)
            };
        }
        self.groups = groups.into_values().collect();
    }

    fn work_out_fair_shares(&mut self, gate: &Gate) {
        let due = gate.inspect(|engine| engine.fair_shares()).finish();
        let share =
            |amounts: Option<&Quantities>| amounts.map_or(0.0, |due| measure::dominant(due, &self.total));
        self.fair_shares = self.statuses.iter().map(|status| share(due.frameworks.get(&status.id))).collect();
        for group in &mut self.groups {
            group.row.fair_share = share(due.groups.get(&group.settings.path));
        }
    }
}

pub(super) fn newcomer_id(attempt: &Pending) -> String {
    attempt.info.id.as_ref().map_or_else(|| format!("pending-{}", attempt.number), FrameworkId::text)
}

pub(super) fn newcomer_row(attempt: &Pending) -> api::Framework {
    api::Framework {
        id: newcomer_id(attempt),
        name: attempt.info.name.clone(),
        user: attempt.info.user.clone(),
        reason: SUBSCRIBING.into(),
        waiting_seconds: Some(attempt.timeline.started.elapsed().as_secs_f64()),
        ..api::Framework::default()
    }
}
