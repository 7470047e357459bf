import pytest

from lab import Lab


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
    for file in sorted(tmp_path.glob("gate*.log")):
        # pytest shows this when the test has failed.
        print(lab.log(file.stem)[-6000:])
        assert "panicked" not in lab.log(file.stem)
