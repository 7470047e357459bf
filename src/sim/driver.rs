//! The loop that drives the engine in virtual time, for forecasts and tests alike.

use super::cluster::{Cluster, Notice};
use super::front::Front;
use crate::engine::Effect;
use crate::model::FrameworkId;

/// What is around the engine. Its users differ in their jobs, and in how long messages take.
pub(crate) trait Driver {
    fn front(&mut self) -> &mut Front;

    fn cluster(&mut self) -> &mut Cluster;

    /// The position of a job that may have a call to make, or for which the gate may have one.
    fn next_caller(&mut self) -> Option<usize>;

    fn make_call(&mut self, job: usize);

    fn carry_out(&mut self, effect: Effect);

    fn notify(&mut self, id: &FrameworkId, notice: Notice);

    /// Passes on all that the engine, the jobs and the master have to say, until nobody has more.
    fn run_until_quiet(&mut self) {
        loop {
            if let Some(effect) = self.front().engine.poll_effect() {
                self.carry_out(effect);
            } else if let Some(job) = self.next_caller() {
                self.make_call(job);
            } else if self.cluster().notices.is_empty() {
                return;
            } else {
                for (id, notice) in std::mem::take(&mut self.cluster().notices) {
                    self.notify(&id, notice);
                }
            }
        }
    }
}
