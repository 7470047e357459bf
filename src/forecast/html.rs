//! A forecast as one page that needs nothing else, and runs no script.

use std::fmt::{self, Write};

use html_escape::encode_text;
use jiff::tz::TimeZone;

use super::measure::Figures;
use super::{Forecast, Row};
use crate::model::Name;
use crate::policy::units::{show_seconds, show_time};
use crate::util::text::safe;

const HEAD: &str = include_str!("head.html.in");
const MOST_GROUPS: usize = 500;
const HEIGHT: f64 = 100.0;

/// `file` is the name of the proposed config.
pub(crate) fn page(forecast: &Forecast, file: &str) -> Result<String, fmt::Error> {
    let Forecast { since, until, replay_error, warnings, groups, .. } = forecast;
    let mut page = HEAD.to_owned();
    let [since, until] = [since, until].map(|time| show_time(*time, &TimeZone::UTC));
    writeln!(page, "<h1>What {} would do</h1>", text(file))?;
    writeln!(
        page,
        "<p>The traffic from {since} to {until} was replayed under the policy in force and under this file."
    )?;
    writeln!(
        page,
        "The first replay is within {:.1}% of the cluster of what was recorded.</p>",
        replay_error * 100.0
    )?;
    for warning in warnings {
        writeln!(page, "<p class=\"warning\">{}</p>", text(warning))?;
    }
    for group in groups.iter().take(MOST_GROUPS) {
        writeln!(
            page,
            "<section><h2>{} <small>{:+.1}% of the cluster</small></h2>",
            text(&group.name),
            group.change * 100.0
        )?;
        chart(&mut page, group)?;
        writeln!(page, "<p class=\"axis\"><span>{since}</span><span>{until}</span></p>")?;
        table(&mut page, group)?;
        writeln!(page, "</section>")?;
    }
    if groups.len() > MOST_GROUPS {
        writeln!(page, "<p>These are the {MOST_GROUPS} of {} groups that lose most.</p>", groups.len())?;
    }
    Ok(page + "</body>\n</html>\n")
}

fn chart(page: &mut String, group: &Row) -> fmt::Result {
    let runs = group.runs();
    let top =
        runs.iter().flat_map(|(_, figures)| &figures.cpus).fold(1.0, |top: f64, cpus| top.max(*cpus)).ceil();
    let steps = runs.iter().map(|(_, figures)| figures.cpus.len()).max().unwrap_or(0).max(1);
    writeln!(page, "<p class=\"axis\">{top} cpus</p>")?;
    writeln!(
        page,
        r#"<svg viewBox="0 -2 {steps} {}" preserveAspectRatio="none" role="img" aria-label="Cpus over time">"#,
        HEIGHT + 4.0
    )?;
    for (run, figures) in runs {
        let heights = (0..steps).map(|step| HEIGHT * (1.0 - figures.cpus.get(step).unwrap_or(&0.0) / top));
        let path: String = heights.enumerate().map(|(step, y)| format!("L{step},{y:.1}h1")).collect();
        writeln!(page, r#"<path class="{run}" d="M{}"/>"#, &path[1..])?;
    }
    writeln!(page, "</svg>")
}

fn table(page: &mut String, group: &Row) -> fmt::Result {
    let titles = ["Mean cpus", "Peak cpus", "Mean GiB", "Waiting", "At a limit", "Preempted", "Budget spent"];
    writeln!(page, "<table><tr><td></td><th>{}</th></tr>", titles.join("</th><th>"))?;
    for (run, Figures { mean, peak, waiting_seconds, at_limit_seconds, preempted, budget_spent, .. }) in
        group.runs()
    {
        let length = |seconds: &f64| show_seconds(seconds.round());
        let cells = [
            format!("{:.1}", mean.get(&Name::Cpus).to_f64()),
            peak.get(&Name::Cpus).to_string(),
            format!("{:.1}", mean.get(&Name::Mem).to_f64() / 1024.0),
            length(waiting_seconds),
            length(at_limit_seconds),
            preempted.to_string(),
            budget_spent.map(|part| format!("{:.0}%", part * 100.0)).unwrap_or_default(),
        ];
        writeln!(page, r#"<tr><th class="{run}">{run}</th><td>{}</td></tr>"#, cells.join("</td><td>"))?;
    }
    writeln!(page, "</table>")
}

fn text(users: &str) -> String {
    encode_text(&safe(users)).into()
}
