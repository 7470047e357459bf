"""Each call and callback of the libmesos driver, and policy as it applies to drivers."""

import json
import signal
import sys

import pytest
from kazoo.client import KazooClient

from lab import Driver, Framework, ScriptedDriver, resources, rule, scalars, wait, worker
from lab.drivers import CLIENTS, PATIENT, SPARK, is_suppressed, manual, running


@pytest.mark.every_release
def test_greedy_drivers_stay_at_their_caps_with_either_kind_of_acknowledgement(lab):
    lab.cluster()
    lab.gate(rule("job", "limits = { cpus = 3 }"))
    drivers = [Driver(lab, "job", seconds=0.5, explicit_acks=explicit) for explicit in (False, True)]
    for d in drivers:
        assert wait(lambda d=d: len(d.tasks("TASK_FINISHED")) >= 6)
        # The master completes a task when its last update is acknowledged.
        assert wait(lambda d=d: len(lab.at_master(d)["completed_tasks"]) >= 6)
        assert lab.peak(d) == 3 and not d.tasks("TASK_LOST", "TASK_ERROR")
        assert [line["version"] for line in d.saw("registered")] == [lab.get("/version")["version"]]


def test_the_gate_acknowledges_nothing_in_a_drivers_place_and_carries_reconcile_and_kill(lab):
    lab.cluster(1)
    lab.gate()
    d = running(lab, explicit_acks="manual")
    d.call("reconcileTasks", [])
    assert "uuid" not in d.sees("update", task="0", reason="REASON_RECONCILIATION")["status"]
    d.call("reconcileTasks", [{"task_id": {"value": "unknown"}, "state": "TASK_RUNNING"}])
    d.sees("update", task="unknown", state="TASK_LOST")

    d.call("killTask", {"value": "0"})
    assert wait(lambda: "TASK_KILLED" in lab.log("agent0"))
    assert not d.tasks("TASK_KILLED")
    assert lab.get("/metrics/snapshot")["master/messages_status_update_acknowledgement"] == 0
    d.call("acknowledgeStatusUpdate", d.sees("update", task="0", reason=None)["status"])
    d.sees("update", task="0", state="TASK_KILLED")


def test_suppress_revive_request_and_update_reach_the_master(lab):
    lab.cluster(1)
    lab.gate(PATIENT)
    d = manual(lab)
    offer = d.next_offer()
    d.call("suppressOffers")
    d.call("declineOffer", offer["id"], {"refuse_seconds": 600})
    d.call("requestResources", [{"resources": resources(cpus=1)}])
    assert wait(lambda: lab.get("/metrics/snapshot")["master/messages_resource_request"] == 1)
    assert is_suppressed(lab, d) and len(d.saw("offer")) == 1
    d.call("reviveOffers")
    assert d.next_offer() != offer

    d.call("updateFramework", d.info | {"id": {"value": d.id}, "name": "renamed"}, [])
    assert wait(lambda: lab.at_master(d)["name"] == "renamed")
    lab.stop_gate(signal.SIGTERM)
    lab.start_gate()
    assert lab.logs("subscribed again for a driver") and lab.at_master(d)["name"] == "renamed"
    d.call("updateFramework", d.info | {"id": {"value": d.id}, "principal": "another"}, [])
    assert "principal" in d.sees("error")["message"]


def test_messages_go_both_ways_and_losses_of_executors_and_agents_are_told(lab):
    lab.cluster(1)
    lab.gate(PATIENT)
    first = manual(lab, failover_timeout=600)
    offer = first.next_offer()
    agent = offer["slave_id"]
    echo = {"value": "echo"}
    command = {"value": f"exec {sys.executable} {CLIENTS / 'echo_executor.py'}"}
    first.launch(offer, "task", executor={"executor_id": echo, "command": command}, data="A" * 400_000)
    first.sees("update", state="TASK_RUNNING")
    first.call("sendFrameworkMessage", echo, agent, "straight to the agent")
    first.sees("message", executor="echo", agent=agent["value"], data="straight to the agent")
    assert lab.get("/metrics/snapshot")["master/messages_framework_to_executor"] == 0

    # A driver that has launched nothing on the agent goes through the master.
    second = manual(lab, id={"value": first.id})
    second.sees("registered")
    second.call("sendFrameworkMessage", echo, agent, "large" * 100_000)
    second.sees("message", data="large" * 100_000)
    assert lab.get("/metrics/snapshot")["master/messages_framework_to_executor"] == 1
    second.call("sendFrameworkMessage", echo, agent, "exit")
    # The agent kills an executor that hangs up, which may come before its exit.
    assert second.sees("executor_lost", executor="echo", agent=agent["value"])["status"] in (3 << 8, signal.SIGKILL)

    held = second.next_offer()
    assert lab.operator({"type": "MARK_AGENT_GONE", "mark_agent_gone": {"agent_id": agent}}) == 200
    second.sees("agent_lost", agent=agent["value"])
    second.sees("rescinded", id=held["id"]["value"])


@pytest.mark.every_release
def test_stop_tears_down_unless_it_is_for_a_failover_and_abort_keeps_the_tasks(lab):
    lab.cluster(1)
    lab.gate(PATIENT)
    done, failing_over = (running(lab, failover_timeout=600) for _ in range(2))
    done.call("stop", False)
    assert wait(lambda: not lab.at_master(done))
    failing_over.call("stop", True)
    failing_over.sees("done", method="stop")
    failing_over.kill()
    assert wait(lambda: not lab.at_master(failing_over)["connected"])
    assert lab.at_master(failing_over)["failover_timeout"] == 600

    aborting = running(lab, hoards=True, failover_timeout=600)
    assert wait(lambda: len(aborting.saw("offer")) > 1)
    aborting.call("abort")
    assert wait(lambda: is_suppressed(lab, aborting) and not lab.at_master(aborting)["offers"])
    assert lab.using(failing_over, aborting) == 2
    aborting.call("stop", False)
    assert wait(lambda: not lab.at_master(aborting))


def test_a_drivers_death_takes_its_own_tasks_and_an_operators_teardown_aborts_it(lab):
    lab.cluster(1)
    lab.gate()
    dying = running(lab)
    living = running(lab)
    dying.kill()
    assert wait(lambda: not lab.at_master(dying)) and lab.using(living) == 1 and not living.saw("error")
    assert lab.operator({"type": "TEARDOWN", "teardown": {"framework_id": {"value": living.id}}}) == 200
    living.sees("error", message="Framework has been removed")


def test_only_a_driver_with_force_takes_an_id_from_another(lab):
    lab.cluster(1)
    lab.gate()
    first = running(lab)
    stale = ScriptedDriver(lab, first.id)
    stale.subscribe(force=False)
    assert b"Framework failed over" in stale.hears("FrameworkErrorMessage") and not first.saw("error")

    second = Driver(lab, "job", tasks=0, id={"value": first.id})
    first.sees("error", message="Framework failed over")
    second.sees("registered", id=first.id)
    first.kill()
    lab.stop_gate(signal.SIGTERM)
    lab.start_gate()
    second.sees("update", task="0", state="TASK_RUNNING", reason="REASON_RECONCILIATION")
    assert lab.using(first) == 1 and not second.saw("error")


def test_a_driver_that_zookeeper_sends_to_the_gate_again_reregisters_as_it_now_is(lab):
    address = lab.zookeeper()
    zookeeper = KazooClient(address)
    lab.cluster(1)
    lab.gate(PATIENT)
    zookeeper.start(timeout=60)

    def announce():
        info = {"id": "gate", "ip": 0x0100007F, "port": int(lab.listen.split(":")[1]), "pid": f"master@{lab.listen}"}
        return zookeeper.create("/gate/json.info_", json.dumps(info).encode(), sequence=True, makepath=True)

    try:
        node = announce()
        d = manual(lab, url=f"zk://{address}/gate")
        offer = d.next_offer()
        d.call("suppressOffers")
        assert wait(lambda: is_suppressed(lab, d))
        zookeeper.delete(node)
        d.sees("disconnected")
        d.call("reviveOffers")
        d.sees("done", method="reviveOffers")
        announce()
    finally:
        zookeeper.stop()
    d.sees("reregistered", version=lab.get("/version")["version"])
    d.sees("rescinded", id=offer["id"]["value"])
    assert d.next_offer() and len(d.saw("registered")) == 1


def test_a_hoarded_offer_is_taken_back_and_a_late_spark_executor_is_killed_not_lost(lab):
    lab.cluster(1)
    lab.gate(rule("manual", 'contended_hold = "1s"'))
    d = manual(lab)
    offer = d.next_offer()
    victim = Framework(lab, "victim", worker(cpus=8))
    d.sees("rescinded", id=offer["id"]["value"])
    assert wait(lambda: lab.using(victim) == 8)
    d.launch(offer, "spark", SPARK)
    d.launch(offer, "other")
    assert d.sees("update", task="spark")["status"]["slave_id"] == offer["slave_id"]
    assert d.sees("update", task="other")["state"] == "TASK_LOST"
    assert [update["state"] for update in d.saw("update", task="spark")] == ["TASK_KILLED"]


@pytest.mark.every_release
def test_marathons_reservation_and_volume_stay_whole_at_its_cap_and_under_a_lower_one(lab):
    def policy(cpus, disk):
        return PATIENT + rule("manual", f"limits = {{ cpus = {cpus}, mem = 512, disk = {disk} }}")

    def own(offer):
        return [entry for entry in offer["resources"] if "reservation" in entry]

    lab.cluster(1)
    lab.gate(policy(2, 100))
    d = manual(lab, role="services", principal="marathon", capabilities=[{"type": "PARTITION_AWARE"}])
    offer = d.next_offer()
    assert scalars(offer["resources"]) == {"cpus": 2, "mem": 512, "disk": 100}
    labels = [{"key": "marathon_framework_id", "value": d.id}, {"key": "marathon_task_id", "value": "db.1"}]
    reservation = {"role": "services", "reservation": {"principal": "marathon", "labels": {"labels": labels}}}
    reserved = [entry | reservation for entry in resources(cpus=2, mem=512, disk=100)]
    *rest, disk = reserved
    mount = {"container_path": "data", "mode": "RW"}
    volume = disk | {"disk": {"persistence": {"id": "db#data#1", "principal": "marathon"}, "volume": mount}}
    make = [
        {"type": "RESERVE", "reserve": {"resources": reserved}},
        {"type": "CREATE", "create": {"volumes": [volume]}},
    ]
    d.call("acceptOffers", [offer["id"]], make, {"refuse_seconds": 0})

    offer = d.next_offer(own)
    whole = own(offer)
    assert scalars(whole) == scalars(offer["resources"]) == {"cpus": 2, "mem": 512, "disk": 100}
    assert [entry["disk"] for entry in whole if "disk" in entry] == [volume["disk"]]
    lab.write_config(policy(1, 10))
    assert lab.logs("over_limit")
    d.call("declineOffer", offer["id"], {"refuse_seconds": 0})
    offer = d.next_offer(own)
    assert own(offer) == whole
    d.launch(offer, "db.1", "true", resources=[*rest, volume])
    d.sees("update", task="db.1", state="TASK_FINISHED")

    release = [
        {"type": "DESTROY", "destroy": {"volumes": [volume]}},
        {"type": "UNRESERVE", "unreserve": {"resources": reserved}},
    ]
    d.call("acceptOffers", [d.next_offer(own)["id"]], release, {"refuse_seconds": 0})
    assert scalars(d.next_offer(lambda offer: not own(offer))["resources"]) == {"cpus": 1, "mem": 512, "disk": 10}
    assert not lab.get("/slaves")["slaves"][0]["reserved_resources"]
