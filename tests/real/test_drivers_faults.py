"""Restarts, failovers and broken connections, none of which a driver notices."""

import shutil
import signal
import time

import pytest

from lab import Driver, Framework, Relay, free_address, idle, rule, scalars, wait
from lab.drivers import PATIENT, SPARK, manual, running


class Job:
    """A driver with two tasks that end when told to, and an offer in hand."""

    def __init__(self, lab, **settings):
        self.lab = lab
        self.driver = manual(lab, checkpoint=True, **settings)
        for task in ("stays", "ends"):
            self.launch(self.driver.next_offer(), task)
            self.driver.sees("update", task=task, state="TASK_RUNNING")
        self.held = self.driver.next_offer()

    def launch(self, offer, task):
        folder = self.lab.dir
        script = f"echo {task} >>{folder}/started; while [ ! -e {folder}/{task} ]; do sleep 0.1; done"
        self.driver.launch(offer, task, script)

    def end(self, task):
        (self.lab.dir / task).touch()

    def check_that_it_carries_on(self):
        lab = self.lab
        d = self.driver
        d.sees("rescinded", id=self.held["id"]["value"])
        d.sees("update", task="ends", state="TASK_FINISHED", reason=None)
        d.sees("update", task="stays", state="TASK_RUNNING", reason="REASON_RECONCILIATION")
        self.launch(self.held, "stale")
        d.sees("update", task="stale", state="TASK_LOST")
        # The cap is 3, and only "stays" still counts.
        self.launch(d.next_offer(lambda offer: scalars(offer["resources"])["cpus"] == 2), "new")
        for task in ("stays", "new"):
            self.end(task)
            d.sees("update", task=task, state="TASK_FINISHED")
        assert (lab.dir / "started").read_text().split() == ["stays", "ends", "new"]
        assert d.tasks("TASK_LOST", "TASK_KILLED", "TASK_FAILED") == {"stale"}
        assert not d.saw("error") + d.saw("disconnected") + d.saw("reregistered")
        assert [framework["id"] for framework in lab.get("/frameworks")["frameworks"]] == [d.id]


CAPPED = PATIENT + rule("manual", "limits = { cpus = 3 }")


def is_saved(lab, text):
    return any(text.encode() in file.read_bytes() for file in (lab.dir / "state").iterdir())


def gate_behind_relay(lab, **settings):
    """Starts the gate, and returns what it reaches the master through."""
    relay = Relay(lab, lab.leader())
    lab.gate(PATIENT, mesos=f'masters = "{relay.address}"', **settings)
    return relay


@pytest.mark.parametrize(("how", "explicit_acks"), [(signal.SIGKILL, True), (signal.SIGTERM, False)])
@pytest.mark.every_release
def test_a_restart_is_hidden(lab, how, explicit_acks):
    lab.cluster(1)
    lab.gate(CAPPED)
    job = Job(lab, explicit_acks=explicit_acks)
    assert wait(lambda: is_saved(lab, job.held["id"]["value"]))
    lab.stop_gate(how)
    if how == signal.SIGTERM:
        job.driver.sees("rescinded", id=job.held["id"]["value"])
    job.end("ends")
    assert wait(lambda: lab.using(job.driver) == 1)
    lab.start_gate()
    job.check_that_it_carries_on()


def test_a_master_failover_is_hidden(lab):
    lab.cluster(1, masters=3)
    lab.gate(CAPPED)
    job = Job(lab, explicit_acks=True)
    lab.await_quorum()
    lab.masters[lab.leader()].kill()
    job.end("ends")
    assert wait(lab.leader)
    job.check_that_it_carries_on()


def test_a_restart_tells_of_tasks_lost_meanwhile(lab):
    lab.cluster(1)
    lab.gate()
    d = running(lab)
    agent = d.sees("update")["status"]["slave_id"]
    lab.ask("mode", "config")  # Commits all that is pending.
    lab.stop_gate()
    assert lab.operator({"type": "MARK_AGENT_GONE", "mark_agent_gone": {"agent_id": agent}}) == 200
    lab.start_gate()
    d.sees("update", task="0", state="TASK_LOST")


def test_a_restart_brings_back_no_driver_that_died_or_was_replaced_meanwhile(lab):
    lab.cluster(1)
    lab.gate(proxy='return_grace = "10m"')
    port = {"LIBPROCESS_PORT": free_address().split(":")[1]}
    dead = running(lab)
    reborn = running(lab, env=port)
    replaced = running(lab)
    lab.stop_gate()
    dead.kill()
    reborn.kill()
    stranger = running(lab, url=lab.leader(), env=port)
    successor = Framework(lab, "job", idle(), url=lab.leader(), id={"value": replaced.id})
    lab.start_gate()
    replaced.sees("error", message="Framework failed over")
    assert wait(lambda: not lab.at_master(dead) and not lab.at_master(reborn))
    assert lab.using(stranger, successor) == 2 and not successor.stopped


def test_a_driver_that_the_gate_has_no_record_of_fails_visibly(lab):
    lab.cluster(1)
    lab.gate()
    d = running(lab)
    lab.stop_gate()
    shutil.rmtree(lab.dir / "state")
    lab.start_gate()
    assert wait(lambda: d.call("reviveOffers") or d.saw("error"))
    assert "no session" in d.sees("error")["message"] and lab.using(d) == 1


@pytest.mark.parametrize(("command", "state"), [("sleep 600", "TASK_LOST"), (SPARK, "TASK_KILLED")], ids=["", "spark"])
def test_a_launch_lost_on_its_way_to_the_master_is_reported_and_never_repeated(lab, command, state):
    lab.cluster(1)
    relay = gate_behind_relay(lab)
    d = manual(lab)
    relay.swallow = b"sleep 600"
    d.launch(d.next_offer(), "swallowed", command)
    assert wait(lambda: relay.swallow in relay.heard)
    relay.cut()
    assert d.sees("update", task="swallowed")["state"] == state and relay.heard.count(relay.swallow) == 1


def test_calls_wait_for_the_master_even_those_of_a_driver_that_has_exited(lab):
    lab.cluster(1)
    back = gate_behind_relay(lab)
    front = Relay(lab, lab.listen)
    lab.stop_gate()
    lab.write_config(PATIENT, f'advertise = "{front.address}"', f'masters = "{back.address}"')
    lab.start_gate()
    leaving = running(lab, url=front.address, failover_timeout=600)
    killing = running(lab, url=front.address)
    back.block()
    assert wait(lambda: lab.log("gate").count("cut its stream") == 2)
    killing.call("killTask", {"value": "0"})
    leaving.call("stop", False)
    teardown = leaving.id.encode() + b"\x10\x02\r\n0\r\n\r\n"
    assert wait(lambda: teardown in front.heard)
    leaving.kill()
    back.is_open = True
    killing.sees("update", task="0", state="TASK_KILLED")
    assert wait(lambda: not lab.at_master(leaving))


def test_a_driver_that_is_replaced_while_the_master_is_away_does_not_evict_its_successor(lab):
    lab.cluster(1)
    relay = gate_behind_relay(lab)
    old = running(lab)
    relay.block()
    assert lab.logs("cut its stream")
    new = Driver(lab, "job", tasks=0, id={"value": old.id})
    assert wait(lambda: new.saw("started"))
    relay.is_open = True
    old.sees("error", message="Framework failed over")
    new.sees("offer")
    assert lab.using(old) == 1 and not new.saw("error")


def test_a_dropped_link_is_no_death_and_what_was_lost_with_it_is_made_up_for(lab):
    lab.cluster(1)
    lab.gate(PATIENT)
    own = free_address()
    relay = Relay(lab, own)
    d = manual(
        lab, env={"LIBPROCESS_PORT": own.split(":")[1], "LIBPROCESS_ADVERTISE_PORT": relay.address.split(":")[1]}
    )
    d.launch(d.next_offer(), "stays")
    d.sees("update", task="stays", state="TASK_RUNNING")
    offer = d.next_offer()
    relay.swallow = b"ResourceOffersMessage"
    relay.heard = b""
    d.call("declineOffer", offer["id"], {"refuse_seconds": 0})
    assert wait(lambda: relay.swallow in relay.heard)
    # A link that breaks within a second of being dialled is taken for a death.
    time.sleep(1)
    relay.swallow = None
    relay.cut()
    d.sees("update", task="stays", state="TASK_RUNNING", reason="REASON_RECONCILIATION")
    assert d.next_offer() and lab.using(d) == 1 and not d.saw("error")
