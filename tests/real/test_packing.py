"""What is stranded on unequal agents, and the signals for an autoscaler."""

import json

from lab import Framework, Job, hollow_cluster, ignore, request, rule, wait, worker


def capacity(lab):
    return json.loads(request(lab.admin, "GET", "/api/v1/capacity")[2])


def test_stranded_memory_is_counted_explained_and_asks_for_an_agent(lab):
    hollow_cluster(lab, [(1, 32, 32768), (1, 8, 131072)])
    lab.gate(rule("deep", "min_offer = { cpus = 1, mem = 16384 }"))
    wide = Framework(lab, "wide", worker(cpus=2, mem=2048, host="agent1"))
    assert wait(lambda: lab.using(wide) == 8)
    assert wait(lambda: [agent["hostname"] for agent in capacity(lab)["empty_agents"]] == ["agent0"])

    deep = Framework(lab, "deep", worker(cpus=1, mem=16384))
    assert wait(lambda: lab.ask("explain", "deep")["reason"] == "fragmented", 30)
    stranded = lab.ask("status")["cluster"]["stranded"]
    assert (lab.using(deep), stranded["cpus"], stranded["mem"]) == (2, 30, 122880)
    tasks = {entry["name"]: entry["task"] for entry in capacity(lab)["unplaced"]}
    assert tasks["deep"] == {"cpus": 1, "mem": 16384}
    metrics = request(lab.admin, "GET", "/metrics")[2].decode()
    assert f'offergate_framework_unplaced_task{{framework="{deep.id}",resource="mem"}} 16384' in metrics


def test_with_no_key_a_job_takes_the_agents_that_suit_it_first(lab):
    hollow_cluster(lab, [(4, 32, 32768), (4, 8, 131072)])
    lab.gate(rule("wide", "min_offer = { cpus = 2, mem = 2048 }"))
    wide = Framework(lab, "wide", ignore)
    assert wait(lambda: len(wide.offers) == 8)
    assert {offer["hostname"] for offer in wide.offers[:4]} == {f"agent{number}" for number in range(4)}


def test_with_pack_jobs_that_come_one_by_one_share_an_agent(lab):
    hollow_cluster(lab, 10)
    lab.gate("[sharing]\npack = true\n")
    for number in range(4):
        job = Job(lab, f"job{number}", cpus=2, seconds=600, wanted=2)
        assert wait(lambda job=job: lab.using(job) == 4)
    assert len(capacity(lab)["empty_agents"]) >= 8
