"""Thousands of frameworks in one event loop. Each replaces the tasks that end, and declines the rest."""

import asyncio
import itertools
import time
from dataclasses import dataclass
from typing import Any

from . import client, messages
from .encodings import CALL, EVENT, Encoding, Template
from .master import read_head

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]
# A connection for the calls of each framework would pass the usual limit on open files.
SHARED_CONNECTIONS = 16


async def connect(address: str) -> Connection:
    host, port = address.split(":")
    return await asyncio.open_connection(host, int(port))


async def exchange(connection: Connection, request: bytes) -> float:
    """Returns the seconds until the answer, which must be 202."""
    (reader, writer), start = connection, time.perf_counter()
    writer.write(request)
    (_, status, *_), _ = await read_head(reader)
    assert status == "202", f"a call got {status}"
    return time.perf_counter() - start


@dataclass
class Member:
    stream: Connection
    stream_id: str
    id: str = ""
    missing_tasks: int = 0


class Fleet:
    def __init__(self, address: str, encoding: Encoding, first_task: int) -> None:
        self.address, self.encoding, self.task_numbers = address, encoding, itertools.count(first_task)
        self.members: list[Member] = []
        self.players: list[asyncio.Task] = []
        self.connections: asyncio.Queue[Connection] = asyncio.Queue()

    async def subscribe(self, user: str) -> Member:
        reader, writer = stream = await connect(self.address)
        writer.write(client.post(self.encoding, self.encoding.encode(CALL, messages.subscribe("bench", user))))
        (_, status, *_), headers = await read_head(reader)
        assert status == "200", f"SUBSCRIBE got {status}"
        member = Member(stream, headers["mesos-stream-id"])
        _, event = await self._next_event(member)
        member.id = event.subscribed.framework_id.value
        self.members.append(member)
        self.players.append(asyncio.create_task(self._play(member)))
        return member

    async def start_calling(self) -> None:
        for _ in range(SHARED_CONNECTIONS):
            self.connections.put_nowait(await connect(self.address))

    def request(self, member: Member, kind: str, payload: dict) -> bytes:
        body = self.encoding.encode(CALL, messages.call({"value": member.id}, kind, payload))
        return client.post(self.encoding, body, member.stream_id)

    def close(self) -> None:
        """Raises what ended a framework early, if anything did."""
        failed = [player for player in self.players if not player.cancel()]
        for member in self.members:
            member.stream[1].transport.abort()
        for player in failed:
            player.result()

    async def _next_event(self, member: Member) -> tuple[str, Any]:
        """The gate sends each record as one chunk."""
        reader, _ = member.stream
        chunk = await reader.readexactly(int(await reader.readline(), 16) + 2)
        return self.encoding.decode(EVENT, chunk[chunk.index(b"\n") + 1 : -2])

    async def _play(self, member: Member) -> None:
        while True:
            kind, event = await self._next_event(member)
            if kind == "OFFERS":
                for offer in event.offers.offers:
                    await self._answer(member, offer)
            elif kind == "UPDATE":
                await self._acknowledge(member, event.update.status)

    async def _answer(self, member: Member, offer: Any) -> None:
        offer_id = {"value": offer.id.value}
        if member.missing_tasks and messages.cpus_in(offer) >= messages.TASK_CPUS:
            member.missing_tasks -= 1
            accept = self.request(member, "ACCEPT", messages.accept(offer_id, {"value": offer.agent_id.value}))
            await self._send(Template(accept).fill(number=next(self.task_numbers)))
        else:
            await self._send(self.request(member, "DECLINE", messages.decline([offer_id], 5)))

    async def _acknowledge(self, member: Member, status: Any) -> None:
        state = self.encoding.enum_name(status, "state")
        assert state != "TASK_ERROR", f"a launch was refused: {status}"
        member.missing_tasks += state != "TASK_RUNNING"
        payload = messages.acknowledge({"value": status.agent_id.value}) | {"task_id": {"value": status.task_id.value}}
        await self._send(self.request(member, "ACKNOWLEDGE", payload))

    async def _send(self, request: bytes) -> None:
        connection = await self.connections.get()
        await exchange(connection, request)
        self.connections.put_nowait(connection)
