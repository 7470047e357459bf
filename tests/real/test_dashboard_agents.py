"""What the dashboard and the `agents` command say of agents."""

import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from lab import Framework, ignore, resources, wait, worker
from lab.pages import assert_nothing_is_beyond_the_edge, card, row_with, visit


def test_an_agent_shows_what_mesos_keeps_it_for_and_what_runs_on_it(lab, page):
    lab.cluster(["cpus:4;mem:4096", "cpus(web):4;mem(web):3879731", "cpus:2;mem:2048"])
    lab.gate()
    ids = {agent["hostname"]: {"value": agent["id"]} for agent in lab.get("/slaves")["slaves"]}
    labels = {"labels": [{"key": "purpose", "value": "orders"}, {"key": "password", "value": "hunter2"}]}
    reserved = {"reservations": [{"type": "DYNAMIC", "role": "db", "labels": labels}]}
    cpus, disk = (one | reserved for one in resources(cpus=1, disk=2048))
    volume = disk | {"disk": {"persistence": {"id": "ledger"}, "volume": {"container_path": "data", "mode": "RW"}}}
    start = datetime(2096, 10, 2, 16, tzinfo=UTC).timestamp()
    times = {"start": {"nanoseconds": int(start) * 10**9}, "duration": {"nanoseconds": 3600 * 10**9}}
    window = {"machine_ids": [{"hostname": "agent0", "ip": "127.0.0.1"}], "unavailability": times}
    for kind, payload in {
        "RESERVE_RESOURCES": {"agent_id": ids["agent0"], "resources": [cpus, disk]},
        "CREATE_VOLUMES": {"agent_id": ids["agent0"], "volumes": [volume]},
        "UPDATE_MAINTENANCE_SCHEDULE": {"schedule": {"windows": [window]}},
    }.items():
        assert lab.operator({"type": kind, kind.lower(): payload}) in (200, 202)
    job = Framework(lab, "job", worker(tasks=2, host="agent0"))
    assert wait(lambda: job.live() == 2)
    Framework(lab, "around", ignore, url=lab.leader(), role="web")

    page.goto(f"http://{lab.admin}/#/agents")
    expect(row_with(page, "agent1")).to_contain_text(re.compile("3.7 TiB.*web"))
    expect(row_with(page, "agent0")).to_contain_text("planned from Oct 2, 2096 12:00:00 EDT")
    assert_nothing_is_beyond_the_edge(page)
    page.get_by_role("link", name="agent0").click()
    who = page.locator(".explanation")
    expect(who).to_contain_text('Mesos reserves a part of it for the role "db".')
    expect(row_with(card(page, "Reservations"), "db")).to_contain_text(re.compile("1 cpus, 2 GiB disk.*purpose=orders"))
    expect(row_with(card(page, "Persistent volumes"), "ledger")).to_contain_text("2 GiB")
    expect(row_with(card(page, "Tasks"), "1 cpus, 256 MiB mem")).to_have_count(2)
    expect(page.locator("main")).not_to_contain_text("hunter2")
    described = lab.cli("agents", "agent0").stdout
    assert all(words in described for words in ['role "db"', "ledger", "2096-10-02T16:00:00Z", "Tasks"]), described

    visit(page, "Agents")
    page.get_by_role("searchbox").fill("web")
    expect(who).to_have_text('Mesos reserves all of its cpus and mem for the role "web".')
    page.get_by_role("searchbox").fill("agent2")
    expect(who).to_have_text("Anyone may use it.")
    assert lab.operator({"type": "DEACTIVATE_AGENT", "deactivate_agent": {"agent_id": ids["agent2"]}}) == 200
    expect(who).to_have_text("Nobody is offered it, since an operator has deactivated it.")
    page.get_by_role("searchbox").fill("agent1")
    expect(card(page, "agent1")).to_contain_text(re.compile("4 cpus.* go around the gateFree0 cpus"))
    page.get_by_role("link", name="go around the gate").click()
    expect(page.locator("main")).to_contain_text(re.compile("around holds .* from the master itself"))
    page.get_by_role("link", name="around", exact=True).click()
    expect(card(page, "Resources")).to_contain_text("none holds for it")
    expect(page.locator(".title button:enabled")).to_have_text(["Resume", "Forgive", "Kill…"])
    for host in ids:
        assert "anyone" not in lab.cli("agents", host).stdout.lower()
