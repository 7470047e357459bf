//! `offergate init`

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{Write, stdout};
use std::path::{PathBuf, absolute};
use std::time::Duration;

use clap::Args;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::print::safe;
use super::{Result, parse_masters};
use crate::app::Setup;
use crate::master::Master;
use crate::model::{FrameworkState, Name, Quantities, Resource, Snapshot};
use crate::policy::{Config, Masters, MesosConfig};
use crate::text::counted;
use crate::wire::snapshot;

const LEADER_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(super) struct Arguments {
    /// host:port, several with commas between, or zk://host:port/path
    #[arg(long, value_name = "ADDR")]
    master: String,
    /// Write this file, which must not exist, instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The principal for the operator API, if the master asks for one
    #[arg(long, requires = "secret_file")]
    principal: Option<String>,
    /// The file with its secret
    #[arg(long, value_name = "FILE", requires = "principal")]
    secret_file: Option<PathBuf>,
    /// The CAs of the masters' certificates
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub(super) fn run(Arguments { master, output, principal, secret_file, ca_file }: Arguments) -> Result {
    let mesos = MesosConfig {
        masters: parse_masters(Some(master))?.unwrap_or_default(),
        principal,
        secret_file: secret_file.map(absolute).transpose()?,
        ca_file: ca_file.map(absolute).transpose()?,
        identity: None,
    };
    let master = Master::new(Setup::load(Config { mesos: mesos.clone(), ..Config::default() })?.access);
    let text = starter(&mesos, &Runtime::new()?.block_on(survey(&master))?)?;
    let Some(file) = output else { return Ok(stdout().write_all(text.as_bytes())?) };
    let written = File::create_new(&file).and_then(|mut new| new.write_all(text.as_bytes()));
    written.map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    Ok(writeln!(stdout(), "Wrote {0}. Next: offergate run --config {0}", file.display())?)
}

async fn survey(master: &Master) -> Result<Snapshot> {
    let ask = async {
        let leader = timeout(LEADER_DEADLINE, master.leader())
            .await
            .map_err(|_| master.status().obstacle().unwrap_or_default())?;
        let body = master.operate(&leader, snapshot::request(snapshot::Query::GetState)).await.map_err(
            |error| match error.is_denial() {
                true => format!(
                    "{leader} wants an operator's credentials; give them with --principal and --secret-file"
                ),
                false => format!("{leader}: {error}"),
            },
        )?;
        Ok(snapshot::read(&body)?)
    };
    tokio::select! {
        snapshot = ask => snapshot,
        never = master.follow_leader() => match never {},
    }
}

fn starter(mesos: &MesosConfig, snapshot: &Snapshot) -> Result<String> {
    let total = Resource::sum(snapshot.agents.values().flat_map(|agent| agent.resources.iter()));
    let mut text = format!(
        r#"# A starter config for {agents} with {total}.
# It observes: the gate changes nothing, and `offergate status` shows what it would have done.
# The gate reloads this file when it is saved. Try an edit first with `offergate check FILE`.

[proxy]
listen = "0.0.0.0:5055"    # Point frameworks here instead of at the master.
admin = "127.0.0.1:5056"   # The commands, the dashboard and /metrics.
state_dir = "state"        # Relative paths start at this file.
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
    let mut namesakes = BTreeMap::<&str, Vec<&FrameworkState>>::new();
    snapshot.frameworks.values().for_each(|state| namesakes.entry(&state.info.name).or_default().push(state));
    for (name, states) in &namesakes {
        let most = states.iter().fold(Quantities::default(), |most, state| most.max(&state.allocated));
        let (cpus, mem) = (
            most.get(&Name::Cpus).to_f64().ceil().max(1.0),
            most.get(&Name::Mem).to_f64().ceil().max(1024.0),
        );
        let (info, glob) = (&states[0].info, globset::escape(&name.replace('\\', "\\\\")));
        let principal = info.principal.as_ref().map(|principal| format!(" with the principal {principal:?}"));
        let note = format!(
            "{} of this name, as the user {:?}{}, each using at most: {most}.",
            counted(states.len(), "framework"),
            info.user,
            principal.unwrap_or_default()
        );
        writeln!(text, "\n# {}\n[[frameworks]]\nmatch = {{ name = {} }}", safe(&note), quote(&glob))?;
        writeln!(text, "# limits = {{ cpus = {cpus}, mem = {mem} }}\n# weight = 1\n# mode = \"enforce\"")?;
    }
    if namesakes.is_empty() {
        text += "# The master has no frameworks at present. A rule looks like this:\n#\n# [[frameworks]]\n\
                 # match = { name = \"FooStreaming*\" }\n# limits = { cpus = 4, mem = \"12GiB\" }\n";
    }
    Ok(text)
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
    use crate::model::{FrameworkInfo, Mode};
    use crate::policy;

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
            starter(&mesos, &Snapshot { frameworks: frameworks.collect(), ..Snapshot::default() }).unwrap();
        let (config, warnings) = policy::read("new.toml".as_ref(), text.as_bytes(), None).unwrap();
        assert_eq!((config.mesos, warnings.to_string()), (mesos, String::new()));
        let rules = infos.iter().map(|info| config.policy.rule_for(info).unwrap());
        let found: BTreeMap<_, _> = rules.map(|rule| (rule.line, rule.settings.mode)).collect();
        assert_eq!(Vec::from_iter(found.into_values()), [Mode::Observe; 6]);
    }
}
