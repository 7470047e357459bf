//! The calls that the gate makes to the operator API, always in protobuf.

mod reader;

use prost::Message as _;

pub(crate) use reader::Reader;

use super::call::id;
use super::parts::read_framework;
pub(crate) use super::schema::pb::operator_call::Type as Query;
use super::schema::{flag, flag_list, framework_entry, framework_list, master_entry, operator_response, pb};
use super::{Encoding, Message, Result};
use crate::model::{FrameworkId, Snapshot};

pub(crate) fn request(what: Query) -> Vec<u8> {
    pb::OperatorCall { r#type: Some(what.into()), teardown: None }.encode_to_vec()
}

/// In seconds since 1970, if the master tells.
pub(crate) fn elected_time(body: &[u8]) -> Option<f64> {
    let master =
        Message::parse(Encoding::Protobuf, body).ok()?.message(operator_response::GET_MASTER).ok()??;
    master.double(master_entry::ELECTED_TIME).ok()?
}

pub(crate) fn flag(body: &[u8], name: &str) -> Result<Option<String>> {
    let list = Message::parse(Encoding::Protobuf, body)?.required(operator_response::GET_FLAGS)?;
    let flags =
        list.list(flag_list::FLAGS, |entry| Ok((entry.string(flag::NAME)?, entry.string(flag::VALUE)?)))?;
    Ok(flags.into_iter().find(|(other, _)| other.as_deref() == Some(name)).and_then(|(_, value)| value))
}

pub(crate) fn teardown(framework: &FrameworkId) -> Vec<u8> {
    let teardown = pb::Teardown { framework_id: Some(id(framework)) };
    pb::OperatorCall { r#type: Some(Query::Teardown.into()), teardown: Some(teardown) }.encode_to_vec()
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
