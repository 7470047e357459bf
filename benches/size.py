"""The gate beside Mesos alone and Mesos tuned with roles, on a real master with hundreds of hollow agents."""

import math
import statistics
import time
from dataclasses import dataclass, replace
from typing import Self

from lab import Job, misplaced, now, temporary_lab, wait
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
    # With places for the fields below.
    title: str
    agents: int
    jobs: int
    cpus: float
    seconds: float
    # How many tasks each job wants, and how many its cap allows.
    wanted: float = math.inf
    cap: float = math.inf
    weights: tuple[int, ...] = (1,)

    def shrunk(self) -> Self:
        return replace(self, agents=4, jobs=3, seconds=0.5)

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
            time.sleep(2 * self.seconds + window / 5)
            pids = [lab.masters[lab.leader()].pid]
            if kind is Gated:
                pids.append(lab.process.pid)
            start = now()
            before = list(map(process.cpu_seconds, pids))
            time.sleep(window)
            # The figures are parts of the work, and on a busy machine a short window can pass without any.
            assert wait(lambda: lab.mean(*jobs, since=start)), "no task ran"
            spent = [(process.cpu_seconds(pid) - cpu) / (now() - start) for pid, cpu in zip(pids, before, strict=True)]
            waits = [waited for job in jobs for at, waited in job.waits if at >= start]
            return Figures([lab.mean(job, since=start) for job in jobs], waits, spent[0], sum(spent[1:]))


WORKLOADS = {
    "small": Workload("{jobs} jobs of four {seconds} s tasks", 200, 100, cpus=2, seconds=10, wanted=4),
    "capped": Workload("{jobs} greedy jobs capped at four", 200, 100, cpus=2, seconds=10, cap=4),
    "full": Workload("{jobs} equal greedy jobs", 200, 30, cpus=4, seconds=20),
    "weights": Workload("{jobs} greedy jobs weighted 1:2:4", 200, 30, cpus=4, seconds=20, weights=(1, 2, 4)),
    "short": Workload("{jobs} greedy jobs of {seconds} s tasks", 50, 5, cpus=8, seconds=1),
    "sparse": Workload("{jobs} jobs of twenty {seconds} s tasks", 1000, 20, cpus=4, seconds=20, wanted=20),
    "large": Workload("{jobs} greedy jobs weighted 1:2:4", 1000, 21, cpus=16, seconds=25, weights=(1, 2, 4)),
}


def run(options: Options) -> None:
    report.table(
        "On a real master with hollow agents:",
        *("Workload", "Agents", "Setup", "Work / alone", "Least served / due", "Wait, s", "Share error"),
        *("Master's CPU", "Master's CPU / alone", "Gate's CPU"),
    )
    window = 0.5 if options.quick else 25
    for name in options.fleets:
        workload = WORKLOADS[name].shrunk() if options.quick else WORKLOADS[name]
        title = workload.title.format_map(vars(workload))
        due = workload.due()
        results = {setup: workload.measure(setup, window) for setup in (Alone, Tuned, Gated)}
        alone = results[Alone]
        for setup, figures in results.items():
            # In a full cluster a job's next task does not replace its last.
            has_wait = min(workload.wanted, workload.cap) < math.inf
            report.row(
                *((title, f"{workload.agents:,}") if setup is Alone else ("", "")),
                setup.__name__.lower(),
                f"{sum(figures.cpus) / sum(alone.cpus):.2f}",
                f"{min(got / part for got, part in zip(figures.cpus, due, strict=True)):.0%}",
                f"{statistics.mean(figures.waits):.2f}" if has_wait and figures.waits else "",
                f"{misplaced(figures.cpus, due):.1%}",
                f"{figures.master_cpu:.0%}",
                f"{figures.master_cpu / alone.master_cpu:.2f}",
                f"{figures.gate_cpu:.0%}" if setup is Gated else "",
            )
