//! What a framework has told the master that it may be offered.

use std::collections::BTreeMap;

use regex::Regex;

use super::host::Host;
use super::ids::Role;
use super::quantities::Quantities;
use super::trial::AgentProfile;

/// By role, the sizes of which an offer must have at least one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OfferFilters(pub BTreeMap<Role, Vec<Quantities>>);

impl OfferFilters {
    /// `None` if the master's own least amounts apply.
    pub(crate) fn sizes(&self, role: &Role) -> Option<&[Quantities]> {
        self.0.get(role).map(Vec::as_slice).filter(|sizes| !sizes.is_empty())
    }

    pub(crate) fn allow(&self, role: &Role, amounts: &Quantities) -> bool {
        self.sizes(role).is_none_or(|sizes| sizes.iter().any(|size| amounts.contains(size)))
    }

    /// What every offer in any of `roles` has.
    pub(crate) fn least(&self, roles: &[Role]) -> Quantities {
        let sizes = roles.iter().map(|role| self.0.get(role).filter(|sizes| !sizes.is_empty()));
        let sizes = sizes.collect::<Option<Vec<_>>>().unwrap_or_default().into_iter().flatten().cloned();
        sizes.reduce(|least, size| least.map(|name, amount| amount.min(size.get(name)))).unwrap_or_default()
    }
}

/// By role, groups of constraints. An agent must meet all constraints of any one group.
#[derive(Clone, Debug, Default)]
pub(crate) struct OfferConstraints(pub BTreeMap<Role, Vec<Vec<Constraint>>>);

/// One that the gate cannot check, such as a huge regular expression, is left out.
#[derive(Clone, Debug)]
pub(crate) struct Constraint {
    pub selector: Selector,
    pub test: Test,
    pub is_negated: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Selector {
    Attribute(String),
    Hostname,
    Region,
    Zone,
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Exists,
    Equals(String),
    Matches(Regex),
}

impl OfferConstraints {
    pub(crate) fn allow(&self, role: &Role, host: &Host, profile: &AgentProfile) -> bool {
        let meets =
            |group: &Vec<Constraint>| group.iter().all(|constraint| constraint.is_met_by(host, profile));
        self.0.get(role).is_none_or(|groups| groups.iter().any(meets))
    }
}

impl Constraint {
    fn is_met_by(&self, host: &Host, profile: &AgentProfile) -> bool {
        let value = match &self.selector {
            Selector::Hostname => Some(host.name()),
            Selector::Region => profile.region.as_deref().map(String::from_utf8_lossy),
            Selector::Zone => profile.zone.as_deref().map(String::from_utf8_lossy),
            // The master compares only text, and lets any other attribute pass, even a negated test.
            Selector::Attribute(name)
                if profile.non_text_attributes.contains(name) && !matches!(self.test, Test::Exists) =>
            {
                return true;
            }
            Selector::Attribute(wanted) => {
                host.attributes().find(|(name, _)| name == wanted).map(|(_, value)| value)
            }
        };
        let passes = value.is_some_and(|value| match &self.test {
            Test::Exists => true,
            Test::Equals(text) => value == *text,
            Test::Matches(regex) => regex.is_match(&value),
        });
        passes != self.is_negated
    }
}
