//! Names the gate wherever the master names itself as the leader, since clients go to whoever is named.

mod state;

use std::net::{IpAddr, SocketAddr};

pub(crate) use state::StateRewriter;

use super::libprocess::Pid;
use super::message::Message;
use super::schema::{Field, address, event, master_entry, master_info, operator_response, subscribed};
use super::value::Value;
use super::{Encoding, Result};

/// The gate as one client reaches it.
#[derive(Clone, Debug)]
pub(crate) struct GateAddress {
    pub hostname: String,
    pub socket: SocketAddr,
}

impl GateAddress {
    fn pid(&self) -> String {
        Pid::master(self.socket).to_string()
    }

    pub(crate) fn in_subscribed(&self, encoding: Encoding, record: &[u8]) -> Result<Vec<u8>> {
        self.within(&Message::parse(encoding, record)?, event::SUBSCRIBED, subscribed::MASTER_INFO)
    }

    pub(crate) fn in_get_master(&self, encoding: Encoding, answer: &[u8]) -> Result<Vec<u8>> {
        self.within(
            &Message::parse(encoding, answer)?,
            operator_response::GET_MASTER,
            master_entry::MASTER_INFO,
        )
    }

    /// The MasterInfo keeps its id, version and domain, which are the cluster's.
    fn within(&self, message: &Message<'_>, payload_field: Field, info_field: Field) -> Result<Vec<u8>> {
        let payload = message.required(payload_field)?;
        let Some(info) = payload.message(info_field)? else { return Ok(message.bytes().into()) };
        let pid = self.pid();
        let ip = self.socket.ip().to_string();
        let port = || Value::Integer(self.socket.port().into());
        let packed_ip = match self.socket.ip() {
            // Mesos writes the bytes in network order as a little-endian number.
            IpAddr::V4(ip) => u32::from_le_bytes(ip.octets()),
            IpAddr::V6(_) => 0,
        };
        let address = Value::message([
            (address::HOSTNAME, Value::text(&self.hostname)),
            (address::IP, Value::text(&ip)),
            (address::PORT, port()),
        ]);
        let info = info.with([
            (master_info::IP, Value::Integer(packed_ip.into())),
            (master_info::PORT, port()),
            (master_info::PID, Value::text(&pid)),
            (master_info::HOSTNAME, Value::text(&self.hostname)),
            (master_info::ADDRESS, address),
        ]);
        Ok(message.with([(payload_field, payload.with([(info_field, info.into())]).into())]))
    }
}
