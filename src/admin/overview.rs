//! All frameworks and groups at about one moment. The engine is read in small parts, so that no call waits long.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Insight;
use super::distinction::distinguish;
use super::fair_share::{Claimant, divide};
use crate::api::{self, Amounts};
use crate::engine::{GroupStanding, Reason, Standing};
use crate::gate::Pending;
use crate::model::{FrameworkId, Name, Quantities};
use crate::policy::{GroupPath, Policy};

pub(super) const SUBSCRIBING: &str = "subscribing";

pub(super) struct Overview {
    pub policy: Arc<Policy>,
    pub total: Quantities,
    pub running: Quantities,
    pub offered: Quantities,
    /// In order of id, and each one's fair share.
    pub standings: Vec<Standing>,
    pub fair_shares: Vec<f64>,
    /// Parents come first.
    pub groups: Vec<GroupSum>,
    /// Attempts to subscribe by frameworks that have no standing.
    pub newcomers: Vec<Pending>,
    /// The others.
    pub returning: BTreeMap<FrameworkId, Pending>,
}

pub(super) struct GroupSum {
    pub settings: GroupStanding,
    pub used: Quantities,
    pub offered: Quantities,
    pub row: api::Group,
}

impl Insight {
    pub(super) fn overview(&self) -> Overview {
        let pending = self.gate.arrivals.pending();
        let (policy, (total, running)) = self.gate.read(|engine| (engine.policy(), engine.totals()));
        let mut standings: Vec<Standing> = Vec::new();
        loop {
            let more = self.gate.read(|engine| engine.standings(standings.last().map(|last| &last.id)));
            if more.is_empty() {
                break;
            }
            standings.extend(more);
        }
        let offered = standings.iter().fold(Quantities::default(), |sum, standing| sum + &standing.offered);
        let (fair_shares, groups, newcomers, returning) = Default::default();
        let mut overview = Overview {
            policy,
            total,
            running,
            offered,
            standings,
            fair_shares,
            groups,
            newcomers,
            returning,
        };
        for attempt in pending {
            match attempt
                .info
                .id
                .as_ref()
                .and_then(|id| overview.index_of(id))
                .map(|index| &mut overview.standings[index])
            {
                Some(standing) if standing.is_connected => {}
                Some(standing) => {
                    standing.reason = SUBSCRIBING;
                    overview.returning.insert(standing.id.clone(), attempt);
                }
                None => overview.newcomers.push(attempt),
            }
        }
        overview.sum_groups();
        overview.work_out_fair_shares();
        overview
    }

    /// The rows of the frameworks with the names that `is_wanted` picks, in order of name.
    pub(super) fn rows(&self, overview: &Overview, is_wanted: impl Fn(&str) -> bool) -> Vec<api::Framework> {
        self.find_links(overview);
        let (measured, mut namesakes) = (self.gate.monitor.totals(), BTreeMap::<&str, Vec<usize>>::new());
        for (index, standing) in
            overview.standings.iter().enumerate().filter(|(_, s)| is_wanted(&s.info.name))
        {
            namesakes.entry(&standing.info.name).or_default().push(index);
        }
        let mut rows = Vec::new();
        for indexes in namesakes.values() {
            let traits = indexes
                .iter()
                .filter(|_| indexes.len() > 1)
                .map(|index| self.traits(&overview.standings[*index]));
            let mut distinctions = distinguish(&Vec::from_iter(traits)).into_iter();
            rows.extend(indexes.iter().map(|index| api::Framework {
                distinction: distinctions.next().flatten(),
                measured: measured.get(&overview.standings[*index].id).copied(),
                ..overview.row(*index)
            }));
        }
        rows.extend(
            overview.newcomers.iter().filter(|attempt| is_wanted(&attempt.info.name)).map(newcomer_row),
        );
        rows
    }
}

impl Overview {
    pub(super) fn index_of(&self, id: &FrameworkId) -> Option<usize> {
        self.standings.binary_search_by(|standing| standing.id.cmp(id)).ok()
    }

    pub(super) fn share(&self, amounts: &Quantities) -> f64 {
        amounts.dominant_fraction(&self.total)
    }

    /// The share at which the first of `limits` is reached, if use grows in its present proportions.
    pub(super) fn cap(&self, limits: &Quantities, used: &Quantities) -> Option<f64> {
        let caps = limits.iter().filter_map(|(name, most)| match used.get(name) {
            some if !some.is_zero() => Some(self.share(used) * most.fraction_of(some)),
            _ if used.is_zero() && matches!(name, Name::Cpus | Name::Mem) => {
                Some(most.fraction_of(self.total.get(name)))
            }
            _ => None,
        });
        caps.reduce(f64::min).map(|cap| cap.min(1.0))
    }

    /// How many frameworks there are for each reason.
    pub(super) fn reasons(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for reason in self
            .standings
            .iter()
            .map(|standing| standing.reason)
            .chain(self.newcomers.iter().map(|_| SUBSCRIBING))
        {
            *counts.entry(reason.into()).or_default() += 1;
        }
        counts
    }

    fn row(&self, index: usize) -> api::Framework {
        let standing = &self.standings[index];
        api::Framework {
            id: standing.id.text(),
            name: standing.info.name.clone(),
            distinction: None,
            user: standing.info.user.clone(),
            principal: standing.info.principal.clone(),
            roles: standing.info.roles.iter().map(|role| role.text()).collect(),
            group: Some(standing.group.text()).filter(|group| !group.is_empty()),
            mode: standing.mode.to_string(),
            reason: standing.reason.into(),
            used: amounts(&standing.used),
            offered: amounts(&standing.offered),
            limits: amounts(&standing.limits),
            measured: None,
            weight: standing.weight,
            share: self.share(&standing.used),
            fair_share: self.fair_shares[index],
            strikes: standing.strikes,
            offers: standing.offers,
            oldest_offer_seconds: standing.oldest_offer.map(|age| age.as_secs_f64()),
            waiting_seconds: standing.waiting.map(|time| time.as_secs_f64()),
        }
    }

    fn sum_groups(&mut self) {
        let declared =
            self.policy.groups.iter().filter(|rule| rule.name.is_exact()).map(|rule| &rule.name.path);
        let paths: BTreeSet<&GroupPath> =
            declared.chain(self.standings.iter().map(|standing| &standing.group)).collect();
        let paths: BTreeSet<GroupPath> = paths.into_iter().flat_map(GroupPath::lineage).collect();
        let sums = paths.into_iter().map(|path| {
            let (used, offered, row) = Default::default();
            (
                path.clone(),
                GroupSum {
                    settings: GroupStanding::new(path, &self.policy, &self.total),
                    used,
                    offered,
                    row,
                },
            )
        });
        let mut groups: BTreeMap<GroupPath, GroupSum> = sums.collect();
        for standing in &self.standings {
            for path in standing.group.lineage() {
                let Some(group) = groups.get_mut(&path) else { continue };
                group.used += &standing.used;
                group.offered += &standing.offered;
                group.row.frameworks += 1;
                group.row.queued += usize::from(standing.reason == Reason::Queued.as_str());
            }
        }
        for GroupSum { settings, used, offered, row } in groups.values_mut() {
            (row.name, row.weight, row.share) = (settings.path.text(), settings.weight, self.share(used));
            (row.used, row.offered) = (amounts(used), amounts(offered));
            (row.limits, row.guarantees) = (amounts(&settings.limits), amounts(&settings.guarantees));
        }
        self.groups = groups.into_values().collect();
    }

    fn work_out_fair_shares(&mut self) {
        let place =
            |path: &GroupPath| self.groups.binary_search_by(|group| group.settings.path.cmp(path)).ok();
        let groups = self.groups.iter().map(|GroupSum { settings, used, .. }| Claimant {
            parent: settings.path.parent().as_ref().and_then(place),
            weight: settings.weight,
            guarantee: self.share(&settings.guarantees),
            cap: self.cap(&settings.limits, used).unwrap_or(f64::INFINITY),
            demand: 0.0,
        });
        let frameworks = self.standings.iter().map(|standing| Claimant {
            parent: place(&standing.group),
            weight: standing.weight,
            guarantee: 0.0,
            cap: self.cap(&standing.limits, &standing.used).unwrap_or(1.0),
            demand: match (standing.is_enforced, standing.wants_more) {
                (false, _) => 0.0,
                (true, false) => self.share(&standing.used),
                (true, true) => 1.0,
            },
        });
        let held = |is_enforced| {
            let side = self.standings.iter().filter(|standing| standing.is_enforced == is_enforced);
            side.map(|standing| self.share(&standing.used)).sum::<f64>()
        };
        // Shares of different resources can add up to more than the whole.
        let mut shares = divide(groups.chain(frameworks).collect(), (1.0 - held(false)).max(held(true)));
        self.fair_shares = shares.split_off(self.groups.len());
        self.groups.iter_mut().zip(shares).for_each(|(group, share)| group.row.fair_share = share);
    }
}

pub(super) fn newcomer_id(attempt: &Pending) -> String {
    attempt.info.id.as_ref().map_or_else(|| format!("pending-{}", attempt.number), FrameworkId::text)
}

fn newcomer_row(attempt: &Pending) -> api::Framework {
    api::Framework {
        id: newcomer_id(attempt),
        name: attempt.info.name.clone(),
        user: attempt.info.user.clone(),
        reason: SUBSCRIBING.into(),
        waiting_seconds: Some(attempt.timeline.started.elapsed().as_secs_f64()),
        ..api::Framework::default()
    }
}

pub(super) fn amounts(quantities: &Quantities) -> Amounts {
    quantities.iter().map(|(name, amount)| (name.as_str().into(), amount.to_f64())).collect()
}
