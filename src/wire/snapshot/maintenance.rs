//! The master's maintenance schedule, which its offers tell of.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::model::{AgentState, Unavailability};
use crate::wire::message::Message;
use crate::wire::schema::{
    machine_id, operator_response, schedule, schedule_entry, time_info, unavailability, window,
};
use crate::wire::{Encoding, Result};

/// By hostname in lower case and by address. Both must be an agent's.
#[derive(Default)]
pub(crate) struct Maintenance(HashMap<(String, IpAddr), Unavailability>);

impl Maintenance {
    /// From the answer to GET_MAINTENANCE_SCHEDULE.
    pub(crate) fn read(body: &[u8]) -> Result<Self> {
        let answer = Message::parse(Encoding::Protobuf, body)?;
        let entry = answer.message_or_empty(operator_response::GET_MAINTENANCE_SCHEDULE)?;
        let mut machines = HashMap::new();
        entry.message_or_empty(schedule_entry::SCHEDULE)?.list(schedule::WINDOWS, |window| {
            let times = window.message_or_empty(window::UNAVAILABILITY)?;
            let start = times.message_or_empty(unavailability::START)?.long(time_info::NANOSECONDS);
            let duration = times.message_or_empty(unavailability::DURATION)?.long(time_info::NANOSECONDS);
            window.list(window::MACHINE_IDS, |machine| {
                let hostname = machine.string(machine_id::HOSTNAME)?.map(|name| name.to_lowercase());
                let ip = machine.string(machine_id::IP)?.and_then(|ip| ip.parse().ok());
                if let Some(machine) = hostname.zip(ip) {
                    machines.insert(machine, Unavailability { start: start.unwrap_or_default(), duration });
                }
                Ok(())
            })
        })?;
        Ok(Self(machines))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn of(&self, agent: &AgentState) -> Option<Unavailability> {
        self.0.get(&(agent.host.name().to_lowercase(), agent.address?.ip())).copied()
    }
}
