"""The synthetic master's frameworks, agents and tasks, ready to be sent."""

import functools
from collections.abc import Iterator

from lab.encodings import Protobuf, field_head

from . import messages
from .template import Template

RESPONSE = "mesos.v1.master.Response"
ENTRIES_IN_A_PIECE = 256
_ENTRY_TYPES = {
    "tasks": "mesos.v1.Task",
    "frameworks": f"{RESPONSE}.GetFrameworks.Framework",
    "agents": f"{RESPONSE}.GetAgents.Agent",
}


class Listing:
    """One list of the state. Entries are kept encoded, so that a snapshot does not stall the master."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.size = 0
        self.entries: dict[int, bytes] = {}

    def put(self, key: int, entry: bytes) -> None:
        self.remove(key)
        self.entries[key] = field_head(f"{RESPONSE}.Get{self.name.capitalize()}", self.name, len(entry)) + entry
        self.size += len(self.entries[key])

    def remove(self, key: int) -> None:
        self.size -= len(self.entries.pop(key, b""))

    def head(self) -> bytes:
        return field_head(f"{RESPONSE}.GetState", f"get_{self.name}", self.size)


class State:
    def __init__(self) -> None:
        self.tasks = Listing("tasks")
        self.frameworks = Listing("frameworks")
        self.agents = Listing("agents")

    def put_task(self, task: int, framework: int, agent: int) -> None:
        self.tasks.put(task, _template("tasks").fill(number=task, fw=framework, agent=agent))

    def put_framework(self, framework: int, name: str, user: str, tasks: int) -> None:
        self.frameworks.put(framework, _template("frameworks", name, user, tasks).fill(fw=framework))

    def put_agent(self, agent: int, tasks: int) -> None:
        self.agents.put(agent, _template("agents", tasks).fill(agent=agent))

    def answer(self, kind: str) -> tuple[int, Iterator[bytes]]:
        """The size of the answer and its pieces, which later changes leave alone."""
        body: list[bytes] = []
        for listing in (self.tasks, self.frameworks, self.agents):
            if kind == "GET_STATE":
                body.append(listing.head())
            if kind in ("GET_STATE", f"GET_{listing.name.upper()}"):
                body.extend(listing.entries.values())
        size = sum(map(len, body))
        head = Protobuf().encode(RESPONSE, {"type": kind}) + field_head(RESPONSE, kind.lower(), size)
        parts = [head, *body]
        starts = range(0, len(parts), ENTRIES_IN_A_PIECE)
        return len(head) + size, (b"".join(parts[start : start + ENTRIES_IN_A_PIECE]) for start in starts)


@functools.cache
def _template(listing: str, *details: object) -> Template:
    entry = {"tasks": messages.task_entry, "frameworks": messages.framework_entry, "agents": messages.agent_entry}
    return Template(Protobuf().encode(_ENTRY_TYPES[listing], entry[listing](*details)))
