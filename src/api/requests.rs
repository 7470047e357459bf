//! The queries and bodies of requests.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LogQuery {
    pub framework: Option<String>,
    pub reason: Option<String>,
    pub since: Option<f64>,
    pub until: Option<f64>,
    /// The id of an entry.
    pub after: Option<i64>,
    /// Words that must all be in its framework's id or name, its reason, action or actor, in any case.
    pub search: Option<String>,
    /// Whether it was left undone, in observe mode.
    pub observed: Option<bool>,
    /// The id of the framework that tasks were preempted for.
    pub winner: Option<String>,
    /// How many of the latest are skipped.
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RecordingQuery {
    pub since: f64,
    pub until: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct FrameworksQuery {
    /// How many that have finished are listed too, the latest first.
    pub finished: Option<usize>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct OffersQuery {
    /// The id of their holder.
    pub framework: Option<String>,
    /// Words that must each be in the holder's id or name, or in the agent's hostname.
    pub search: Option<String>,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct GroupQuery {
    /// Only what bears on this group, which takes in the groups above it.
    pub group: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HistoryQuery {
    pub framework: Option<String>,
    pub group: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PauseBody {
    pub seconds: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PriorityBody {
    /// `None` leaves it to the rule again.
    pub priority: Option<i32>,
    pub seconds: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModeBody {
    pub mode: String,
}
