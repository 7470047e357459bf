"""What a call costs on a real master: direct, and through nginx, HAProxy and the gate."""

import asyncio
import statistics
from contextlib import ExitStack
from dataclasses import dataclass, field

from lab import rule, temporary_lab
from lab.encodings import ENCODINGS, Encoding
from rig import messages, process, proxies, report
from rig.client import Client
from rig.connections import Blocking
from rig.options import Options
from rig.proxies import Proxy
from rig.template import Template

KINDS = ("ACKNOWLEDGE", "DECLINE", "ACCEPT")
POLICY = rule("bench", 'group = "teams/{user}"\nlimits = { cpus = 4, mem = "12GiB" }') + (
    '[groups.teams]\nlimits = { cpus = "90%" }\n[groups."teams/*"]\nlimits = { cpus = 6 }'
)
# Times nginx's. 1.6 is about HAProxy's level, and an ACCEPT also has its tasks charged.
MOST_CPU = {"ACKNOWLEDGE": 1.6, "DECLINE": 1.6, "ACCEPT": 2}
GROUPS = 20
# Few, so that a slow spell of the machine falls on all routes alike.
CALLS_IN_A_TURN = 50


class Caller:
    """A framework that has declined its one offer and wants no more, so that the allocator stays idle."""

    def __init__(self, address: str, encoding: Encoding) -> None:
        self.address = address
        self.connection = Blocking(address)
        self.client = Client(encoding, self.connection)
        self.requests: dict[str, Template] = {}
        self.calls = 0

    async def start(self, user: str) -> None:
        await self.client.subscribe(self.address, user)
        [offer] = await self.client.take_offers(1)
        await self.client.call("SUPPRESS")
        await self.client.decline([offer])
        offer_id = {"value": offer.id.value}
        agent_id = {"value": offer.agent_id.value}
        payloads = {
            "ACKNOWLEDGE": messages.acknowledge(agent_id),
            "DECLINE": messages.decline([offer_id], 5),
            "ACCEPT": messages.accept(offer_id, agent_id),
        }
        self.requests = {kind: Template(self.client.request(kind, payload)) for kind, payload in payloads.items()}

    async def call(self, kind: str) -> float:
        self.calls += 1
        took = await self.connection.send(self.requests[kind].fill(number=self.calls))
        if kind == "ACCEPT":
            await self.client.expect("UPDATE")
        return took

    def close(self) -> None:
        self.client.close()
        self.connection.close()


@dataclass
class Sample:
    latencies: list[float] = field(default_factory=list)
    cpu_seconds: float = 0
    memory: int = 0

    def cpu(self) -> float:
        return self.cpu_seconds / len(self.latencies)

    def median(self) -> float:
        return statistics.median(self.latencies)

    def p99(self) -> float:
        return statistics.quantiles(self.latencies, n=100)[-1]


async def measure(callers: dict[Proxy, list[Caller]], kind: str, rounds: int) -> list[Sample]:
    samples = {route: Sample() for route in callers}
    for route in proxies.in_turns(list(callers), rounds):
        sample = samples[route]
        team = callers[route]
        before = process.cpu_seconds(route.pid)
        for _ in range(CALLS_IN_A_TURN):
            caller = team[len(sample.latencies) % len(team)]
            sample.latencies.append(await caller.call(kind))
        sample.cpu_seconds += process.cpu_seconds(route.pid) - before
        sample.memory = process.resident_bytes(route.pid)
    return list(samples.values())


async def measure_kinds(encoding: Encoding, frameworks: int, options: Options) -> dict[str, list[Sample]]:
    rounds = 1 if options.quick else 96
    with temporary_lab() as lab, ExitStack() as started:
        lab.cluster(1)
        [(address, master)] = lab.masters.items()
        routes = [Proxy("direct", address, master.pid), *proxies.start_all(lab, address, POLICY)]
        callers: dict[Proxy, list[Caller]] = {route: [] for route in routes}
        for route in routes:
            for number in range(frameworks):
                caller = Caller(route.address, encoding)
                await caller.start(user=f"team{number % GROUPS}")
                started.callback(caller.close)
                callers[route].append(caller)
        # To warm up.
        await measure(callers, options.calls[0], min(4, rounds))
        return {kind: await measure(callers, kind, rounds) for kind in options.calls}


def run(options: Options) -> None:
    results = {
        (name, frameworks, kind): samples
        for name in options.encodings
        for frameworks in options.frameworks
        for kind, samples in asyncio.run(measure_kinds(ENCODINGS[name], frameworks, options)).items()
    }
    labels = ("Encoding", "Frameworks", "Call")
    peers = ("nginx", "HAProxy", "Gate")
    print(f"\nThe peers are {proxies.versions()}.")
    for caption, first, figure, most in (
        ("CPU for a call, in µs:", "The master itself", Sample.cpu, MOST_CPU),
        ("Median latency, in µs:", "Direct", Sample.median, dict.fromkeys(KINDS, 1.15)),
        ("99th percentile of latency, in µs:", "Direct", Sample.p99, dict.fromkeys(KINDS, 1.5)),
    ):
        report.table(caption, *labels, first, *peers, "Gate / nginx")
        for case, samples in results.items():
            figures = [figure(sample) for sample in samples]
            _, nginx, _, gate = figures
            report.row(*case, *map(report.micros, figures), report.ratio(gate, nginx, most[case[-1]]))

    report.table("Resident memory, in MB:", *labels[:2], *peers, "Gate / nginx")
    for (name, frameworks, kind), samples in results.items():
        if kind == options.calls[-1]:
            sizes = [sample.memory for sample in samples[1:]]
            nginx, _, gate = sizes
            report.row(name, frameworks, *map(report.megabytes, sizes), f"{gate / nginx:.2f}×")
