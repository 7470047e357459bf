"""No message of the dashboard outlives its truth."""

import re
import signal

from playwright.sync_api import expect

from lab import Contender, Framework, freeze, idle, rule, wait
from lab.pages import PHONE, TABS, card, excuse, press, row_with, visit


def test_every_page_says_which_mode_is_in_force_and_why(lab, page):
    lab.cluster(1)
    lab.gate(rule("job", 'mode = "enforce"'), 'mode = "observe"')
    page.goto(f"http://{lab.admin}/")
    for tab in TABS:
        visit(page, tab)
        expect(page.locator("header .mode")).to_have_text("Only observing by the config, but not for 1 rule")
    assert lab.ask("status")["mode_in_force"] == "observe"
    lab.cli("mode", "enforce")
    expect(page.locator("header .mode")).to_have_text("Enforcing by the emergency switch")


def test_a_standby_shows_the_mode_of_the_active_gate_and_claims_nothing_of_frameworks(lab, page):
    lab.cluster(1)
    election = f"zk://{lab.zookeeper()}/offergate"
    first = Contender(lab, "", election)
    assert wait(first.is_active, 30)
    second = Contender(lab, '[defaults]\nmode = "observe"\n', election)
    lab.admin = second.admin
    page.goto(f"http://{lab.admin}/#/gate")
    expect(page.locator("header .badge")).to_have_text("standby")
    expect(page.locator("header .mode")).to_have_text("Enforcing by the config")
    expect(page.locator("main")).not_to_contain_text("awaited")
    lab.cli("mode", "observe", admin=first.admin)
    expect(page.locator("header .mode")).to_have_text("Only observing by the emergency switch")


def test_the_outcome_of_an_order_stays_for_as_long_as_it_is_true(lab, page, faults):
    lab.cluster(1)
    lab.gate(rule("job", "limits = { cpus = 1 }"))
    config = lab.dir / "offergate.toml"
    lab.stop_gate(signal.SIGTERM)
    config.write_text(re.sub(r"state_dir.*", "state_dir = false", config.read_text()))
    lab.start_gate()
    job = Framework(lab, "job", idle(0.5), failover_timeout=600)
    page.clock.install()
    page.goto(f"http://{lab.admin}/#/framework?id={job.id}")
    outcomes = page.get_by_role("status").locator("p")
    press(page, "Pause…")
    press(page, "Pause")
    expect(page.locator(".title .badge")).to_have_text("paused")
    press(page, "Revive")
    expect(outcomes).to_contain_text(["a restart forgets this", "cannot revive"])
    lab.cli("resume", "job")
    expect(outcomes).to_have_count(1)
    page.clock.fast_forward(60_000)
    expect(outcomes).to_contain_text(["cannot revive"])
    press(page, "Dismiss")
    expect(outcomes).to_have_count(0)

    visit(page, "Gate")
    press(page, "Observe")
    press(page, "Switch")
    expect(outcomes).to_contain_text(["observe"])
    expect(page.locator("#notices")).to_contain_text("a restart forgets this")
    undone = card(page, "What enforcement would have done")
    expect(row_with(undone, "job")).to_contain_text("at limit")
    lab.cli("mode", "config")
    expect(outcomes).to_have_count(0)
    expect(page.locator("#notices")).not_to_contain_text("observe")
    expect(undone).to_contain_text(re.compile(r"The log has \d+ decisions? left undone"))
    undone.get_by_role("link", name="All in the log").click()
    expect(row_with(page, "job").first).to_contain_text("observed only")
    assert "observe" not in lab.cli("explain", "job").stdout + lab.cli("frameworks").stdout

    lab.cli("pause", "job", "--for", "1h")
    job.disconnect()
    visit(page, "Frameworks")
    page.get_by_label("State").select_option("paused")
    expect(row_with(page, "job")).to_contain_text(re.compile("paused.*disconnected"))
    page.get_by_role("link", name="job").click()
    expect(page.locator(".explanation")).to_contain_text("still holds when its scheduler is back")
    assert "disconnected (paused)" in lab.cli("frameworks").stdout
    excuse(faults, "409")


def test_a_page_that_loads_seldom_stops_saying_live_with_the_next_poll_of_the_status(lab, page, faults):
    lab.cluster(1)
    lab.gate()
    page.set_viewport_size(PHONE)
    page.goto(f"http://{lab.admin}/#/usage")
    pulse = page.locator("header .badge")
    expect(page.locator("h1")).to_have_text("Usage")
    expect(pulse).to_have_text("live")
    expect(pulse).to_be_visible()
    reports = []
    page.on("request", lambda sent: "/usage" in sent.url and reports.append(sent.url))
    freeze(lab.process)
    expect(pulse).not_to_have_text("live")
    lab.stop_gate()
    expect(pulse).to_have_text("offline")
    assert reports == []
    lab.start_gate()
    expect(pulse).to_have_text("live")

    page.route("**/api/v1/agents?*", lambda route: route.abort())
    page.get_by_role("link", name="Agents").click()
    expect(page.locator("#notices")).to_contain_text("This page could not be loaded.")
    expect(pulse).to_have_text("live")
    excuse(faults, "net::ERR_")
