"""The dashboard in a real Chromium."""

import json
import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from lab import Contender, Framework, hollow_cluster, idle, ignore, request, rule, wait, worker

PAGES = ["Overview", "Frameworks", "Groups", "Agents", "Offers", "Usage", "Log", "Gate"]
PATIENT = '[defaults]\nhold = "never"\ncontended_hold = "never"\n'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def faults():
    """What the browser complained of. A test takes out those that it provoked."""
    return []


@pytest.fixture
def page(browser, lab, faults):
    page = browser.new_page()
    requested = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda sent: requested.append(sent.url))
    yield page
    page.close()
    assert faults == []
    assert [url for url in requested if not url.startswith(f"http://{lab.admin}/")] == []


def excuse(faults, words):
    assert any(words in fault for fault in faults)
    faults[:] = [fault for fault in faults if words not in fault]


def api(lab, path):
    return json.loads(request(lab.admin, "GET", f"/api/v1/{path}")[2])


def visit(page, tab):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=tab).click()
    expect(page.locator("h1")).to_contain_text(tab, ignore_case=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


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


def test_the_actions_and_the_mode_switch_reach_the_gate(lab, page):
    lab.cluster(1)
    lab.gate(PATIENT)
    hoarder = Framework(lab, "hoarder", ignore)
    page.goto(f"http://{lab.admin}/#/offers")
    page.get_by_role("link", name="hoarder").click()
    state = page.locator(".title .badge")

    press(page, "Reclaim…")
    page.keyboard.press("Escape")
    press(page, "Revive")
    expect(page.get_by_role("status")).not_to_be_empty()
    assert not hoarder.rescinded()
    press(page, "Reclaim…")
    press(page, "Reclaim")
    assert wait(hoarder.rescinded)

    press(page, "Pause…")
    page.get_by_label("How long").select_option("1 hour")
    with page.expect_request("**/pause") as pause:
        press(page, "Pause")
    assert pause.value.post_data_json == {"seconds": 3600}
    expect(state).to_have_text("paused")
    press(page, "Resume")
    expect(state).not_to_have_text("paused")
    with page.expect_response("**/forgive") as forgive:
        press(page, "Forgive")
    expect(page.get_by_role("status")).to_have_text(forgive.value.json()["message"])

    page.get_by_role("button", name="Observe").focus()
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Observe")).to_have_attribute("aria-pressed", "true")
    assert api(lab, "status")["mode"] == "observe"

    visit(page, "Log")
    reasons = page.locator("tbody .badge")
    expect(reasons.filter(has_not_text="config loaded").first).to_be_visible()
    page.get_by_label("Period").select_option("Last hour")
    page.get_by_label("Reason").select_option("config loaded")
    expect(reasons).to_have_text(["config loaded"])


def test_an_operator_gives_a_job_a_priority_and_then_kills_it(lab, page):
    lab.cluster(1)
    lab.gate("")
    job = Framework(lab, "job", worker(tasks=2))
    assert wait(lambda: lab.using(job) == 2)
    page.goto(f"http://{lab.admin}/#/frameworks")
    page.get_by_role("link", name="job", exact=True).click()
    press(page, "Priority…")
    page.get_by_label("Priority", exact=True).fill("7")
    press(page, "Set")
    expect(page.locator("main")).to_contain_text("An operator has given it the priority 7.")

    press(page, "Kill…")
    expect(page.get_by_role("dialog")).to_contain_text("2 tasks")
    press(page, "Kill")
    expect(page.locator("main")).to_contain_text("An operator ended it")
    assert not lab.at_master(job)


def test_what_frameworks_write_stays_text_on_every_page_in_both_schemes_and_on_a_phone(lab, page):
    markup = "<img src=x onerror=alert(1)><b id=injected>?&#%" + "w" * 200
    lab.cluster(2)
    lab.gate(PATIENT + rule("<*", 'group = "{name}"\nlimits = { cpus = 2 }'))
    labels = {"labels": [{"key": markup, "value": markup}]}
    Framework(lab, markup, worker(tasks=1, otherwise=ignore), labels=labels, webui_url="javascript:alert(1)")
    honest = Framework(lab, "honest", idle(), webui_url="http://127.0.0.1:1/ui")
    page.goto(f"http://{lab.admin}/#/framework?id={honest.id}")
    expect(page.get_by_role("link", name="http://127.0.0.1:1/ui")).to_be_visible()
    page.set_viewport_size({"width": 375, "height": 700})

    def assert_sound():
        assert page.locator("main img, #injected, [href^=javascript]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        hidden = page.evaluate("[...document.querySelectorAll('.scroller')].map(t => t.scrollWidth - t.clientWidth)")
        assert max(hidden, default=0) <= 4, page.url

    for tab in PAGES:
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


def test_use_is_charted_and_downloaded_and_a_framework_that_has_gone_keeps_its_page(lab, page, faults):
    lab.cluster(1)
    lab.gate(rule("*", 'group = "team/{name}"'))
    job = Framework(lab, "=job", worker(tasks=2))
    assert wait(lambda: lab.using(job) == 2)
    job.call("TEARDOWN")
    page.goto(f"http://{lab.admin}/#/usage")
    expect(page.locator(".legend")).to_have_text("team")
    expect(page.locator("tbody .name")).to_have_text(["team", "team/=job"])
    page.get_by_label("Period").select_option("Last month")
    page.get_by_label("By", exact=True).select_option("By framework")
    expect(page.locator(".plot rect")).to_contain_text("=job: ")
    with page.expect_download() as saved:
        press(page, "Download CSV")
    assert f"\n'=job,{job.id}," in saved.value.path().read_text()
    page.route("**/usage/csv?*", lambda route: route.fulfill(status=503, json={"error": "no report now"}))
    press(page, "Download CSV")
    expect(page.get_by_role("status")).to_contain_text("The download failed (no report now).")
    excuse(faults, "503")
    page.get_by_role("link", name="=job").click()
    expect(page.locator(".explanation")).to_contain_text("It ended itself")


def test_every_page_says_which_mode_is_in_force_and_why(lab, page):
    lab.cluster(1)
    lab.gate(rule("job", 'mode = "enforce"'), 'mode = "observe"')
    page.goto(f"http://{lab.admin}/")
    for tab in PAGES:
        visit(page, tab)
        expect(page.locator("header .mode")).to_have_text("Only observing by the config, but not for 1 rule")
    assert lab.ask("status")["mode_in_force"] == "observe"
    lab.cli("mode", "enforce")
    expect(page.locator("header .mode")).to_have_text("Enforcing by the emergency switch")


def test_a_standby_shows_the_switch_of_the_active_gate(lab, page):
    lab.cluster(1)
    election = f"zk://{lab.zookeeper()}/offergate"
    first = Contender(lab, "", election)
    assert wait(first.is_active, 30)
    second = Contender(lab, "", election)
    lab.admin = second.admin
    lab.cli("mode", "observe", admin=first.admin)
    page.goto(f"http://{lab.admin}/#/gate")
    expect(page.locator("header .mode")).to_have_text("Only observing by the emergency switch")
    expect(page.locator("header .badge")).to_have_text("standby")


def test_warnings_and_errors_of_orders_stay_until_they_are_dismissed(lab, page, faults):
    lab.cluster(1)
    lab.gate()
    config = lab.dir / "offergate.toml"
    lab.stop_gate(signal.SIGTERM)
    config.write_text(re.sub(r"state_dir.*", "state_dir = false", config.read_text()))
    lab.start_gate()
    job = Framework(lab, "job", idle())
    page.clock.install()
    page.goto(f"http://{lab.admin}/#/framework?id={job.id}")
    outcome = page.get_by_role("status")
    press(page, "Pause…")
    press(page, "Pause")
    expect(outcome).to_contain_text("a restart forgets this")
    page.route("**/revive", lambda route: route.fulfill(status=409, json={"error": "cannot revive it"}))
    press(page, "Revive")
    expect(outcome).to_contain_text("cannot revive it")
    press(page, "Resume")
    expect(outcome.locator("p")).to_have_count(3)
    page.clock.fast_forward(60_000)
    expect(outcome.locator("p")).to_contain_text(["a restart forgets this", "cannot revive it"])
    for _ in range(2):
        page.get_by_role("button", name="Dismiss").first.click()
    expect(outcome).to_be_empty()
    lab.cli("mode", "observe")
    page.reload()
    expect(page.locator("#notices")).to_contain_text("a restart forgets this")
    excuse(faults, "409")


def test_the_log_is_searched_and_paged_by_the_gate_and_leads_to_a_framework_that_has_gone(lab, page):
    lab.cluster(1)
    lab.gate()
    early = Framework(lab, "Needle", idle())
    lab.cli("pause", "Needle")
    early.call("TEARDOWN")
    for number in range(1100):
        request(lab.admin, "POST", "/api/v1/mode", json.dumps({"mode": ["observe", "config"][number % 2]}).encode())
    page.goto(f"http://{lab.admin}/#/log")
    expect(page.locator("tbody tr")).to_have_count(50)
    press(page, "Next")
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("Page 2")
    page.get_by_role("searchbox").fill("needle")
    page.get_by_role("link", name="Needle").first.click()
    expect(page.locator(".explanation")).to_contain_text("It ended itself")


def test_the_share_bar_has_a_scale_and_points_to_a_cap_beyond_it(lab, page):
    lab.cluster(1)
    lab.gate(rule("job", "limits = { cpus = 7 }"))
    job = Framework(lab, "job", worker(tasks=1))
    assert wait(lambda: lab.using(job))
    job.call("SUPPRESS")
    page.goto(f"http://{lab.admin}/#/frameworks")
    expect(page.get_by_role("columnheader", name="Share")).to_contain_text("bar: 0 to 20%")
    expect(page.locator("tbody .beyond .cap")).to_be_visible()


def test_agents_are_searched_and_paged_and_an_override_is_given_and_ended(lab, page):
    hollow_cluster(lab, 60)
    lab.gate(rule("job", 'group = "ml"'))
    job = Framework(lab, "job", worker(tasks=1))
    assert wait(lambda: lab.using(job))
    page.goto(f"http://{lab.admin}/#/agents")
    expect(page.locator("tbody tr")).to_have_count(50)
    press(page, "Next")
    expect(page.locator("tbody tr")).to_have_count(10)
    [busy] = [agent for agent in api(lab, "agents") if agent["used"]]
    page.get_by_role("searchbox").fill(busy["hostname"])
    expect(page.get_by_role("link", name="job")).to_be_visible()

    visit(page, "Groups")
    press(page, "Override…")
    for label, text in {"group": "ml", "limits": "cpus:7", "note": "<b>paper"}.items():
        page.get_by_role("dialog").get_by_label(label, exact=True).fill(text)
    press(page, "Override")
    expect(page.get_by_role("row").filter(has_text="<b>paper")).to_contain_text("limits cpus 7")
    expect(page.get_by_role("row").filter(has_text="1 / 7")).to_be_visible()
    press(page, "End…")
    press(page, "End it")
    expect(page.get_by_role("row").filter(has_text="<b>paper")).to_have_count(0)


def test_it_asks_for_the_token_and_keeps_it_for_the_tab(lab, page, faults):
    token = "correct-horse-battery-staple"
    (lab.dir / "token").write_text(f"{token}\n")
    lab.cluster(1)
    lab.gate(proxy='admin_token_file = "token"')
    page.goto(f"http://{lab.admin}/")
    field = page.get_by_label("Admin token")
    expect(field).to_be_focused()
    page.keyboard.type(token + "x")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("The gate refused that token.")
    page.evaluate("location.hash = '#/overview'")
    expect(field).to_be_focused()
    for key in ("End", "Backspace", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("Overview")
    page.reload()
    expect(page.locator(".title")).to_contain_text("1 agent")
    assert page.evaluate("localStorage.length") == 0
    excuse(faults, "401")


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
