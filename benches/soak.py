"""The gate's memory and open files while frameworks and tasks come and go on a real Mesos."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from lab import Framework, Lab, hollow_cluster, idle, rule, temporary_lab, wait, worker
from rig import process, report
from rig.options import Options


def visit(lab: Lab, number: int) -> int:
    """Runs one task, and leaves."""
    launch = worker(tasks=1, seconds=0)

    def launch_once(f: Framework, offer: dict) -> None:
        if f.states:
            f.decline(offer)
        else:
            launch(f, offer)

    f = Framework(lab, "visitor", launch_once, user=f"u{number}")
    wait(lambda: f.count("TASK_FINISHED"))
    leave(f, number)
    return f.count("TASK_FINISHED")


def pass_by(lab: Lab, number: int) -> int:
    """Leaves an entry in the decision log, and goes with no task."""
    f = Framework(lab, "visitor", idle(), user=f"u{number}")
    for _ in range(2):
        f.call("REVIVE")
    leave(f, number)
    return 0


def leave(f: Framework, number: int) -> None:
    """Every other one says TEARDOWN first."""
    f.stopped = True
    if number % 2:
        f.call("TEARDOWN")
    f.disconnect()


def run(options: Options) -> None:
    soak("Frameworks that each run one task and leave:", visit, options, frameworks=2500)


def run_turnover(options: Options) -> None:
    soak("Frameworks that subscribe and leave:", pass_by, options, frameworks=3000)


def soak(title: str, visit: Callable[[Lab, int], int], options: Options, frameworks: int) -> None:
    """A row follows each round of this many frameworks."""
    rounds = 8
    if options.quick:
        rounds = 1
        frameworks = 4
    with temporary_lab() as lab, ThreadPoolExecutor(30) as pool:
        hollow_cluster(lab, 40, "--max_completed_frameworks=10")
        lab.gate(rule("visitor", 'group = "adhoc/{user}"\nlimits = { cpus = 2 }'))
        [master] = lab.masters.values()
        gate = lab.process
        finished = 0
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
