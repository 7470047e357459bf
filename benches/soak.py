"""The gate's memory and open files while frameworks and tasks come and go on a real Mesos."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from lab import Framework, Lab, idle, rule, temporary_lab, wait, worker
from rig import process, report
from rig.options import Options


def visit(lab: Lab, number: int) -> int:
    """Runs one task, and leaves in one of two ways."""
    launch = worker(tasks=1, seconds=0)
    f = Framework(
        lab, "visitor", lambda f, offer: f.decline(offer) if f.states else launch(f, offer), user=f"u{number}"
    )
    wait(lambda: f.count("TASK_FINISHED"))
    f.stopped = True
    if number % 2:
        f.call("TEARDOWN")
    f.disconnect()
    return f.count("TASK_FINISHED")


def pass_by(lab: Lab, number: int) -> int:
    """Leaves an entry in the decision log, and goes with no task."""
    f = Framework(lab, "visitor", idle(), user=f"u{number}")
    for _ in range(2):
        f.call("REVIVE")
    f.stopped = True
    if number % 2:
        f.call("TEARDOWN")
    f.disconnect()
    return 0


def run(options: Options) -> None:
    soak("Frameworks that each run one task and leave:", visit, *((2, 25) if options.quick else (8, 250)))


def run_turnover(options: Options) -> None:
    soak("Frameworks that subscribe and leave:", pass_by, *((2, 250) if options.quick else (8, 3000)))


def soak(title: str, visit: Callable[[Lab, int], int], rounds: int, frameworks: int) -> None:
    with temporary_lab() as lab, ThreadPoolExecutor(6) as pool:
        lab.cluster(2, "--max_completed_frameworks=10")
        lab.gate(rule("visitor", 'group = "adhoc/{user}"\nlimits = { cpus = 2 }'))
        [master], gate, finished = lab.masters.values(), lab.process, 0
        report.table(
            title,
            *("Frameworks", "Tasks finished", "Gate, MB", "Gate / master", "Gate's open files"),
        )
        for done in range(frameworks, rounds * frameworks + 1, frameworks):
            finished += sum(pool.map(lambda number: visit(lab, number), range(done - frameworks, done)))
            # Each keeps a socket open for as long as the lab knows it.
            lab.frameworks.clear()
            time.sleep(1)
            size = process.resident_bytes(gate.pid)
            of_master = f"{size / process.resident_bytes(master.pid):.2f}×"
            report.row(done, finished, report.megabytes(size), of_master, process.open_files(gate.pid))
