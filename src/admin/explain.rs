//! All that the operator can know of one framework.

use std::collections::BTreeMap;

use super::overview::{Overview, SUBSCRIBING, amounts, newcomer_id};
use super::{Insight, Result};
use crate::api::{self, Explanation, Step};
use crate::clock::unix_time_of;
use crate::engine::{Diagnosis, Standing};
use crate::gate::{Pending, Stage, Timeline};
use crate::model::{FrameworkId, Process, secrets};

const MOST_PROCESSES: usize = 5_000;
const MOST_COMMANDS: usize = 200;
const MOST_OFFERS: usize = 200;

impl Insight {
    pub(super) fn explain(&self, text: &str, file: Option<String>) -> Result<Explanation> {
        let overview = self.overview();
        let mut explanation =
            Explanation { framework: self.find(&overview, text)?, ..Explanation::default() };
        let id = explanation.framework.id.clone();
        let standing = overview.standings.iter().find(|standing| standing.id.text() == id);
        let attempt = match standing {
            Some(standing) => overview.returning.get(&standing.id),
            None => overview.newcomers.iter().find(|attempt| newcomer_id(attempt) == id),
        };
        if let Some(standing) = standing {
            self.identify(standing, &mut explanation);
            self.diagnose(&overview, standing, file, &mut explanation);
        }
        if let Some(Pending { timeline, .. }) = attempt {
            let seconds = timeline.started.elapsed().as_secs_f64();
            explanation.framework.reason = SUBSCRIBING.into();
            explanation.explanation = vec![format!(
                "It has been trying to subscribe for {seconds:.1}s, and {}.",
                timeline.holdup()
            )];
            (explanation.timeline, explanation.source) = (steps(timeline), Some(timeline.source.to_string()));
            explanation.subscribe_seconds = None;
        }
        Ok(explanation)
    }

    pub(super) fn oldest_offers(&self) -> Vec<api::HeldOffer> {
        let mut standings = self.overview().standings;
        standings.sort_by_key(|standing| std::cmp::Reverse(standing.oldest_offer));
        let holders = standings.iter().take(MOST_OFFERS).filter(|standing| standing.offers > 0);
        let mut offers: Vec<_> = holders.flat_map(|standing| self.held_offers(standing)).collect();
        offers.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        offers.truncate(MOST_OFFERS);
        offers
    }

    fn diagnose(
        &self,
        overview: &Overview,
        standing: &Standing,
        file: Option<String>,
        explanation: &mut Explanation,
    ) {
        if let Some(Diagnosis { reason, sentences }) = self.gate.read(|engine| engine.explain(&standing.id)) {
            (explanation.framework.reason, explanation.explanation) = (reason.into(), sentences);
        }
        if let Some(obstacle) = self.gate.master.leadership().obstacle() {
            explanation
                .explanation
                .insert(0, format!("Nobody gets offers at present, since there is {obstacle}."));
        }
        let rule = overview.policy.rule_for(&standing.info);
        let sentence = rule.map_or("No rule matches it, so the defaults apply.".into(), |rule| {
            let place = file.as_ref().map(|file| format!(" at {file}:{},", rule.line)).unwrap_or_default();
            format!("Its rule is the one{place} for frameworks where {}.", rule.matcher)
        });
        explanation.explanation.extend((explanation.framework.reason != "bypassing").then_some(sentence));
        explanation.rule =
            rule.map(|rule| api::Rule { file, line: rule.line, matches: rule.matcher.to_string() });
    }

    fn identify(&self, standing: &Standing, explanation: &mut Explanation) {
        let Standing { id, info, .. } = standing;
        explanation.labels =
            info.labels.iter().map(|(key, value)| (key.clone(), secrets::mask_value(key, value))).collect();
        explanation.hostname = info.hostname.clone();
        explanation.webui_url = info.webui_url.as_deref().filter(|url| !url.is_empty()).map(secrets::mask);
        explanation.started = self.gate.directory().registered.get(id).copied().flatten();
        (explanation.commands, explanation.launched_by) = (self.commands(id), self.parent(id));
        explanation.held_offers = self.held_offers(standing);

        let Some(timeline) = self.gate.arrivals.timeline(id) else { return };
        let (subscribed, _) = *timeline.last();
        explanation.started.get_or_insert(unix_time_of(subscribed));
        explanation.source = Some(timeline.source.to_string());
        explanation.subscribe_seconds = Some((subscribed - timeline.started).as_secs_f64());
        let later = self
            .gate
            .read(|engine| engine.details(id))
            .map(|d| [("first_offer", d.first_offer), ("first_launch", d.first_launch)]);
        let later = later.into_iter().flatten().filter_map(|(stage, at)| {
            Some(Step { stage: stage.into(), time: unix_time_of(at?), detail: None })
        });
        explanation.timeline = steps(&timeline).into_iter().chain(later).collect();
    }

    /// Each command once, the latest first.
    fn commands(&self, id: &FrameworkId) -> Vec<api::Command> {
        let mut launches = self.gate.commands.of(id, MOST_PROCESSES);
        launches.sort_by(|(_, a), (_, b)| b.time.total_cmp(&a.time));
        let (mut commands, mut places) = (Vec::new(), BTreeMap::new());
        for (process, launched) in &launches {
            let (kind, id) = match process {
                Process::Task(task) => ("task", task.text()),
                Process::Executor(_, executor) => ("executor", executor.text()),
            };
            let place = *places.entry((kind, &launched.command.line)).or_insert_with(|| {
                let (command, environment) =
                    (launched.command.line.clone(), launched.command.environment.iter().cloned().collect());
                commands.push(api::Command { kind: kind.into(), id, count: 0, command, environment });
                commands.len() - 1
            });
            commands[place].count += 1;
        }
        commands.truncate(MOST_COMMANDS);
        commands
    }

    fn held_offers(&self, standing: &Standing) -> Vec<api::HeldOffer> {
        let held = self.gate.read(|engine| engine.held_offers(&standing.id, MOST_OFFERS));
        let offers = held.into_iter().map(|offer| api::HeldOffer {
            id: offer.id.text(),
            framework: standing.id.text(),
            name: standing.info.name.clone(),
            hostname: offer.hostname,
            resources: amounts(&offer.amounts),
            seconds: offer.age.as_secs_f64(),
        });
        offers.collect()
    }
}

fn steps(timeline: &Timeline) -> Vec<Step> {
    let steps = timeline.steps.iter().map(|(at, stage)| Step {
        stage: stage.as_str().into(),
        time: unix_time_of(*at),
        detail: match stage {
            Stage::MasterTried(master) => Some(master.to_string()),
            Stage::Refused(cause) => Some(cause.clone()),
            Stage::FirstContact | Stage::Subscribed => None,
        },
    });
    steps.collect()
}
