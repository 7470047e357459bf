"""Thousands of frameworks in one event loop. Each replaces the tasks that end, and declines the rest."""

import asyncio
import itertools
from collections import Counter
from typing import Any

from lab.encodings import Encoding

from . import messages
from .client import Client
from .connections import Pool
from .template import Template

# A connection for the calls of each framework would pass the usual limit on open files.
SHARED_CONNECTIONS = 16


class Fleet:
    def __init__(self, address: str, encoding: Encoding, first_task: int) -> None:
        self.address = address
        self.encoding = encoding
        self.task_numbers = itertools.count(first_task)
        self.calls = Pool(address)
        self.members: list[Client] = []
        self.players: list[asyncio.Task] = []
        self.missing_tasks: Counter[Client] = Counter()

    async def subscribe(self, user: str) -> None:
        member = Client(self.encoding, self.calls)
        await member.subscribe(self.address, user)
        self.members.append(member)
        self.players.append(asyncio.create_task(self._play(member)))

    async def start_calling(self) -> None:
        await self.calls.open(SHARED_CONNECTIONS)

    def close(self) -> None:
        """Raises what ended a framework early, if anything did."""
        failed = [player for player in self.players if player.done()]
        for player in self.players:
            player.cancel()
        for member in self.members:
            member.close()
        self.calls.close()
        for player in failed:
            player.result()

    async def _play(self, member: Client) -> None:
        while True:
            kind, event = await member.next_event()
            if kind == "OFFERS":
                for offer in event.offers.offers:
                    await self._answer(member, offer)
            elif kind == "UPDATE":
                await self._acknowledge(member, event.update.status)

    async def _answer(self, member: Client, offer: Any) -> None:
        if self.missing_tasks[member] and messages.cpus_in(offer) >= messages.TASK_CPUS:
            self.missing_tasks[member] -= 1
            launch = messages.accept({"value": offer.id.value}, {"value": offer.agent_id.value})
            request = Template(member.request("ACCEPT", launch))
            await self.calls.send(request.fill(number=next(self.task_numbers)))
        else:
            await member.decline([offer], refuse=5)

    async def _acknowledge(self, member: Client, status: Any) -> None:
        state = self.encoding.enum_name(status, "state")
        assert state != "TASK_ERROR", f"a launch was refused: {status}"
        if state != "TASK_RUNNING":
            self.missing_tasks[member] += 1
        payload = messages.acknowledge({"value": status.agent_id.value}) | {"task_id": {"value": status.task_id.value}}
        await member.call("ACKNOWLEDGE", payload)
