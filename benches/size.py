"""The gate beside Mesos alone and Mesos tuned with roles, on a real master with hundreds of hollow agents."""

import math
import statistics
import time
from dataclasses import dataclass

from lab import Job, misplaced, now, temporary_lab
from lab.fleet import CPUS
from rig import process, report
from rig.options import Options
from rig.setups import Alone, Gated, Terms, Tuned


@dataclass(frozen=True)
class Figures:
    cpus: list[float]
    waits: list[float]
    master_cpu: float
    gate_cpu: float


@dataclass(frozen=True)
class Workload:
    title: str
    agents: int
    jobs: int
    cpus: float
    seconds: float
    # How many tasks each job wants, and how many its cap allows.
    wanted: float = math.inf
    cap: float = math.inf
    weights: tuple[int, ...] = (1,)

    def terms(self) -> dict[str, Terms]:
        limits = {"cpus": self.cap * self.cpus} if self.cap < math.inf else {}
        return {f"job{n}": Terms(self.weights[n % len(self.weights)], limits) for n in range(self.jobs)}

    def due(self) -> list[float]:
        weights = [terms.weight for terms in self.terms().values()]
        most = min(self.wanted, self.cap) * self.cpus
        return [min(most, self.agents * CPUS * weight / sum(weights)) for weight in weights]

    def measure(self, kind: type[Alone], window: float) -> Figures:
        with temporary_lab() as lab:
            setup = kind(lab, is_hollow=True)
            setup.start(self.agents, **self.terms())
            # Mesos alone has no caps, so there the jobs keep to them by themselves.
            wanted = min(self.wanted, self.cap) if kind is Alone else self.wanted
            jobs = [Job(lab, name, self.cpus, self.seconds, wanted, **setup.info(name)) for name in self.terms()]
            # The first to subscribe takes more than its share, and keeps it until those tasks end.
            time.sleep(2 * self.seconds + 5)
            pids = [lab.masters[lab.leader()].pid, *([lab.process.pid] if kind is Gated else [])]
            start, before = now(), list(map(process.cpu_seconds, pids))
            time.sleep(window)
            spent = [(process.cpu_seconds(pid) - cpu) / (now() - start) for pid, cpu in zip(pids, before, strict=True)]
            waits = [wait for job in jobs for at, wait in job.waits if at >= start]
            return Figures([lab.mean(job, since=start) for job in jobs], waits, spent[0], sum(spent[1:]))


WORKLOADS = {
    "small": Workload("100 jobs of four 10 s tasks", 200, 100, cpus=2, seconds=10, wanted=4),
    "capped": Workload("100 greedy jobs capped at four", 200, 100, cpus=2, seconds=10, cap=4),
    "full": Workload("30 equal greedy jobs", 200, 30, cpus=4, seconds=20),
    "weights": Workload("30 greedy jobs weighted 1:2:4", 200, 30, cpus=4, seconds=20, weights=(1, 2, 4)),
    "short": Workload("5 greedy jobs of 1 s tasks", 50, 5, cpus=8, seconds=1),
    "sparse": Workload("20 jobs of twenty 20 s tasks", 1000, 20, cpus=4, seconds=20, wanted=20),
    "large": Workload("21 greedy jobs weighted 1:2:4", 1000, 21, cpus=16, seconds=25, weights=(1, 2, 4)),
}


def run(options: Options) -> None:
    report.table(
        "On a real master with hollow agents:",
        *("Workload", "Agents", "Setup", "Work / alone", "Least served / due", "Wait, s", "Share error"),
        *("Master's CPU", "Master's CPU / alone", "Gate's CPU"),
    )
    for workload in map(WORKLOADS.get, options.fleets):
        due, alone = workload.due(), None
        for setup in (Alone, Tuned, Gated):
            figures = workload.measure(setup, 10 if options.quick else 25)
            alone = alone or figures
            # In a full cluster a job's next task does not replace its last.
            has_wait = min(workload.wanted, workload.cap) < math.inf
            report.row(
                *((workload.title, f"{workload.agents:,}") if setup is Alone else ("", "")),
                setup.__name__.lower(),
                f"{sum(figures.cpus) / sum(alone.cpus):.2f}",
                f"{min(got / part for got, part in zip(figures.cpus, due, strict=True)):.0%}",
                f"{statistics.mean(figures.waits):.2f}" if has_wait and figures.waits else "",
                f"{misplaced(figures.cpus, due):.1%}",
                f"{figures.master_cpu:.0%}",
                f"{figures.master_cpu / alone.master_cpu:.2f}",
                f"{figures.gate_cpu:.0%}" if setup is Gated else "",
            )
