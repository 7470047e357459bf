"""A Toil workflow that squares six numbers, and prints their sum."""

import os
import sys
import time

from toil.batchSystems.mesos import batchSystem
from toil.common import Toil
from toil.job import Job
from toil.realtimeLogger import RealtimeLogger

SMALL = {"cores": 1, "memory": "128M", "disk": "16M"}


def square(number):
    time.sleep(1)
    return number * number


def total(squares):
    return sum(squares)


def spread(job):
    squares = [job.addChildFn(square, number, **SMALL).rv() for number in range(1, 7)]
    return job.addFollowOnFn(total, squares, **SMALL).rv()


def stay_on_loopback():
    """Toil would listen on all addresses for logs, and after a failure dial port 5051 of its agents."""
    start_leader = RealtimeLogger._startLeader
    RealtimeLogger._startLeader = lambda system, level: start_leader(system, level="")
    batchSystem.get_public_ip = lambda: "127.0.0.1"
    batchSystem.MesosBatchSystem._handleFailedExecutor = lambda *_: None


if __name__ == "__main__":
    stay_on_loopback()
    flags = ["--batchSystem", "mesos", "--mesosEndpoint", sys.argv[1], "--workDir", os.getcwd(), "--retryCount", "0"]
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args(["file:jobs", *flags])) as toil:
        print("RESULT", toil.start(Job.wrapJobFn(spread, **SMALL)), flush=True)
