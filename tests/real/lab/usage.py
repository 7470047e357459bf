"""What tasks hold over time, from the master's own event stream and never from the gate."""

import http.client
import time
from collections.abc import Callable, Iterator
from functools import partial

from .basics import JSON, TERMINAL, now, records, scalars
from .encodings import Json


class Usage:
    def __init__(self) -> None:
        self.tasks: dict[tuple[str, str], dict] = {}
        self.history: list[tuple[float, str, dict, int]] = []
        self.closed = False

    def watch(self, find_leader: Callable[[], str | None], auth: dict) -> None:
        def add(task: dict) -> None:
            key = task["framework_id"]["value"], task["task_id"]["value"]
            if key not in self.tasks and task["state"] not in TERMINAL:
                self.tasks[key] = scalars(task["resources"])
                self.history.append((now(), key[0], self.tasks[key], 1))
            elif task["state"] in TERMINAL:
                end(key)

        def end(key: tuple[str, str]) -> None:
            if key in self.tasks:
                self.history.append((now(), key[0], self.tasks.pop(key), -1))

        while not self.closed:
            if leader := find_leader():
                try:
                    connection = http.client.HTTPConnection(leader)
                    connection.request("POST", "/api/v1", b'{"type":"SUBSCRIBE"}', JSON | auth)
                    stream = connection.getresponse()
                except (OSError, http.client.HTTPException):
                    continue
                for event in records(stream, partial(Json().decode, "mesos.v1.master.Event")):
                    if event["type"] == "SUBSCRIBED":
                        known = event["subscribed"]["get_state"]["get_tasks"]
                        for task in known.get("completed_tasks", []) + known.get("tasks", []):
                            add(task)
                    elif event["type"] == "TASK_ADDED":
                        add(event["task_added"]["task"])
                    elif event["type"] == "TASK_UPDATED" and event["task_updated"]["state"] in TERMINAL:
                        update = event["task_updated"]
                        end((update["framework_id"]["value"], update["status"]["task_id"]["value"]))
            time.sleep(0.1)

    def _levels(self, frameworks: tuple, name: str) -> Iterator[tuple[float, float]]:
        ids = {f.id for f in frameworks}
        level = 0.0
        for at, framework, amounts, sign in list(self.history):
            if framework in ids:
                level = round(level + sign * amounts.get(name, 0), 3)
                yield at, level

    def using(self, *frameworks: object, name: str = "cpus") -> float:
        """What the frameworks' tasks hold now."""
        levels = [level for _, level in self._levels(frameworks, name)]
        return levels[-1] if levels else 0.0

    def peak(self, *frameworks: object, name: str = "cpus") -> float:
        return max((level for _, level in self._levels(frameworks, name)), default=0.0)

    def mean(self, *frameworks: object, since: float, name: str = "cpus") -> float:
        end = now()
        area = 0.0
        last = since
        level = 0.0
        for at, next_level in self._levels(frameworks, name):
            if at > since:
                area += level * (at - last)
                last = at
            level = next_level
        return (area + level * (end - last)) / (end - since)
