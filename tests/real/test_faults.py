"""Crashes, failover and drift."""

import json
import os
import signal
import time

import pytest

from lab import JSON, Framework, free_address, freeze, idle, now, request, rule, scalars, status_of, wait, worker

SUBSCRIBE = b'{"type":"SUBSCRIBE","subscribe":{"framework_info":{"user":"u","name":"n"}}}'
CAP = rule("job", "limits = { cpus = 4 }")


def at_its_cap(lab, **info):
    f = Framework(lab, "job", worker(), **info)
    assert wait(lambda: f.count("TASK_RUNNING") == 4)
    return f


def refills_one(lab, f):
    """Shows that the gate knows just what the framework uses."""
    f.call("KILL", {"task_id": {"value": "0"}})
    return wait(lambda: len(f.states) == 5 and f.count("TASK_RUNNING") == 4) and lab.peak(f) == 4


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.every_release
def test_a_restart_kills_no_task_and_passes_no_cap(lab, how):
    lab.cluster()
    lab.gate(CAP)
    f = at_its_cap(lab)
    lab.stop_gate(how)
    assert wait(lambda: not lab.at_master(f)["connected"])
    lab.start_gate()
    assert wait(lambda: f.subscriptions == 2) and refills_one(lab, f) and not f.failed_calls


def test_kills_in_the_middle_of_work_pass_no_cap(lab):
    lab.cluster()
    lab.gate(rule("job", 'group = "g"') + "[groups.g]\nlimits = { cpus = 5 }")
    jobs = [Framework(lab, "job", worker(seconds=seconds)) for seconds in (0.3, 2)]
    for pause in (0.5, 0.05, 0.9, 0.2, 1.3, 0.7):
        time.sleep(pause)
        lab.stop_gate()
        lab.start_gate()
    done = jobs[0].count("TASK_FINISHED")
    assert wait(lambda: jobs[0].count("TASK_FINISHED") > done + 5)
    assert lab.peak(*jobs) == 5 and not any(f.count("TASK_KILLED") for f in jobs)


@pytest.mark.every_release
def test_a_framework_that_leaves_gets_its_own_timeout_back_also_after_an_update(lab):
    lab.cluster(1)
    lab.gate(proxy='mode = "observe"')
    brief, patient = (Framework(lab, name, idle(), failover_timeout=600) for name in ("brief", "patient"))
    assert (
        brief.call(
            "UPDATE_FRAMEWORK", {"framework_info": brief.info | {"id": {"value": brief.id}, "failover_timeout": 0}}
        )
        == 200
    )
    assert lab.at_master(brief)["failover_timeout"] == 24 * 3600
    brief.disconnect()
    patient.disconnect()
    assert wait(lambda: not lab.at_master(brief) and not lab.at_master(patient)["connected"])
    assert lab.at_master(patient)["failover_timeout"] == 600


def test_a_framework_that_stays_away_while_its_neighbour_returns_is_removed_unless_it_moved_to_the_master(lab):
    lab.cluster(1)
    lab.gate(proxy='return_grace = "2s"')
    vanished, moved = (Framework(lab, name, worker(tasks=1)) for name in ("vanished", "moved"))
    Framework(lab, "neighbour", idle())
    assert wait(lambda: lab.using(vanished, moved) == 2)
    moved.url = lab.leader()
    lab.stop_gate(signal.SIGTERM)
    vanished.disconnect()
    assert wait(lambda: moved.subscriptions == 2) and lab.using(vanished, moved) == 2
    assert lab.at_master(moved)["failover_timeout"] == 0
    lab.start_gate()
    assert wait(lambda: not lab.at_master(vanished)) and lab.using(moved) == 1


def test_hanging_up_on_a_frozen_gate_is_not_taken_for_leaving(lab):
    lab.cluster(1)
    lab.gate(CAP)
    f = at_its_cap(lab)
    freeze(lab.process)
    f.disconnect()
    time.sleep(4)
    lab.process.send_signal(signal.SIGCONT)
    assert wait(lambda: not lab.at_master(f)["connected"]) and lab.using(f) == 4


@pytest.mark.parametrize("found_by", ["zookeeper", "list"])
def test_a_master_failover_is_followed(lab, found_by):
    lab.cluster(masters=3)
    standbys = [free_address(), *(address for address in lab.masters if address != lab.leader())]
    lab.gate(CAP, mesos=f"masters = {json.dumps(lab.detect if found_by == 'zookeeper' else standbys)}")
    f = at_its_cap(lab, checkpoint=True)
    lab.kill_leader()
    assert wait(lambda: f.subscriptions == 2)
    lab.await_agents()
    assert refills_one(lab, f) and not f.failed_calls and status_of(lab.url, "/slaves") == 200


def test_a_hung_leader_is_left_for_its_successor(lab):
    lab.cluster(masters=3)
    lab.gate(CAP)
    f = at_its_cap(lab, checkpoint=True)
    lab.await_quorum()
    freeze(lab.masters.pop(lab.leader()))
    assert wait(lambda: f.subscriptions == 2, 60)
    lab.await_agents()
    assert refills_one(lab, f)


def test_with_no_leader_subscribe_is_held_and_then_refused(lab):
    address = free_address()
    lab.gate(mesos=f'masters = "{address}"', ready=False)
    start = now()
    status, _, body = request(lab.url, "POST", "/api/v1/scheduler", SUBSCRIBE, JSON, timeout=30)
    assert status == 503 and b"refused" in body and now() - start > 9
    lab.master(address)
    assert Framework(lab, "job", idle()).id


def test_tasks_that_return_with_their_agent_are_counted_again(lab):
    lab.cluster(1, "--agent_ping_timeout=1secs", "--max_agent_ping_timeouts=2")
    lab.gate(CAP)
    f = at_its_cap(lab, checkpoint=True, capabilities=[{"type": "PARTITION_AWARE"}])
    freeze(lab.agents["agent0"])
    assert wait(lambda: f.count("TASK_UNREACHABLE") == 4)
    lab.agents["agent0"].send_signal(signal.SIGCONT)
    assert wait(lambda: f.count("TASK_RUNNING") == 4) and refills_one(lab, f)


def test_a_scheduler_that_takes_over_an_id_inherits_its_usage_even_from_around_the_gate(lab):
    lab.cluster()
    lab.gate(CAP)
    first = Framework(lab, "job", worker(tasks=2), failover_timeout=600)
    assert wait(lambda: first.count("TASK_RUNNING") == 2)

    def take_over(old, tasks, url, number):
        def on_offer(f, offer):
            fits = min(tasks, int(scalars(offer["resources"])["cpus"])) if str(number) not in f.states else 0
            f.launch(offer, [f.task(offer, 1, 64) for _ in range(fits)], 0)

        new = Framework(lab, "job", idle(0), url=url, id={"value": old.id}, failover_timeout=600)
        new.numbers = iter(range(number, 1000))
        new.on_offer = on_offer
        assert wait(lambda: old.stopped)
        return new

    direct = take_over(first, 1, lab.leader(), 100)
    assert wait(lambda: lab.using(first) == 3)
    last = take_over(direct, 8, lab.listen, 200)
    assert wait(lambda: lab.using(first) == 4) and "201" not in last.states


def test_strikes_survive_a_restart_and_a_damaged_store_stops_nothing(lab):
    lab.cluster(1)
    lab.gate('[defaults]\ncontended_hold = "1s"')
    Framework(lab, "mute", lambda f, offer: None)
    other = Framework(lab, "other", idle(0))
    assert lab.logs("strike 1")
    lab.stop_gate(signal.SIGTERM)
    lab.start_gate()
    assert lab.logs("strike 2") and lab.log("gate").count("strike 1") == 1

    lab.stop_gate(signal.SIGTERM)
    (lab.dir / "state/offergate.sqlite").write_bytes(b"damaged" * 1000)
    lab.start_gate()
    assert lab.logs("is damaged") and wait(lambda: other.subscriptions == 3)


def test_a_subscribe_that_a_stalled_master_takes_late_leaves_no_ghost(lab):
    lab.cluster(1)
    lab.gate()
    [master] = lab.masters.values()
    freeze(master)
    assert request(lab.url, "POST", "/api/v1/scheduler", SUBSCRIBE, JSON, timeout=30)[0] == 503
    master.send_signal(signal.SIGCONT)
    assert wait(lambda: lab.get("/frameworks")["completed_frameworks"]) and not lab.get("/frameworks")["frameworks"]


def test_calls_given_up_on_a_stalled_master_hold_no_connections_and_are_still_made(lab):
    lab.cluster(0)
    lab.gate()
    f = Framework(lab, "job", idle(), failover_timeout=3600)
    [master] = lab.masters.values()

    def give_up_on(kind):
        body = json.dumps({"type": kind, "framework_id": {"value": f.id}}).encode()
        with pytest.raises(TimeoutError):
            request(lab.url, "POST", f.path, body, JSON | {"Mesos-Stream-Id": f.stream_id}, timeout=0.02)

    def open_files():
        return len(os.listdir(f"/proc/{lab.process.pid}/fd"))

    freeze(master)
    give_up_on("SUPPRESS")
    time.sleep(1.5)
    before = open_files()
    for kind in ["SUPPRESS"] * 30 + ["TEARDOWN"]:
        give_up_on(kind)
    assert wait(lambda: open_files() < before + 10, 10)
    f.disconnect()
    master.send_signal(signal.SIGCONT)
    assert wait(lambda: lab.get("/frameworks")["completed_frameworks"])


def test_a_reload_moves_the_gate_to_other_masters(lab):
    lab.cluster(0)
    lab.gate()
    other = free_address()
    lab.master(other)
    lab.write_config("", mesos=f'masters = "{other}"')
    assert wait(lambda: other in (lab.ask("status")["leader"] or ""))
    assert request(lab.url, "GET", "/flags")[2] == request(other, "GET", "/flags")[2]


def test_a_call_of_type_unknown_is_kept_from_the_master_which_it_would_crash(lab):
    lab.cluster(0)
    lab.gate()
    f = Framework(lab, "job", idle())
    assert [f.call("UNKNOWN"), f.call("REVIVE")] == [501, 202]
