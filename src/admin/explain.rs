//! All that the operator can know of one framework.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::active_state::ActiveState;
use super::override_rows::OverrideRows;
use super::overview::{Overview, SUBSCRIBING, newcomer_id};
use super::{Result, offers, rule_at};
use crate::api::{self, Explanation, Step};
use crate::clock::unix_time_of;
use crate::engine::{Diagnosis, Finding, FrameworkStatus, Reason};
use crate::gate::observe::{Pending, RegistrationStep, Timeline};
use crate::model::{FrameworkId, Process, secrets};
use crate::policy::units::{NEVER, show_seconds};

const MOST_PROCESSES: usize = 5_000;
const MOST_COMMANDS: usize = 200;

impl ActiveState {
    pub(super) fn explain(&self, text: &str, file: Option<String>) -> Result<Explanation> {
        let overview = self.overview();
        let mut explanation =
            Explanation { framework: self.find(&overview, text)?, ..Explanation::default() };
        let id = explanation.framework.id.clone();
        let status = overview.statuses.iter().find(|status| status.id.text() == id);
        let attempt = match status {
            Some(status) => overview.returning.get(&status.id),
            None => overview.newcomers.iter().find(|attempt| newcomer_id(attempt) == id),
        };
        if let Some(status) = status {
            self.identify(status, &mut explanation);
            self.diagnose(&overview, status, file, &mut explanation);
        }
        if let Some(Pending { timeline, .. }) = attempt {
            let seconds = timeline.started.elapsed().as_secs_f64();
            explanation.framework.reason = SUBSCRIBING.into();
            explanation.explanation = vec![format!(
                "It has been trying to subscribe for {seconds:.1}s, and {}.",
                timeline.holdup()
            )];
            explanation.obstacles.clear();
            explanation.timeline = steps(timeline);
            explanation.source = Some(timeline.source.to_string());
            explanation.subscribe_seconds = None;
        }
        let is_pause_told = explanation.obstacles.iter().any(|one| one.reason == Reason::Paused.as_str());
        if let Some(status) = status.filter(|_| !is_pause_told) {
            explanation.explanation.extend(describe_pause(status));
        }
        self.add_from_log(&mut explanation);
        Ok(explanation)
    }

    fn diagnose(
        &self,
        overview: &Overview,
        status: &FrameworkStatus,
        file: Option<String>,
        explanation: &mut Explanation,
    ) {
        let main_file = file.as_deref().unwrap_or("the config");
        if let Some(diagnosis) = self.gate.inspect(|engine| engine.explain(&status.id, Path::new(main_file)))
        {
            explanation.explanation = diagnosis.sentences();
            explanation.obstacles =
                diagnosis.findings.into_iter().map(|finding| obstacle(finding, main_file)).collect();
            explanation.framework.reason =
                explanation.obstacles.first().map(|first| first.reason.clone()).unwrap_or_default();
            explanation.obstacles.retain(|obstacle| obstacle.reason != Diagnosis::UNHINDERED);
        }
        if let Some(obstacle) = self.gate.master().status().obstacle() {
            explanation
                .explanation
                .insert(0, format!("Nobody gets offers at present, since there is {obstacle}."));
        }
        let overrides = OverrideRows { policy: &overview.policy, file: file.as_deref() };
        explanation.explanation.extend(overrides.describe(&status.group));
        let rule = overview
            .policy
            .rule_for(&status.info)
            .map(|rule| rule_at(&rule.place, file.as_deref(), &rule.matcher));
        let sentence = rule.as_ref().map_or("No rule matches it, so the defaults apply.".into(), |rule| {
            let place =
                rule.file.as_ref().map(|file| format!(" at {file}:{},", rule.line)).unwrap_or_default();
            format!("Its rule is the one{place} for frameworks where {}.", rule.matches)
        });
        if explanation.framework.reason != "bypassing" {
            explanation.explanation.push(sentence);
        }
        explanation.rule = rule;
    }

    fn identify(&self, status: &FrameworkStatus, explanation: &mut Explanation) {
        let FrameworkStatus { id, info, .. } = status;
        explanation.labels =
            info.labels.iter().map(|(key, value)| (key.clone(), secrets::mask_value(key, value))).collect();
        explanation.hostname = info.hostname.clone();
        explanation.webui_url = info.webui_url.as_deref().filter(|url| !url.is_empty()).map(secrets::mask);
        explanation.started = self.gate.observers().directory().registered.get(id).copied().flatten();
        explanation.commands = self.commands(id);
        explanation.launched_by = self.parent_tasks.parent(id);
        explanation.held_offers = self.held_offers(status, &BTreeSet::new(), offers::USUAL_PAGE);

        let Some(timeline) = self.gate.observers().registrations.timeline(id) else { return };
        let (subscribed, _) = *timeline.last();
        explanation.started.get_or_insert(unix_time_of(subscribed));
        explanation.source = Some(timeline.source.to_string());
        explanation.subscribe_seconds = Some((subscribed - timeline.started).as_secs_f64());
        let later = self
            .gate
            .inspect(|engine| engine.details(id))
            .map(|d| [("first_offer", d.first_offer), ("first_launch", d.first_launch)]);
        let later = later.into_iter().flatten().filter_map(|(stage, at)| {
            Some(Step { stage: stage.into(), time: unix_time_of(at?), detail: None })
        });
        explanation.timeline = steps(&timeline).into_iter().chain(later).collect();
    }

    /// Each command once, the latest first.
    fn commands(&self, id: &FrameworkId) -> Vec<api::Command> {
        let mut launches = self.gate.observers().task_commands.of(id, MOST_PROCESSES);
        launches.sort_by(|(_, a), (_, b)| b.time.total_cmp(&a.time));
        let mut commands = Vec::new();
        let mut places = BTreeMap::new();
        for (process, launched) in &launches {
            let (kind, id) = match process {
                Process::Task(task) => ("task", task.text()),
                Process::Executor(_, executor) => ("executor", executor.text()),
            };
            let place = *places.entry((kind, &launched.command.line)).or_insert_with(|| {
                let command = launched.command.line.clone();
                let environment = launched.command.environment.iter().cloned().collect();
                let labels = launched.command.labels.iter().cloned().collect();
                commands.push(api::Command { kind: kind.into(), id, count: 0, command, environment, labels });
                commands.len() - 1
            });
            commands[place].count += 1;
        }
        commands.truncate(MOST_COMMANDS);
        commands
    }
}

/// One that is not what stands in the framework's way now.
fn describe_pause(status: &FrameworkStatus) -> Option<String> {
    let length = match status.paused_for? {
        left if left < NEVER / 2 => format!(" for another {}", show_seconds(left.as_secs_f64().round())),
        _ => String::new(),
    };
    let effect = match status.is_connected {
        true => "which has no effect while the mode switch is on observe",
        false => "which still holds when its scheduler is back",
    };
    Some(format!("An operator has paused it{length}, {effect}. `offergate resume` ends the pause."))
}

fn obstacle(Finding { reason, cause, advice }: Finding, main_file: &str) -> api::Obstacle {
    let (file, line) = advice
        .place
        .map(|place| (place.file_or(main_file.as_ref()).display().to_string(), place.line))
        .unzip();
    api::Obstacle {
        reason: reason.into(),
        cause,
        advice: advice.sentence,
        key: advice.key,
        file,
        line: line.flatten(),
    }
}

fn steps(timeline: &Timeline) -> Vec<Step> {
    let steps = timeline.steps.iter().map(|(at, stage)| Step {
        stage: stage.as_str().into(),
        time: unix_time_of(*at),
        detail: match stage {
            RegistrationStep::MasterTried(master) => Some(master.to_string()),
            RegistrationStep::Refused(cause) => Some(cause.clone()),
            RegistrationStep::FirstContact | RegistrationStep::Subscribed => None,
        },
    });
    steps.collect()
}
