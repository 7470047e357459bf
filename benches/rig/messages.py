"""Messages with the fields and sizes of a real Mesos's. Marks such as `<agent>` are for a `Template`."""

from typing import Any

from lab import resources
from lab.basics import AGENT_CAPABILITIES, PORTS

MASTER = "5e0c1a52-73d4-4b8e-9f61-2ac7d90b3e48"
FRAMEWORK_ID = {"value": f"{MASTER}-<fw>"}
AGENT_ID = {"value": f"{MASTER}-S<agent>"}
OFFER_ID = {"value": f"{MASTER}-O<offer>"}
TASK_ID = {"value": "worker.<number>"}
HOSTNAME = "node<agent>.example.com"
UUID = "XgwaUnPUS46fYSrH2Qs+SA=="
ROLE = "batch"
ATTRIBUTES = {"rack": "r12", "zone": "east-b", "kind": "general"}
AGENT_CPUS = 16
TASK_CPUS = 2
MEM_PER_CPU = 4096

_ALLOCATION = {"allocation_info": {"role": ROLE}}
_ATTRIBUTES = [{"name": name, "type": "TEXT", "text": {"value": text}} for name, text in ATTRIBUTES.items()]
_TIME = {"nanoseconds": 1_700_000_000 * 10**9}


def number_in(identifier: str) -> int:
    """What was filled into the mark at the end of an id."""
    return int(identifier[len(identifier.rstrip("0123456789")) :])


def cpus_in(offer: Any) -> float:
    return sum(resource.scalar.value for resource in offer.resources if resource.name == "cpus")


def framework_info(name: str, user: str) -> dict:
    return {"user": user, "name": name, "roles": [ROLE], "capabilities": [{"type": "MULTI_ROLE"}]}


def subscribe(name: str, user: str) -> dict:
    return {"type": "SUBSCRIBE", "subscribe": {"framework_info": framework_info(name, user)}}


def call(framework_id: dict, kind: str, payload: dict | None = None) -> dict:
    return {"framework_id": framework_id, "type": kind} | ({kind.lower(): payload} if payload else {})


def decline(offer_ids: list[dict], refuse: float) -> dict:
    return {"offer_ids": offer_ids, "filters": {"refuse_seconds": refuse}}


def accept(offer_id: dict, agent_id: dict) -> dict:
    task = {
        "name": "worker",
        "task_id": TASK_ID,
        "agent_id": agent_id,
        "resources": _allocated(_compute(TASK_CPUS)),
        "command": {"value": "exec /opt/worker/bin/worker --queue batch --once"},
    }
    return decline([offer_id], 5) | {"operations": [{"type": "LAUNCH", "launch": {"task_infos": [task]}}]}


def acknowledge(agent_id: dict) -> dict:
    return {"agent_id": agent_id, "task_id": TASK_ID, "uuid": UUID}


def offer(cpus: float) -> dict:
    return {
        "id": OFFER_ID,
        "framework_id": FRAMEWORK_ID,
        "agent_id": AGENT_ID,
        "hostname": HOSTNAME,
        "url": {
            "scheme": "http",
            "address": {"hostname": HOSTNAME, "ip": "127.0.0.1", "port": 5051},
            "path": "/slave(1)",
        },
        "resources": _allocated(_everything(cpus)),
        "attributes": _ATTRIBUTES,
        **_ALLOCATION,
    }


def status(state: str) -> dict:
    return {
        "task_id": TASK_ID,
        "state": state,
        "source": "SOURCE_EXECUTOR",
        "agent_id": AGENT_ID,
        "executor_id": TASK_ID,
        "timestamp": _TIME["nanoseconds"] / 1e9,
        "uuid": UUID,
        "container_status": {
            "container_id": {"value": MASTER},
            "network_infos": [{"ip_addresses": [{"protocol": "IPv4", "ip_address": "127.0.0.1"}]}],
            "executor_pid": 12345,
        },
    }


def task_entry() -> dict:
    return {
        "name": "worker",
        "task_id": TASK_ID,
        "framework_id": FRAMEWORK_ID,
        "agent_id": AGENT_ID,
        "state": "TASK_RUNNING",
        "resources": _allocated(_compute(TASK_CPUS)),
        "statuses": [status("TASK_RUNNING")],
        "status_update_state": "TASK_RUNNING",
        "status_update_uuid": UUID,
    }


def framework_entry(name: str, user: str, tasks: int) -> dict:
    return {
        "framework_info": framework_info(name, user) | {"id": FRAMEWORK_ID},
        "active": True,
        "connected": True,
        "recovered": False,
        "registered_time": _TIME,
        "allocated_resources": _allocated(_compute(tasks * TASK_CPUS)) if tasks else [],
    }


def agent_entry(tasks: int) -> dict:
    total = _everything(AGENT_CPUS)
    return {
        "agent_info": {"hostname": HOSTNAME, "resources": total, "attributes": _ATTRIBUTES, "id": AGENT_ID},
        "active": True,
        "version": "1.11.0",
        "pid": "slave(1)@127.0.0.1:5051",
        "registered_time": _TIME,
        "total_resources": total,
        "allocated_resources": _allocated(_compute(tasks * TASK_CPUS)) if tasks else [],
        "capabilities": AGENT_CAPABILITIES,
    }


def _compute(cpus: float) -> list[dict]:
    return resources(cpus=float(cpus), mem=float(cpus * MEM_PER_CPU))


def _everything(cpus: float) -> list[dict]:
    return [entry | {"role": "*"} for entry in (PORTS, *_compute(cpus), *resources(disk=10000.0))]


def _allocated(entries: list[dict]) -> list[dict]:
    return [entry | _ALLOCATION for entry in entries]
