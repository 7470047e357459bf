//! What `explain` names as the cause is the cause.

use super::world::{World, agents, churning, rule};
use crate::model::{Quantities, Quota};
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

fn beside_quota(role: &str, guarantees: f64, limits: Quantities) -> (World, usize) {
    let mut world = World::new(&agents(4, 8.0, 8192.0), "", 1);
    world.cluster.quotas.push(Quota { role: role.into(), guarantees: [("cpus", guarantees)].into(), limits });
    let mut job = Job::greedy("etl", 1.0, 256.0);
    job.info.roles = vec!["team/etl".into()];
    let job = world.join(job);
    world.pass(30.0);
    (world, job)
}

#[test]
fn a_job_under_a_quota_of_the_master_is_told_of_that_alone() {
    let limit = beside_quota("team/etl", 0.0, [("cpus", 6.0)].into());
    let guarantee = beside_quota("web", 20.0, Quantities::default());
    for ((world, job), cause) in [
        (limit, "limits the role \"team/etl\" to 6 cpus, and that role uses 6."),
        (guarantee, "for the role \"web\", which uses 0 of the 20 cpus"),
    ] {
        let said = world.explain(job);
        assert!(said.contains(cause) && said.contains("UPDATE_QUOTA"), "{said}");
        assert_eq!(world.diagnosis(job).findings.len(), 1, "{said}");
    }
}

#[test]
fn no_weight_is_advised_against_a_guarantee_or_in_a_rule_that_the_rival_shares() {
    let guaranteed = rule("rival", "group = 'web'\n[groups.web]\nguarantees.cpus = 99");
    for (config, advice) in [
        (guaranteed, "lower `guarantees.cpus` at config:5."),
        (rule("*", "weight = 2"), "raise `weight` in a new [[frameworks]] rule for it."),
    ] {
        let mut world = World::new(&agents(4, 8.0, 8192.0), &config, 1);
        let [_, job] = ["rival", "etl"].map(|name| world.join(churning(Job::greedy(name, 1.0, 256.0), 4.0)));
        world.pass(20.0);
        assert!(world.explain(job).contains(advice), "{}", world.explain(job));
    }
}

#[test]
fn in_a_full_cluster_a_job_that_has_all_it_wants_is_told_apart() {
    let mut world = World::new(&agents(2, 8.0, 8192.0), "", 1);
    let content = world.join(Job::greedy("content", 1.0, 256.0).wanting(2));
    world.pass(10.0);
    let greedy = world.join(Job::greedy("greedy", 1.0, 256.0));
    world.pass(30.0);
    let may_want_no_more = |job| world.explain(job).contains("may want no more");
    assert!(may_want_no_more(content) && !may_want_no_more(greedy), "{}", world.explain(content));
}

#[test]
fn the_use_of_a_group_or_user_is_that_of_its_observed_and_enforced_frameworks_together() {
    for (limit, reason) in [("[groups.team]", "group_at_limit"), ("[users.demo]", "user_at_limit")] {
        let observed = rule("watched", "mode = 'observe'");
        let config = format!("[defaults]\ngroup = 'team'\n{observed}{limit}\nlimits.cpus = 8");
        let mut world = World::new(&agents(2, 8.0, 8192.0), &config, 1);
        let watched = world.join(Job::greedy("watched", 1.0, 256.0).wanting(3));
        let capped = world.join(Job::greedy("capped", 1.0, 256.0));
        world.pass(20.0);

        let said = world.explain(capped);
        assert!(
            said.contains("uses 11 cpus, but 3 of that") && said.contains("8 of its limit of 8"),
            "{said}"
        );
        let said = world.explain(watched);
        assert!(said.contains(&format!("Enforced, it would be {reason}")), "{said}");
        let statuses = world.front.engine.inspect().frameworks(None);
        let excesses = statuses.iter().flat_map(|status| &status.excesses);
        assert_eq!(Vec::from_iter(excesses.map(|excess| excess.used.to_f64())), [11.0]);
    }
}
