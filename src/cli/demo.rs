//! `offergate demo`

use std::io::{Write, stdout};
use std::path::Path;
use std::time::Duration;

use clap::Args;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep};

use super::Result;
use crate::app::{App, Bequest, Setup};
use crate::config;
use crate::demo::client::Runner;
use crate::demo::master::SimulatedMaster;
use crate::model::{Name, Quantities};
use crate::sim::{Job, Otherwise};
use crate::wire::Encoding;

const POLICY: &str = r#"[[frameworks]]
match = { name = "greedy" }
limits = { cpus = 12 }

[[frameworks]]
match = { name = "long-*" }
preemptible = true
share_preempt_after = "2s""#;
const VICTIM: &str = "victim";
/// How long the victim is watched once it has work.
const WATCH: Duration = Duration::from_secs(9);
const STAGGER: Duration = Duration::from_millis(1200);

#[derive(Args)]
pub(super) struct Arguments {
    /// Keep a cluster and its gate running until Ctrl-C, to try the dashboard and the commands on
    #[arg(long)]
    keep_running: bool,
}

/// What the simulated master saw, as labels and figures.
type Outcome = Vec<(String, String)>;

/// A cluster, perhaps with a gate in front.
struct Testbed {
    master: SimulatedMaster,
    gate: Option<App>,
    jobs: Vec<Runner>,
}

pub(super) fn run(Arguments { keep_running }: Arguments) -> Result {
    Runtime::new()?.block_on(perform(keep_running))
}

async fn perform(keep_running: bool) -> Result {
    let mut out = stdout();
    writeln!(out, "Three workloads run on a simulated Mesos cluster, each without the gate and with it.")?;
    writeln!(out, "This takes about 15 seconds. The gate's whole policy is:\n")?;
    POLICY.lines().try_for_each(|line| writeln!(out, "    {line}"))?;
    let mut bare = Testbed::new(6, false)?;
    let mut gated = Testbed::new(6, true)?;
    let admin = gated.gate.as_ref().map(|gate| gate.admin.to_string()).unwrap_or_default();
    writeln!(out, "\nThe dashboard is at http://{admin}/")?;
    let (hoarded, reclaimed, starved, served, kept, shared) = tokio::try_join!(
        hoarding(&mut bare),
        hoarding(&mut gated),
        starvation(false),
        starvation(true),
        long_jobs(false),
        long_jobs(true)
    )?;

    let title = "Hoarding, on 48 cpus. A greedy job wants 24. A hoarder runs 4 and sits on all further\n\
                 offers. Then the victim asks for 24.";
    compare(&mut out, title, &hoarded, &reclaimed)?;
    let title = "Starvation, on 8 cpus. Twenty idle frameworks decline each offer, so nobody hoards.\n\
                 The victim runs 1 cpu, and then asks for 4.";
    compare(&mut out, title, &starved, &served)?;
    let title = "Three greedy jobs, on 24 cpus. Like Spark, each takes all that it is shown and keeps it.\n\
                 They start about a second apart.";
    compare(&mut out, title, &kept, &shared)?;
    if !keep_running {
        return Ok(writeln!(out, "\nWith --keep-running, the gate and its dashboard stay up.")?);
    }
    drop(bare);
    // The victim has made its point. Its room goes to two jobs whose tasks come and go.
    gated.jobs.pop();
    for name in ["etl", "training"] {
        gated.jobs.push(
            gated.launch(Job { run_time: Some(Duration::from_secs(4)), ..Job::greedy(name, 2.0, 2048.0) })?,
        );
    }
    let mut proposal = tempfile::Builder::new().prefix("offergate-demo-").suffix(".toml").tempfile()?;
    writeln!(proposal, "{POLICY}\n\n[[frameworks]]\nmatch = {{ name = \"training\" }}\nweight = 3")?;
    writeln!(out, "\nThe gate stays up until Ctrl-C. Open http://{admin}/, or try these.")?;
    writeln!(
        out,
        "The last forecasts a weight of 3 for the job \"training\", and is best run after half a minute.\n"
    )?;
    let whatif = format!("whatif {} --since 30s", proposal.path().display());
    for words in ["frameworks", "explain hoarder", "usage --by framework", &whatif] {
        writeln!(out, "    offergate --admin {admin} {words}")?;
    }
    Ok(tokio::signal::ctrl_c().await?)
}

fn compare(out: &mut impl Write, title: &str, without: &Outcome, with: &Outcome) -> Result {
    writeln!(out, "\n{title}\n\n    {:<34}{:>14}{:>14}", "", "Mesos alone", "with the gate")?;
    for ((label, without), (_, with)) in without.iter().zip(with) {
        writeln!(out, "    {label:<34}{without:>14}{with:>14}")?;
    }
    Ok(())
}

async fn hoarding(stage: &mut Testbed) -> Result<Outcome> {
    let greedy = stage.launch(Job::greedy("greedy", 1.0, 1024.0).wanting(24))?;
    sleep(STAGGER).await;
    let hoarder = Job::greedy("hoarder", 1.0, 1024.0).wanting(4);
    let hoarder = stage.launch(Job { otherwise: Otherwise::Hoard, refuse: Duration::ZERO, ..hoarder })?;
    sleep(STAGGER * 2).await;
    stage.jobs = vec![greedy, hoarder, stage.launch(Job::greedy(VICTIM, 2.0, 2048.0).wanting(12))?];
    let wait = stage.watch_victim(24.0).await;
    let rows = [
        ("cpus running for the greedy job", stage.cpus("greedy").0),
        ("cpus running for the hoarder", stage.cpus("hoarder").0),
        ("cpus held idle by the hoarder", stage.cpus("hoarder").1),
        ("cpus running for the victim", stage.cpus(VICTIM).0),
    ];
    Ok(rows.map(|(label, cpus)| (label.into(), cpus.to_string())).into_iter().chain([wait]).collect())
}

async fn starvation(with_gate: bool) -> Result<Outcome> {
    let stage = Testbed::new(1, with_gate)?;
    let victim = stage.launch(Job::greedy(VICTIM, 1.0, 1024.0).wanting(1))?;
    sleep(STAGGER).await;
    let _crowd: Vec<Runner> = (0..20).map(|_| stage.launch(Job::idle("idle"))).collect::<Result<_>>()?;
    sleep(STAGGER * 3).await;
    victim.job(|job| job.wanted = 4);
    victim.revive();
    let wait = stage.watch_victim(4.0).await;
    Ok(vec![("cpus running for the victim".into(), stage.cpus(VICTIM).0.to_string()), wait])
}

async fn long_jobs(with_gate: bool) -> Result<Outcome> {
    let mut stage = Testbed::new(3, with_gate)?;
    let names = ["long-1", "long-2", "long-3"];
    for name in names {
        stage.jobs.push(stage.launch(Job { is_elastic: true, ..Job::greedy(name, 1.0, 2048.0) })?);
        sleep(STAGGER).await;
    }
    sleep(WATCH).await;
    Ok(names.map(|name| (format!("cpus running for {name}"), stage.cpus(name).0.to_string())).into())
}

impl Testbed {
    fn new(agents: usize, with_gate: bool) -> Result<Self> {
        let agent = Quantities::from([("cpus", 8.0), ("mem", 16384.0)]);
        let master = SimulatedMaster::start(&vec![agent; agents])?;
        if !with_gate {
            return Ok(Self { master, gate: None, jobs: Vec::new() });
        }
        let any_port = "proxy = { listen = '127.0.0.1:0', admin = '127.0.0.1:0', state_dir = false }";
        let text = format!("{any_port}\nmesos.masters = '{}'\n{POLICY}", master.address);
        let (config, _) = config::read(Path::new("demo"), text.as_bytes(), None)?;
        let mut setup = Setup::load(config)?;
        setup.policy_files = vec![("demo".into(), POLICY.into())];
        Ok(Self { master, gate: Some(App::start(setup, None, Bequest::default())?), jobs: Vec::new() })
    }

    fn launch(&self, job: Job) -> Result<Runner> {
        let address = self.gate.as_ref().map_or(self.master.address, |gate| gate.listen);
        Ok(Runner::start(job, address, Encoding::Json, Encoding::Json)?)
    }

    /// In tasks, and in offers.
    fn cpus(&self, name: &str) -> (f64, f64) {
        let (used, offered) = self.master.inspect(|cluster| cluster.holdings(name));
        (used.get(&Name::Cpus).to_f64(), offered.get(&Name::Cpus).to_f64())
    }

    async fn watch_victim(&self, wanted: f64) -> (String, String) {
        let start = Instant::now();
        let mut wait = None;
        while start.elapsed() < WATCH {
            wait = wait.or((self.cpus(VICTIM).0 >= wanted).then(|| start.elapsed()));
            sleep(Duration::from_millis(10)).await;
        }
        let wait = wait
            .map_or(format!("not in {} s", WATCH.as_secs()), |wait| format!("{:.2} s", wait.as_secs_f64()));
        (format!("the victim has its {wanted} cpus after"), wait)
    }
}
