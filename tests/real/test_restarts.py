"""Restarts and upgrades, which must cost no call, no task and no long pause."""

import signal
import socket
import threading
import time

import pytest

from lab import Driver, Framework, endpoint, free_address, freeze, idle, wait, worker
from lab.drivers import PATIENT, is_suppressed, manual, running


def install(lab, script):
    """Puts another program where the gate was started from."""
    staged = lab.dir / "staged"
    staged.write_text(f"#!/bin/bash\n{script}\n")
    staged.chmod(0o755)
    staged.replace(lab.program)


def upgradable(lab):
    real = lab.program
    lab.program = lab.dir / "offergate"
    lab.program.symlink_to(real)
    return real


@pytest.mark.parametrize("how", ["socket activation", "upgrade"])
def test_every_call_of_a_driver_arrives_through_a_restart(lab, how):
    lab.cluster(1)
    upgradable(lab)
    lab.gate(activated=how == "socket activation")
    d = running(lab)
    tasks = [f"unknown{number}" for number in range(150)]

    def kill_all():
        for task in tasks:
            d.call("killTask", {"value": task})
            time.sleep(0.02)

    killer = threading.Thread(target=kill_all)
    killer.start()
    d.sees("update", task=tasks[10])
    if how == "upgrade":
        lab.process.send_signal(signal.SIGUSR2)
    else:
        lab.stop_gate(signal.SIGTERM)
        lab.start_gate()
    killer.join()
    assert lab.logs("subscribed again for a driver") and lab.process.poll() is None
    assert wait(lambda: lab.get("/metrics/snapshot")[f"master/frameworks/job/{d.id}/calls/kill"] == len(tasks))


def test_an_upgrade_runs_the_program_on_disk_unless_that_would_not_start(lab):
    lab.cluster(1)
    real = upgradable(lab)
    lab.gate()
    f = Framework(lab, "job", worker(tasks=1))
    assert wait(lambda: f.count("TASK_RUNNING"))

    (lab.dir / "offergate.toml").write_text("[proxy]\nfrom_the_future = 1\n")
    lab.process.send_signal(signal.SIGUSR2)
    assert wait(lambda: "from_the_future" in lab.log("gate").partition("refusing to upgrade")[2])
    lab.write_config("")
    lab.program.unlink()
    lab.process.send_signal(signal.SIGUSR2)
    assert lab.logs("it cannot be run") and f.subscriptions == 1

    install(lab, f'echo "$$" >{lab.dir}/ran; exec -a "$0" {real} "$@"')
    for subscriptions in (2, 3):
        lab.process.send_signal(signal.SIGUSR2)
        assert wait(lambda count=subscriptions: f.subscriptions == count)
    assert int((lab.dir / "ran").read_text()) == lab.process.pid and lab.using(f) == 1


def test_a_launch_made_while_an_activated_gate_is_down_is_answered(lab):
    lab.cluster(1)
    lab.gate(PATIENT, activated=True)
    d = manual(lab)
    offer = d.next_offer()
    lab.stop_gate()
    time.sleep(0.5)
    d.launch(offer, "late")
    time.sleep(0.5)
    lab.start_gate()
    assert d.sees("update", task="late")["state"] == "TASK_LOST"


@pytest.mark.parametrize(
    ("activated", "how", "stays"),
    [(True, signal.SIGTERM, True), (True, signal.SIGKILL, False), (False, signal.SIGTERM, False)],
)
def test_a_driver_stays_suppressed_only_if_no_revive_can_have_been_lost(lab, activated, how, stays):
    lab.cluster(1)
    lab.gate(activated=activated)
    d = running(lab)
    d.call("suppressOffers")
    # Calls go in order, so the answer to this one shows that the gate is done with the last.
    d.call("reconcileTasks", [])
    d.sees("update", reason="REASON_RECONCILIATION")
    lab.stop_gate(how)
    lab.start_gate()
    assert wait(lambda: len(d.saw("update", reason="REASON_RECONCILIATION")) == 2)
    assert is_suppressed(lab, d) == stays


def test_a_task_that_fails_while_the_gate_is_down_is_reported_once(lab):
    lab.cluster(1)
    lab.gate(PATIENT)
    d = manual(lab)
    d.launch(d.next_offer(), "fails", f"while [ ! -e {lab.dir}/fail ]; do sleep 0.1; done; exit 1")
    d.sees("update", state="TASK_RUNNING")
    # The agent repeats an update whose acknowledgement the stop has cut off.
    assert wait(lambda: lab.get("/metrics/snapshot")["master/valid_status_update_acknowledgements"])
    lab.stop_gate(signal.SIGTERM)
    (lab.dir / "fail").touch()
    assert wait(lambda: not lab.using(d))
    lab.start_gate()
    d.sees("update", state="TASK_FAILED", reason=None)
    assert wait(lambda: not lab.at_master(d)["tasks"])
    d.call("killTask", {"value": "marker"})
    d.sees("update", task="marker")
    # Until the agent sends the failure again, the master answers a reconciliation with the state before it.
    *earlier, last = (update["state"] for update in d.saw("update", task="fails"))
    assert set(earlier) == {"TASK_RUNNING"} and last == "TASK_FAILED"


def test_a_stop_waits_for_no_request_that_is_half_sent(lab):
    lab.cluster(0)
    lab.gate()
    with socket.create_connection(endpoint(lab.url)) as straggler:
        straggler.sendall(b"POST /api/v1/scheduler HTTP/1.1\r\nContent-Length: 99\r\n\r\n{")
        f = Framework(lab, "job", idle())
        lab.stop_gate(signal.SIGTERM)
    assert lab.process.returncode == 0 and "still open" not in lab.log("gate") and lab.at_master(f)


def test_a_gate_that_nobody_can_reach_removes_nobody_and_lists_who_is_awaited(lab):
    lab.cluster(1)
    lab.gate(proxy='return_grace = "1s"')
    f = Framework(lab, "job", worker(tasks=1))
    assert wait(lambda: f.count("TASK_RUNNING"))
    lab.stop_gate(signal.SIGTERM)
    lab.listen = free_address()
    lab.write_config("", proxy='return_grace = "1s"')
    lab.start_gate()
    Framework(lab, "newcomer", idle(), url=lab.listen)
    assert not wait(lambda: not lab.at_master(f), 7)
    assert [(row["id"], row["name"], row["removal"]) for row in lab.ask("status")["awaited"]] == [(f.id, "job", None)]
    assert "left to the master's failover timeout" in lab.cli("status").stdout


def test_a_master_that_stalls_past_every_deadline_costs_no_stream_and_no_call(lab):
    lab.cluster(1)
    lab.gate(proxy='return_grace = "1s"')
    f = Framework(lab, "job", worker(tasks=1))
    assert wait(lambda: f.count("TASK_RUNNING"))
    [master] = lab.masters.values()
    freeze(master)
    heard = len(f.events)
    f.call("KILL", {"task_id": {"value": "0"}})
    time.sleep(55)
    heartbeats = sum(event["type"] == "HEARTBEAT" for event in f.events[heard:])
    master.send_signal(signal.SIGCONT)
    assert wait(lambda: f.count("TASK_KILLED")) and f.subscriptions == 1 and heartbeats >= 65 // 5


@pytest.mark.parametrize("gate_restarts_too", [False, True])
def test_a_master_with_an_empty_registry_breaks_no_cap_and_loses_no_task(lab, gate_restarts_too):
    flags = ("--registry=in_memory", "--agent_ping_timeout=5secs", "--max_agent_ping_timeouts=3")
    lab.cluster(1, *flags)
    lab.gate("[defaults]\nlimits = { cpus = 3 }")
    f = Framework(lab, "job", worker())
    d = Driver(lab, "spark")
    assert wait(lambda: f.count("TASK_RUNNING") == len(d.tasks("TASK_RUNNING")) == 3)
    if gate_restarts_too:
        lab.stop_gate(signal.SIGTERM)
    [(address, master)] = lab.masters.items()
    master.kill()
    master.wait()
    lab.master(address, *flags)
    assert wait(lab.leader)
    if gate_restarts_too:
        lab.start_gate()
    lab.agent("cpus:16;mem:16384")
    lab.await_agents()
    assert wait(lambda: len(d.saw("update", state="TASK_RUNNING")) >= 6)
    used = [lab.at_master(framework)["used_resources"]["cpus"] for framework in (f, d)]
    assert used == [3, 3] and not d.tasks("TASK_LOST")
