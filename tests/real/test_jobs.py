"""Which job goes first, and how a job ends."""

import signal
import subprocess
import time

from lab import Framework, now, rule, wait, worker
from lab.drivers import running

TEAM = '[defaults]\ngroup = "team"\n'


def last_words(framework):
    return "".join(event["error"]["message"] for event in framework.events if event["type"] == "ERROR")


def test_a_priority_moves_a_job_up_the_line_and_outlives_a_crash(lab):
    lab.cluster(1)
    lab.gate(TEAM + "[groups.team]\nlimits = { frameworks = 1 }\n")
    first, chore, release = (Framework(lab, name, worker(tasks=2)) for name in ("first", "chore", "release"))
    assert wait(lambda: lab.using(first) == 2)
    assert lab.cli("priority", "release", "10").returncode == 0
    lab.stop_gate(signal.SIGKILL)
    lab.start_gate()
    assert wait(lambda: all(job.subscriptions == 2 for job in (first, chore, release)))
    assert wait(lambda: 'In line it comes after "release"' in lab.cli("explain", "chore").stdout)

    assert lab.cli("kill", "first", "--yes").returncode == 0
    assert wait(lambda: lab.using(release) == 2)
    assert lab.using(first, chore) == 0


def test_kill_asks_first_and_tells_both_kinds_of_scheduler_why(lab):
    lab.cluster(1)
    lab.gate("")
    gated = Framework(lab, "gated", worker(tasks=1))
    rogue = Framework(lab, "rogue", worker(tasks=1), url=lab.leader())
    driver = running(lab)
    assert wait(lambda: lab.using(gated, rogue) == 2 and len(lab.ask("frameworks")) == 3)
    unanswered = lab.spawn("kill", lab.program, "kill", "gated", "--admin", lab.admin, stdin=subprocess.DEVNULL)
    assert unanswered.wait(20) == 1 and "nothing was ended" in lab.log("kill")
    assert lab.at_master(gated)

    for job in (gated, rogue, driver):
        assert lab.cli("kill", job.id, "--yes").returncode == 0
        assert not lab.at_master(job)
    assert wait(lambda: "an operator has killed it" in last_words(gated))
    assert "an operator has killed it" in str(driver.sees("error"))
    assert len(lab.ask("log", "--reason", "killed")) == 3


def test_check_names_whom_a_file_would_end_and_the_time_counts_across_a_crash(lab):
    lab.cluster(1)
    lab.gate(rule("etl", 'max_run_time = "10s"'))
    etl = Framework(lab, "etl", worker(tasks=1))
    other = Framework(lab, "other", worker(tasks=1))
    assert wait(lambda: lab.using(etl) == 1)
    launched = now()
    assert wait(lambda: lab.using(other) == 1)
    time.sleep(3)
    stricter = lab.dir / "stricter.toml"
    stricter.write_text((lab.dir / "offergate.toml").read_text() + rule("other", 'max_run_time = "1s"'))
    assert lab.cli("check", stricter).stdout.count("it would be ENDED") == 1

    lab.stop_gate(signal.SIGKILL)
    lab.start_gate()
    assert wait(lambda: "its max_run_time of 10s" in last_words(etl))
    assert now() - launched > 9 and lab.using(other) == 1
    assert wait(lambda: "max_run_time" in lab.cli("explain", "etl").stdout)
