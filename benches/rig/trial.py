"""Takes the gate's figures before one synthetic cluster."""

import asyncio
import gc
import re
import signal
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field

from lab import Lab, request, rule, temporary_lab
from lab.encodings import Encoding

from . import messages, process, proxies
from .churn import FRAMEWORKS_IN_A_GROUP, TASKS_OF_A_FRAMEWORK, Churn, Size
from .fleet import Fleet
from .stalls import Probe, Stall, until_quiet

ENGINE_COUNTERS = ("offergate_engine_busy_seconds_total", "offergate_engine_inputs_total")
BASELINE = "nothing else"
# Polls are rare, so they are counted for longer.
BUDGET_WINDOWS = 2


def policy(spare_cpus: int) -> str:
    """Leaves each framework and group a little headroom, so that offers are trimmed and all can compete."""
    cpus = TASKS_OF_A_FRAMEWORK * messages.TASK_CPUS + spare_cpus
    return rule("bench", f'group = "{{user}}"\nlimits = {{ cpus = {cpus} }}') + (
        f'[groups."team*"]\nlimits = {{ cpus = {cpus * FRAMEWORKS_IN_A_GROUP} }}'
    )


@dataclass
class Figures:
    """Memory is in bytes and time in seconds. `None` stands for what the gate does not serve."""

    at_rest: int = 0
    idle_subscription: float = 0
    steady: int = 0
    peak: int = 0
    snapshot_size: int = 0
    lost_launches: int = 0
    engine_time: float | None = None
    event_cpu: float = 0
    traffic: dict[str, float] = field(default_factory=dict)
    own_calls: dict[str, float] = field(default_factory=dict)
    stalls: dict[str, Stall | None] = field(default_factory=dict)


class Trial:
    def __init__(self, lab: Lab, master: Churn, fleet: Fleet) -> None:
        self.lab = lab
        self.master = master
        self.fleet = fleet
        self.pid = lab.process.pid
        self.figures = Figures()

    async def run(self, window: float) -> Figures:
        await self._subscribe()
        await self._populate()
        await self.master.run(window / 2)
        await self._count_own_calls(window * BUDGET_WINDOWS)
        async with self._without_snapshots():
            await self._time_events(window)
            self.figures.steady = process.resident_bytes(self.pid)
            await self._find_stalls(baseline_seconds=min(2, window))
        self.figures.peak = process.peak_bytes(self.pid)
        self.figures.snapshot_size = self.master.snapshot_size
        self.figures.lost_launches = self.master.lost_launches
        return self.figures

    async def _subscribe(self) -> None:
        size = self.master.size
        self.figures.at_rest = process.resident_bytes(self.pid)
        for number in range(size.frameworks):
            await self.fleet.subscribe(f"team{number % size.groups}")
        await until_quiet(self.pid)
        self.figures.idle_subscription = (process.resident_bytes(self.pid) - self.figures.at_rest) / size.frameworks

    async def _populate(self) -> None:
        await self.fleet.start_calling()
        async with self._without_snapshots():
            self.master.populate()
            await self._snapshot()
        await until_quiet(self.pid)

    async def _count_own_calls(self, seconds: float) -> None:
        before = self.master.gate_calls.copy()
        start = time.monotonic()
        await self.master.run(seconds)
        self.figures.own_calls = _rates(self.master.gate_calls - before, time.monotonic() - start)

    async def _time_events(self, seconds: float) -> None:
        earlier = await self._engine_counters()
        first = await self._engine_counters()
        before = self._traffic()
        cpu = process.cpu_seconds(self.pid)
        start = time.monotonic()
        await self.master.run(seconds)
        # On a busy machine, a short window can end before the first launch.
        await _until(lambda: self._traffic()["ACCEPT"] > before["ACCEPT"], "no task was launched")
        traffic = self._traffic() - before
        self.figures.event_cpu = (process.cpu_seconds(self.pid) - cpu) / traffic.total()
        self.figures.traffic = _rates(traffic, time.monotonic() - start)
        if last := await self._engine_counters():
            # Two scrapes in a row show what a scrape itself adds.
            scrape = [after - before for before, after in zip(earlier, first, strict=True)]
            busy, inputs = (after - before - own for before, after, own in zip(first, last, scrape, strict=True))
            self.figures.engine_time = busy / inputs

    async def _find_stalls(self, baseline_seconds: float) -> None:
        # A DECLINE takes the engine's lock, even if it names no offer.
        call = self.fleet.members[0].request("DECLINE", messages.decline([], 5))
        probe = Probe(self.pid, self.lab.listen, self.master.address, call)
        disturbances: dict[str, Callable[[], Awaitable[object]]] = {
            BASELINE: lambda: asyncio.sleep(baseline_seconds),
            "a metrics scrape": lambda: self._get("/metrics"),
            "a dashboard poll": lambda: self._get("/api/v1/frameworks", "/api/v1/status"),
            "a reload": self._reload,
            "a state snapshot": self._snapshot,
        }
        for name, disturb in disturbances.items():
            try:
                self.figures.stalls[name] = await probe.during(disturb)
            except NotServed:
                self.figures.stalls[name] = None

    @asynccontextmanager
    async def _without_snapshots(self) -> AsyncIterator[None]:
        """One would otherwise fall into some measurements and not into others."""
        self.master.gives_snapshots.clear()
        await until_quiet(self.pid)
        yield
        self.master.gives_snapshots.set()

    async def _snapshot(self) -> None:
        sent = self.master.snapshots_sent
        self.master.add_agent()
        self.master.gives_snapshots.set()
        await _until(lambda: self.master.snapshots_sent > sent, "the gate asked for no snapshot")
        self.master.gives_snapshots.clear()

    async def _reload(self) -> None:
        log = self.lab.dir / "gate.log"
        with log.open() as news:
            news.seek(log.stat().st_size)
            self.lab.write_config(policy(spare_cpus=6), mesos=f'masters = "{self.master.address}"')
            self.lab.process.send_signal(signal.SIGHUP)
            await _until(lambda: "reloaded the config" in news.read(), "the gate did not reload")

    async def _get(self, *paths: str) -> list[bytes]:
        replies = await asyncio.gather(*(asyncio.to_thread(request, self.lab.admin, "GET", path) for path in paths))
        statuses = {status for status, _, _ in replies}
        if 404 in statuses:
            raise NotServed
        assert statuses == {200}, f"{paths} got {statuses}"
        return [body for _, _, body in replies]

    async def _engine_counters(self) -> list[float] | None:
        try:
            [metrics] = await self._get("/metrics")
        except NotServed:
            return None
        series = [re.findall(rf"\n{name}(?:{{.*}})? (\S+)", "\n" + metrics.decode()) for name in ENGINE_COUNTERS]
        return [sum(map(float, values)) for values in series] if all(series) else None

    def _traffic(self) -> Counter[str]:
        return self.master.sent + self.master.framework_calls


class NotServed(Exception):
    """The admin port has no such path."""


async def measure(size: Size, encoding: Encoding, window: float) -> Figures:
    # A collection of this many objects would look like a stall.
    gc.disable()
    async with Churn(size) as master:
        with temporary_lab() as lab:
            gate = await asyncio.to_thread(proxies.start_gate, lab, master.address, policy(spare_cpus=4))
            with closing(Fleet(gate.address, encoding, first_task=size.tasks)) as fleet:
                figures = await Trial(lab, master, fleet).run(window)
    gc.enable()
    return figures


async def _until(condition: Callable[[], bool], complaint: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, complaint
        await asyncio.sleep(0.02)


def _rates(counts: Counter[str], seconds: float) -> dict[str, float]:
    return {name: count / seconds for name, count in counts.items()}
