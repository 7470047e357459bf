"""Reports on a year of 500 groups and a million finished frameworks, against one plain pass of SQLite over them."""

import random
import signal
import sqlite3
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from lab import Framework, idle, now, temporary_lab, wait
from rig import report
from rig.options import Options

USERS_IN_A_GROUP = 4
DAY = 86_400
YEAR = 365 * DAY
RUN_TIME = 3600
# For how long the gate keeps each span of bucket.
KEPT = {10: 900, 300: 26 * 3600, 3600: 35 * DAY, DAY: YEAR, 30 * DAY: YEAR + 30 * DAY}


def run(options: Options) -> None:
    groups = 5 if options.quick else 500
    frameworks = 1000 if options.quick else 1_000_000
    with temporary_lab() as lab:
        lab.cluster(1)
        lab.gate()
        lab.ask("usage")
        lab.stop_gate(signal.SIGTERM)
        file = lab.dir / "state" / "usage.sqlite"
        _fill(file, groups, frameworks)
        with closing(sqlite3.connect(file)) as peer:
            scan = _best_of_three(lambda: peer.execute("SELECT sum(length(figures)) FROM buckets").fetchall())
        lab.start_gate()
        caller = Framework(lab, "caller", idle())
        wait(lambda: caller.offers)
        report.table(
            f"{frameworks:,} frameworks of {groups * USERS_IN_A_GROUP:,} owners "
            f"take {report.megabytes(file.stat().st_size)} MB. "
            f"One pass of SQLite over all buckets takes {scan:.2f} s.",
            *("Command", "Seconds", "Against the pass", "Slowest call meanwhile, ms"),
        )
        asked = [f"usage --by {by} --since 365d" for by in ("group", "user", "principal", "role", "framework")]
        for words in [*asked, "usage --since 20d", "frameworks --all", "explain job-77", "explain x-0000077"]:
            calls: list[float] = []
            done = threading.Event()
            calling = threading.Thread(target=_call_until, args=(caller, done, calls))
            calling.start()
            seconds = _best_of_three(lambda words=words: lab.ask(*words.split()))
            done.set()
            calling.join()
            verdict = f"{seconds:.2f} (≤ 1: {report.verdict(seconds <= 1)})"
            report.row(f"`{words}`", verdict, f"{seconds / scan:.2f}×", f"{max(calls) * 1000:.0f}")


def _best_of_three(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = now()
        work()
        times.append(now() - start)
    return min(times)


def _call_until(caller: Framework, done: threading.Event, calls: list[float]) -> None:
    while not calls or not done.wait(0.01):
        start = now()
        assert caller.call("RECONCILE", {"tasks": []}) == 202
        calls.append(now() - start)


def _fill(file: Path, groups: int, frameworks: int) -> None:
    """What the gate keeps if every owner is busy all the time, and each framework runs for an hour."""
    owners = groups * USERS_IN_A_GROUP
    end = int(time.time())
    chance = random.Random(1)

    def figures() -> bytes:
        return struct.pack("<9d", *(chance.uniform(1, 1e4) for _ in range(9)))

    def started(number: int) -> int:
        return end - YEAR + number * (YEAR - RUN_TIME) // frameworks

    def starts(span: int, since: int, until: int) -> range:
        return range(max(since, end - KEPT[span]) // span * span, min(until, end // span * span), span)

    def buckets() -> Iterator[tuple]:
        for span in KEPT:
            for start in starts(span, end - YEAR, end):
                yield from ((0, span, start, owner, figures()) for owner in range(owners))
            for number in range(frameworks):
                during = starts(span, started(number), started(number) + RUN_TIME)
                yield from ((1, span, start, 3 * number, figures()) for start in during)

    names = ((n, f"unit{n % 20}/team{n % groups}", f"user{n}", f"key{n % groups}", "*", 0, end) for n in range(owners))
    records = (
        (n, f"{'0' * 35}x-{n:07}", f"job-{n}", n % owners, started(n), started(n) + RUN_TIME, "left", figures())
        for n in range(frameworks)
    )
    with closing(sqlite3.connect(file)) as database, database:
        database.executemany("INSERT INTO owners VALUES (?, ?, ?, ?, ?, ?, ?)", names)
        database.executemany("INSERT INTO frameworks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", records)
        database.executemany("INSERT INTO buckets VALUES (?, ?, ?, ?, ?)", buckets())
        database.execute("UPDATE extent SET since = ?", [end - YEAR])
