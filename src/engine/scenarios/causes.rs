//! What `explain` names as the cause is the cause.

use super::world::{World, agents, rule};
use crate::sim::{Job, Otherwise};

#[test]
fn a_job_behind_a_patient_holder_is_told_of_that_and_the_advice_works() {
    let patient = |deadline| rule("storm", &format!("hold = '10m'\ncontended_hold = '{deadline}'"));
    let mut world = World::new(&agents(2, 8.0, 8192.0), &patient("10m"), 1);
    world.join(Job { otherwise: Otherwise::Hoard, ..Job::idle("storm") });
    world.pass(2.0);
    let job = world.join(Job::greedy("etl", 1.0, 256.0));
    world.pass(8.0);
    let said = world.explain(job);
    assert!(
        said.contains("\"storm\"") && said.contains("`contended_hold` at") && !said.contains("weight"),
        "{said}"
    );

    world.set_policy(&patient("5s"));
    assert!(world.wait(8.0, |world| world.cpus(job) > 0.0).is_some());
}

#[test]
fn an_agent_that_is_both_kept_and_not_offered_is_no_cause() {
    let pool = [("cpus", 8.0), ("mem", 8192.0), ("gpus", 4.0)].into();
    let kept = "[[agents]]\nmatch.hostname = 'agent1'\nonly = []";
    let mut world = World::new(&[agents(1, 8.0, 8192.0), vec![pool]].concat(), kept, 1);
    world.join(Job::greedy("hog", 1.0, 256.0));
    world.pass(3.0);
    let job = world.join(Job::greedy("etl", 1.0, 256.0));
    world.pass(6.0);
    assert_eq!(world.reason(job), "cluster_full");
}
