"""Scripted v1 HTTP frameworks."""

from __future__ import annotations

import http.client
import itertools
import socket
import threading
import time
from collections.abc import Callable

from .basics import TERMINAL, records, request, resources, scalars, wait
from .cluster import Lab
from .schema import Codec


class Framework:
    """`on_offer` decides what happens to each offer."""

    def __init__(
        self,
        lab: Lab,
        name: str,
        on_offer: Callable[[Framework, dict], None],
        headers: dict | None = None,
        path: str = "/api/v1/scheduler",
        url: str | None = None,
        calls: Codec | None = None,
        stream: Codec | None = None,
        **info: object,
    ) -> None:
        self.lab, self.on_offer, self.path, self.url = lab, on_offer, path, url or lab.url
        self.calls, self.stream = calls or Codec(), stream or Codec()
        self.headers = {"Content-Type": self.calls.media_type, "Accept": self.stream.media_type} | (headers or {})
        self.info = {"user": "root", "name": name, **info}
        self.id: str | None = info.get("id", {}).get("value")
        self.stream_id = ""
        self.events: list[dict] = []
        self.offers: list[dict] = []
        self.states: dict[str, dict] = {}
        self.failed_calls: list[int] = []
        self.subscriptions = 0
        self.stopped = False
        self.numbers = itertools.count()
        self.connection: http.client.HTTPConnection | None = None
        lab.frameworks.append(self)
        threading.Thread(target=self._run, daemon=True).start()
        assert wait(lambda: self.subscriptions), f"{name} could not subscribe"

    def _run(self) -> None:
        while not self.stopped:
            known = {"framework_id": {"value": self.id}} if self.id else {}
            info = self.info | ({"id": {"value": self.id}} if self.id else {})
            call = {"type": "SUBSCRIBE", "subscribe": {"framework_info": info}, **known}
            try:
                self.connection = http.client.HTTPConnection(self.url)
                self.connection.request("POST", self.path, self.calls.encode(call), self.headers)
                stream = self.connection.getresponse()
                if stream.status == 200:
                    self.stream_id = stream.getheader("Mesos-Stream-Id")
                    for event in records(stream, self.stream.decode):
                        self._handle(event)
            except (OSError, http.client.HTTPException):
                pass
            time.sleep(0.2)

    def _handle(self, event: dict) -> None:
        self.events.append(event)
        if event["type"] == "SUBSCRIBED":
            self.subscriptions += 1
            self.id = event["subscribed"]["framework_id"]["value"]
        elif event["type"] == "ERROR":
            self.stopped = True
        elif event["type"] == "OFFERS":
            for offer in event["offers"]["offers"]:
                self.offers.append(offer)
                self.on_offer(self, offer)
        elif event["type"] == "UPDATE":
            status = event["update"]["status"]
            self.states[status["task_id"]["value"]] = status
            if "uuid" in status:
                self.call("ACKNOWLEDGE", {k: status[k] for k in ("agent_id", "task_id", "uuid")})

    def post(self, body: bytes, **headers: str) -> int:
        try:
            headers = self.headers | {"Mesos-Stream-Id": self.stream_id} | headers
            return request(self.url, "POST", self.path, body, headers)[0]
        except (OSError, http.client.HTTPException):
            return 0

    def call(self, kind: str, payload: dict | None = None) -> int:
        body = {"type": kind, "framework_id": {"value": self.id}}
        status = self.post(self.calls.encode(body | ({kind.lower(): payload} if payload is not None else {})))
        if status not in (0, 200, 202):
            self.failed_calls.append(status)
        return status

    def task(self, offer: dict, cpus: float, mem: float, seconds: float = 600, **more: object) -> dict:
        task_id = str(next(self.numbers))
        return {
            "name": task_id,
            "task_id": {"value": task_id},
            "agent_id": offer["agent_id"],
            "resources": resources(cpus=cpus, mem=mem),
            **({} if "executor" in more else {"command": {"value": f"sleep {seconds}"}}),
            **more,
        }

    def launch(self, offer: dict, tasks: list[dict], refuse: float = 5) -> int:
        for task in tasks:
            self.states.setdefault(task["task_id"]["value"], {"state": "TASK_STAGING"})
        return self.accept(offer, {"type": "LAUNCH", "launch": {"task_infos": tasks}}, refuse=refuse)

    def accept(self, offer: dict, *operations: dict, refuse: float = 0) -> int:
        filters = {"refuse_seconds": refuse}
        return self.call("ACCEPT", {"offer_ids": [offer["id"]], "operations": operations, "filters": filters})

    def next_offer(self, is_wanted: Callable[[dict], object] = bool) -> dict:
        """Declines offers until one is wanted, and leaves that one unanswered."""
        found: list[dict] = []
        self.on_offer = (
            lambda _, offer: found.append(offer) if is_wanted(offer) and not found else self.decline(offer, 0)
        )
        self.call("REVIVE")
        assert wait(lambda: found), "no such offer came"
        return found[0]

    def decline(self, offer: dict, refuse: float = 5) -> int:
        return self.call("DECLINE", {"offer_ids": [offer["id"]], "filters": {"refuse_seconds": refuse}})

    def count(self, *states: str) -> int:
        return sum(s["state"] in states for s in list(self.states.values()))

    def live(self) -> int:
        return len(self.states) - self.count(*TERMINAL)

    def refused(self) -> int:
        return self.count("TASK_LOST", "TASK_DROPPED", "TASK_ERROR")

    def rescinded(self) -> list[str]:
        return [e["rescind"]["offer_id"]["value"] for e in list(self.events) if e["type"] == "RESCIND"]

    def disconnect(self) -> None:
        self.stopped = True
        try:
            self.connection.sock.shutdown(socket.SHUT_RDWR)
        except (OSError, AttributeError):
            pass


def ignore(framework: Framework, offer: dict) -> None:
    """Sits on the offer."""


def idle(refuse: float = 5) -> Callable[[Framework, dict], None]:
    return lambda framework, offer: framework.decline(offer, refuse)


def worker(
    cpus: float = 1,
    mem: float = 256,
    tasks: float = float("inf"),
    seconds: float = 600,
    otherwise: Callable[[Framework, dict], object] = Framework.decline,
    host: str | None = None,
    refuse: float = 5,
) -> Callable[[Framework, dict], None]:
    """Keeps up to `tasks` tasks running, as many from each offer as fit."""

    def on_offer(framework: Framework, offer: dict) -> None:
        free = scalars(offer["resources"])
        fits = int(min(free["cpus"] / cpus + 1e-9, free["mem"] / mem + 1e-9, tasks - framework.live()))
        if fits < 1 or host not in (None, offer["hostname"]):
            return otherwise(framework, offer)
        framework.launch(offer, [framework.task(offer, cpus, mem, seconds) for _ in range(fits)], refuse)

    return on_offer
