//! Asks the master for its flags, once for each of its runs.

use std::time::Instant;

use bytes::Bytes;

use super::{Error, Master};
use crate::policy::MasterAddress;
use crate::wire::snapshot::{self, Query};

/// The answer to GET_FLAGS, which holds until that master starts again.
pub(super) struct Flags {
    leader: MasterAddress,
    answering_since: Option<Instant>,
    answer: Bytes,
}

impl Master {
    pub(crate) async fn flags(&self, leader: &MasterAddress) -> Result<Bytes, Error> {
        let (mut flags, answering_since) = (self.flags.lock().await, self.status().answering_since);
        if let Some(known) =
            flags.as_ref().filter(|known| known.leader == *leader && known.answering_since == answering_since)
        {
            return Ok(known.answer.clone());
        }
        let answer = self.operate(leader, snapshot::request(Query::GetFlags)).await?;
        *flags = Some(Flags { leader: leader.clone(), answering_since, answer: answer.clone() });
        Ok(answer)
    }

    /// For a master that has started again between two probes.
    pub(crate) async fn forget_flags(&self) {
        self.flags.lock().await.take();
    }
}
