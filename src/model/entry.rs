//! One line of the decision log.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub id: i64,
    /// When it first came up, and last, in seconds since 1970.
    pub time: f64,
    pub last_time: f64,
    pub count: u64,
    pub framework: Option<String>,
    pub name: Option<String>,
    pub reason: String,
    /// That of the last time.
    pub action: String,
    /// Whether it was left undone, in observe mode.
    pub observed: bool,
    /// For an order, the name of the token that it was given with.
    pub actor: Option<String>,
}
