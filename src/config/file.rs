//! Reads the tables of a config file, and reports every fault in one pass.

mod amounts;
mod bounds;
mod budget;
mod rules;
mod table;
mod text;
pub(crate) mod values;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use toml::de::DeTable;

pub(crate) use text::without_comments;

use super::address::Masters;
use super::report::Report;
use super::{
    Config, FailoverConfig, Identity, MesosConfig, OperatorCalls, Permission, ProxyConfig, RecordingConfig,
    TokenFile, lint,
};
use crate::model::OverrideOrder;
use crate::policy::{Override, Place, Policy, Settings, Sharing};
use bounds::Bounds;
use table::{Source, Table};

/// The name of the token in `admin_token_file`.
pub(crate) const ADMIN_TOKEN: &str = "admin";
pub(crate) const MOST_INCLUDED: usize = 1000;
/// What holds for everybody is not left to one team's file.
const ONLY_IN_THE_MAIN_FILE: [&str; 6] = ["include", "proxy", "mesos", "defaults", "sharing", "tokens"];

/// Files with their contents, or why those cannot be had.
pub(crate) type Files = Vec<(PathBuf, Result<Vec<u8>, String>)>;

/// For a config that is whole in itself.
pub(crate) fn read(file: &Path, bytes: &[u8], masters: Option<&Masters>) -> Result<(Config, Report), Report> {
    read_with_includes(file, bytes, masters, |_| Err("only this one file was given".into()))
}

/// Returns the config with its warnings. `masters` replaces the file's list, and `load` gets the globs of `include`.
pub(crate) fn read_with_includes(
    file: &Path,
    bytes: &[u8],
    masters: Option<&Masters>,
    load: impl FnOnce(&[String]) -> Result<Files, String>,
) -> Result<(Config, Report), Report> {
    let mut report = Report::new(file);
    let bounds = Rc::default();
    let main = parse(None, bytes, &mut report, &bounds, |root| {
        let included = root.value("include", |item| load(&values::globs(item)?));
        (included.unwrap_or_default(), read_config(root, masters))
    });
    let Some((included, mut config)) = main else { return Err(report) };
    for (file, contents) in included {
        let file = Some(Arc::from(file));
        match contents {
            Ok(bytes) => {
                _ = parse(file, &bytes, &mut report, &bounds, |root| read_included(root, &mut config.policy))
            }
            Err(cause) => report.error(&Place { file, line: None }, format!("cannot read the file: {cause}")),
        }
    }
    rules::refuse_duplicates(&config.policy, &mut report);
    if report.has_errors() {
        return Err(report);
    }
    config.policy.index();
    lint::check(&config, &mut report);
    Ok((config, report))
}

/// An override that was given by command means what the same keys would in a file. Warnings come second.
pub(crate) fn read_order(order: &OverrideOrder) -> Result<(Override, Vec<String>), String> {
    let OverrideOrder { group, limits, guarantees, weight, keep_free, from, until, note, .. } = order;
    let texts = [
        ("group", &Some(group.clone())),
        ("limits", limits),
        ("guarantees", guarantees),
        ("keep_free", keep_free),
        ("note", note),
    ];
    let mut keys = toml::Table::from_iter(
        texts.into_iter().filter_map(|(key, text)| Some((key.into(), text.clone()?.into()))),
    );
    keys.extend(weight.map(|weight| ("weight".into(), weight.into())));
    for (key, time) in [("from", from), ("until", until)] {
        let time =
            jiff::Timestamp::from_second(*time as i64).map_err(|_| format!("`{key}` is out of range"))?;
        keys.insert(key.into(), time.to_string().into());
    }
    let mut report = Report::default();
    let read = parse(None, keys.to_string().as_bytes(), &mut report, &Rc::default(), |table| {
        rules::read_override(table, &Policy::default())
    });
    let messages =
        Vec::from_iter(report.diagnostics.iter().map(|one| one.message.trim_start_matches(": ").to_owned()));
    match read.flatten() {
        Some(read) if !report.has_errors() => {
            Ok((Override { order: Some(order.clone().into()), ..read }, messages))
        }
        _ => Err(messages.join("; ")),
    }
}

/// What can be made out of `[proxy]` in a file that may have faults, to find the state that goes with it.
pub(crate) fn salvage_proxy(file: &Path, bytes: &[u8]) -> Option<ProxyConfig> {
    let text = text::decode(bytes).ok()?;
    let bounds = Rc::new(Bounds::default());
    bounds.count_text(&text).ok()?;
    let (document, _) = DeTable::parse_recoverable(&text);
    let source = Source::new(None, &text, Report::new(file), bounds);
    let read = |table: &mut Table<'_>| read_proxy(table, &Masters::default(), true);
    Some(source.root(document.get_ref(), |root| root.section("proxy", read)))
}

/// The text of a valid file without its comments, addresses, tokens and anything else that is not policy.
pub(crate) fn policy_only(bytes: &[u8]) -> String {
    let mut root: toml::Table =
        text::decode(bytes).ok().and_then(|text| text.parse().ok()).unwrap_or_default();
    root.retain(|key, _| !["mesos", "tokens"].contains(&key));
    if let Some(proxy) = root.get_mut("proxy").and_then(toml::Value::as_table_mut) {
        proxy.retain(|key, _| key == "mode");
    }
    root.to_string()
}

fn parse<T>(
    file: Option<Arc<Path>>,
    bytes: &[u8],
    report: &mut Report,
    bounds: &Rc<Bounds>,
    read: impl FnOnce(&mut Table<'_>) -> T,
) -> Option<T> {
    let text = text::decode(bytes);
    let text = text
        .map_err(|(line, cause)| report.error(&Place { file: file.clone(), line: Some(line) }, cause))
        .ok()?;
    let source = Source::new(file, &text, std::mem::take(report), bounds.clone());
    let outcome = match bounds.count_text(&text).map(|()| DeTable::parse(&text)) {
        Ok(Ok(document)) => Some(source.root(document.get_ref(), read)),
        Ok(Err(error)) => {
            let line = error.span().map(|span| source.line_at(span.start));
            source.error(line, text::explain_syntax(&text, line, error.message()));
            None
        }
        Err((offset, cause)) => {
            source.error(Some(source.line_at(offset)), cause);
            None
        }
    };
    *report = source.into_report();
    outcome
}

fn read_config(root: &mut Table<'_>, masters: Option<&Masters>) -> Config {
    let mut base = Settings::default();
    let has_tokens = root.has("tokens");
    let mesos = root.section("mesos", |table| read_mesos(table, masters));
    let mut proxy = root.section("proxy", |table| {
        table.set("mode", &mut base.mode, values::mode);
        read_proxy(table, &mesos.masters, has_tokens)
    });
    root.sections("tokens", |table| read_token(table, &mut proxy));
    let (default_keys, defaults) =
        root.section("defaults", |table| (table.key_places(), rules::read_settings(table, base)));
    let mut policy = Policy::new(defaults, default_keys, root.section("sharing", read_sharing));
    rules::read_into(root, &mut policy);
    Config { proxy, mesos, policy }
}

fn read_included(root: &mut Table<'_>, policy: &mut Policy) {
    for key in ONLY_IN_THE_MAIN_FILE {
        root.refuse(key, "this belongs in the main file, and not in one that it includes");
    }
    rules::read_into(root, policy);
}

fn read_token(table: &mut Table<'_>, proxy: &mut ProxyConfig) {
    table.require("name", "name = \"grafana\"");
    table.require("file", "file = \"grafana.token\"");
    table.require("may", "may = \"read\"");
    let name = table.value("name", |item| match item.text()?.trim() {
        "" => Err("a token needs a name, for the log".into()),
        ADMIN_TOKEN if proxy.admin_token_file.is_some() => {
            Err("this is the name of the token in admin_token_file".into())
        }
        name if proxy.tokens.iter().any(|token| token.name == name) => {
            Err(format!("two tokens are named {name:?}"))
        }
        name => Ok(name.to_owned()),
    });
    let permissions = [Permission::Read, Permission::Operate].map(|may| (may.as_str(), may));
    let file = table.value("file", values::path);
    let may = table.value("may", |item| values::one_of(item, &permissions));
    if let (Some(name), Some(file), Some(may)) = (name, file, may) {
        proxy.tokens.push(TokenFile { name, file, may });
    }
}

fn read_sharing(table: &mut Table<'_>) -> Sharing {
    Sharing {
        half_life: table.value("half_life", values::half_life).flatten(),
        time_zone: table.value("time_zone", values::time_zone).unwrap_or(Sharing::default().time_zone),
        pack: table.value("pack", values::flag).unwrap_or(false),
    }
}

fn read_proxy(table: &mut Table<'_>, masters: &Masters, has_tokens: bool) -> ProxyConfig {
    let default = ProxyConfig::default();
    let operator_calls = [OperatorCalls::Refuse, OperatorCalls::Pass].map(|choice| (choice.as_str(), choice));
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
        state_dir: table.value("state_dir", values::state_dir).unwrap_or(default.state_dir),
        operator_calls: table
            .value("operator_calls", |item| values::one_of(item, &operator_calls))
            .unwrap_or(default.operator_calls),
        failover: FailoverConfig {
            floor: table.value("min_failover_timeout", values::duration).unwrap_or(default.failover.floor),
            grace: table.value("return_grace", values::positive_duration).unwrap_or(default.failover.grace),
        },
        identity,
        client_ca_file,
        driver_credentials: table.value("driver_credentials", values::path),
        driver_networks: table.value("driver_networks", values::networks).unwrap_or_default(),
        admin_token_file: table.value("admin_token_file", values::path),
        tokens: Vec::new(),
        election: table.value("election", |item| values::election(item, masters)),
        measure_interval: table
            .value("measure_interval", values::positive_duration)
            .unwrap_or(default.measure_interval),
        keep_usage: table.value("keep_usage", values::positive_duration).unwrap_or(default.keep_usage),
        recording: RecordingConfig {
            keep: table.value("keep_recording", values::positive_duration).unwrap_or(default.recording.keep),
            size: table.value("recording_size", amounts::bytes).unwrap_or(default.recording.size),
        },
    };
    if proxy.listen == proxy.admin && proxy.listen.port() != 0 {
        table.error("`listen` and `admin` are the same address");
    }
    if !proxy.admin.ip().is_loopback() && !table.has("admin_token_file") && !has_tokens {
        table.error("`admin` is not a loopback address, so it needs `admin_token_file` or [[tokens]]");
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
        has_password_in_file: matches!(&listed, Masters::ZooKeeper(address) if address.digest.is_some()),
        masters: masters.cloned().unwrap_or(listed),
        principal: table.value("principal", |item| item.text().map(String::from)),
        secret_file: table.value("secret_file", values::path),
        ca_file: table.value("ca_file", values::path),
        identity: read_identity(table),
    }
}

fn read_identity(table: &mut Table<'_>) -> Option<Identity> {
    table.require_together("cert_file", "key_file");
    let cert_file = table.value("cert_file", values::path);
    let key_file = table.value("key_file", values::path);
    Some(Identity { cert_file: cert_file?, key_file: key_file? })
}
