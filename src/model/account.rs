//! Who used what. Times are in seconds since 1970.

use std::ops::{AddAssign, Range};
use std::sync::Arc;

use super::ids::FrameworkId;
use super::quantities::Name;
use super::resource_time::ResourceTime;

/// Who a framework is while it uses something. It gets a new account when any of this changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Account {
    pub framework: FrameworkId,
    pub name: String,
    pub owner: Owner,
}

/// What is missing is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub group: String,
    pub user: String,
    pub principal: String,
    /// With commas between them. A [`Portion`] has one.
    pub roles: String,
    pub oversight: Oversight,
}

/// Whose past use is remembered. It outlasts frameworks, so that none can shed its past by subscribing anew.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Payer {
    /// With the groups below it.
    Group(String),
    /// All frameworks of one name and user in a group.
    Job { group: String, user: String, name: String },
}

/// The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Oversight {
    #[default]
    Enforced = 0,
    Observed = 1,
    Bypassing = 2,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub allocated: ResourceTime,
    pub measured: ResourceTime,
    /// In offers that it was shown and had yet to answer.
    pub held: ResourceTime,
    /// What its tasks had run for when they were preempted.
    pub preempted: ResourceTime,
    /// The part of what was allocated that went to tasks for which others were preempted.
    pub made_room: ResourceTime,
    /// The seconds for which it wanted more and had no offer.
    pub waiting: f64,
}

/// What an account used, evenly over a stretch of time.
#[derive(Clone, Debug)]
pub(crate) struct Posting {
    pub account: Arc<Account>,
    pub during: Range<f64>,
    pub usage: Usage,
    /// Whether it puts right what was posted for a stretch that the gate could not see.
    pub is_correction: bool,
    /// Empty unless the framework has several roles.
    pub portions: Vec<Portion>,
}

/// The part of a posting that falls to one role.
#[derive(Clone, Debug)]
pub(crate) struct Portion {
    pub account: Arc<Account>,
    /// Each resource is divided in proportion to these.
    pub weights: ResourceTime,
}

/// How a framework came to an end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Departure {
    TornDown,
    /// Its scheduler left, and the master then removed it.
    Left,
    /// The gate removed it, since it was cut off and did not come back.
    NotReturned,
    /// It was not subscribed through the gate when the master stopped listing it.
    Unlisted,
    /// By an operator's command.
    Killed,
    MaxRunTime,
    MaxIdle,
}

impl Posting {
    /// One posting for each role. What no role was allocated any of falls to the first, and so does the waiting.
    pub(crate) fn by_role(mut self) -> Vec<Self> {
        let portions = std::mem::take(&mut self.portions);
        if portions.is_empty() {
            return vec![self];
        }
        let mut all_weights = ResourceTime::default();
        portions.iter().for_each(|portion| all_weights += &portion.weights);
        let mut postings = Vec::new();
        for (position, Portion { account, weights }) in portions.into_iter().enumerate() {
            let of_the_rest = if position == 0 { 1.0 } else { 0.0 };
            let part = |name: &Name| match all_weights.get(name) {
                0.0 => of_the_rest,
                all => weights.get(name) / all,
            };
            let divide = |time: &ResourceTime| {
                let parts = time.iter().map(|(name, seconds)| (name.clone(), seconds * part(name)));
                parts.filter(|(_, seconds)| *seconds != 0.0).collect()
            };
            let Usage { allocated, measured, held, preempted, made_room, waiting } = &self.usage;
            let usage = Usage {
                allocated: divide(allocated),
                measured: divide(measured),
                held: divide(held),
                preempted: divide(preempted),
                made_room: divide(made_room),
                waiting: waiting * of_the_rest,
            };
            if !usage.is_empty() {
                postings.push(Self { account, usage, ..self.clone() });
            }
        }
        postings
    }
}

impl Account {
    pub(crate) fn job(&self) -> Payer {
        Payer::Job { group: self.owner.group.clone(), user: self.owner.user.clone(), name: self.name.clone() }
    }
}

impl Owner {
    pub(crate) fn each_role(&self) -> impl Iterator<Item = &str> {
        self.roles.split_terminator(',')
    }

    /// Its group and those above it, from the top down.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &str> {
        let above = self.group.match_indices('/').map(|(end, _)| &self.group[..end]);
        above.chain(Some(self.group.as_str()).filter(|group| !group.is_empty()))
    }
}

impl Oversight {
    pub(crate) const ALL: [Self; 3] = [Self::Enforced, Self::Observed, Self::Bypassing];

    pub(crate) fn from_stored(number: usize) -> Self {
        Self::ALL.get(number).copied().unwrap_or_default()
    }
}

impl Usage {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl AddAssign<&Self> for Usage {
    fn add_assign(&mut self, other: &Self) {
        self.allocated += &other.allocated;
        self.measured += &other.measured;
        self.held += &other.held;
        self.preempted += &other.preempted;
        self.made_room += &other.made_room;
        self.waiting += other.waiting;
    }
}

impl Departure {
    pub(crate) const ALL: [Self; 7] = [
        Self::TornDown,
        Self::Left,
        Self::NotReturned,
        Self::Unlisted,
        Self::Killed,
        Self::MaxRunTime,
        Self::MaxIdle,
    ];

    /// The names are released, and stored.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::TornDown => "torn_down",
            Self::Left => "left",
            Self::NotReturned => "not_returned",
            Self::Unlisted => "unlisted",
            Self::Killed => "killed",
            Self::MaxRunTime => "max_run_time",
            Self::MaxIdle => "max_idle",
        }
    }
}
