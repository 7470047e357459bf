"""The command line."""

import argparse
import random
from dataclasses import dataclass
from pathlib import Path

# What `--quick` makes of the options that are not given.
QUICK_DEFAULTS = {
    "frameworks": [2],
    "sizes": [1, 3],
    "agents": 200,
    "fleets": ["capped"],
    "worlds": 1,
    "mixed_worlds": 1,
    "first_seed": 0,
}


@dataclass(frozen=True)
class Options:
    parts: list[str]
    quick: bool
    encodings: list[str]
    frameworks: list[int]
    calls: list[str]
    sizes: list[int]
    agents: int
    workloads: list[str]
    fleets: list[str]
    trace: Path | None
    worlds: int
    mixed_worlds: int
    first_seed: int


def parse(parts: list[str], calls: list[str], workloads: list[str], fleets: list[str]) -> Options:
    parser = argparse.ArgumentParser(prog="benches/run", description="Prints benchmarks as Markdown tables.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; all by default")
    parser.add_argument("--quick", action="store_true", help="tiny and brief, only to show that a part still runs")

    def subset(flag: str, every: list, purpose: str) -> None:
        kind = type(every[0])
        choices = every if kind is str else None
        parser.add_argument(flag, nargs="+", type=kind, choices=choices, default=every, help=purpose)

    subset("--encodings", ["protobuf", "json"], "for calls and offers; scale takes the first")
    subset("--frameworks", [1, 200], "for calls")
    subset("--calls", calls, "for calls")
    subset("--sizes", [1, 10, 100, 1000], "for offers: how many in an event")
    parser.add_argument("--agents", type=int, default=50_000, help="for scale: the size of the larger cluster")
    subset("--workloads", workloads, "for outcomes")
    subset("--fleets", fleets, "for size")
    parser.add_argument("--trace", type=Path, help="for whatif: CSV with submit_time, duration, num_gpu and user")
    parser.add_argument("--worlds", type=int, default=1000, help="for worlds: how many")
    parser.add_argument("--mixed-worlds", type=int, default=30, help="for packing: how many drawn clusters")
    parser.add_argument(
        "--first-seed", type=int, default=random.randrange(10**9), help="for worlds and packing; random by default"
    )
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK_DEFAULTS)
    given = vars(parser.parse_args())
    if unknown := set(given["parts"]) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    return Options(**given | {"parts": given["parts"] or parts})
