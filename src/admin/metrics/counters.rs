//! The counters of what groups have used.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::label::label;
use crate::model::{ResourceTime, Usage};

#[derive(Debug)]
pub(super) struct GroupCounters(pub Vec<(String, Usage)>);

impl Collector for GroupCounters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        type Kind = (&'static str, &'static str, fn(&Usage) -> &ResourceTime);
        let kinds: [Kind; 5] = [
            ("group_allocated_seconds", "Resource-seconds that its frameworks were allocated", |usage| {
                &usage.allocated
            }),
            ("group_measured_seconds", "Resource-seconds that they really used", |usage| &usage.measured),
            ("group_held_seconds", "Resource-seconds that they held in offers", |usage| &usage.held),
            (
                "group_preempted_seconds",
                "Resource-seconds that their tasks had run when they were preempted",
                |usage| &usage.preempted,
            ),
            (
                "group_made_room_seconds",
                "Resource-seconds of their tasks for which others were preempted",
                |usage| &usage.made_room,
            ),
        ];
        for (name, help, time_of) in kinds {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (group, usage) in &self.0 {
                for (resource, seconds) in time_of(usage).iter() {
                    let labels = [label("group", group), label("resource", resource.as_str())];
                    family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, f64>(&seconds, None)?;
                }
            }
        }
        let help = "How long its frameworks wanted more and had no offer, summed over them";
        let mut family =
            encoder.encode_descriptor("group_waiting_seconds", help, None, MetricType::Counter)?;
        for (group, usage) in &self.0 {
            family
                .encode_family(&[label("group", group)])?
                .encode_counter::<NoLabelSet, _, f64>(&usage.waiting, None)?;
        }
        Ok(())
    }
}
