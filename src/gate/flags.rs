//! Asks the master for its flags, once for each of its runs.

use std::time::Instant;

use bytes::Bytes;

use super::Gate;
use crate::master;
use crate::policy::MasterAddress;
use crate::wire::snapshot::{self, Query};

/// The answer to GET_FLAGS, which holds until that master starts again.
pub(super) struct Flags {
    leader: MasterAddress,
    answering_since: Option<Instant>,
    answer: Bytes,
}

impl Gate {
    pub(crate) async fn master_flags(&self, leader: &MasterAddress) -> Result<Bytes, master::Error> {
        let (mut flags, answering_since) = (self.flags.lock().await, self.master.status().answering_since);
        if let Some(known) =
            flags.as_ref().filter(|known| known.leader == *leader && known.answering_since == answering_since)
        {
            return Ok(known.answer.clone());
        }
        let answer = self.master.operate(leader, snapshot::request(Query::GetFlags)).await?;
        *flags = Some(Flags { leader: leader.clone(), answering_since, answer: answer.clone() });
        Ok(answer)
    }
}
