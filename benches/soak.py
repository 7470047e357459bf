"""The gate's memory and open files while frameworks and tasks come and go on a real Mesos."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import Framework, Lab, rule, temporary_lab, wait, worker

ROUNDS, FRAMEWORKS = 8, 250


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


def resident_mib(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


with temporary_lab() as lab, ThreadPoolExecutor(6) as pool:
    lab.cluster(2, "--max_completed_frameworks=10")
    lab.gate(rule("visitor", 'group = "adhoc/{user}"\nlimits = { cpus = 2 }'))
    [master], finished = lab.masters.values(), 0
    print("| Frameworks | Tasks finished | Gate, MiB | Gate / master | Gate's open files |\n|---|---|---|---|---|")
    for done in range(FRAMEWORKS, ROUNDS * FRAMEWORKS + 1, FRAMEWORKS):
        finished += sum(pool.map(lambda number: visit(lab, number), range(done - FRAMEWORKS, done)))
        time.sleep(1)
        gate, files = resident_mib(lab.process.pid), len(list(Path(f"/proc/{lab.process.pid}/fd").iterdir()))
        print(f"| {done} | {finished} | {gate:.1f} | {gate / resident_mib(master.pid):.2f} | {files} |", flush=True)
