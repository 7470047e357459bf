"""Hundreds of hollow agents on the real master, and frameworks that are cheap enough to fill them."""

import http.client
import random
import sys
import threading
from collections import deque
from pathlib import Path

from .basics import TERMINAL, free_address, now, scalars, wait
from .cluster import Lab
from .frameworks import Framework

HOLLOW = Path(__file__).resolve().parents[2] / "mesos" / "hollow.py"
CPUS = 16


def hollow_cluster(lab: Lab, agents: int, *flags: str) -> None:
    lab.cluster([], "--logging_level=ERROR", *flags)
    lab.spawn("hollow", sys.executable, HOLLOW, lab.leader(), free_address(), agents, CPUS)
    assert wait(lambda: lab.get("/metrics/snapshot")["master/slaves_active"] == agents, 120), lab.log("hollow")


class Job(Framework):
    """Keeps up to `wanted` tasks running, each for a half to one and a half times `seconds`."""

    def __init__(
        self, lab: Lab, name: str, cpus: float, seconds: float, wanted: float = float("inf"), **info: object
    ) -> None:
        self.cpus, self.seconds, self.wanted = cpus, seconds, wanted
        self.running: set[str] = set()
        self.lost = 0
        # For each replaced task, when its successor was launched and how long after its end.
        self.waits: list[tuple[float, float]] = []
        self.ends: deque[float] = deque()
        self.chance, self.lock = random.Random(name), threading.Lock()
        self.line: http.client.HTTPConnection | None = None
        super().__init__(lab, name, Job._use, **info)

    def post(self, body: bytes, **headers: str) -> int:
        """On one connection, since a new one for each call would be most of the master's work."""
        with self.lock:
            try:
                self.line = self.line or http.client.HTTPConnection(self.url, timeout=60)
                self.line.request("POST", self.path, body, self.headers | {"Mesos-Stream-Id": self.stream_id} | headers)
                reply = self.line.getresponse()
                reply.read()
                return reply.status
            except (OSError, http.client.HTTPException):
                self.line = None
                return 0

    def _handle(self, event: dict) -> None:
        if event["type"] == "SUBSCRIBED":
            with self.lock:
                # It may lead to a gate that has gone.
                self.line = None
        if event["type"] == "OFFERS":
            if unused := [offer["id"] for offer in event["offers"]["offers"] if not self._use(offer)]:
                self.call("DECLINE", {"offer_ids": unused})
        elif event["type"] == "UPDATE":
            status = event["update"]["status"]
            if status["state"] in TERMINAL and status["task_id"]["value"] in self.running:
                self.running.remove(status["task_id"]["value"])
                self.ends.append(now())
                self.lost += status["state"] != "TASK_FINISHED"
            if "uuid" in status:
                self.call("ACKNOWLEDGE", {key: status[key] for key in ("agent_id", "task_id", "uuid")})
        else:
            super()._handle(event)

    def _use(self, offer: dict) -> bool:
        free = scalars(offer["resources"])
        fits = int(min(free["cpus"] / self.cpus + 1e-9, free["mem"] / 1024, self.wanted - len(self.running)))
        if fits < 1:
            return False
        lengths = (round(self.seconds * self.chance.uniform(0.5, 1.5), 2) for _ in range(fits))
        tasks = [self.task(offer, self.cpus, 1024, length) for length in lengths]
        self.running |= {task["name"] for task in tasks}
        self.waits += [(now(), now() - self.ends.popleft()) for _ in range(min(fits, len(self.ends)))]
        self.accept(offer, {"type": "LAUNCH", "launch": {"task_infos": tasks}}, refuse=5)
        return True


def misplaced(got: list[float], due: list[float]) -> float:
    """The part of what is used that is with the wrong job."""
    return sum(abs(part / sum(got) - weight / sum(due)) for part, weight in zip(got, due, strict=True)) / 2
