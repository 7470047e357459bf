"""Simulated clusters drawn from fresh seeds, each played with the gate and with Mesos tuned to the same policy."""

import os
import random
import subprocess

from rig.options import Options

JUDGE = ["cargo", "test", "--locked", "--quiet", "--lib", "never_worse", "--", "--nocapture"]


def run(options: Options) -> None:
    first = random.randrange(10**9) if options.first_seed is None else options.first_seed
    seeds = f"{first}..{first + options.worlds}"
    print(f"\nSeeds {seeds}:\n", flush=True)
    # The test fails if any world falls short, which the scorecard says too.
    judged = subprocess.run(JUDGE, env=os.environ | {"WORLDS": seeds}, capture_output=True, text=True, check=False)
    lines = judged.stdout.splitlines()
    scorecard = [line for line in lines if line.startswith("|")]
    if not scorecard or not any(line.endswith("worlds hold.") for line in lines):
        raise SystemExit(f"the test printed no scorecard:\n{judged.stdout}{judged.stderr}")
    print(*scorecard, sep="\n", end="\n\n")
    print(*(line for line in lines if line.startswith("short") or line.endswith("worlds hold.")), sep="\n")
