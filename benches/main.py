"""Runs the parts that the command line names."""

import resource

import calls
import costs
import offers
import outcomes
import packing
import preemption
import replays
import scale
import size
import soak
import usage
import whatif
import worlds
from rig import options, report

PARTS = {
    "calls": calls.run,
    "offers": offers.run,
    "scale": scale.run,
    "outcomes": outcomes.run,
    "size": size.run,
    "costs": costs.run,
    "worlds": worlds.run,
    "packing": packing.run,
    "preemption": preemption.run,
    "usage": usage.run,
    "whatif": whatif.run,
    "replays": replays.run,
    "soak": soak.run,
    "turnover": soak.run_turnover,
}


def main() -> None:
    chosen = options.parse(list(PARTS), list(calls.KINDS), list(outcomes.WORKLOADS), list(size.WORKLOADS))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    report.preamble()
    if chosen.quick:
        print("\nA quick run is too short and too small for its figures and verdicts to mean anything.")
    for name in chosen.parts:
        print(f"\n### {name.capitalize()}", flush=True)
        PARTS[name](chosen)


if __name__ == "__main__":
    main()
