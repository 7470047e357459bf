//! What is recorded for forecasts. It is stored and saved as JSON, so its names never change.

use serde::{Deserialize, Serialize};

use super::framework::FrameworkInfo;
use super::host::Host;
use super::ids::Role;
use super::quantities::Quantities;
use super::secrets;
use crate::util::text::clip;

/// Frameworks choose these texts.
const LONGEST_TEXT: usize = 500;
const MOST_LABELS: usize = 32;

/// Something that was so for a time. Times are in seconds since 1970.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Span {
    pub key: u64,
    pub since: f64,
    pub until: f64,
    pub ending: Ending,
    pub subject: Subject,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    /// The gate was recording, with the policy that has this digest.
    Policy(String),
    /// The master made offers from it.
    Agent(Box<RecordedAgent>),
    Framework(Box<RecordedFramework>),
    /// Or an executor. `framework` is the key of that one's span.
    Task {
        framework: u64,
        resources: Quantities,
        /// Its id. Release 3d0a099 recorded none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        agent: Option<Box<str>>,
    },
    /// The framework with this key wanted more.
    Demand(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Ended,
    Preempted,
    /// It went on when the recording stopped.
    Cut,
}

/// A span begins or ends. Beginning one again only replaces its subject.
#[derive(Clone, Debug)]
pub(crate) enum Mark {
    Begin(u64, Subject),
    End(u64, Ending),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedAgent {
    pub id: String,
    pub hostname: String,
    pub attributes: Vec<(String, String)>,
    pub resources: Quantities,
}

/// What rules can match on, and what decides which offers it can use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedFramework {
    pub id: String,
    pub name: String,
    pub user: String,
    pub principal: Option<String>,
    pub hostname: Option<String>,
    pub roles: Vec<String>,
    /// With secrets masked.
    pub labels: Vec<(String, String)>,
    pub takes_gpus: bool,
    pub is_bypassing: bool,
    /// Whether it has always taken all cpus of an offer for one task, as Spark does by default.
    pub is_elastic: bool,
    /// `None` until it has declined or suppressed offers, and in what release 3d0a099 recorded.
    pub habits: Option<Habits>,
    /// Whether it sits on the offers that it has no use for, and has never declined one.
    pub hoards: bool,
}

/// How a framework turns down what it has no use for. That decides how many offers it keeps from others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Habits {
    /// About the shortest filter of its declines.
    pub refuse_seconds: f64,
    pub suppresses: bool,
    pub revives: bool,
}

impl Default for Habits {
    /// Mesos's own filter, and no further call.
    fn default() -> Self {
        Self { refuse_seconds: 5.0, suppresses: false, revives: false }
    }
}

impl Ending {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Ended => "ended",
            Self::Preempted => "preempted",
            Self::Cut => "cut",
        }
    }
}

impl RecordedAgent {
    pub(crate) fn host(&self) -> Host {
        let mut packed = Vec::new();
        for (name, value) in &self.attributes {
            Host::add_attribute(name.as_bytes(), value.as_bytes(), &mut packed);
        }
        Host::named(self.hostname.as_bytes(), &mut packed)
    }
}

impl RecordedFramework {
    pub(crate) fn new(info: &FrameworkInfo) -> Self {
        let short = |text: &String| clip(text, LONGEST_TEXT).to_owned();
        let labels = info.labels.iter().take(MOST_LABELS);
        Self {
            id: info.id.as_ref().map(|id| id.text()).unwrap_or_default(),
            name: short(&info.name),
            user: short(&info.user),
            principal: info.principal.as_ref().map(short),
            hostname: info.hostname.as_ref().map(short),
            roles: info.roles.iter().map(Role::text).collect(),
            labels: labels
                .map(|(key, value)| (short(key), short(&secrets::mask_value(key, value))))
                .collect(),
            takes_gpus: info.takes_gpus,
            ..Self::default()
        }
    }

    pub(crate) fn info(&self) -> FrameworkInfo {
        let Self { id, name, user, principal, hostname, roles, labels, takes_gpus, .. } = self.clone();
        let id = Some(id.as_str().into());
        let roles = roles.iter().map(|role| role.as_str().into()).collect();
        FrameworkInfo {
            id,
            name,
            user,
            principal,
            hostname,
            roles,
            labels,
            takes_gpus,
            ..FrameworkInfo::default()
        }
    }
}
