"""A result is the same in memory, in a folder and in MLflow, and in any format."""

import json
import tarfile
from html.parser import HTMLParser
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import perfeval
from perfeval import InputError, analyze, compare, load
from tests.api.given import WORDS, tables
from tests.support import CHECKOUT, store
from tests.support import perfeval as command

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The command's run on the same tables."""
    folder, out = tmp_path_factory.mktemp("tables"), tmp_path_factory.mktemp("out")
    for name, rows in tables().items():
        rows.to_parquet(folder / f"{name}.parquet")
    files = "data.frames=frames.parquet", "data.labels=labels.parquet", f"root={folder}"
    words = "data=table", *files, f"predictions={folder}/predictions.parquet", *WORDS
    return command("analyze", *words, f"out={out}")["run_id"], out


@pytest.fixture(scope="module")
def worse():
    given = tables()
    given["predictions"] = given["predictions"][::5]
    return analyze(*WORDS, f"run_name='{MARKUP}'", **given)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(CHECKOUT / "tests/released/format_1/outputs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def active_run(stored):
    with mlflow.start_run() as run:
        yield run.info.run_id


class Shown(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f"{data} "


def test_the_public_names():
    released = {"Crop", "Detections", "Detector", "InputError", "Result", "analyze"}
    assert set(perfeval.__all__) == released | {"Comparison", "compare", "load"}
    assert [getattr(perfeval, name).__name__ for name in perfeval.__all__] == perfeval.__all__


def test_load_gives_the_same_summary_and_tables_by_id_and_by_folder(result, stored):
    run_id, folder = stored
    for loaded in (load(run_id), load(folder), load(str(folder))):
        assert loaded.summary == json.loads((folder / "summary.json").read_text())
        assert loaded.summary["rois"] == result.summary["rois"]
        for name in ("objects", "class_metrics", "slices", "operating_points"):
            rows, right = (each.table(name).fillna(np.nan) for each in (loaded, result))
            pd.testing.assert_frame_equal(rows, right, check_dtype=False, atol=1e-5)


def test_changing_what_a_result_gave_does_not_change_the_result(result, stored):
    for each in (result, load(stored[1])):
        each.summary["rois"]["roi0"]["overall"]["gt_total"] = 0
        for name, column in (("class_metrics", "gt_total"), ("objects", "x1")):
            table = each.table(name)
            table.loc[:, column] = 0
            assert each.table(name)[column].max() > 0
        assert each.summary["rois"]["roi0"]["overall"]["gt_total"] == 72


def test_a_loaded_run_is_written_whole(stored):
    report = load(stored[0]).write("copy")
    assert report.read_bytes() == (stored[1] / "report.html").read_bytes()


@pytest.mark.parametrize("name", ["with_3d", "without_3d", "submission", "mono3d", "tracked"])
def test_a_run_of_format_1_opens_shows_and_logs(released, name, active_run):
    loaded, folder = load(released / name), released / name
    written = json.loads((folder / "summary.json").read_text())
    view, key = (written, "hota") if name == "tracked" else (written["rois"]["roi0"], "map50_2d")
    assert loaded.summary["model"] == written["model"]
    for shown in (repr(loaded), loaded._repr_html_()):
        assert f"{view['overall'][key]:.3f}" in shown

    table, place = ("tracking_metrics", "") if name == "tracked" else ("class_metrics", "roi0")
    right = pd.read_csv(folder / place / f"{table}.csv").select_dtypes("number")
    pd.testing.assert_frame_equal(loaded.table(table)[list(right)], right, check_dtype=False)

    loaded.log()
    logged = store().get_run(active_run).data.metrics
    assert logged[key if name == "tracked" else f"roi0/{key}"] == view["overall"][key]


def test_names_with_leading_zeros_stay_names_in_a_loaded_table(stored):
    load(stored[1]).write("copy")
    Path("copy/roi0/names.csv").write_text('"frame_name","cls_name","z"\n"007","\'=car",\n')
    (row,) = load("copy").table("names").to_dict("records")
    assert (row["frame_name"], row["cls_name"], pd.isna(row["z"])) == ("007", "=car", True)


def test_what_cannot_be_loaded_is_refused(released, stored):
    for run, message in (
        ("nowhere", "nowhere"),
        ("0" * 32, "Name a run in the store"),
        (".", "has no summary.json"),
        (released / "compared", "is from `compare`"),
        (7, "got a int"),
    ):
        with pytest.raises(InputError, match=message):
            load(run)
    with pytest.raises(InputError, match=r"no table objects.*score its predictions"):
        load(released / "with_3d").table("objects")
    with pytest.raises(InputError, match="Choose from roi0"):
        load(stored[1]).table("objects", "3d")


def test_log_gives_the_commands_keys_and_figures_at_each_step(result, worse, stored, active_run):
    worse.log(step=1)
    result.log(step=2)
    assert mlflow.active_run().info.run_id == active_run
    ours, commands = (store().get_run(run_id).data for run_id in (active_run, stored[0]))
    assert {key: ours.metrics[key] for key in commands.metrics} == pytest.approx(commands.metrics)
    assert ours.tags["check.coverage"] == commands.tags["check.coverage"]
    history = store().get_metric_history(active_run, "roi0/map50_2d")
    assert {metric.step: metric.value for metric in history} == {
        step: each.summary["rois"]["roi0"]["overall"]["map50_2d"]
        for step, each in ((1, worse), (2, result))
    }
    with pytest.raises(InputError, match="whole number"):
        result.log(step=0.5)


def test_log_starts_no_run(result):
    with pytest.raises(InputError, match="No MLflow run is active"):
        result.log()
    assert mlflow.active_run() is None


def test_compare_takes_results_ids_and_folders_alike(result, worse, stored):
    run_id, folder = stored
    words = "bootstrap.resamples=200", "findings=0"
    deltas = compare(run_id, worse, *words).deltas
    pd.testing.assert_frame_equal(compare(str(folder), worse, *words).deltas, deltas)
    a, b = (each.summary["rois"]["roi0"]["overall"]["map50_2d"] for each in (result, worse))
    change = deltas.loc["roi0/map50_2d"]
    assert (change["delta"], change["verdict"]) == (pytest.approx(b - a), "worse")


def test_a_gate_is_judged_and_the_comparison_is_shown_and_written(result, worse):
    Path("gate.yaml").write_text("rules:\n  - metric: roi0/map50_2d\n    max_drop: 0.01\n")
    words = "gate=gate.yaml", "bootstrap.resamples=200", "findings=0"
    comparison = compare(result, worse, *words)
    assert (comparison.passed, compare(worse, result, *words).passed) == (False, True)
    shown = Shown(comparison._repr_html_())
    assert MARKUP in shown.text
    assert comparison.conclusion in shown.text
    assert "img" not in shown.tags
    assert comparison.write("compared").is_file()
    written = pd.read_csv("compared/deltas.csv", index_col="key")
    assert written["verdict"].dropna().to_dict() == comparison.deltas["verdict"].dropna().to_dict()


def test_two_runs_of_format_1_compare_as_they_did(released):
    comparison = compare(
        released / "with_3d", load(released / "with_3d_b"), "bootstrap.resamples=0"
    )
    then = pd.read_csv(released / "compared/deltas.csv", index_col="key")
    key = "roi0/map50_2d"
    assert comparison.deltas.loc[key, "delta"] == pytest.approx(then.loc[key, "delta"], abs=1e-5)
    assert comparison.passed is None


def test_what_cannot_be_compared_is_refused(result, released):
    for b, words, message in (
        (tables()["predictions"], [], "b must be a Result"),
        ("nowhere", [], "nowhere"),
        (result, ["b=other"], "the first arguments"),
        (released / "with_3d", [], "cannot be compared"),
    ):
        with pytest.raises(InputError, match=message):
            compare(result, b, *words)


def test_a_notebook_shows_the_headline_with_intervals_and_warnings_as_text():
    given = tables()
    given["predictions"].loc[0, "frame_name"] = "<script>$a$"
    scored = analyze(*WORDS, f"run_name='{MARKUP}'", **given)
    shown, view = Shown(scored._repr_html_()), scored.summary["rois"]["roi0"]
    assert not shown.tags & {"img", "script"}
    figures = view["overall"]["map50_2d"], *view["intervals"]["map50_2d"].values()
    for text in (MARKUP, "<script>$a$", "mAP50", *(f"{value:.3f}" for value in figures)):
        assert text in shown.text
    assert f"roi0/map50_2d {figures[0]:.3f}" in repr(scored)
