//! Use over the stretch of a forecast, for charts.

use std::collections::VecDeque;
use std::ops::Range;

use crate::model::{Name, Quantities};

pub(super) const STEPS: usize = 100;
pub(super) const CHARTED: [Name; 2] = [Name::Cpus, Name::Gpus];

/// The mean of each charted resource in each step. It keeps only the steps from the first use to the last, since most
/// frameworks live for few of them.
#[derive(Clone, Default)]
pub(super) struct Timeline {
    first: usize,
    means: VecDeque<[f32; CHARTED.len()]>,
}

impl Timeline {
    /// `during` is in parts of the stretch.
    pub(super) fn add(&mut self, shape: &Quantities, during: Range<f64>) {
        let [from, to] = [during.start, during.end].map(|part| part.clamp(0.0, 1.0) * STEPS as f64);
        let amounts = CHARTED.map(|name| shape.get(&name).to_f64());
        for step in from as usize..to.ceil() as usize {
            let part = to.min(step as f64 + 1.0) - from.max(step as f64);
            for (mean, amount) in self.reach(step).iter_mut().zip(amounts) {
                *mean += (amount * part) as f32;
            }
        }
    }

    /// Of the resource at this position in [`CHARTED`].
    pub(super) fn means(&self, resource: usize) -> [f64; STEPS] {
        let kept = |step: usize| self.means.get(step.checked_sub(self.first)?);
        std::array::from_fn(|step| kept(step).map_or(0.0, |means| means[resource].into()))
    }

    fn reach(&mut self, step: usize) -> &mut [f32] {
        if self.means.is_empty() {
            self.first = step;
        }
        while step < self.first {
            self.means.push_front(Default::default());
            self.first -= 1;
        }
        let position = step - self.first;
        if position >= self.means.len() {
            self.means.resize(position + 1, Default::default());
        }
        &mut self.means[position]
    }
}
