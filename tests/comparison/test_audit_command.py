"""`perfeval audit` on stored runs: its files, its page and its refusals."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.api import configured
from perfeval.pipeline.inputs import prepare
from perfeval.store.folder import write_summary
from perfeval.store.scored_run import store_inputs
from tests.comparison.audit_rows import NAMES, THERE, moved, row
from tests.reporting.page_parts import totals_of
from tests.support import CHECKOUT, flat, perfeval, store, write_tables


def stored(name, *words):
    """As much of a run as an audit reads."""
    Path(name).mkdir()
    store_inputs(Path(name), prepare(configured(*words)))
    data = {"family": "table", "split": "all"}
    write_summary(Path(name), "analyze", None, {"data": data, "checks": []})


def test_the_command_writes_all_suspects_and_refuses_other_labels(capsys):
    names = ["=f<b>", *NAMES]
    labels = [*row(names=names), flat((500, 400, 600, 500), "f03")]
    seeing = [*row(names=names), *row(THERE, names[:3])]
    stored("run_a", *write_tables(labels, seeing), "roi=whole")
    stored("run_b", *write_tables(labels, moved(seeing)), "conf=0.5", "ignore.max_range_m=9")
    summary = perfeval("audit", "runs=[run_?,run_a]", "out=audit", "pictures=2")
    counts = {"total": 4, "missing": 3, "class": 0, "box": 0, "spurious": 1}
    assert summary["suspects"] == counts
    assert summary["warnings"] == ["run_a is given more than once, and counts once."]
    suspects = pd.read_csv("audit/suspects.csv")
    assert suspects["frame_name"].tolist() == ["'=f<b>", "f00", "f01", "f03"]
    assert suspects["score"].is_monotonic_decreasing
    page = Path("audit/report.html").read_text()
    totals = totals_of("audit", "suspects").set_index("kind")["count"]
    assert totals.to_dict() == {"Missing label": 3, "Spurious label": 1}
    assert len(list(Path("audit/pictures").iterdir())) == 3
    assert "no probability" in page
    assert "=f<b>" not in page
    metrics = store().get_run(summary["run_id"]).data.metrics
    assert {key: metrics[f"suspects/{key}"] for key in counts} == counts

    stored("other", *write_tables([*labels[:-1], *moved(labels[-1:], 1)], seeing))
    for runs, message in (("run_a,other", "differ, first in the frame f03"), ("", "nothing to")):
        perfeval("audit", f"runs=[{runs}]", status=2)
        assert message in " ".join(capsys.readouterr().err.split())
    empty = perfeval("audit", "runs=[run_a]", "out=empty", "min_score=99")
    assert empty["answer"].startswith("Nothing is suspect among 42 labels in 41 frames.")


def test_images_that_have_moved_are_missed_and_can_be_named():
    Path("now").mkdir()
    Image.new("RGB", (16, 9), "white").save("now/a.png")
    frames = {"frame_name": NAMES, "image_path": "before/a.png"}
    stored("run", *write_tables(row(), [*row(), flat(THERE, "f07")], frames))
    lost = perfeval("audit", "runs=[run]", "out=lost")
    assert "No image is found for 40 of the 40 frames" in lost["warnings"][-1]
    found = perfeval("audit", "runs=[run]", "image_root=now", "out=found")
    assert found["warnings"] == lost["warnings"][:-1]
    (picture,) = Path("found/pictures").iterdir()
    assert np.median(np.asarray(Image.open(picture))) > 250


def test_a_run_of_format_1_is_on_the_same_labels_as_todays():
    with tarfile.open(CHECKOUT / "tests/released/format_1/outputs.tar.xz") as files:
        kept = "drives/", "flat.csv", "without_3d/"
        files.extractall(".", [f for f in files if f.name.startswith(kept)], filter="data")
    words = "data=table", "root=drives", "taxonomy=nuscenes10", "predictions=flat.csv", "roi=whole"
    stored("today", *words)
    shutil.move("without_3d", "earlier")
    summary = perfeval("audit", "runs=[earlier,today]", "out=audit", "pictures=1")
    assert len(summary["runs"]) == 1
    assert "same model" in summary["left_out"][0]["reason"]
