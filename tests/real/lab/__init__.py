"""What the real-Mesos tests and the benchmarks are built from."""

from .basics import JSON, basic, endpoint, free_address, freeze, now, request, resources, scalars, status_of, wait
from .cluster import AGENT, Lab, rule, temporary_lab
from .drivers import Driver, ScriptedDriver
from .encodings import Json, Protobuf
from .fleet import Job, hollow_cluster, misplaced
from .frameworks import Framework, idle, ignore, worker
from .gates import Contender
from .relay import Relay

__all__ = [
    "AGENT",
    "JSON",
    "Contender",
    "Driver",
    "Framework",
    "Job",
    "Json",
    "Lab",
    "Protobuf",
    "Relay",
    "ScriptedDriver",
    "basic",
    "endpoint",
    "free_address",
    "freeze",
    "hollow_cluster",
    "idle",
    "ignore",
    "misplaced",
    "now",
    "request",
    "resources",
    "rule",
    "scalars",
    "status_of",
    "temporary_lab",
    "wait",
    "worker",
]
