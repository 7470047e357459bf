"""Starvation, shares and fragmentation."""

import json
import time

import pytest

from lab import AGENT, Framework, idle, now, request, rule, scalars, wait, worker


def settled_means(lab, *teams, name="cpus"):
    time.sleep(8)
    start = now()
    time.sleep(12)
    return [lab.mean(*team, since=start, name=name) for team in teams]


def revives(lab):
    return json.loads(request(lab.leader(), "GET", "/metrics/snapshot")[2])["master/messages_revive_offers"]


def test_a_job_behind_idle_frameworks_is_served_though_it_never_revives_and_needs_one_agent(lab):
    lab.cluster(2)
    lab.gate()
    victim = Framework(lab, "victim", worker(tasks=1))
    assert wait(lambda: lab.using(victim))
    crowd = [Framework(lab, "idle", idle(refuse)) for refuse in [0, 5] * 12]
    assert wait(lambda: all(len(f.offers) > 2 for f in crowd))
    victim.on_offer = worker(tasks=4, host="agent1")
    assert wait(lambda: lab.using(victim) == 4)


def test_weights_divide_groups_and_their_members_when_memory_is_scarce(lab):
    lab.cluster(["cpus:32;mem:8192", "cpus:32;mem:4096"])
    lab.gate(
        rule("heavy", 'group = "team"\nweight = 3') + rule("light", 'group = "team"') + "[groups.team]\nweight = 2"
    )
    jobs = [Framework(lab, name, worker(mem=1024, seconds=3), role=name) for name in ("alone", "light", "heavy")]
    assert settled_means(lab, *([job] for job in jobs), name="mem") == pytest.approx([4096, 2048, 6144], rel=0.15)
    assert not any(job.refused() for job in jobs)


def test_a_scheduler_with_two_roles_is_capped_in_one_of_them_also_after_a_restart(lab):
    lab.cluster(2)
    lab.gate('[defaults]\ngroup = "{role}"\n[groups.dev]\nlimits = { cpus = 2 }')
    launched = {"dev": 0, "prod": 0}

    def on_offer(framework, offer):
        role = offer["allocation_info"]["role"]
        if launched[role] == 5 or scalars(offer["resources"])["cpus"] < 1:
            return framework.decline(offer, 1)
        launched[role] += 1
        framework.launch(offer, [framework.task(offer, 1, 256)], refuse=0)

    marathon = Framework(lab, "marathon", on_offer, roles=["dev", "prod"], capabilities=[{"type": "MULTI_ROLE"}])
    assert wait(lambda: lab.using(marathon) == 7)
    lab.stop_gate()
    lab.start_gate()
    assert wait(lambda: marathon.subscriptions == 2)
    time.sleep(4)
    assert launched == {"dev": 2, "prod": 5} and not marathon.refused()
    assert {group["name"]: group["used"]["cpus"] for group in lab.ask("groups")} == {"dev": 2, "prod": 5}


def test_the_drf_papers_example(lab):
    lab.cluster(["cpus:9;mem:18432"])
    lab.gate()
    first = Framework(lab, "a", worker(cpus=1, mem=4096, seconds=3))
    assert wait(lambda: lab.using(first) == 4)
    second = Framework(lab, "b", worker(cpus=3, mem=1024, seconds=3))
    assert settled_means(lab, [first], [second]) == pytest.approx([3, 6], rel=0.15)


def test_room_is_kept_for_a_large_task(lab):
    lab.cluster(["cpus:4;mem:8192"])
    lab.gate(rule("large", "min_offer = { cpus = 4 }"))
    small = [Framework(lab, "small", worker(tasks=1, seconds=seconds)) for seconds in (1.1, 1.7, 2.3, 2.9)]
    assert wait(lambda: lab.using(*small) == 4)
    large = Framework(lab, "large", worker(cpus=4, tasks=1))
    assert wait(lambda: lab.using(large)) and not any(job.count("TASK_KILLED") for job in small)


def test_a_groups_jobs_queue_and_its_agents_are_kept_for_it(lab):
    lab.cluster(1)
    lab.agent(AGENT, "--attributes=kind:gpu")
    lab.await_agents()
    kept = '[[agents]]\nmatch = { attributes = { kind = "gpu" } }\nonly = ["ml"]\n'
    lab.gate(rule("training", 'group = "ml/{user}"') + kept + "[groups.ml]\nlimits = { frameworks = 1 }")
    other = Framework(lab, "other", worker(cpus=4))
    assert wait(lambda: lab.using(other) == 8)
    first, second = (Framework(lab, "training", worker(cpus=4, tasks=1)) for _ in range(2))
    assert wait(lambda: lab.using(first)) and lab.logs("reason=queued") and not second.offers
    first.disconnect()
    assert wait(lambda: lab.using(second))
    assert {offer["hostname"] for offer in other.offers} == {"agent0"}


def test_a_revive_storm_is_thinned_out_and_its_last_revive_counts(lab):
    lab.cluster(1)
    lab.gate()
    f = Framework(lab, "noisy", idle(3600))
    start = now()
    for _ in range(200):
        f.call("REVIVE")
        time.sleep(0.01)
    f.on_offer = worker(tasks=1)
    f.call("REVIVE")
    assert wait(lambda: lab.using(f)) and not f.failed_calls
    assert 2 <= revives(lab) <= 2 * (now() - start) + 3
