import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from perfeval.comparison.comparing import compare
from perfeval.comparison.differences import Difference, differences
from perfeval.comparison.gate import Rule
from perfeval.core.settings.commands import CompareConfig
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.reporting.change_tables import gate_table
from perfeval.reporting.comparison_answer import what_differs
from perfeval.reporting.comparison_report import write_comparison
from tests.comparison.test_compare import AT_NIGHT, LABELS, stored
from tests.reporting.page_parts import rows_of, text_of, totals_of

NEAREST_CAR = LABELS["z"][LABELS["cls_name"] == "car"].idxmin()
LOST = (LABELS.index % 5 == 0) & ~AT_NIGHT & (LABELS.index != NEAREST_CAR) & (LABELS["z"] > 20)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """b loses far objects by day, takes a car for a bus, and sees a ghost per object by night."""
    folder = tmp_path_factory.mktemp("compared")
    ghosts = LABELS[AT_NIGHT].assign(y1=0.0, y2=40.0, z=200.0)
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


def test_a_loss_of_precision_by_night_is_listed_and_found(out):
    night = [row for row in rows_of(out) if row[:2] == ["night", "Precision"]]
    assert night[0][2] == "worse"
    right = AT_NIGHT.drop(NEAREST_CAR).sum()
    assert night[0][4:] == ["1.000", f"{right / (2 * AT_NIGHT.sum()):.3f}"]
    findings = json.loads((out / "summary.json").read_text())["findings"]
    assert (findings[0]["where"], findings[0]["metric"]) == ("night", "precision_2d_at_conf")
    cards = re.findall(r'(?s)<li class="card">.*?</li>', (out / "report.html").read_text())
    assert [card.count("<img") for card in cards] == [1] * len(findings)
    assert "`night`" in (out / "summary.md").read_text()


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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_phone_shows_each_verdict_and_a_filters_true_total(out):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.set_content((out / "report.html").read_text())
        page.click(".unfold")
        ends_px = page.eval_on_selector_all(
            "td.worse, td.same, td.unclear",
            "all => all.map(td => td.getBoundingClientRect().right)",
        )
        assert len(ends_px) > 20
        assert 0 < min(ends_px) <= max(ends_px) <= 390
        page.select_option("select[name=range]", ">=40m")
        counts = [page.get_attribute(".gallery", f"data-{name}") for name in ("shown", "total")]
        assert counts == ["0", str((LOST & (LABELS["z"] >= 40)).sum())]


def test_a_gate_row_shows_the_b_that_its_rule_judged():
    # On the half that a finds too, b is 1 m off; on the rest 3 m.
    labels = LABELS[LABELS["cls_name"] == "car"][:20].reset_index(drop=True)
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
