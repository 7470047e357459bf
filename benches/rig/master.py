"""A synthetic master: it speaks the real one's HTTP, and sends the events that it is told to."""

import asyncio
import base64
import functools
import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any

from lab import free_address

from . import client, messages
from .encodings import CALL, ENCODINGS, EVENT, Encoding, Protobuf, Template
from .state import State

# It sends none, since they would count as a cost of the events that are measured.
HEARTBEAT_SECONDS = 3600


@dataclass
class Subscriber:
    name: str
    user: str
    encoding: Encoding
    stream: asyncio.StreamWriter


async def read_head(reader: asyncio.StreamReader) -> tuple[list[str], dict[str, str]]:
    """The words of an HTTP message's first line, and its headers."""
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    return first.split(), {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}


class Master:
    def __init__(self) -> None:
        self.address, self.state = free_address(), State()
        self.subscribers: list[Subscriber] = []
        self.offer_numbers = itertools.count()
        self.sent: Counter[str] = Counter()
        self.framework_calls: Counter[str] = Counter()
        self.gate_calls: Counter[str] = Counter()
        self.snapshots_sent = self.snapshot_size = 0
        # While this is clear, a reading of the state waits.
        self.gives_snapshots = asyncio.Event()
        self.gives_snapshots.set()
        self.connections: dict[asyncio.Task, asyncio.StreamWriter] = {}

    async def __aenter__(self) -> "Master":
        host, port = self.address.split(":")
        self.server = await asyncio.start_server(self._serve, host, int(port), backlog=1024)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.server.close()
        self.gives_snapshots.set()
        for writer in self.connections.values():
            writer.transport.abort()
        await asyncio.gather(*self.connections)

    def offer(self, framework: int, free_cpus: dict[int, int]) -> list[int]:
        """Sends one event with an offer for each agent, and returns their numbers."""
        encoding, numbers = self.subscribers[framework].encoding, [next(self.offer_numbers) for _ in free_cpus]
        offers = [
            _offer(encoding, cpus).fill(offer=number, fw=framework, agent=agent)
            for number, (agent, cpus) in zip(numbers, free_cpus.items(), strict=True)
        ]
        self._send(framework, "OFFERS", encoding.offers_event(offers))
        return numbers

    def update(self, framework: int, task: int, agent: int, state: str) -> None:
        # The gate takes an update whose uuid it has seen for a repeat.
        status = messages.status(state) | {"uuid": base64.b64encode(b"%016d" % self.sent["UPDATE"]).decode()}
        event = self.subscribers[framework].encoding.encode(EVENT, {"type": "UPDATE", "update": {"status": status}})
        self._send(framework, "UPDATE", Template(event).fill(number=task, agent=agent))

    def on_call(self, framework: int, kind: str, call: Any) -> None:
        """For a master that does more with a call than count it."""

    def _send(self, framework: int, kind: str, event: bytes) -> None:
        self.sent[kind] += 1
        record = b"%d\n%b" % (len(event), event)
        self.subscribers[framework].stream.write(b"%x\r\n%b\r\n" % (len(record), record))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections[asyncio.current_task()] = writer
        try:
            while True:
                (method, path, _), headers = await read_head(reader)
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                if method == "GET":
                    self.gate_calls["leader check"] += 1
                    writer.write(_head("405 Method Not Allowed"))
                elif path == client.PATH:
                    self._schedule(headers, body, writer)
                else:
                    await self._operate(body, writer)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def _schedule(self, headers: dict[str, str], body: bytes, writer: asyncio.StreamWriter) -> None:
        [encoding] = (known for known in ENCODINGS.values() if known.media_type == headers["content-type"])
        kind, call = encoding.decode(CALL, body)
        (self.framework_calls if headers.get("user-agent") == client.USER_AGENT else self.gate_calls)[kind] += 1
        if kind == "SUBSCRIBE":
            info = call.subscribe.framework_info
            self._subscribe(Subscriber(info.name, info.user, encoding, writer))
        else:
            writer.write(_head("202 Accepted"))
            self.on_call(messages.number_in(call.framework_id.value), kind, call)

    def _subscribe(self, subscriber: Subscriber) -> None:
        framework = len(self.subscribers)
        self.subscribers.append(subscriber)
        self.state.put_framework(framework, subscriber.name, subscriber.user, tasks=0)
        subscriber.stream.write(
            f"HTTP/1.1 200 OK\r\nContent-Type: {subscriber.encoding.media_type}\r\nTransfer-Encoding: chunked\r\n"
            f"Mesos-Stream-Id: {messages.MASTER[:-12]}{framework:012}\r\n\r\n".encode()
        )
        terms = {"framework_id": messages.FRAMEWORK_ID, "heartbeat_interval_seconds": HEARTBEAT_SECONDS}
        event = subscriber.encoding.encode(EVENT, {"type": "SUBSCRIBED", "subscribed": terms})
        self._send(framework, "SUBSCRIBED", Template(event).fill(fw=framework))

    async def _operate(self, body: bytes, writer: asyncio.StreamWriter) -> None:
        kind, _ = Protobuf().decode("master.Call", body)
        self.gate_calls[kind] += 1
        if kind not in ("GET_STATE", "GET_AGENTS", "GET_FRAMEWORKS"):
            return writer.write(_head("501 Not Implemented"))
        await self.gives_snapshots.wait()
        size, pieces = self.state.answer(kind)
        self.snapshot_size = max(self.snapshot_size, size)
        writer.write(_head("200 OK", size, f"Content-Type: {Protobuf.media_type}\r\n"))
        for piece in pieces:
            writer.write(piece)
            await writer.drain()
            # A drain that need not wait lets no other call in.
            await asyncio.sleep(0)
        self.snapshots_sent += kind != "GET_AGENTS"


def _head(status: str, size: int = 0, more: str = "") -> bytes:
    return f"HTTP/1.1 {status}\r\nDate: Tue, 14 Nov 2023 22:13:20 GMT\r\n{more}Content-Length: {size}\r\n\r\n".encode()


@functools.cache
def _offer(encoding: Encoding, cpus: int) -> Template:
    return Template(encoding.encode("Offer", messages.offer(cpus)))
