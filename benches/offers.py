"""What an offer costs: relayed blind by nginx and HAProxy, tracked and trimmed by the gate."""

import asyncio
import itertools
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

from lab import rule, temporary_lab
from lab.encodings import ENCODINGS, Encoding
from rig import messages, offer_cost, process, proxies, report
from rig.client import Client
from rig.connections import Pool
from rig.master import Master
from rig.options import Options
from rig.proxies import Proxy

TRIMMED_CPUS = 2
POLICY = rule(
    "bench",
    f'group = "teams/{{user}}"\nlimits = {{ cpus = "50%" }}\nmax_offer = {{ cpus = {TRIMMED_CPUS}, mem = "4GiB" }}',
)
MOST_TIMES_NGINX = {"protobuf": 3, "json": 6}
MOST_OF_THE_MASTER = 0.1
LEAST_AGENTS = 1000
MOST_REAL_AGENTS = 100


@dataclass(frozen=True)
class Sample:
    cpu_seconds: dict[str, float]
    size: float


class Feed:
    """Offers the agents in rotation."""

    def __init__(self, master: Master, proxy: Proxy, encoding: Encoding) -> None:
        self.master = master
        self.proxy = proxy
        self.calls = Pool(proxy.address)
        self.client = Client(encoding, self.calls)
        self.agents = itertools.cycle(master.state.agents.entries)

    async def start(self) -> None:
        await self.calls.open()
        await self.client.subscribe(self.proxy.address)

    async def cycle(self, size: int) -> None:
        """One event, and one DECLINE for all its offers."""
        agents = dict.fromkeys(itertools.islice(self.agents, size), messages.AGENT_CPUS)
        self.master.offer(messages.number_in(self.client.id), agents)
        offers = await self.client.take_offers(size)
        cpus = TRIMMED_CPUS if self.proxy.name == "gate" else messages.AGENT_CPUS
        seen = {messages.number_in(offer.agent_id.value): messages.cpus_in(offer) for offer in offers}
        assert seen == dict.fromkeys(agents, cpus), f"{self.proxy.name} showed other offers than were due"
        await self.client.decline(offers)

    def close(self) -> None:
        self.client.close()
        self.calls.close()


async def measure_size(feeds: list[Feed], size: int, rounds: int) -> Sample:
    # Keeps turns about equally long: an event takes as much time as some ten offers.
    events = max(4, 3000 // (size + 10))
    spent = Counter()
    for feed in proxies.in_turns(feeds, rounds):
        before = process.cpu_seconds(feed.proxy.pid)
        for _ in range(events):
            await feed.cycle(size)
        spent[feed.proxy.name] += (process.cpu_seconds(feed.proxy.pid) - before) / (rounds * events * size)
    return Sample(spent, feeds[0].client.last_size / size)


async def measure(encoding: Encoding, options: Options) -> dict[int, Sample]:
    rounds = 1 if options.quick else 9
    async with Master() as master:
        for agent in range(max(LEAST_AGENTS, *options.sizes)):
            master.state.put_agent(agent, tasks=0)
        with temporary_lab() as lab, ExitStack() as started:
            # They are ready only once the master has answered them, so its loop must go on.
            routes = await asyncio.to_thread(proxies.start_all, lab, master.address, POLICY)
            feeds = [Feed(master, proxy, encoding) for proxy in routes]
            for feed in feeds:
                await feed.start()
                started.callback(feed.close)
            for feed in feeds:
                await feed.cycle(LEAST_AGENTS)
            return {size: await measure_size(feeds, size, rounds) for size in options.sizes}


def run(options: Options) -> None:
    real_sizes = {size: min(size, MOST_REAL_AGENTS) for size in options.sizes}
    real = offer_cost.measure(options.encodings, list(set(real_sizes.values())), 3 if options.quick else 30)
    report.table(
        f"CPU for an offer and its part of the DECLINE, in µs, beside {proxies.versions()}. "
        f"The real master's is for making it alone, in events of at most {MOST_REAL_AGENTS}:",
        *("Encoding", "Offers in an event", "Bytes (real)", "nginx", "HAProxy", "Gate", "Real master"),
        *("Gate / nginx", "Gate / real master"),
    )
    for name in options.encodings:
        for size, sample in asyncio.run(measure(ENCODINGS[name], options)).items():
            spent = sample.cpu_seconds
            master = real[name, real_sizes[size]]
            report.row(
                name,
                f"{size:,}",
                f"{sample.size:.0f} ({master.size:.0f})",
                *map(report.micros, (spent["nginx"], spent["HAProxy"], spent["gate"], master.cpu_seconds)),
                report.ratio(spent["gate"], spent["nginx"], MOST_TIMES_NGINX[name]),
                report.ratio(spent["gate"], master.cpu_seconds, MOST_OF_THE_MASTER),
            )
