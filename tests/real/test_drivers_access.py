"""Which drivers get in: authentication, and the addresses that the gate dials and signs with."""

import json
import signal
import socket

import pytest

from lab import Driver, Relay, basic, free_address, request, wait
from lab.drivers import running

SECRET = "hunter2-of-ana"
AS_JSON = json.dumps({"credentials": [{"principal": "ana", "secret": SECRET}]})
AS_TEXT = f"bob other\nana {SECRET}\n"
HTTP_AUTHENTICATION = ("--authenticate_http_frameworks", "--http_framework_authenticators=basic")


def secured(lab, *flags):
    (lab.dir / "masters").write_text(AS_JSON)
    lab.cluster(1, f"--credentials={lab.dir}/masters", *flags)


def names(lab):
    return [framework["name"] for framework in lab.get("/frameworks")["frameworks"]]


def logs_together(lab, *parts):
    return wait(lambda: any(all(part in line for part in parts) for line in lab.log("gate").splitlines()))


@pytest.mark.parametrize(("text", "flags"), [(AS_JSON, HTTP_AUTHENTICATION), (AS_TEXT, ())], ids=["json", "text"])
@pytest.mark.every_release
def test_only_the_right_secret_gets_in_also_after_a_restart_and_it_is_kept_nowhere(lab, text, flags):
    secured(lab, "--authenticate_frameworks", *flags)
    (lab.dir / "credentials").write_text(text)
    lab.gate(proxy='driver_credentials = "credentials"')
    good = running(lab, principal="ana", secret=SECRET)
    wrong = Driver(lab, "wrong", principal="ana", secret="guess")
    claiming = Driver(lab, "claiming", principal="ana")
    wrong.sees("error", message="Master refused authentication")
    claiming.sees("error", message="Framework is not authenticated")
    assert names(lab) == ["job"] and lab.at_master(good)["principal"] == "ana"
    assert logs_together(lab, "failed to authenticate", "proxy.driver_credentials")

    lab.stop_gate()
    lab.start_gate()
    good.sees("update", state="TASK_RUNNING", reason="REASON_RECONCILIATION")
    kept = b"".join(file.read_bytes() for file in [lab.dir / "gate.log", *(lab.dir / "state").iterdir()])
    header = basic("ana", SECRET)["Authorization"].split()[1]
    assert good.id.encode() in kept and SECRET.encode() not in kept and header.encode() not in kept


def test_a_driver_cannot_authenticate_as_one_principal_and_register_as_another(lab):
    secured(lab)
    (lab.dir / "credentials").write_text(AS_TEXT)
    lab.gate(proxy='driver_credentials = "credentials"')
    posing = Driver(lab, "posing", principal="ana", credential={"principal": "bob", "secret": "other"})
    assert "does not match authenticated principal 'bob'" in posing.sees("error")["message"]
    unnamed = running(lab, credential={"principal": "bob", "secret": "other"})
    assert names(lab) == ["job"] and lab.at_master(unnamed)["principal"] == "bob"


@pytest.mark.parametrize("flag", ["--authenticate_frameworks", "--authenticate"])
def test_without_credentials_the_gate_is_no_way_around_the_masters_authentication(lab, flag):
    secured(lab, flag)
    lab.gate()
    anonymous = Driver(lab, "anonymous")
    known = Driver(lab, "known", principal="ana", secret=SECRET)
    assert "needs proxy.driver_credentials" in anonymous.sees("error")["message"]
    assert known.sees("error") and lab.logs("proxy.driver_credentials is not set") and not names(lab)


def test_the_old_name_of_the_masters_flag_may_also_turn_it_off(lab):
    lab.cluster(0, "--authenticate=false")
    lab.gate()
    assert Driver(lab, "job").sees("registered")


def test_a_driver_is_dialled_at_another_address_only_once_the_config_allows_it(lab):
    lab.cluster(0)
    lab.gate()
    port = free_address().split(":")[1]
    d = Driver(lab, "job", failover_timeout=2, env={"LIBPROCESS_IP": "127.0.0.2", "LIBPROCESS_PORT": port})
    assert logs_together(lab, "connects from 127.0.0.1", f"dialled at 127.0.0.2:{port}", "proxy.driver_networks")
    assert not names(lab)
    lab.write_config("", 'driver_networks = ["127.0.0.2/32"]')
    assert d.sees("registered")


def test_a_driver_that_cannot_be_dialled_is_logged_with_both_addresses(lab):
    lab.cluster(0)
    lab.gate()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        # The second port is open, but another process has it.
        for port in (str(closed.getsockname()[1]), lab.leader().split(":")[1]):
            Driver(lab, "job", env={"LIBPROCESS_ADVERTISE_PORT": port})
            assert logs_together(lab, f"cannot dial a driver at 127.0.0.1:{port}", f"reached {lab.listen}")
    assert not names(lab)


def test_behind_nat_a_driver_retries_without_a_second_framework_until_advertise_is_set(lab):
    lab.cluster(1)
    lab.gate()
    nat = Relay(lab, lab.listen)
    # A driver retries at least ten times in its failover_timeout.
    d = Driver(lab, "job", url=nat.address, tasks=1, failover_timeout=2)
    assert logs_together(lab, "ignores the gate", f"signs as master@{lab.listen}", "proxy.advertise")
    assert nat.heard.count(b"/mesos.scheduler.Call") > 2 and names(lab) == ["job"] and not d.id

    lab.write_config("", f'advertise = "{nat.address}"')
    d.sees("update", state="TASK_RUNNING")
    lab.stop_gate(signal.SIGTERM)
    lab.start_gate()
    d.sees("update", state="TASK_RUNNING", reason="REASON_RECONCILIATION")
    assert names(lab) == ["job"] and not lab.get("/frameworks")["completed_frameworks"]


def test_a_malformed_message_is_refused_with_its_cause(lab):
    lab.cluster(0)
    lab.gate()
    path = "/master/mesos.scheduler.Call"
    sender = {"Libprocess-From": f"scheduler@{free_address()}"}
    for headers, cause in [
        ({"Libprocess-From": "nobody"}, b"PID"),
        (sender | {"Content-Length": "99999999"}, b"16 MiB"),
    ]:
        status, _, body = request(lab.url, "POST", path, headers=headers)
        assert status == 400 and cause in body
