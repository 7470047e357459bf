"""Trial offers, launches in hand and their victims."""

import json
import time

import pytest

from lab import Driver, Framework, Json, Protobuf, idle, ignore, resources, rule, scalars, wait, worker
from lab.drivers import SPARK

GUARANTEE = '[groups.prod]\nguarantees = { cpus = 4 }\npreempt_after = "1s"\n'


def start_gate(lab, batch="", **gate):
    lab.gate(rule("batch", f"preemptible = true\n{batch}") + rule("prod", 'group = "prod"') + GUARANTEE, **gate)


def fill(lab, cpus=2, tasks=4):
    batch = Framework(lab, "batch", idle(0))
    offer = batch.next_offer()
    batch.launch(offer, [batch.task(offer, cpus, 64) for _ in range(tasks)])
    batch.on_offer = idle()
    assert wait(lambda: batch.count("TASK_RUNNING") == tasks)
    return batch


def is_trial(offer):
    return offer["id"]["value"].startswith("offergate-trial-")


def able(*capabilities):
    return [{"type": capability} for capability in capabilities]


def updates(framework, task):
    statuses = (event["update"]["status"] for event in framework.events if event["type"] == "UPDATE")
    return [status["state"] for status in statuses if status["task_id"]["value"] == task]


def port(number):
    return {"name": "ports", "type": "RANGES", "ranges": {"range": [{"begin": number, "end": number}]}}


@pytest.mark.parametrize(
    ("info", "codec"),
    [
        ({"role": "web"}, Json()),
        ({"roles": ["web"], "capabilities": able("MULTI_ROLE")}, Json()),
        ({"roles": ["web"], "capabilities": able("MULTI_ROLE", "RESERVATION_REFINEMENT")}, Protobuf()),
    ],
)
def test_a_trial_offer_is_written_as_the_master_writes_its_own(lab, info, codec):
    domain = json.dumps({"fault_domain": {"region": {"name": "west"}, "zone": {"name": "a"}}})
    lab.cluster([], f"--domain={domain}")
    lab.agent("cpus:3;cpus(web):1;mem:1024;bandwidth:5", "--attributes=rack:r1;tier:2;span:[1-3]", f"--domain={domain}")
    lab.await_agents()
    times = {"start": {"nanoseconds": 4 * 10**18}, "duration": {"nanoseconds": 10**12}}
    window = {"machine_ids": [{"hostname": "AGENT0", "ip": "127.0.0.1"}], "unavailability": times}
    schedule = {"schedule": {"windows": [window]}}
    assert lab.operator({"type": "UPDATE_MAINTENANCE_SCHEDULE", "update_maintenance_schedule": schedule}) == 200
    start_gate(lab)
    prod = Framework(lab, "prod", idle(0), stream=codec, calls=codec, **info)
    assert wait(lambda: prod.offers)
    real = prod.offers[0]
    prod.on_offer = idle()
    batch = fill(lab, cpus=3, tasks=1)
    trial = prod.next_offer(is_trial)

    def comparable(offer):
        return offer | {"id": None, "resources": sorted(json.dumps(one, sort_keys=True) for one in offer["resources"])}

    assert comparable(trial) == comparable(real) and "unavailability" in real
    prod.launch(trial, [prod.task(trial, 3, 64)])
    assert wait(lambda: prod.count("TASK_RUNNING"))
    assert batch.states["0"]["message"].startswith('offergate: preempted for "prod"')


@pytest.mark.every_release
def test_an_idle_executor_goes_first_and_then_the_youngest_task(lab):
    lab.cluster(1)
    start_gate(lab)
    batch = Framework(lab, "batch", idle(0))
    executor = {
        "executor_id": {"value": "idle"},
        "command": {"value": str(lab.mesos / "custom-executor")},
        "resources": batch.task({"agent_id": None}, 2, 64)["resources"],
    }
    offer = batch.next_offer()
    batch.launch(offer, [batch.task(offer, 1, 64, executor=executor)], 0)
    assert wait(lambda: batch.count("TASK_FINISHED"))
    batch.on_offer = worker(cpus=2, tasks=3)
    assert wait(lambda: batch.count("TASK_RUNNING") == 3)
    batch.on_offer = idle()

    prod = Framework(lab, "prod", worker(cpus=2))
    assert wait(lambda: lab.using(prod) == 4 and batch.count("TASK_KILLED"))
    assert [task for task, status in batch.states.items() if status["state"] == "TASK_KILLED"] == ["4"]
    assert lab.at_master(batch)["used_resources"]["cpus"] == 4


def test_the_task_that_has_the_wanted_port_goes(lab):
    lab.cluster(1)
    start_gate(lab)
    batch = Framework(lab, "batch", idle(0))
    offer = batch.next_offer()
    tasks = [batch.task(offer, 2, 64, resources=[*resources(cpus=2, mem=64), port(31000 + n)]) for n in range(4)]
    batch.launch(offer, tasks)
    batch.on_offer = idle()
    assert wait(lambda: batch.count("TASK_RUNNING") == 4)
    prod = Framework(lab, "prod", idle(0))
    trial = prod.next_offer(lambda offer: is_trial(offer) and '"begin": 31000' in json.dumps(offer))
    prod.launch(trial, [prod.task(trial, 2, 64, resources=[*resources(cpus=2, mem=64), port(31000)])])
    assert wait(lambda: prod.count("TASK_RUNNING"))
    assert [task for task, status in batch.states.items() if status["state"] == "TASK_KILLED"] == ["0"]


def test_a_task_group_is_weighed_whole(lab):
    lab.cluster(1)
    start_gate(lab)
    batch = fill(lab, cpus=2, tasks=2)
    offer = batch.next_offer(lambda offer: scalars(offer["resources"])["cpus"] == 4)
    executor = {"type": "DEFAULT", "executor_id": {"value": "pod"}, "framework_id": {"value": batch.id}}
    executor["resources"] = resources(cpus=1, mem=64, disk=32)
    group = {"executor": executor, "task_group": {"tasks": [batch.task(offer, cpus, 64) for cpus in (2, 0.5, 0.5)]}}
    batch.accept(offer, {"type": "LAUNCH_GROUP", "launch_group": group})
    batch.on_offer = idle()
    assert wait(lambda: batch.count("TASK_RUNNING") == 5)
    prod = Framework(lab, "prod", worker(cpus=2, tasks=1))
    assert wait(lambda: prod.count("TASK_RUNNING"))
    assert (batch.count("TASK_KILLED"), batch.states["1"]["state"]) == (1, "TASK_KILLED")


@pytest.mark.every_release
def test_trials_keep_to_the_masters_quota(lab):
    lab.cluster(1)
    config = {"role": "web", "limits": {"cpus": {"value": 2}}}
    assert lab.operator({"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": [config]}}) == 200
    start_gate(lab)
    batch = fill(lab)
    prod = Framework(lab, "prod", worker(cpus=2), role="web")
    assert wait(lambda: lab.using(prod) == 2)
    time.sleep(3)
    assert (batch.count("TASK_KILLED"), len(prod.states)) == (1, 1)


def test_a_launch_in_hand_is_reconciled_and_killed_at_the_gate(lab):
    lab.cluster(1)
    start_gate(lab, 'preempt_grace = "6s"')
    batch = fill(lab)
    prod = Framework(lab, "prod", ignore)
    trial = prod.next_offer(is_trial)
    prod.launch(trial, [prod.task(trial, 1, 64), prod.task(trial, 1, 64)])
    prod.call("RECONCILE", {"tasks": [{"task_id": {"value": task}} for task in ("0", "stranger")]})
    prod.call("KILL", {"task_id": {"value": "1"}})
    prod.call("SUPPRESS")
    time.sleep(4)
    assert not batch.count("TASK_KILLED") and "its launch waits" in lab.cli("explain", prod.id).stdout
    assert wait(lambda: prod.count("TASK_RUNNING"))
    assert [updates(prod, task) for task in ("1", "stranger")] == [["TASK_KILLED"], ["TASK_LOST"]]
    assert updates(prod, "0")[0] == "TASK_STAGING" and not prod.failed_calls


@pytest.mark.parametrize(("cpus", "kills"), [(2, 0), (4, 1)])
def test_a_trial_offer_combines_with_a_real_one(lab, cpus, kills):
    lab.cluster(1)
    patient = rule("prod", 'group = "prod"\nhold = "1m"\ncontended_hold = "1m"')
    lab.gate(rule("batch", "preemptible = true") + patient + GUARANTEE)
    batch = fill(lab, tasks=3)
    prod = Framework(lab, "prod", ignore)
    assert wait(lambda: any(map(is_trial, prod.offers)), 30)
    offers = list(prod.offers)
    launch = {"type": "LAUNCH", "launch": {"task_infos": [prod.task(offers[0], cpus, 64)]}}
    prod.call("ACCEPT", {"offer_ids": [offer["id"] for offer in offers], "operations": [launch]})
    assert wait(lambda: prod.count("TASK_RUNNING"))
    assert batch.count("TASK_KILLED") == kills


def test_a_malformed_launch_kills_nobody(lab):
    lab.cluster(1)
    start_gate(lab)
    batch = fill(lab)
    prod = Framework(lab, "prod", ignore)
    trial = prod.next_offer(is_trial)
    nameless = {key: value for key, value in prod.task(trial, 2, 64).items() if key != "name"}
    assert prod.launch(trial, [nameless]) == 400
    time.sleep(2)
    assert not batch.count("TASK_KILLED")


def test_a_crash_of_the_gate_fails_a_drivers_launch_in_hand_once(lab):
    lab.cluster(1)
    start_gate(lab, 'preempt_grace = "30s"')
    fill(lab)
    prod = Driver(lab, "prod", tasks=0, hoards=True)
    prod.launch(prod.next_offer(is_trial), "executor", SPARK)
    assert wait(lambda: "its launch waits" in lab.cli("explain", prod.id).stdout)
    time.sleep(0.5)
    lab.stop_gate()
    lab.start_gate()
    prod.sees("update", task="executor")
    time.sleep(4)
    assert [update["state"] for update in prod.saw("update")] == ["TASK_KILLED"]


def test_what_the_master_keeps_for_another_roles_quota_is_not_free(lab):
    lab.cluster(1)
    config = {"role": "other", "guarantees": {"cpus": {"value": 2}}}
    assert lab.operator({"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": [config]}}) == 200
    start_gate(lab)
    batch = fill(lab, tasks=3)
    prod = Framework(lab, "prod", worker(cpus=4, tasks=1))
    assert wait(lambda: lab.using(prod) == 4)
    assert wait(lambda: (batch.count("TASK_KILLED"), len(prod.states)) == (2, 1))
    assert lab.using(batch) == 2


def test_trials_keep_to_constraints_as_the_master_reads_them(lab):
    def domain(zone):
        return "--domain=" + json.dumps({"fault_domain": {"region": {"name": "r"}, "zone": {"name": zone}}})

    lab.cluster([], domain("a"))
    for zone in "ab":
        lab.agent("cpus:2;mem:1024", domain(zone), "--attributes=tier:2")
    lab.await_agents()
    start_gate(lab)
    batch = Framework(lab, "batch", worker(cpus=2))
    assert wait(lambda: batch.count("TASK_RUNNING") == 2)
    prod = Framework(lab, "prod", idle(0))
    in_zone = {"selector": {"pseudoattribute_type": "ZONE"}, "predicate": {"text_equals": {"value": "a"}}}
    # The master compares only text, so a number passes.
    any_tier = {"selector": {"attribute_name": "tier"}, "predicate": {"text_equals": {"value": "9"}}}
    constraints = {"role_constraints": {"*": {"groups": [{"attribute_constraints": [in_zone, any_tier]}]}}}
    update = {"framework_info": prod.info | {"id": {"value": prod.id}}, "offer_constraints": constraints}
    assert prod.call("UPDATE_FRAMEWORK", update) == 200
    seen = len(prod.offers)
    prod.on_offer = worker(cpus=2)
    assert wait(lambda: lab.using(prod) == 2)
    time.sleep(3)
    assert {offer["hostname"] for offer in prod.offers[seen:]} == {"agent0"}
    assert batch.count("TASK_KILLED") == 1


def test_a_tasks_age_outlives_a_restart_and_its_loss_is_reported(lab):
    lab.cluster(1)
    start_gate(lab, 'min_run_time = "12s"')
    batch = fill(lab)
    time.sleep(12)
    lab.stop_gate()
    lab.start_gate()
    assert wait(lambda: [row for row in lab.ask("frameworks") if row["name"] == "batch"])
    prod = Framework(lab, "prod", worker(cpus=2, tasks=1))
    assert wait(lambda: prod.count("TASK_RUNNING"), 10)

    def row(name):
        rows = lab.ask("usage", "--by", "framework", "--partial")
        return next((row for row in rows if row["name"] == name), {"preempted": {}, "made_room": {}})

    assert wait(lambda: row("batch")["preempted"].get("cpus", 0) >= 24 and row("prod")["made_room"].get("cpus"))
    assert batch.count("TASK_KILLED") == 1 and "CPU-HOURS PREEMPTED" in lab.cli("usage", "--partial").stdout
