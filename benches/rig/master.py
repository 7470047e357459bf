"""A synthetic master: it speaks the real one's HTTP, and sends the events that it is told to."""

import asyncio
import base64
import functools
import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any

from lab import endpoint, free_address
from lab.encodings import CALL, ENCODINGS, EVENT, Encoding, Json, Protobuf, field_head
from lab.streams import read_body, read_head

from . import client, messages
from .state import State
from .template import Template

# It sends none, since they would count as a cost of the events that are measured.
HEARTBEAT_SECONDS = 3600


@dataclass
class Subscriber:
    name: str
    user: str
    encoding: Encoding
    stream: asyncio.StreamWriter


class Master:
    def __init__(self) -> None:
        self.address = free_address()
        self.state = State()
        self.subscribers: list[Subscriber] = []
        self.offer_numbers = itertools.count()
        self.sent: Counter[str] = Counter()
        self.framework_calls: Counter[str] = Counter()
        self.gate_calls: Counter[str] = Counter()
        self.snapshots_sent = 0
        self.snapshot_size = 0
        # While this is clear, a reading of the state waits.
        self.gives_snapshots = asyncio.Event()
        self.gives_snapshots.set()
        self.connections: dict[asyncio.Task, asyncio.StreamWriter] = {}

    async def __aenter__(self) -> "Master":
        self.server = await asyncio.start_server(self._serve, *endpoint(self.address), backlog=1024)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.server.close()
        self.gives_snapshots.set()
        for writer in self.connections.values():
            writer.transport.abort()
        await asyncio.gather(*self.connections)

    def offer(self, framework: int, free_cpus: dict[int, int]) -> list[int]:
        """Sends one event with an offer for each agent, and returns their numbers."""
        encoding = self.subscribers[framework].encoding
        numbers = [next(self.offer_numbers) for _ in free_cpus]
        offers = [
            _offer(encoding, cpus).fill(offer=number, fw=framework, agent=agent)
            for number, (agent, cpus) in zip(numbers, free_cpus.items(), strict=True)
        ]
        self._send(framework, "OFFERS", _offers_event(encoding, offers))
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
                body = await read_body(reader, headers)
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
        call = encoding.view(CALL, body)
        kind = encoding.enum_name(call, "type")
        if headers.get("user-agent") == client.USER_AGENT:
            self.framework_calls[kind] += 1
        else:
            self.gate_calls[kind] += 1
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
        kind = Protobuf().decode("mesos.v1.master.Call", body)["type"]
        self.gate_calls[kind] += 1
        if kind not in ("GET_STATE", "GET_AGENTS", "GET_FRAMEWORKS"):
            writer.write(_head("501 Not Implemented"))
            return
        await self.gives_snapshots.wait()
        size, pieces = self.state.answer(kind)
        self.snapshot_size = max(self.snapshot_size, size)
        writer.write(_head("200 OK", size, f"Content-Type: {Protobuf.media_type}\r\n"))
        for piece in pieces:
            writer.write(piece)
            await writer.drain()
            # A drain that need not wait lets no other call in.
            await asyncio.sleep(0)
        if kind != "GET_AGENTS":
            self.snapshots_sent += 1


def _head(status: str, size: int = 0, more: str = "") -> bytes:
    return f"HTTP/1.1 {status}\r\nDate: Tue, 14 Nov 2023 22:13:20 GMT\r\n{more}Content-Length: {size}\r\n\r\n".encode()


@functools.cache
def _offer(encoding: Encoding, cpus: int) -> Template:
    return Template(encoding.encode("mesos.v1.Offer", messages.offer(cpus)))


def _offers_event(encoding: Encoding, offers: list[bytes]) -> bytes:
    if isinstance(encoding, Json):
        return b'{"type":"OFFERS","offers":{"offers":[%b]}}' % b",".join(offers)
    entries = b"".join(field_head(f"{EVENT}.Offers", "offers", len(offer)) + offer for offer in offers)
    return encoding.encode(EVENT, {"type": "OFFERS"}) + field_head(EVENT, "offers", len(entries)) + entries
