"""What a claim that can never be met costs the gate, on a real master whose hollow agents are full."""

import time

from lab import Framework, Job, Lab, hollow_cluster, idle, now, rule, temporary_lab, wait
from lab.fleet import CPUS
from rig import process, report
from rig.options import Options

GUARANTEE = '[groups.prod]\nguarantees = { cpus = 100 }\npreempt_after = "1s"\n'
# The rule of the framework that is due room.
CLAIMS = {
    "None": "",
    "It declines every trial offer": 'group = "prod"',
    "Its `min_offer` fits no agent": f'group = "prod"\nmin_offer = {{ cpus = {2 * CPUS} }}',
}


def watch(lab: Lab, prod: Framework, seconds: float) -> list[str]:
    """The gate's CPU, and how many trial offers it makes."""
    start = now()
    before = process.cpu_seconds(lab.process.pid)
    seen = len(prod.offers)
    time.sleep(seconds)
    trials = sum(offer["id"]["value"].startswith("offergate-trial-") for offer in prod.offers[seen:])
    spent = process.cpu_seconds(lab.process.pid) - before
    return [f"{spent / (now() - start):.1%}", str(trials)]


def measure(settings: str, agents: int, window: float) -> list[str]:
    with temporary_lab() as lab:
        hollow_cluster(lab, agents)
        lab.gate(rule("batch", "preemptible = true") + rule("prod", settings) + GUARANTEE)
        batch = Job(lab, "batch", cpus=1, seconds=3600)
        assert wait(lambda: lab.using(batch) == agents * CPUS, 120)
        time.sleep(window / 4)
        prod = Framework(lab, "prod", idle())
        first = watch(lab, prod, window)
        later = watch(lab, prod, window)
        return [*first, *later, str(batch.lost)]


def run(options: Options) -> None:
    agents = 8 if options.quick else 400
    window = 0.5 if options.quick else 20
    report.table(
        f"With {agents * CPUS:,} preemptible tasks, in the first {window} s and the next:",
        *("Claim", "Gate's CPU", "Trial offers", "Gate's CPU later", "Trial offers later", "Tasks killed"),
    )
    for claim, settings in CLAIMS.items():
        report.row(claim, *measure(settings, agents, window))
