import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from perfeval import InputError
from perfeval.evaluation.keys import metric_key
from perfeval.store.scored_run import load_run
from tests.support import CHECKOUT, flat, perfeval, random_drive, score


def test_the_outputs_are_the_documented_ones(hostile_run):
    out = hostile_run

    def documented(page):
        prose = re.sub(r"```.*?```", "", (CHECKOUT / "docs" / page).read_text(), flags=re.DOTALL)
        return set(re.findall(r"[\w./]+", " ".join(re.findall(r"`([^`]+)`", prose))))

    files = {
        path.name for folder in (out, out / "roi0") for path in folder.iterdir() if path.is_file()
    }
    listed = (
        (CHECKOUT / "docs/outputs.md").read_text().partition("## analyze")[2].partition("\n## ")[0]
    )
    listed = re.sub(r"\]\(.*?\)", "", listed)  # links name pages
    assert files == set(re.findall(r"\w+\.(?:csv|json|md|png|parquet|html|yaml)\b", listed)) - {
        "run.json",
        "predictions_world.parquet",
        "predictions_kitti.parquet",
        "benchmarks.csv",
        "thresholds.yaml",
    }
    names = set()
    for folder in (out / "roi0", out / "3d"):
        summary = json.loads((folder / "summary.json").read_text())
        names |= {*summary, *summary["overall"]}
        names |= {name for path in folder.glob("*.csv") for name in pd.read_csv(path)}
        names |= {name for path in folder.glob("*.parquet") for name in pd.read_parquet(path)}
    pages = (
        "metrics.md",
        "outputs.md",
        "objects.md",
        "view-3d.md",
        "intervals.md",
        "comparing.md",
        "path.md",
        "over-time.md",
        "thresholds.md",
    )
    known = set().union(*map(documented, pages))
    names = {
        re.sub(r"(?<=_precision_)\d+$", "90", re.sub(r"(?<=_frame_)[\d.]+$", "0.1", name))
        for name in names
    }
    known |= {f"{name}_at_conf" for name in known}
    assert {
        re.sub(r"_(low|high|(effective_)?scenes)$", "", name) for name in names - known
    } <= known


def test_users_text_stays_text(hostile_run):
    out = hostile_run
    assert "<script>alert" not in (out / "report.html").read_text()
    for name in ("summary.md", "summary_zh.md"):
        text = (out / name).read_text()
        assert "<script" not in text
        assert "| \\$\\\\x\\$\\|\\_a |" in text
    assert "'=1+1" in pd.read_csv(out / "roi0/class_metrics.csv")["cls_name"].tolist()
    for path in out.rglob("*.csv"):
        assert not re.search(r'(^|,)"?=', path.read_text(), re.MULTILINE), path
    assert "=1+1" in pd.read_parquet(out / "roi0/records.parquet")["scene"].tolist()


def test_metric_keys():
    assert metric_key("roi1", "distance_bin", "<20m", "recall") == "roi1/distance_bin/lt20m/recall"
    assert [metric_key(name) for name in (">=60m", "n/a", "vehicle.car", "side only")] == [
        "ge60m",
        "na",
        "vehicle.car",
        "side only",
    ]
    assert metric_key("a+b") != metric_key("a=b")


def test_bad_cases_are_whole_and_worst_first(hostile_run):
    out = hostile_run
    figures = json.loads((out / "roi0/summary.json").read_text())["overall"]
    for name, column, count in (
        ("yaw", "yaw_abs_deg", "yaw_bad_count"),
        ("vertical", "z_abs_m", "z_bad_count"),
        ("2d_false_positive", "confidence", "false_positives_2d_at_conf"),
    ):
        cases = pd.read_csv(out / f"roi0/bad_cases_{name}.csv")
        assert len(cases) == figures[count] > 1
        assert cases[column].is_monotonic_decreasing
        assert len(list((out / f"roi0/visuals/{name}/overall").iterdir())) == min(3, len(cases))
    assert len(list((out / "roi0/visuals/frames").iterdir())) == 8


def test_a_2d_model_gets_one_sentence_and_tables_keep_their_header():
    _, labels, _ = random_drive(0, scenes=1)
    report = (
        score(labels, [flat(frame="f0000")], "roi=whole", "visuals.enabled=false")
        .write("out")
        .read_text()
    )
    assert "because the model gives only 2D boxes" in report
    assert "Yaw error" not in report
    assert "只输出 2D 框" in Path("out/summary_zh.md").read_text()
    assert "yaw_abs_deg" in pd.read_csv("out/roi0/bad_cases_yaw.csv")


def test_a_folder_of_format_1_still_opens():
    stored = CHECKOUT / "tests/released/bare_format_1"
    change = perfeval("compare", f"a={stored}", f"b={stored}", "out=out")["deltas"][
        "roi0/yaw_mae_deg"
    ]
    assert change["a"] == pytest.approx(
        json.loads((stored / "summary.json").read_text())["rois"]["roi0"]["overall"]["yaw_mae_deg"]
    )
    shutil.copytree(stored, "newer")
    Path("newer/summary.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade perfeval"):
        load_run(Path("newer"))
