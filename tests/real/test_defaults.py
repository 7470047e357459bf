"""With no key set, nothing is lost or let through."""

import gzip
import json
import signal

import pytest

from lab import JSON, Framework, free_address, idle, request, rule, schema, wait, worker
from lab.drivers import running

PROTOBUF = {"Content-Type": "application/x-protobuf", "Accept": "application/x-protobuf"}


def test_a_driver_outlives_a_restart_of_a_gate_that_has_no_state_dir(lab):
    lab.cluster(1)
    lab.listen = free_address()
    lab.url = lab.listen
    lab.admin = free_address()
    config = f'proxy = {{ listen = "{lab.listen}", admin = "{lab.admin}" }}\nmesos.masters = "{lab.leader()}"\n'
    (lab.dir / "offergate.toml").write_text(config)
    lab.start_gate()
    driver = running(lab)
    lab.stop_gate()
    lab.start_gate()
    assert lab.logs("subscribed again for a driver")
    driver.call("killTask", {"value": "0"})
    driver.sees("update", task="1", state="TASK_RUNNING")


def test_every_answer_that_names_the_leader_names_the_gate(lab):
    lab.cluster(1)
    lab.gate()
    master = lab.leader()
    port = int(lab.listen.split(":")[1])
    f = Framework(lab, "probe", idle())
    zipped = {"Accept-Encoding": "gzip"}
    paths = ["/state", "/master//state/", "/state?jsonp=f", "/state-summary"]
    answers = [request(lab.listen, "GET", path, headers=zipped)[2] for path in paths]
    answers.append(request(lab.listen, "POST", "/api/v1", b'{"type":"GET_MASTER"}', JSON | zipped)[2])
    answers.append(request(lab.listen, "POST", "/api/v1", b"\x08\x11", PROTOBUF)[2])
    assert all(b"127.0.0.1" in answer and f"master@{master}".encode() not in answer for answer in answers)

    state = json.loads(answers[0])
    direct = lab.get("/state")
    assert state["leader"] == state["pid"] == f"master@{lab.listen}" and state["leader_info"]["port"] == port
    assert state["flags"] == direct["flags"] and state["slaves"][0]["pid"] == direct["slaves"][0]["pid"]
    for info in (json.loads(answers[4])["get_master"]["master_info"], f.events[0]["subscribed"]["master_info"]):
        assert (info["id"], info["port"], info["address"]["port"]) == (direct["id"], port, port)
    assert f"master@{lab.listen}".encode() in answers[5]


def test_the_frameworks_port_passes_only_what_reads_unless_told_otherwise(lab):
    lab.cluster(1)
    lab.gate()
    f = Framework(lab, "service", worker(tasks=1))
    assert wait(lambda: lab.using(f) == 1)
    form = f"frameworkId={f.id}".encode()
    call = json.dumps({"type": "TEARDOWN", "teardown": {"framework_id": {"value": f.id}}}).encode()
    inner = bytes([10, len(f.id) + 2, 10, len(f.id)]) + f.id.encode()
    packed = b"\x08\x1f\x82\x01" + bytes([len(inner)]) + inner
    refused = [
        *(("POST", path, form, {}) for path in ("/teardown", "/master/teardown/x", "//%74eardown")),
        *(("POST", path, call, JSON) for path in ("/api/v1", "/master/api/v1/", "/api/v1/x")),
        ("POST", "/api/v1", gzip.compress(call), JSON | {"Content-Encoding": "gzip"}),
        ("POST", "/api/v1", b'{"type":"GET_HEALTH",' + call[1:], JSON),
        ("POST", "/api/v1", packed, PROTOBUF),
        ("POST", "/api/v1", b"\x08\x01" + packed, PROTOBUF),
        ("POST", "/api/v1", b"\x08\x01\x08\x06\x1a\x06\x08\x03\x12\x02\x08\x01", PROTOBUF),
        ("PUT", "/weights", b'[{"role":"a","weight":2}]', {}),
        ("DELETE", "/quota/a", None, {}),
        ("GET", "/logging/toggle?level=3&duration=1secs", None, {}),
    ]
    for case in refused:
        status, _, body = request(lab.listen, *case)
        assert status == 403 and b"operator_calls" in body, case
    # The master itself takes these for its operator API.
    for path in ("/api/v1//scheduler", "/api/v1/%2573cheduler"):
        assert request(lab.listen, "POST", path, call, JSON)[0] == 400

    kinds = schema.mesos().FindEnumTypeByName("mesos.v1.master.Call.Type").values_by_name
    for kind in set(kinds) - {"SUBSCRIBE"}:
        status = request(lab.listen, "POST", "/api/v1", json.dumps({"type": kind}).encode(), JSON)[0]
        assert (status != 403) == kind.startswith(("GET_", "LIST_", "READ_")), kind
    assert request(lab.listen, "GET", "/weights")[0] == 200 and lab.using(f) == 1

    lab.write_config("", proxy='operator_calls = "pass"')
    assert wait(lambda: request(lab.listen, "POST", "/teardown", form)[0] == 200) and wait(lambda: not lab.using(f))


def test_a_teams_typo_stops_nobody_and_its_cap_holds_across_a_crash(lab):
    lab.cluster(1)
    lab.gate()
    team = lab.dir / "team.toml"
    team.write_text(rule("etl", "limits.cpus = 2"))
    config = lab.dir / "offergate.toml"
    config.write_text('include = "team*.toml"\n' + config.read_text())
    stored = lab.dir / "state" / "last-good-config.json"
    assert wait(lambda: stored.exists() and "etl" in stored.read_text())
    team.write_text(rule("etl", "limts.cpus = 3"))
    lab.stop_gate()
    lab.start_gate()
    assert "team.toml:3: error" in lab.ask("status")["config"]["error"]
    f = Framework(lab, "etl", worker())
    assert wait(lambda: lab.ask("explain", "etl")["reason"] == "at_limit" and lab.using(f) == 2)

    lab.process.send_signal(signal.SIGUSR2)
    assert lab.logs("upgrading to the program on disk") and wait(lambda: f.subscriptions == 2)
    assert lab.peak(f) == 2


def test_long_texts_are_bounded_and_stay_different(lab):
    lab.cluster(1)
    lab.gate('[sharing]\nhalf_life = "1d"\n' + rule("*.py", 'group = "{name}/{label.team}"'))
    filler = "x" * 500_000
    labels = {"labels": [{"key": "team", "value": f"--password hunter2 {filler}"}]}
    jobs = [Framework(lab, f"{filler}{n}{filler}.py", worker(tasks=1), labels=labels) for n in range(2)]
    assert wait(lambda: lab.using(*jobs) == 2)
    groups = {row["name"] for row in lab.ask("usage")}
    assert len({row["group"] for row in lab.ask("frameworks")}) == 2 and max(map(len, groups)) < 600
    lab.stop_gate(signal.SIGTERM)
    stored = b"".join(file.read_bytes() for file in (lab.dir / "state").iterdir())
    assert b"x" * 300 not in stored and b"hunter2" not in stored


def test_an_agents_secret_attribute_is_masked_and_still_matched(lab):
    lab.cluster([])
    lab.agent("cpus:1;mem:64", "--attributes=ipmi_password:hunter2;rack:r1")
    lab.await_agents()
    lab.gate('[[agents]]\nmatch.attributes.ipmi_password = "h*"\nonly = []\n')
    assert wait(lambda: lab.ask("agents"))
    [agent] = lab.ask("agents")
    assert agent["attributes"] == {"ipmi_password": "***", "rack": "r1"} and agent["rule"]
    assert not lab.ask("agents", "hunter2")
    lab.stop_gate(signal.SIGTERM)
    assert not any(b"hunter2" in file.read_bytes() for file in (lab.dir / "state").iterdir())


@pytest.mark.parametrize("denied", ["view_roles", "get_quotas", None])
def test_what_the_masters_acls_hide_is_noticed(lab, denied):
    acls = {denied: [{"principals": {"type": "ANY"}, "roles": {"type": "NONE"}}]} if denied else {}
    (lab.dir / "acls.json").write_text(json.dumps(acls))
    lab.cluster(["cpus(web):6;mem(web):4096;cpus:2;mem:4096"], f"--acls=file://{lab.dir}/acls.json")
    quota = {"role": "batch", "limits": {"cpus": {"value": 1}}}
    assert lab.operator({"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": [quota]}}) == 200
    lab.gate("[defaults]\npreemptible = true\n")

    def surveys():
        lines = request(lab.admin, "GET", "/metrics")[2].decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if 'kind="survey"' in line)

    assert wait(lambda: surveys() >= 4)
    named = [word for text in lab.ask("status")["warnings"] for word in ("view_roles", "get_quotas") if word in text]
    assert named == ([denied] if denied else [])


def test_an_override_says_which_limit_keeps_it_from_working(lab):
    lab.cluster(1)
    lab.gate(rule("marathon", 'group = "services"\nlimits.cpus = 4'))
    done = lab.cli("override", "services", "--limits", "cpus:6", "--for", "10m")
    assert 'warning: each framework where name is "marathon" is still limited to cpus 4' in done.stderr
