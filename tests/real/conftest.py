import functools
import subprocess
from pathlib import Path

import pytest

from lab import Lab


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
