//! What applies to one framework, and how a rule combines with `[defaults]`.

use std::time::Duration;

use super::diagnostic::KeyPlaces;
use super::group::Template;
use super::units::{NEVER, show_duration};
use super::{Amounts, FrameworkMatch, GroupPath, Mode, Place};
use crate::model::{FrameworkInfo, IndexMap, Role};

/// How long a gang may take to collect its hosts, unless the file says.
const GANG_HOLD: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub place: Place,
    pub(super) keys: KeyPlaces,
    pub matcher: FrameworkMatch,
    /// With the defaults filled in.
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub mode: Mode,
    pub limits: Amounts,
    pub min_offer: Amounts,
    pub max_offer: Amounts,
    pub hold: Duration,
    pub contended_hold: Duration,
    /// Whether the file says so, and it is not the gate's default.
    pub is_hold_stated: bool,
    pub is_contended_hold_stated: bool,
    pub max_refuse: Duration,
    pub keep_room: Duration,
    pub weight: f64,
    pub group: Option<Template>,
    /// Whether its tasks are of use only together.
    pub gang: bool,
    pub preemptible: bool,
    pub min_run_time: Duration,
    /// `None` leaves it to each task's own kill policy.
    pub preempt_grace: Option<Duration>,
    pub share_preempt_after: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Enforce,
            limits: Amounts::default(),
            min_offer: Amounts::default(),
            max_offer: Amounts::default(),
            hold: Duration::from_secs(30),
            contended_hold: Duration::from_secs(5),
            is_hold_stated: false,
            is_contended_hold_stated: false,
            max_refuse: Duration::from_secs(600),
            keep_room: Duration::from_secs(20),
            weight: 1.0,
            group: None,
            gang: false,
            preemptible: false,
            min_run_time: Duration::ZERO,
            preempt_grace: None,
            share_preempt_after: NEVER,
        }
    }
}

impl Settings {
    /// That of its first role, or the root for a framework in no group.
    pub(crate) fn group_of(&self, framework: &FrameworkInfo) -> GroupPath {
        self.group_in(framework, framework.roles.first())
    }

    /// Each with the roles in which the framework is in it. There is at least one, and that of its first role is first.
    pub(crate) fn groups_of(&self, framework: &FrameworkInfo) -> IndexMap<GroupPath, Vec<Role>> {
        let mut groups = IndexMap::from_iter([(self.group_of(framework), Vec::new())]);
        for role in &framework.roles {
            groups.entry(self.group_in(framework, Some(role))).or_default().push(role.clone());
        }
        groups
    }

    fn group_in(&self, framework: &FrameworkInfo, role: Option<&Role>) -> GroupPath {
        self.group.as_ref().map(|group| group.expand(framework, role)).unwrap_or_default()
    }

    /// Each key with its value, for people to read.
    pub(crate) fn describe(&self) -> Vec<(&'static str, String)> {
        vec![
            ("mode", self.mode.to_string()),
            ("limits", self.limits.to_string()),
            ("min_offer", self.min_offer.to_string()),
            ("max_offer", self.max_offer.to_string()),
            ("group", self.group.as_ref().map_or("none".into(), ToString::to_string)),
            ("weight", self.weight.to_string()),
            ("hold", show_duration(self.hold)),
            ("contended_hold", show_duration(self.contended_hold)),
            ("max_refuse", show_duration(self.max_refuse)),
            ("keep_room", show_duration(self.keep_room)),
            ("gang", self.gang.to_string()),
            ("preemptible", self.preemptible.to_string()),
            ("min_run_time", show_duration(self.min_run_time)),
            ("preempt_grace", self.preempt_grace.map_or("the task's own".into(), show_duration)),
            ("share_preempt_after", show_duration(self.share_preempt_after)),
        ]
    }
}

/// The keys that one table sets.
#[derive(Debug, Default)]
pub(super) struct StatedSettings {
    pub mode: Option<Mode>,
    pub limits: Amounts,
    pub min_offer: Amounts,
    pub max_offer: Amounts,
    pub hold: Option<Duration>,
    pub contended_hold: Option<Duration>,
    pub max_refuse: Option<Duration>,
    pub keep_room: Option<Duration>,
    pub weight: Option<f64>,
    pub group: Option<Template>,
    pub gang: Option<bool>,
    pub preemptible: Option<bool>,
    pub min_run_time: Option<Duration>,
    pub preempt_grace: Option<Duration>,
    pub share_preempt_after: Option<Duration>,
}

impl StatedSettings {
    /// Key by key, and resource by resource.
    pub(super) fn apply_to(mut self, base: Settings) -> Settings {
        if self.gang == Some(true) && !base.is_hold_stated {
            self.hold.get_or_insert(GANG_HOLD.max(self.contended_hold.unwrap_or_default()));
        }
        if self.gang == Some(true) && !base.is_contended_hold_stated {
            self.contended_hold.get_or_insert(GANG_HOLD.min(self.hold.unwrap_or(base.hold)));
        }
        Settings {
            mode: self.mode.unwrap_or(base.mode),
            limits: base.limits.overridden_by(&self.limits),
            min_offer: base.min_offer.overridden_by(&self.min_offer),
            max_offer: base.max_offer.overridden_by(&self.max_offer),
            hold: self.hold.unwrap_or(base.hold),
            contended_hold: self.contended_hold.unwrap_or(base.contended_hold),
            is_hold_stated: self.hold.is_some() || base.is_hold_stated,
            is_contended_hold_stated: self.contended_hold.is_some() || base.is_contended_hold_stated,
            max_refuse: self.max_refuse.unwrap_or(base.max_refuse),
            keep_room: self.keep_room.unwrap_or(base.keep_room),
            weight: self.weight.unwrap_or(base.weight),
            group: self.group.or(base.group),
            gang: self.gang.unwrap_or(base.gang),
            preemptible: self.preemptible.unwrap_or(base.preemptible),
            min_run_time: self.min_run_time.unwrap_or(base.min_run_time),
            preempt_grace: self.preempt_grace.or(base.preempt_grace),
            share_preempt_after: self.share_preempt_after.unwrap_or(base.share_preempt_after),
        }
    }
}
