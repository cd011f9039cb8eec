"""The store under kills, races and outages, `upload`, and the registry."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Barrier

import pytest
from mlflow import MlflowClient

from perfeval.core.errors import InputError, StorageError
from perfeval.core.settings.models import InferenceSettings
from perfeval.inference.options import Settings
from perfeval.runs import store as connection
from perfeval.runs.artifacts import fetch_checkpoint
from perfeval.runs.journal import DataInput, Registration
from perfeval.runs.run import start_run
from tests.cli.test_mlflow import children, small_table
from tests.support import QUICK, environment, perfeval, store


def finish(out, meanwhile=lambda run: None):
    with start_run("analyze", {"out": out}) as run:
        run.log_metrics({"map": 0.5})
        (run.out / "report.html").write_text("results")
        meanwhile(run)
    return run.id


def uploaded(capsys, *words):
    capsys.readouterr()
    perfeval("upload", *words)
    return capsys.readouterr().out.strip()


def refusal(capsys, *words, status=2):
    capsys.readouterr()
    perfeval(*words, status=status)
    return capsys.readouterr().err.splitlines()[-1]


@pytest.fixture
def store_here(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")


@contextmanager
def mlflow_making_the_store():
    """MLflow alone, as `mlflow run` does it, from when its first tables are there."""
    code = "import mlflow; mlflow.MlflowClient('sqlite:///mlflow.db').create_run('0')"
    with subprocess.Popen([sys.executable, "-c", code], env=environment()) as process:
        while process.poll() is None and not (
            Path("mlflow.db").exists() and Path("mlflow.db").stat().st_size > 50_000
        ):
            time.sleep(0.002)
        yield process


def test_a_half_made_store_is_made_again(store_here):
    with mlflow_making_the_store() as process:
        process.kill()
    os.utime("mlflow.db", (0, 0))
    with closing(sqlite3.connect("mlflow.db")) as database:
        assert database.execute("SELECT * FROM experiments").fetchall() == []
    run_id = finish("out")
    assert store().get_run(run_id).info.status == "FINISHED"
    assert sorted(path.name for path in Path().iterdir()) == ["mlflow.db", "mlruns", "out"]


def test_a_store_that_mlflow_is_making_is_waited_for(store_here):
    with mlflow_making_the_store() as process:
        finish("out")
    assert (process.returncode, len(store().search_runs(["0"]))) == (0, 2)


def test_an_interrupt_leaves_no_part_of_a_store(store_here):
    from sqlalchemy import Engine, event

    def interrupt(_connection, _cursor, statement, *_):
        if "ALTER TABLE" in statement:
            raise KeyboardInterrupt

    event.listen(Engine, "before_cursor_execute", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            finish("out")
    finally:
        event.remove(Engine, "before_cursor_execute", interrupt)
    assert not list(Path().iterdir())


def test_a_file_that_is_no_store_is_named_and_left_alone(store_here):
    Path("mlflow.db").write_text("my notes " * 100)
    with pytest.raises(StorageError, match=r"mlflow\.db is damaged.*move it away"):
        finish("out")
    assert Path("mlflow.db").read_text() == "my notes " * 100


def test_a_full_disk_under_the_store_is_called_that(capsys):
    from sqlalchemy import Engine, event

    def no_more_pages(database, _cursor, *_):
        database.connection.execute("PRAGMA max_page_count = 1")  # which is: as many as it has

    store()
    event.listen(Engine, "before_cursor_execute", no_more_pages)
    try:
        with (
            pytest.raises(StorageError, match="the disk is full"),
            start_run("analyze", {}, tags={f"tag{n}": "x" * 5000 for n in range(90)}),
        ):
            pass
    finally:
        event.remove(Engine, "before_cursor_execute", no_more_pages)
        store()._tracking_client.store.engine.dispose()
    assert "Traceback" not in capsys.readouterr().err


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "PERFEVAL_CACHE"])
def test_a_read_only_folder_is_named(variable, monkeypatch, capsys):
    folder = Path("read_only").resolve()
    folder.mkdir(0o555)
    if os.geteuid() == 0:  # permissions do not stop root
        access = os.access
        monkeypatch.setattr(os, "access", lambda path, mode: path != folder and access(path, mode))
    place = {"MLFLOW_TRACKING_URI": f"sqlite:///{folder}/a.db", "PERFEVAL_CACHE": f"{folder}/a"}
    monkeypatch.setenv(variable, place[variable])
    line = refusal(capsys, "portrait", "out=out", status=1)
    assert line.startswith(f"error: {folder} is read-only")
    assert variable in line


def test_commands_that_log_one_data_set_into_one_new_experiment_all_finish(monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "together")
    store()
    together = Barrier(4, timeout=60)

    def log_the_data_sets(run):
        run.journal.inputs = [DataInput(f"set{n}", "0", "here", "val") for n in range(8)]
        together.wait()

    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda out: finish(out, log_the_data_sets), "abcd"))
    runs = [store().get_run(run_id) for run_id in ids]
    assert {(run.info.status, len(run.inputs.dataset_inputs)) for run in runs} == {("FINISHED", 8)}


def test_upload_asks_before_it_makes_a_run_elsewhere_or_for_a_deleted_one(monkeypatch, capsys):
    first, other = os.environ["MLFLOW_TRACKING_URI"], f"sqlite:///{Path.cwd()}/other.db"
    run_id = finish("out")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", other)
    assert f"came from the store {first}" in refusal(capsys, "upload", "out")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert uploaded(capsys, "out") == run_id
    assert not list(Path().glob("*.db"))

    store(first).delete_run(run_id)
    assert f"mlflow runs restore --run-id {run_id}" in refusal(capsys, "upload", "out")
    new_id = uploaded(capsys, "out", f"to={first}")
    assert uploaded(capsys, "out") == new_id != run_id
    assert store(first).get_run(new_id).data.metrics == {"map": 0.5}


def test_a_folder_that_names_no_store_gets_one_run_and_stays_as_it_is(capsys):
    Path("old").mkdir()
    Path("old/report.html").touch()
    written = json.dumps({"run_id": "ab" * 16, "name": "old", "metrics": {"map": 0.25}})
    Path("old/run.json").write_text(written)
    perfeval("upload", "old")
    printed = capsys.readouterr()
    assert "does not say which store" in printed.err
    assert uploaded(capsys, "old") == printed.out.strip()
    run = store().get_run(printed.out.strip())
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"map": 0.25})
    assert Path("old/run.json").read_text() == written


def test_a_version_gives_its_own_source_from_the_registry_that_is_named(monkeypatch, capsys):
    registry = f"sqlite:///{Path.cwd()}/registry.db"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)

    def train(run):
        (run.out / "weights").mkdir()
        for name in ("best", "last"):
            (run.out / f"weights/{name}.pt").write_text(name)
        run.journal.registration = Registration("front", "champion")

    run_id = finish("out", train)
    uploaded(capsys, "out")  # which makes no second version
    client, artifacts = store(), store().get_run(run_id).info.artifact_uri
    client.create_model_version("front", f"runs:/{run_id}/weights/last.pt", run_id)
    client.create_model_version("front", f"{artifacts}/weights/last.pt")
    with pytest.warns(FutureWarning):
        client.transition_model_version_stage("front", "1", "Production")
    wanted = {"/1": "best", "/2": "last", "/3": "last", "/latest": "last", "/production": "best"}
    wanted |= {"@champion": "best", "@champion/last.pt": "last"}
    assert {end: fetch_checkpoint(f"models:/front{end}").read_text() for end in wanted} == wanted
    for end, message in (("/Staging", "no version"), ("", "names no version"), ("/4", "not found")):
        with pytest.raises(InputError, match=message):
            fetch_checkpoint(f"models:/front{end}")
    tracking = os.environ["MLFLOW_TRACKING_URI"]
    assert not MlflowClient(tracking, tracking).search_registered_models("name = 'front'")


@pytest.fixture(scope="module")
def running_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = "--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "served"
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1", *options],
        env=environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"),
        cwd=folder,
        start_new_session=True,
        stderr=subprocess.DEVNULL,
    )
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        uri = f"http://me:secret-word@127.0.0.1:{port}"
        store(uri).search_experiments()
        yield uri, process.pid, folder / "served"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def server(running_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", running_server[0])
    return running_server


@contextmanager
def impatient(server, monkeypatch):
    """Gives a function that freezes the server until the end of the block."""
    with monkeypatch.context() as patch:
        patch.setattr(connection, "LAST_TRY_S", 0.2)

        def freeze(run=None):
            os.killpg(server[1], signal.SIGSTOP)
            patch.setattr(connection, "PATIENCE_S", 0.2)
            if run:
                run.store.patience_s = 0.2

        try:
            yield freeze
        finally:
            os.killpg(server[1], signal.SIGCONT)


def test_a_server_with_proxied_artifacts(server):
    run_id = perfeval("analyze", *small_table(), *QUICK, "out=out")["run_id"]
    served = next(server[2].glob(f"*/{run_id}/artifacts/report.html"))
    assert served.read_bytes() == Path("out/report.html").read_bytes()
    same = perfeval("compare", f"a={run_id}", "b=out", "pictures=0", "out=same")
    assert same["deltas"]["roi0/map50_2d"]["delta"] == 0
    store().create_registered_model("served")
    source = f"{store().get_run(run_id).info.artifact_uri}/config.yaml"
    store().create_model_version("served", source, run_id)
    assert fetch_checkpoint("models:/served/1").read_text() == Path("out/config.yaml").read_text()


def test_a_server_that_freezes_during_a_run_gets_all_of_it_later(server, monkeypatch, capsys):
    def train(run):
        freeze(run)
        for epoch in (1, 2):
            run.curves({"loss": 1 / epoch}, epoch)

    with (
        impatient(server, monkeypatch) as freeze,
        pytest.raises(StorageError, match=r"The results are whole in .*perfeval upload") as failure,
    ):
        finish("out", train)
    journal = Path("out/run.json").read_text()
    assert "secret-word" not in journal + str(failure.value)
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    run_id = uploaded(capsys, "out")
    assert run_id == json.loads(journal)["run_id"]
    client = store(server[0])
    assert client.get_run(run_id).info.status == "FINISHED"
    assert [point.value for point in client.get_metric_history(run_id, "loss")] == [1, 0.5]
    assert not Path("mlflow.db").exists()


def test_a_model_that_is_made_beside_a_frozen_server_is_registered_later(
    server, monkeypatch, capsys
):
    def train(run):
        freeze(run)
        (weights := run.out / "best.pt").write_text("best")
        run.log_model(weights, Settings.of(InferenceSettings()), 0.25)
        run.journal.registration = Registration("late", "best")

    with impatient(server, monkeypatch) as freeze, pytest.raises(StorageError, match="upload"):
        finish("out", train)
    run_id = uploaded(capsys, "out")
    assert uploaded(capsys, "out") == run_id
    (version,) = store().search_model_versions("name = 'late'")
    (output,) = store().get_run(run_id).outputs.model_outputs
    assert version.source == store().get_logged_model(output.model_id).artifact_location
    assert fetch_checkpoint("models:/late@best").read_text() == "best"


def test_a_sweep_runs_beside_a_frozen_server_and_is_nested_later(server, monkeypatch, capsys):
    words = "portrait", "-m", *small_table()[:2], "seed=1,2", "out=out"
    with impatient(server, monkeypatch) as freeze:
        freeze()
        summary = perfeval(*words, status=1)
    assert capsys.readouterr().err.count("written locally") == 1
    assert [job["status"] for job in summary["jobs"]] == ["FINISHED"] * 2
    parent = uploaded(capsys, shutil.move("out", "moved"))
    jobs = {job.info.run_name: job.info.status for job in children(parent)}
    assert jobs == {"seed=1": "FINISHED", "seed=2": "FINISHED"}
    assert fetch_checkpoint(f"runs:/{summary['run_id']}/sweep.csv").is_file()


def test_a_dead_server_costs_no_results(monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        with pytest.raises(StorageError, match=r"results are whole.*cannot be reached"):
            finish("out")
    assert json.loads(Path("out/run.json").read_text())["metrics"] == {"map": 0.5}
