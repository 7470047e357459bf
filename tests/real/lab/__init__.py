"""What the real-Mesos tests and the benchmarks are built from."""

from .basics import JSON, basic, free_address, freeze, now, request, resources, scalars, status_of, wait
from .cluster import AGENT, Lab, rule, temporary_lab
from .drivers import Driver, ScriptedDriver
from .fleet import Job, hollow_cluster, misplaced
from .frameworks import Framework, idle, ignore, worker
from .gates import Contender
from .relay import Relay
from .schema import Codec, Protobuf

__all__ = [
    "AGENT",
    "JSON",
    "Codec",
    "Contender",
    "Driver",
    "Framework",
    "Job",
    "Lab",
    "Protobuf",
    "Relay",
    "ScriptedDriver",
    "basic",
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
