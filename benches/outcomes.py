"""The same workloads on a real Mesos: alone, tuned as far as Mesos allows, and behind the gate."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lab import Framework, idle, ignore, now, temporary_lab, wait, worker
from rig import report
from rig.options import Options
from rig.setups import Alone, Gated, Terms, Tuned

# A difference within this part of the larger figure is a tie.
TIE = 0.1


@dataclass(frozen=True)
class Pace:
    """All lengths of time are for a full run, and are multiplied by `factor`."""

    factor: float

    @property
    def window(self) -> float:
        """For how long a rate or a mean is taken."""
        return 20 * self.factor

    @property
    def longest_wait(self) -> float:
        return 20 * self.factor

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds * self.factor)

    def time_until(self, condition: Callable[[], object]) -> float:
        start = now()
        if not wait(condition, self.longest_wait):
            return math.inf
        return now() - start


def mean_cpus(setup: Alone, seconds: float, *jobs: Framework) -> list[float]:
    since = now()
    time.sleep(seconds)
    return [setup.lab.mean(job, since=since) for job in jobs]


def mean_cpus_at_work(setup: Alone, seconds: float, *jobs: Framework) -> list[float]:
    """Not all zero, so that they can divide. On a busy machine, that may take longer than asked."""
    since = now()
    time.sleep(seconds)
    assert wait(lambda: setup.lab.mean(*jobs, since=since)), "no task ran"
    return [setup.lab.mean(job, since=since) for job in jobs]


def wait_behind_hoarder(setup: Alone, pace: Pace, terms: Terms) -> float:
    setup.start(3, hoarder=terms)
    hoarding = setup.framework("hoarder", worker(tasks=4, otherwise=ignore, refuse=0))
    assert wait(lambda: setup.lab.using(hoarding) == 4)
    # The master's next allocation hands it what it left.
    pace.sleep(1.5)
    victim = setup.framework("victim", worker(cpus=4))
    return pace.time_until(lambda: setup.lab.using(victim) == 20)


def hoarder(setup: Alone, pace: Pace) -> float:
    """Seconds to get 20 cpus that a hoarder has just been offered"""
    return wait_behind_hoarder(setup, pace, Terms())


def capped_hoarder(setup: Alone, pace: Pace) -> float:
    """The same, with the hoarder capped at what it runs"""
    return wait_behind_hoarder(setup, pace, Terms(limits={"cpus": 4, "mem": 1024}))


def gather_crowd(setup: Alone, pace: Pace, agents: int) -> Framework:
    setup.start(agents)
    victim = setup.framework("victim", worker(tasks=1))
    assert wait(lambda: setup.lab.using(victim))
    for number in range(20):
        setup.framework(f"idle{number}", idle())
    pace.sleep(10)
    return victim


def crowd(setup: Alone, pace: Pace) -> float:
    """Seconds to get 3 cpus behind 20 idle frameworks, with no REVIVE"""
    victim = gather_crowd(setup, pace, agents=1)
    victim.on_offer = worker(tasks=4)
    return pace.time_until(lambda: setup.lab.using(victim) == 4)


def idle_revives(setup: Alone, pace: Pace) -> float:
    """Revives a second in an idle cluster of 21 frameworks"""
    gather_crowd(setup, pace, agents=3)

    def count() -> float:
        return setup.lab.get("/metrics/snapshot")["master/messages_revive_offers"]

    before = count()
    time.sleep(pace.window)
    return (count() - before) / pace.window


def repeat_hoarder(setup: Alone, pace: Pace) -> float:
    """Percent of its work that a job keeps beside a framework that never answers"""
    setup.start(3)
    victim = setup.framework("victim", worker(cpus=8, seconds=2 * pace.factor))
    pace.sleep(1)
    [alone] = mean_cpus_at_work(setup, 9 * pace.factor, victim)
    victim.call("SUPPRESS")
    assert wait(lambda: not setup.lab.using(victim))
    setup.framework("mute", ignore)
    pace.sleep(1.5)
    victim.call("REVIVE")
    pace.sleep(12)
    [beside] = mean_cpus(setup, pace.window, victim)
    return 100 * beside / alone


def shares(setup: Alone, pace: Pace) -> float:
    """Share error for weights 1:2:3: percent of the used cpus that the wrong job has"""
    weights = {"light": 1, "middle": 2, "heavy": 3}
    setup.start(3, **{name: Terms(weight=weight) for name, weight in weights.items()})
    jobs = [setup.framework(name, worker(seconds=4)) for name in weights]
    pace.sleep(10)
    used = mean_cpus_at_work(setup, pace.window, *jobs)
    due = [weight / sum(weights.values()) for weight in weights.values()]
    return 100 * sum(max(0, cpus / sum(used) - share) for cpus, share in zip(used, due, strict=True))


def short_tasks(setup: Alone, pace: Pace) -> float:
    """One-second tasks finished a minute on 4 cpus"""
    setup.start(["cpus:4;mem:8192"])
    job = setup.framework("stream", worker(seconds=1, refuse=0))
    time.sleep(pace.window)
    return job.count("TASK_FINISHED") * 60 / pace.window


@dataclass(frozen=True)
class Workload:
    play: Callable[[Alone, Pace], float]
    more_is_better: bool = False
    # A difference this small is a tie, however small the figures are.
    slack: float = 0
    # It starts so many processes that the setups must not run side by side.
    is_heavy: bool = False

    def measure(self, setup: type[Alone], pace: Pace) -> float:
        with temporary_lab() as lab:
            return self.play(setup(lab), pace)

    def judge(self, tuned: float, gate: float) -> str:
        if math.isclose(tuned, gate, rel_tol=TIE, abs_tol=self.slack):
            return "tuned Mesos does as well"
        return "the gate" if (gate > tuned) == self.more_is_better else "tuned Mesos"


WORKLOADS = {
    workload.play.__name__: workload
    for workload in (
        Workload(hoarder, slack=1),
        Workload(capped_hoarder, slack=1),
        Workload(crowd, slack=1),
        Workload(repeat_hoarder, more_is_better=True),
        Workload(shares, slack=2, is_heavy=True),
        Workload(short_tasks, more_is_better=True, is_heavy=True),
        Workload(idle_revives),
    )
}


def run(options: Options) -> None:
    pace = Pace(0.025 if options.quick else 1)
    report.table(
        "On a real Mesos:", "Workload", "Mesos alone", "Mesos tuned", "With the gate", "Gate / tuned", "Better"
    )
    for workload in map(WORKLOADS.get, options.workloads):
        with ThreadPoolExecutor(1 if workload.is_heavy and not options.quick else 3) as pool:
            runs = [pool.submit(workload.measure, setup, pace) for setup in (Alone, Tuned, Gated)]
        figures = [finished.result() for finished in runs]
        _, tuned, gate = figures
        report.row(
            workload.play.__doc__,
            *(f"{figure:.1f}" if figure < math.inf else f"not in {pace.longest_wait:g}" for figure in figures),
            f"{gate / tuned:.2f}×" if tuned >= 0.05 and max(tuned, gate) < math.inf else "",
            workload.judge(tuned, gate),
        )
