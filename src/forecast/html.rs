//! A forecast as one page that needs nothing else, and runs no script.

use std::fmt::{self, Write};

use html_escape::encode_text;
use jiff::tz::TimeZone;

use super::effects::{Effect, Listing, show_mean};
use super::measure::Figures;
use super::timeline::{CHARTED, STEPS};
use super::{Forecast, Row};
use crate::policy::units::{show_seconds, show_time};
use crate::util::text::safe;

const HEAD: &str = include_str!("head.html.in");
/// Of frameworks, and of groups.
const MOST_DETAILED: usize = 500;
const HEIGHT: f64 = 100.0;

/// `file` is the name of the proposed config.
pub(crate) fn page(forecast: &Forecast, file: &str) -> Result<String, fmt::Error> {
    let mut page = HEAD.to_owned();
    writeln!(page, "<h1>What <bdi>{}</bdi> would do</h1>", text(file))?;
    lead(&mut page, forecast)?;
    method(&mut page, forecast)?;
    details(&mut page, forecast, "framework", &forecast.frameworks)?;
    if forecast.has_groups() {
        details(&mut page, forecast, "group", &forecast.groups)?;
    }
    Ok(page + "</body>\n</html>\n")
}

fn lead(page: &mut String, forecast: &Forecast) -> fmt::Result {
    if let (Some(distrust), _) = forecast.distrust_and_doubts() {
        writeln!(page, "<p class=\"warning\">{}</p>", figures(distrust))?;
    }
    writeln!(page, "<h2>What it changes</h2>\n<ul>")?;
    for change in forecast.changes_in_brief() {
        writeln!(page, "<li>{}</li>", figures(&change))?;
    }
    writeln!(page, "</ul>")?;
    if let Some(all_clear) = forecast.all_clear() {
        writeln!(page, "<h2>Who loses</h2>\n<p>{all_clear}</p>")?;
    }
    for Listing { title, effects, unlisted } in forecast.listings() {
        writeln!(page, "<h2>{title}</h2>\n<ul class=\"effects\">")?;
        for effect in &effects {
            writeln!(page, "<li><div>{}</div><div>{}</div></li>", name(effect.row), phrases(effect))?;
        }
        if unlisted > 0 {
            writeln!(page, "<li>and {unlisted} more</li>")?;
        }
        writeln!(page, "</ul>")?;
    }
    Ok(())
}

fn method(page: &mut String, forecast: &Forecast) -> fmt::Result {
    let [since, until] = ends(forecast);
    let error = forecast.replay_error * 100.0;
    writeln!(
        page,
        "<h2>How this was worked out</h2>\n<p>The traffic from {since} to {until} was replayed under the \
         <b class=\"current\">current</b> policy and under the <b class=\"proposed\">proposed</b> one. The amounts above \
         are the means of those two. The first replay is within {error:.1}% of the cluster of what was \
         <b class=\"recorded\">recorded</b>.</p>"
    )?;
    for doubt in forecast.distrust_and_doubts().1 {
        writeln!(page, "<p class=\"warning\">{}</p>", figures(doubt))?;
    }
    Ok(())
}

fn details(page: &mut String, forecast: &Forecast, kind: &str, rows: &[Row]) -> fmt::Result {
    writeln!(page, "<h2>Each {kind}</h2>")?;
    if rows.len() > MOST_DETAILED {
        let count = rows.len();
        writeln!(
            page,
            "<p>These are {MOST_DETAILED} of {count}: those that lose, and then those that gain.</p>"
        )?;
    }
    for Effect { row, .. } in forecast.effects_on(rows).into_iter().take(MOST_DETAILED) {
        writeln!(page, "<section><h3>{}</h3><div>", name(row))?;
        for resource in 0..CHARTED.len() {
            chart(page, row, resource)?;
        }
        let [since, until] = ends(forecast);
        writeln!(page, "<p class=\"axis\">{since}{until}</p></div>")?;
        table(page, row)?;
        writeln!(page, "</section>")?;
    }
    Ok(())
}

/// `resource` is a position in [`CHARTED`]. Beyond the first, only one that is used gets a chart.
fn chart(page: &mut String, row: &Row, resource: usize) -> fmt::Result {
    let runs = row.runs().map(|(run, figures)| (run, figures.timeline.means(resource)));
    let highest = runs.iter().flat_map(|(_, means)| *means).fold(0.0, f64::max);
    if highest == 0.0 && resource > 0 {
        return Ok(());
    }
    // Rounding must not make 8 into 9.
    let top = (highest * 0.999).ceil().max(1.0);
    let name = &CHARTED[resource];
    writeln!(page, "<p class=\"axis\">0 to {top} {name}</p>")?;
    writeln!(
        page,
        r#"<svg viewBox="0 -2 {STEPS} {}" preserveAspectRatio="none" role="img" aria-label="{name} over time">"#,
        HEIGHT + 4.0
    )?;
    for (run, means) in runs {
        let heights = means.map(|mean| HEIGHT * (1.0 - mean / top));
        let steps: String = heights.iter().map(|y| format!("V{y:.0}h1")).collect();
        writeln!(page, r#"<path class="{run}" d="M0,{:.0}{steps}"/>"#, heights[0])?;
    }
    writeln!(page, "</svg>")
}

/// The runs are its columns, so that it fits a phone. It has no line for a figure that all of them lack.
fn table(page: &mut String, row: &Row) -> fmt::Result {
    let runs = row.runs();
    let titles = runs.map(|(run, _)| format!(r#"<th scope="col" class="{run}">{run}</th>"#));
    writeln!(page, "<table><tr><td></td>{}</tr>", titles.concat())?;
    let mut line = |title: &str, cell: &dyn Fn(&Figures) -> Option<String>| {
        let cells = runs.map(|(_, figures)| cell(figures));
        if cells.iter().all(Option::is_none) {
            return Ok(());
        }
        let cells = cells.map(|cell| format!("<td>{}</td>", cell.map_or("–".into(), |cell| figures(&cell))));
        writeln!(page, r#"<tr><th scope="row">{}</th>{}</tr>"#, text(title), cells.concat())
    };
    for (name, _) in row.current.peak.iter() {
        let shown = |amount: f64| (amount > 0.0).then(|| show_mean(name, amount));
        line(&format!("Mean {name}"), &|figures| shown(figures.mean.get(name).to_f64()))?;
        line(&format!("Peak {name}"), &|figures| shown(figures.peak.get(name).to_f64()))?;
    }
    let length = |seconds: f64| (seconds >= 0.5).then(|| show_seconds(seconds.round()));
    line("Waiting", &|figures| length(figures.waiting_seconds))?;
    line("At a limit", &|figures| length(figures.at_limit_seconds))?;
    line("Preempted", &|figures| (figures.preempted > 0).then(|| figures.preempted.to_string()))?;
    line("Budget spent", &|figures| figures.budget_spent.map(|part| format!("{:.0}%", part * 100.0)))?;
    writeln!(page, "</table>")
}

fn ends(forecast: &Forecast) -> [String; 2] {
    [forecast.since, forecast.until].map(|time| format!("<time>{}</time>", show_time(time, &TimeZone::UTC)))
}

fn name(row: &Row) -> String {
    let id = row.id.as_ref().map(|id| format!(" <small>{}</small>", text(id)));
    format!("<bdi>{}</bdi>{}", text(&row.name), id.unwrap_or_default())
}

fn phrases(effect: &Effect<'_>) -> String {
    effect.phrases.iter().map(|phrase| format!("<p>{}</p>", figures(phrase))).collect()
}

/// Text in which no line ends between a number and its unit.
fn figures(words: &str) -> String {
    let text = text(&words.replace(" -> ", " → "));
    ["MiB", "GiB", "TiB"]
        .iter()
        .fold(text, |text, unit| text.replace(&format!(" {unit}"), &format!("&nbsp;{unit}")))
}

fn text(users: &str) -> String {
    encode_text(&safe(users)).into()
}
