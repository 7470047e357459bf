//! What applies to one framework.

use std::time::Duration;

use super::amounts::Amounts;
use super::group::{GroupPath, Template};
use super::matcher::FrameworkMatch;
use super::place::{KeyPlaces, Place};
use super::units::{NEVER, show_duration};
use crate::model::{FrameworkInfo, IndexMap, Mode, Role};

/// How long a gang may take to collect its hosts, unless the file says.
const GANG_HOLD: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub place: Place,
    pub keys: KeyPlaces,
    pub matcher: FrameworkMatch,
    /// With the defaults filled in.
    pub settings: Settings,
}

/// Each row is a key of a rule, with its type and its default. `config/file/rules.rs` reads it.
macro_rules! settings {
    ($($(#[$doc:meta])* $key:ident: $kind:ty = $default:expr;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct Settings {
            $($(#[$doc])* pub $key: $kind,)*
            /// Whether the file says so, and it is not the gate's default.
            pub is_hold_stated: bool,
            pub is_contended_hold_stated: bool,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($key: $default,)* is_hold_stated: false, is_contended_hold_stated: false }
            }
        }

        impl Settings {
            /// Each key with its value, for people to read.
            pub(crate) fn describe(&self) -> Vec<(&'static str, String)> {
                vec![$((stringify!($key), self.$key.shown()),)*]
            }
        }
    };
}

settings! {
    mode: Mode = Mode::Enforce;
    limits: Amounts = Amounts::default();
    min_offer: Amounts = Amounts::default();
    max_offer: Amounts = Amounts::default();
    group: Option<Template> = None;
    weight: f64 = 1.0;
    hold: Duration = Duration::from_secs(30);
    contended_hold: Duration = Duration::from_secs(5);
    max_refuse: Duration = Duration::from_secs(600);
    keep_room: Duration = Duration::from_secs(20);
    /// Whether its tasks are of use only together.
    gang: bool = false;
    preemptible: bool = false;
    min_run_time: Duration = Duration::ZERO;
    /// `None` leaves it to each task's own kill policy.
    preempt_grace: Option<Duration> = None;
    share_preempt_after: Duration = NEVER;
    /// Within its group, the higher gets all that it wants first.
    priority: i32 = 0;
    max_run_time: Duration = NEVER;
    max_idle: Duration = NEVER;
}

impl Settings {
    /// The group of its first role, or the root for a framework in no group.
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

    /// Takes the deadlines that one table states. A gang gets the time to collect its hosts, unless the file says.
    pub(crate) fn set_deadlines(
        &mut self,
        mut hold: Option<Duration>,
        mut contended: Option<Duration>,
        is_new_gang: bool,
    ) {
        if is_new_gang && !self.is_hold_stated {
            hold.get_or_insert(GANG_HOLD.max(contended.unwrap_or_default()));
        }
        if is_new_gang && !self.is_contended_hold_stated {
            contended.get_or_insert(GANG_HOLD.min(hold.unwrap_or(self.hold)));
        }
        if let Some(hold) = hold {
            self.hold = hold;
            self.is_hold_stated = true;
        }
        if let Some(contended) = contended {
            self.contended_hold = contended;
            self.is_contended_hold_stated = true;
        }
    }
}

/// A value as `check` prints it.
trait Shown {
    fn shown(&self) -> String;
}

macro_rules! shown_as_displayed {
    ($($kind:ty),*) => {
        $(impl Shown for $kind {
            fn shown(&self) -> String {
                self.to_string()
            }
        })*
    };
}

shown_as_displayed!(Mode, Amounts, f64, i32, bool);

impl Shown for Duration {
    fn shown(&self) -> String {
        show_duration(*self)
    }
}

impl Shown for Option<Duration> {
    fn shown(&self) -> String {
        self.map_or("the task's own".into(), show_duration)
    }
}

impl Shown for Option<Template> {
    fn shown(&self) -> String {
        self.as_ref().map_or("none".into(), ToString::to_string)
    }
}
