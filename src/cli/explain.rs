//! `offergate explain`

use super::client::{Client, Target, encode};
use super::commands::Named;
use super::print::{amounts, facts, moment, nonzero, percent, section, span, table, weight};
use super::{Result, frameworks};
use crate::api::{Command, Explanation, Parent};
use crate::util::text::{counted, safe};

const MOST_OFFERS: usize = 10;

pub(super) fn run(target: Target, Named { framework }: Named) -> Result {
    let client = Client::new(target)?;
    client.show(&client.get(&format!("frameworks/{}", encode(&framework)))?, describe)
}

fn describe(explanation: &Explanation) -> String {
    let Explanation { framework, timeline, held_offers, .. } = explanation;
    let sentences: String =
        explanation.explanation.iter().map(|sentence| format!("  {}\n", safe(sentence))).collect();
    let steps = timeline.iter().map(|step| {
        [
            format!("+{:.3}s", (step.time - timeline[0].time).max(0.0)),
            step.stage.replace('_', " "),
            step.detail.clone().unwrap_or_default(),
        ]
    });
    let offers = held_offers
        .iter()
        .take(MOST_OFFERS)
        .map(|offer| [span(offer.seconds), offer.hostname.clone(), nonzero(&offer.resources)]);
    [
        format!("{} is {}\n{sentences}", safe(&framework.name), safe(&framework.reason)),
        section("Identity", &identity(explanation)),
        section("Resources", &resources(explanation)),
        section("Oldest offers held", &table([""; 3], offers)),
        section("Registration", &table([""; 3], steps)),
        explanation.launched_by.as_ref().map(parent).unwrap_or_default(),
        section("Commands", &String::from_iter(explanation.commands.iter().map(command))),
    ]
    .concat()
}

fn identity(
    Explanation { framework, labels, hostname, source, webui_url, started, .. }: &Explanation,
) -> String {
    let optional = |value: &Option<String>| value.clone().unwrap_or_default();
    facts([
        ("id", framework.id.clone()),
        ("differs by", optional(&framework.distinction)),
        ("principal", optional(&framework.principal)),
        ("user", framework.user.clone()),
        ("roles", framework.roles.join(", ")),
        ("group", optional(&framework.group)),
        ("labels", Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(", ")),
        ("hostname", optional(hostname)),
        ("source", optional(source)),
        ("web UI", optional(webui_url)),
        ("started", started.map(moment).unwrap_or_default()),
    ])
}

fn resources(Explanation { framework, .. }: &Explanation) -> String {
    let share = format!(
        "{} of the cluster; its fair share at weight {} is {}",
        percent(framework.share),
        weight(framework.weight, framework.effective_weight),
        percent(framework.fair_share)
    );
    facts([
        ("uses", nonzero(&framework.used)),
        ("measured", framework.measured.map(frameworks::measured).unwrap_or_default()),
        ("on offer", nonzero(&framework.offered)),
        ("limits", amounts(&framework.limits)),
        ("user limits", amounts(&framework.user_limits)),
        ("share", if framework.weight > 0.0 { share } else { String::new() }),
        ("strikes", if framework.strikes > 0 { framework.strikes.to_string() } else { String::new() }),
    ])
}

fn parent(Parent { framework, name, task, command, guess }: &Parent) -> String {
    let title = if *guess { "Started by (a guess, from its host)" } else { "Started by" };
    section(
        title,
        &facts([
            ("task", format!("{task} of {name} ({framework})")),
            ("command", command.clone().unwrap_or_default()),
        ]),
    )
}

fn command(Command { kind, id, count, command, environment, labels }: &Command) -> String {
    let owners =
        if *count > 1 { format!("{}, such as {id}", counted(*count, kind)) } else { format!("{kind} {id}") };
    let variables: String =
        environment.iter().map(|(name, value)| format!("    {}={}\n", safe(name), safe(value))).collect();
    let labels: String =
        labels.iter().map(|(key, value)| format!("    label {}={}\n", safe(key), safe(value))).collect();
    format!("{}\n  {}\n{labels}{variables}", safe(&owners), safe(command))
}
