//! How each override stands: whether its time has come, and whether a later one replaces it.

use std::collections::BTreeSet;
use std::ptr;

use crate::api::{self, Replaced};
use crate::clock::unix_time;
use crate::policy::units::show_time;
use crate::policy::{GroupPath, Override, Policy};

pub(super) struct OverrideRows<'a> {
    pub policy: &'a Policy,
    /// The config file.
    pub file: Option<&'a str>,
}

impl OverrideRows<'_> {
    pub(super) fn all(&self) -> Vec<api::Override> {
        self.policy.overrides.iter().map(|one| self.row(one, None)).collect()
    }

    /// Those for the group or for one above it, whether or not their time has come.
    pub(super) fn bearing_on(&self, group: &GroupPath) -> Vec<api::Override> {
        let rows =
            self.policy.overrides.iter().filter_map(|one| Some(self.row(one, Some(&covered(one, group)?))));
        rows.collect()
    }

    /// A sentence for each that has an effect on the group, or on one above it.
    pub(super) fn describe(&self, group: &GroupPath) -> Vec<String> {
        let sentences = self.policy.overrides_in_force().filter_map(|one| {
            let row = Some(self.row(one, Some(&covered(one, group)?))).filter(|row| !row.superseded)?;
            let zone = &self.policy.sharing.time_zone;
            let end = row.ends.map_or("with no end".into(), |end| format!("until {}", show_time(end, zone)));
            let exceptions = row.replaced.iter().map(|replaced| format!(" But {replaced}."));
            let mut title = self.title(one);
            title[..1].make_ascii_uppercase();
            Some(format!("{title} sets {one}, {end}.{}", String::from_iter(exceptions)))
        });
        sentences.collect()
    }

    /// As it stands for one `group` that it covers, or else for all.
    pub(super) fn row(&self, one: &Override, group: Option<&GroupPath>) -> api::Override {
        let zone = &self.policy.sharing.time_zone;
        let now = unix_time();
        let (id, actor) = one.order.as_ref().map(|order| (order.id, order.actor.clone())).unzip();
        let end = one.schedule.end_after(now, zone);
        let windows = one.schedule.weekly.iter().map(ToString::to_string);
        let windows = windows.reduce(|all, next| format!("{all}, {next}"));
        let replaced = self.replaced(one, group);
        let is_void =
            |key: &String| replaced.iter().any(|part| part.only_for.is_none() && part.keys.contains(key));
        api::Override {
            id,
            actor,
            place: id.is_none().then(|| self.place(one)),
            group: one.rule.name.path.text(),
            changes: one.changes().into_iter().map(|(key, value)| (key.into(), value)).collect(),
            when: one.schedule.describe(zone),
            weekly: windows.map(|windows| format!("{windows} {}", zone.iana_name().unwrap_or("UTC"))),
            from: one.schedule.from,
            until: one.schedule.until,
            note: one.note.clone(),
            in_force: end.is_some(),
            superseded: !replaced.is_empty() && one.keys().iter().all(is_void),
            replaced,
            starts: if end.is_none() { one.schedule.next_start(now, zone) } else { None },
            ends: end.filter(|end| end.is_finite()),
        }
    }

    /// Each key is put down to the last override that sets it, since that one wins.
    fn replaced(&self, one: &Override, group: Option<&GroupPath>) -> Vec<Replaced> {
        let later = Vec::from_iter(
            self.policy.overrides_in_force().skip_while(|other| !ptr::eq(*other, one)).skip(1),
        );
        let own = group.unwrap_or(&one.rule.name.path);
        let mut left = BTreeSet::from_iter(one.keys());
        let mut replaced = Vec::new();
        for other in later.into_iter().rev() {
            let theirs = &other.rule.name;
            let is_whole = theirs.path == *own || theirs.covers(own);
            let is_partial = group.is_none() && one.rule.name.covers(&theirs.path);
            if !is_whole && !is_partial {
                continue;
            }
            let keys = Vec::from_iter(other.keys().into_iter().filter(|key| left.contains(key)));
            if is_whole {
                left.retain(|key| !keys.contains(key));
            }
            if !keys.is_empty() {
                let only_for = (!is_whole).then(|| theirs.path.text());
                replaced.push(Replaced { keys, by: self.title(other), only_for });
            }
        }
        replaced
    }

    fn title(&self, one: &Override) -> String {
        match &one.order {
            Some(order) => format!("override {}", order.id),
            None => format!("the override at {}", self.place(one)),
        }
    }

    fn place(&self, one: &Override) -> String {
        one.rule.place.within(self.file.unwrap_or_default().as_ref())
    }
}

/// The group itself or the one above it that the override is for.
fn covered(one: &Override, group: &GroupPath) -> Option<GroupPath> {
    group.lineage().find(|path| one.rule.name.covers(path))
}
