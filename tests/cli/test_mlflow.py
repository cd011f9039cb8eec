import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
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
    environment,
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


def mlflow_run(entry, words, status=0):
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
        status=status,
        MLFLOW_TRACKING_URI=f"sqlite:///{Path.cwd()}/mlflow.db",
    )
    return store(f"sqlite:///{Path.cwd()}/mlflow.db")


def test_mlflow_run_takes_awkward_paths_and_makes_one_run():
    client = mlflow_run("analyze", [*small_table("数据 a=b (1) [x]"), *QUICK, "conf=0.3"])
    (run,) = client.search_runs(["0"])
    assert (run.info.status, run.data.params["conf"]) == ("FINISHED", "0.3")
    assert run.data.metrics["roi0/map50_2d"] > 0.3


def test_mlflow_run_nests_a_sweep_and_one_failed_job_leaves_the_others():
    client = mlflow_run("sweep", [*small_table(), *QUICK, "iou=0.5,7,0.9", "out=out"], status=1)
    summary = json.loads(Path("out/summary.json").read_text())
    assert [job["status"] for job in summary["jobs"]] == ["FINISHED", "FAILED", "FINISHED"]
    assert (
        summary["jobs"][0]["roi0/recall_2d_at_conf"] > summary["jobs"][2]["roi0/recall_2d_at_conf"]
    )
    assert (len(children(summary["run_id"], client)), len(client.search_runs(["0"]))) == (3, 4)
    assert "sweep_0.png" in {file.path for file in client.list_artifacts(summary["run_id"])}


@contextmanager
def mlflow_server():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--port",
        str(port),
        "--workers",
        "1",
        "--backend-store-uri",
        "sqlite:///server.db",
        "--artifacts-destination",
        "served",
    ]
    server = subprocess.Popen(
        command,
        env=environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"),
        start_new_session=True,
        stderr=subprocess.DEVNULL,
    )
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}", lambda: os.killpg(server.pid, signal.SIGKILL)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_a_server_with_proxied_artifacts_and_its_going_down(monkeypatch, capsys):
    with mlflow_server() as (uri, kill), monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        run_id = perfeval("analyze", *small_table(), *QUICK, "out=out")["run_id"]
        assert (
            next(Path("served").rglob("report.html")).read_bytes()
            == Path("out/report.html").read_bytes()
        )
        assert (
            perfeval("compare", f"a={run_id}", "b=out", "pictures=0", "out=same")["deltas"][
                "roi0/map50_2d"
            ]["delta"]
            == 0
        )

        def finishing_without_a_server():
            with start_run("analyze", {"out": "cut"}) as run:
                run.log_metrics({"roi0": {"map50_2d": 0.5}})
                shutil.copy("out/report.html", run.out)
                kill()

        with pytest.raises(StorageError, match=r"The results are whole in .*perfeval upload"):
            finishing_without_a_server()
    capsys.readouterr()
    perfeval("upload", "cut")
    run = store().get_run(capsys.readouterr().out.strip())
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"roi0/map50_2d": 0.5})


def test_a_full_disk_keeps_what_was_written():
    def filling_the_disk():
        with start_run("analyze", {"out": "out"}) as run:
            (run.out / "summary.json").write_text("{}")
            Path("/dev/full").write_text("more")

    with pytest.raises(StorageError, match=r"No space left.*stays in"):
        filling_the_disk()
    assert Path("out/summary.json").exists()


def test_a_data_set_is_never_written_to():
    with (
        pytest.raises(InputError, match=r"inside data\.root"),
        start_run("convert", {"out": "data/new", "data": {"root": "data"}}),
    ):
        pass
