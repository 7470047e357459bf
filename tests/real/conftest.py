import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from lab import Lab
from lab.pages import DESKTOP

# These keep a core busy, or measure what a busy machine would distort. No two of them run at the same time.
HEAVY_FIXTURES = {"browser", "spark"}
HEAVY_FILES = {"test_accounting", "test_at_size", "test_mesos_go", "test_neighbours", "test_records", "test_whatif"}


def pytest_configure(config):
    config.addinivalue_line("markers", "heavy: needs a core to itself")
    config.addinivalue_line("markers", "every_release: also runs on the older releases of Mesos")


def pytest_report_header():
    return [f"{name}={os.environ[name]}" for name in ("MESOS_BIN", "DRIVER_BIN") if name in os.environ]


def pytest_itemcollected(item):
    if item.path.stem in HEAVY_FILES or HEAVY_FIXTURES.intersection(item.fixturenames):
        item.add_marker("heavy")


@functools.cache
def install_spark():
    installer = Path(__file__).parents[1] / "mesos" / "install-spark"
    return Path(subprocess.check_output([installer], text=True).strip())


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """In a fixture, the download would count toward the first test's time limit."""
    is_needed = any("spark" in item.fixturenames for item in session.items)
    if is_needed and not session.config.option.collectonly:
        install_spark()


@pytest.fixture
def spark():
    return install_spark()


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
    for file in sorted(tmp_path.glob("gate*.log")):
        # pytest shows this when the test has failed.
        print(lab.log(file.stem)[-6000:])
        assert "panicked" not in lab.log(file.stem)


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
    page = browser.new_page(viewport=DESKTOP, has_touch=True, locale="en-US", timezone_id="America/New_York")
    requested = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda sent: requested.append(sent.url))
    yield page
    page.close()
    assert faults == []
    assert [url for url in requested if not url.startswith(f"http://{lab.admin}/")] == []
