import json
from pathlib import Path

import pandas as pd
import pytest

from perfeval.core.errors import InputError, StorageError
from perfeval.runs.run import start_run
from tests.support import (
    CHECKOUT,
    QUICK,
    TINY_DEMO,
    CountingDetector,
    in_new_process,
    perfeval,
    random_drive,
    store,
    write_tables,
)


def children(run_id, client=None):
    return (client or store()).search_runs(["0"], f"tags.mlflow.parentRunId = '{run_id}'")


def small_table(folder="data"):
    frames, labels, found = random_drive(0)
    return write_tables(labels, found, frames, folder)


def test_one_run_holds_everything():
    summary = perfeval(
        "analyze", "ckpt=demo:mono3d", *TINY_DEMO, "visuals.enabled=false", "out=out"
    )
    run = store().get_run(summary["run_id"])
    assert (run.info.status, run.info.run_name) == ("FINISHED", "analyze demo:mono3d on demo-val")
    metrics = run.data.metrics
    wanted = {
        f"roi1/{key}": value
        for key, value in summary["rois"]["roi1"]["overall"].items()
        if value is not None
    }
    assert {key: metrics[key] for key in wanted} == wanted
    assert {
        "roi0/class/vehicle.car/map50",
        "roi1/distance_bin/20-40m/recall_2d_at_conf",
        "roi0/condition/night/recall",
        "3d/map",
        "3d/class/vehicle.car/ap",
    } < metrics.keys()
    assert "roi0/class/animal/map50" not in metrics
    assert (run.data.params["conf"], len(run.data.params["ckpt_hash"])) == ("0.25", 64)
    assert len(run.data.tags["perfeval.training_run_id"]) == 32
    assert run.inputs.dataset_inputs[0].dataset.digest == summary["data"]["digest"]
    assert {file.path for file in store().list_artifacts(run.info.run_id)} == {
        path.name for path in Path("out").iterdir()
    }
    assert len(store().load_table("0", "tables/class_metrics.json", [run.info.run_id])) == 3 * 23


def test_a_failed_command_leaves_a_failed_run_and_no_folder():
    perfeval(
        "analyze", *TINY_DEMO, "predictions=absent.csv", "run_name=doomed", "out=out", status=2
    )
    (run,) = store().search_runs(["0"], "attributes.run_name = 'doomed'")
    assert run.info.status == "FAILED"
    assert "absent.csv" in run.data.tags["perfeval.error"]
    assert not Path("out").exists()


def test_generated_data_that_nobody_asked_for_gets_a_banner(tmp_path, capsys):
    detector = (
        "detector._target_=tests.support.CountingDetector",
        f"detector.log='{tmp_path}/calls'",
    )
    summary = perfeval("analyze", *detector, *TINY_DEMO[1:], *QUICK, "out=out")
    assert {check["name"]: check["status"] for check in summary["checks"]}[
        "generated_data"
    ] == "warn"
    assert "No data set was named" in capsys.readouterr().err
    assert 'role="alert">No data set was named' in Path("out/report.html").read_text()


def test_six_thresholds_under_joblib_call_the_model_once_on_a_fresh_store(tmp_path):
    uri = f"sqlite:///{tmp_path}/fresh.db"
    detector = (
        "detector._target_=tests.support.CountingDetector",
        f"detector.log='{tmp_path}/calls'",
    )
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    in_new_process(
        "-m",
        "perfeval",
        "analyze",
        "-m",
        "conf=0.1,0.2,0.3,0.4,0.5,0.6",
        *detector,
        *TINY_DEMO,
        *QUICK,
        *launcher,
        "out=out",
        MLFLOW_TRACKING_URI=uri,
    )
    calls = CountingDetector(tmp_path / "calls").calls()
    assert len(calls) == len(set(calls)) == 6
    parent = json.loads(Path("out/summary.json").read_text())["run_id"]
    assert [run.info.status for run in children(parent, store(uri))] == ["FINISHED"] * 6
    assert len(store(uri).search_runs(["0"])) == 7
    assert pd.read_csv("out/sweep.csv")["conf"].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]


def mlflow_run(entry, words, *options, status=0):
    for name in ("MLproject", "python_env.yaml", "perfeval", "conf"):
        Path(name).symlink_to(CHECKOUT / name)
    parameters = [part for word in words for part in ("-P", word)]
    in_new_process(
        "-m",
        "mlflow",
        "run",
        ".",
        "-e",
        entry,
        "--env-manager",
        "local",
        *parameters,
        *options,
        status=status,
        MLFLOW_TRACKING_URI=f"sqlite:///{Path.cwd()}/mlflow.db",
    )
    return store(f"sqlite:///{Path.cwd()}/mlflow.db")


def test_mlflow_run_takes_awkward_paths_and_makes_one_run():
    client = mlflow_run(
        "analyze",
        [*small_table("数据 a=b (1) [x]"), *QUICK, "conf=0.3"],
        "--run-name",
        "night-test-1",
    )
    (run,) = client.search_runs(["0"])
    assert (run.info.status, run.data.params["conf"]) == ("FINISHED", "0.3")
    assert run.data.metrics["roi0/map50_2d"] > 0.3
    assert run.info.run_name == "night-test-1"


def test_mlflow_run_nests_a_sweep_and_one_failed_job_leaves_the_others():
    client = mlflow_run("sweep", [*small_table(), *QUICK, "iou=0.5,7,0.9", "out=out"], status=1)
    summary = json.loads(Path("out/summary.json").read_text())
    assert [job["status"] for job in summary["jobs"]] == ["FINISHED", "FAILED", "FINISHED"]
    assert (
        summary["jobs"][0]["roi0/recall_2d_at_conf"] > summary["jobs"][2]["roi0/recall_2d_at_conf"]
    )
    assert (len(children(summary["run_id"], client)), len(client.search_runs(["0"]))) == (3, 4)
    parent = client.get_run(summary["run_id"]).info
    assert (parent.status, parent.run_name) == ("FAILED", "1 OF 3 JOBS FAILED: sweep of iou")
    assert {job.info.run_name: job.info.status for job in children(parent.run_id, client)} == {
        "iou=0.5": "FINISHED",
        "iou=7": "FAILED",
        "iou=0.9": "FINISHED",
    }
    assert "sweep_0.png" in {file.path for file in client.list_artifacts(summary["run_id"])}


def test_a_full_disk_keeps_what_was_written():
    def filling_the_disk():
        with start_run("analyze", {"out": "out"}) as run:
            (run.out / "summary.json").write_text("{}")
            Path("/dev/full").write_text("more")

    with pytest.raises(StorageError, match=r"disk is full.*stays in"):
        filling_the_disk()
    assert Path("out/summary.json").exists()


def test_another_failure_of_the_disk_is_not_called_a_full_one():
    with (
        pytest.raises(StorageError, match=r"too long\. Use a shorter name\.$"),
        start_run("analyze", {}) as run,
    ):
        (run.out / ("x" * 300)).touch()


def test_two_commands_never_share_a_folder():
    with (
        start_run("analyze", {"out": "out"}),
        pytest.raises(InputError, match="in use"),
        start_run("analyze", {"out": "out"}),
    ):
        pass


def test_a_data_set_is_never_written_to():
    with (
        pytest.raises(InputError, match=r"inside data\.root"),
        start_run("convert", {"out": "data/new", "data": {"root": "data"}}),
    ):
        pass


def test_a_failed_gate_is_a_failed_run_whose_results_are_there():
    perfeval("baseline", *small_table(), *QUICK, "out=a")
    assert store().get_run(run_id_in("a")).data.params["default_ckpt"] == "None"
    Path("gate.yaml").write_text("rules:\n  - {metric: roi0/map50_2d, min: 0.999}\n")
    words = "compare", "a=a", "b=a", "gate=gate.yaml", "pictures=0", "bootstrap.resamples=0"
    run_id = perfeval(*words, "run_name=nightly", "out=gated", status=3)["run_id"]
    perfeval("upload", "gated")
    run = store().get_run(run_id).info
    assert (run.status, run.run_name) == ("FAILED", "GATE FAILED: nightly")
    assert "report.html" in {file.path for file in store().list_artifacts(run_id)}

    store().set_terminated(run_id_in("a"), "FAILED")
    swept = perfeval(*words, f"a={run_id_in('a')}", "-m", "out=swept", status=3)
    assert swept["jobs"][0]["status"] == "FINISHED"
    run = store().get_run(swept["run_id"]).info
    assert (run.status, run.run_name) == ("FAILED", "1 OF 1 GATES FAILED: sweep of one job")


def run_id_in(folder):
    return json.loads(Path(folder, "run.json").read_text())["run_id"]


@pytest.mark.parametrize(
    "words",
    [
        ["analyze", "iou=5"],
        ["analyze", "-m", "iou=5", "conf=0.1,0.2"],
        ["analyze", "-m", "iou=0.5,high"],
    ],
)
def test_a_bad_key_is_refused_before_there_is_a_store_or_a_folder(words, monkeypatch, capsys):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    perfeval(*words, status=2)
    assert "iou" in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("word", "message"),
    [("register=a/b", "without / and :"), ("slices.far=no_such > 1", "no_such")],
)
def test_what_is_used_after_a_training_is_checked_before_it(word, message, capsys):
    perfeval("train", *TINY_DEMO, "model=demo:baseline", "epochs=1", word, "out=out", status=2)
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_preset_may_ask_for_a_sweep_whose_bad_job_is_named_first(capsys):
    Path("experiment").mkdir()
    Path("experiment/seeds.yaml").write_text(
        "# @package _global_\nout: out\nhydra:\n  mode: MULTIRUN\n"
        "  sweeper:\n    params:\n      seed: 4,-1\n"
    )
    perfeval("analyze", *small_table(), *QUICK, "--config-dir=.", "experiment=seeds", status=2)
    said = capsys.readouterr().err.splitlines()
    assert said[0].startswith("warning: Job 1 will fail")
    assert said[-1].startswith("error: 1 of 2 jobs failed")
    jobs = pd.read_csv("out/sweep.csv", dtype=str)
    assert jobs["status"].tolist() == ["FINISHED", "FAILED"]
    assert len(children(run_id_in("out"))) == 2
    perfeval("analyze", "--config-dir=.", "out=again", status=2)
    assert "A folder named out in --config-dir hides the key" in capsys.readouterr().err
