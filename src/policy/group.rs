//! Groups: their paths, the templates that name them, and their settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::amounts::Amounts;
use super::budget::Budget;
use super::pattern::{Pattern, literal_start};
use super::place::{KeyPlaces, Place};
use super::units::{NEVER, show_duration};
use crate::model::{FrameworkInfo, Role};
use crate::util::text::{bounded, nearest};

/// Roles nest, and frameworks choose them, so the depth of the tree needs a bound.
const MAX_DEPTH: usize = 8;

/// A group's place in the tree, such as `analytics/ana`. The root has no segments.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupPath(Vec<String>);

impl GroupPath {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let segments: Vec<String> = text.split('/').map(|segment| bounded(segment.trim())).collect();
        if segments.iter().any(String::is_empty) || segments.len() > MAX_DEPTH {
            return Err(format!("{text:?} is not a group name: 1 to {MAX_DEPTH} parts with \"/\" between"));
        }
        Ok(Self(segments))
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, above)| Self(above.to_vec()))
    }

    /// Itself and the groups above it, without the root.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = Self> {
        (1..=self.0.len()).rev().map(|depth| Self(self.0[..depth].to_vec()))
    }

    pub(crate) fn text(&self) -> String {
        self.0.join("/")
    }

    pub(crate) fn is_within(&self, ancestor: &Self) -> bool {
        self.0.starts_with(&ancestor.0)
    }
}

impl fmt::Display for GroupPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.text().escape_debug())
    }
}

/// A group name with placeholders, such as `analytics/{user}`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Template {
    text: Arc<str>,
    pieces: Arc<[Piece]>,
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Literal(String),
    User,
    Principal,
    Role,
    Name,
    Label(String),
}

impl Template {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        GroupPath::parse(text)?;
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('{') {
            let (placeholder, after) = after.split_once('}').ok_or(format!("{text:?} lacks a \"}}\""))?;
            pieces.extend([Piece::Literal(before.into()), Piece::placeholder(placeholder)?]);
            rest = after;
        }
        pieces.push(Piece::Literal(rest.into()));
        Ok(Self { text: text.into(), pieces: pieces.into() })
    }

    pub(crate) fn expand(&self, framework: &FrameworkInfo, role: Option<&Role>) -> GroupPath {
        let text: String = self.pieces.iter().map(|piece| piece.expand(framework, role)).collect();
        let segments = text.split('/').map(str::trim).filter(|segment| !segment.is_empty());
        GroupPath(segments.take(MAX_DEPTH).map(bounded).collect())
    }

    pub(super) fn reads_principal(&self) -> bool {
        self.pieces.contains(&Piece::Principal)
    }

    /// Why it may not make the groups that its author meant.
    pub(crate) fn doubt(&self) -> Option<String> {
        if self.text.contains('$') {
            return Some(
                "the gate fills in no shell variables; write {user} for the framework's user".into(),
            );
        }
        let meant = self.text.replace(".{", "/{").replace("}.", "}/").replace("\\{", "/{");
        (meant != *self.text)
            .then(|| format!("only a slash makes a group below another; did you mean {meant:?}?"))
    }

    /// The levels before its first placeholder, each with a slash after it.
    pub(crate) fn fixed_levels(&self) -> String {
        let fixed = self.text.split('/').map(str::trim).take_while(|level| !level.contains('{'));
        fixed.flat_map(|level| [level, "/"]).collect()
    }

    /// Whether some framework could land in a group called `name`, or below it.
    pub(crate) fn may_reach(&self, name: &GroupName) -> bool {
        let own: Vec<&str> = self.text.split('/').map(str::trim).collect();
        let fits = |(own, pattern): (&&str, &Pattern)| own.contains('{') || pattern.matches(own);
        own.iter().zip(&name.patterns).all(fits)
            && (own.len() >= name.patterns.len() || self.pieces.contains(&Piece::Role))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.text.escape_debug())
    }
}

impl Piece {
    fn placeholder(name: &str) -> Result<Self, String> {
        Ok(match (name, name.strip_prefix("label.")) {
            ("user", _) => Self::User,
            ("principal", _) => Self::Principal,
            ("role", _) => Self::Role,
            ("name", _) => Self::Name,
            (_, Some(key)) if !key.is_empty() => Self::Label(key.into()),
            _ => {
                let hint = match nearest(name, ["user", "principal", "role", "name", "label.KEY"]) {
                    Some(known) => format!("did you mean {{{known}}}?"),
                    None => "use {user}, {principal}, {role}, {name} or {label.KEY}".into(),
                };
                return Err(format!("unknown placeholder {{{name}}}; {hint}"));
            }
        })
    }

    /// Only a role may add levels. A slash in any other value would let a framework pick its parent.
    fn expand(&self, framework: &FrameworkInfo, role: Option<&Role>) -> String {
        let flat = |value: &String| value.replace('/', "_");
        let value = match self {
            Self::Literal(text) => return text.clone(),
            Self::User => Some(flat(&framework.user)),
            Self::Name => Some(flat(&framework.name)),
            Self::Principal => framework.principal.as_ref().map(flat),
            Self::Role => role.map(|role| String::from_utf8_lossy(role.as_ref()).into()),
            Self::Label(key) => framework.labels.iter().find(|(k, _)| k == key).map(|(_, value)| flat(value)),
        };
        value.filter(|value| !value.trim().is_empty()).unwrap_or_else(|| "unknown".into())
    }
}

/// The name of a `[groups.…]` table: a glob for each level.
#[derive(Clone, Debug)]
pub(crate) struct GroupName {
    pub path: GroupPath,
    patterns: Vec<Pattern>,
    is_exact: bool,
}

impl GroupName {
    pub(crate) fn new(path: GroupPath) -> Result<Self, String> {
        let patterns = path.0.iter().map(|segment| Pattern::new(vec![segment.clone()]));
        let patterns: Vec<Pattern> = patterns.collect::<Result<_, _>>()?;
        Ok(Self { is_exact: patterns.iter().all(Pattern::is_literal), patterns, path })
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// What the name of every group that it covers starts with.
    pub(super) fn literal_start(&self) -> String {
        literal_start(&self.path.text()).into()
    }

    /// The levels before its first glob, each with a slash after it.
    pub(crate) fn fixed_levels(&self) -> String {
        let fixed = self.patterns.iter().take_while(|pattern| pattern.is_literal());
        fixed.flat_map(|pattern| [pattern.first(), "/"]).collect()
    }

    pub(crate) fn covers(&self, path: &GroupPath) -> bool {
        if self.is_exact {
            return self.path == *path;
        }
        self.patterns.len() == path.0.len()
            && self.patterns.iter().zip(&path.0).all(|(pattern, segment)| pattern.matches(segment))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GroupSettings {
    pub limits: Amounts,
    /// How many frameworks get offers at a time.
    pub max_frameworks: usize,
    pub guarantees: Amounts,
    pub weight: f64,
    pub preempt_after: Duration,
    pub share_preempt_after: Duration,
    pub keep_free: Amounts,
    pub budget: Option<Budget>,
    pub order: Order,
}

/// Who comes first among a group's frameworks of equal priority.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Order {
    #[default]
    Fair,
    Arrival,
}

impl Order {
    pub(crate) fn as_str(self) -> &'static str {
        if self == Self::Fair { "fair" } else { "arrival" }
    }
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self {
            limits: Amounts::default(),
            max_frameworks: usize::MAX,
            guarantees: Amounts::default(),
            weight: 1.0,
            preempt_after: NEVER,
            share_preempt_after: NEVER,
            keep_free: Amounts::default(),
            budget: None,
            order: Order::Fair,
        }
    }
}

impl GroupSettings {
    /// Each key with its value, for people to read.
    pub(crate) fn describe(&self) -> Vec<(&'static str, String)> {
        let frameworks = Some(self.max_frameworks).filter(|most| *most < usize::MAX);
        vec![
            ("limits", self.limits.to_string()),
            ("frameworks", frameworks.map_or("any number".into(), |most| format!("{most} at a time"))),
            ("guarantees", self.guarantees.to_string()),
            ("weight", self.weight.to_string()),
            ("preempt_after", show_duration(self.preempt_after)),
            ("share_preempt_after", show_duration(self.share_preempt_after)),
            ("keep_free", self.keep_free.to_string()),
            ("budget", self.budget.as_ref().map_or("none".into(), ToString::to_string)),
            ("order", self.order.as_str().into()),
        ]
    }
}

/// The keys that one `[groups.…]` table sets.
#[derive(Clone, Debug)]
pub(crate) struct GroupRule {
    pub place: Place,
    pub keys: KeyPlaces,
    pub name: GroupName,
    pub limits: Amounts,
    pub max_frameworks: Option<usize>,
    pub guarantees: Amounts,
    pub weight: Option<f64>,
    pub preempt_after: Option<Duration>,
    pub share_preempt_after: Option<Duration>,
    pub keep_free: Amounts,
    /// `Some(None)` cancels that of a pattern.
    pub budget: Option<Option<Budget>>,
    pub order: Option<Order>,
}

impl GroupRule {
    /// One that sets nothing.
    pub(crate) fn new(place: Place, name: GroupName) -> Self {
        Self {
            place,
            keys: KeyPlaces::default(),
            name,
            limits: Amounts::default(),
            max_frameworks: None,
            guarantees: Amounts::default(),
            weight: None,
            preempt_after: None,
            share_preempt_after: None,
            keep_free: Amounts::default(),
            budget: None,
            order: None,
        }
    }

    pub(crate) fn has_budget(&self) -> bool {
        matches!(self.budget, Some(Some(_)))
    }

    pub(super) fn apply_to(&self, base: GroupSettings) -> GroupSettings {
        GroupSettings {
            limits: base.limits.overridden_by(&self.limits),
            max_frameworks: self.max_frameworks.unwrap_or(base.max_frameworks),
            guarantees: base.guarantees.overridden_by(&self.guarantees),
            weight: self.weight.unwrap_or(base.weight),
            preempt_after: self.preempt_after.unwrap_or(base.preempt_after),
            share_preempt_after: self.share_preempt_after.unwrap_or(base.share_preempt_after),
            keep_free: base.keep_free.overridden_by(&self.keep_free),
            budget: self.budget.clone().unwrap_or(base.budget),
            order: self.order.unwrap_or(base.order),
        }
    }
}
