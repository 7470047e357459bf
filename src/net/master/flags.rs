//! Asks the master for its flags, once for each of its runs.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Master;
use super::client::Error;
use crate::config::MasterAddress;
use crate::model::{AllocatorFlags, Name, Quantities, Scalar};
use crate::policy::units;
use crate::wire::snapshot::{self, Query};

/// The gate times its rounds by the allocation interval, within these.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(600);

/// The answer to GET_FLAGS, which holds until that master starts again.
pub(super) struct Flags {
    leader: MasterAddress,
    answering_since: Option<Instant>,
    answer: Bytes,
}

impl Master {
    pub(crate) async fn flags(&self, leader: &MasterAddress) -> Result<Bytes, Error> {
        let mut flags = self.flags.lock().await;
        let answering_since = self.status().answering_since;
        if let Some(known) =
            flags.as_ref().filter(|known| known.leader == *leader && known.answering_since == answering_since)
        {
            return Ok(known.answer.clone());
        }
        let answer = self.operate(leader, snapshot::request(Query::GetFlags)).await?;
        *flags = Some(Flags { leader: leader.clone(), answering_since, answer: answer.clone() });
        Ok(answer)
    }

    /// Mesos's default stands for each that cannot be read. The gate then learns what the master does not offer.
    pub(crate) async fn allocator_flags(&self, leader: &MasterAddress) -> AllocatorFlags {
        let answer = self.flags(leader).await.unwrap_or_default();
        read_allocator_flags(|name| snapshot::flag(&answer, name).ok()?)
    }

    /// For a master that has started again between two probes.
    pub(crate) async fn forget_flags(&self) {
        self.flags.lock().await.take();
    }
}

fn read_allocator_flags(flag: impl Fn(&str) -> Option<String>) -> AllocatorFlags {
    let mut flags = AllocatorFlags::default();
    if let Some(interval) = flag("allocation_interval").and_then(|text| units::duration(&text).ok()) {
        flags.allocation_interval = interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    }
    if let Some(is_on) = flag("filter_gpu_resources").and_then(|text| text.parse().ok()) {
        flags.filter_gpu_resources = is_on;
    }
    if let Some(sizes) = flag("min_allocatable_resources").and_then(|text| read_sizes(&text)) {
        flags.min_allocatable_resources = sizes;
    }
    flags
}

/// Such as `cpus:1;mem:32|disk:100`.
fn read_sizes(text: &str) -> Option<Vec<Quantities>> {
    let amount = |part: &str| {
        let (name, amount) = part.split_once(':')?;
        Some((Name::from(name.trim()), Scalar::from_f64(amount.trim().parse().ok()?)))
    };
    text.split_terminator('|').map(|size| size.split_terminator(';').map(amount).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(values: [&str; 3]) -> AllocatorFlags {
        let names = ["allocation_interval", "filter_gpu_resources", "min_allocatable_resources"];
        read_allocator_flags(|name| Some(values[names.iter().position(|known| *known == name)?].into()))
    }

    #[test]
    fn flags_are_read_as_the_master_prints_them() {
        let flags = read(["1.5mins", "false", "cpus:1;mem:64|disk:10"]);
        assert_eq!(flags.allocation_interval, Duration::from_secs(90));
        assert!(!flags.filter_gpu_resources);
        assert!(
            flags.is_allocatable(&[("disk", 10.0)].into()) && !flags.is_allocatable(&[("cpus", 8.0)].into())
        );
        assert_eq!(read(["1secs", "true", "cpus:0.01|mem:32"]), AllocatorFlags::default());
        assert_eq!(read(["soon", "", "cpus"]), AllocatorFlags::default());
        assert!(read(["500ms", "true", ""]).is_allocatable(&[("mem", 1.0)].into()));
    }
}
