//! Links a framework to the task that its scheduler runs in, which has a Spark job's own arguments.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::overview::Overview;
use crate::api::Parent;
use crate::clock::unix_time_of;
use crate::engine::FrameworkStatus;
use crate::gate::Gate;
use crate::gate::observe::Directory;
use crate::model::{FrameworkId, Process, TaskId};

/// How many of a host's latest tasks are looked at.
const MOST_CANDIDATES: usize = 16;
/// How many seconds a scheduler may take to start if nothing but timing speaks for a task. A hint makes it five times that.
const START_UP: f64 = 120.0;
const HINTS: [&str; 3] = ["spark-submit", "SparkSubmit", "mesos://"];

#[derive(Clone)]
struct Link {
    framework: FrameworkId,
    task: TaskId,
    is_guess: bool,
}

type Candidate = (f64, FrameworkId, TaskId);

pub(super) struct ParentTasks {
    gate: Arc<Gate>,
    /// The task that each framework's scheduler runs in, once that has been looked for.
    links: Mutex<HashMap<FrameworkId, Option<Link>>>,
}

impl ParentTasks {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self { gate, links: Mutex::default() }
    }

    pub(super) fn forget_gone(&self, overview: &Overview) {
        self.links.lock().retain(|id, _| overview.index_of(id).is_some());
    }

    pub(super) fn parent(&self, id: &FrameworkId) -> Option<Parent> {
        let Link { framework, task, is_guess } = self.links.lock().get(id)?.clone()?;
        let launched = self.gate.observers().task_commands.get(&framework, &Process::Task(task.clone()));
        Some(Parent {
            name: self.gate.inspect(|engine| engine.name(&framework)),
            framework: framework.text(),
            task: task.text(),
            command: launched.map(|launched| launched.command.line.clone()),
            guess: is_guess,
        })
    }

    /// Looks once for each framework.
    pub(super) fn find_links(&self, overview: &Overview) {
        let mut taken: HashSet<_> = self
            .links
            .lock()
            .values()
            .flatten()
            .map(|link| (link.framework.clone(), link.task.clone()))
            .collect();
        let new: Vec<&FrameworkStatus> = {
            let links = self.links.lock();
            overview
                .statuses
                .iter()
                .filter(|status| status.is_connected && !links.contains_key(&status.id))
                .collect()
        };
        let directory = self.gate.observers().directory();
        let hosts: Vec<Vec<String>> = new.iter().map(|status| self.hosts_of(status)).collect();
        let tasks = self.tasks_on(&directory, &hosts);
        for (status, hosts) in new.into_iter().zip(hosts) {
            let there = hosts.iter().filter_map(|host| tasks.get(host)).find(|tasks| !tasks.is_empty());
            let link = by_id(overview, &status.id)
                .or_else(|| self.guess(overview, &directory, status, there?, &taken));
            taken.extend(link.iter().map(|link| (link.framework.clone(), link.task.clone())));
            // Until a snapshot lists the framework, it may not list the task's agent either.
            if link.is_some() || directory.registered.contains_key(&status.id) {
                self.links.lock().insert(status.id.clone(), link);
            }
        }
    }

    /// The name comes first, since several hosts may share an address behind NAT.
    fn hosts_of(&self, status: &FrameworkStatus) -> Vec<String> {
        let source = self
            .gate
            .observers()
            .registrations
            .timeline(&status.id)
            .map(|timeline| timeline.source.ip().to_canonical().to_string());
        status.info.hostname.iter().cloned().chain(source).collect()
    }

    /// By host name or IP address, the latest first.
    fn tasks_on(&self, directory: &Directory, hosts: &[Vec<String>]) -> HashMap<String, Vec<Candidate>> {
        let mut tasks: HashMap<String, Vec<Candidate>> =
            hosts.iter().flatten().map(|host| (host.clone(), Vec::new())).collect();
        if tasks.is_empty() {
            return tasks;
        }
        let mut names = HashMap::<_, Vec<String>>::new();
        for site in &directory.busy {
            let own = site
                .address
                .map(|address| address.ip().to_string())
                .into_iter()
                .chain([site.host.name().into()]);
            own.filter(|name| tasks.contains_key(name))
                .for_each(|name| names.entry(&site.agent).or_default().push(name));
        }
        if names.is_empty() {
            return tasks;
        }
        for (agent, time, framework, process) in
            self.gate.observers().task_commands.on_agents(|agent| names.contains_key(agent))
        {
            let Process::Task(task) = process else { continue };
            for name in &names[&agent] {
                tasks
                    .get_mut(name)
                    .into_iter()
                    .for_each(|list| list.push((time, framework.clone(), task.clone())));
            }
        }
        tasks.values_mut().for_each(|list| list.sort_by(|a, b| b.0.total_cmp(&a.0)));
        tasks
    }

    /// Of the tasks not yet `taken`: one that names the framework, else one that starts a scheduler, else
    /// the only recent one. Among equals the earliest goes to the first to subscribe.
    fn guess(
        &self,
        overview: &Overview,
        directory: &Directory,
        status: &FrameworkStatus,
        there: &[Candidate],
        taken: &HashSet<(FrameworkId, TaskId)>,
    ) -> Option<Link> {
        let contact = self
            .gate
            .observers()
            .registrations
            .timeline(&status.id)
            .map(|timeline| unix_time_of(timeline.started));
        let started = contact
            .into_iter()
            .chain(directory.registered.get(&status.id).copied().flatten())
            .reduce(f64::min)?;
        let name = &status.info.name;
        let earlier =
            there[there.partition_point(|(time, ..)| *time > started)..].iter().take(MOST_CANDIDATES);
        let is_namesake =
            |id| overview.index_of(id).is_none_or(|index| overview.statuses[index].info.name == *name);
        let scored = earlier
            .filter(|(_, owner, task)| !is_namesake(owner) && !taken.contains(&(owner.clone(), task.clone())))
            .filter_map(|candidate @ (time, owner, task)| {
                let command =
                    &self.gate.observers().task_commands.get(owner, &Process::Task(task.clone()))?.command;
                let names_it = name.len() > 2 && command.line.contains(name);
                let score =
                    2 * u8::from(names_it) + u8::from(HINTS.iter().any(|hint| command.line.contains(hint)));
                let names_another = !names_it && command.line.contains(" --name ");
                (!command.is_spark_executor()
                    && !names_another
                    && (names_it || time + START_UP * f64::from(1 + 4 * score) > started))
                    .then_some((score, candidate))
            });
        let scored: Vec<_> = scored.collect();
        let (_, (_, owner, task)) = scored
            .iter()
            .max_by_key(|(score, _)| *score)
            .filter(|(score, _)| *score > 0 || scored.len() == 1)?;
        Some(Link { framework: owner.clone(), task: task.clone(), is_guess: true })
    }
}

/// Spark's dispatcher gives a job its own id, a dash and the id of the job's task.
fn by_id(overview: &Overview, id: &FrameworkId) -> Option<Link> {
    let bytes = id.as_ref();
    memchr::memrchr_iter(b'-', bytes).take(MOST_CANDIDATES).find_map(|dash| {
        let framework = FrameworkId::from(&bytes[..dash]);
        overview.index_of(&framework).map(|_| Link {
            framework,
            task: bytes[dash + 1..].into(),
            is_guess: false,
        })
    })
}
