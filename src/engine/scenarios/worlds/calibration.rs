//! The judge is worth only as much as its master is like the real one. These worlds were played on Mesos 1.11.0 with
//! no gate, and the simulated master must lose about as much in them.

use super::draw::{Drawn, Member, Policy, Team};
use super::play::{Score, Side, play};
use crate::engine::Tuning;
use crate::engine::scenarios::world::{Habit, churning};
use crate::model::Quantities;
use crate::sim::Job;

/// Two runs on the real master differ by about this part of the cluster.
const TOLERANCE: f64 = 0.025;
const RUN_TIME: f64 = 27.4;

/// Jobs that take all they can get: the cpus and GiB of their tasks, their weight, and how many there are.
type Jobs = ((f64, f64), f64, usize);

fn shape((cpus, gib): (f64, f64)) -> Quantities {
    [("cpus", cpus), ("mem", gib * 1024.0)].into()
}

fn on_mesos_alone(agents: &[((f64, f64), usize)], jobs: &[Jobs], policy: Policy) -> Score {
    let agents = agents.iter().flat_map(|(size, count)| vec![shape(*size); *count]).collect();
    let mut drawn = Drawn {
        seed: 0,
        agents,
        teams: Vec::new(),
        members: Vec::new(),
        policy,
        twists: Vec::new(),
        run_time: RUN_TIME,
    };
    let mut each =
        Vec::from_iter(jobs.iter().flat_map(|(task, weight, count)| vec![(*task, *weight); *count]));
    fastrand::Rng::with_seed(0).shuffle(&mut each);
    for (team, (task, weight)) in each.into_iter().enumerate() {
        let job = Job { shape: shape(task), ..Job::greedy(&format!("t{team}-0"), 1.0, 1.0) };
        drawn.teams.push(Team { name: format!("t{team}"), weight, ..Team::default() });
        drawn.members.push(Member { team, job: churning(job, RUN_TIME), habit: Habit::AtOnce });
    }
    play(&drawn, Side::TunedMesos, Tuning::default())
}

#[test]
fn weighted_jobs_of_three_sizes_leave_as_much_idle_as_on_the_real_master() {
    let counts = [((1.0, 4.0), [9, 3, 9, 4]), ((2.0, 2.0), [7, 9, 5, 12]), ((4.0, 4.0), [8, 8, 7, 12])];
    let mut jobs = Vec::new();
    for (task, by_weight) in counts {
        jobs.extend(
            [1.0, 2.0, 3.0, 6.0].into_iter().zip(by_weight).map(|(weight, count)| (task, weight, count)),
        );
    }
    let score = on_mesos_alone(&[((8.0, 32.0), 120)], &jobs, Policy::Weights);
    assert!((score.idle - 0.07).abs() <= TOLERANCE, "{:.3} is idle", score.idle);
}

#[test]
fn equal_jobs_of_three_sizes_are_as_misplaced_as_on_the_real_master() {
    let jobs = [((0.5, 1.0), 1.0, 1), ((1.0, 4.0), 1.0, 5), ((2.0, 8.0), 1.0, 4)];
    let score = on_mesos_alone(&[((8.0, 32.0), 34), ((8.0, 128.0), 26)], &jobs, Policy::None);
    assert!((score.misplaced - 0.04).abs() <= TOLERANCE, "{:.3} is misplaced", score.misplaced);
}

#[test]
fn a_cluster_that_is_short_of_memory_is_as_busy_as_on_the_real_master() {
    let jobs = Vec::from_iter((1..=10).map(|weight| ((1.0, 4.0), f64::from(weight), 10)));
    let score = on_mesos_alone(&[((64.0, 32.0), 150)], &jobs, Policy::Weights);
    assert!((score.idle - 0.02).abs() <= TOLERANCE, "{:.3} is idle", score.idle);
}
