"""Many agents in one process. They register with a real master, and pretend to run its tasks.

Usage: hollow.py MASTER ADDRESS COUNT CPUS

Each has 4 GiB for a cpu. A task whose command is `sleep N` finishes after N seconds, and any other runs
until it is killed. They know neither executors, reservations nor a new master.
"""

import asyncio
import struct
import sys
import time
from uuid import uuid4

RUNNING, FINISHED, KILLED = 1, 2, 4
CAPABILITIES = range(1, 9)
TaskKey = tuple[bytes, bytes]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 128:
        return data[at], at + 1
    rest, end = read_varint(data, at + 1)
    return data[at] & 127 | rest << 7, end


def fields(data: bytes) -> dict[int, bytes]:
    """The last value of each field that is no varint."""
    found, at = {}, 0
    while at < len(data):
        tag, at = read_varint(data, at)
        size, at = read_varint(data, at) if tag & 7 in (0, 2) else ({1: 8, 5: 4}[tag & 7], at)
        if tag & 7:
            found[tag >> 3], at = data[at : at + size], at + size
    return found


class Agent:
    def __init__(self, index: int, address: str, cpus: float, master: asyncio.StreamWriter) -> None:
        self.name, self.id, self.master = f"slave({index})", b"", master
        self.pid = f"{self.name}@{address}"
        self.tasks: dict[TaskKey, asyncio.TimerHandle | None] = {}
        ports = field(1, "ports") + field(2, 1) + field(4, field(1, field(1, 31000) + field(2, 32000)))
        info = field(1, f"agent{index}") + field(8, int(address.split(":")[1])) + field(3, ports)
        for name, amount in {"cpus": cpus, "mem": cpus * 4096, "disk": 100000.0}.items():
            info += field(3, field(1, name) + field(2, 0) + field(3, field(1, amount)))
        capabilities = b"".join(field(4, field(1, kind)) for kind in CAPABILITIES)
        self.registration = field(1, info) + field(2, "1.11.0") + capabilities + field(5, field(1, uuid4().bytes))

    def send(self, message: str, body: bytes, to: str = "master") -> None:
        head = (
            f"POST /{to}/mesos.internal.{message} HTTP/1.1\r\nUser-Agent: libprocess/{self.pid}\r\n"
            f"Libprocess-From: {self.pid}\r\nConnection: Keep-Alive\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self.master.write(head.encode() + body)

    def receive(self, message: str, body: bytes, sender: str) -> None:
        parts = fields(body)
        if message == "SlaveRegisteredMessage":
            self.id = parts[1]
        elif message == "PingSlaveMessage":
            self.send("PongSlaveMessage", b"", to=sender.split("@")[0])
        elif message == "RunTaskMessage":
            task = fields(parts[4])
            self.start((fields(parts[2])[3], task[2]), fields(task.get(7, b"")).get(3, b"").split())
        elif message == "KillTaskMessage":
            self.end((parts[1], parts[2]), KILLED)
        elif message == "ShutdownFrameworkMessage":
            for key in [key for key in self.tasks if key[0] == parts[1]]:
                self.end(key, KILLED)

    def start(self, key: TaskKey, command: list[bytes]) -> None:
        self.tasks[key] = None
        if command[:1] == [b"sleep"]:
            self.tasks[key] = asyncio.get_running_loop().call_later(float(command[1]), self.end, key, FINISHED)
        self.report(key, RUNNING)

    def end(self, key: TaskKey, state: int) -> None:
        if key in self.tasks:
            if timer := self.tasks.pop(key):
                timer.cancel()
            self.report(key, state)

    def report(self, key: TaskKey, state: int) -> None:
        (framework, task), uuid, at = key, uuid4().bytes, time.time()
        status = field(1, task) + field(2, state) + field(9, 2) + field(5, self.id) + field(6, at) + field(11, uuid)
        update = field(1, framework) + field(3, self.id) + field(4, status) + field(5, at) + field(6, uuid)
        self.send("StatusUpdateMessage", field(1, update + field(7, state)) + field(2, self.pid))


async def read_request(reader: asyncio.StreamReader) -> tuple[list[str], dict[str, str], bytes]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    if headers.get("transfer-encoding") == "chunked":
        while size := int(await reader.readline(), 16):
            body += (await reader.readexactly(size + 2))[:-2]
        await reader.readline()
    return first.split(), headers, body


async def main(master: str, address: str, count: str, cpus: str) -> None:
    replies, to_master = await asyncio.open_connection(*master.split(":"))
    made = (Agent(index, address, float(cpus), to_master) for index in range(int(count)))
    agents = {agent.name: agent for agent in made}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                (method, path, _), headers, body = await read_request(reader)
                if method == "GET":
                    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]")
                else:
                    _, name, message = path.split("/")
                    agents[name].receive(message.rpartition(".")[2], body, headers["libprocess-from"])
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    await asyncio.start_server(serve, *address.split(":"))
    for agent in agents.values():
        agent.send("RegisterSlaveMessage", agent.registration)
    while await replies.read(65536):
        pass


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
