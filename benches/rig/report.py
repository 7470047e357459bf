"""Markdown output."""

import os
import platform
import re
import shlex
import sys
from pathlib import Path


def preamble() -> None:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    print(
        f"`{shlex.join(['benches/run', *sys.argv[1:]])}` on {len(os.sched_getaffinity(0))} cores of {models[0]}, "
        f"{memory:.0f} GiB, Linux {platform.release()}. The load average before it is {os.getloadavg()[0]:.1f}."
    )


def table(caption: str, *columns: str) -> None:
    print(f"\n{caption}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def ratio(figure: float, peer: float, most: float) -> str:
    return f"{figure / peer:.2f}× (≤ {most:g}: {verdict(figure <= peer * most)})"


def micros(seconds: float) -> str:
    figure = seconds * 1e6
    if figure < 10:
        return f"{figure:.2f}"
    if figure < 100:
        return f"{figure:.1f}"
    return f"{figure:,.0f}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f}"
