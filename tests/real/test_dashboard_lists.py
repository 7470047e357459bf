"""Searching and paging the dashboard's long lists."""

import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from lab import Framework, hollow_cluster, idle, ignore, request, wait
from lab.pages import (
    PATIENT,
    api,
    press,
    visit,
)


def test_offers_and_agents_are_searched_past_what_one_answer_holds_and_a_list_keeps_its_place(lab, page):
    hollow_cluster(lab, 210)
    lab.gate(PATIENT)
    hoarder = Framework(lab, "hoarder", ignore)
    assert wait(lambda: len(hoarder.offers) == 210)
    listed = {offer["hostname"] for offer in api(lab, "offers")}
    cut_off = max({offer["hostname"] for offer in hoarder.offers} - listed, key=len)
    page.goto(f"http://{lab.admin}/#/framework?id={hoarder.id}")
    page.get_by_role("link", name="All 210").click()
    expect(page.locator(".title")).to_contain_text("210 offers")
    page.get_by_role("searchbox").fill(f"HOARD {cut_off}")
    expect(page.get_by_role("cell", name=cut_off, exact=True)).to_be_visible()

    visit(page, "Agents")
    hosts = [agent["hostname"] for agent in api(lab, "agents")]
    names = page.locator("tbody .name")
    expect(names).to_have_text(hosts[:50])
    press(page, "Next")
    expect(names).to_have_text(hosts[50:])
    expect(names.first).to_be_in_viewport()
    names.last.click()
    expect(page.locator("h1")).to_have_text(hosts[-1])
    expect(page.locator("h1")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_role("link", name=hosts[-1], exact=True)).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_role("link", name=hosts[49], exact=True)).to_be_in_viewport()


def test_the_log_is_searched_by_an_old_reason_by_date_and_by_words_and_its_pages_stand_still(lab, page):
    lab.cluster(1)
    lab.gate()
    early = Framework(lab, "Needle", idle())
    lab.cli("pause", "Needle")
    early.call("TEARDOWN")

    def switch(times):
        for mode in ["observe", "config"] * times:
            request(lab.admin, "POST", "/api/v1/mode", json.dumps({"mode": mode}).encode())

    switch(550)
    page.goto(f"http://{lab.admin}/#/log")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    second_page = api(lab, "log?offset=50&limit=50")
    press(page, "Next")
    expect(rows.first).to_have_attribute("data-key", str(second_page[-1]["id"]))
    switch(5)
    page.reload()
    expect(rows.first).to_have_attribute("data-key", str(second_page[-1]["id"]))

    page.get_by_label("Reason", exact=True).select_option("paused")
    expect(rows).to_contain_text(["pause it"])
    now = datetime.now(ZoneInfo("America/New_York"))
    yesterday, tomorrow = (f"{now + timedelta(days):%Y-%m-%dT12:00}" for days in (-1, 1))
    page.get_by_label("Until").fill(yesterday)
    expect(page.get_by_text("No decision in the log matches.")).to_be_visible()
    page.get_by_label("From").fill(yesterday)
    page.get_by_label("Until").fill(tomorrow)
    expect(rows).to_contain_text(["pause it"])
    page.get_by_label("Reason", exact=True).select_option("Any reason")
    page.get_by_role("searchbox").fill("needle paused")
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="Needle").click()
    expect(page.locator(".explanation")).to_contain_text("It ended itself")


def test_five_thousand_frameworks_are_paged_sorted_and_searched(lab, page):
    lab.cluster(1)
    lab.gate()
    Framework(lab, "model", idle())
    [model] = api(lab, "frameworks")
    crowd = [model | {"id": f"id-{n}", "name": f"job {n}", "share": n / 1e8} for n in range(5000)]
    page.route("**/api/v1/frameworks", lambda route: route.fulfill(json=crowd))
    page.goto(f"http://{lab.admin}/#/frameworks")
    names = page.locator("tbody .name")
    expect(names).to_have_text([f"job {n}" for n in range(4999, 4949, -1)])

    names.nth(40).focus()
    crowd[4959]["share"] = 0.5
    expect(names.first).to_have_text("job 4959")
    expect(names.first).to_be_focused()

    press(page, "Framework")
    press(page, "Next")
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("51–100 of 5,000")
    expect(names).to_have_text([f"job {n}" for n in range(50, 100)])
    page.get_by_role("searchbox").fill("JOB 4242")
    page.reload()
    expect(names).to_have_text(["job 4242"])
