"""A command in a process of its own, whose requests to the store a second process makes."""

import json
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from tests.support import environment, in_new_process, store

# The command line as it is, with a command that needs no data.
PROGRAM = """
import sys, time
from perfeval.cli import execution, main
from perfeval.runs import artifacts, journal, opening, registry

def train(run):
    registry.check_name(run.store, "beside")
    run.journal.registration = journal.Registration("beside", "best")
    run.curves({"loss": 0.25}, 1)
    assert artifacts.local_folder_of(run.id, "resume") == run.out
    artifacts.scoring_runs_in("Default")

class Command:
    def run(config, run):
        run.describe("nothing", config)
        run.log_metrics({"map": 0.5})
        if not config.seed:
            run.send_figures_ahead()
        run.log_metrics({"later": 0.0})
        if config.run_name != "endless":
            (run.out / "report.html").write_text(run.id)
            if config.seed:
                train(run)
            print("mlflow" in sys.modules, flush=True)
            sys.stdin.readline()
        while config.run_name == "endless":
            time.sleep(0.01)

opening.UNNOTICED_S = 0
execution.module_of = lambda command: Command
sys.exit(main())
"""


def started(*words):
    store()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", PROGRAM, "portrait", *words]
    return psutil.Popen(command, env=environment(), text=True, **pipes)


def stored_run():
    (out,) = Path("outputs").iterdir()
    run = store().get_run((out / "report.html").read_text())
    assert json.loads((out / "run.json").read_text())["run_id"] == run.info.run_id
    assert out.name.endswith(run.info.run_id[:8])
    assert run.data.tags["perfeval.out"] == str(out.absolute())
    assert run.info.run_name == "portrait nothing"
    return run


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot be sent SIGTERM there")
def test_an_interrupted_run_is_ended_and_no_process_stays():
    command = started("seed=1")
    assert command.stdout.readline() == "False\n"
    (second,) = command.children()
    command.send_signal(signal.SIGTERM)
    assert command.wait() == 130
    assert not second.is_running()
    assert command.communicate()[1].splitlines() == ["epoch 1: ", "interrupted"]
    run = stored_run()
    assert (run.info.status, run.data.params["seed"]) == ("KILLED", "1")
    assert run.data.metrics == {"loss": 0.25}


def test_the_results_arrive_although_the_second_process_is_killed():
    command = started()
    command.stdout.readline()
    (second,) = command.children()
    second.kill()
    said = command.communicate()[1]
    assert command.returncode == 0, said
    run = stored_run()
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"map": 0.5, "later": 0})
    assert len(store().get_metric_history(run.info.run_id, "map")) == 1


def test_a_refusal_of_the_store_stops_a_command_that_is_at_work():
    command = started("run_name=endless", f"parent_run={uuid.uuid4().hex}", "out=out")
    (line,) = command.communicate(timeout=120)[1].splitlines()
    assert command.returncode == 2
    assert line.startswith("error: The run cannot be started in sqlite:")
    assert not Path("out").exists()


def test_scoring_and_comparing_import_no_library_that_they_may_not_need():
    code = """
import sys
from perfeval.cli.commands import analyze, compare, rank
from perfeval.evaluation.registry import all_benchmarks, all_metrics
all_benchmarks(), all_metrics()
slow = "mlflow sqlalchemy matplotlib scipy.optimize scipy.spatial scipy.stats torch ray"
print(*(name for name in slow.split() if name in sys.modules))
"""
    assert in_new_process("-c", code).stdout.split() == []
