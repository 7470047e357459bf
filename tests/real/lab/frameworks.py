"""The v1 HTTP scheduler client that tests script, and what it can do with an offer."""

from __future__ import annotations

import http.client
import itertools
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .basics import TERMINAL, records, request, resources, scalars, wait
from .cluster import Lab
from .encodings import CALL, EVENT, Encoding, Json


class Framework:
    """`on_offer` decides what happens to each offer."""

    # Whether calls share one connection. Otherwise each has its own, so that they can overlap.
    keeps_alive = False
    # The types of event that `events` leaves out.
    unrecorded: tuple[str, ...] = ()

    def __init__(
        self,
        lab: Lab,
        name: str,
        on_offer: Callable[[Framework, dict], None],
        headers: dict | None = None,
        path: str = "/api/v1/scheduler",
        url: str | None = None,
        calls: Encoding | None = None,
        stream: Encoding | None = None,
        **info: object,
    ) -> None:
        self.lab = lab
        self.on_offer = on_offer
        self.path = path
        self.url = url or lab.url
        self.calls = calls or Json()
        self.stream = stream or Json()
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
        self.kept_connection: http.client.HTTPConnection | None = None
        self.calling = threading.Lock()
        lab.frameworks.append(self)
        threading.Thread(target=self._run, daemon=True).start()
        assert wait(lambda: self.subscriptions), f"{name} could not subscribe"

    def _run(self) -> None:
        while not self.stopped:
            with suppress(OSError, http.client.HTTPException):
                self._follow_stream()
            time.sleep(0.2)

    def _follow_stream(self) -> None:
        info = dict(self.info)
        call = {"type": "SUBSCRIBE", "subscribe": {"framework_info": info}}
        if self.id:
            info["id"] = {"value": self.id}
            call["framework_id"] = {"value": self.id}
        self.connection = http.client.HTTPConnection(self.url)
        self.connection.request("POST", self.path, self.calls.encode(CALL, call), self.headers)
        stream = self.connection.getresponse()
        if stream.status == 200:
            self.stream_id = stream.getheader("Mesos-Stream-Id")
            for event in records(stream, partial(self.stream.decode, EVENT)):
                self._handle(event)

    def _handle(self, event: dict) -> None:
        if event["type"] not in self.unrecorded:
            self.events.append(event)
        match event["type"]:
            case "SUBSCRIBED":
                with self.calling:
                    # It may lead to a gate that has gone.
                    self.kept_connection = None
                self.id = event["subscribed"]["framework_id"]["value"]
                self.subscriptions += 1
            case "ERROR":
                self.stopped = True
            case "OFFERS":
                self._on_offers(event["offers"]["offers"])
            case "UPDATE":
                status = event["update"]["status"]
                self._on_status(status)
                if "uuid" in status:
                    self.call("ACKNOWLEDGE", {key: status[key] for key in ("agent_id", "task_id", "uuid")})

    def _on_offers(self, offers: list[dict]) -> None:
        for offer in offers:
            self.offers.append(offer)
            self.on_offer(self, offer)

    def _on_status(self, status: dict) -> None:
        self.states[status["task_id"]["value"]] = status

    def post(self, body: bytes, **headers: str) -> int:
        """The answer's status, or 0 if none came."""
        headers = self.headers | {"Mesos-Stream-Id": self.stream_id} | headers
        try:
            if self.keeps_alive:
                return self._post_on_kept_connection(body, headers)
            status, _, _ = request(self.url, "POST", self.path, body, headers)
            return status
        except (OSError, http.client.HTTPException):
            return 0

    def _post_on_kept_connection(self, body: bytes, headers: dict) -> int:
        with self.calling:
            connection = self.kept_connection or http.client.HTTPConnection(self.url, timeout=60)
            # One that fails is not kept.
            self.kept_connection = None
            connection.request("POST", self.path, body, headers)
            reply = connection.getresponse()
            reply.read()
            self.kept_connection = connection
            return reply.status

    def call(self, kind: str, payload: dict | None = None) -> int:
        body = {"type": kind, "framework_id": {"value": self.id}}
        if payload is not None:
            body[kind.lower()] = payload
        status = self.post(self.calls.encode(CALL, body))
        if status not in (0, 200, 202):
            self.failed_calls.append(status)
        return status

    def task(self, offer: dict, cpus: float, mem: float, seconds: float = 600, **more: object) -> dict:
        task_id = str(next(self.numbers))
        task = {
            "name": task_id,
            "task_id": {"value": task_id},
            "agent_id": offer["agent_id"],
            "resources": resources(cpus=cpus, mem=mem),
        }
        if "executor" not in more:
            task["command"] = {"value": f"sleep {seconds}"}
        return task | more

    def launch(self, offer: dict, tasks: list[dict], refuse: float = 5) -> int:
        for task in tasks:
            self.states.setdefault(task["task_id"]["value"], {"state": "TASK_STAGING"})
        return self.accept(offer, {"type": "LAUNCH", "launch": {"task_infos": tasks}}, refuse=refuse)

    def accept(self, offer: dict, *operations: dict, refuse: float = 0) -> int:
        filters = {"refuse_seconds": refuse}
        return self.call("ACCEPT", {"offer_ids": [offer["id"]], "operations": list(operations), "filters": filters})

    def next_offer(self, is_wanted: Callable[[dict], object] = bool) -> dict:
        """Declines offers until one is wanted, and leaves that one unanswered."""
        found: list[dict] = []

        def keep_the_first(_: Framework, offer: dict) -> None:
            if is_wanted(offer) and not found:
                found.append(offer)
            else:
                self.decline(offer, 0)

        self.on_offer = keep_the_first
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
            otherwise(framework, offer)
        else:
            framework.launch(offer, [framework.task(offer, cpus, mem, seconds) for _ in range(fits)], refuse)

    return on_offer
