"""The dashboard's Usage page and the page of a forecast, in a real Chromium."""

import re
import signal
import sqlite3
import struct
import time
from contextlib import closing
from datetime import UTC, datetime

from playwright.sync_api import expect

from lab import Framework, rule, wait, worker
from lab.pages import PHONE, assert_nothing_is_beyond_the_edge, excuse, press

DAY = 86_400
# The words and numbers in `body` that the end of a line has cut in two.
BROKEN_FIGURES = r"""() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const broken = [];
  while (texts.nextNode()) {
    for (const found of texts.currentNode.data.matchAll(/\d{4}-\d\d-\d\d|\b\d[\d.,:]*(%|\s[MGT]iB)?/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, found.index);
      range.setEnd(texts.currentNode, found.index + found[0].length);
      const isName = texts.currentNode.parentElement.closest("small, bdi");
      if (!isName && new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(found[0]);
    }
  }
  return broken;
}"""


def add_past_use(lab, day):
    """Puts 1,001 frameworks of the group "old" in the records of one day. All but the last had 2 cpus, and it had 1."""
    cpus = {key: 2 for key in range(1000, 2000)} | {2000: 1}
    with closing(sqlite3.connect(lab.dir / "state" / "usage.sqlite")) as book, book:
        book.execute("UPDATE extent SET since = ?", [day - 3 * DAY])
        book.execute("INSERT INTO owners VALUES (1000, 'old', 'ana', '', '*', 0, ?)", [day + DAY])
        subjects = [(0, 1000, sum(cpus.values()))] + [(1, 3 * key, amount) for key, amount in cpus.items()]
        for key in cpus:
            record = (key, f"past-{key}", "Needle" if key == 2000 else "straw", day, day + DAY)
            book.execute("INSERT INTO frameworks VALUES (?, ?, ?, 1000, ?, ?, 'left', x'')", record)
        for series, subject, amount in subjects:
            for span in (DAY, 30 * DAY):
                bucket = (series, span, day - day % span, subject, struct.pack("<2d", 0, amount * DAY))
                book.execute("INSERT INTO buckets VALUES (?, ?, ?, ?, ?)", bucket)


def readout(page):
    keys = page.locator(".readout .key").all_inner_texts()
    return {name: value for name, _, value in (key.rpartition("\n") for key in keys)}


def check_the_newest_bar_and_the_levels(page):
    def shows_what_runs():
        page.reload()
        expect(page.locator(".readout")).to_be_visible()
        return 3.5 <= float(readout(page).get("in all", 0)) <= 5.1

    assert wait(shows_what_runs), readout(page)
    assert list(readout(page)) == ["team/ml/big", "team/=job", "in all"]
    for level, names in {"Top level": ["team"], "Within team": ["team/ml", "team/=job"]}.items():
        page.get_by_label("Groups in the chart").select_option(level)
        expect(page.locator(".readout .key")).to_have_text(
            [re.compile(f"^{name}[\\d.]+$") for name in [*names, "in all"]]
        )
    page.get_by_label("Groups in the chart").select_option("Every group")


def check_that_periods_are_as_long_as_their_names(page):
    for period, seconds in {"Last hour": 3600, "Last 7 days": 7 * DAY, "Last 30 days": 30 * DAY}.items():
        page.get_by_label("Period").select_option(period)

        def is_so_long(seconds=seconds):
            times = page.locator(".title time").evaluate_all("times => times.map((time) => Date.parse(time.dateTime))")
            return abs((times[1] - times[0]) / 1000 - seconds) < 30

        assert wait(is_so_long), period


def check_a_month_and_its_days_against_the_command(lab, page, day):
    date = datetime.fromtimestamp(day, UTC)
    page.get_by_label("Period").select_option(f"{date:%B %Y}")
    cells = page.get_by_role("row").filter(has_text="old").get_by_role("cell")
    expect(cells.nth(1)).to_have_text("48,024")
    command = page.locator(".same code").inner_text().split()
    assert command[-2:] == ["--month", f"{date:%Y-%m}"] and "48024" in lab.cli(*command[1:]).stdout.split()

    page.get_by_label("Period").select_option("Choose days")
    page.get_by_label("First day").fill(f"{date:%Y-%m}-16")
    page.get_by_label("Last day").fill(f"{date:%Y-%m}-15")
    expect(page.locator("main")).to_contain_text("a last day that is not before it")
    page.get_by_label("First day").fill(f"{date:%Y-%m}-14")
    expect(page.locator(".same")).to_contain_text(f"--since {date:%Y-%m}-14 --until {date:%Y-%m}-16")
    expect(cells.nth(1)).to_have_text("48,024")


def check_reading_bars_without_a_mouse(page):
    total = page.locator(".readout .key b").last
    expect(total).to_have_text("2,001")
    page.get_by_role("button", name="Earlier").press("Enter")
    expect(total).to_have_text("0")
    canvas = page.locator(".canvas")
    canvas.tap(position={"x": 0.75 * canvas.bounding_box()["width"], "y": 50})
    expect(total).to_have_text("2,001")
    assert_nothing_is_beyond_the_edge(page)
    assert page.evaluate(BROKEN_FIGURES) == []


def check_the_search_beyond_the_cut(page):
    page.get_by_label("By", exact=True).select_option("By framework")
    expect(page.locator("main")).to_contain_text("These are the 1,000 with the most cpus")
    page.get_by_role("searchbox").fill("needle")
    expect(page.locator("tbody .name")).to_have_text(["Needle"])
    expect(page.locator("main")).not_to_contain_text("These are the")
    page.set_viewport_size({"width": 700, "height": 800})
    assert_nothing_is_beyond_the_edge(page)


def check_the_page_of_a_forecast(lab, page):
    proposal = lab.dir / "next.toml"
    proposal.write_text(rule("big", 'max_run_time = "1s"'))
    done = lab.cli("whatif", proposal, "--html", lab.dir / "page.html")
    assert re.search(
        r"next.toml changes\n.*max_run_time never -> 1s.*Frameworks that lose\n  big ", done.stdout, re.S
    ), done
    page.goto("about:blank")
    page.set_content((lab.dir / "page.html").read_text())
    expect(page.locator(".effects li").first).to_contain_text(re.compile(r"big.*cpus [\d.]+ → "))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert page.evaluate(BROKEN_FIGURES) == []


def test_use_is_told_truly_for_any_period_and_on_a_phone(lab, page, faults):
    lab.cluster(1)
    lab.gate(rule("big", 'group = "team/ml/big"') + rule("*", 'group = "team/{name}"'))
    big = Framework(lab, "big", worker(tasks=3))
    assert wait(lambda: lab.using(big) == 3)
    small = Framework(lab, "=job", worker(tasks=2))
    assert wait(lambda: lab.using(small, big) == 5)
    page.set_viewport_size(PHONE)
    page.goto(f"http://{lab.admin}/#/usage")
    check_the_newest_bar_and_the_levels(page)
    check_that_periods_are_as_long_as_their_names(page)

    small.call("TEARDOWN")
    page.get_by_label("By", exact=True).select_option("By framework")
    expect(page.get_by_role("link", name="=job")).to_be_visible()
    with page.expect_download() as saved:
        press(page, "Download CSV")
    assert f"\n'=job,{small.id}," in saved.value.path().read_text()
    page.route("**/usage/csv?*", lambda route: route.fulfill(status=503, json={"error": "no report now"}))
    press(page, "Download CSV")
    expect(page.get_by_role("status")).to_contain_text("The download failed (no report now).")
    excuse(faults, "503")
    page.get_by_role("link", name="=job").click()
    expect(page.locator(".explanation")).to_contain_text("It ended itself")
    check_the_page_of_a_forecast(lab, page)

    long_ago = datetime.fromtimestamp(time.time() - 100 * DAY, UTC)
    day = int(datetime(long_ago.year, long_ago.month, 15, tzinfo=UTC).timestamp())
    lab.stop_gate(signal.SIGTERM)
    add_past_use(lab, day)
    lab.start_gate()
    page.goto(f"http://{lab.admin}/#/usage")
    check_a_month_and_its_days_against_the_command(lab, page, day)
    check_reading_bars_without_a_mouse(page)
    check_the_search_beyond_the_cut(page)
