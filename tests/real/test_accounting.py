"""Reports of use against the master's own events, and budgets that outlast the gate."""

import signal
import time

import pytest

from lab import Contender, Framework, Job, freeze, hollow_cluster, now, request, rule, wait, worker

BY_USER = rule("*", 'group = "team/{user}"')


def cpu_seconds(lab, start, *jobs):
    return lab.mean(*jobs, since=start) * (now() - start)


def seconds_running(lab, job):
    """From each task's first update to its last. The master keeps no time for the launch before those."""
    listed = lab.at_master(job)
    updates = [task["statuses"] for task in listed["tasks"] + listed["completed_tasks"]]
    return sum(statuses[-1]["timestamp"] - statuses[0]["timestamp"] for statuses in updates if statuses)


def end(lab, *jobs):
    for job in jobs:
        job.call("TEARDOWN")
        job.disconnect()
    assert wait(lambda: lab.using(*jobs) == 0)


def usage(lab, by, **where):
    return {row["name"]: row for row in lab.ask("usage", "--by", by, "--since", "1h", **where)}


def is_close(row, due):
    return row["allocated"]["cpus"] == pytest.approx(due, rel=0.02)


@pytest.mark.parametrize("fault", ["crash", "freeze"])
def test_use_adds_up_across_an_outage_also_for_those_that_go_around_the_gate_or_end_in_it(lab, fault):
    hollow_cluster(lab, 4)
    lab.gate(BY_USER + "contended_hold = '1s'")
    start = now()
    jobs = {
        "through": Job(lab, "through", cpus=2.5, seconds=3, wanted=4, user="through"),
        "around": Job(lab, "around", cpus=1, seconds=2, wanted=6, user="around", url=lab.leader()),
        "brief": Job(lab, "brief", cpus=2, seconds=3, wanted=3, user="brief", url=lab.leader()),
    }
    time.sleep(18)
    if fault == "crash":
        lab.stop_gate()
    else:
        freeze(lab.process)
    time.sleep(3)
    end(lab, jobs["brief"])
    time.sleep(2)
    if fault == "crash":
        lab.start_gate()
    else:
        lab.process.send_signal(signal.SIGCONT)
    time.sleep(7)
    end(lab, jobs["through"], jobs["around"])

    def endings():
        return {row["name"]: row["finished"]["how"] for row in lab.ask("frameworks", "--all") if row["finished"]}

    assert wait(lambda: endings() == {"through": "torn_down", "around": "unlisted", "brief": "unlisted"}), endings()
    due = {name: cpu_seconds(lab, start, job) for name, job in jobs.items()}
    expected = pytest.approx(due, rel=0.02)

    def allocated():
        return {name: row["allocated"]["cpus"] for name, row in usage(lab, "user").items()}

    assert wait(lambda: allocated() == expected, 20), allocated()
    rows = usage(lab, "user")
    assert is_close(usage(lab, "group")["team"], sum(allocated().values()))
    assert rows["around"]["bypassing"] == rows["around"]["allocated"] and not rows["through"]["bypassing"]
    assert "is estimated, for 1 outage" in lab.cli("usage").stderr
    assert "It ended itself, with TEARDOWN." in lab.cli("explain", "through").stdout


def test_use_adds_up_across_a_failover_of_the_master_and_is_measured_on_the_agents(lab):
    lab.cluster(1, masters=3)
    lab.gate(BY_USER, proxy='measure_interval = "1s"')
    job = Framework(lab, "job", worker(tasks=3), failover_timeout=600, checkpoint=True)
    assert wait(lambda: job.count("TASK_RUNNING") == 3)

    def reading():
        return now(), usage(lab, "framework")["job"]["allocated"]["cpus"], now()

    asked, before, answered = reading()
    lab.kill_leader()
    assert wait(lambda: job.subscriptions == 2 and "is estimated" in lab.cli("usage").stderr, 90)
    time.sleep(5)
    asked_again, after, answered_again = reading()
    assert 0.98 * (before + 3 * (asked_again - answered)) <= after <= 1.02 * (before + 3 * (answered_again - asked))
    metrics = request(lab.admin, "GET", "/metrics")[2].decode()
    assert 'offergate_group_allocated_seconds_total{group="team",resource="cpus"}' in metrics
    assert "offergate_framework_measured{" in metrics


def test_a_standby_carries_on_a_budget_and_has_the_whole_bill(lab):
    path = f"zk://{lab.zookeeper()}/offergate"
    hollow_cluster(lab, 1)
    policy = BY_USER + '[groups.team]\nlimits = { cpus = 4 }\nbudget = { cpus = "100s", per = "month" }\n'
    first = Contender(lab, policy, path)
    second = Contender(lab, policy, path)
    assert wait(first.is_active)
    start = now()
    job = Job(lab, "job", cpus=1, seconds=1, url=first.listen)
    assert wait(lambda: cpu_seconds(lab, start, job) > 30)
    first.stop(signal.SIGKILL)
    job.url = second.listen
    assert wait(second.is_active)
    assert wait(
        lambda: lab.ask("explain", job.id, admin=second.admin)["reason"] == "over_budget" and not lab.using(job)
    )
    spent = cpu_seconds(lab, start, job)
    # A launch may cross the RESCIND that the spent budget brings.
    assert 98 <= spent <= 110 and job.lost <= 4 * len(job.rescinded())
    assert "budget_low" in second.log()

    def bill():
        return usage(lab, "group", admin=second.admin)["team"]["allocated"]["cpus"]

    # The standby has only the updates to go by for what the first gate had yet to save.
    assert wait(lambda: 0.99 * seconds_running(lab, job) <= bill() <= 1.02 * spent, 20), (bill(), spent)
