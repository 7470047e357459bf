"""Two gates, elected through a real ZooKeeper."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab import JSON, Contender, Driver, Framework, Relay, freeze, idle, request, resources, rule, wait, worker

TEAM = '[defaults]\ngroup = "team"\nlimits.cpus = 3\n[groups.team]\nlimits.cpus = 6\n'


def pymesos(lab, url):
    lab.spawn("pymesos", sys.executable, Path(__file__).parent / "clients/on_pymesos.py", url, 600)

    def find():
        return next((f["id"] for f in lab.get("/frameworks")["frameworks"] if f["name"] == "pymesos"), None)

    assert wait(find), lab.log("pymesos")
    return SimpleNamespace(id=find())


def serves(lab, gate, *frameworks):
    def at_limit():
        return {row["id"] for row in lab.ask("frameworks", admin=gate.admin) if row["reason"] == "at_limit"}

    return wait(gate.is_active) and wait(lambda: at_limit() == {f.id for f in frameworks})


@pytest.mark.parametrize("fault", ["kill", "freeze", "cut_off", "rolling_upgrade"])
def test_frameworks_follow_a_takeover_with_no_task_lost_and_no_cap_passed(lab, fault):
    zookeeper = lab.zookeeper()
    lab.cluster(2)
    path = f"zk://{zookeeper}/offergate"
    relay = Relay(lab, zookeeper)
    first = Contender(lab, TEAM, f"zk://{relay.address}/offergate")
    second = Contender(lab, TEAM, path)
    driver = Driver(lab, "spark", url=path)
    client = pymesos(lab, path)
    assert wait(lambda: lab.using(driver, client) == 6) and serves(lab, first, driver, client)
    tasks = set(lab.tasks)

    if fault == "kill":
        first.stop(signal.SIGKILL)
    elif fault == "freeze":
        # pymesos would wait a day for the answer to a call that the frozen gate has taken.
        acknowledged = f"master/frameworks/pymesos/{client.id}/calls/acknowledge"
        assert wait(lambda: lab.get("/metrics/snapshot")[acknowledged] >= lab.using(client))
        assert serves(lab, first, driver, client)
        freeze(first.process)
    elif fault == "cut_off":
        relay.block()
        assert wait(second.is_active) and not first.is_active()
    else:
        first.stop(signal.SIGTERM)
    assert serves(lab, second, driver, client)

    if fault == "freeze":
        first.process.send_signal(signal.SIGCONT)
    elif fault == "cut_off":
        relay.is_open = True
    else:
        first.start()
    assert wait(lambda: len(lab.ask("status", admin=second.admin)["gates"]) == 2) and not first.is_active()
    assert serves(lab, second, driver, client)
    second.stop(signal.SIGTERM)
    assert serves(lab, first, driver, client)

    assert set(lab.tasks) == tasks and lab.peak(driver) == lab.peak(client) == 3 and not driver.saw("error")
    driver.call("killTask", {"value": "0"})
    assert wait(lambda: len(driver.tasks("TASK_RUNNING")) == 4) and lab.peak(driver) == 3


def test_a_successor_with_another_disk_knows_pauses_the_switch_and_reservations(lab):
    path = f"zk://{lab.zookeeper()}/gates/one"
    lab.cluster(1)
    policy = rule("owner", "limits.cpus = 2")
    first = Contender(lab, policy, path)
    second = Contender(lab, policy + "# another comment\n", path)
    assert wait(first.is_active)
    status, headers, _ = request(second.listen, "POST", "/api/v1/scheduler", b"{}", JSON)
    assert (status, headers["location"]) == (307, f"//{first.listen}/api/v1/scheduler")
    assert b"standing by" in request(second.admin, "GET", "/readyz")[2]
    assert first.listen in lab.cli("pause", "anyone", admin=second.admin).stderr

    paused = Framework(lab, "paused", idle(), url=first.listen)
    lab.ask("pause", "paused", admin=first.admin)
    owner = Framework(lab, "owner", idle(), url=first.listen, role="web")
    reserved = [part | {"role": "web", "reservation": {}} for part in resources(cpus=2)]
    owner.accept(owner.next_offer(), {"type": "RESERVE", "reserve": {"resources": reserved}})
    lab.ask("mode", "enforce", admin=first.admin)
    first.stop(signal.SIGKILL)
    paused.on_offer = worker()
    paused.url = second.listen
    owner.url = second.listen
    assert wait(lambda: paused.subscriptions == owner.subscriptions == 2)
    assert lab.ask("explain", "paused", admin=second.admin)["reason"] == "paused"
    assert lab.ask("explain", "owner", admin=second.admin)["used"]["cpus"] == 2
    assert lab.ask("status", admin=second.admin)["mode"] == "enforce" and not lab.using(paused)

    # What the first gate has on its disk is out of date by the time that it is active again.
    lab.ask("resume", "paused", admin=second.admin)
    lab.ask("mode", "config", admin=second.admin)
    first.start()
    assert not lab.ask("status", admin=second.admin)["warnings"]
    first.configure(rule("owner", "limits.cpus = 3"))
    assert wait(lambda: "policies differ" in lab.cli("status", admin=second.admin).stdout)
    second.stop(signal.SIGTERM)
    paused.url = first.listen
    assert wait(lambda: paused.subscriptions == 3)
    assert lab.ask("explain", "paused", admin=first.admin)["reason"] != "paused"
    assert lab.ask("status", admin=first.admin)["mode"] == "config"


def test_the_masters_own_path_is_refused_and_gates_outlive_a_master_failover(lab):
    lab.cluster(1, masters=3)
    intruder = Contender(lab, "", lab.detect)
    assert intruder.process.wait() == 1 and "Mesos masters hold their own election" in intruder.log()

    path = lab.detect.replace("/mesos", "/offergate")
    first = Contender(lab, TEAM, path)
    second = Contender(lab, TEAM, path)
    driver = Driver(lab, "spark", url=path)
    assert wait(lambda: len(driver.tasks("TASK_RUNNING")) == 3)
    lab.kill_leader()
    first.stop(signal.SIGKILL)
    assert serves(lab, second, driver)
    assert lab.using(driver) == lab.peak(driver) == 3 and not driver.saw("error")


def test_gates_use_the_paths_that_an_administrator_made_under_a_locked_root(lab):
    zookeeper = lab.zookeeper()
    lab.cluster(0)
    jars = "/usr/share/java/zookeeper.jar:/usr/share/java/commons-cli.jar"
    shell = ["java", "-cp", jars, "org.apache.zookeeper.ZooKeeperMain", "-waitforconnection", "-server", zookeeper]
    script = "create /offergate\ncreate /offergate_state\nsetAcl / world:anyone:r\ncreate /other\nquit\n"
    made = subprocess.run(shell, input=script, capture_output=True, text=True, timeout=60)
    assert "Created /offergate_state" in made.stderr and "Created /other" not in made.stderr, made
    assert wait(Contender(lab, "", f"zk://{zookeeper}/offergate").is_active)


def test_an_election_may_be_held_at_zookeepers_root(lab):
    zookeeper = lab.zookeeper()
    lab.cluster(0)
    first = Contender(lab, "", f"zk://{zookeeper}/")
    assert wait(first.is_active)
    # A gate is listed as a master is, so another gate can find it there.
    lab.gate(mesos=f'masters = "zk://{zookeeper}/"')
    assert lab.ask("status")["leader"] == f"http://{first.listen}"


def launches_more(driver):
    before = len(driver.tasks("TASK_FINISHED"))
    return wait(lambda: len(driver.tasks("TASK_FINISHED")) >= before + 4)


def test_a_driver_on_a_plain_address_is_served_whichever_gate_is_active(lab):
    path = f"zk://{lab.zookeeper()}/offergate"
    lab.cluster(2)
    first = Contender(lab, TEAM, path)
    second = Contender(lab, TEAM, path)
    busy = Driver(lab, "busy", url=second.listen, seconds=1)
    steady = Driver(lab, "steady", url=second.listen)
    assert wait(lambda: lab.using(steady) == 3) and launches_more(busy)
    assert len(lab.ask("status", admin=second.admin)["drivers"]) == 2

    # Its own gate crashes as a standby, becomes active, and stands by again.
    second.stop(signal.SIGKILL)
    second.start()
    assert launches_more(busy)
    first.stop(signal.SIGKILL)
    steady.call("killTask", {"value": "0"})
    assert wait(second.is_active) and launches_more(busy)
    first.start()
    second.stop(signal.SIGTERM)
    second.start()
    assert launches_more(busy) and first.is_active()

    assert steady.tasks("TASK_KILLED", "TASK_LOST") == {"0"} and wait(lambda: lab.using(steady) == 3)
    assert lab.peak(busy) == lab.peak(steady) == 3 and not busy.saw("error") and not steady.saw("error")
    steady.kill()
    assert wait(lambda: not lab.at_master(steady))
    second.stop(signal.SIGTERM)
    busy.kill()
    second.start()
    assert wait(lambda: not lab.at_master(busy))


def test_a_standby_gives_way_to_a_new_scheduler_and_takes_no_stranger_for_a_gate(lab):
    path = f"zk://{lab.zookeeper()}/offergate"
    lab.cluster(1)
    first = Contender(lab, TEAM, path)
    second = Contender(lab, TEAM, path)
    old = Driver(lab, "marathon", url=second.listen, failover_timeout=600)
    assert wait(lambda: lab.using(old) == 3)
    new = Driver(lab, "marathon", url=first.listen, failover_timeout=600, id={"value": old.id})
    assert "failed over" in old.sees("error")["message"] and new.sees("registered")
    assert lab.using(old) == 3 and not new.saw("error")
    headers = {"offergate-key": "guess", "offergate-driver": "scheduler@127.0.0.1:1"}
    assert request(first.listen, "POST", "/offergate/drivers/moved", old.id.encode(), headers)[0] == 503


def test_an_upgrade_in_place_keeps_the_lead_and_disconnects_no_driver(lab):
    path = f"zk://{lab.zookeeper()}/offergate"
    lab.cluster(1)
    first = Contender(lab, TEAM, path)
    second = Contender(lab, TEAM, path)
    driver = Driver(lab, "marathon", url=path, seconds=1)
    assert launches_more(driver)
    for upgrades in (1, 2):
        first.process.send_signal(signal.SIGUSR2)
        assert wait(lambda n=upgrades: first.log().count("in the place that it had before") == n)
        assert launches_more(driver)
    assert first.is_active() and "now the active one" not in second.log()
    assert not driver.saw("disconnected") and not driver.saw("reregistered") and lab.peak(driver) == 3


def test_gates_hold_their_election_on_the_zookeeper_that_mesos_bundles(lab):
    path = f"zk://{lab.zookeeper(os.environ['OLD_ZOOKEEPER'])}/offergate"
    lab.cluster(1)
    first = Contender(lab, TEAM, path)
    second = Contender(lab, TEAM, path)
    driver = Driver(lab, "spark", url=path)
    assert wait(lambda: lab.using(driver) == 3)
    lab.ask("mode", "enforce", admin=first.admin)
    first.process.send_signal(signal.SIGUSR2)
    assert serves(lab, second, driver) and lab.ask("status", admin=second.admin)["mode"] == "enforce"
    assert wait(lambda: len(lab.ask("status", admin=second.admin)["gates"]) == 2)
    assert not lab.ask("status", admin=second.admin)["warnings"] and not driver.saw("error")
