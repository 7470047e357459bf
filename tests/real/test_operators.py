"""Seeing what happens, and stepping in."""

import json
import signal
import subprocess
from pathlib import Path

from lab import JSON, Driver, Framework, freeze, idle, ignore, request, rule, scalars, status_of, wait, worker


def running(command, **more):
    def on_offer(f, offer):
        if f.states:
            f.decline(offer)
        else:
            f.launch(offer, [f.task(offer, 1, 64, command=command, **more)])

    return on_offer


def becomes(lab, name, reason):
    assert wait(lambda: lab.ask("explain", name)["reason"] == reason), lab.cli("explain", name).stdout
    return " ".join(lab.ask("explain", name)["explanation"])


def test_namesakes_are_told_apart_with_no_secret_shown_or_stored_even_after_a_restart(lab):
    lab.cluster()
    lab.gate(proxy='measure_interval = "1s"')
    environment = {"variables": [{"name": "DB_PASSWORD", "value": "hunter2"}, {"name": "TIER", "value": "gold"}]}
    labels = {"labels": [{"key": "api_token", "value": "hunter2"}]}
    jobs = {}
    for market in ("emea", "apac"):
        command = {"value": f"sleep 600 # run --market {market} --password hunter2", "environment": environment}
        jobs[market] = Framework(lab, "monitor", running(command), labels=labels, webui_url="http://a:hunter2@ui")
    assert wait(lambda: lab.using(*jobs.values()) == 2)
    assert wait(lambda: (lab.ask("explain", jobs["emea"].id)["measured"] or {}).get("cpus") is not None)

    lab.stop_gate(signal.SIGTERM)
    assert not any(b"hunter2" in file.read_bytes() for file in (lab.dir / "state").iterdir())
    lab.start_gate()
    assert wait(lambda: all(job.subscriptions == 2 for job in jobs.values()))
    table = lab.cli("frameworks").stdout
    for market, job in jobs.items():
        [row] = [line for line in table.splitlines() if f"--market {market}" in line]
        told = lab.ask("explain", row.split()[0])
        assert told["id"] == job.id and "hunter2" not in json.dumps(told)
        assert told["commands"][0]["environment"] == {"DB_PASSWORD": "***", "TIER": "gold"}
    ambiguous = lab.cli("explain", "monitor")
    assert ambiguous.returncode == 1 and all(job.id in ambiguous.stderr for job in jobs.values())


def test_a_job_is_linked_to_the_task_that_started_it(lab):
    lab.cluster()
    lab.gate()
    parent = Framework(lab, "dispatcher", idle())
    command = {"value": "sleep 600 # spark-submit --market emea"}
    offer = parent.next_offer()
    parent.launch(offer, [parent.task(offer, 1, 64, command=command) for _ in range(2)])
    assert wait(lambda: lab.using(parent) == 2)
    Framework(lab, "submitted", idle(), id={"value": f"{parent.id}-0"})
    Framework(lab, "nearby", idle())
    for name, is_guess in [("submitted", False), ("nearby", True)]:
        assert wait(lambda name=name: lab.ask("explain", name)["launched_by"])
        link = lab.ask("explain", name)["launched_by"]
        assert (link["framework"], link["guess"], "--market emea" in link["command"]) == (parent.id, is_guess, True)


def test_explain_names_what_is_in_the_way(lab):
    lab.cluster(1)
    team = "[groups.team]\nlimits = { cpus = 3, frameworks = 1 }\n"
    lab.gate(
        rule("capped", "limits = { cpus = 2 }")
        + rule("member*", 'group = "team"')
        + rule("big", "limits.cpus = 1")
        + team
    )
    Framework(lab, "capped", worker())
    words = becomes(lab, "capped", "at_limit")
    assert (
        "2 of its limit of 2 cpus" in words
        and f"offergate.toml:{lab.ask('explain', 'capped')['rule']['line']}" in words
    )
    Framework(lab, "member1", worker())
    assert '"team" uses 3 of its limit of 3' in becomes(lab, "member1", "group_at_limit")
    Framework(lab, "member2", worker())
    assert "number 1 in line" in becomes(lab, "member2", "queued")
    [group] = lab.ask("groups")
    assert (group["name"], group["used"]["cpus"], group["queued"]) == ("team", 3, 1)

    Framework(lab, "big", worker(cpus=2, otherwise=idle(300)))
    assert "trimmed to at most 1 cpus because of its limit" in becomes(lab, "big", "at_limit")
    advised = lab.ask("explain", "big")["obstacles"][0]
    assert advised["key"] == "limits.cpus" in Path(advised["file"]).read_text().splitlines()[advised["line"] - 1]
    Framework(lab, "quiet", idle()).call("SUPPRESS")
    becomes(lab, "quiet", "suppressed")
    Framework(lab, "outside", idle(300), url=lab.leader()).call("SUPPRESS")
    assert wait(lambda: lab.cli("explain", "outside").returncode == 0)
    becomes(lab, "outside", "bypassing")
    filler = Framework(lab, "filler", worker(), failover_timeout=600)
    assert wait(lambda: lab.using(filler) == 3)
    Framework(lab, "late", worker())
    assert '"filler"' in becomes(lab, "late", "cluster_full")
    filler.disconnect()
    becomes(lab, "filler", "disconnected")


def test_explain_tells_of_failed_tasks_and_of_a_deactivated_agent(lab):
    lab.cluster(2)
    lab.gate()
    broken = Framework(lab, "broken", running({"value": "exit 3"}))
    assert wait(lambda: broken.count("TASK_FAILED"))
    assert "Its last task to end failed" in becomes(lab, "broken", "filtered")
    broken.call("TEARDOWN")

    agent = {"value": lab.get("/slaves")["slaves"][0]["id"]}
    assert lab.operator({"type": "DEACTIVATE_AGENT", "deactivate_agent": {"agent_id": agent}}) == 200
    job = Framework(lab, "job", worker(cpus=4))
    assert wait(lambda: lab.using(job) == 8 and lab.ask("status")["cluster"]["free"]["cpus"] == 0)
    assert "8 cpus and" in becomes(lab, "job", "cluster_full")
    assert [obstacle["reason"] for obstacle in lab.ask("explain", "job")["obstacles"]][-1] == "agents_inactive"


def test_the_fair_shares_of_observed_frameworks_are_those_that_enforcing_would_give(lab):
    lab.cluster(1)
    lab.gate(rule("heavy", "weight = 3"), 'mode = "observe"')
    light = Framework(lab, "light", worker())
    assert wait(lambda: lab.using(light) == 8)
    Framework(lab, "heavy", worker())
    assert wait(lambda: sorted(row["fair_share"] for row in lab.ask("frameworks")) == [0.25, 0.75])


def test_a_hanging_registration_shows_its_stage(lab):
    lab.cluster(1)
    lab.gate()
    address = lab.leader()
    freeze(lab.masters[address])
    call = {"type": "SUBSCRIBE", "subscribe": {"framework_info": {"user": "u", "name": "stuck"}}}
    url = f"http://{lab.url}/api/v1/scheduler"
    lab.spawn(
        "curl", "curl", "-sN", "--retry", "9", "-H", "Content-Type: application/json", "-d", json.dumps(call), url
    )
    assert lab.logs("a registration is slow")
    assert address in becomes(lab, "stuck", "subscribing")
    lab.masters[address].send_signal(signal.SIGCONT)

    def timeline():
        rows = [lab.ask("explain", row["id"]) for row in lab.ask("frameworks") if row["reason"] != "subscribing"]
        return next((row for row in rows if row["timeline"] and row["timeline"][-1]["stage"] == "first_offer"), None)

    assert wait(timeline)
    assert [step["stage"] for step in timeline()["timeline"][:2]] == ["first_contact", "master_tried"]


def test_orders_take_effect_and_pauses_and_the_switch_survive_a_crash(lab):
    lab.cluster(1)
    lab.gate('[defaults]\nhold = "never"\n' + rule("job", "limits.cpus = 2"))
    job = Framework(lab, "job", ignore)
    assert wait(lambda: job.offers)
    lab.ask("reclaim", "job")
    assert wait(lambda: job.rescinded()) and lab.ask("explain", "job")["strikes"] == 0
    job.on_offer = idle(500)
    lab.ask("revive", "job")
    becomes(lab, "job", "at_limit")
    job.on_offer = ignore
    seen = len(job.offers)
    lab.ask("revive", "job")
    assert wait(lambda: len(job.offers) > seen)

    lab.ask("pause", "job")
    assert wait(lambda: job.offers[-1]["id"]["value"] in job.rescinded())
    lab.ask("mode", "enforce")
    lab.stop_gate()
    job.on_offer = worker(tasks=5)
    lab.start_gate()
    becomes(lab, "job", "paused")
    assert lab.ask("status")["mode"] == "enforce" and lab.cli("revive", "job").returncode == 1
    assert not wait(lambda: lab.using(job), 2)
    lab.ask("pause", "job", "--for", "1s")
    assert wait(lambda: lab.using(job) == 2)

    lab.ask("mode", "observe")
    assert wait(lambda: lab.using(job) == 5)
    assert wait(lambda: any("at_limit" in row["would"] for row in lab.ask("status")["observed"]))
    reasons = [entry["reason"] for entry in lab.ask("log", "--framework", "job", "--since", "1h")]
    orders = [reason for reason in reasons if reason in ("reclaimed", "revived", "paused", "resumed")]
    assert orders == ["reclaimed", "revived", "revived", "paused", "paused", "resumed"]


def test_a_hoarder_is_found_in_the_followed_log_and_can_be_forgiven(lab):
    lab.cluster(1)
    lab.gate('[defaults]\nhold = "1s"\n')
    lab.spawn("follow", lab.program, "log", "--follow", "--reason", "hoarding", "--admin", lab.admin)
    hoarder = Framework(lab, "hoarder", ignore)
    assert wait(lambda: hoarder.id in lab.log("follow"))
    hoarder.on_offer = idle()
    assert lab.ask("explain", "hoarder")["strikes"] == 1

    def is_forgiven():
        lab.ask("forgive", "hoarder")
        return lab.ask("explain", "hoarder")["strikes"] == 0

    assert wait(is_forgiven)
    assert "hoarding" in lab.cli("log", "--reason", "hording").stderr


def test_check_lists_who_a_file_would_change_and_init_writes_one(lab):
    lab.cluster(1)
    lab.gate(rule("one", "limits.cpus = 2") + rule("two", "limits.cpus = 2"))
    one = Framework(lab, "one", worker(tasks=1))
    two = Framework(lab, "two", idle())
    assert wait(lambda: lab.using(one))
    edited = lab.dir / "edited.toml"
    edited.write_text("# moved down\n" + (lab.dir / "offergate.toml").read_text().replace("cpus = 2", "cpus = 3", 1))
    printed = lab.cli("check", edited).stdout
    assert one.id in printed and "cpus 2 -> cpus 3" in printed and two.id not in printed

    starter = lab.dir / "starter.toml"
    assert lab.cli("init", "--master", lab.leader(), "--output", starter).returncode == 0
    assert lab.cli("init", "--master", lab.leader(), "--output", starter).returncode == 1
    checked = lab.ask("check", starter)
    assert not checked["warnings"] and all("mode: enforce -> observe" in row["changes"] for row in checked["changes"])
    assert len(checked["changes"]) == 2 and 'name = "two"' in starter.read_text()


def test_a_hostile_name_stays_text_and_metrics_leave_with_their_framework(lab):
    lab.cluster(1)
    lab.gate("[defaults]\nlimits.cpus = 2\ngroup = '{name}'\n")
    f = Framework(lab, 'a "b"\n\r\x1b[2Jfake_metric 1\\', worker())
    assert wait(lambda: lab.using(f) == 2) and scalars(f.offers[0]["resources"])["cpus"] == 2
    for words in (["frameworks"], ["groups"], ["explain", f.id], ["log"], ["status"]):
        printed = lab.cli(*words)
        assert printed.returncode == 0 and "\x1b" not in printed.stdout

    def scrape():
        return request(lab.admin, "GET", "/metrics")[2].decode()

    assert f'offergate_framework_limit{{framework="{f.id}",resource="cpus"}} 2' in scrape()
    assert all(line.startswith(("#", "offergate_")) for line in scrape().splitlines())
    parsed = subprocess.run(["promtool", "check", "metrics"], input=scrape(), text=True, capture_output=True)
    assert "error" not in parsed.stderr
    f.stopped = True
    f.call("TEARDOWN")
    assert wait(lambda: f.id not in scrape())


def test_the_admin_port_refuses_other_sites_and_callers_without_the_token(lab):
    lab.cluster(1)
    lab.gate()

    def switch(**headers):
        return request(lab.admin, "POST", "/api/v1/mode", b'{"mode": "observe"}', JSON | headers)[0]

    assert switch(Origin="http://evil.example") == switch(Origin="null") == switch(Host="evil.example") == 403
    assert lab.ask("status")["mode"] == "config"
    assert switch(Origin=f"http://{lab.admin}") == 200

    token = lab.dir / "token"
    token.write_text("sesame\n")
    lab.write_config("", proxy=f'admin_token_file = "{token}"')
    assert wait(lambda: status_of(lab.admin, "/metrics") == 401)
    assert switch(Authorization="Bearer sesam") == 401 and status_of(lab.admin, "/readyz") == 200
    assert "--token-file" in lab.cli("status").stderr
    assert lab.ask("status", "--token-file", token)["mode"] == "observe" and "sesame" not in lab.log("gate")


def test_a_driver_shows_while_its_registration_hangs_and_a_refusal_keeps_its_cause(lab):
    lab.cluster(1)
    lab.gate()
    Driver(lab, "odd", role="a b")
    assert wait(lambda: "not a valid role" in lab.cli("explain", "odd").stdout)
    master = lab.masters[lab.leader()]
    freeze(master)
    driver = Driver(lab, "stuck")
    assert wait(lambda: "stuck is subscribing" in lab.cli("explain", "stuck").stdout)
    assert lab.logs("a registration is slow")
    master.send_signal(signal.SIGCONT)
    driver.sees("registered")
    assert lab.ask("explain", driver.id)["subscribe_seconds"] >= 3


def test_same_named_jobs_on_one_host_get_a_parent_each(lab):
    lab.cluster(1)
    lab.gate()
    marathon = Framework(lab, "marathon", idle())
    for market in ("emea", "apac"):
        offer = marathon.next_offer()
        command = {"value": f"sleep 600 # spark-submit --name monitor --market {market}"}
        marathon.launch(offer, [marathon.task(offer, 1, 64, command=command)], 0)
    jobs = [Framework(lab, "monitor", idle()), Framework(lab, "monitor", idle())]

    def distinctions():
        return [lab.ask("explain", job.id)["distinction"] for job in jobs]

    assert wait(lambda: distinctions() == ["--market emea", "--market apac"]), distinctions()


def test_a_framework_that_has_answered_its_offers_has_0_of_each_resource_offered(lab):
    lab.cluster(1)
    lab.gate()
    job = Framework(lab, "job", idle(600))
    assert wait(lambda: job.offers and lab.ask("explain", "job")["offered"].get("cpus") == 0)
