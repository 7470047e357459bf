"""How fast a forecast is, and how well it foretells a change of policy on a production trace."""

import csv
import gzip
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from lab import Job, Lab, hollow_cluster, now, rule, scalars, temporary_lab, wait
from rig import report
from rig.options import Options

DAY = 86_400
START = 1_800_000_000
MAGIC = b"offergate recording 1\n"
BY_NAME = rule("*", 'group = "{name}"')

TRACE_DAY = 7
TRACE_AGENTS = 25
MINUTES_IN_A_DAY = 1440


def run(options: Options) -> None:
    _speed(200 if options.quick else 1)
    day_seconds = 2 if options.quick else 72
    if options.trace:
        _accuracy(_read_trace(options.trace), day_seconds)
    elif options.quick:
        _accuracy(_made_up_trace(), day_seconds)
    else:
        print("\nThe accuracy on a trace is measured only with `--trace FILE`.")


def _speed(fraction: int) -> None:
    agents = 1000 // fraction
    frameworks = 200 // fraction
    tasks = 500_000 // fraction
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder) / "day"
        proposal = Path(folder) / "next.toml"
        header = {"since": START, "until": START + DAY, "files": [["offergate.toml", BY_NAME]]}
        lines = "\n".join(map(json.dumps, [header, *_day(agents, frameworks, tasks)]))
        recording.write_bytes(MAGIC + gzip.compress(lines.encode(), 1))
        del lines
        start = now()
        for line in gzip.decompress(recording.read_bytes().removeprefix(MAGIC)).splitlines():
            json.loads(line)
        reading = now() - start
        report.table(
            f"A day of {agents:,} agents, {frameworks} frameworks and {tasks:,} tasks takes "
            f"{report.megabytes(recording.stat().st_size)} MB. Python reads it in {reading:.1f} s.",
            *("Proposed", "Seconds on one core", "Against reading", "Most memory, MB", "Replay's error"),
        )
        teams = [f"[groups.team{number}]\n" for number in range(0, frameworks, 4)]
        for change in ("weight = 3", "limits = { cpus = 48 }"):
            proposal.write_text(BY_NAME + "".join(f"{team}{change}\n" for team in teams))
            seconds, memory, forecast = _forecast(proposal, recording)
            report.row(
                f"`{change}` for every fourth group",
                f"{seconds:.1f} (≤ 60: {report.verdict(seconds <= 60)})",
                f"{seconds / reading:.1f}×",
                f"{report.megabytes(memory)} (≤ 1,000: {report.verdict(memory <= 1e9)})",
                f"{forecast['replay_error']:.2%}",
            )


def _forecast(proposal: Path, recording: Path) -> tuple[float, int, dict]:
    """Its seconds, its largest size in bytes, and its answer."""
    words = [os.environ["OFFERGATE"], "whatif", str(proposal), "--from", str(recording), "--json"]
    with tempfile.TemporaryFile() as answer:
        start = now()
        memory = 0
        process = subprocess.Popen(["taskset", "-c", str(min(os.sched_getaffinity(0))), *words], stdout=answer)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            # A process that has just ended has no such line.
            for line in status:
                if line.startswith("VmHWM"):
                    memory = max(memory, int(line.split()[1]) * 1024)
            time.sleep(0.05)
        assert process.returncode == 0
        answer.seek(0)
        return now() - start, memory, json.load(answer)


def _day(agents: int, frameworks: int, tasks: int) -> Iterator[dict]:
    """Batches of ten tasks of 1, 2 or 4 cpus arrive at random, and keep about 85% of the cluster busy."""
    chance = random.Random(1)
    keys = iter(range(frameworks, 1 << 60))

    def span(subject: dict, since: float = 0, until: float = DAY, key: int | None = None) -> dict:
        times = {"since": round(START + since, 3), "until": round(START + min(until, DAY), 3)}
        ending = "ended" if until < DAY else "cut"
        return {"key": next(keys) if key is None else key, **times, "ending": ending, "subject": subject}

    yield span({"policy": "unchanged"})
    for number in range(agents):
        yield span({"agent": {"id": f"S{number}", "hostname": f"h{number}", "resources": {"cpus": 16, "mem": 65536}}})
    usual_length = 0.85 * agents * 16 * DAY / (tasks * 7 / 3)
    for number in range(frameworks):
        yield span({"framework": {"id": f"F{number}", "name": f"team{number}", "user": "root"}}, key=number)
        for arrival in sorted(chance.uniform(0, DAY - 2) for _ in range(tasks // frameworks // 10)):
            launch = arrival + chance.random()
            cpus = chance.choice([1, 2, 4])
            yield span({"demand": number}, arrival, launch)
            task = {"task": {"framework": number, "resources": {"cpus": cpus, "mem": 2048 * cpus}}}
            yield from (span(task, launch, launch + usual_length * chance.uniform(0.2, 1.8)) for _ in range(10))


class Queue(Job):
    """Launches what is submitted, in order and as far as it fits, and revives at most once a second."""

    refuse = 0

    def __init__(self, lab: Lab, name: str) -> None:
        self.queue: list[tuple[int, float]] = []
        # The time, cpus and seconds of each launch.
        self.launches: list[tuple[float, int, float]] = []
        self.revived = 0.0
        super().__init__(lab, name, cpus=1, seconds=0)

    def submit(self, cpus: int, seconds: float) -> None:
        self.queue.append((cpus, seconds))
        if now() - self.revived >= 1:
            self.revived = now()
            self.call("REVIVE")

    def mean_cpus(self, since: float, until: float) -> float:
        overlaps = ((min(start + length, until) - max(start, since)) * cpus for start, cpus, length in self.launches)
        return sum(max(overlap, 0) for overlap in overlaps) / (until - since)

    def _plan(self, offer: dict) -> list[dict]:
        free = scalars(offer["resources"])
        tasks = []
        for cpus, seconds in list(self.queue):
            if cpus <= free["cpus"] and cpus * 1024 <= free["mem"]:
                free["cpus"] -= cpus
                free["mem"] -= cpus * 1024
                tasks.append(self.task(offer, cpus, cpus * 1024, round(seconds, 2)))
                self.queue.remove((cpus, seconds))
                self.launches.append((now(), cpus, seconds))
        return tasks


def _read_trace(trace: Path) -> list[dict]:
    with trace.open() as file:
        return [job for job in csv.DictReader(file) if int(job["submit_time"]) // MINUTES_IN_A_DAY == TRACE_DAY]


def _made_up_trace() -> list[dict]:
    minutes = range(0, MINUTES_IN_A_DAY, 20)
    return [
        {"submit_time": minute, "duration": 360, "num_gpu": 4, "user": f"made-up{minute % 3}"} for minute in minutes
    ]


def _accuracy(jobs: list[dict], day_seconds: float) -> None:
    users = sorted({job["user"] for job in jobs})
    settings = ["limits = { cpus = 12 }", "limits = { cpus = 20 }", "weight = 4", "guarantees = { cpus = 60 }"]
    change = "".join(f'[groups."{user}"]\n{setting}\n' for user, setting in zip(users, settings * 2, strict=False))
    with temporary_lab() as lab:
        before, played = _play(lab, jobs, BY_NAME, day_seconds)
        proposal = lab.dir / "next.toml"
        proposal.write_text(BY_NAME + change)
        forecast = lab.ask("whatif", proposal, "--since", f"{played:.0f}s")
    with temporary_lab() as lab:
        after, _ = _play(lab, jobs, BY_NAME + change, day_seconds)
    told = {group["name"]: group["proposed"]["mean"]["cpus"] for group in forecast["groups"]}
    cluster = forecast["cluster"]["cpus"]
    error = max(abs(told[user] - after[user]) for user in users) / cluster
    report.table(
        f"{len(jobs):,} jobs on {cluster:.0f} cpus. The largest error is {error:.1%} of the cluster "
        f"(≤ 5%: {report.verdict(error <= 0.05)}), and that of the replay is {forecast['replay_error']:.1%}.",
        *("Group", "Change", "Mean cpus before", "Forecast", "After the change"),
    )
    for user, setting in zip(users, settings * 2 + [""] * len(users), strict=False):
        report.row(user, setting, *(f"{cpus[user]:.1f}" for cpus in (before, told, after)))


def _play(lab: Lab, jobs: list[dict], policy: str, day_seconds: float) -> tuple[dict[str, float], float]:
    """Each user's mean cpus, and the seconds taken. A job has a cpu for each GPU, up to 8, for at most six hours."""
    hollow_cluster(lab, TRACE_AGENTS)
    lab.gate(policy)
    queues = {user: Queue(lab, user) for user in sorted({job["user"] for job in jobs})}
    start = now()
    minute = day_seconds / MINUTES_IN_A_DAY
    for job in jobs:
        time.sleep(max(0.0, start + int(job["submit_time"]) % MINUTES_IN_A_DAY * minute - now()))
        seconds = min(int(job["duration"]), 360) * minute
        queues[job["user"]].submit(min(max(int(job["num_gpu"]), 1), 8), seconds)
    time.sleep(max(0.0, start + day_seconds - now()))
    # A forecast needs a task, and on a busy machine a short day can end before the first.
    assert wait(lambda: lab.peak(*queues.values())), "no task ran"
    means = {user: queue.mean_cpus(start, start + day_seconds) for user, queue in queues.items()}
    return means, now() - start
