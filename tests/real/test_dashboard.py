"""The dashboard in a real Chromium."""

import re
import signal

from playwright.sync_api import expect

from lab import Framework, idle, ignore, rule, wait, worker
from lab.pages import PATIENT, PHONE, TABS, assert_nothing_is_beyond_the_edge, card, excuse, row_with, visit


def test_it_follows_the_cluster_without_disturbing_the_reader_and_owns_up_to_an_outage(lab, page, faults):
    lab.cluster(1)
    lab.gate(rule("job", 'limits = { cpus = 3 }\ngroup = "team/ana"'))
    job = Framework(lab, "job", idle(0.5))
    page.goto(f"http://{lab.admin}/#/frameworks")
    row = page.get_by_role("row").filter(has_text="job")
    expect(row).to_contain_text("0 / 3")

    search = page.get_by_role("searchbox")
    search.press_sequentially("jb")
    search.press("ArrowLeft")
    job.on_offer = worker()
    expect(page.get_by_text("None matches.")).to_be_visible()
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda sent: sent.url.endswith("/frameworks"))
    page.keyboard.type("o")
    expect(search).to_have_value("job")
    expect(row).to_contain_text("3 / 3")
    expect(row).to_contain_text("at limit")

    row.get_by_role("link", name="team/ana").click()
    expect(page.locator(".chart")).to_contain_text("running37.5%")
    page.get_by_role("link", name="job").click()
    expect(page.locator(".chart")).to_contain_text("cap37.5%")
    expect(page.locator(".timeline")).to_contain_text("first launch")
    page.get_by_text("sleep 600").select_text()
    page.evaluate("scrollTo(0, 200)")
    lab.agent("cpus:4;mem:8192")
    expect(page.locator(".chart")).to_contain_text("cap25%")
    assert page.evaluate("[getSelection().toString().trim(), scrollY > 0]") == ["sleep 600", True]

    chart = page.get_by_role("slider")
    chart.tap(position={"x": 1, "y": 20})
    expect(chart).to_have_attribute("aria-valuenow", re.compile("^[01]$"))
    chart.press("Home")
    chart.press("ArrowRight")
    expect(chart).to_have_attribute("aria-valuenow", "1")
    expect(page.locator(".chart .legend")).to_contain_text(re.compile(r"cap37.5%at .*\d\d:\d\d:\d\d E[SD]T"))

    lab.write_config("[defaults]\nhodl = 1")
    expect(page.locator("#notices")).to_contain_text("hodl")
    lab.write_config("")
    lab.stop_gate(signal.SIGTERM)
    expect(page.locator("#notices")).to_contain_text("The gate is unreachable")
    expect(page.locator("h1")).to_have_text("job")
    page.get_by_role("link", name="Overview").click()
    lab.start_gate()
    expect(page.locator("h1")).to_have_text("Overview")
    expect(page.locator("#notices")).not_to_contain_text("unreachable")
    excuse(faults, "net::ERR_")


def test_what_frameworks_write_stays_text_on_every_page_in_both_schemes_and_on_a_phone(lab, page):
    markup = "<img src=x onerror=alert(1)><b id=injected>?&#%" + "w" * 200
    lab.cluster(2)
    lab.gate(PATIENT + rule("<*", 'group = "{name}"\nlimits = { cpus = 2 }'))
    labels = {"labels": [{"key": markup, "value": markup}]}
    Framework(lab, markup, worker(tasks=1, otherwise=ignore), labels=labels, webui_url="javascript:alert(1)")
    honest = Framework(lab, "honest", idle(), webui_url="http://127.0.0.1:1/ui")
    page.goto(f"http://{lab.admin}/#/framework?id={honest.id}")
    expect(page.get_by_role("link", name="http://127.0.0.1:1/ui")).to_be_visible()
    page.set_viewport_size(PHONE)

    def assert_sound():
        assert page.locator("main img, #injected, [href^=javascript]").count() == 0
        assert_nothing_is_beyond_the_edge(page)

    for tab in TABS:
        visit(page, tab)
        if tab not in ("Agents", "Gate"):
            expect(page.locator("main")).to_contain_text("<img src=x")
        assert_sound()
    for tab in ("Groups", "Frameworks"):
        visit(page, tab)
        page.get_by_role("link", name="<img src=x").first.click()
        expect(page.locator("h1")).to_contain_text("<img src=x")
        assert_sound()
    expect(page.get_by_text("javascript:alert(1)")).to_be_visible()

    def brightness(style):
        colour = page.evaluate(f"getComputedStyle(document.body).{style}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    page.emulate_media(color_scheme="light")
    assert brightness("color") < 60 and brightness("backgroundColor") > 200
    page.emulate_media(color_scheme="dark")
    assert brightness("color") > 200 and brightness("backgroundColor") < 60


def test_the_share_bar_has_a_scale_and_points_to_a_cap_beyond_it(lab, page):
    lab.cluster(1)
    lab.gate(rule("job", "limits = { cpus = 7 }"))
    job = Framework(lab, "job", worker(tasks=1))
    assert wait(lambda: lab.using(job))
    job.call("SUPPRESS")
    page.goto(f"http://{lab.admin}/#/frameworks")
    expect(page.get_by_role("columnheader", name="Share")).to_contain_text("bar: 0 to 20%")
    expect(page.locator("tbody .beyond .cap")).to_be_visible()


def test_both_sides_of_a_preemption_lead_to_each_other_also_once_they_have_finished(lab, page):
    lab.cluster(1)
    guarantee = '[groups.prod]\nguarantees = { cpus = 4 }\npreempt_after = "1s"\n'
    lab.gate(rule("batch", "preemptible = true") + rule("prod", 'group = "prod"') + guarantee)
    batch = Framework(lab, "batch", worker(cpus=2, tasks=4))
    assert wait(lambda: batch.count("TASK_RUNNING") == 4)
    prod = Framework(lab, "prod", worker(cpus=4, tasks=1))
    assert wait(lambda: prod.count("TASK_RUNNING") == 1)
    killed = [task for task, status in batch.states.items() if status["state"] == "TASK_KILLED"]
    assert len(killed) == 2

    page.goto(f"http://{lab.admin}/#/framework?id={prod.id}")
    victims = card(page, "Tasks that were preempted for it")
    for task in killed:
        expect(row_with(victims, f"kill task {task} ")).to_contain_text("batch")
    expect(card(page, "Use in all")).to_contain_text("Run on room made for it")
    assert 'preempted 2 tasks of "batch"' in lab.cli("explain", "prod").stdout
    prod.call("TEARDOWN")
    expect(page.locator(".title .badge")).to_have_text("finished")
    expect(card(page, "Identity").get_by_role("link", name="prod")).to_be_visible()
    expect(card(page, "Decisions")).to_contain_text("trial offer")
    victims.get_by_role("link", name="batch").first.click()
    expect(row_with(card(page, "Tasks that it lost to preemption"), "prod")).to_contain_text("prod2")
    expect(card(page, "Use in all")).to_contain_text("Lost to preemption")
    card(page, "Tasks that it lost to preemption").get_by_role("link", name="prod").click()
    victims.get_by_role("link", name="All in the log").click()
    expect(page.locator("tbody .badge")).to_have_text(["preempted"] * 2)
