"""Real Spark and other published frameworks, unmodified, under a cap."""

import os
import re
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab import free_address, rule, wait

CLIENTS = Path(__file__).parent / "clients"


def capped_cluster(lab, cpus, **gate):
    """Executors bind to their agent's hostname, so that must be a loopback address."""
    lab.cluster([])
    for number in (1, 2):
        lab.agent("cpus:4;mem:4096", f"--hostname=127.0.0.{number}")
    lab.await_agents()
    lab.gate(rule("*", f"limits = {{ cpus = {cpus} }}"), **gate)


def the_framework(lab):
    listed = lab.get("/frameworks")
    [entry] = listed["frameworks"] + listed["completed_frameworks"]
    return SimpleNamespace(id=entry["id"])


def submit(lab, spark, steps, *settings, log="spark", script=None):
    settings += ("executor.memory=512m", "driver.memory=512m", "ui.enabled=false", f"local.dir={lab.dir}")
    settings += ("driver.host=127.0.0.1", f"driver.port={free_address().split(':')[1]}")
    confs = [word for setting in settings for word in ("--conf", f"spark.{setting}")]
    command = [spark / "spark-submit", "--master", f"mesos://{lab.url}", *confs]
    command += [script] if script else ["--class", "Job", f"local://{spark.parent}/job.jar"]
    port = free_address().split(":")[1]
    return lab.spawn(log, *command, steps, LIBPROCESS_PORT=port)


def assert_right(lab, process, tasks):
    assert process.wait(150) == 0, lab.log("spark")[-3000:]
    assert f"RESULT {sum(n * n for n in range(tasks + 1))}" in lab.log("spark")
    assert not re.search("Lost executor|is now TASK_(LOST|FAILED|ERROR|DROPPED)", lab.log("spark"))


def test_spark_fills_its_cap_and_keeps_its_executors_through_a_crash_of_the_gate(lab, spark):
    capped_cluster(lab, 5, activated=True)
    job = submit(lab, spark, "work=60x1", "mesos.task.labels=market:emea")
    assert wait(lambda: "Finished task" in lab.log("spark"), 90), lab.log("spark")[-3000:]
    lab.stop_gate(signal.SIGKILL)
    lab.start_gate()
    assert wait(lambda: "label market=emea" in lab.cli("explain", the_framework(lab).id).stdout)
    assert_right(lab, job, 60)
    assert lab.peak(the_framework(lab)) == 5


@pytest.mark.parametrize("restarts", [False, True])
def test_spark_that_comes_second_gets_its_fair_share_and_both_end_right(lab, spark, restarts):
    capped_cluster(lab, 8, activated=True)
    lab.write_config('[defaults]\npreemptible = true\nshare_preempt_after = "1s"\n')
    first = submit(lab, spark, "work=120x2")
    assert wait(lambda: "Finished task" in lab.log("spark"), 90), lab.log("spark")[-3000:]
    if restarts:
        lab.stop_gate(signal.SIGKILL)
        lab.start_gate()
    second = submit(lab, spark, "work=8x1", log="second")
    assert (second.wait(120), first.wait(150)) == (0, 0)
    assert "RESULT 204" in lab.log("second") and f"RESULT {sum(n * n for n in range(121))}" in lab.log("spark")
    assert re.findall("is now (TASK_(?:KILLED|LOST|FAILED))", lab.log("spark")) == ["TASK_KILLED"]


def test_urgent_spark_overtakes_and_an_idle_one_is_ended_while_a_busy_one_is_not(lab, spark):
    capped_cluster(lab, 8)
    policy = '[defaults]\npreemptible = true\nshare_preempt_after = "1s"\nmax_idle = "10s"\n'
    lab.write_config(policy + rule("urgent", "priority = 1\nlimits = { cpus = 6 }"), 'measure_interval = "1s"')
    busy = submit(lab, spark, "spin=600", "app.name=busy")
    assert wait(lambda: lab.tasks and lab.using(the_framework(lab)) == 8, 90), lab.log("spark")[-3000:]
    submit(lab, spark, "idle=600", "app.name=urgent", log="urgent")

    def cpus():
        return {entry["name"]: entry["used_resources"]["cpus"] for entry in lab.get("/frameworks")["frameworks"]}

    assert wait(lambda: cpus() == {"urgent": 6, "busy": 2}, 60), cpus()
    assert wait(lambda: "it has been idle for its max_idle" in lab.log("urgent"), 90), lab.ask("frameworks")
    assert busy.poll() is None and list(cpus()) == ["busy"]


def test_with_pack_spark_keeps_to_one_agent(lab, spark):
    capped_cluster(lab, 8)
    lab.write_config("[sharing]\npack = true\n")
    assert lab.logs("reloaded the config")
    submit(lab, spark, "idle=600", "cores.max=3", "executor.cores=1")
    assert wait(lambda: lab.tasks and lab.using(the_framework(lab)) == 3, 90), lab.log("spark")[-3000:]
    assert sorted(agent["used_resources"]["cpus"] for agent in lab.get("/slaves")["slaves"]) == [0, 3]


def test_fine_grained_spark_runs_its_tasks_at_its_cap_on_memory(lab, spark):
    capped_cluster(lab, 8)
    lab.write_config(rule("*", "limits = { mem = 896 }"))
    assert lab.logs("reloaded the config")
    assert_right(lab, submit(lab, spark, "work=12x1", "mesos.coarse=false"), 12)


def test_pyspark_fills_its_cap_and_ends_right(lab, spark):
    capped_cluster(lab, 3)
    job = submit(lab, spark, 6, f"pyspark.python={sys.executable}", script=CLIENTS / "on_pyspark.py")
    assert_right(lab, job, 6)
    assert lab.peak(the_framework(lab)) == 3


def test_toil_runs_a_workflow(lab, monkeypatch):
    monkeypatch.setenv("TOIL_CHECK_ENV", "True")
    monkeypatch.setenv("HOME", str(lab.dir))
    capped_cluster(lab, 2)
    workflow = lab.spawn("toil", sys.executable, CLIENTS / "on_toil.py", lab.url)
    assert workflow.wait(150) == 0 and "RESULT 91" in lab.log("toil"), lab.log("toil")[-3000:]
    assert lab.peak(the_framework(lab)) == 2


@pytest.mark.parametrize("library", ["avmesos", "task_processing"])
def test_a_python_library_finishes_its_tasks(lab, library):
    capped_cluster(lab, 2)
    lab.spawn(library, sys.executable, CLIENTS / f"on_{library}.py", lab.url)
    assert wait(lambda: lab.log(library).count("TASK_FINISHED") >= 8, 90), lab.log(library)[-3000:]
    assert lab.peak(the_framework(lab)) == 2 and not re.search("TASK_(LOST|ERROR|FAILED)", lab.log(library))


def test_npms_mesos_framework_outlasts_its_own_timeout_while_it_is_parked(lab):
    capped_cluster(lab, 2)
    (lab.dir / "logs").mkdir()
    modules = os.path.join(sys.prefix, "node_modules")
    client = lab.spawn("node", "node", CLIENTS / "on_mesos_framework.js", lab.url, NODE_PATH=modules)
    assert wait(lambda: lab.tasks and lab.using(the_framework(lab)) == 2), lab.log("node")[-3000:]
    time.sleep(17)
    assert client.poll() is None and "ERROR" not in lab.log("node")
    assert lab.peak(the_framework(lab)) == 2
