"""Hundreds of hollow agents on the real master, and frameworks that are cheap enough to fill them."""

import random
import sys
from collections import deque
from pathlib import Path

from .basics import TERMINAL, free_address, now, scalars, wait
from .cluster import Lab
from .frameworks import Framework, ignore

CPUS = 16


def hollow_cluster(lab: Lab, agents: int | list[tuple[int, float, float]], *flags: str) -> None:
    """So many agents of the usual shape, or for each kind their number, cpus and memory."""
    kinds = [(agents, CPUS, CPUS * 4096)] if isinstance(agents, int) else agents
    count = sum(kind[0] for kind in kinds)
    lab.cluster([], "--logging_level=ERROR", *flags)
    command = [sys.executable, "-m", "lab.hollow", lab.leader(), free_address()]
    command += [":".join(map(str, kind)) for kind in kinds]
    lab.spawn("hollow", *command, PYTHONPATH=str(Path(__file__).resolve().parents[1]))
    assert wait(lambda: lab.get("/metrics/snapshot")["master/slaves_active"] == count, 120), lab.log("hollow")


class Job(Framework):
    """Keeps up to `wanted` tasks running, each for a half to one and a half times `seconds`."""

    # A new connection for each call would be most of the master's work.
    keeps_alive = True
    # There are too many.
    unrecorded = ("OFFERS", "UPDATE")
    # For how many seconds it refuses what a launch leaves of an offer.
    refuse = 5

    def __init__(
        self,
        lab: Lab,
        name: str,
        cpus: float,
        seconds: float,
        wanted: float = float("inf"),
        mem: float = 1024,
        **info: object,
    ) -> None:
        self.cpus = cpus
        self.mem = mem
        self.seconds = seconds
        self.wanted = wanted
        self.running: set[str] = set()
        self.lost = 0
        # For each replaced task, when its successor was launched and how long after its end.
        self.waits: list[tuple[float, float]] = []
        self.ends: deque[float] = deque()
        self.chance = random.Random(name)
        super().__init__(lab, name, ignore, **info)

    def _on_offers(self, offers: list[dict]) -> None:
        unused = []
        for offer in offers:
            if tasks := self._plan(offer):
                self.accept(offer, {"type": "LAUNCH", "launch": {"task_infos": tasks}}, refuse=self.refuse)
            else:
                unused.append(offer["id"])
        if unused:
            self.call("DECLINE", {"offer_ids": unused})

    def _on_status(self, status: dict) -> None:
        task = status["task_id"]["value"]
        if status["state"] in TERMINAL and task in self.running:
            self.running.remove(task)
            self.ends.append(now())
            if status["state"] != "TASK_FINISHED":
                self.lost += 1

    def _plan(self, offer: dict) -> list[dict]:
        """The tasks to launch on this offer, which count as running from now on."""
        free = scalars(offer["resources"])
        fits = int(min(free["cpus"] / self.cpus + 1e-9, free["mem"] / self.mem, self.wanted - len(self.running)))
        lengths = (round(self.seconds * self.chance.uniform(0.5, 1.5), 2) for _ in range(fits))
        tasks = [self.task(offer, self.cpus, self.mem, length) for length in lengths]
        self.running |= {task["name"] for task in tasks}
        for _ in range(min(fits, len(self.ends))):
            ended = self.ends.popleft()
            self.waits.append((now(), now() - ended))
        return tasks


def misplaced(got: list[float], due: list[float]) -> float:
    """The part of what is used that is with the wrong job."""
    return sum(abs(part / sum(got) - weight / sum(due)) for part, weight in zip(got, due, strict=True)) / 2
