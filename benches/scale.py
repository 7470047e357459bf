"""The gate before a synthetic master with the largest of clusters, and with a tenth of it."""

import asyncio
import resource
import sys

from lab.encodings import ENCODINGS
from rig import report, trial
from rig.churn import Size
from rig.options import Options
from rig.stalls import Stall
from rig.trial import Figures

GROWTH = 10
MOST_SLOWDOWN = 1.5
MOST_AT_REST = 16e6
MOST_FOR_A_SUBSCRIPTION = 128 * 1024
MOST_MEMORY = 768e6
# Linear, give or take what an allocator rounds up.
MOST_MEMORY_GROWTH = GROWTH * 1.1
MOST_STALL = 0.010
POLLS = ("GET_STATE", "GET_AGENTS", "GET_FRAMEWORKS", "GET_MASTER", "leader check")


def line(label: str, small: float, large: float, target: str = "", is_met: bool = True) -> None:
    ratio = f"{large / small:.2f}×" if small else ""
    verdict = f"{target}: {report.verdict(is_met)}" if target else ""
    report.row(label, f"{small:,.1f}", f"{large:,.1f}", ratio, verdict)


def time_lines(small: Figures, large: Figures) -> None:
    for kind in sorted(small.traffic | large.traffic):
        line(f"Load: {kind} a second", small.traffic.get(kind, 0), large.traffic.get(kind, 0))
    line("Launches lost to a reclaimed offer", small.lost_launches, large.lost_launches)
    label = "Engine time for an event, µs"
    target = f"≤ {MOST_SLOWDOWN}×"
    if small.engine_time is None or large.engine_time is None:
        report.row(
            label, "", "", "", f"{target}: **not measured**, /metrics lacks {' or '.join(trial.ENGINE_COUNTERS)}"
        )
    else:
        is_met = large.engine_time <= small.engine_time * MOST_SLOWDOWN
        line(label, small.engine_time * 1e6, large.engine_time * 1e6, target, is_met)
    line("The whole gate's CPU for an event, µs", small.event_cpu * 1e6, large.event_cpu * 1e6)


def memory_lines(small: Figures, large: Figures) -> None:
    for label, figure, unit, most in (
        ("Memory at rest, MB", "at_rest", 1e6, MOST_AT_REST),
        ("Memory for an idle subscription, KiB", "idle_subscription", 1024, MOST_FOR_A_SUBSCRIPTION),
    ):
        sizes = getattr(small, figure), getattr(large, figure)
        line(label, *(size / unit for size in sizes), f"< {most / unit:g}", max(sizes) < most)
    for figure in ("steady", "peak"):
        less = getattr(small, figure)
        more = getattr(large, figure)
        is_met = more < MOST_MEMORY and more - large.at_rest <= (less - small.at_rest) * MOST_MEMORY_GROWTH
        line(f"{figure.capitalize()} memory, MB", less / 1e6, more / 1e6, f"< {MOST_MEMORY / 1e6:g}, linear", is_met)
    line("Size of a snapshot, MB", small.snapshot_size / 1e6, large.snapshot_size / 1e6)


def own_call_lines(small: Figures, large: Figures) -> None:
    def rates(*kinds: str) -> list[float]:
        return [sum(figures.own_calls.get(kind, 0) for kind in kinds) for figures in (small, large)]

    for kind in sorted({*small.own_calls, *large.own_calls} - set(POLLS)):
        line(f"The gate's own {kind} a second", *rates(kind))
    line("The gate's polls a second", *rates(*POLLS))
    line("Of those, GET_STATE a minute", *(rate * 60 for rate in rates("GET_STATE")))


def stall_cells(stall: Stall, baseline: Stall) -> list[str]:
    is_met = stall.through_gate <= baseline.through_gate + MOST_STALL
    return [
        *(f"{seconds * 1e3:,.1f}" for seconds in (stall.through_gate, stall.direct, stall.cpu_seconds)),
        f"{stall.through_gate / baseline.through_gate:.2f}×",
        "" if stall is baseline else report.verdict(is_met),
    ]


def stall_table(results: dict[Size, Figures]) -> None:
    report.table(
        "The slowest call while the gate does something else, in ms:",
        *("Agents", "During", "Through the gate", "Direct", "The gate's CPU", "Gate / baseline"),
        f"≤ baseline + {MOST_STALL * 1e3:g}",
    )
    for size, figures in results.items():
        for name, stall in figures.stalls.items():
            absent = ["", "", "", "", "**not measured**, the admin port answers 404"]
            cells = stall_cells(stall, figures.stalls[trial.BASELINE]) if stall else absent
            report.row(f"{size.agents:,}", name, *cells)


def run(options: Options) -> None:
    sizes = [Size(options.agents // GROWTH), Size(options.agents)]
    window = 0.25 if options.quick else 15
    encoding = options.encodings[0]
    # Each subscription has two ends here, and two in the gate.
    files = 2 * sizes[1].frameworks + 1000
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < files:
        sys.exit(f"scale needs {files} open files: raise `ulimit -Hn`, or lower --agents")

    results = {size: asyncio.run(trial.measure(size, ENCODINGS[encoding], window)) for size in sizes}
    columns = [
        f"{size.agents:,} agents, {size.frameworks:,} frameworks, {size.groups} groups, {size.tasks:,} tasks"
        for size in sizes
    ]
    report.table(f"Under the same load, in {encoding}:", "Figure", *columns, "Large / small", "Target")
    time_lines(*results.values())
    memory_lines(*results.values())
    own_call_lines(*results.values())
    stall_table(results)
