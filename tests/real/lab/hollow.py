"""Many agents in one process. They register with a real master, and pretend to run its tasks.

Usage: python -m lab.hollow MASTER ADDRESS COUNT:CPUS:MEM...

Each has 4 GiB for a cpu. A task whose command is `sleep N` finishes after N seconds, and any other runs
until it is killed. They know neither executors, reservations nor a new master.
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple
from uuid import uuid4

from .basics import AGENT_CAPABILITIES, PORTS, endpoint, resources
from .schema import message_class
from .streams import read_body, read_head


class TaskKey(NamedTuple):
    framework: str
    task: str


def internal(name: str) -> Any:
    return message_class(f"mesos.internal.{name}")


class Agent:
    def __init__(self, index: int, address: str, cpus: float, mem: float, master: asyncio.StreamWriter) -> None:
        self.name = f"slave({index})"
        self.pid = f"{self.name}@{address}"
        self.id = ""
        self.master = master
        self.tasks: dict[TaskKey, asyncio.TimerHandle | None] = {}
        _, port = endpoint(address)
        total = [PORTS, *resources(cpus=cpus, mem=mem, disk=100_000)]
        self.info = {"hostname": f"agent{index}", "port": port, "resources": total}

    def register(self) -> None:
        self.send(
            "RegisterSlaveMessage",
            slave=self.info,
            version="1.11.0",
            agent_capabilities=AGENT_CAPABILITIES,
            resource_version_uuid={"value": uuid4().bytes},
        )

    def send(self, name: str, to: str = "master", **fields: object) -> None:
        body = internal(name)(**fields).SerializeToString()
        head = (
            f"POST /{to}/mesos.internal.{name} HTTP/1.1\r\nUser-Agent: libprocess/{self.pid}\r\n"
            f"Libprocess-From: {self.pid}\r\nConnection: Keep-Alive\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self.master.write(head.encode() + body)

    def receive(self, name: str, body: bytes, sender: str) -> None:
        match name:
            case "SlaveRegisteredMessage":
                self.id = internal(name).FromString(body).slave_id.value
            case "PingSlaveMessage":
                self.send("PongSlaveMessage", to=sender.split("@")[0])
            case "RunTaskMessage":
                message = internal(name).FromString(body)
                key = TaskKey(message.framework.id.value, message.task.task_id.value)
                self.start(key, message.task.command.value.split())
            case "KillTaskMessage":
                message = internal(name).FromString(body)
                self.end(TaskKey(message.framework_id.value, message.task_id.value), "TASK_KILLED")
            case "ShutdownFrameworkMessage":
                message = internal(name).FromString(body)
                for key in list(self.tasks):
                    if key.framework == message.framework_id.value:
                        self.end(key, "TASK_KILLED")

    def start(self, key: TaskKey, command: list[str]) -> None:
        self.tasks[key] = None
        if command[:1] == ["sleep"]:
            self.tasks[key] = asyncio.get_running_loop().call_later(float(command[1]), self.end, key, "TASK_FINISHED")
        self.report(key, "TASK_RUNNING")

    def end(self, key: TaskKey, state: str) -> None:
        if key in self.tasks:
            if timer := self.tasks.pop(key):
                timer.cancel()
            self.report(key, state)

    def report(self, key: TaskKey, state: str) -> None:
        common = {"slave_id": {"value": self.id}, "timestamp": time.time(), "uuid": uuid4().bytes}
        status = {"task_id": {"value": key.task}, "state": state, "source": "SOURCE_EXECUTOR", **common}
        update = {"framework_id": {"value": key.framework}, "status": status, "latest_state": state, **common}
        self.send("StatusUpdateMessage", update=update, pid=self.pid)


def shapes_of(kinds: tuple[str, ...]) -> Iterator[tuple[float, float]]:
    for kind in kinds:
        count, cpus, mem = kind.split(":")
        yield from [(float(cpus), float(mem))] * int(count)


async def main(master: str, address: str, *kinds: str) -> None:
    replies, to_master = await asyncio.open_connection(*endpoint(master))
    made = (Agent(index, address, *shape, to_master) for index, shape in enumerate(shapes_of(kinds)))
    agents = {agent.name: agent for agent in made}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                (method, path, _), headers = await read_head(reader)
                body = await read_body(reader, headers)
                if method == "GET":
                    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]")
                else:
                    _, agent, kind = path.split("/")
                    agents[agent].receive(kind.removeprefix("mesos.internal."), body, headers["libprocess-from"])
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    await asyncio.start_server(serve, *endpoint(address))
    for agent in agents.values():
        agent.register()
    while await replies.read(65536):
        pass


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
