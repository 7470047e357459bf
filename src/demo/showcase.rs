//! The cluster that `demo --keep-running` leaves up. Its teams put something on each page of the dashboard.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::testbed::{Result, Testbed};
use crate::model::Quantities;
use crate::sim::{Job, Otherwise};

pub(crate) const POLICY: &str = r#"[[frameworks]]
match = { name = "greedy" }
limits = { cpus = 6 }

[[frameworks]]
match = { user = "shop" }
group = "web"

[[frameworks]]
match = { user = "cron" }
group = "batch"
preemptible = true

[[frameworks]]
match = { name = "hoarder" }
limits = { cpus = 3 }
min_offer = { cpus = 1 }

[[frameworks]]
match = { name = "notebook" }
limits = { cpus = 1 }
min_offer = { cpus = 1 }
hold = "never"
contended_hold = "never"

[[frameworks]]
group = "analytics/{user}"

[groups.web]
guarantees = { cpus = 8 }
preempt_after = "1s"

[groups.analytics]
budget = { cpus = "100h", per = "day", then = "yield" }

[[overrides]]
group = "batch"
when = "Mon-Fri 20:00-06:00"
limits = { cpus = "80%" }
note = "The night shift""#;
/// What the forecast that the demo suggests adds to the policy. It is for the job "training".
pub(crate) const PROPOSAL: &str = "[groups.\"analytics/ben\"]\nweight = 3";
/// For each step of the story. Only a machine that is overloaded takes so long, and the story then goes on anyway.
const PATIENCE: Duration = Duration::from_secs(20);

/// Two agents have more memory than their cpus can use. The last two are too small for any task, and the hoarder and the
/// notebook have just the headroom to sit on one each.
pub(crate) fn cluster() -> Result<Testbed> {
    let shapes = [[(8.0, 16.0); 4].as_slice(), &[(8.0, 64.0); 2], &[(1.0, 4.0); 2]].concat();
    let agents =
        shapes.into_iter().map(|(cpus, gib)| Quantities::from([("cpus", cpus), ("mem", gib * 1024.0)]));
    Testbed::new(&Vec::from_iter(agents), Some(POLICY))
}

/// Jobs fill the cluster, and the web shop gets its guarantee by preemption. Then one job finishes, and its room goes to
/// two whose tasks come and go.
pub(crate) async fn play(stage: &mut Testbed) -> Result<()> {
    let hoarding = |name| Job { otherwise: Otherwise::Hoard, refuse: Duration::ZERO, ..job(name, "carl") };
    let report = stage.launch(job("report", "ana").wanting(14))?;
    await_that(|| stage.cpus("report").0 >= 28.0).await;
    let lasting = [
        (job("greedy", "carl").wanting(12), 6.0),
        (job("backfill", "cron").wanting(6), 12.0),
        (hoarding("hoarder").wanting(1), 2.0),
        (job("storefront", "shop").wanting(4), 8.0),
    ];
    for (job, cpus) in lasting {
        let name = job.info.name.clone();
        stage.jobs.push(stage.launch(job)?);
        await_that(|| stage.cpus(&name).0 >= cpus).await;
    }
    // Only the small agents are free now, so it cannot tie up a large one.
    stage.jobs.push(stage.launch(hoarding("notebook").wanting(0))?);
    await_that(|| stage.cpus("notebook").1 >= 1.0).await;
    drop(report);
    for (name, user) in [("etl", "ana"), ("training", "ben")] {
        stage.jobs.push(stage.launch(Job { run_time: Some(Duration::from_secs(4)), ..job(name, user) })?);
    }
    await_that(|| stage.cpus("training").0 > 0.0).await;
    Ok(())
}

fn job(name: &str, user: &str) -> Job {
    let mut job = Job::greedy(name, 2.0, 4096.0);
    job.info.user = user.into();
    job
}

async fn await_that(holds: impl Fn() -> bool) {
    let watch = async {
        while !holds() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    _ = timeout(PATIENCE, watch).await;
}
