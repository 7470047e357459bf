//! A first config for the frameworks that a master has: a rule for each kind, and groups by role and user.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::path::PathBuf;

use crate::config::{Masters, MesosConfig};
use crate::model::{FrameworkInfo, FrameworkState, Name, Quantities, Resource, Role, Snapshot};
use crate::util::text::{counted, safe};

/// A shorter start of a name, as in "a1", would match frameworks of other kinds.
const SHORTEST_STEM: usize = 3;
const MOST_NAMED: usize = 5;
/// Tomorrow's jobs have other names, and must land in the same groups.
const ALL_OTHERS: &str = r#"
# Every other job joins its team too: by its role, or under "users" if it has none.
[[frameworks]]
match = { role = "[*]" }
group = "users/{user}"
[[frameworks]]
group = "{role}/{user}"
"#;

pub(super) fn write(mesos: &MesosConfig, snapshot: &Snapshot) -> Result<String, fmt::Error> {
    let total = Resource::sum(snapshot.agents.values().flat_map(|agent| agent.resources.iter()));
    let mut text = format!(
        r#"# A starter config for {agents} with {total}.
# It observes: the gate changes nothing, and `offergate status` shows what it would have done.
# The gate reloads this file when it is saved. Try an edit first with `offergate check FILE`.

[proxy]
listen = "0.0.0.0:5055"    # Point frameworks here instead of at the master.
admin = "127.0.0.1:5056"   # The commands, the dashboard and /metrics.
mode = "observe"           # Set "enforce" rule by rule, and here last.

[mesos]
{access}
# For every framework. These alone cure hoarding, once they are enforced.
[defaults]
hold = "30s"               # An unanswered offer is taken back after this,
contended_hold = "5s"      # or after this if another framework might use it.

# The first rule that matches applies. Limits are for each framework that it matches.
"#,
        agents = counted(snapshot.agents.len(), "agent"),
        total = safe(&total.to_string()),
        access = access(mesos),
    );
    let kinds = kinds_of(snapshot);
    for (glob, states) in &kinds {
        write_rule(&mut text, glob, states, &total)?;
    }
    if kinds.is_empty() {
        text += "\n# The master has no frameworks at present. A rule looks like this:\n#\n# [[frameworks]]\n\
                 # match = { name = \"FooStreaming*\" }\n# limits = { cpus = 4, mem = \"12GiB\" }\n";
    }
    text += ALL_OTHERS;
    write_groups(&mut text, &total, kinds.iter().flat_map(|(_, states)| states).copied())?;
    Ok(text)
}

/// By their globs. A longer one comes first, so that none hides another.
fn kinds_of(snapshot: &Snapshot) -> Vec<(String, Vec<&FrameworkState>)> {
    let mut kinds = BTreeMap::<(&str, bool), Vec<&FrameworkState>>::new();
    for state in snapshot.frameworks.values() {
        let stem = stem_of(&state.info.name);
        kinds.entry((stem.unwrap_or(&state.info.name), stem.is_some())).or_default().push(state);
    }
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|((stem, is_open), _)| (*is_open, if *is_open { usize::MAX - stem.len() } else { 0 }));
    let glob = |stem: &str, is_open| {
        let plain = globset::escape(&stem.replace('\\', "\\\\"));
        // These would look like a list or a regular expression.
        let plain = plain.replace(',', "\\,").replace('|', "\\|");
        if is_open { plain.trim_end_matches('.').to_owned() + "*" } else { plain }
    };
    kinds.into_iter().map(|((stem, is_open), states)| (glob(stem, is_open), states)).collect()
}

/// What comes before a number, a date or an id, as the "etl-" of "etl-2027-01-04".
fn stem_of(name: &str) -> Option<&str> {
    let before_digit = &name[..name.find(|c: char| c.is_ascii_digit())?];
    let word = before_digit.trim_end_matches(|c: char| c.is_ascii_hexdigit());
    let stem = if word.ends_with(|c: char| !c.is_alphanumeric()) { word } else { before_digit };
    (stem.len() >= SHORTEST_STEM).then_some(stem)
}

fn write_rule(text: &mut String, glob: &str, states: &[&FrameworkState], total: &Quantities) -> fmt::Result {
    let most = states.iter().fold(Quantities::default(), |most, state| most.max(&state.allocated));
    let all = states.iter().fold(Quantities::default(), |sum, state| sum + &state.allocated);
    let infos = || states.iter().map(|state| &state.info);
    let principals = infos().filter_map(|info| info.principal.as_ref());
    let principals = Some(some_of(principals))
        .filter(|named| !named.is_empty())
        .map(|named| format!(", with the principal {named}"));
    let count = counted(states.len(), "framework");
    let names = some_of(infos().map(|info| &info.name));
    let users = some_of(infos().map(|info| &info.user));
    writeln!(
        text,
        "\n# {}",
        safe(&format!("{count} named {names}, run as {users}{}.", principals.unwrap_or_default()))
    )?;
    writeln!(text, "# {}", safe(&format!("In use now: {all}. The most that one uses: {most}.")))?;
    // A later job of this name may come with a role or without one.
    let limits = format!("# limits = {}\n# mode = \"enforce\"", enough_for(&most, total));
    let name = quote(glob);
    writeln!(
        text,
        "[[frameworks]]\nmatch = {{ name = {name}, role = \"[*]\" }}\ngroup = \"users/{{user}}\"\n{limits}"
    )?;
    writeln!(text, "[[frameworks]]\nmatch = {{ name = {name} }}\ngroup = \"{{role}}/{{user}}\"\n{limits}")
}

fn write_groups<'a>(
    text: &mut String,
    total: &Quantities,
    states: impl Iterator<Item = &'a FrameworkState>,
) -> fmt::Result {
    let mut groups = BTreeMap::<String, (Quantities, BTreeMap<&str, Quantities>)>::new();
    for state in states {
        let (all, by_user) = groups.entry(role_of(&state.info).unwrap_or("users".into())).or_default();
        *all += &state.allocated;
        *by_user.entry(&state.info.user).or_default() += &state.allocated;
    }
    for (group, (all, by_user)) in groups {
        writeln!(text, "\n# {}", safe(&format!("In use now: {all}.")))?;
        for (user, used) in &by_user {
            writeln!(text, "#     {}", safe(&format!("{user}: {used}")))?;
        }
        let most = by_user.values().fold(Quantities::default(), |most, used| most.max(used));
        writeln!(
            text,
            "# [groups.{}]\n# weight = 1\n# guarantees = {}",
            quote(&group),
            enough_for(&all, total)
        )?;
        writeln!(
            text,
            "# [groups.{}]    # For each user in it.\n# limits = {}",
            quote(&format!("{group}/*")),
            enough_for(&most, total)
        )?;
    }
    Ok(())
}

/// `None` for the default role, which says nothing of a team.
fn role_of(info: &FrameworkInfo) -> Option<String> {
    info.roles.first().map(Role::text).filter(|role| role != Role::DEFAULT)
}

/// A resource that is left out has no limit, so GPUs are named wherever the cluster has any.
fn enough_for(used: &Quantities, total: &Quantities) -> String {
    let cpus = used.get(&Name::Cpus).to_f64().ceil().max(1.0);
    let gibibytes = (used.get(&Name::Mem).to_f64() / 1024.0).ceil().max(1.0);
    let mut amounts = format!("cpus = {cpus}, mem = \"{gibibytes}GiB\"");
    if !total.get(&Name::Gpus).is_zero() {
        amounts += &format!(", gpus = {}", used.get(&Name::Gpus).to_f64().ceil());
    }
    format!("{{ {amounts} }}")
}

fn some_of<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names = BTreeSet::from_iter(names);
    let more = (names.len() > MOST_NAMED).then(|| format!("{} more", names.len() - MOST_NAMED));
    Vec::from_iter(names.iter().take(MOST_NAMED).map(|name| format!("{name:?}")).chain(more)).join(", ")
}

fn access(mesos: &MesosConfig) -> String {
    let has_password = matches!(&mesos.masters, Masters::ZooKeeper(address) if address.digest.is_some());
    let note = if has_password { "    # Put user:password@ back after zk://." } else { "" };
    let path = |file: &Option<PathBuf>| file.as_ref().map(|file| file.display().to_string());
    let optional = [
        ("principal", mesos.principal.clone()),
        ("secret_file", path(&mesos.secret_file)),
        ("ca_file", path(&mesos.ca_file)),
    ];
    let lines = optional.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", quote(&value?))));
    format!("masters = {}{note}\n{}", quote(&mesos.masters.to_string()), String::from_iter(lines))
}

/// A TOML string on one line.
fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if c.is_control() => format!("\\u{:04X}", u32::from(c)),
        c => c.into(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Mode;

    #[test]
    fn each_framework_gets_its_own_observed_rule_whatever_its_name() {
        let names = ["*", "a[1] {b,c}?", "back\\slash", "x\"\n[proxy]\nmode = 'enforce'\u{7f}", "", "é"];
        let infos = names.map(|name| FrameworkInfo {
            name: name.into(),
            user: name.into(),
            ..FrameworkInfo::default()
        });
        let frameworks = infos.iter().map(|info| {
            (info.name.as_str().into(), FrameworkState { info: info.clone(), ..Default::default() })
        });
        let mesos = MesosConfig { masters: "m1:5050,https://m2".parse().unwrap(), ..MesosConfig::default() };
        let text =
            write(&mesos, &Snapshot { frameworks: frameworks.collect(), ..Snapshot::default() }).unwrap();
        let (config, warnings) = crate::config::read("new.toml".as_ref(), text.as_bytes(), None).unwrap();
        assert_eq!((config.mesos, warnings.to_string()), (mesos, String::new()));
        let rules = infos.iter().map(|info| config.policy.rule_for(info).unwrap());
        let found: BTreeMap<_, _> = rules.map(|rule| (rule.place.line, rule.settings.mode)).collect();
        assert_eq!(Vec::from_iter(found.into_values()), [Mode::Observe; 6]);
    }

    #[test]
    fn frameworks_of_one_kind_share_a_rule_and_the_comments_are_a_config_too() {
        let jobs = [
            ("etl-2027-01-04", "batch"),
            ("etl-ab12", "*"),
            ("etl-daily-7", "batch"),
            ("spark42", "*"),
            ("a, b", "*"),
        ];
        let frameworks = jobs.map(|(name, role)| {
            let info = FrameworkInfo {
                name: name.into(),
                user: "ana".into(),
                roles: vec![role.into()],
                ..FrameworkInfo::default()
            };
            (
                name.into(),
                FrameworkState { info, allocated: [("cpus", 2.5)].into(), ..FrameworkState::default() },
            )
        });
        let snapshot = Snapshot { frameworks: frameworks.into(), ..Snapshot::default() };
        let text = write(&MesosConfig { masters: "m".parse().unwrap(), ..MesosConfig::default() }, &snapshot)
            .unwrap();
        let in_force = ["# [groups", "# weight", "# guarantees", "# limits"]
            .iter()
            .fold(text, |text, key| text.replace(key, &key[2..]));
        let (config, warnings) = crate::config::read("new.toml".as_ref(), in_force.as_bytes(), None).unwrap();
        assert_eq!(warnings.to_string(), "", "{in_force}");
        let treated = snapshot.frameworks.values().map(|FrameworkState { info, .. }| {
            let rule = config.policy.rule_for(info).unwrap();
            format!("{} in {}", rule.matcher, rule.settings.group_of(info))
        });
        let expected = [
            r#"name is "a\\, b" and role is "[*]" in users/ana"#,
            r#"name is "etl-*" in batch/ana"#,
            r#"name is "etl-*" and role is "[*]" in users/ana"#,
            r#"name is "etl-daily-*" in batch/ana"#,
            r#"name is "spark*" and role is "[*]" in users/ana"#,
        ];
        assert_eq!(Vec::from_iter(treated), expected);

        for name in ["churn-model", "spark43", "etl-daily-8"] {
            for (role, group) in [("batch", "batch/ana"), ("*", "users/ana")] {
                let info = FrameworkInfo {
                    name: name.into(),
                    user: "ana".into(),
                    roles: vec![role.into()],
                    ..FrameworkInfo::default()
                };
                assert_eq!(config.policy.settings_for(&info).group_of(&info).text(), group, "{name}");
            }
        }
    }

    #[test]
    fn limits_name_gpus_where_the_cluster_has_any() {
        let used = [("cpus", 1.5)].into();
        assert_eq!(enough_for(&used, &[("gpus", 8.0)].into()), r#"{ cpus = 2, mem = "1GiB", gpus = 0 }"#);
        assert_eq!(enough_for(&used, &used), r#"{ cpus = 2, mem = "1GiB" }"#);
    }
}
