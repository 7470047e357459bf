"""How long the gate holds up a call while it does something else."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from . import process
from .connections import Pool

PAUSE = 0.002
QUIET_SECONDS = 0.5
QUIET_CPU = 0.25
MOST_SECONDS = 60


@dataclass(frozen=True)
class Stall:
    through_gate: float
    # The same call without the gate, which shows how much of a stall is the machine's or the benchmark's.
    direct: float
    cpu_seconds: float


async def until_quiet(pid: int) -> None:
    """The gate gives no sign that it has taken in a snapshot or a config, but its CPU does."""
    async with asyncio.timeout(MOST_SECONDS):
        while True:
            before = process.cpu_seconds(pid)
            await asyncio.sleep(QUIET_SECONDS)
            if process.cpu_seconds(pid) - before < QUIET_SECONDS * QUIET_CPU:
                return


@dataclass(frozen=True)
class Probe:
    pid: int
    gate: str
    master: str
    request: bytes

    async def during(self, disturb: Callable[[], Awaitable[object]]) -> Stall:
        done = asyncio.Event()
        before = process.cpu_seconds(self.pid)
        worst = asyncio.gather(self._worst(self.gate, done), self._worst(self.master, done))
        await asyncio.sleep(PAUSE * 10)
        try:
            await disturb()
            await until_quiet(self.pid)
        finally:
            done.set()
            through_gate, direct = await worst
        return Stall(through_gate, direct, process.cpu_seconds(self.pid) - before)

    async def _worst(self, address: str, done: asyncio.Event) -> float:
        connection = Pool(address)
        await connection.open()
        worst = 0.0
        while not done.is_set():
            worst = max(worst, await connection.send(self.request))
            await asyncio.sleep(PAUSE)
        connection.close()
        return worst
