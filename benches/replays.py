"""How far the replay of a short stretch is from what was recorded, on a real master with hollow agents."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lab import Job, hollow_cluster, temporary_lab, wait
from rig import report
from rig.options import Options
from whatif import BY_NAME

# The number of agents of 16 cpus, and the cpus of each job's task.
CLUSTERS = [(4, [1, 2, 6]), (4, [2, 6, 6]), (8, [1, 2, 4]), (20, [1, 4, 6]), (40, [2, 4, 8])]
TASK_SECONDS = 12
STRETCHES = [30, 60, 90]
REPEATS = 2
MOST_ERROR = 0.05


def errors_on(cluster: tuple[int, list[int]], scale: float) -> list[float]:
    """Each is a part of the cluster."""
    agents, sizes = cluster
    with temporary_lab() as lab:
        hollow_cluster(lab, agents)
        lab.gate(BY_NAME, 'mode = "observe"')
        jobs = [Job(lab, f"job{number}", cpus, TASK_SECONDS) for number, cpus in enumerate(sizes)]
        assert wait(lambda: lab.peak(*jobs)), "no task ran"
        time.sleep(2 * TASK_SECONDS * scale)
        errors = []
        for _ in range(REPEATS):
            time.sleep(max(STRETCHES) * scale)
            for seconds in STRETCHES:
                forecast = lab.ask("whatif", lab.dir / "offergate.toml", "--since", f"{seconds}s")
                errors.append(forecast["replay_error"])
        return errors


def run(options: Options) -> None:
    clusters = CLUSTERS[:1] if options.quick else CLUSTERS
    with ThreadPoolExecutor(len(clusters)) as pool:
        errors = list(pool.map(partial(errors_on, scale=0.03 if options.quick else 1), clusters))
    report.table(
        f"Three greedy jobs are observed, and the last {min(STRETCHES)} to {max(STRETCHES)} s are replayed.",
        *("Cpus", "Cpus of the tasks", f"Within {MOST_ERROR:.0%}", "Worst error"),
    )
    for (agents, sizes), own in zip(clusters, errors, strict=True):
        close = sum(error <= MOST_ERROR for error in own)
        report.row(16 * agents, ", ".join(map(str, sizes)), f"{close} of {len(own)}", f"{max(own):.1%}")
