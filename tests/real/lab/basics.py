"""Waiting, HTTP and resource lists."""

import base64
import http.client
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

JSON = {"Content-Type": "application/json", "Accept": "application/json"}
TERMINAL = {f"TASK_{state}" for state in "FINISHED FAILED KILLED LOST ERROR DROPPED GONE".split()}
PORTS = {"name": "ports", "type": "RANGES", "ranges": {"range": [{"begin": 31000, "end": 32000}]}}
AGENT_CAPABILITIES = [
    {"type": "MULTI_ROLE"},
    {"type": "HIERARCHICAL_ROLE"},
    {"type": "RESERVATION_REFINEMENT"},
    {"type": "RESOURCE_PROVIDER"},
    {"type": "RESIZE_VOLUME"},
    {"type": "AGENT_OPERATION_FEEDBACK"},
    {"type": "AGENT_DRAINING"},
    {"type": "TASK_RESOURCE_LIMITS"},
]
now = time.monotonic


def wait(condition: Callable[[], object], seconds: float = 40) -> bool:
    """Whether the condition came to hold. The limit only keeps a broken test from hanging."""
    start = now()
    while now() - start < seconds:
        if condition():
            return True
        time.sleep(0.02)
    return False


def freeze(process: subprocess.Popen) -> None:
    """Returns only once all its threads have stopped, which the signal alone does not wait for."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def _own_ports() -> Iterator[int]:
    """A hundred at a time. An abstract socket, which ends with its process, keeps other test runs off each hundred."""
    with ExitStack() as claims:
        for first in range(20000, 32700, 100):
            claim = claims.enter_context(socket.socket(socket.AF_UNIX))
            try:
                claim.bind(f"\0offergate-lab-ports-{first}")
            except OSError:
                continue
            yield from range(first, first + 100)


_ports = _own_ports()
_taking_a_port = threading.Lock()


def free_address() -> str:
    """Below the ephemeral range, so that no outgoing connection takes it meanwhile."""
    while True:
        with _taking_a_port:
            port = next(_ports)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return f"127.0.0.1:{port}"


def endpoint(address: str) -> tuple[str, int]:
    host, port = address.split(":")
    return host, int(port)


def request(
    address: str, method: str, path: str, body: bytes | None = None, headers: dict | None = None, timeout: float = 10
) -> tuple[int, dict, bytes]:
    connection = http.client.HTTPConnection(address, timeout=timeout)
    try:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, {k.lower(): v for k, v in reply.getheaders()}, reply.read()
    finally:
        connection.close()


def status_of(address: str, path: str, headers: dict | None = None) -> int | None:
    try:
        return request(address, "GET", path, headers=headers, timeout=2)[0]
    except (OSError, http.client.HTTPException):
        return None


def records(stream: http.client.HTTPResponse, decode: Callable[[bytes], dict]) -> Iterator[dict]:
    try:
        while length := stream.readline():
            yield decode(stream.read(int(length)))
    except (OSError, ValueError, AttributeError, http.client.HTTPException):
        return


def scalars(resources: list[dict]) -> dict[str, float]:
    total = {"cpus": 0.0, "mem": 0.0}
    for entry in resources:
        if entry["type"] == "SCALAR":
            total[entry["name"]] = total.get(entry["name"], 0) + entry["scalar"]["value"]
    return total


def resources(**amounts: float) -> list[dict]:
    return [{"name": k, "type": "SCALAR", "scalar": {"value": v}} for k, v in amounts.items()]


def basic(principal: str, secret: str) -> dict:
    return {"Authorization": "Basic " + base64.b64encode(f"{principal}:{secret}".encode()).decode()}
