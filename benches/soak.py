"""The gate's memory and open files while frameworks and tasks come and go on a real Mesos."""

import time
from concurrent.futures import ThreadPoolExecutor

from lab import Framework, Lab, rule, temporary_lab, wait, worker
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


def run(options: Options) -> None:
    rounds, frameworks = (2, 25) if options.quick else (8, 250)
    with temporary_lab() as lab, ThreadPoolExecutor(6) as pool:
        lab.cluster(2, "--max_completed_frameworks=10")
        lab.gate(rule("visitor", 'group = "adhoc/{user}"\nlimits = { cpus = 2 }'))
        [master], gate, finished = lab.masters.values(), lab.process, 0
        report.table(
            "Frameworks that each run one task and leave:",
            *("Frameworks", "Tasks finished", "Gate, MB", "Gate / master", "Gate's open files"),
        )
        for done in range(frameworks, rounds * frameworks + 1, frameworks):
            finished += sum(pool.map(lambda number: visit(lab, number), range(done - frameworks, done)))
            time.sleep(1)
            size = process.resident_bytes(gate.pid)
            of_master = f"{size / process.resident_bytes(master.pid):.2f}×"
            report.row(done, finished, report.megabytes(size), of_master, process.open_files(gate.pid))
