"""What a claim that can never be met costs the gate, on a real master whose hollow agents are full."""

import time

from lab import Framework, Job, hollow_cluster, idle, now, rule, temporary_lab, wait
from lab.fleet import CPUS
from rig import process, report
from rig.options import Options

AGENTS = 400
GUARANTEE = '[groups.prod]\nguarantees = { cpus = 100 }\npreempt_after = "1s"\n'
# The rule of the framework that is due room.
CLAIMS = {
    "None": "",
    "It declines every trial offer": 'group = "prod"',
    "Its `min_offer` fits no agent": f'group = "prod"\nmin_offer = {{ cpus = {2 * CPUS} }}',
}


def run(options: Options) -> None:
    window = 10 if options.quick else 20
    report.table(
        f"With {AGENTS * CPUS:,} preemptible tasks, in the first {window} s and the next:",
        *("Claim", "Gate's CPU", "Trial offers", "Gate's CPU later", "Trial offers later", "Tasks killed"),
    )
    for claim, settings in CLAIMS.items():
        with temporary_lab() as lab:
            hollow_cluster(lab, AGENTS)
            lab.gate(rule("batch", "preemptible = true") + rule("prod", settings) + GUARANTEE)
            batch = Job(lab, "batch", cpus=1, seconds=3600)
            assert wait(lambda lab=lab, batch=batch: lab.using(batch) == AGENTS * CPUS, 120)
            time.sleep(5)
            prod, cells = Framework(lab, "prod", idle()), []
            for _ in range(2):
                start, cpu, seen = now(), process.cpu_seconds(lab.process.pid), len(prod.offers)
                time.sleep(window)
                trials = sum(offer["id"]["value"].startswith("offergate-trial-") for offer in prod.offers[seen:])
                cells += [f"{(process.cpu_seconds(lab.process.pid) - cpu) / (now() - start):.1%}", str(trials)]
            report.row(claim, *cells, str(batch.lost))
