//! The calls that the gate makes to the operator API, always in protobuf.

pub(crate) mod departed;
mod maintenance;
mod reader;

use std::collections::{BTreeMap, BTreeSet};

use prost::Message as _;

pub(crate) use maintenance::Maintenance;
pub(crate) use reader::Reader;

use super::call::id;
use super::message::{Message, read_name};
use super::parts::read_framework;
pub(crate) use super::schema::pb::operator_call::Type as Query;
use super::schema::{
    agent_entry, agent_info, agent_list, fault_domain, flag, flag_list, framework_entry, framework_list,
    master_entry, master_info, metric, metric_list, operator_call, operator_response, pb, quota_config,
    quota_entry, quota_status, scalar,
};
use super::trial::read_domain;
use super::{Encoding, Result};
use crate::model::{AgentId, FrameworkId, Quota, Scalar, Snapshot};

const FIRST_WITH_OFFER_CONSTRAINTS: (u32, u32) = (1, 11);

pub(crate) fn request(what: Query) -> Vec<u8> {
    let get_metrics = (what == Query::GetMetrics).then_some(pb::Marker {});
    pb::OperatorCall { r#type: Some(what.into()), get_metrics, teardown: None }.encode_to_vec()
}

/// What somebody else's call asks for, if it is sure to change nothing.
pub(crate) fn reading_in(encoding: Encoding, body: &[u8]) -> Option<Query> {
    let call = Message::parse(encoding, body).ok()?;
    let query = match encoding {
        Encoding::Json => call.enumeration(operator_call::TYPE).ok()??,
        // Of several types the master takes the last that it knows, and it knows more than the gate.
        Encoding::Protobuf => Query::try_from(call.integer(operator_call::TYPE)?).ok()?,
    };
    (query != Query::Teardown).then_some(query)
}

/// The answer to GET_METRICS, with only the names that are wanted.
pub(crate) fn metrics(body: &[u8], is_wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, f64>> {
    let list = Message::parse(Encoding::Protobuf, body)?.required(operator_response::GET_METRICS)?;
    let mut wanted = BTreeMap::new();
    list.list(metric_list::METRICS, |entry| {
        let name = entry.string(metric::NAME)?.filter(|name| is_wanted(name));
        wanted.extend(name.zip(entry.double(metric::VALUE)?));
        Ok(())
    })?;
    Ok(wanted)
}

/// What a master tells of itself.
#[derive(Default)]
pub(crate) struct MasterState {
    /// In seconds since 1970.
    pub elected: Option<f64>,
    pub region: Option<Vec<u8>>,
    /// Mesos before 1.11 takes a call with offer constraints, and drops them as an unknown field.
    pub ignores_offer_constraints: bool,
}

pub(crate) fn master_state(body: &[u8]) -> Result<MasterState> {
    let master = Message::parse(Encoding::Protobuf, body)?.message_or_empty(operator_response::GET_MASTER)?;
    let info = master.message_or_empty(master_entry::MASTER_INFO)?;
    let release = info.string(master_info::VERSION)?.as_deref().and_then(major_and_minor);
    Ok(MasterState {
        elected: master.double(master_entry::ELECTED_TIME)?,
        region: read_domain(&info, master_info::DOMAIN, fault_domain::REGION)?,
        ignores_offer_constraints: release.is_some_and(|release| release < FIRST_WITH_OFFER_CONSTRAINTS),
    })
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

pub(crate) fn quotas(body: &[u8]) -> Result<Vec<Quota>> {
    let answer = Message::parse(Encoding::Protobuf, body)?.message_or_empty(operator_response::GET_QUOTA)?;
    answer.message_or_empty(quota_entry::STATUS)?.list(quota_status::CONFIGS, |config| {
        let amounts = |field| {
            let pairs = config.map(field, |name, amount| {
                Ok((read_name(name), Scalar::from_f64(amount.double(scalar::VALUE)?.unwrap_or_default())))
            });
            pairs.map(FromIterator::from_iter)
        };
        Ok(Quota {
            role: config.role(quota_config::ROLE)?.unwrap_or_default(),
            guarantees: amounts(quota_config::GUARANTEES)?,
            limits: amounts(quota_config::LIMITS)?,
        })
    })
}

pub(crate) fn registered_agents(body: &[u8]) -> Result<BTreeSet<AgentId>> {
    let list = Message::parse(Encoding::Protobuf, body)?.required(operator_response::GET_AGENTS)?;
    let id = |entry: Message<'_>| entry.required(agent_entry::AGENT_INFO)?.required_id(agent_info::ID);
    Ok(list.list(agent_list::AGENTS, id)?.into_iter().collect())
}

pub(crate) fn flag(body: &[u8], name: &str) -> Result<Option<String>> {
    let list = Message::parse(Encoding::Protobuf, body)?.required(operator_response::GET_FLAGS)?;
    let flags =
        list.list(flag_list::FLAGS, |entry| Ok((entry.string(flag::NAME)?, entry.string(flag::VALUE)?)))?;
    Ok(flags.into_iter().find(|(other, _)| other.as_deref() == Some(name)).and_then(|(_, value)| value))
}

pub(crate) fn teardown(framework: &FrameworkId) -> Vec<u8> {
    let teardown = pb::Teardown { framework_id: Some(id(framework)) };
    pb::OperatorCall { r#type: Some(Query::Teardown.into()), get_metrics: None, teardown: Some(teardown) }
        .encode_to_vec()
}

/// The master's copy of one FrameworkInfo, as it is encoded in the answer to GET_FRAMEWORKS.
pub(crate) fn framework_info(body: &[u8], framework: &FrameworkId) -> Result<Option<Vec<u8>>> {
    let list = Message::parse(Encoding::Protobuf, body)?.required(operator_response::GET_FRAMEWORKS)?;
    let infos = list.list(framework_list::FRAMEWORKS, |entry| {
        let info = entry.required(framework_entry::FRAMEWORK_INFO)?;
        Ok((read_framework(&info)?.id.as_ref() == Some(framework)).then(|| info.bytes().into_owned()))
    })?;
    Ok(infos.into_iter().flatten().next())
}

pub(crate) fn read(body: &[u8]) -> Result<Snapshot> {
    let mut reader = Reader::default();
    reader.push(body)?;
    reader.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_master_that_is_known_to_be_older_than_1_11_ignores_offer_constraints() {
        let ignores = |version: &str| {
            let info = pb::MasterInfo { version: Some(version.into()), ..Default::default() };
            let master = pb::MasterEntry { master_info: Some(info), ..Default::default() };
            let answer = pb::OperatorResponse { get_master: Some(master), ..Default::default() };
            master_state(&answer.encode_to_vec()).unwrap().ignores_offer_constraints
        };
        assert_eq!(["1.9.0", "1.10.1-rc1"].map(ignores), [true; 2]);
        assert_eq!(["1.11.0", "1.12.0", "2.0.0", "custom", ""].map(ignores), [false; 5]);
    }
}
