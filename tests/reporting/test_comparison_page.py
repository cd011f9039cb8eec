import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from perfeval.comparison.comparing import compare
from perfeval.comparison.deltas import BENCHMARK, Change
from perfeval.comparison.differences import Difference, differences
from perfeval.comparison.gate import Rule
from perfeval.core.settings.commands import CompareConfig
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.registry import benchmark_headlines
from perfeval.reporting.change_tables import gate_table
from perfeval.reporting.comparison_answer import tiles, what_differs
from perfeval.reporting.comparison_report import write_comparison
from perfeval.reporting.plain_words import plain_notes
from tests.comparison.test_compare import AT_NIGHT, FRAMES, LABELS, stored
from tests.reporting.page_parts import rows_of, text_of, totals_of
from tests.support import car

NEAREST_CAR = LABELS["z"][LABELS["cls_name"] == "car"].idxmin()
LOST = (LABELS.index % 5 == 0) & ~AT_NIGHT & (LABELS.index != NEAREST_CAR) & (LABELS["z"] > 20)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """b loses far objects by day, takes a car for a bus, and sees each object twice by night."""
    folder = tmp_path_factory.mktemp("compared")
    ghosts = LABELS[AT_NIGHT & (LABELS.index != NEAREST_CAR)].assign(x2=lambda box: box["x2"] + 1)
    found = LABELS.assign(cls_name=LABELS["cls_name"].mask(LABELS.index == NEAREST_CAR, "bus"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        a = stored("a", LABELS, "match=none")
        b = stored("b", pd.concat([found[~LOST], ghosts]), "match=none", "conf=0.5")
        config = CompareConfig(a="a", b="b", pictures=1, bootstrap=BootstrapSettings(50))
        rules = [Rule("roi0/precision_2d_at_conf", "no ghosts", max_drop=0.01)]
        comparison = compare((a, b), rules, config.bootstrap, 0, findings=config)
        Path("out").mkdir()
        write_comparison(comparison, config, folder / "out", "", differences(a, b))
    return folder / "out"


def test_the_gallery_counts_the_rows_of_the_csv_and_not_its_pictures(out):
    lost, totals = pd.read_csv(out / "roi0/lost.csv"), totals_of(out, "changes")
    assert len(lost) == LOST.sum() + 1
    ranges = pd.cut(lost["z"], [0, 20, 40, np.inf], labels=["0-20m", "20-40m", ">=40m"])
    wanted = lost.groupby(["cls_name", ranges], observed=True).size().to_dict()
    assert totals.set_index(["class", "range"])["count"].to_dict() == wanted
    assert len(list((out / "roi0/visuals/lost").iterdir())) == 1


def test_a_loss_of_precision_by_night_is_listed_and_each_finding_has_a_picture(out):
    night = [row for row in rows_of(out) if row[:2] == ["night", "Precision"]]
    assert night[0][2] == "worse"
    right = AT_NIGHT.drop(NEAREST_CAR).sum()
    assert night[0][4:] == ["1.000", f"{right / (right + AT_NIGHT.sum()):.3f}"]
    findings = json.loads((out / "summary.json").read_text())["findings"]
    assert findings[0]["metric"] == "precision_2d_at_conf"
    # a has no false detection, and neither has b elsewhere, so it explains all of b's.
    assert findings[0]["explained"] == pytest.approx(findings[0]["errors"])
    cards = re.findall(r'(?s)<li class="card">.*?</li>', (out / "report.html").read_text())
    assert [card.count("<img") for card in cards] == [1] * len(findings)
    assert f"1. {findings[0]['text']}" in (out / "summary.md").read_text()


def test_the_header_says_what_differs_and_that_the_gate_failed(out):
    text = text_of(out)
    assert text.startswith("predictions.csv (conf=0.5) against predictions.csv (conf=0.25)")
    assert "What differs conf (0.25 in a, 0.5 in b)" in text
    assert "The gate failed. b breaks its rule: no ghosts." in text


def test_a_class_error_names_and_draws_both_classes(out):
    assert "b: taken for bus" in text_of(out)
    (path,) = (out / "roi0/visuals/lost").iterdir()
    red, green, blue = np.moveaxis(np.asarray(Image.open(path))[:300, 365:].astype(int), 2, 0)
    assert ((red > 200) & (abs(green - 154) < 30) & (blue < 110)).sum() > 50  # the detection's


def test_a_phone_shows_each_verdict_and_a_filters_true_total(out, browser):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_content((out / "report.html").read_text())
    page.click(".unfold")
    ends_px = page.eval_on_selector_all(
        "td.worse, td.same, td.unclear",
        "all => all.map(td => td.getBoundingClientRect().right)",
    )
    assert len(ends_px) > 20
    assert 0 < min(ends_px) <= max(ends_px) <= 390
    assert page.eval_on_selector("td.prose", "why => why.offsetWidth") > 160
    page.select_option("select[name=range]", ">=40m")
    counts = [page.get_attribute(".gallery", f"data-{name}") for name in ("shown", "total")]
    assert counts == ["0", str((LOST & (LABELS["z"] >= 40)).sum())]


def test_a_gate_row_shows_the_b_that_its_rule_judged():
    # On the half that a finds too, b is 1 m off; on the rest 3 m.
    labels = pd.DataFrame(car(frame=name) for name in FRAMES["frame_name"][:4])
    moved = labels.assign(z=labels["z"] + 1 + labels.index % 2 * 2)
    a = stored("a", labels[::2], "match=none", labels=labels)
    b = stored("b", moved, "match=none", labels=labels)
    limits = {"max": 1.5}, {"max_rise": 0.5}, {"max": 1.5, "max_rise": 9}
    rules = [Rule("roi0/z_abs_mae_m", **each) for each in limits]
    level, rise, both = gate_table(compare((a, b), rules, BootstrapSettings(0), 0)).rows
    assert [cell.text for cell in level[2:]] == [
        "b is 2, and max is 1.5",
        *"\N{EN DASH}" * 2,
        "2.00",
    ]
    assert [cell.text for cell in rise[3:]] == ["+1.00", "0.00", "1.00"]
    assert (both[-1].text, both[-1].note) == ("2.00", "on all that b finds; 1.00 on what both find")


def test_the_tile_of_a_benchmark_is_the_score_that_fell():
    def delta(key, verdict):
        change = Change(a=70.0, b=10.0, delta=-60.0, verdict=verdict)
        metric = benchmark_headlines()[key]
        return SimpleNamespace(
            key=key, view="kitti", kind=BENCHMARK, metric=metric, change=change, exploratory=False
        )

    for fallen, other in (("2d", "3d"), ("3d", "2d")):
        verdicts = {other: "unclear", fallen: "worse"}
        deltas = [delta(f"kitti/Car/{box}/moderate/ap40", verdicts[box]) for box in verdicts]
        (tile,) = tiles(SimpleNamespace(rulings=[], deltas=deltas))
        assert (tile.title[:6], tile.mark) == (f"Car {fallen.upper()}", "worse")


def test_other_boxes_under_the_same_name_are_a_difference():
    assert what_differs([], same_boxes=False) == "the predictions, and no setting"


def test_a_note_has_titles_for_its_keys():
    assert plain_notes("No value for critical_recall. 3d: some are left out.", {}) == (
        'No value for "Critical recall". In 3D (3d): some are left out.'
    )


def test_a_map_with_new_classes_is_shown_in_parts(out):
    assert "mAP50 from new classes" in text_of(out)


def test_only_settings_that_can_change_a_figure_differ(out):
    shutil.copytree(out.parent / "a", "a")
    shutil.copytree("a", "b")
    assert what_differs(differences(Path("a"), Path("b"))) == "no setting, and not the model's name"
    config = yaml.safe_load(Path("a/config.yaml").read_text())
    config |= {"out": "elsewhere", "ckpt": "new.pt", "newer_key": 1, "detector": {"size": 640.0}}
    config["nms"]["iou"], config["bootstrap"]["resamples"] = 0.5, 7
    Path("b/config.yaml").write_text(yaml.safe_dump(config))
    assert set(differences(Path("a"), Path("b"))) == {
        Difference("ckpt", "not set", "new.pt"),
        Difference("nms.iou", "0.7", "0.5"),
        Difference("detector.size", "not set", "640"),
    }
