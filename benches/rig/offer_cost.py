"""What a real master spends to make an offer."""

import asyncio
import statistics
from contextlib import closing
from dataclasses import dataclass

from lab import Lab, temporary_lab
from lab.encodings import ENCODINGS

from . import messages, process
from .client import Client
from .connections import Blocking
from .template import Template


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    size: float


def measure(encodings: list[str], sizes: list[int], rounds: int) -> dict[tuple[str, int], Cost]:
    """By encoding and by the offers in an event, each of which takes a real agent."""
    costs = {}
    with temporary_lab() as lab:
        lab.cluster(0, "--allocation_interval=1days")
        for size in sorted(sizes):
            while len(lab.agents) < size:
                _add_agent(lab)
            lab.await_agents()
            costs |= {(name, size): asyncio.run(_measure_events(lab, name, size, rounds)) for name in encodings}
    return costs


def _add_agent(lab: Lab) -> None:
    attributes = ";".join(f"{name}:{text}" for name, text in messages.ATTRIBUTES.items())
    hostname = Template(messages.HOSTNAME.encode()).fill(agent=len(lab.agents)).decode()
    spec = f"cpus:{messages.AGENT_CPUS};mem:{messages.AGENT_CPUS * messages.MEM_PER_CPU}"
    lab.agent(spec, f"--attributes={attributes}", f"--hostname={hostname}")


async def _measure_events(lab: Lab, encoding: str, size: int, rounds: int) -> Cost:
    """A REVIVE starts each allocation, so the cost of one that finds nothing free is taken off."""
    [(address, master)] = lab.masters.items()
    fruitful = []
    fruitless = []
    with closing(Blocking(address)) as calls:
        client = Client(ENCODINGS[encoding], calls)
        await client.subscribe(address)
        offers = await client.take_offers(size)
        for _ in range(rounds):
            await client.decline(offers)
            start = process.cpu_at_rest(master.pid)
            await client.call("REVIVE")
            offers = await client.take_offers(size)
            offered = process.cpu_at_rest(master.pid)
            await client.call("REVIVE")
            fruitful.append(offered - start)
            fruitless.append(process.cpu_at_rest(master.pid) - offered)
        await client.call("TEARDOWN")
        client.close()
    return Cost((statistics.median(fruitful) - statistics.median(fruitless)) / size, client.last_size / size)
