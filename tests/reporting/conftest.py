import pytest

from perfeval import analyze
from tests.support import random_drive, write_tables

HOSTILE = ("car", "<script>alert(1)</script>", "=1+1", "$\\x$|_a", "it's {view}")


@pytest.fixture(scope="session")
def hostile_run(tmp_path_factory):
    """The output folder of an analysis whose names are markup, formulas and quotes."""
    folder = tmp_path_factory.mktemp("report")
    frames, labels, found = random_drive(0, classes=HOSTILE)
    frames["scene"] = frames["scene"].replace({"s000": "=1+1", "s001": "<script>"})
    frames["tags"] = frames["scene"]
    words = write_tables(labels, found, frames, folder / "data")
    few_pictures = "visuals.overall=3", "visuals.per_class=1", "visuals.error_bins=2"
    analyze(*words, "portrait=true", *few_pictures).write(folder / "out")
    return folder / "out"
