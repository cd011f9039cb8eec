"""With many classes and slices, a report shows some, and says how many there are."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perfeval.reporting import drawing
from perfeval.reporting.case_painter import Painter, ViewShapes
from perfeval.reporting.case_samples import MISSED, sample_cases
from perfeval.reporting.photos import Photos
from perfeval.reporting.remembering import remembered
from perfeval.reporting.table_rows import largest, most_rows
from tests.reporting.page_parts import text_of, totals_of
from tests.support import car, flat, score

CLASSES = [f"c{number:03d}" for number in range(104)]
COMMON = CLASSES[-2:]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A frame with a tag of its own for each class. The last two have a second, missed object."""
    frames = pd.DataFrame({"frame_name": CLASSES, "tags": CLASSES, "lens": ["a", "b"] * 52})
    found = [flat(frame=name, cls=name) for name in CLASSES]
    missed = [flat((100, 400, 300, 500), name, name) for name in COMMON]
    false = [flat((1200, 400, 1400, 500), name, name) for name in CLASSES]
    false.append(flat((1200, 600, 1400, 700), COMMON[0], COMMON[0]))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("long"))
        words = "roi=whole", "slice_by=[lens]", "benchmarks=[coco]", "visuals.enabled=true"
        few = "visuals.classes=1", "visuals.overall=0", "visuals.frames=0"
        result = score([*found, *missed], [*found, *false], *words, *few, frames=frames)
        return result.write(Path("out").absolute()).parent


def test_a_cut_table_names_the_file_that_has_all(out):
    page, summary = text_of(out), (out / "summary.md").read_text(encoding="utf-8")
    for name in ("class_metrics", "error_costs", "operating_points"):
        assert f"Of 104 rows, these 100 have the most objects. roi0/{name}.csv has all." in page
        assert set(pd.read_csv(out / f"roi0/{name}.csv")["cls_name"]) >= set(CLASSES)
    assert "roi0/slices.csv has all" in page
    assert "roi0/class_metrics.csv has all" in summary
    assert "Of 104 rows, these 100 have objects in the most scenes." in summary
    by_class = summary.partition("## By class\n")[2].partition("##")[0]
    assert [name for name in CLASSES if f"| {name} |" not in by_class] == CLASSES[-6:-2]
    assert all(name in (out / "benchmarks.md").read_text(encoding="utf-8") for name in CLASSES)


def test_few_classes_get_pictures_and_the_totals_are_of_all(out):
    (folder,) = (out / "roi0/visuals/2d_false_positive/class").iterdir()
    assert folder.name.endswith(COMMON[0])
    totals = totals_of(out, "cases")
    assert totals.groupby("error")["count"].sum().to_dict() == {"false positive": 105, "missed": 2}
    assert set(totals["class"]) == set(CLASSES)


def test_a_close_up_in_a_crowd_shows_the_nearest_and_says_so(monkeypatch):
    crowd = [
        car(
            box=(7 * number, 400, 7 * number + 5, 500),
            x=3.0 * (number % 10),
            z=20.0 + 5 * (number // 10),
        )
        for number in range(211)
    ]
    analysis, counts = score(crowd, crowd[1:], "roi=whole")._analysis, []
    for method in ("boxes", "footprints"):
        monkeypatch.setattr(
            drawing.Canvas, method, lambda _, shown, *__, **___: counts.append(len(shown))
        )
    for name, total in (("roi0", 210), ("3d", 211)):
        view, frames = analysis.views[name], np.array([0])
        painter = Painter(
            ViewShapes(view, frames), Photos(view.outcomes.frames).shots(frames)[0], None
        )
        counts.clear()
        *_, key = painter.draw(next(sample_cases(view, MISSED, analysis.inputs.config)))
        assert key.endswith(f"The nearest 20 of {total} boxes")
        assert 20 <= sum(counts) <= 22  # with the miss itself, close up and from above


def test_each_kind_of_slice_gets_its_turn():
    tags = [{"kind": "tag", "gt_total": 100 + number} for number in range(50)]
    cameras = [{"kind": "camera", "gt_total": size} for size in (1, 2)]
    assert largest([*tags, *cameras], 6) == [*tags[-4:], *cameras]
    assert [most_rows(views) for views in (1, 4, 8, 21)] == [100, 100, 50, 25]


def test_what_is_remembered_lives_as_long_as_its_owner():
    doubled = remembered(lambda table: table * 2)
    table = pd.DataFrame({"a": [1]})
    assert doubled(table) is doubled(table)
    result = weakref.ref(doubled(table))
    del table
    gc.collect()
    assert result() is None
