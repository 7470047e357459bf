//! Where in the config a setting comes from, so that advice can name the line to change.

use super::Policy;
use super::group::GroupPath;
use super::place::{KeyPlaces, Place};
use crate::model::{FrameworkInfo, Host};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    /// The key stands there.
    Key(Place),
    /// The key is not set, and belongs in the table that begins there.
    Table(Place),
    /// An override with this id was given by command.
    Order(u64),
    /// The key is not set, and there is no table for it yet.
    Nowhere,
}

impl KeyPlaces {
    fn origin(&self, key: &str) -> Option<Origin> {
        self.0.get(key).cloned().map(Origin::Key)
    }
}

impl Policy {
    pub(crate) fn origin_in_rule(&self, framework: &FrameworkInfo, key: &str) -> Origin {
        let rule = self.rule_for(framework);
        let stated = rule.and_then(|rule| rule.keys.origin(key)).or_else(|| self.default_keys.origin(key));
        stated.or(rule.map(|rule| Origin::Table(rule.place.clone()))).unwrap_or(Origin::Nowhere)
    }

    pub(crate) fn origin_in_group(&self, path: &GroupPath, key: &str) -> Origin {
        let overriding = self.overrides_of(path).filter_map(|one| {
            let origin = one.rule.keys.origin(key)?;
            Some(one.order.as_ref().map_or(origin, |order| Origin::Order(order.id)))
        });
        let stated = overriding
            .last()
            .or_else(|| self.tables_of_group(path).rev().find_map(|rule| rule.keys.origin(key)));
        let own = self.tables_of_group(path).find(|rule| rule.name.is_exact());
        stated.or(own.map(|rule| Origin::Table(rule.place.clone()))).unwrap_or(Origin::Nowhere)
    }

    pub(crate) fn origin_in_agent_rule(&self, host: &Host, key: &str) -> Origin {
        self.agent_rule(host).and_then(|rule| rule.keys.origin(key)).unwrap_or(Origin::Nowhere)
    }

    pub(crate) fn origin_in_user(&self, user: &str, key: &str) -> Origin {
        self.tables_of_user(user).rev().find_map(|rule| rule.keys.origin(key)).unwrap_or(Origin::Nowhere)
    }
}
