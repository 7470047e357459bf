import pytest

from lab import Lab


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
    if (tmp_path / "gate.log").exists():
        # pytest shows this when the test has failed.
        print(lab.log("gate")[-6000:])
        assert "panicked" not in lab.log("gate")
