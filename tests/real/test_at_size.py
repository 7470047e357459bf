"""Two hundred hollow agents on the real master. These tests count; benches/run times."""

import re
import time

from lab import Job, hollow_cluster, misplaced, now, request, rule, wait


def master_counts(lab):
    metrics = lab.get("/metrics/snapshot")
    offers = sum(value for name, value in metrics.items() if name.endswith("/offers/sent"))
    return offers, metrics["allocator/mesos/allocation_runs"]


def gate_count(lab, series):
    metrics = request(lab.admin, "GET", "/metrics")[2].decode()
    return float(re.search(rf"^offergate_{re.escape(series)} (\S+)", metrics, re.M)[1])


def test_caps_and_weights_hold_on_200_agents_for_few_offers_and_readings_of_the_tasks(lab):
    hollow_cluster(lab, 200)
    weights = [1, 2, 4] * 3
    rules = "".join(rule(f"job{number}", f"weight = {weight}") for number, weight in enumerate(weights))
    lab.gate(rules + rule("capped*", "limits = { cpus = 16 }"))
    capped = [Job(lab, f"capped{number}", cpus=4, seconds=20) for number in range(10)]
    jobs = [Job(lab, f"job{number}", cpus=8, seconds=15) for number in range(len(weights))]
    assert wait(lambda: lab.using(*capped, *jobs) > 3000)
    time.sleep(30)

    start = now()
    offers, runs = master_counts(lab)
    readings = gate_count(lab, 'master_polls_total{kind="tasks"}')
    time.sleep(20)
    seconds = now() - start
    later_offers, later_runs = master_counts(lab)
    assert misplaced([lab.mean(job, since=start) for job in jobs], weights) < 0.08
    assert [lab.peak(job) for job in capped] == [16] * 10
    assert not any(job.lost for job in capped + jobs)
    # By itself the master offers each agent once a second, in one run.
    assert later_offers - offers < 2.5 * 200 * seconds
    assert later_runs - runs < 12 * seconds
    assert gate_count(lab, 'master_polls_total{kind="tasks"}') - readings <= 2
    assert gate_count(lab, "steering_cost_total") > 0
