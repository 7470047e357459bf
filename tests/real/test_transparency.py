"""The gate answers as the master does, and real client libraries run through it."""

import gzip
import json
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab import JSON, Framework, idle, ignore, request, resources, rule, wait

SCHEDULER = "/api/v1/scheduler"


def test_odd_requests_get_the_masters_own_answers(lab):
    lab.cluster(1)
    lab.gate()

    def answers(url):
        f = Framework(lab, "probe", idle(), url=url)
        revive = json.dumps({"type": "REVIVE", "framework_id": {"value": f.id}}).encode()
        subscribe = b'{"type":"SUBSCRIBE","subscribe":{"framework_info":{"user":"u","name":"n"}}}'
        own = f.headers | {"Mesos-Stream-Id": f.stream_id}
        bodies = [
            b"",
            b"{",
            b"[]",
            b'{"type":"REVIVE"}',
            b'{"type":3}',
            revive.replace(b"REVIVE", b"revive"),
            revive.replace(b"REVIVE", b"ACCEPT"),
            subscribe,
            revive.replace(f.id.encode(), b"another"),
            revive[:-1] + b',"x":[01,"\xff"]}',
            revive[:-1] + b',"revive":{"roles":"foreign"}}',
            revive[:-1] + b',"kill":{}}',
        ]
        paths = ["/master/api/v1/scheduler/", "/api/v1/scheduler/more", "/%6daster/api/v1/scheduler?x=1"]
        return {
            "bodies": [f.post(body) for body in bodies],
            "paths": [request(url, "POST", path, revive, own)[0] for path in paths],
            "gzip": f.post(gzip.compress(revive), **{"Content-Encoding": "gzip"}),
            "charset": request(
                url, "POST", SCHEDULER, revive, own | {"Content-Type": "application/json; charset=utf-8"}
            )[::2],
            "stale": f.post(revive, **{"Mesos-Stream-Id": "6f1c2f0e-0000-4000-8000-000000000000"}),
            "no stream": request(url, "POST", SCHEDULER, revive, JSON)[::2],
            "accept": request(url, "POST", SCHEDULER, subscribe, JSON | {"Accept": "text/html"})[::2],
            "others": [request(url, "GET", path)[::2] for path in (SCHEDULER, "/version", "/health", "/nowhere")],
            "operator": request(url, "POST", "/api/v1", b'{"type":"GET_HEALTH"}', JSON)[::2],
            "bodiless": request(url, "POST", "/tasks/?limit=1")[::2],
            "redirect": request(url, "GET", "/master/redirect")[1]["location"] == f"//{url}",
        }

    assert answers(lab.listen) == answers(lab.leader())


def test_odd_accepts_end_as_they_do_at_the_master(lab):
    lab.cluster(2)
    lab.gate(rule("*", "limits = { cpus = 100 }"))

    def outcomes(url):
        f = Framework(lab, "probe", ignore, url=url)
        cases = {
            "no offers": lambda one, other: ([], {}),
            "twice": lambda one, other: ([one, one], {}),
            "two agents": lambda one, other: ([one, other], {}),
            "unknown": lambda one, other: ([one, {"id": {"value": "nonsense"}}], {}),
            "too large": lambda one, other: ([one], {"resources": resources(cpus=9, mem=1)}),
            "negative": lambda one, other: ([one], {"resources": resources(cpus=-1, mem=1)}),
            "wrong agent": lambda one, other: ([one], {"agent_id": other["agent_id"]}),
        }
        for name, case in cases.items():
            assert wait(lambda: len(f.offers) >= 2)
            one, other = f.offers[:2]
            f.offers = []
            offers, changes = case(one, other)
            task = f.task(one, 1, 64) | {"task_id": {"value": name.replace(" ", "-")}} | changes
            launch = {"type": "LAUNCH", "launch": {"task_infos": [task]}}
            filters = {"refuse_seconds": 0}
            f.call(
                "ACCEPT", {"offer_ids": [offer["id"] for offer in offers], "operations": [launch], "filters": filters}
            )
            f.call("DECLINE", {"offer_ids": [one["id"], other["id"]], "filters": filters})
        assert wait(lambda: len(f.states) == len(cases))
        f.call("TEARDOWN")
        f.disconnect()
        return f.failed_calls, {
            name: (s["state"], s["reason"], s["source"], "uuid" in s) for name, s in f.states.items()
        }

    assert outcomes(lab.listen) == outcomes(lab.leader())


def test_one_framework_cannot_answer_anothers_offer(lab):
    lab.cluster(1)
    lab.gate('[defaults]\ncontended_hold = "never"')
    owner = Framework(lab, "owner", ignore)
    assert wait(lambda: owner.offers)
    [offer] = owner.offers
    thief = Framework(lab, "thief", ignore)
    assert thief.decline(offer) == thief.launch(offer, [thief.task(offer, 1, 64)]) == 202
    assert wait(thief.refused)
    owner.launch(offer, [owner.task(offer, 1, 64)])
    assert wait(lambda: owner.count("TASK_RUNNING"))


@pytest.mark.parametrize("library", ["pymesos", "mesoshttp"])
def test_an_unmodified_client_library_is_capped_and_loses_nothing(lab, library):
    lab.cluster(2)
    lab.gate(rule(library, 'limits = { cpus = 3 }\nhold = "3s"'))
    client = lab.spawn(library, sys.executable, Path(__file__).parent / "clients" / f"on_{library}.py", lab.url)
    assert wait(lambda: lab.log(library).count("TASK_FINISHED") >= 9), lab.log(library)
    lab.stop_gate(signal.SIGTERM)
    lab.start_gate()
    finished = lab.log(library).count("TASK_FINISHED")
    assert wait(lambda: lab.log(library).count("TASK_FINISHED") >= finished + 6), lab.log(library)

    [framework] = lab.get("/frameworks")["frameworks"]
    assert lab.peak(SimpleNamespace(id=framework["id"])) == 3
    assert client.poll() is None and "TASK_KILLED" not in lab.log(library) and "TASK_ERROR" not in lab.log(library)
