//! Changes to groups that hold for a time, and the policy that they make of a file.

use std::fmt;
use std::sync::Arc;

use super::Policy;
use super::amounts::{Amount, Amounts};
use super::group::{GroupPath, GroupRule, GroupSettings};
use super::rule::Settings;
use super::schedule::Schedule;
use super::units::show_amount;
use crate::model::{Name, OverrideOrder, Quantities};

const MOST_OBSTACLES: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct Override {
    pub rule: GroupRule,
    pub schedule: Schedule,
    pub note: Option<String>,
    /// Set if it was given by command.
    pub order: Option<Arc<OverrideOrder>>,
}

impl Policy {
    /// With those overrides applied that are in force at `time`, in seconds since 1970.
    pub(crate) fn as_of(&self, time: f64) -> Self {
        Self { in_force: self.in_force_at(time), ..self.clone() }
    }

    /// Whether other overrides are in force at `time` than those that it has applied.
    pub(crate) fn is_outdated_at(&self, time: f64) -> bool {
        self.in_force != self.in_force_at(time)
    }

    /// Positions in `overrides`.
    fn in_force_at(&self, time: f64) -> Vec<usize> {
        let ends = self.overrides.iter().map(|one| one.schedule.end_after(time, &self.sharing.time_zone));
        ends.enumerate().filter_map(|(position, end)| end.map(|_| position)).collect()
    }

    /// In the order in which they apply, so that the last wins.
    pub(crate) fn overrides_in_force(&self) -> impl Iterator<Item = &Override> {
        self.in_force.iter().filter_map(|position| self.overrides.get(*position))
    }

    pub(crate) fn overrides_of(&self, path: &GroupPath) -> impl Iterator<Item = &Override> {
        self.overrides_in_force().filter(move |one| one.rule.name.covers(path))
    }

    /// The next start of an override that gives the group more of what `is_more` looks at.
    pub(crate) fn next_raise(
        &self,
        path: &GroupPath,
        time: f64,
        is_more: impl Fn(&GroupSettings) -> bool,
    ) -> Option<f64> {
        let present = self.group(path);
        let raising = self
            .overrides
            .iter()
            .filter(|one| one.rule.name.covers(path) && is_more(&one.rule.apply_to(present.clone())));
        raising.filter_map(|one| one.schedule.next_start(time, &self.sharing.time_zone)).reduce(f64::min)
    }

    /// Why `one` would do less than it says, beside this policy in a cluster that has `total`.
    pub(crate) fn obstacles_to(&self, one: &Override, total: &Quantities) -> Vec<String> {
        let GroupRule { name, limits, guarantees, .. } = &one.rule;
        let fills = |settings: &&Settings| settings.group.as_ref().is_some_and(|group| group.may_reach(name));
        let members = Vec::from_iter(self.rules.iter().filter(|rule| fills(&&rule.settings)));
        if !self.all_settings().any(|settings| fills(&settings)) {
            return vec!["no rule puts a framework in that group".into()];
        }

        let mut caps = Vec::new();
        for rule in members {
            let whose = format!("each framework where {}", rule.matcher);
            caps.push((rule.settings.limits.clone(), whose));
        }
        if fills(&&self.defaults) {
            caps.push((self.defaults.limits.clone(), "each framework that has no rule".into()));
        }
        for above in name.path.lineage().skip(1) {
            caps.push((self.group(&above).limits, format!("the group \"{above}\" above it")));
        }
        for rule in &self.users {
            caps.push((rule.limits.clone(), format!("the user {}", rule.name)));
        }
        let own = one.rule.apply_to(self.group(&name.path)).limits;
        caps.push((own, "the group itself".into()));

        let wanted = guarantees.resolve(total).max(&limits.resolve(total));
        let lifted = |resource: &Name| limits.0.get(resource) == Some(&Amount::Unlimited);
        let obstacles = caps.into_iter().filter_map(|(cap, whose)| {
            let cap = cap.resolve(total);
            let (resource, most) =
                cap.iter().find(|(resource, most)| *most < wanted.get(resource) || lifted(resource))?;
            Some(format!("{whose} is still limited to {resource} {most}"))
        });
        obstacles.take(MOST_OBSTACLES).collect()
    }
}

impl Override {
    /// Each key that it sets, with its value.
    pub(crate) fn changes(&self) -> Vec<(&'static str, String)> {
        let GroupRule { limits, max_frameworks, guarantees, weight, keep_free, .. } = &self.rule;
        let frameworks = max_frameworks.map(|most| match most {
            usize::MAX => "any number".into(),
            most => format!("{most} at a time"),
        });
        let values = [
            ("limits", describe(limits)),
            ("frameworks", frameworks),
            ("guarantees", describe(guarantees)),
            ("weight", weight.map(|weight| weight.to_string())),
            ("keep_free", describe(keep_free)),
        ];
        values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// Each that a later override can replace on its own, such as `limits.cpus` or `weight`.
    pub(crate) fn keys(&self) -> Vec<String> {
        let GroupRule { limits, max_frameworks, guarantees, weight, keep_free, .. } = &self.rule;
        let mut keys = Vec::new();
        for (key, amounts) in [("limits", limits), ("guarantees", guarantees), ("keep_free", keep_free)] {
            keys.extend(amounts.0.keys().map(|resource| format!("{key}.{resource}")));
        }
        keys.extend(max_frameworks.map(|_| "limits.frameworks".into()));
        keys.extend(weight.map(|_| "weight".into()));
        keys
    }
}

/// It names a resource that is unlimited too, since that lifts the limit in the config.
fn describe(amounts: &Amounts) -> Option<String> {
    let parts = amounts.0.iter().map(|(name, amount)| match amount {
        Amount::Unlimited => format!("{name} unlimited"),
        Amount::Absolute(amount) => format!("{name} {}", show_amount(name.as_str(), amount.to_f64())),
        part => Amounts([(name.clone(), *part)].into()).to_string(),
    });
    parts.reduce(|all, next| format!("{all}, {next}"))
}

/// Such as `limits cpus 40 for the group "ml" (paper deadline)`.
impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = Vec::from_iter(self.changes().into_iter().map(|(key, value)| format!("{key} {value}")));
        write!(f, "{} for the group \"{}\"", changes.join(" and "), self.rule.name.path)?;
        self.note.iter().try_for_each(|note| write!(f, " ({})", note.escape_debug()))
    }
}
