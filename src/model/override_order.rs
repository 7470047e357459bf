//! An override as an operator gave it.

use serde::{Deserialize, Serialize};

/// It is stored as JSON, so its names never change. Amounts are as they were typed, and times in seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OverrideOrder {
    pub id: u64,
    pub group: String,
    pub limits: Option<String>,
    pub guarantees: Option<String>,
    pub weight: Option<f64>,
    pub keep_free: Option<String>,
    pub from: f64,
    pub until: f64,
    pub note: Option<String>,
    pub actor: String,
}
