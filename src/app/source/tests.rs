use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tokio::sync::watch;

use super::*;
use crate::policy::GroupPath;

const MAIN: &str = "include = 'teams/*.toml'\nmesos.masters = 'm'\n\
                    [proxy]\nstate_dir = '.'\nadmin_token_file = 'token'\n[defaults]\ngroup = '{user}'\n";

struct Rig {
    folder: TempDir,
    source: Source,
    setup: Setup,
}

fn weight(group: &str, weight: u32) -> String {
    format!("[groups.{group}]\nweight = {weight}\n")
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("teams")).unwrap();
        let files = [
            ("gate.toml", MAIN.into()),
            ("token", "t0".into()),
            ("teams/a.toml", weight("a", 2)),
            ("teams/b.toml", weight("b", 3)),
        ];
        for (name, text) in files {
            fs::write(folder.path().join(name), text + "\n").unwrap();
        }
        let mut source = Source::new(folder.path().join("gate.toml"), None);
        Self { setup: source.load().unwrap(), source, folder }
    }

    fn save(&mut self, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::write(self.folder.path().join(name), text).unwrap();
        }
        assert!(self.source.saved.refresh(Duration::ZERO));
        self.setup = self.source.reload(&self.setup, true);
    }

    async fn restart(&mut self) -> Result<(), Report> {
        let (_, latest) = watch::channel(self.setup.last_good.clone());
        LastGood::keep_saving(self.folder.path().into(), latest).await;
        self.source = Source::new(self.folder.path().join("gate.toml"), None);
        self.setup = self.source.load()?;
        Ok(())
    }

    fn weights(&self) -> [f64; 2] {
        ["a", "b"].map(|group| self.setup.config.policy.group(&GroupPath::parse(group).unwrap()).weight)
    }

    fn faults(&self) -> String {
        self.setup.faults.to_string().replace(&format!("{}/", self.folder.path().display()), "")
    }
}

#[tokio::test]
async fn a_bad_file_keeps_its_own_text_also_across_a_restart_and_the_others_reload() {
    let mut rig = Rig::new();
    rig.save(&[("teams/a.toml", "[groups.a\n"), ("teams/new.toml", "limts = 1\n")]);
    rig.save(&[("teams/b.toml", &weight("b", 4)), ("token", "t1")]);
    for _ in 0..3 {
        assert_eq!((rig.weights(), rig.setup.tokens[0].secret.as_str()), ([2.0, 4.0], "t1"));
        let faults = rig.faults();
        assert!(
            faults.starts_with("teams/a.toml:1: error") && faults.contains("teams/new.toml:1: error"),
            "{faults}"
        );
        rig.restart().await.unwrap();
    }
    rig.save(&[("teams/a.toml", &weight("a", 5)), ("teams/new.toml", "")]);
    assert_eq!((rig.weights(), rig.faults()), ([5.0, 4.0], String::new()));
}

#[tokio::test]
async fn a_bad_main_file_holds_up_neither_teams_nor_tokens_nor_a_restart() {
    let mut rig = Rig::new();
    rig.save(&[
        ("gate.toml", &format!("{MAIN}[groups.c\n")),
        ("teams/a.toml", &weight("a", 6)),
        ("token", "t1"),
    ]);
    for _ in 0..2 {
        assert_eq!((rig.weights(), rig.setup.tokens[0].secret.as_str()), ([6.0, 3.0], "t1"));
        assert!(rig.faults().starts_with("gate.toml:8: error"), "{}", rig.faults());
        rig.restart().await.unwrap();
    }
}

#[test]
fn a_file_cannot_take_a_group_from_one_that_has_not_changed() {
    let mut rig = Rig::new();
    rig.save(&[("teams/a.toml", &weight("b", 9))]);
    assert_eq!(rig.weights(), [2.0, 3.0]);
    rig.save(&[("teams/b.toml", &weight("a", 8))]);
    assert_eq!((rig.weights(), rig.faults()), ([8.0, 9.0], String::new()));
}

#[test]
fn a_file_that_passes_a_bound_of_all_files_is_the_one_to_be_set_back() {
    let mut rig = Rig::new();
    let patterns =
        |count: usize| String::from_iter((0..count).map(|index| format!("[users.'{count}-{index}*']\n")));
    rig.save(&[("teams/b.toml", &(weight("b", 4) + &patterns(2)))]);
    rig.save(&[("teams/a.toml", &(weight("a", 7) + &patterns(9_999)))]);
    assert_eq!(rig.weights(), [2.0, 4.0]);
    assert!(rig.faults().contains("teams/a.toml: error: the other files do not go with"), "{}", rig.faults());
}

#[test]
fn a_named_pipe_is_named_and_a_token_that_cannot_be_read_is_refused() {
    let mut rig = Rig::new();
    for name in ["teams/a.toml", "token"] {
        fs::remove_file(rig.folder.path().join(name)).unwrap();
        assert!(Command::new("mkfifo").arg(rig.folder.path().join(name)).status().unwrap().success());
    }
    rig.save(&[("teams/b.toml", &weight("b", 4))]);
    assert_eq!((rig.weights(), rig.setup.tokens[0].secret.as_str()), ([2.0, 4.0], ""));
    assert_eq!(rig.faults().matches("it is not a regular file").count(), 2, "{}", rig.faults());
}

#[tokio::test]
async fn no_password_is_stored_and_a_first_start_takes_no_bad_file() {
    let mut rig = Rig::new();
    let main = MAIN.replace("'m'", "'zk://gate:hunter2@z/mesos'");
    rig.save(&[("gate.toml", &main), ("teams/a.toml", "[groups.a] # hunter2\n")]);
    rig.restart().await.unwrap();
    let stored = rig.folder.path().join("last-good-config.json");
    assert!(!fs::read_to_string(&stored).unwrap().contains("hunter2"));

    fs::remove_file(stored).unwrap();
    fs::write(rig.folder.path().join("teams/a.toml"), "[groups.a\n").unwrap();
    assert!(Source::new(rig.folder.path().join("gate.toml"), None).load().is_err());
}
