"""Both clients of mesos-go, as Debian has them."""

import os
import re
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab import Contender, rule, wait

CAP = rule("go", "limits = { cpus = 2 }")


@pytest.fixture(scope="session")
def clients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    env = os.environ | {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode"}
    command = ["go", "build", "-o", folder, "./on_mesos_go_v0", "./on_mesos_go_v1"]
    subprocess.run(command, cwd=Path(__file__).parent / "clients", env=env, check=True)
    return folder


def finishes_more(lab, count):
    before = lab.log("go").count("TASK_FINISHED")
    return wait(lambda: lab.log("go").count("TASK_FINISHED") >= before + count)


def peak(lab):
    [framework] = lab.get("/frameworks")["frameworks"]
    return lab.peak(SimpleNamespace(id=framework["id"]))


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_the_v1_client_keeps_to_its_cap(lab, clients, encoding):
    lab.cluster(2)
    lab.gate(CAP)
    client = lab.spawn("go", clients / "on_mesos_go_v1", lab.url, encoding)
    assert finishes_more(lab, 4), lab.log("go")
    assert peak(lab) == 2 and client.poll() is None


def test_the_v0_driver_finds_the_gate_in_its_state_and_each_of_its_calls_works(lab, clients):
    lab.cluster(2)
    (lab.dir / "credentials").write_text("ana secret\n")
    lab.gate(CAP, proxy='driver_credentials = "credentials"', activated=True)
    client = lab.spawn("go", clients / "on_mesos_go_v0", lab.url, "ana", "secret")
    assert finishes_more(lab, 6), lab.log("go")
    lab.stop_gate(signal.SIGTERM)
    lab.start_gate()
    assert finishes_more(lab, 2), lab.log("go")
    assert peak(lab) == 2
    for line in (f"REGISTERED master@{lab.listen}", "UPDATE 0 TASK_KILLED", "UPDATE unknown TASK_LOST"):
        assert line in lab.log("go")
    assert not re.search("OFFERS 0|^ERROR |DISCONNECTED", lab.log("go"), re.M)
    client.send_signal(signal.SIGUSR1)
    assert wait(lambda: not lab.get("/frameworks")["frameworks"])


def test_the_v0_driver_follows_the_gates_election(lab, clients):
    path = f"zk://{lab.zookeeper()}/offergate"
    lab.cluster(2)
    first = Contender(lab, CAP, path)
    Contender(lab, CAP, path)
    lab.spawn("go", clients / "on_mesos_go_v0", path)
    assert finishes_more(lab, 2), lab.log("go")
    first.stop(signal.SIGTERM)
    assert wait(lambda: "REREGISTERED" in lab.log("go")) and finishes_more(lab, 4), lab.log("go")
    assert peak(lab) == 2
