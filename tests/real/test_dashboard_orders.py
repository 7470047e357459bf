"""Signing in to the dashboard, and giving orders in it."""

import signal

from playwright.sync_api import expect

from lab import Framework, idle, ignore, wait, worker
from lab.pages import PATIENT, api, excuse, press, visit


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
    page.get_by_label("Reason", exact=True).select_option("config loaded")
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


def test_it_says_who_is_signed_in_and_what_they_may_do_and_signs_them_out(lab, page, faults):
    token = "correct-horse-battery-staple"
    (lab.dir / "token").write_text(f"{token}\n")
    (lab.dir / "viewer").write_text(f"{token}-to-read\n")
    lab.cluster(1)
    lab.gate('[[tokens]]\nname = "grafana"\nfile = "viewer"\nmay = "read"\n', 'admin_token_file = "token"')
    job = Framework(lab, "job", idle())
    page.goto(f"http://{lab.admin}/")
    field = page.get_by_label("Admin token")
    expect(field).to_be_focused()
    page.keyboard.type(token + "x")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("The gate refused that token.")
    page.evaluate("location.hash = '#/overview'")
    expect(field).to_be_focused()
    lab.stop_gate(signal.SIGTERM)
    for key in ("End", "Backspace", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#notices")).to_contain_text("The gate is unreachable")
    expect(page.get_by_role("alert")).to_have_count(0)
    lab.start_gate()
    expect(page.locator("h1")).to_have_text("Overview")
    page.reload()
    expect(page.locator(".title")).to_contain_text("1 agent")
    expect(page.locator("header")).to_contain_text("Signed in as admin")
    expect(page.get_by_role("button", name="Observe")).to_be_enabled()

    press(page, "Sign out")
    expect(field).to_have_value("")
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    field.fill(f"{token}-to-read")
    press(page, "Sign in")
    expect(page.locator("header")).to_contain_text("Signed in as grafana, which may only read")
    visit(page, "Groups")
    for order in ("Observe", "Override…"):
        expect(page.get_by_role("button", name=order)).to_be_disabled()
    page.goto(f"http://{lab.admin}/#/framework?id={job.id}")
    expect(page.locator(".title button:disabled")).to_have_count(7)
    excuse(faults, "401")
    excuse(faults, "net::ERR_")
