"""What an offer costs: relayed blind by nginx and HAProxy, tracked and trimmed by the gate."""

import asyncio
import itertools
from collections import Counter
from dataclasses import dataclass

from lab import rule, temporary_lab
from rig import messages, offer_cost, process, proxies, report
from rig.client import Client
from rig.encodings import ENCODINGS, Encoding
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


@dataclass(frozen=True)
class Sample:
    cpu_seconds: dict[str, float]
    size: float


class Feed:
    """Offers the agents in rotation. It blocks, so it needs another thread than the master's."""

    def __init__(self, master: Master, loop: asyncio.AbstractEventLoop, proxy: Proxy, encoding: Encoding) -> None:
        self.master, self.loop, self.proxy = master, loop, proxy
        self.client = Client(proxy.address, encoding)
        self.agents = itertools.cycle(master.state.agents.entries)

    def cycle(self, size: int) -> None:
        """One event, and one DECLINE for all its offers."""
        agents = dict.fromkeys(itertools.islice(self.agents, size), messages.AGENT_CPUS)
        self.loop.call_soon_threadsafe(self.master.offer, messages.number_in(self.client.id["value"]), agents)
        offers = self.client.take_offers(size)
        cpus = TRIMMED_CPUS if self.proxy.name == "gate" else messages.AGENT_CPUS
        seen = {messages.number_in(offer.agent_id.value): messages.cpus_in(offer) for offer in offers}
        assert seen == dict.fromkeys(agents, cpus), f"{self.proxy.name} showed other offers than were due"
        self.client.decline(offers)


def measure_size(feeds: list[Feed], size: int, rounds: int) -> Sample:
    # Keeps turns about equally long: an event takes as much time as some ten offers.
    events, spent = max(4, 3000 // (size + 10)), Counter()
    for feed in proxies.in_turns(feeds, rounds):
        before = process.cpu_seconds(feed.proxy.pid)
        for _ in range(events):
            feed.cycle(size)
        spent[feed.proxy.name] += (process.cpu_seconds(feed.proxy.pid) - before) / (rounds * events * size)
    return Sample(spent, feeds[0].client.last_size / size)


def measure_sizes(
    master: Master, loop: asyncio.AbstractEventLoop, encoding: Encoding, options: Options
) -> dict[int, Sample]:
    with temporary_lab() as lab:
        feeds = [Feed(master, loop, proxy, encoding) for proxy in proxies.start_all(lab, master.address, POLICY)]
        for feed in feeds:
            feed.cycle(LEAST_AGENTS)
        return {size: measure_size(feeds, size, 3 if options.quick else 9) for size in options.sizes}


async def measure(encoding: Encoding, options: Options) -> dict[int, Sample]:
    async with Master() as master:
        for agent in range(max(LEAST_AGENTS, *options.sizes)):
            master.state.put_agent(agent, tasks=0)
        return await asyncio.to_thread(measure_sizes, master, asyncio.get_running_loop(), encoding, options)


def run(options: Options) -> None:
    most_agents = 10 if options.quick else 100
    real_sizes = {size: min(size, most_agents) for size in options.sizes}
    real = offer_cost.measure(options.encodings, list(set(real_sizes.values())), 10 if options.quick else 30)
    report.table(
        f"CPU for an offer and its part of the DECLINE, in µs, beside {proxies.versions()}. "
        f"The real master's is for making it alone, in events of at most {most_agents}:",
        *("Encoding", "Offers in an event", "Bytes (real)", "nginx", "HAProxy", "Gate", "Real master"),
        *("Gate / nginx", "Gate / real master"),
    )
    for name in options.encodings:
        for size, sample in asyncio.run(measure(ENCODINGS[name], options)).items():
            spent, master = sample.cpu_seconds, real[name, real_sizes[size]]
            report.row(
                name,
                f"{size:,}",
                f"{sample.size:.0f} ({master.size:.0f})",
                *map(report.micros, (spent["nginx"], spent["HAProxy"], spent["gate"], master.cpu_seconds)),
                report.ratio(spent["gate"], spent["nginx"], MOST_TIMES_NGINX[name]),
                report.ratio(spent["gate"], master.cpu_seconds, MOST_OF_THE_MASTER),
            )
