//! A framework's `offer_filters` and offer constraints.

use regex::RegexBuilder;

use super::message::{Message, read_name};
use super::schema::{
    attribute_constraint, constraint_group, framework_info, min_allocatable, offer_constraints,
    offer_filters, pb, predicate, registration, resource_quantities, role_constraints, scalar, selector,
    text, text_regex,
};
use super::{Error, Result};
use crate::model::{Constraint, OfferConstraints, OfferFilters, Role, Scalar, Selector, Test};

/// Further ones, and larger ones, are left to the master.
const MOST_REGEXES: usize = 64;
const MOST_NAMES: usize = 64;
const LARGEST_REGEX: usize = 64 << 10;

pub(super) fn read_filters(info: &Message<'_>) -> Result<OfferFilters> {
    let by_role = info.map(framework_info::OFFER_FILTERS, |role, filters| {
        let least = filters.message_or_empty(offer_filters::MIN_ALLOCATABLE_RESOURCES)?;
        let sizes = least.list(min_allocatable::QUANTITIES, |size| {
            let amounts = size.map(resource_quantities::QUANTITIES, |name, amount| {
                let amount = Scalar::from_f64(amount.double(scalar::VALUE)?.unwrap_or_default());
                Ok((read_name(name), amount))
            })?;
            if amounts.len() > MOST_NAMES {
                return Err(Error::TooMany("resource names", MOST_NAMES));
            }
            Ok(amounts.into_iter().collect())
        });
        Ok((Role::from(role), sizes?))
    });
    Ok(OfferFilters(by_role?.into_iter().collect()))
}

pub(super) fn read_constraints(payload: &Message<'_>) -> Result<OfferConstraints> {
    let all = payload.message_or_empty(registration::OFFER_CONSTRAINTS)?;
    let mut regexes = 0;
    let by_role = all.map(offer_constraints::ROLE_CONSTRAINTS, |role, constraints| {
        let groups = constraints.list(role_constraints::GROUPS, |group| {
            let each = group
                .list(constraint_group::ATTRIBUTE_CONSTRAINTS, |one| read_constraint(&one, &mut regexes));
            Ok(each?.into_iter().flatten().collect())
        });
        Ok((Role::from(role), groups?))
    });
    Ok(OfferConstraints(by_role?.into_iter().collect()))
}

fn read_constraint(message: &Message<'_>, regexes: &mut usize) -> Result<Option<Constraint>> {
    let selector = message.message_or_empty(attribute_constraint::SELECTOR)?;
    let name = selector.string(selector::ATTRIBUTE_NAME)?;
    let selector = match (name, selector.enumeration(selector::PSEUDOATTRIBUTE_TYPE)?) {
        (Some(name), _) => Selector::Attribute(name),
        (None, Some(pb::Pseudoattribute::Hostname)) => Selector::Hostname,
        (None, Some(pb::Pseudoattribute::Region)) => Selector::Region,
        (None, Some(pb::Pseudoattribute::Zone)) => Selector::Zone,
        (None, None) => return Ok(None),
    };
    let predicate = message.message_or_empty(attribute_constraint::PREDICATE)?;
    let either = |plain, negated| -> Result<_> {
        let plain = predicate.message(plain)?.map(|operand| (operand, false));
        Ok(plain.or(predicate.message(negated)?.map(|operand| (operand, true))))
    };
    let test = if let Some((_, is_negated)) = either(predicate::EXISTS, predicate::NOT_EXISTS)? {
        Some((Test::Exists, is_negated))
    } else if let Some((operand, is_negated)) = either(predicate::TEXT_EQUALS, predicate::TEXT_NOT_EQUALS)? {
        operand.string(text::VALUE)?.map(|value| (Test::Equals(value), is_negated))
    } else if let Some((operand, is_negated)) = either(predicate::TEXT_MATCHES, predicate::TEXT_NOT_MATCHES)?
    {
        *regexes += 1;
        let compile =
            |pattern| RegexBuilder::new(&format!("^(?:{pattern})$")).size_limit(LARGEST_REGEX).build().ok();
        let pattern = operand.string(text_regex::REGEX)?;
        let pattern = if *regexes <= MOST_REGEXES { pattern } else { None };
        pattern.and_then(compile).map(|regex| (Test::Matches(regex), is_negated))
    } else {
        None
    };
    Ok(test.map(|(test, is_negated)| Constraint { selector, test, is_negated }))
}

#[cfg(test)]
mod tests {
    use crate::model::{AgentProfile, Host, Quantities, Registration};
    use crate::wire::Encoding;
    use crate::wire::call::{self, Kind};

    fn subscribe(info: &str, more: &str) -> Registration {
        let body = format!(
            r#"{{"type":"SUBSCRIBE","subscribe":{{"framework_info":{{"role":"web"{info}}}{more}}}}}"#
        );
        let Kind::Subscribe(registration) = call::read(Encoding::Json, body.as_bytes()).unwrap().kind else {
            panic!()
        };
        registration
    }

    #[test]
    fn an_offer_must_have_one_of_the_declared_sizes() {
        let sizes = r#"{"quantities":{"cpus":{"value":4},"mem":{"value":10}}},{"quantities":{"cpus":{"value":2},"gpus":{"value":1}}}"#;
        let info = format!(
            r#","offer_filters":{{"web":{{"min_allocatable_resources":{{"quantities":[{sizes}]}}}}}}"#
        );
        let filters = subscribe(&info, "").info.offer_filters;
        let allows = |cpus, gpus| {
            filters.allow(&"web".into(), &[("cpus", cpus), ("mem", 10.0), ("gpus", gpus)].into())
        };
        assert_eq!([allows(4.0, 0.0), allows(2.0, 1.0), allows(3.0, 0.0)], [true, true, false]);
        let two_cpus = Quantities::from([("cpus", 2.0)]);
        assert!(
            filters.least(&["web".into()]).contains(&two_cpus)
                && two_cpus.contains(&filters.least(&["web".into()]))
        );
        assert!(filters.least(&["web".into(), "other".into()]).is_zero());
    }

    #[test]
    fn an_agent_must_meet_all_constraints_of_one_group() {
        let by_name = r#"{"selector":{"pseudoattribute_type":"HOSTNAME"},"predicate":{"text_matches":{"regex":"db\\d"}}}"#;
        let by_rack =
            r#"{"selector":{"attribute_name":"rack"},"predicate":{"text_not_equals":{"value":"old"}}}"#;
        let by_zone = r#"{"selector":{"pseudoattribute_type":"ZONE"},"predicate":{"exists":{}}}"#;
        let groups = format!(r#"[{{"attribute_constraints":[{by_name},{by_rack},{by_zone}]}}]"#);
        let more = format!(r#","offer_constraints":{{"role_constraints":{{"web":{{"groups":{groups}}}}}}}"#);
        let constraints = subscribe("", &more).constraints;
        let allows = |role: &str, name: &str, rack: &str, profile: &AgentProfile| {
            let mut attributes = Vec::new();
            Host::add_attribute(b"rack", rack.as_bytes(), &mut attributes);
            constraints.allow(&role.into(), &Host::named(name.as_bytes(), &mut attributes), profile)
        };
        let in_zone = AgentProfile { zone: Some(b"a".into()), ..AgentProfile::default() };
        assert!(allows("web", "db1", "new", &in_zone) && allows("other", "web1", "old", &in_zone));
        assert!(!allows("web", "db1", "old", &in_zone) && !allows("web", "db12", "new", &in_zone));
        assert!(!allows("web", "db1", "new", &AgentProfile::default()));
        let with_a_set = AgentProfile { non_text_attributes: vec!["rack".into()], ..in_zone };
        assert!(allows("web", "db1", "old", &with_a_set));
    }
}
