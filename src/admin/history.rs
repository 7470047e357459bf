//! The last hour of shares, in memory, for the dashboard's charts.

use std::collections::HashMap;

use super::overview::Overview;
use crate::api::Sample;
use crate::clock::unix_time;
use crate::model::Quantities;

const MOST_SAMPLES: usize = 128;
const SPAN: f64 = 3600.0;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Cluster,
    Group(String),
    Framework(String),
}

#[derive(Default)]
pub(super) struct History(HashMap<Subject, Vec<Sample>>);

impl History {
    pub(super) fn of(&self, subject: &Subject) -> Vec<Sample> {
        self.0.get(subject).cloned().unwrap_or_default()
    }

    /// Forgets whatever is not in `overview`.
    pub(super) fn add(&mut self, overview: &Overview) {
        let time = unix_time().round();
        let mut before = std::mem::take(&mut self.0);
        let mut add =
            |subject, used: &Quantities, offered: &Quantities, limits: &Quantities, fair_share: f64| {
                let cap = overview.cap(limits, used);
                // An offer comes with all of its agent's uncapped resources, which a capped framework cannot use.
                let with_offers = overview
                    .share(&(used.clone() + offered))
                    .min(cap.unwrap_or(1.0).max(overview.share(used)));
                let sample = Sample {
                    time,
                    share: overview.share(used) as f32,
                    with_offers: with_offers as f32,
                    fair_share: fair_share as f32,
                    cap: cap.map(|cap| cap as f32),
                };
                let mut samples = before.remove(&subject).unwrap_or_default();
                append(&mut samples, sample);
                self.0.insert(subject, samples);
            };
        add(Subject::Cluster, &overview.running, &overview.offered, &Quantities::default(), 1.0);
        for group in &overview.groups {
            add(
                Subject::Group(group.row.name.clone()),
                &group.used,
                &group.offered,
                &group.settings.limits,
                group.row.fair_share,
            );
        }
        for (status, fair_share) in overview.statuses.iter().zip(&overview.fair_shares) {
            add(
                Subject::Framework(status.id.text()),
                &status.used,
                &status.offered,
                &status.limits,
                *fair_share,
            );
        }
    }
}

/// Makes room by dropping the sample whose loss leaves the smallest gap for its age.
fn append(samples: &mut Vec<Sample>, new: Sample) {
    samples.retain(|sample| sample.time > new.time - SPAN);
    if samples.len() == MOST_SAMPLES {
        let loss = |index: &usize| {
            (samples[index + 1].time - samples[index - 1].time)
                / (1.0 + (new.time - samples[*index].time).abs()).sqrt()
        };
        let least = (1..MOST_SAMPLES - 1).min_by(|a, b| loss(a).total_cmp(&loss(b)));
        samples.remove(least.unwrap_or_default());
    }
    samples.push(new);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_fits_with_no_large_gap() {
        let mut samples = Vec::new();
        (0..3000)
            .for_each(|step| append(&mut samples, Sample { time: f64::from(step * 5), ..Sample::default() }));
        assert!(samples.len() <= MOST_SAMPLES && samples[samples.len() - 1].time - samples[0].time > 3400.0);
        assert!(samples.windows(2).all(|pair| pair[1].time - pair[0].time <= 120.0));
    }
}
