"""Frameworks that speak the libmesos driver's protocol."""

import http.server
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path

from .basics import endpoint, free_address, request, resources, wait
from .cluster import Lab
from .encodings import Protobuf

CLIENTS = Path(__file__).parents[1] / "clients"
PATIENT = '[defaults]\nhold = "never"\ncontended_hold = "never"\n'
SPARK = "sleep 600 # org.apache.spark.executor.CoarseGrainedExecutorBackend"


class Driver:
    """A process with Apache's real driver. It may not have registered yet when this returns.

    tasks          how many tasks of 1 cpu it keeps running; by default as many as fit
    seconds        how long each sleeps, unless `command` is given, in which $TASK is its id
    hoards         leaves unused offers unanswered, for `next_offer`
    explicit_acks  True to acknowledge in the callback, or "manual" to leave that to the test
    secret         authenticates with it, as `principal`; or give a whole `credential`
    env            for the process, such as LIBPROCESS_IP

    Any other setting is a field of FrameworkInfo. DRIVER_BIN names an install of Mesos other than the master's.
    """

    def __init__(self, lab: Lab, name: str, url: str | None = None, **settings: object) -> None:
        self.lab = lab
        self.log = f"driver{len(lab.processes)}"
        self.orders = lab.dir / f"{self.log}.orders"
        self.orders.touch()
        self.taken: set[str] = set()
        env = {"MESOS_QUIET": "true"} | settings.pop("env", {})
        habits = ("tasks", "seconds", "command", "hoards", "explicit_acks", "credential")
        own = {key: settings.pop(key) for key in habits if key in settings}
        if "secret" in settings:
            own["credential"] = {"principal": settings["principal"], "secret": settings.pop("secret")}
        self.info = {"user": "root", "name": name, "hostname": "localhost"} | settings
        arguments = [url or lab.url, json.dumps(own | {"info": self.info}), self.orders]
        python = Path(os.environ.get("DRIVER_BIN", lab.mesos), "python2-mesos")
        self.process = lab.spawn(self.log, python, CLIENTS / "on_libmesos.py", *arguments, **env)

    def saw(self, kind: str, **fields: object) -> list[dict]:
        """The callbacks of a kind that have these fields."""
        lines = self.lab.log(self.log).split("\n")[:-1]
        callbacks = (json.loads(line) for line in lines if line[:1] == "{" and line[-1] == "}")
        return [line for line in callbacks if line["kind"] == kind and all(line[k] == v for k, v in fields.items())]

    def sees(self, kind: str, **fields: object) -> dict:
        """Waits for the first such callback."""
        assert wait(lambda: self.saw(kind, **fields)), f"no {kind} {fields} in {self.lab.log(self.log)[-3000:]}"
        return self.saw(kind, **fields)[0]

    @property
    def id(self) -> str | None:
        return next((line["id"] for line in self.saw("registered")), None)

    def tasks(self, *states: str) -> set[str]:
        """The tasks that have ever been in one of these states."""
        return {update["task"] for update in self.saw("update") if update["state"] in states}

    def call(self, method: str, *arguments: object) -> None:
        """Has the process call its driver, with messages as dicts."""
        with self.orders.open("a") as orders:
            orders.write(json.dumps([method, *arguments]) + "\n")

    def next_offer(self, is_wanted: Callable[[dict], object] = bool) -> dict:
        """Declines offers until one is wanted, and leaves that one unanswered."""
        while True:
            assert wait(self._new_offers), "no such offer came"
            offer = self._new_offers()[0]
            self.taken.add(offer["id"]["value"])
            if is_wanted(offer):
                return offer
            self.call("declineOffer", offer["id"], {"refuse_seconds": 0})

    def _new_offers(self) -> list[dict]:
        gone = self.taken | {line["id"] for line in self.saw("rescinded")}
        return [line["offer"] for line in self.saw("offer") if line["id"] not in gone]

    def launch(self, offer: dict, task: str, command: str = "sleep 600", **more: object) -> None:
        info = {"name": task, "task_id": {"value": task}, "slave_id": offer["slave_id"]}
        info["resources"] = resources(cpus=1, mem=64)
        if "executor" not in more:
            info["command"] = {"value": command}
        self.call("launchTasks", offer["id"], [info | more], {"refuse_seconds": 0})

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class ScriptedDriver:
    """Sends what the real driver of 1.11 cannot be made to. `heard` has each message's name and body."""

    def __init__(self, lab: Lab, framework: str = "") -> None:
        self.lab = lab
        self.id = framework
        self.address = free_address()
        self.heard: list[tuple[str, bytes]] = []
        heard = self.heard

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                name = self.path.split(".")[-1]
                body = self.rfile.read(int(self.headers["Content-Length"]))
                heard.append((name, body))
                self.wfile.write(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")

        self.server = http.server.ThreadingHTTPServer(endpoint(self.address), Handler)
        lab.frameworks.append(self)
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def send(self, name: str, fields: dict) -> None:
        body = Protobuf().encode(name, fields)
        headers = {"User-Agent": f"libprocess/scheduler(1)@{self.address}"}
        assert request(self.lab.url, "POST", f"/master/{name}", body, headers)[0] == 202

    def subscribe(self, force: bool, **more: object) -> None:
        info = {"user": "root", "name": "scripted", "id": {"value": self.id}}
        payload = {"framework_info": info, "force": force, **more}
        self.send("mesos.scheduler.Call", {"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": payload})

    def hears(self, name: str) -> bytes:
        """Waits for the first such message."""
        assert wait(lambda: name in dict(self.heard)), self.heard
        return next(body for other, body in self.heard if other == name)

    def disconnect(self) -> None:
        self.server.shutdown()
        self.server.server_close()


def manual(lab: Lab, **settings: object) -> Driver:
    """A driver that does only what it is told."""
    return Driver(lab, "manual", tasks=0, hoards=True, **settings)


def running(lab: Lab, **settings: object) -> Driver:
    """A driver whose one task has started."""
    driver = Driver(lab, "job", tasks=1, **settings)
    driver.sees("update", state="TASK_RUNNING")
    return driver


def is_suppressed(lab: Lab, driver: Driver | ScriptedDriver) -> bool:
    metrics = lab.get("/metrics/snapshot")
    [value] = (value for name, value in metrics.items() if name.endswith(f"/{driver.id}/roles/*/suppressed"))
    return value == 1
