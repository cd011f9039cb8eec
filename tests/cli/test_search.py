"""`objective=`, with the real sweepers. The figures follow from the scores in `six_boxes`."""

import math
import shlex
from pathlib import Path

import pytest
import yaml

from perfeval.cli.catalogue import COMMANDS
from perfeval.cli.configs import compose, typed
from perfeval.cli.objective import Objective, objective_of
from perfeval.cli.overrides import split_arguments
from perfeval.cli.sweep_plan import plan_sweep, with_rois_first
from perfeval.core.errors import InputError
from tests.support import (
    CHECKOUT,
    QUICK,
    TINY_DEMO,
    CountingDetector,
    flat,
    in_new_process,
    perfeval,
    store,
    write_tables,
)

OPTUNA = "hydra/sweeper=optuna"
INTERVAL = "conf=interval(0.05,0.9)"
F1 = "objective=roi0/f1_2d_at_conf"
TRUE_SCORES, FALSE_SCORES = (0.8, 0.7, 0.6), (0.65, 0.55, 0.45)


@pytest.fixture(autouse=True)
def jobs_without_pages(monkeypatch):
    """Those, and the parent's headline plots, take most of the time. Other tests have them."""
    monkeypatch.setattr("perfeval.cli.commands.analyze.write_analysis", lambda *_: None)
    monkeypatch.setattr("perfeval.cli.sweep_summary._shown_keys", lambda _: [])


def six_boxes():
    labels = [flat(frame=f"f{n}") for n in range(3)]
    found = [flat(frame=f"f{n}", confidence=score) for n, score in enumerate(TRUE_SCORES)]
    found += [flat((0, 0, 90, 90), f"f{n}", confidence=s) for n, s in enumerate(FALSE_SCORES)]
    return *write_tables(labels, found), *QUICK, "out=out"


def f1_at(conf):
    true, false = (sum(score >= conf for score in each) for each in (TRUE_SCORES, FALSE_SCORES))
    return 2 * true / (true + false + 3)


def optunas_result():
    return yaml.safe_load(Path("out/hydra/optimization_results.yaml").read_text())


def planned(*words):
    options, overrides = split_arguments(["-m", *words], COMMANDS["analyze"].schema)
    return plan_sweep("analyze", options, with_rois_first(overrides))


def test_a_search_maximises_f1_and_its_parent_names_the_best_job(capsys):
    summary = perfeval("analyze", *six_boxes(), OPTUNA, "hydra.sweeper.n_trials=3", INTERVAL, F1)
    expected = [f1_at(float(job["conf"])) for job in summary["jobs"]]
    assert [job["roi0/f1_2d_at_conf"] for job in summary["jobs"]] == pytest.approx(expected)
    best = summary["best"]
    assert best["figure"] == pytest.approx(max(expected))
    assert best["figure"] > min(expected)
    conf = best["values"]["conf"]
    assert optunas_result()["best_params"] == {"conf": float(conf)}
    assert optunas_result()["best_value"] == best["figure"]

    parent, job = (store().get_run(run_id).data for run_id in (summary["run_id"], best["run_id"]))
    assert (job.params["conf"], job.tags["mlflow.parentRunId"]) == (conf, summary["run_id"])
    assert parent.metrics["best_objective"] == job.metrics["roi0/f1_2d_at_conf"]
    assert parent.tags["perfeval.best_run_id"] == best["run_id"]
    assert "chosen on the frames" in summary["caveats"][0]
    page, description = Path("out/report.html").read_text(), parent.tags["mlflow.note.content"]
    for text in (capsys.readouterr().out, page, description):
        for part in (f"conf={conf}", best["run_id"], f"{best['figure']:.6g}", "chosen on the"):
            assert part in text


def test_a_presets_search_runs_the_model_once_and_a_repeated_trial_not_again():
    Path("presets/experiment").mkdir(parents=True)
    Path("presets/experiment/search.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /hydra/sweeper: optuna\n"
        "objective: roi0/false_positives_2d_at_conf\n"
        "hydra:\n  sweeper:\n    n_trials: 6\n    params:\n      conf: choice(0.1,0.9)\n"
    )
    detector = (
        "detector._target_=tests.support.CountingDetector",
        f"detector.log={Path.cwd()}/calls",
    )
    words = *TINY_DEMO, *QUICK, *detector, "--config-dir=presets", "experiment=search", "out=out"
    summary = perfeval("analyze", *words)
    assert len(CountingDetector("calls").calls()) == 6  # frames
    assert (len(summary["jobs"]), summary["repeated_trials"]) == (2, 4)
    assert (summary["direction"], summary["best"]["values"]) == ("minimize", {"conf": "0.9"})
    assert len(list(Path("out").glob("job*"))) == 2


def test_a_failed_job_and_a_null_figure_neither_end_a_search_nor_win_it(capsys):
    words = OPTUNA, "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1", "conf=0.5,0.95,inf"
    lowest = "objective=roi0/precision_2d_at_conf", "hydra.sweeper.direction=minimize"
    summary = perfeval("analyze", *six_boxes(), *words, *lowest, status=2)
    jobs = {
        job["conf"]: (job["status"], job["roi0/precision_2d_at_conf"]) for job in summary["jobs"]
    }
    assert jobs == {"0.5": ("FINISHED", 3 / 5), "0.95": ("FINISHED", None), "inf": ("FAILED", None)}
    assert summary["best"]["values"] == {"conf": "0.5"}
    assert optunas_result()["best_params"] == {"conf": 0.5}
    assert "null in 1 of 3 jobs" in summary["caveats"][1]
    said = capsys.readouterr().err
    assert "but higher values of roi0/precision_2d_at_conf are better" in said
    assert "error: 1 of 3 jobs failed" in said


def test_a_grid_names_its_best_job_its_ties_and_a_swept_measure():
    summary = perfeval("analyze", "-m", *six_boxes(), "iou=0.5,0.7", "conf=0.58", F1)
    assert (summary["best"]["job"], summary["best"]["figure"]) == (0, pytest.approx(6 / 7))
    assert "The others: 1." in summary["caveats"][1]
    assert "what is measured (iou)" in summary["caveats"][2]


def test_a_class_that_the_data_lacks_stops_the_search_after_one_job(capsys):
    words = OPTUNA, "hydra.sweeper.n_trials=3", INTERVAL, "objective=roi0/class/cra/map50"
    perfeval("analyze", *six_boxes(), *words, status=2)
    assert "nearest keys are roi0/class/car/map50," in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in Path("out").glob("job*")] == ["job0"]


def test_no_job_is_the_best_if_none_has_the_figure(capsys):
    words = "-m", "conf=0.95", "objective=roi0/precision_2d_at_conf"
    assert perfeval("analyze", *six_boxes(), *words, status=2)["best"] is None
    assert "error: No job has a figure" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([OPTUNA, INTERVAL], "needs objective=.*roi0/f1_2d_at_conf"),
        ([OPTUNA, F1], "nothing to search"),
        ([OPTUNA, "conf=interval(0.9,0.1)", F1], "must rise"),
        ([OPTUNA, "conf=0.3", INTERVAL, F1], "would hold in every trial"),
        ([OPTUNA, INTERVAL, F1, "hydra.sweeper.n_jobs=-1"], "1 or more"),
        ([OPTUNA, INTERVAL, F1, "hydra.sweeper.storage=sqlite:///x.db"], "SQLAlchemy 2"),
        ([OPTUNA, "conf=0.1,0.2", F1, "hydra.sweeper.direction=max"], "maximize or minimize"),
        ([INTERVAL, F1], "hydra/sweeper=optuna"),
        (["objective=3d/map,3d/f1_at_conf"], "one objective"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_it_starts(words, message):
    with pytest.raises(InputError, match=message):
        planned(*words)


def test_a_key_of_a_new_roi_can_be_searched():
    rois = [
        f"roi.{name}.{word}"
        for name in ("left", "right")
        for word in ("window=[0,0,640,360]", "focus_range_m=40")
    ]
    plan = planned(OPTUNA, f"roi.left.{INTERVAL}", *rois, "objective=left/f1_2d_at_conf", "seed=7")
    assert plan.swept == ["roi.left.conf"]
    assert plan.of_sweeper == ["hydra.sweeper.direction=maximize", "hydra.sweeper.sampler.seed=7"]


def objective(command, key):
    words = [f"objective={key}", *(["a=x", "b=y"] if command == "compare" else [])]
    return objective_of(command, [typed(command, compose(command, words))], None)


@pytest.mark.parametrize(
    ("command", "key", "direction"),
    [
        ("analyze", "3d/class/vehicle.car/z_abs_mae_m", "minimize"),
        ("analyze", "roi1/condition/night/recall", "maximize"),
        ("train", "roi0/interval/yaw_mae_deg/high", "minimize"),
        ("track", "class/car/num_switches", "minimize"),
        ("compare", "roi0/map50_2d/low", "maximize"),
        ("latency", "onnx/p99_ms", "minimize"),
    ],
)
def test_the_direction_is_the_metrics_own(command, key, direction):
    assert objective(command, key).direction == direction


@pytest.mark.parametrize(
    ("command", "key", "message"),
    [
        ("analyze", "f1_2d_at_conf", "nearest keys are roi0/f1_2d_at_conf"),
        ("analyze", "roi0/f1_at_conf", "nearest keys are roi0/f1_2d_at_conf"),
        ("analyze", "rio1/map50_2d", "nearest keys are roi1/map50_2d"),
        ("analyze", "roi0/class/car/map50_2d", "nearest keys are roi0/class/car/map50"),
        ("analyze", "roi0/gt_total", "Add objective_direction=maximize"),
        ("track", "HOTA", "nearest keys are hota"),
        ("compare", "3d/map", "nearest keys are 3d/map/delta"),
    ],
)
def test_a_mistyped_objective_is_refused_with_the_nearest_keys(command, key, message):
    with pytest.raises(InputError, match=message):
        objective(command, key)


def test_a_job_without_the_figure_returns_the_worst_value():
    assert Objective("hota", "maximize").returned({}) == -math.inf
    assert Objective("p99_ms", "minimize").returned({}) == math.inf


def test_without_the_extra_one_message_says_what_to_install():
    script = (
        "import sys, hydra_plugins; hydra_plugins.__path__ = []\n"
        "from perfeval.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    done = in_new_process("-c", script, "analyze", "-m", OPTUNA, INTERVAL, F1, status=2)
    (line,) = done.stderr.splitlines()
    assert line.endswith(shlex.join(["pip", "install", "-e", f"{CHECKOUT.resolve()}[optuna]"]))
