//! A framework with several roles, in a group for each.

use super::*;

const GROUPS: &str = "[defaults]\ngroup = '{role}'\n";

fn marathon(config: &str) -> Fixture {
    let info = FrameworkInfo { roles: vec!["dev".into(), "prod".into()], ..info() };
    let mut fixture = Fixture::subscribed(config, info.clone());
    let mut snapshot = state(vec![], vec![]);
    snapshot.frameworks.values_mut().for_each(|framework| framework.info = info.clone());
    fixture.load(snapshot);
    fixture.calls();
    fixture
}

fn run_in(fixture: &mut Fixture, role: &str, cpus: f64) {
    let view = fixture.offer_in(Some(role), plain(8.0, 8192.0)).unwrap();
    assert_eq!(fixture.accept(&view, vec![launch(vec![task(role, plain(cpus, 1.0))])]).cuts, []);
}

#[test]
fn a_cap_on_one_roles_group_leaves_the_other_role_alone() {
    let mut fixture = marathon(&format!("{GROUPS}[groups.dev]\nlimits.cpus = 2"));
    run_in(&mut fixture, "prod", 6.0);
    let view = fixture.offer_in(Some("dev"), plain(8.0, 8192.0)).unwrap();
    assert_eq!(cpus_in(&view), 2.0);
    let tasks = vec![task("a", plain(2.0, 1.0)), task("b", plain(2.0, 1.0))];
    assert_eq!(fixture.accept(&view, vec![launch(tasks)]).cuts.len(), 1);

    assert!(fixture.offer_in(Some("dev"), plain(8.0, 8192.0)).is_none());
    assert_eq!(fixture.calls()[0], GateCall::Suppress { roles: vec!["dev".into()] });
    fixture.pass(100.0);
    assert!(!fixture.calls().contains(&GateCall::Revive { roles: vec!["dev".into()] }));
    fixture.update("a", Progress::Ended, "1");
    fixture.pass(1.0);
    assert!(fixture.calls().contains(&GateCall::Revive { roles: vec!["dev".into()] }));
    assert_eq!(cpus_in(&fixture.offer_in(Some("prod"), plain(8.0, 8192.0)).unwrap()), 8.0);
}

#[test]
fn its_own_limits_hold_for_all_its_roles_together() {
    let mut fixture = marathon(&format!("{GROUPS}limits.cpus = 7"));
    run_in(&mut fixture, "prod", 4.0);
    assert_eq!(cpus_in(&fixture.offer_in(Some("dev"), plain(8.0, 8192.0)).unwrap()), 3.0);
    assert!(fixture.offer_in(Some("prod"), plain(8.0, 8192.0)).is_none());
}

#[test]
fn use_is_posted_to_the_role_of_each_task() {
    for (config, groups) in [(GROUPS, ["dev", "prod"]), ("[defaults]\ngroup = 'all'", ["all", "all"])] {
        let mut fixture = marathon(config);
        run_in(&mut fixture, "dev", 1.0);
        run_in(&mut fixture, "prod", 3.0);
        fixture.pass(60.0);
        fixture.handle(Input::Tally { with_checkpoint: false });
        fixture.finish_work();
        let used = fixture.drain().into_iter().filter_map(|effect| match effect {
            Effect::Used(posting) => Some(posting.by_role()),
            _ => None,
        });
        let row = |part: Posting| {
            let Owner { roles, group, .. } = &part.account.owner;
            format!("{roles} in {group}: {:.0}", part.usage.allocated.get(&Name::Cpus))
        };
        let expected = [format!("dev in {}: 60", groups[0]), format!("prod in {}: 180", groups[1])];
        assert_eq!(Vec::from_iter(used.flatten().map(row)), expected);
    }
}

#[test]
fn use_in_one_role_does_not_meet_the_guarantee_of_another() {
    let mut fixture = marathon("");
    run_in(&mut fixture, "dev", 6.0);
    run_in(&mut fixture, "prod", 1.0);
    let quota =
        Quota { role: "prod".into(), guarantees: [("cpus", 10.0)].into(), limits: Quantities::default() };
    fixture.engine.state.set_allocator(AllocatorFlags::default(), vec![quota]);
    let held_back = quotas::held_back_by_master(&fixture.engine.state, |_| false);
    assert_eq!(held_back.get(&Name::Cpus).to_f64(), 9.0);
}
