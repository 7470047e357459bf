"""The same workloads on a real Mesos, without the gate and with it."""

import json
import time
from collections.abc import Callable

from lab import Framework, Lab, idle, ignore, now, request, rule, temporary_lab, wait, worker

Start = Callable[[str], None]


def time_until(condition: Callable[[], object], limit: float = 20) -> str:
    start = now()
    return f"{now() - start:.1f} s" if wait(condition, limit) else f"not in {limit} s"


def hoarder(lab: Lab, start: Start) -> str:
    """Wait for 20 cpus that a hoarder has just been offered"""
    lab.cluster(3)
    start("")
    hoarding = Framework(lab, "hoarder", worker(tasks=4, otherwise=ignore, refuse=0))
    wait(lambda: len(hoarding.offers) == 4)
    victim = Framework(lab, "victim", worker(cpus=4))
    return time_until(lambda: lab.using(victim) == 20)


def crowd(lab: Lab) -> Framework:
    victim = Framework(lab, "victim", worker(tasks=1))
    wait(lambda: lab.using(victim))
    for _ in range(20):
        Framework(lab, "idle", idle())
    time.sleep(10)
    return victim


def starvation(lab: Lab, start: Start) -> str:
    """Wait behind 20 idle frameworks, with no REVIVE"""
    lab.cluster(1)
    start("")
    victim = crowd(lab)
    victim.on_offer = worker(tasks=4)
    return time_until(lambda: lab.using(victim) == 4)


def idle_revives(lab: Lab, start: Start) -> str:
    """Revives a second in an idle cluster of 21 frameworks"""
    lab.cluster(3)
    start("")
    crowd(lab)

    def count() -> float:
        return json.loads(request(lab.leader(), "GET", "/metrics/snapshot")[2])["master/messages_revive_offers"]

    before = count()
    time.sleep(15)
    return f"{(count() - before) / 15:.1f}"


def weights(lab: Lab, start: Start) -> str:
    """Mean cpus of 24 for weights 1:2:3"""
    lab.cluster(3)
    start("".join(rule(f"w{weight}", f"weight = {weight}") for weight in (1, 2, 3)))
    jobs = [Framework(lab, f"w{weight}", worker(seconds=4)) for weight in (1, 2, 3)]
    time.sleep(10)
    since = now()
    time.sleep(16)
    return " : ".join(f"{lab.mean(job, since=since):.1f}" for job in jobs)


def short_tasks(lab: Lab, start: Start) -> str:
    """One-second tasks finished in 20 s on 4 cpus"""
    lab.cluster(["cpus:4;mem:8192"])
    start("")
    job = Framework(lab, "stream", worker(seconds=1, refuse=0))
    time.sleep(20)
    return str(job.count("TASK_FINISHED"))


def measure(workload: Callable[[Lab, Start], str], with_gate: bool) -> str:
    with temporary_lab() as lab:
        return workload(lab, lab.gate if with_gate else lambda policy: None)


print("| | Mesos alone | With the gate |\n|---|---|---|")
for workload in (hoarder, starvation, idle_revives, weights, short_tasks):
    print(f"| {workload.__doc__} | {measure(workload, False)} | {measure(workload, True)} |", flush=True)
