"""Groups' overrides and budgets in the dashboard."""

import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from lab import Framework, rule, worker
from lab.pages import api, assert_nothing_is_beyond_the_edge, card, excuse, press, row_with, visit

TEAMS = """
[groups.ml]
budget = { cpus = "100h", mem = "1TiB x 4h", per = "month", then = "yield" }
[groups."ml/*"]
budget = { cpus = "10h", per = "month" }
"""


def test_a_group_shows_every_override_and_budget_that_bears_on_it_also_while_it_runs_nothing(lab, page, faults):
    lab.cluster(1)
    lab.gate(rule("*", 'group = "ml/{name}"') + TEAMS)
    job = Framework(lab, "ana", worker(tasks=4))
    page.goto(f"http://{lab.admin}/#/group?name=ml/ana")
    budgets = card(page, "Budget")
    expect(row_with(budgets, "its own")).to_contain_text(
        re.compile(r"10 cpu-hours a month[\d.]+ cpu-seconds[\d.]+ cpu-h")
    )
    expect(row_with(budgets, "4 TiB-hours a month").get_by_role("link")).to_have_text("ml")
    expect(row_with(budgets, "100 cpu-hours")).to_contain_text(re.compile(r":00:00 E[SD]T.*nobody else wants"))

    overrides = card(page, "Overrides")
    assert lab.cli("override", "ml", "--limits", "cpus:6;mem:64GiB", "--for", "1h", "--note", "first").returncode == 0
    expect(row_with(overrides, "first")).to_contain_text(re.compile("above this group.*mem 64 GiBin force"))
    lab.cli("override", "ml", "--limits", "cpus:7", "--for", "1h", "--note", "second " + "long " * 60)
    expect(row_with(overrides, "first")).to_contain_text("partly in forceoverride 2 replaces its limits.cpus")
    lab.cli("override", "ml", "--limits", "cpus:5", "--for", "1h", "--note", "third")
    expect(row_with(overrides, "second").locator(".badge")).to_have_text("replaced")
    assert "no, since override 3 replaces its limits.cpus" in lab.cli("overrides").stdout
    assert "cpus 7" not in lab.cli("explain", "ana").stdout

    job.call("TEARDOWN")
    expect(page.locator(".title")).to_contain_text("no framework at present")
    expect(row_with(budgets, "its own")).to_contain_text("cpu-seconds")

    press(page, "Override…")
    dialog = page.get_by_role("dialog")
    typed = {"limits": "cpus:many", "note": "<b>paper", "start": "2096-01-05T09:00", "end": "2096-01-06T18:30"}
    for label, text in typed.items():
        dialog.get_by_label(label, exact=True).fill(text)
    press(page, "Override")
    expect(dialog.get_by_role("alert")).to_contain_text("many")
    for label, text in typed.items():
        expect(dialog.get_by_label(label, exact=True)).to_have_value(text)
    dialog.get_by_label("limits").fill("cpus:3")
    press(page, "Override")
    scheduled = row_with(overrides, "<b>paper")
    expect(scheduled).to_contain_text("scheduledfrom Jan 5, 2096 09:00:00 ESTuntil Jan 6, 2096 18:30:00 EST")
    assert api(lab, "overrides")[-1]["starts"] == datetime(2096, 1, 5, 14, tzinfo=UTC).timestamp()

    visit(page, "Groups")
    expect(row_with(page, "of 10 cpu-hours").get_by_role("link")).to_have_text("ana")
    assert_nothing_is_beyond_the_edge(page)
    scheduled.get_by_role("button", name="End…").click()
    press(page, "End it")
    expect(scheduled).to_have_count(0)
    page.goto(f"http://{lab.admin}/#/group?name=nowhere")
    expect(page.locator("main")).to_contain_text("no rule puts a framework in it")
    excuse(faults, "400")
    excuse(faults, "404")
