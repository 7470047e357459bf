"""What the operator of a shared cluster is asked for."""

import json
import re
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lab import Contender, Framework, Job, hollow_cluster, idle, ignore, request, rule, wait, worker

CONFIG = Path(__file__).resolve().parents[2] / "config"
CAPPED = rule("job", 'group = "ml"') + "[groups.ml]\nlimits = { cpus = 2 }\n"


def test_an_override_by_command_outlives_a_restart_and_a_takeover_and_can_be_cancelled(lab):
    path = f"zk://{lab.zookeeper()}/offergate"
    hollow_cluster(lab, 1)
    first = Contender(lab, CAPPED, path)
    second = Contender(lab, CAPPED, path)
    assert wait(first.is_active)
    job = Job(lab, "job", cpus=1, seconds=1, url=first.listen)
    order = ("override", "ml", "--limits", "cpus:6", "--for", "1h", "--note", "paper")
    number = lab.ask(*order, admin=first.admin)["id"]
    assert (
        "not an amount" in lab.cli("override", "ml", "--limits", "cpus:many", "--for", "1h", admin=first.admin).stderr
    )
    assert wait(lambda: lab.using(job) == 6)

    first.stop(signal.SIGKILL)
    job.url = second.listen
    assert wait(second.is_active)
    second.stop(signal.SIGTERM)
    second.start()
    assert wait(second.is_active) and wait(lambda: job.subscriptions > 1 and lab.using(job) == 6)
    assert "paper, until 20" in lab.cli("groups", admin=second.admin).stdout
    assert f"Override {number} sets limits cpus 6" in lab.cli("explain", "job", admin=second.admin).stdout

    lab.ask("override", "--cancel", number, admin=second.admin)
    assert wait(lambda: lab.using(job) <= 2) and lab.ask("overrides", admin=second.admin) == []
    assert lab.peak(job) == 6 and not job.lost


def test_an_override_given_while_the_disk_is_away_does_not_replace_a_stored_one(lab):
    def given():
        return {one["group"]: one["id"] for one in lab.ask("overrides")}

    lab.cluster(1)
    lab.gate(CAPPED)
    lab.ask("override", "ml", "--weight", "2", "--for", "1h")
    lab.stop_gate(signal.SIGTERM)
    lock = lab.dir / "state/lock"
    lock.unlink()
    lock.mkdir()
    lab.start_gate()
    lab.ask("override", "web", "--weight", "3", "--for", "1h")
    assert given() == {"web": 1}

    lock.rmdir()
    assert wait(lambda: given() == {"web": 1, "ml": 2})
    lab.stop_gate(signal.SIGTERM)
    lab.start_gate()
    assert given() == {"web": 1, "ml": 2}


def test_an_override_that_is_too_long_already_over_or_one_too_many_is_refused(lab):
    def give(*words):
        return lab.cli("override", "ml", "--weight", "2", *words)

    lab.cluster(1)
    lab.gate(CAPPED)
    assert "at most 2000 bytes" in give("--for", "1h", "--note", "x" * 2000).stderr
    assert "would end in the past" in give("--until", "2020-01-01T00:00:00Z").stderr
    assert all(give("--for", "1h").returncode == 0 for _ in range(200))
    assert "200 overrides by command already" in give("--for", "1h").stderr
    assert len(lab.ask("overrides")) == 200


def test_files_that_appear_change_and_go_apply_and_an_override_in_one_ends_by_itself(lab):
    hollow_cluster(lab, 1)
    lab.gate(rule("job", 'group = "ml"') + '[groups."*"]\nlimits = { cpus = 2 }\n')
    main = lab.dir / "offergate.toml"
    teams = lab.dir / "teams"
    teams.mkdir()
    main.write_text('include = ["teams/*.toml"]\n' + main.read_text())
    job = Job(lab, "job", cpus=1, seconds=1)

    def limit():
        return next(group for group in lab.ask("groups") if group["name"] == "ml")["limits"]["cpus"]

    (teams / "ml.toml").write_text("[groups.ml]\nlimits = { cpus = 3 }\n")
    (teams / ".ml.toml").write_text("an editor's own")
    assert wait(lambda: limit() == 3)
    assert any('added Group "ml"' in entry["action"] for entry in lab.ask("log", "--reason", "config_loaded"))

    (teams / "web.toml").write_text("[groups.ml]\nlimits = { cpus = 9 }\n")
    assert wait(
        lambda: re.search("web.toml:1: .* also defined at .*ml.toml:1", lab.ask("status")["config"]["error"] or "")
    )
    (teams / "web.toml").write_text(rule("nobody", "limits.licences = 1"))
    checked = lab.cli("check", "--strict", main)
    assert checked.returncode == 1 and "web.toml:1: warning: this rule matches no framework" in checked.stderr
    assert "no agent has the resource `licences`" in checked.stderr and limit() == 3

    until = f"{datetime.now(UTC) + timedelta(seconds=8):%FT%TZ}"
    (teams / "web.toml").write_text(f'[[overrides]]\ngroup = "ml"\nuntil = {until}\nlimits.cpus = 5\n')
    assert wait(lambda: lab.using(job) == 5) and wait(lambda: limit() == 3)
    assert lab.ask("log", "--reason", "override_ended")
    (teams / "ml.toml").unlink()
    assert wait(lambda: limit() == 2) and lab.peak(job) == 5


def test_a_reader_may_look_and_check_and_the_log_names_who_acted(lab):
    for name in ("viewer", "oncall"):
        (lab.dir / name).write_text(f"{name}-secret\n")
    lab.cluster(1)
    tokens = {"viewer": "read", "oncall": "operate"}
    lab.gate("".join(f'[[tokens]]\nname = "{name}"\nfile = "{name}"\nmay = "{may}"\n' for name, may in tokens.items()))

    def run(name, *words):
        return lab.cli("--token-file", lab.dir / name, *words)

    assert request(lab.admin, "GET", "/metrics")[0] == 401
    assert "Nothing would change" in run("viewer", "check", lab.dir / "offergate.toml").stdout
    for order in (["mode", "observe"], ["override", "ml", "--weight", "2", "--for", "1h"]):
        assert "may only read" in run("viewer", *order).stderr
        assert run("oncall", *order).returncode == 0
    log = json.loads(run("viewer", "log", "--json").stdout)
    assert [entry["reason"] for entry in log if entry["actor"] == "oncall"] == ["mode_switched", "overridden"]
    assert "-secret" not in lab.log("gate")


def test_agents_show_who_is_on_them_who_may_be_and_what_the_master_has_done_to_them(lab):
    lab.cluster(["cpus:4;mem:4096;licences:2"])
    closed = lab.agent("cpus:2;mem:2048", "--attributes=kind:broken")
    lab.await_agents()
    lab.gate('[defaults]\nhold = "never"\n[[agents]]\nmatch.attributes.kind = "broken"\nonly = []\n')
    job = Framework(lab, "job", worker(tasks=1, otherwise=ignore))

    def agent(search):
        return next(iter(lab.ask("agents", search)), {})

    assert wait(lambda: [row["used"].get("cpus") for row in lab.ask("agents")].count(1) == 1)
    [used] = [row for row in lab.ask("agents") if row["frameworks"]]
    assert wait(lambda: agent(used["id"])["frameworks"][0]["offered"].get("cpus") == 3)
    assert job.id in lab.cli("agents", used["id"]).stdout and "LICENCES" in lab.cli("frameworks").stdout
    assert agent("kind=broken")["only"] == [] and agent("kind=broken")["free"]["cpus"] == 2
    assert "--page 2" in lab.cli("agents", "--limit", "1").stderr

    target = {"agent_id": {"value": agent("kind=broken")["id"]}}
    assert lab.operator({"type": "DEACTIVATE_AGENT", "deactivate_agent": target}) == 200
    assert wait(lambda: agent("kind=broken")["state"] == "deactivated")
    assert lab.operator({"type": "DRAIN_AGENT", "drain_agent": target}) == 200
    assert wait(lambda: agent("kind=broken")["state"] == "drained")
    closed.send_signal(signal.SIGUSR1)
    assert wait(
        lambda: [row["id"] for row in lab.ask("agents", "--state", "unreachable")] == [target["agent_id"]["value"]]
    )


def test_each_query_for_grafana_and_each_alert_is_valid_and_names_metrics_that_exist(lab):
    lab.cluster(1)
    lab.gate(CAPPED)
    Framework(lab, "job", idle())
    dashboard = json.loads((CONFIG / "grafana.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    rules = lab.dir / "queries.yml"
    rules.write_text(
        json.dumps(
            {
                "groups": [
                    {"name": "all", "rules": [{"record": f"q{n}", "expr": query} for n, query in enumerate(queries)]}
                ]
            }
        )
    )
    assert subprocess.run(["promtool", "check", "rules", rules]).returncode == 0

    suffixes = {"counter": ["_total"], "histogram": ["_bucket", "_sum", "_count"], "gauge": [""]}
    types = re.findall(r"^# TYPE (\S+) (\S+)", request(lab.admin, "GET", "/metrics")[2].decode(), re.MULTILINE)
    existing = {name + suffix for name, kind in types for suffix in suffixes[kind]}
    assert all(re.search(r"offergate_\w+", query) for query in queries)
    named = set(re.findall(r"offergate_\w+", json.dumps(dashboard) + (CONFIG / "alerts.yml").read_text()))
    assert named and named - existing == set()
