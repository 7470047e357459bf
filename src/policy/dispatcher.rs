//! Spark's dispatcher runs each job's driver as a task. If drivers took all of a limit, no job could start an executor.

use super::Policy;
use super::group::GroupPath;
use crate::model::{FrameworkInfo, Name, Quantities, TaskId};

const USUAL_NAME: &str = "Spark Cluster";
/// The dispatcher always subscribes with this, and with the address of its page.
const FAILOVER_TIMEOUT: f64 = i32::MAX as f64;

/// One that has been renamed is known by how it subscribes, for as long as it has launched only drivers.
pub(crate) fn is_dispatcher(framework: &FrameworkInfo, has_launched_other_tasks: bool) -> bool {
    let subscribes_so = framework.failover_timeout == FAILOVER_TIMEOUT && framework.webui_url.is_some();
    framework.name == USUAL_NAME || subscribes_so && !has_launched_other_tasks
}

pub(crate) fn is_driver(task: &TaskId) -> bool {
    task.as_ref().starts_with(b"driver-")
}

impl Policy {
    /// Half of each limit that a dispatcher shares with its jobs. A rule of its own that names a resource decides that.
    pub(crate) fn limits_for_drivers(&self, dispatcher: &FrameworkInfo, total: &Quantities) -> Quantities {
        let job = FrameworkInfo { id: None, name: String::new(), ..dispatcher.clone() };
        let jobs_group = self.settings_for(&job).group_of(&job);
        let own_group = self.settings_for(dispatcher).group_of(dispatcher);
        let mut shared = self.user(&dispatcher.user).unwrap_or_default().limits.resolve(total);
        for group in own_group.lineage().filter(|group: &GroupPath| jobs_group.is_within(group)) {
            shared.tighten(&self.group(&group).limits.resolve(total));
        }

        let jobs_rule = self.rule_for(&job).map(|rule| &rule.place);
        let own_rule = self.rule_for(dispatcher).filter(|rule| Some(&rule.place) != jobs_rule);
        let is_stated =
            |name: &Name| own_rule.is_some_and(|rule| rule.keys.0.contains_key(&format!("limits.{name}")));
        let unstated = shared.iter().filter(|(name, _)| !is_stated(name));
        unstated.map(|(name, limit)| (name.clone(), limit.split(2))).collect()
    }
}
