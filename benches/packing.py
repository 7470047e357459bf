"""What `pack` gains, beside Mesos alone and the gate with no key, on a real master with hollow agents."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lab import Job, Lab, hollow_cluster, now, temporary_lab
from rig import report
from rig.mixed_world import MixedWorld, draw
from rig.options import Options

PACK = "[sharing]\npack = true\n"
# The policy of each, if it has a gate.
SETUPS = {"Mesos alone": None, "The gate": "", "With `pack`": PACK}
SAMPLES = 20


def start(lab: Lab, kinds: list[tuple[int, float, float]], policy: str | None) -> None:
    hollow_cluster(lab, kinds)
    if policy is not None:
        lab.gate(policy)


def opposite_shapes(policy: str | None, scale: float) -> list[str]:
    with temporary_lab() as lab:
        start(lab, [(20, 32, 32768), (20, 8, 131072)], policy)
        jobs = [Job(lab, "wide", 2, 16 * scale, mem=2048), Job(lab, "deep", 1, 16 * scale, mem=16384)]
        time.sleep(45 * scale)
        since = now()
        time.sleep(25 * scale)
        totals = {"cpus": 800, "mem": 3200 * 1024}
        return [f"{lab.mean(*jobs, since=since, name=name) / total:.1%}" for name, total in totals.items()]


def count_empty(lab: Lab) -> int:
    return sum(not agent["used_resources"]["cpus"] for agent in lab.get("/slaves")["slaves"])


def light_load(policy: str | None, scale: float) -> list[str]:
    with temporary_lab() as lab:
        start(lab, [(30, 8, 32768)], policy)
        jobs = [Job(lab, f"job{number}", 2, 8 * scale, wanted=3 + number % 2) for number in range(12)]
        time.sleep(25 * scale)
        since = now()
        empty = []
        for _ in range(SAMPLES):
            time.sleep(scale)
            empty.append(count_empty(lab))
        return [f"{statistics.mean(empty):.1f}", f"{lab.mean(*jobs, since=since) / 84:.1%}"]


@dataclass(frozen=True)
class Outcome:
    # The part of the cpus and the part of the memory that are in use, averaged.
    work: float
    least_share: float


def play(world: MixedWorld, policy: str | None, scale: float) -> Outcome:
    seconds = world.task_seconds() * scale
    with temporary_lab() as lab:
        start(lab, [(count, cpus, memory * 1024) for (cpus, memory), count in world.agents.items()], policy)
        jobs = [
            Job(lab, f"job{number}", cpus, seconds, mem=memory * 1024)
            for number, (cpus, memory) in enumerate(world.jobs)
        ]
        time.sleep(max(30 * scale, 2.5 * seconds))
        since = now()
        time.sleep(40 * scale)
        cpus, memory = world.total()
        totals = {"cpus": cpus, "mem": memory * 1024}
        parts = [[lab.mean(job, since=since, name=name) / total for name, total in totals.items()] for job in jobs]
        return Outcome(work=sum(map(statistics.mean, parts)), least_share=min(map(max, parts)))


def mixed_worlds(seeds: range, scale: float) -> None:
    report.table(
        "Drawn clusters, with both sides running at the same time. Shapes are in cpus and GiB.",
        *("Seed", "Agents and jobs", "In use with Mesos alone", "With `pack`", "Gain, points"),
        *("Least share with Mesos alone", "With `pack`"),
    )
    gains = []
    for seed in seeds:
        world = draw(seed)
        with ThreadPoolExecutor() as pool:
            sides = [pool.submit(play, world, policy, scale) for policy in (None, PACK)]
        alone, packed = (side.result() for side in sides)
        gains.append(100 * (packed.work - alone.work))
        report.row(
            *(seed, world, f"{alone.work:.1%}", f"{packed.work:.1%}", f"{gains[-1]:+.1f}"),
            *(f"{alone.least_share:.1%}", f"{packed.least_share:.1%}"),
        )
    mean = statistics.mean(gains)
    print(
        f"\nThe mean gain is {mean:.1f} points (> 0: {report.verdict(mean > 0)}), "
        f"and the least is {min(gains):.1f} (≥ 0: {report.verdict(min(gains) >= 0)})."
    )


def run(options: Options) -> None:
    scale = 0.01 if options.quick else 1
    report.table(
        "Two greedy jobs of opposite shapes, and then twelve jobs that want a third of 30 agents:",
        *("", "Cpus in use", "Memory in use", "Empty agents, of 19", "Work done"),
    )
    for name, policy in SETUPS.items():
        report.row(name, *opposite_shapes(policy, scale), *light_load(policy, scale))
    mixed_worlds(range(options.first_seed, options.first_seed + options.mixed_worlds), scale)
