use std::path::Path;

use super::Config;
use super::address::Masters;
use super::file::{read, read_with_includes};
use super::report::Report;
use crate::model::{FrameworkInfo, Quantities};
use crate::policy::*;

/// The policy of a file that needs no `[mesos]` table.
pub(crate) fn policy(text: &str) -> Policy {
    let masters = "master".parse().unwrap();
    read(Path::new("test.toml"), text.as_bytes(), Some(&masters))
        .unwrap_or_else(|report| panic!("{report}"))
        .0
        .policy
}

fn report(bytes: &[u8]) -> String {
    let masters = "master".parse().unwrap();
    read(Path::new("f"), bytes, Some(&masters)).map_or_else(|report| report, |(_, report)| report).to_string()
}

fn framework(name: &str) -> FrameworkInfo {
    let labels = vec![("team".into(), "a/b".into())];
    FrameworkInfo {
        name: name.into(),
        roles: vec!["x/y".into(), "spark".into()],
        labels,
        ..FrameworkInfo::default()
    }
}

fn limits(settings: &Settings) -> Quantities {
    settings.limits.resolve(&[("cpus", 40.0)].into())
}

#[test]
fn the_first_matching_rule_overrides_the_defaults_resource_by_resource() {
    let policy = policy(
        "[defaults]\nlimits = { cpus = 8, mem = 100, gpus = 0 }\nhold = '1m'\n\
         [[frameworks]]\nmatch = { name = 'Foo*', role = 'spark' }\nlimits = { cpus = '25%', gpus = 'unlimited' }\n\
         [[frameworks]]\nmatch = { name = ['Food', 'Bar'] }\nweight = 2",
    );
    let settings = policy.settings_for(&framework("Food"));
    assert_eq!(limits(settings).iter().count(), 2);
    assert_eq!(
        (limits(settings), settings.hold.as_secs(), settings.weight),
        ([("cpus", 10.0), ("mem", 100.0)].into(), 60, 1.0)
    );
    assert_eq!(policy.settings_for(&framework("Bar")).weight, 2.0);
    assert_eq!(policy.settings_for(&framework("foo")), &policy.defaults);
}

#[test]
fn an_exact_group_name_overrides_a_pattern_wherever_it_stands() {
    let policy = policy(
        "[groups.'a/b']\nlimits = { cpus = 1 }\n[groups.'a/*']\nlimits = { cpus = 2, mem = 64 }\nweight = 3",
    );
    let group = policy.group(&GroupPath::parse("a/b").unwrap());
    assert_eq!(
        (group.limits.resolve(&Quantities::default()), group.weight),
        ([("cpus", 1.0), ("mem", 64.0)].into(), 3.0)
    );
}

#[test]
fn a_part_of_the_parent_is_of_the_nearest_limit_above_or_else_of_the_cluster() {
    let policy = policy(
        "[groups.a]\nlimits = { cpus = '50%' }\n\
         [groups.'a/b/*']\nlimits = { cpus = '50% of parent', mem = '10% of parent' }\nguarantees.cpus = '25% of parent'",
    );
    let cluster = [("cpus", 40.0), ("mem", 1000.0)].into();
    let group = policy.group(&GroupPath::parse("a/b/c").unwrap());
    assert_eq!(group.limits.resolve(&cluster), [("cpus", 10.0), ("mem", 100.0)].into());
    assert_eq!(group.guarantees.resolve(&cluster), [("cpus", 5.0)].into());
}

#[test]
fn only_a_role_adds_levels_to_a_group() {
    let policy = policy("[defaults]\ngroup = 't/{label.team}/{principal}/{role}'");
    assert_eq!(policy.defaults.group_of(&framework("")).to_string(), "t/a_b/unknown/x/y");
}

#[test]
fn files_mean_what_they_say_however_they_are_saved() {
    let expected = policy("[defaults]\nlimits = { cpus = 4, mem = 8192 }\nhold = '90s'").defaults;
    for (limits, hold) in [
        ("{ cpus = 4.0, mem = '8 GB' }", "90secs"),
        ("{ cpus = '4', mem = '8g' }", "1.5mins"),
        ("{ cpus = 4, mem = '8192MiB' }", "1m 30s"),
        ("'cpus:4; mem:8Gi;'", "90 Seconds"),
    ] {
        let text = format!("\u{feff}[defaults]\r\nlimits = {limits}\r\nhold = '{hold}'\r\n");
        assert_eq!(policy(&text).defaults, expected, "{text}");
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(report(&utf16), "");
        assert_eq!(report(&[&utf16[..], b"\n"].concat()), "");
        assert_eq!(report(&Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes))), "");
    }
}

#[test]
fn a_fault_is_given_with_its_line_its_cause_and_what_would_do() {
    for (line, expected) in [
        ("limts = { cpus = 1 }", "unknown key `limts` in defaults; did you mean `limits`?"),
        ("mode = 'observ'", "did you mean \"observe\"?"),
        ("hold = 30", "30 has no unit"),
        ("hold = '5M'", "minutes or months"),
        ("hold = 30s", "needs quotes"),
        ("limits = { mem = '1,024' }", "ambiguous"),
        ("limits = { cpus = '500m' }", "for millicores write 0.5"),
        ("limits = { cpus = -1 }", "\"unlimited\" means no limit"),
        ("limits = { cpus = '120%' }", "between 0% and 100%"),
        ("limits = { memory = '8GB' }", "`mem`"),
        ("group = 'a/{usr}'", "did you mean {user}?"),
        ("priority = 1.5", "a priority is a whole number"),
        ("priority = 'high'", "a priority is a whole number"),
        ("max_run_time = 8", "8 has no unit"),
        ("max_idle = '0s'", "0"),
        ("limits = { cpus = '50% of group' }", "did you mean \"50% of parent\"?"),
        ("min_offer = { cpus = '50% of parent' }", "only a limit or a guarantee"),
    ] {
        let said = report(format!("\n[defaults]\n{line}").as_bytes());
        assert!(said.starts_with("f:3: error: ") && said.contains(expected), "{said}");
    }
}

#[test]
fn what_is_valid_but_cannot_be_meant_gets_a_warning() {
    let rule = |name: &str| format!("[[frameworks]]\nmatch = {{ name = '{name}' }}\ngroup = '{{user}}'\n");
    for (text, expected) in [
        (rule("spark*") + &rule("spark-sql"), "can never match: the one on line 1"),
        (rule("a") + "limits = { cpu = 1 }", "`cpus`"),
        (rule("a") + "limits = { cpus = 1 }\nmin_offer = { cpus = 2 }", "no offer would be shown"),
        (
            rule("a")
                + "[groups.a]\nguarantees = { cpus = '60%' }\n[groups.b]\nguarantees = { cpus = '60%' }",
            "cannot all be met",
        ),
        ("[groups.typo]\nweight = 2".into(), "no rule puts a framework"),
        ("proxy.measure_interval = 'never'\ndefaults.max_idle = '1h'".into(), "max_idle does nothing"),
    ] {
        let said = report(text.as_bytes());
        assert!(said.contains("warning: ") && said.contains(expected) && !said.contains("error"), "{said}");
    }
    assert_eq!(report((rule("spark-sql") + &rule("spark*")).as_bytes()), "");
}

#[test]
fn a_zookeeper_password_is_never_shown() {
    let masters: Masters = "zk://user:hunter2@z1:2181,z2/mesos".parse().unwrap();
    assert_eq!(masters.to_string(), "zk://z1:2181,z2/mesos");
    assert!(!format!("{masters:?}").contains("hunter2"));
    for root in ["zk://z1:2181/", "zk://z1:2181"] {
        assert_eq!(root.parse::<Masters>().unwrap().to_string(), "zk://z1:2181/");
    }
    for bad in ["zk://user:hunter2@z1:x/mesos", "a,zk://user:hunter2@z/m", "http://user:hunter2@master"] {
        assert!(!bad.parse::<Masters>().unwrap_err().contains("hunter2"));
    }
}

#[test]
fn the_examples_are_valid_and_have_no_warnings() {
    let files = std::fs::read_dir("config").unwrap().map(|file| file.unwrap().path());
    let examples: Vec<_> = files.filter(|file| file.extension().is_some_and(|kind| kind == "toml")).collect();
    assert!(!examples.is_empty());
    examples.iter().for_each(|file| assert_eq!(report(&std::fs::read(file).unwrap()), "", "{file:?}"));
}

/// An unknown key makes the reader list the keys that it knows.
#[test]
fn the_schema_has_just_the_keys_that_the_reader_knows() {
    let schema: serde_json::Value =
        serde_json::from_str(include_str!("../../config/offergate.schema.json")).unwrap();
    for (header, pointer) in [
        ("", ""),
        ("[proxy]", "/properties/proxy"),
        ("[proxy.tls]", "/properties/proxy/properties/tls"),
        ("[mesos]", "/properties/mesos"),
        ("[sharing]", "/properties/sharing"),
        ("[defaults]", "/properties/defaults"),
        ("[[frameworks]]", "/properties/frameworks/items"),
        ("[[frameworks]]\n[frameworks.match]", "/properties/frameworks/items/properties/match"),
        ("[groups.g]", "/properties/groups/additionalProperties"),
        ("[users.u]", "/properties/users/additionalProperties"),
        ("[[overrides]]", "/properties/overrides/items"),
        ("[[tokens]]", "/properties/tokens/items"),
        ("[[agents]]", "/properties/agents/items"),
        ("[[agents]]\n[agents.match]", "/properties/agents/items/properties/match"),
    ] {
        let said = report(format!("{header}\nzzzz = 1").as_bytes());
        let mut known: Vec<&str> =
            said.split_once("the keys are ").unwrap().1.lines().next().unwrap().split(", ").collect();
        known.sort_unstable();
        let declared = schema.pointer(&format!("{pointer}/properties")).unwrap().as_object().unwrap();
        assert_eq!(known, declared.keys().collect::<Vec<_>>(), "{header}");
    }
}

#[test]
fn a_file_cut_off_anywhere_is_read_or_refused() {
    let example = include_bytes!("../../config/offergate.toml");
    let refused =
        (0..example.len()).step_by(7).filter(|end| report(&example[..*end]).contains("error")).count();
    assert!(refused > 0);
}

fn with_included(main: &str, files: &[(&str, &str)]) -> Result<(Config, Report), Report> {
    let files = files.iter().map(|(name, text)| (name.into(), Ok(text.as_bytes().into()))).collect();
    let text = format!("include = 'teams/*.toml'\n{main}");
    read_with_includes(Path::new("f"), text.as_bytes(), Some(&Masters::default()), |_| Ok(files))
}

#[test]
fn included_rules_follow_the_main_files_and_take_its_defaults() {
    let main = "[defaults]\nweight = 3\n[[frameworks]]\nmatch.name = 'a*'\nhold = '1s'";
    let team = "\u{feff}[[frameworks]]\r\nmatch.name = 'ab'\r\n[[frameworks]]\r\ngroup = 'ml'\r\n[groups.ml]\r\nweight = 2";
    let (Config { policy, .. }, warnings) = with_included(main, &[("ml.toml", team)]).unwrap();
    assert_eq!(
        warnings.to_string(),
        "ml.toml:1: warning: this rule can never match: the one at f:4 comes first"
    );
    let settings = policy.settings_for(&framework("b"));
    assert_eq!((settings.weight, policy.group(&settings.group_of(&framework("b"))).weight), (3.0, 2.0));
}

#[test]
fn a_fault_in_an_included_file_names_that_file() {
    for (text, expected) in [
        ("[groups.web]\nlimit = 3", "web.toml:2: error: unknown key `limit`"),
        ("\n[groups.ml]", "web.toml:2: error: the group \"ml\" is also defined at ml.toml:1"),
        ("[users.'*']", "web.toml:1: error: the user \"*\" is also defined at f:2"),
        ("[defaults]\nweight = 9", "web.toml:1: error: defaults: this belongs in the main file"),
        ("[groups", "web.toml:1: error: "),
    ] {
        let report =
            with_included("[users.'*']", &[("ml.toml", "[groups.ml]"), ("web.toml", text)]).unwrap_err();
        assert!(report.to_string().starts_with(expected), "{report}");
    }
}

#[test]
fn the_last_override_in_force_wins_resource_by_resource() {
    let policy = policy(
        "[defaults]\ngroup = 'a/b'\n[groups.'a/b']\nlimits = { cpus = 1, mem = 64 }\n\
         [[overrides]]\ngroup = 'a/b'\nfrom = 1970-01-01T00:00:10Z\nlimits.cpus = 2\n\
         [[overrides]]\ngroup = 'a/*'\nfrom = 1970-01-01T00:00:20\nuntil = '1970-01-01 00:01'\nlimits.cpus = 3",
    );
    for (time, cpus) in [(9.0, 1.0), (10.0, 2.0), (20.0, 3.0), (60.0, 2.0)] {
        let limits = policy.as_of(time).group(&GroupPath::parse("a/b").unwrap()).limits;
        assert_eq!(limits.resolve(&Quantities::default()), [("cpus", cpus), ("mem", 64.0)].into());
    }
}

#[test]
fn new_tables_say_what_is_wrong_and_slips_are_warned_of() {
    for (text, expected) in [
        ("[[overrides]]\ngroup = 'a'\nweight = 2", "f:1: error: overrides: say when"),
        (
            "[[overrides]]\ngroup = 'a'\nweight = 2\nwhen = 'Mon 8-17'",
            "f:4: error: overrides.when: \"8\" is not a time",
        ),
        (
            "[[tokens]]\nname = 'a'\nfile = 'b'\nmay = 'write'",
            "f:4: error: tokens.may: \"write\" is not a choice",
        ),
        ("[sharing]\ntime_zone = 'Europe/Berln'", "such as \"Europe/Berlin\""),
        (
            "[groups.a]\nbudget = { cpus = 500, per = 'week' }",
            "f:2: error: groups.a.budget.cpus: expected a time",
        ),
        (
            "proxy.state_dir = false\n[groups.a]\nbudget = { cpus = '1h', per = 'day' }",
            "each restart renews this budget",
        ),
        (
            "proxy.state_dir = ''",
            "f:1: error: proxy.state_dir: the path is empty; to keep nothing write false",
        ),
        ("[defaults]\nlimits.time = '8h'", "\"8h\" is a time, and this takes an amount of a resource"),
        (
            "[defaults]\nlimits.run_time = 8",
            "warning: defaults.limits.run_time: `run_time` is taken for a custom resource, and limits no time",
        ),
        ("[[frameworks]]\nmatch.name = 'etl.*'", "not as a regular expression"),
        ("[[frameworks]]\nmatch.user = 'a,b'", "for several write [\"a\", \"b\"]"),
        ("[users.'$USER']", "no shell variables"),
        ("[defaults]\ngroup = 'a.{user}'", "did you mean \"a/{user}\"?"),
    ] {
        assert!(report(text.as_bytes()).contains(expected), "{}", report(text.as_bytes()));
    }
    for glob in ["com.example.*", "{a,b}-*", "Spark (prod)", "a\\,b", "web\\.*", "*.example.org"] {
        assert_eq!(report(format!("[[frameworks]]\nmatch.name = '{glob}'").as_bytes()), "");
    }
}

#[test]
fn a_reload_says_what_it_changes_and_no_secret() {
    let config = |text: &str| read(Path::new("f"), text.as_bytes(), None).unwrap().0;
    let old = config("mesos.masters = 'zk://a:secret@z/mesos'\n[groups.a]\nweight = 2\n[groups.b]");
    let new = config(
        "mesos.masters = 'zk://a:other@y/mesos'\nproxy.return_grace = '5s'\n[groups.c]\n[groups.a]\nweight = 3",
    );
    let expected = [
        "Proxy: return_grace 1m 30s -> 5s",
        "Mesos: masters zk://z/mesos -> zk://y/mesos",
        "added Group \"c\"",
        "Group \"a\": weight 2 -> 3",
        "removed Group \"b\"",
    ];
    assert_eq!(
        Vec::from_iter(old.changes_in(&new).iter().map(|change| change.replace(":2181", ""))),
        expected
    );
}

#[test]
fn a_password_in_a_misplaced_address_is_in_no_message() {
    for key in [
        "proxy.advertise",
        "proxy.listen",
        "proxy.mode",
        "proxy.state_dir",
        "proxy.driver_networks",
        "defaults.hold",
    ] {
        for password in ["hunter2", "a/hunter2", "a@hunter2", "a hunter2"] {
            let said = report(format!("{key} = 'zk://gate:{password}@z1:2181/offergate'").as_bytes());
            assert!(said.contains("error") && !said.contains("hunter2"), "{said}");
        }
    }
}

#[test]
fn a_config_past_a_bound_is_refused_with_that_bound() {
    let rule = |glob: &str| format!("[[frameworks]]\nmatch.name = '{glob}'\n");
    for (text, expected) in [
        (format!("x = [{}]", "{a=1},".repeat(150_000)), "at most 150000 tables and lists"),
        (format!("x = [{}]", "1,".repeat(600_000)), "at most 600000 keys and values"),
        (rule(&"x".repeat(5000)), "at most 4096 bytes"),
        (rule(&"x?".repeat(2000)).repeat(17), "at most 65536 bytes of globs"),
        ("[[overrides]]\ngroup = 'a'\nweight = 2\nwhen = 'Mon'\n".repeat(1001), "at most 1000 overrides"),
    ] {
        assert!(report(text.as_bytes()).contains(expected), "{expected}");
    }
}

#[test]
fn slips_are_found_among_thousands_of_rules() {
    let team = |n: usize| {
        format!(
            "[[frameworks]]\nmatch = {{ role = 'spark', user = 'u{n}-*' }}\ngroup = 't{n}/{{user}}'\n[groups.'t{n}/*']\n"
        )
    };
    let slips = "[[frameworks]]\nmatch = { role = 'spark', user = 'u2999-a' }\n[groups.'t3000/*']";
    let expected = "f:12001: warning: this rule can never match: the one on line 11997 comes first\n\
                    f:12003: warning: no rule puts a framework in the group \"t3000/*\"";
    assert_eq!(report((String::from_iter((0..3000).map(team)) + slips).as_bytes()), expected);
}

#[test]
fn an_override_names_each_lower_limit_that_stays() {
    let policy = policy(
        "[[frameworks]]\nmatch.name = 'marathon'\ngroup = 'prod/web'\nlimits.cpus = 8\n[groups.prod]\nlimits.cpus = '25%'\n\
         [[overrides]]\ngroup = 'prod/web'\nwhen = 'Mon'\nlimits.cpus = 12\n\
         [[overrides]]\ngroup = 'prod/web'\nwhen = 'Tue'\nlimits.cpus = 6",
    );
    let obstacles = |index: usize| policy.obstacles_to(&policy.overrides[index], &[("cpus", 40.0)].into());
    let expected = [
        "each framework where name is \"marathon\" is still limited to cpus 8",
        "the group \"prod\" above it is still limited to cpus 10",
    ];
    assert_eq!(obstacles(0), expected);
    assert!(obstacles(1).is_empty());
}
