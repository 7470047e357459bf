"""Using the dashboard in a browser."""

import json
from typing import Any

from playwright.sync_api import Locator, Page, expect

from .basics import request
from .cluster import Lab

TABS = ["Overview", "Frameworks", "Groups", "Agents", "Offers", "Usage", "Log", "Gate"]
DESKTOP = {"width": 1440, "height": 800}
PHONE = {"width": 375, "height": 700}
PATIENT = '[defaults]\nhold = "never"\ncontended_hold = "never"\n'
expect.set_options(timeout=30_000)


def excuse(faults: list[str], words: str) -> None:
    assert any(words in fault for fault in faults)
    faults[:] = [fault for fault in faults if words not in fault]


def api(lab: Lab, path: str) -> Any:
    return json.loads(request(lab.admin, "GET", f"/api/v1/{path}")[2])


def visit(page: Page, tab: str) -> None:
    page.get_by_role("navigation", name="Main").get_by_role("link", name=tab).click()
    expect(page.locator("h1")).to_contain_text(tab, ignore_case=True)


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def row_with(within: Page | Locator, text: str) -> Locator:
    return within.get_by_role("row").filter(has_text=text)


def card(page: Page, title: str) -> Locator:
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))


def assert_nothing_is_beyond_the_edge(page: Page) -> None:
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"], page.url
    boxes = "[...document.querySelectorAll('.scroller, .tabs, .name')]"
    hidden = page.evaluate(f"{boxes}.map(box => box.scrollWidth - box.clientWidth)")
    assert max(hidden) <= 4, page.url
