//! The program as an operator meets it, with no master.

#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

fn offergate(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_offergate"));
    command.args(arguments).env_remove("STATE_DIRECTORY");
    command
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

/// A running gate whose master is a port that hangs up on everyone.
struct Gate {
    process: Child,
    log: Receiver<Value>,
    head: String,
    folder: TempDir,
}

impl Gate {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let master = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = master.local_addr().unwrap();
        std::thread::spawn(move || master.incoming().for_each(drop));
        let head = format!(
            "mesos.masters = '{address}'\nproxy = {{ listen = '127.0.0.1:0', admin = '127.0.0.1:0' }}\n"
        );
        let file = folder.path().join("gate.toml");
        fs::write(&file, &head).unwrap();
        let mut process = offergate(&["run", "--log-format", "json", "--config"])
            .arg(file)
            .env("XDG_STATE_HOME", folder.path())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let (sender, log) = channel();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        Self { process, log, head, folder }
    }

    fn logs(&self, words: &str) -> Value {
        let mut lines = std::iter::from_fn(|| self.log.recv_timeout(Duration::from_secs(30)).ok()).take(200);
        lines.find(|line| line["message"].as_str().unwrap().contains(words)).expect(words)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, file: &Path, rules: usize) {
        let rules: String =
            (0..rules).map(|rule| format!("[[frameworks]]\nmatch.id = {rule}\nweight = 10\n")).collect();
        fs::write(file, format!("{}{rules}", self.head)).unwrap();
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn get(address: &Value, path: &str) -> String {
    let mut stream = TcpStream::connect(address.as_str().unwrap()).unwrap();
    let mut response = String::new();
    write!(stream, "GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// What `check` prints of a file with this policy.
fn checked(policy: &str, flags: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("gate.toml"), format!("mesos.masters = 'm:5050'\n{policy}")).unwrap();
    offergate(&["check", "--offline", "gate.toml"]).args(flags).current_dir(&folder).output().unwrap()
}

#[test]
fn check_leads_with_its_verdict_and_prints_what_differs_from_the_defaults() {
    let policy = "proxy.keep_usage = '2d'
        defaults.weight = 2
        groups.ml = {}
        [[frameworks]]
        match.name = 'etl'
        group = 'ml'
        weight = 1";
    let expected = r#"gate.toml is valid

Proxy
  keep_usage            2days

Mesos
  masters               http://m:5050

Frameworks where name is "etl" (line 5)
  group                 ml
  weight                1

All other frameworks
  weight                2

Group "ml" (line 4)
  only defaults

All other settings have their defaults, which --all prints too.
"#;
    assert_eq!(text(&checked(policy, &[])), expected);
    let all = text(&checked(policy, &["--all"]));
    assert!(all.starts_with("gate.toml is valid\n"), "{all}");
    assert!(all.contains("(line 5)\n  mode                  enforce\n  limits                none"), "{all}");
}

#[test]
fn check_counts_warnings_in_its_verdict() {
    let shadowed = "[[frameworks]]\n[[frameworks]]\nmatch.name = 'b'";
    let [lenient, strict] = [&[][..], &["--strict"]].map(|flags| checked(shadowed, flags));
    assert!(lenient.status.success() && text(&lenient).starts_with("gate.toml is valid, with 1 warning\n"));
    assert!(!strict.status.success() && text(&strict).starts_with("gate.toml fails the strict check"));
}

#[test]
fn the_example_for_each_framework_is_valid_without_warnings() {
    for name in ["offergate", "spark", "marathon", "aurora", "chronos", "hadoop"] {
        let output =
            text(&offergate(&["check", "--offline", &format!("config/{name}.toml")]).output().unwrap());
        assert!(output.starts_with(&format!("config/{name}.toml is valid\n")), "{output}");
    }
}

#[test]
fn check_and_run_refuse_a_bad_file_in_the_same_words() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("bad.toml");
    fs::write(&file, "[mesos]\nmasters = 'm'\n[defaults]\nlimts = { cpus = 1 }").unwrap();
    for command in [&["check"][..], &["run", "--config"]] {
        let output = offergate(command).arg(&file).env("XDG_STATE_HOME", folder.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(
            text(&output),
            format!("{}:4: error: unknown key `limts` in defaults; did you mean `limits`?\n", file.display())
        );
    }
}

#[test]
fn without_a_master_the_gate_is_alive_says_why_it_is_not_ready_and_stops_cleanly() {
    let mut gate = Gate::start();
    let serving = gate.logs("serving");
    gate.logs("no leading master, retrying: http://127.0.0.1:");
    assert!(get(&serving["admin"], "/healthz").starts_with("HTTP/1.1 200"));
    let ready = get(&serving["admin"], "/readyz");
    assert!(ready.starts_with("HTTP/1.1 503") && ready.contains("no leading master"), "{ready}");
    assert!(
        get(&serving["listen"], "/master/redirect")
            .contains(&format!("Location: //{}", serving["listen"].as_str().unwrap()))
    );
    gate.signal("TERM");
    assert!(gate.process.wait().unwrap().success());
}

#[test]
fn state_is_kept_by_default_apart_for_each_address() {
    let gate = Gate::start();
    gate.logs("keeping state");
    assert!(gate.path("offergate/127.0.0.1_0/offergate.sqlite").exists());

    let home = tempfile::tempdir().unwrap();
    let systemd = gate.path("systemd");
    let dry_run = || {
        let mut command = offergate(&["run", "--dry-run", "--master", "m1:5050"]);
        command.env("HOME", home.path()).env_remove("XDG_STATE_HOME");
        command
    };
    assert!(dry_run().env("STATE_DIRECTORY", &systemd).status().unwrap().success() && systemd.is_dir());
    assert!(dry_run().status().unwrap().success());
    assert!(home.path().join(".local/state/offergate/127.0.0.1_5055").is_dir());
    let refusal = text(&dry_run().env("HOME", gate.path("gate.toml")).output().unwrap());
    assert!(refusal.contains("cannot keep state in") && refusal.contains("set proxy.state_dir"), "{refusal}");
}

#[test]
fn status_shows_warnings_and_what_takes_a_restart() {
    let gate = Gate::start();
    let admin = gate.logs("serving")["admin"].clone();
    let head = gate.head.replace("listen = '127.0.0.1:0'", "listen = '127.0.0.1:1'");
    fs::write(gate.path("gate.toml"), head + "[[frameworks]]\n[[frameworks]]\nmatch.name = 'b'\n").unwrap();
    gate.logs("reloaded the config");
    let status = text(&offergate(&["status", "--admin", admin.as_str().unwrap()]).output().unwrap());
    assert!(status.contains("proxy.listen has changed, which takes a restart"), "{status}");
    assert!(status.contains("gate.toml:4: warning: this rule can never match"), "{status}");
}

#[test]
fn a_save_applies_in_place_by_rename_by_symlink_and_on_sighup() {
    let gate = Gate::start();
    let file = gate.path("gate.toml");
    let staged = gate.path("staged");
    let link = gate.path("link");
    gate.logs("serving");
    gate.write(&file, 1);
    assert_eq!(gate.logs("reloaded the config")["rules"], 1);
    gate.write(&staged, 2);
    fs::rename(&staged, &file).unwrap();
    assert_eq!(gate.logs("reloaded the config")["rules"], 2);
    gate.write(&staged, 3);
    symlink(&staged, &link).unwrap();
    fs::rename(&link, &file).unwrap();
    assert_eq!(gate.logs("reloaded the config")["rules"], 3);
    gate.signal("HUP");
    assert_eq!(gate.logs("reloaded the config")["rules"], 3);
}

#[test]
fn a_bad_missing_or_half_written_file_is_not_applied() {
    let gate = Gate::start();
    let file = gate.path("gate.toml");
    gate.logs("serving");
    gate.write(&file, 1);
    gate.logs("reloaded the config");
    let whole = fs::read_to_string(&file).unwrap();
    for (content, cause) in
        [(whole.trim_end_matches("0\n"), "half-written"), ("[defaults", "gate.toml:1: error")]
    {
        fs::write(&file, content).unwrap();
        gate.logs(cause);
        gate.logs("the last good one stays in force");
    }
    fs::remove_file(&file).unwrap();
    gate.logs("cannot read the file");
}

#[test]
fn the_demo_shows_jobs_that_only_the_gate_serves() {
    let output = offergate(&["demo"]).output().unwrap();
    let text = text(&output);
    let figures = |label: &str| -> Vec<u32> {
        let rows = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("cpus running for ")?.strip_prefix(label));
        rows.flat_map(str::split_whitespace).map(|cpus| cpus.parse().unwrap()).collect()
    };
    assert!(matches!(figures("the victim")[..], [..24, 24, ..4, 4]), "{text}");
    assert_eq!(["long-1", "long-3"].map(figures), [[24, 8], [0, 8]], "{text}");
}

/// Stops when it is dropped, and takes its files with it.
struct Demo {
    process: Child,
    _folder: TempDir,
}

impl Drop for Demo {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn the_demo_that_keeps_running_has_something_for_each_page_and_its_commands_work() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = offergate(&["demo", "--keep-running"]);
    let process = command.env("TMPDIR", folder.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut demo = Demo { process, _folder: folder };
    let mut admin = String::new();
    for line in BufReader::new(demo.process.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let Some(words) = line.strip_prefix("    offergate ") else { continue };
        let words = Vec::from_iter(words.split(' '));
        let output = offergate(&words).output().unwrap();
        assert!(output.status.success(), "{line}: {}", text(&output));
        admin = words[1].into();
        if words[2] == "whatif" {
            assert!(text(&output).contains("added Group \"analytics/ben\": weight 3"), "{}", text(&output));
            break;
        }
    }
    let ask = |words: &[&str]| -> Value {
        let output = offergate(words).args(["--json", "--admin", &admin]).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    };
    let row =
        |rows: Value, name: &str| rows.as_array().unwrap().iter().find(|row| row["name"] == name).cloned();
    let is_some = |figure: &Value| figure.as_f64().is_some_and(|figure| figure > 0.0);
    assert!(is_some(&row(ask(&["groups"]), "analytics").unwrap()["budget"]["spent"]["cpus"]));
    assert!(is_some(&row(ask(&["usage"]), "batch").unwrap()["preempted"]["cpus"]));
    assert!(is_some(&ask(&["status"])["cluster"]["stranded"]["mem"]));
    assert!(get(&admin.into(), "/api/v1/offers").contains("notebook"));
}
