"""What the report of an analysis says, on data whose answers are worked out on paper."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor

from perfeval.core.messages import CHINESE
from perfeval.evaluation.checks import Check
from perfeval.reporting import drawing, first_screen, page_html
from perfeval.reporting.analysis_sections import Details
from perfeval.reporting.analysis_tables import by_space, unpredicted_note
from perfeval.reporting.at_a_glance import glance
from perfeval.reporting.benchmark_report import benchmark_section
from perfeval.reporting.case_pictures import write_visuals
from perfeval.reporting.error_plots import map_caption
from perfeval.reporting.operating_report import operating_section
from perfeval.reporting.page import Gallery, Page, Picture, Table
from perfeval.reporting.summaries import Files
from tests.support import car, flat, random_drive, score

FRAMES = [f"f{number}" for number in range(6)]
ASIDE = {"box": (100, 400, 300, 500), "x": -10.0}


def plain(text):
    return text.replace("\N{NO-BREAK SPACE}", " ")


@pytest.fixture(scope="module")
def cars_only(tmp_path_factory):
    """Six frames, each with a bus and a car. The two far cars are missed, and one box is false."""
    depths_m = [10.0] * 4 + [50.0] * 2
    cars = [car(frame=frame, z=z) for frame, z in zip(FRAMES, depths_m, strict=True)]
    buses = [car(frame=frame, cls="bus", z=3.0, **ASIDE) for frame in FRAMES]
    phantom = car(box=(1300, 400, 1500, 500), x=15.0, confidence=0.3)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cars"))
        words = "roi=whole", "bootstrap.resamples=50", "benchmarks=[coco]", "visuals.frames=0"
        return score([*cars, *buses], [*cars[:4], phantom], *words)._analysis


def test_a_cars_only_model_is_headed_by_its_cars(cars_only):
    assert plain(first_screen.answer(cars_only)) == (
        "The model finds 67 % of the 6 objects of its only class, car, and 80 % of its detections"
        " are right."
    )
    tiles = {tile.title: tile for tile in first_screen.tiles(cars_only)}
    recall, ap50 = tiles["car recall"], tiles["car AP50 in 2D"]
    assert plain(recall.value) == "66.7 %"
    assert "never predicts, 33.3 %" in plain(recall.meaning)
    low, high = map(float, recall.interval.split(" to "))
    assert low < 66.7 < high
    assert ap50.value == f"{67 / 101:.3f}"  # precision is 1 at the recalls 0, 0.01, ... 0.66
    assert f"mAP50 is {67 / 202:.3f}" in ap50.meaning


def test_its_counts_maps_and_pictures_of_misses_are_of_its_cars(cars_only):
    bars, _ = glance(cars_only, [])
    assert {
        title: [(bar.name, bar.note) for bar in rows] for title, rows in bars.charts.items()
    } == {
        "Found, by distance": [("0 to 20\xa0m", "4 of 4"), ("from 40\xa0m", "0 of 2")],
        "Misses, by cause": [("not detected", "2 of 2")],
        "False detections, by cause": [("nothing there", "1 of 1")],
    }
    view = cars_only.views["3d"]
    weakest = {row[0].text for table in by_space([view])[0].weakest() for row in table.rows}
    assert "40-60m" in weakest
    assert "bus" not in weakest
    assert "The 6 objects of classes that are never predicted are left out" in map_caption(view)
    ranked = write_visuals(view, cars_only.inputs.config, Path("visuals"))
    pictures = [picture for _, picture in sorted(ranked, key=lambda pair: pair[0])]
    assert [picture.caption.split(" · ")[0] for picture in glance(cars_only, pictures)[1]] == [
        "The nearest or largest miss. car at 50 m: missed",
        "The most confident false detection."
        " car at 25 m: false positive at confidence 0.30 (nothing there)",
    ]


def test_its_summaries_say_why_the_tables_are_lower_and_no_threshold_is_sought_for_buses(cars_only):
    view = cars_only.views["3d"]
    assert "They have 6 of the 12 objects" in unpredicted_note(view)
    assert "12 个目标中，这些类别占 6 个" in unpredicted_note(view, CHINESE)
    table = operating_section([view], Path())[1]
    assert [row[0].text for row in table.rows] == ["car"]


def test_small_slices_go_by_plain_names_and_labels_without_3d_get_no_table_of_distances():
    frames = pd.DataFrame({"frame_name": FRAMES, "night": True, "rain": False, "lens": "a"})
    labels = [flat(frame=frame) for frame in FRAMES]
    analysis = score(labels, labels, "roi=whole", "slice_by=[lens]", frames=frames)._analysis
    (detail,) = (check.detail for check in analysis.checks if check.name == "sample_size")
    assert "clear night" in detail
    assert "lens a" in detail
    blocks = Details(analysis, {"roi0": Files({}, [])}, [], [], "").sections()["Distance and size"]
    titles = [block.title for block in blocks if isinstance(block, Table)]
    assert titles == ["Whole image (roi0): By the diagonal of the 2D box"]


def test_the_like_warnings_of_many_runs_take_one_line_of_the_first_screen():
    checks = [Check("coverage", "warn", f"In run {number}: few.") for number in range(20)]
    html = page_html.render(Page("", {}, {}, checks)).decode()
    assert html.count('<p class="brief">') == 1
    assert "One of 20 such" in html
    assert html.count('data-check="coverage"') == 20


def test_mlflows_precision_is_told_from_the_pages(cars_only):
    note = first_screen.tiles_note(cars_only)
    assert "roi0/precision_2d (1.000) is of 2D boxes at confidence" in note
    assert "their precision is 0.800" in note


def test_a_benchmarks_short_names_are_explained(cars_only):
    table = next(
        part for part in benchmark_section(cars_only.benchmarks) if isinstance(part, Table)
    )
    notes = [cell.note for cell in (*table.header, *(row[0] for row in table.rows))]
    assert any("IoU" in note for note in notes)


def test_the_weakest_slices_rank_precision_too_and_name_equal_ones_once():
    frames = pd.DataFrame({"frame_name": FRAMES, "tags": ["tunnel;dark"] * 2 + ["bridge"] * 4})
    labels = [flat(frame=frame) for frame in FRAMES]
    phantoms = [flat(ASIDE["box"], frame) for frame in FRAMES[:2]]
    analysis = score(labels, [*labels[:5], *phantoms], "roi=whole", frames=frames)._analysis
    by_recall, by_precision = by_space(analysis.views.values())[0].weakest()
    assert [[cell.text for cell in row[:5]] for row in by_recall.rows] == [
        ["bridge", "Tag", "4", "0.750", f"{3 / 4 - 5 / 6:.3f}"]
    ]
    assert [[cell.text for cell in row[:5]] for row in by_precision.rows] == [
        ["dark; tunnel", "Tag", "2", "0.500", f"{1 / 2 - 5 / 7:.3f}"]
    ]
    assert "Fewer than 500 objects" in by_precision.header[-1].note
    [(name, bars)] = list(glance(analysis, [])[0].charts.items())[:1]
    assert (name, bars[0].name, bars[0].note) == (
        "Found, by the box's diagonal",
        "from 128\xa0px",
        "5 of 6",
    )


def test_a_class_error_names_and_draws_both_classes():
    found = car(cls="bus", box=(720, 410, 920, 510), x=0.5)
    right = car(cls="bus", **ASIDE)
    analysis = score([car(), right], [found, right], "roi=whole", "visuals.frames=0")._analysis
    assert "only 1 frame, and intervals take 5" in next(first_screen.warnings(analysis))
    for name, view in analysis.views.items():
        pictures = [each for _, each in write_visuals(view, analysis.inputs.config, Path(name))]
        assert [picture.caption.split(" · ")[0] for picture in pictures] == [
            "car at 20 m: missed, taken for bus",
            "bus at 20 m: false positive at confidence 0.90, on an object labelled car",
        ]
        for picture in pictures:
            pixels = np.asarray(Image.open(picture.path), int)[: drawing.PANEL_PX[1]]
            for pen in (drawing.MISSED, drawing.FALSE):
                assert (abs(pixels - ImageColor.getrgb(pen.colour)).max(axis=2) < 90).sum() > 100


def test_a_wrong_convention_is_one_banner_without_keys():
    frames, labels, found = random_drive(0)
    found["confidence"] = 0.8 + found["confidence"] / 10
    analysis = score(labels, found, "roi=whole", "conf=0.25", frames=frames)._analysis
    text = first_screen.plain_banner(analysis)
    assert "lies below every score" in text
    assert "roi0/" not in text
    page = page_html.render(Page("", {}, {}, analysis.checks, text)).decode()
    first, checks = page.split('<section id="checks">')
    assert first.count("lies below every score") == 1
    assert ("At fault: conf." in first, "At fault: conf." in checks) == (False, True)


@pytest.mark.parametrize(("share", "text"), [(0.9996, "99.96"), (0.001, "0.1"), (1, "100")])
def test_nearly_all_is_not_rounded_to_all(share, text):
    assert first_screen.percent(share) == text


def test_a_page_keeps_to_its_size_and_says_what_it_left_out(monkeypatch):
    monkeypatch.setattr(page_html, "PAGE_BYTES", 400_000)
    Path("picture.jpg").write_bytes(bytes(30_000))
    Page("", {}, {"Cases": [Gallery([Picture(Path("picture.jpg"))] * 10)]}).write(Path("page.html"))
    page = Path("page.html").read_text()
    shown = page.count("<figure")
    assert len(page) <= 400_000
    assert 0 < shown < 10
    assert f"{10 - shown} more pictures were drawn" in page


def test_the_font_travels_with_its_licence():
    assert "SIL OPEN FONT LICENSE" in page_html.FONT.with_name("inter-LICENSE.txt").read_text()
    assert b"The Inter Project Authors, under the SIL" in page_html.render(Page("", {}, {}))
