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
    /// Words that must all be in its framework's id or name, its action or its actor, in any case.
    pub search: Option<String>,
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
