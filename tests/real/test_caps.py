"""Caps and hoarding."""

import base64
import itertools
import os
import threading

import pytest

from lab import AGENT, Framework, Json, Protobuf, idle, ignore, resources, rule, scalars, wait, worker


@pytest.mark.every_release
def test_caps_are_reached_and_never_passed_in_every_mix_of_encodings(lab):
    lab.cluster(3)
    lab.gate(rule("polite", 'limits = { cpus = "12.5%" }') + rule("grabby", "limits = { mem = 128 }"))

    def grab(f, offer):
        threading.Thread(target=f.launch, args=(offer, [f.task(offer, 0.1, 64) for _ in range(4)])).start()

    mixes = [{"calls": calls, "stream": stream} for calls, stream in itertools.product([Json(), Protobuf()], repeat=2)]
    polite = [Framework(lab, "polite", worker(seconds=1), **mix) for mix in mixes]
    grabby = [Framework(lab, "grabby", grab, **mix) for mix in mixes]
    assert wait(lambda: all(f.count("TASK_FINISHED") >= 6 for f in polite) and all(f.refused() for f in grabby))
    assert [(lab.peak(f), f.refused()) for f in polite] == [(3, 0)] * 4
    assert [lab.peak(f, name="mem") for f in grabby] == [128] * 4
    cut = next(status for status in grabby[-1].states.values() if "limit of mem:128" in status.get("message", ""))
    assert cut["state"] == "TASK_ERROR" and "uuid" not in cut


@pytest.mark.every_release
def test_executors_and_task_groups_count(lab):
    lab.cluster(1)
    lab.gate(rule("job", "limits = { cpus = 3 }"))
    f = Framework(lab, "job", idle(0))
    custom = {
        "executor_id": {"value": "custom"},
        "resources": resources(cpus=1, mem=64),
        "command": {"value": str(lab.mesos / "custom-executor")},
    }
    offer = f.next_offer()
    f.launch(
        offer, [f.task(offer, 1, 64, executor=custom, data=base64.b64encode(b"true").decode()) for _ in range(2)], 0
    )
    assert wait(lambda: f.count("TASK_FINISHED") == 2)

    def group(offer, name, cpus):
        executor = {
            "type": "DEFAULT",
            "executor_id": {"value": name},
            "framework_id": {"value": f.id},
            "resources": resources(cpus=0.5, mem=32, disk=10),
        }
        tasks = [f.task(offer, cpus, 32) for _ in range(2)]
        return {"type": "LAUNCH_GROUP", "launch_group": {"executor": executor, "task_group": {"tasks": tasks}}}

    offer = f.next_offer(lambda offer: scalars(offer["resources"])["cpus"] == 2)
    f.accept(offer, group(offer, "large", 1), group(offer, "fitting", 0.75))
    assert wait(lambda: f.count("TASK_ERROR") == 2 == f.count("TASK_RUNNING"))
    assert lab.at_master(f)["used_resources"]["cpus"] == 3


@pytest.mark.parametrize("refined", [False, True])
@pytest.mark.every_release
def test_a_reservation_counts_once_from_reserve_to_unreserve_across_a_crash(lab, refined):
    lab.cluster(1)
    lab.gate(rule("db", "limits = { cpus = 2 }"))
    capabilities = [{"type": "MULTI_ROLE"}] + [{"type": "RESERVATION_REFINEMENT"}] * refined
    f = Framework(lab, "db", idle(0), roles=["db"], capabilities=capabilities)
    labels = {"labels": {"labels": [{"key": "instance", "value": "1"}]}}
    mark = (
        {"reservations": [{"type": "DYNAMIC", "role": "db", **labels}]}
        if refined
        else {"role": "db", "reservation": labels}
    )
    cpus, mem, disk = (entry | mark for entry in resources(cpus=2, mem=64, disk=100))
    volume = disk | {"disk": {"persistence": {"id": "data"}, "volume": {"container_path": "data", "mode": "RW"}}}

    def reserved(offer):
        return scalars([entry for entry in offer["resources"] if entry.get("reservation") or entry.get("reservations")])

    def has_all(offer):
        return reserved(offer) == {"cpus": 2, "mem": 64, "disk": 100}

    f.accept(
        f.next_offer(),
        {"type": "RESERVE", "reserve": {"resources": [cpus, mem, disk]}},
        {"type": "CREATE", "create": {"volumes": [volume]}},
    )
    assert wait(lambda: any(map(has_all, f.offers)))
    lab.stop_gate()
    lab.start_gate()
    assert wait(lambda: f.subscriptions == 2)

    offer = f.next_offer(has_all)
    assert scalars(offer["resources"])["cpus"] == 2
    f.launch(offer, [f.task(offer, 2, 64, 0.1) | {"resources": [cpus, mem]}, f.task(offer, 1, 64)], 0)
    assert wait(lambda: f.count("TASK_FINISHED") == 1 == f.count("TASK_ERROR"))

    f.accept(
        f.next_offer(has_all),
        {"type": "DESTROY", "destroy": {"volumes": [volume]}},
        {"type": "UNRESERVE", "unreserve": {"resources": [cpus, mem, disk]}},
    )
    f.on_offer = worker()
    assert wait(lambda: lab.using(f) == 2) and lab.peak(f) == 2


def test_a_cap_spans_all_roles_and_a_suppressed_one_stays_so(lab):
    lab.cluster(["cpus(a):4;cpus(b):4;cpus(c):4;mem:4096"])
    lab.gate(rule("job", "limits = { cpus = 6 }"))

    def fill(f, offer):
        [cpus] = [entry for entry in offer["resources"] if entry["name"] == "cpus"] or [None]
        if not cpus or not scalars(offer["resources"])["mem"]:
            return f.decline(offer)
        f.launch(offer, [f.task(offer, 0, 0, 1) | {"resources": [cpus, *resources(mem=64)]}], 0)

    f = Framework(lab, "job", idle(0), roles=["a", "b", "c"], capabilities=[{"type": "MULTI_ROLE"}])
    f.call("SUPPRESS", {"roles": ["c"]})
    seen = len(f.offers)
    assert wait(lambda: len(f.offers) > seen + 3)
    seen = len(f.offers)
    f.on_offer = fill
    assert wait(lambda: f.count("TASK_FINISHED") >= 8)
    assert (lab.peak(f), f.refused()) == (6, 0)
    assert {offer["allocation_info"]["role"] for offer in f.offers[seen:]} == {"a", "b"}


@pytest.mark.every_release
def test_an_empty_policy_cures_hoarding_and_a_late_accept_is_lost_as_usual(lab):
    lab.cluster(3)
    lab.gate()
    hoarder = Framework(lab, "hoarder", worker(tasks=4, otherwise=ignore, refuse=0))
    assert wait(lambda: len(hoarder.offers) == 4)
    victim = Framework(lab, "victim", worker(cpus=4))
    assert wait(lambda: lab.using(victim) == 20)
    late = next(offer for offer in hoarder.offers if offer["id"]["value"] in hoarder.rescinded())
    assert hoarder.launch(late, [hoarder.task(late, 1, 64)]) == 202
    assert wait(hoarder.refused) and hoarder.states["4"]["reason"] == "REASON_INVALID_OFFERS"
    assert lab.using(hoarder) == 4 and "reason=hoarding" in lab.log("gate")


def test_observe_mode_changes_nothing_until_the_file_says_enforce(lab):
    lab.cluster(1)
    policy = rule("job", "limits = { cpus = 2 }")
    lab.gate(policy, proxy='mode = "observe"')
    f = Framework(lab, "job", worker(tasks=5, otherwise=ignore, refuse=0))
    assert wait(lambda: lab.using(f) == 5 and len(f.offers) == 2 and lab.logs("would trim"))
    lab.write_config(policy)
    assert wait(f.rescinded) and lab.using(f) == 5


def test_invalid_utf8_breaks_no_stream_and_no_accounting(lab):
    lab.cluster(0)
    lab.agent(AGENT, os.fsdecode(b"--attributes=rack:\xff\xfe"))
    assert wait(lambda: "Registered with master" in lab.log("agent0"))
    lab.gate(rule("job", "limits = { cpus = 2 }"))

    class Raw(Json):
        def encode(self, kind, call):
            return super().encode(kind, call).replace(b"NAME", b"\xc3\x28")

    def fill(f, offer):
        f.launch(offer, [f.task(offer, 1, 64, name="NAME") for _ in range(int(scalars(offer["resources"])["cpus"]))])

    f = Framework(lab, "job", fill, calls=Raw())
    assert wait(lambda: f.count("TASK_RUNNING") == 2)
    lab.stop_gate()
    lab.start_gate()
    assert wait(lambda: f.subscriptions == 2)
    f.call("KILL", {"task_id": {"value": "0"}})
    assert wait(lambda: len(f.states) == 3 and f.count("TASK_RUNNING") == 2) and lab.peak(f) == 2
