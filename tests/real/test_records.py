"""The records of use are right, or say that they are not, whatever happens to disks, clocks and gates."""

import csv
import io
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from lab import Contender, Framework, Job, hollow_cluster, now, rule, wait, worker

TEAM = rule("*", 'group = "team"')


def billed(lab, *words, **where):
    return sum(row["allocated"].get("cpus", 0) for row in lab.ask("usage", "--flat", *words, **where))


def is_right(lab, start, *jobs, **where):
    before = lab.mean(*jobs, since=start) * (now() - start)
    bill = billed(lab, **where)
    return 0.98 * before <= bill <= 1.02 * lab.mean(*jobs, since=start) * (now() - start)


def busy(lab, **where):
    return [
        Job(lab, "long", cpus=2, seconds=600, wanted=4, **where),
        Job(lab, "short", cpus=1, seconds=2, wanted=12, **where),
    ]


@pytest.mark.parametrize("file", ["usage.sqlite", "offergate.sqlite"])
def test_a_file_that_cannot_be_written_before_a_crash_loses_and_doubles_nothing(lab, file):
    hollow_cluster(lab, 2)
    lab.gate(TEAM)
    start = now()
    jobs = busy(lab)
    assert wait(lambda: billed(lab) > 20)
    with closing(sqlite3.connect(lab.dir / "state" / file, isolation_level=None)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        time.sleep(8)
        assert ("INCOMPLETE" in lab.cli("usage").stdout) == (file == "usage.sqlite")
        lab.stop_gate()
    lab.start_gate()
    assert wait(lambda: is_right(lab, start, *jobs), 15)


def test_a_lost_file_is_missing_in_every_format_and_budgets_outlast_it(lab):
    hollow_cluster(lab, 1)
    lab.gate(TEAM + '[groups.team]\nbudget = { cpus = "1h", per = "month" }\n')
    Job(lab, "job", cpus=4, seconds=600, wanted=2)
    assert wait(lambda: billed(lab) > 30)
    lab.stop_gate(signal.SIGTERM)
    for file in (lab.dir / "state").glob("usage.sqlite*"):
        file.unlink()
    lab.start_gate()
    assert wait(lambda: lab.cli("usage").returncode == 1)
    assert "--partial" in lab.cli("usage", "--json").stderr
    assert lab.ask("usage", "--partial")[0]["missing_seconds"] > 3
    [row] = csv.DictReader(io.StringIO(lab.cli("usage", "--csv", "--partial").stdout))
    assert float(row["missing_seconds"]) > 3 and row["since"] < row["until"] and "MiB" in row["units"]
    assert lab.ask("groups")[0]["budget"]["spent"]["cpus"] > 30


def test_a_wrong_clock_prunes_expires_and_charges_nothing(lab):
    hollow_cluster(lab, 2)
    lab.gate(TEAM + '[groups.team]\nbudget = { cpus = "1h", per = "month" }\n')
    start = now()
    jobs = busy(lab)
    lab.ask("override", "team", "--limits", "cpus:40", "--for", "7d")
    assert wait(lambda: billed(lab) > 20)
    lab.stop_gate(signal.SIGTERM)
    offset = lab.dir / "offset"
    offset.write_text("+730d\n")
    [library] = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    faked = {"FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    lab.start_gate(LD_PRELOAD=str(library), NO_FAKE_STAT="1", **faked)
    for jump, words in (("+730d", "ahead of"), ("-40d", "behind")):
        offset.write_text(jump + "\n")
        assert wait(lambda words=words: words in str(lab.ask("status")["warnings"]))
        assert wait(lambda: is_right(lab, start, *jobs), 15)
        assert lab.ask("overrides")[0]["in_force"] and lab.ask("groups")[0]["budget"]["part"] < 0.5
    assert lab.cli("whatif", "--save", lab.dir / "saved").returncode == 0


def test_every_gate_has_the_whole_bill_and_all_orders_though_disks_are_lost(lab):
    path = f"zk://{lab.zookeeper()}/offergate"
    hollow_cluster(lab, 2)
    first = Contender(lab, TEAM, path)
    second = Contender(lab, TEAM, path)
    assert wait(first.is_active)
    start = now()
    jobs = busy(lab, url=first.listen)
    for going, staying, how in ((first, second, signal.SIGKILL), (second, first, signal.SIGTERM)):
        lab.ask("override", "team", "--limits", "cpus:40", "--for", "1h", "--note", going.name, admin=going.admin)
        time.sleep(4)
        assert wait(lambda staying=staying: is_right(lab, start, *jobs, admin=staying.admin), 15)
        going.stop(how)
        shutil.rmtree(lab.dir / going.name)
        for job in jobs:
            job.url = staying.listen
        assert wait(staying.is_active)
        going.start()
    assert wait(lambda: all(is_right(lab, start, *jobs, admin=gate.admin) for gate in (first, second)), 15)
    orders = lab.ask("log", "--reason", "overridden", admin=first.admin)
    assert [order["actor"] for order in orders] == ["anonymous"] * 2


def test_a_gate_that_has_missed_a_term_says_so_until_the_other_is_back(lab):
    path = f"zk://{lab.zookeeper()}/offergate"
    hollow_cluster(lab, 2)
    first = Contender(lab, TEAM, path)
    assert wait(first.is_active)
    start = now()
    jobs = busy(lab, url=first.listen)
    time.sleep(4)
    first.stop(signal.SIGTERM)
    second = Contender(lab, TEAM, path)
    for job in jobs:
        job.url = second.listen
    assert wait(lambda: f"The gate at {first.listen} was active" in lab.cli("usage", admin=second.admin).stderr)
    assert lab.cli("usage", admin=second.admin).returncode == 1
    first.start()
    assert wait(lambda: lab.cli("usage", admin=second.admin).returncode == 0)
    assert wait(lambda: is_right(lab, start, *jobs, admin=second.admin), 15)


def test_upgrades_in_quick_succession_keep_the_gate_and_the_bill(lab):
    hollow_cluster(lab, 2)
    lab.gate(TEAM)
    start = now()
    jobs = busy(lab)
    for pause in [2, 0.1, 0.02, 0.5, 0.01, 0.05, 1.5, 0.03] * 3:
        time.sleep(pause)
        lab.process.send_signal(signal.SIGUSR2)
    time.sleep(3)
    assert lab.process.poll() is None
    assert wait(lambda: is_right(lab, start, *jobs), 10)


def test_dates_and_months_are_those_of_the_time_zone(lab):
    hollow_cluster(lab, 1)
    lab.gate('[sharing]\ntime_zone = "Pacific/Kiritimati"\n')
    Job(lab, "job", cpus=1, seconds=600, wanted=2)
    local = subprocess.check_output(["date", "+%FT%T", "-d", "1 hour ago"], text=True, env={"TZ": "<+14>-14"}).strip()
    assert wait(lambda: billed(lab, "--since", local) > 0)
    [row] = csv.DictReader(io.StringIO(lab.cli("usage", "--csv", "--month", local[:7]).stdout))
    assert row["since"] == f"{local[:7]}-01T00:00:00+14:00"
    assert lab.cli("usage", "--month", "2027-13").returncode == 2


def test_an_agent_that_wants_credentials_is_named_until_the_gate_has_them(lab):
    lab.cluster(0)
    (lab.dir / "credentials").write_text('{"credentials": [{"principal": "offergate", "secret": "secret"}]}')
    (lab.dir / "secret").write_text("secret")
    lab.agent("cpus:4;mem:4096", "--authenticate_http_readonly", f"--http_credentials={lab.dir}/credentials")
    lab.await_agents()
    lab.gate(proxy='measure_interval = "1s"')
    Framework(lab, "job", worker(tasks=1))
    assert wait(lambda: "agent0  it needs credentials" in lab.cli("status").stdout), lab.cli("status").stdout
    lab.write_config("", 'measure_interval = "1s"', 'principal = "offergate"\nsecret_file = "secret"')
    assert wait(lambda: lab.ask("frameworks")[0]["measured"] and not lab.ask("status")["unmeasured"])
