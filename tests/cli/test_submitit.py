import sys

import pytest

from tests.cli.launched import statuses_of_children, swept
from tests.support import CHECKOUT


@pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX signals")
def test_a_sweep_through_submitit_outlives_a_job_that_is_killed(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    jobs = swept("detector.fate=dies_once,well", "hydra/launcher=submitit_local")
    assert jobs["detector.fate"].tolist() == ["dies_once", "well"]
    assert jobs["status"].tolist() == ["FAILED", "FINISHED"]
    assert "ended in mid-run" in jobs["error"][0]
    assert statuses_of_children() == ["FINISHED", "KILLED"]
