"""Simulated clusters drawn from fresh seeds, each played with the gate and with Mesos tuned to the same policy."""

import os
import subprocess

from rig.options import Options

JUDGE = ["cargo", "test", "--locked", "--quiet", "--lib", "--", "--nocapture"]
# The test that judges each.
SIDES = {"with no `pack`": "never_worse", "with `pack`": "nor_is_it_when_it_packs"}


def run(options: Options) -> None:
    seeds = f"{options.first_seed}..{options.first_seed + options.worlds}"
    for side, test in SIDES.items():
        print(f"\nSeeds {seeds}, {side}:\n", flush=True)
        judge(test, seeds)


def judge(test: str, seeds: str) -> None:
    # The test fails if any world falls short, which the scorecard says too.
    judged = subprocess.run(
        [*JUDGE, test], env=os.environ | {"WORLDS": seeds}, capture_output=True, text=True, check=False
    )
    lines = judged.stdout.splitlines()
    scorecard = [line for line in lines if line.startswith("|")]
    if not scorecard or not any(line.endswith("worlds hold.") for line in lines):
        raise SystemExit(f"the test printed no scorecard:\n{judged.stdout}{judged.stderr}")
    print(*scorecard, sep="\n", end="\n\n")
    print(
        *(line for line in lines if line.startswith(("short", "The gate has")) or line.endswith("worlds hold.")),
        sep="\n",
    )
