//! The dashboard's files, built into the program.

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use super::Refusal;

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("dashboard/", $name))),)*] };
}

const FILES: &[(&str, &str)] = files![
    "actions.js",
    "agent-parts.js",
    "api.js",
    "budgets.js",
    "chart.js",
    "columns.js",
    "dom.js",
    "format.js",
    "frame.js",
    "framework-actions.js",
    "framework-past.js",
    "graphs.css",
    "icon.svg",
    "index.html",
    "layout.css",
    "main.js",
    "meter.js",
    "overrides.js",
    "page-agent.js",
    "page-agents.js",
    "page-framework.js",
    "page-frameworks.js",
    "page-gate.js",
    "page-group.js",
    "page-groups.js",
    "page-log.js",
    "page-offers.js",
    "page-overview.js",
    "page-usage.js",
    "parts.js",
    "patch.js",
    "phone.css",
    "place.js",
    "polling.js",
    "reasons.js",
    "route.js",
    "stacked-chart.js",
    "table.js",
    "theme.css",
    "token.js",
    "usage-columns.js",
    "usage-period.js",
    "usage.css",
    "widgets.css",
];

pub(super) async fn serve(method: Method, uri: Uri) -> Response {
    let name =
        Some(uri.path().trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some((_, text)) = FILES.iter().find(|(other, _)| *other == name && method.is_safe()) else {
        return Refusal::new(StatusCode::NOT_FOUND, "the admin port has no such route").into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(CONTENT_TYPE, kind)], *text).into_response()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_of_the_dashboard_is_built_in() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/admin/dashboard")).unwrap();
        let mut found: Vec<_> = folder.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        found.sort();
        assert_eq!(found, Vec::from_iter(super::FILES.iter().map(|(name, _)| *name)));
    }
}
