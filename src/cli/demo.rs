//! `offergate demo`

use std::io::{Write, stdout};
use std::net::SocketAddr;
use std::time::Duration;

use clap::Args;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep};

use super::Result;
use crate::demo::client::Runner;
use crate::demo::showcase;
use crate::demo::testbed::Testbed;
use crate::model::Quantities;
use crate::sim::{Job, Otherwise};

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

pub(super) fn run(Arguments { keep_running }: Arguments) -> Result {
    Runtime::new()?.block_on(perform(keep_running))
}

async fn perform(keep_running: bool) -> Result {
    let mut out = stdout();
    writeln!(out, "Three workloads run on a simulated Mesos cluster, each without the gate and with it.")?;
    writeln!(out, "This takes about 15 seconds. The gate's whole policy is:\n")?;
    POLICY.lines().try_for_each(|line| writeln!(out, "    {line}"))?;
    let mut bare = testbed(6, false)?;
    let mut gated = testbed(6, true)?;
    let mut lasting = keep_running.then(showcase::cluster).transpose()?;
    let admin = lasting.as_ref().unwrap_or(&gated).admin().ok_or("the demo has no gate")?;
    writeln!(out, "\nThe dashboard is at http://{admin}/")?;
    let story = async {
        let Some(stage) = &mut lasting else { return Ok(()) };
        showcase::play(stage).await
    };
    let (hoarded, reclaimed, starved, served, kept, shared, ()) = tokio::try_join!(
        hoarding(&mut bare),
        hoarding(&mut gated),
        starvation(false),
        starvation(true),
        long_jobs(false),
        long_jobs(true),
        story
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
        return Ok(writeln!(out, "\nWith --keep-running, a cluster with teams and its dashboard stay up.")?);
    }
    drop((bare, gated));
    invite(&mut out, admin).await
}

async fn invite(out: &mut impl Write, admin: SocketAddr) -> Result {
    let mut proposal = tempfile::Builder::new().prefix("offergate-demo-").suffix(".toml").tempfile()?;
    writeln!(proposal, "{}\n\n{}", showcase::POLICY, showcase::PROPOSAL)?;
    writeln!(
        out,
        "\nA fourth cluster and its gate stay up until Ctrl-C. It has the groups \"web\", \"batch\" and \"analytics\".\n\
         The first got its guarantee by preempting the second, and the third has a budget. Two agents have\n\
         memory that is stranded.\n\n\
         Open http://{admin}/, or try these. The last forecasts a weight of 3 for the group of the\n\
         job \"training\", and is best run after half a minute.\n"
    )?;
    let whatif = format!("whatif {} --since 30s", proposal.path().display());
    for words in ["frameworks", "groups", "agents", "explain backfill", "explain hoarder", "usage", &whatif] {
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
    let wait = watch_victim(stage, 24.0).await;
    let rows = [
        ("cpus running for the greedy job", stage.cpus("greedy").0),
        ("cpus running for the hoarder", stage.cpus("hoarder").0),
        ("cpus held idle by the hoarder", stage.cpus("hoarder").1),
        ("cpus running for the victim", stage.cpus(VICTIM).0),
    ];
    Ok(rows.map(|(label, cpus)| (label.into(), cpus.to_string())).into_iter().chain([wait]).collect())
}

async fn starvation(with_gate: bool) -> Result<Outcome> {
    let stage = testbed(1, with_gate)?;
    let victim = stage.launch(Job::greedy(VICTIM, 1.0, 1024.0).wanting(1))?;
    sleep(STAGGER).await;
    let _crowd: Vec<Runner> = (0..20).map(|_| stage.launch(Job::idle("idle"))).collect::<Result<_>>()?;
    sleep(STAGGER * 3).await;
    victim.job(|job| job.wanted = 4);
    victim.revive();
    let wait = watch_victim(&stage, 4.0).await;
    Ok(vec![("cpus running for the victim".into(), stage.cpus(VICTIM).0.to_string()), wait])
}

async fn long_jobs(with_gate: bool) -> Result<Outcome> {
    let mut stage = testbed(3, with_gate)?;
    let names = ["long-1", "long-2", "long-3"];
    for name in names {
        stage.jobs.push(stage.launch(Job { is_elastic: true, ..Job::greedy(name, 1.0, 2048.0) })?);
        sleep(STAGGER).await;
    }
    sleep(WATCH).await;
    Ok(names.map(|name| (format!("cpus running for {name}"), stage.cpus(name).0.to_string())).into())
}

fn testbed(agents: usize, with_gate: bool) -> Result<Testbed> {
    let agent = Quantities::from([("cpus", 8.0), ("mem", 16384.0)]);
    Testbed::new(&vec![agent; agents], with_gate.then_some(POLICY))
}

async fn watch_victim(stage: &Testbed, wanted: f64) -> (String, String) {
    let start = Instant::now();
    let mut wait = None;
    while start.elapsed() < WATCH {
        wait = wait.or((stage.cpus(VICTIM).0 >= wanted).then(|| start.elapsed()));
        sleep(Duration::from_millis(10)).await;
    }
    let wait =
        wait.map_or(format!("not in {} s", WATCH.as_secs()), |wait| format!("{:.2} s", wait.as_secs_f64()));
    (format!("the victim has its {wanted} cpus after"), wait)
}
