"""What another process has used."""

import ctypes
import re
import time
from pathlib import Path

_libc = ctypes.CDLL(None)


def cpu_seconds(pid: int) -> float:
    """The scheduler's own count, as in schedstat, but it keeps the threads that have ended."""
    clock = ctypes.c_int()
    assert _libc.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0, f"process {pid} has ended"
    return time.clock_gettime(clock.value)


def cpu_at_rest(pid: int) -> float:
    """A master goes on working after it has answered."""
    while True:
        before = cpu_seconds(pid)
        time.sleep(0.008)
        if cpu_seconds(pid) == before:
            return before


def resident_bytes(pid: int) -> int:
    return _status(pid, "VmRSS")


def peak_bytes(pid: int) -> int:
    return _status(pid, "VmHWM")


def open_files(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def _status(pid: int, field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0]) * 1024
