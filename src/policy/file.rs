//! Reads the tables of a config file, and reports every fault in one pass.

mod budget;
mod table;
mod text;
mod values;

use std::path::Path;

use table::{Item, Source, Table};
use toml::de::DeTable;

use super::group::{GroupName, GroupRule, Template};
use super::matcher::{Conditions, Subject};
use super::{
    AgentMatch, AgentRule, Config, FailoverConfig, FrameworkMatch, GroupPath, Identity, Masters, MesosConfig,
    Overrides, Policy, ProxyConfig, Report, Rule, Settings, Sharing, lint,
};

/// Returns the config with its warnings. `masters` replaces the file's list.
pub(crate) fn read(file: &Path, bytes: &[u8], masters: Option<&Masters>) -> Result<(Config, Report), Report> {
    let mut report = Report { file: file.into(), ..Report::default() };
    let text = match text::decode(bytes) {
        Ok(text) => text,
        Err((line, cause)) => {
            report.error(Some(line), cause);
            return Err(report);
        }
    };
    let source = Source::new(&text, report);
    let config = match DeTable::parse(&text) {
        Ok(document) => Some(source.root(document.get_ref(), |root| read_config(root, masters))),
        Err(error) => {
            let line = error.span().map(|span| source.line_at(span.start));
            source.error(line, text::explain_syntax(&text, line, error.message()));
            None
        }
    };
    let mut report = source.into_report();
    if let Some(config) = config.as_ref().filter(|_| !report.has_errors()) {
        lint::check(config, &mut report);
    }
    match config {
        Some(config) if !report.has_errors() => Ok((config, report)),
        _ => Err(report),
    }
}

fn read_config(root: &mut Table<'_>, masters: Option<&Masters>) -> Config {
    let mut base = Settings::default();
    let mesos = root.section("mesos", |table| read_mesos(table, masters));
    let proxy = root.section("proxy", |table| {
        base.mode = table.value("mode", values::mode).unwrap_or(base.mode);
        read_proxy(table, &mesos.masters)
    });
    let defaults = root.section("defaults", read_overrides).apply_to(base);
    let rules = root.sections("frameworks", |table| Rule {
        line: table.line(),
        matcher: FrameworkMatch(table.section("match", read_framework_match)),
        settings: read_overrides(table).apply_to(defaults.clone()),
    });
    let groups = root.section("groups", |table| table.entries().iter().filter_map(read_group).collect());
    let agents = root.sections("agents", read_agents);
    let sharing = root.section("sharing", read_sharing);
    Config { proxy, mesos, policy: Policy { defaults, rules, groups, agents, sharing } }
}

fn read_sharing(table: &mut Table<'_>) -> Sharing {
    Sharing {
        half_life: table.value("half_life", values::half_life).flatten(),
        time_zone: table.value("time_zone", values::time_zone).unwrap_or(Sharing::default().time_zone),
    }
}

fn read_proxy(table: &mut Table<'_>, masters: &Masters) -> ProxyConfig {
    let default = ProxyConfig::default();
    let has_tls = table.has("tls");
    let (identity, client_ca_file) = table.section("tls", |tls| {
        if has_tls {
            tls.require("cert_file", "cert_file = \"gate.pem\"");
        }
        (read_identity(tls), tls.value("client_ca_file", values::path))
    });
    let proxy = ProxyConfig {
        listen: table.value("listen", values::socket).unwrap_or(default.listen),
        admin: table.value("admin", values::socket).unwrap_or(default.admin),
        advertise: table.value("advertise", values::authority),
        state_dir: table.value("state_dir", values::path),
        failover: FailoverConfig {
            floor: table.value("min_failover_timeout", values::duration).unwrap_or(default.failover.floor),
            grace: table.value("return_grace", values::positive_duration).unwrap_or(default.failover.grace),
        },
        identity,
        client_ca_file,
        driver_credentials: table.value("driver_credentials", values::path),
        driver_networks: table.value("driver_networks", values::networks).unwrap_or_default(),
        admin_token_file: table.value("admin_token_file", values::path),
        election: table.value("election", |item| values::election(item, masters)),
        measure_interval: table
            .value("measure_interval", values::positive_duration)
            .unwrap_or(default.measure_interval),
        keep_usage: table.value("keep_usage", values::positive_duration).unwrap_or(default.keep_usage),
    };
    if proxy.listen == proxy.admin && proxy.listen.port() != 0 {
        table.error("`listen` and `admin` are the same address");
    }
    if !proxy.admin.ip().is_loopback() && !table.has("admin_token_file") {
        table.error("`admin` is not a loopback address, so it needs `admin_token_file`");
    }
    if proxy.election.is_some() && proxy.listen.ip().is_unspecified() && !table.has("advertise") {
        table.error(
            "`election` publishes this gate's address, so set `advertise` or listen on one IP address",
        );
    }
    proxy
}

fn read_mesos(table: &mut Table<'_>, masters: Option<&Masters>) -> MesosConfig {
    let listed = table.value("masters", values::masters).unwrap_or_default();
    if masters.is_none() {
        table.require("masters", "masters = [\"master1:5050\"]");
    }
    table.require_together("principal", "secret_file");
    MesosConfig {
        masters: masters.cloned().unwrap_or(listed),
        principal: table.value("principal", |item| item.text().map(String::from)),
        secret_file: table.value("secret_file", values::path),
        ca_file: table.value("ca_file", values::path),
        identity: read_identity(table),
    }
}

fn read_identity(table: &mut Table<'_>) -> Option<Identity> {
    table.require_together("cert_file", "key_file");
    let (cert_file, key_file) =
        (table.value("cert_file", values::path), table.value("key_file", values::path));
    Some(Identity { cert_file: cert_file?, key_file: key_file? })
}

fn read_overrides(table: &mut Table<'_>) -> Overrides {
    Overrides {
        limits: table.value("limits", values::limits).unwrap_or_default(),
        min_offer: table.value("min_offer", values::resources).unwrap_or_default(),
        max_offer: table.value("max_offer", values::resources).unwrap_or_default(),
        hold: table.value("hold", values::positive_duration),
        contended_hold: table.value("contended_hold", values::positive_duration),
        max_refuse: table.value("max_refuse", values::positive_duration),
        keep_room: table.value("keep_room", values::duration),
        weight: table.value("weight", values::weight),
        group: table.value("group", |item| Template::parse(item.text()?)),
        preemptible: table.value("preemptible", values::flag),
        min_run_time: table.value("min_run_time", values::duration),
        preempt_grace: table.value("preempt_grace", values::grace),
        share_preempt_after: table.value("share_preempt_after", values::duration),
        mode: table.value("mode", values::mode),
    }
}

fn read_framework_match(table: &mut Table<'_>) -> Conditions {
    let plain = [
        ("name", Subject::Name),
        ("role", Subject::Role),
        ("principal", Subject::Principal),
        ("user", Subject::User),
        ("hostname", Subject::Hostname),
        ("id", Subject::Id),
    ];
    read_conditions(table, plain, ("labels", Subject::Label))
}

fn read_conditions<const N: usize>(
    table: &mut Table<'_>,
    plain: [(&'static str, Subject); N],
    (pairs_key, pair_subject): (&'static str, fn(String) -> Subject),
) -> Conditions {
    let mut conditions = Conditions::default();
    for (key, subject) in plain {
        conditions.0.extend(table.value(key, values::pattern).map(|pattern| (subject, pattern)));
    }
    for pair in table.section(pairs_key, Table::entries) {
        conditions
            .0
            .extend(pair.read(values::pattern).map(|pattern| (pair_subject(pair.key.into()), pattern)));
    }
    conditions
}

fn read_group(item: &Item<'_>) -> Option<GroupRule> {
    let name = item.read(|item| GroupName::new(GroupPath::parse(item.key)?))?;
    item.table(|table| {
        let (limits, max_frameworks) = table.value("limits", values::group_limits).unwrap_or_default();
        GroupRule {
            line: table.line(),
            name,
            limits,
            max_frameworks,
            guarantees: table.value("guarantees", values::resources).unwrap_or_default(),
            weight: table.value("weight", values::weight),
            preempt_after: table.value("preempt_after", values::duration),
            share_preempt_after: table.value("share_preempt_after", values::duration),
            keep_free: table.value("keep_free", values::resources).unwrap_or_default(),
            budget: table.value("budget", budget::read),
        }
    })
}

fn read_agents(table: &mut Table<'_>) -> AgentRule {
    table.require("only", "only = [\"ml\"]");
    let matcher = table.section("match", |table| {
        read_conditions(table, [("hostname", Subject::Hostname)], ("attributes", Subject::Attribute))
    });
    AgentRule {
        line: table.line(),
        matcher: AgentMatch(matcher),
        only: table.value("only", values::group_paths).unwrap_or_default(),
    }
}
