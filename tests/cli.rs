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

#[test]
fn check_prints_each_rule_as_it_takes_effect() {
    let output = offergate(&["check", "--offline", "config/offergate.toml"]).output().unwrap();
    assert!(output.status.success());
    assert!(text(&output).contains(
        "\"FooStreaming*\" (line 33)\n  mode                  enforce\n  limits                cpus 4, mem 12288 MiB"
    ));
}

#[test]
fn the_example_for_each_framework_is_valid_without_warnings() {
    for name in ["spark", "marathon", "aurora", "chronos", "hadoop"] {
        let output =
            text(&offergate(&["check", "--offline", &format!("config/{name}.toml")]).output().unwrap());
        assert!(output.ends_with(&format!("config/{name}.toml is valid\n")), "{output}");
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
