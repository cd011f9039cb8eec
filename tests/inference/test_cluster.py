import os
import signal
import time
from functools import partial
from itertools import count, islice
from pathlib import Path

import pandas as pd
import pytest

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.core.errors import StorageError
from perfeval.core.settings.models import RaySettings
from perfeval.evaluation.match import match_all
from perfeval.evaluation.registry import views_of
from perfeval.inference import cluster as on_cluster
from perfeval.pipeline.inputs import open_models, prepare
from perfeval.pipeline.workers import spread_for
from tests.cli.launched import statuses_of_children, swept
from tests.support import CHECKOUT, TINY_DEMO, CountingDetector, random_drive, write_tables

SCENES = (*TINY_DEMO, "data.demo.val_scenes=4", "cache=false")


@pytest.fixture(scope="module")
def address():
    """Two nodes of one CPU each. They start in another folder than the tests run in."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(CHECKOUT))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
            yield cluster.address
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def on_ray(address):
    return "engine=ray", f"ray.address={address}"


@pytest.fixture
def spread(on_ray):
    with spread_for(configured(*on_ray)) as spread:
        yield spread


def die_once(folder):
    if not (folder / "died").exists():
        (folder / "died").touch()
        os.kill(os.getpid(), signal.SIGKILL)


def meet_the_other_node(folder):
    """So that one node cannot finish everything before the other starts."""
    import ray

    (folder / f"{ray.get_runtime_context().get_node_id()}.node").touch()
    deadline = time.monotonic() + 120
    while len(list(folder.glob("*.node"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.1)


class DiesOnce(CountingDetector):
    """Kills the worker that is given the second ROI of its first shard."""

    def detect(self, crops):
        if crops[0].roi == "roi1":
            die_once(self.log.parent)
        meet_the_other_node(self.log.parent)
        return super().detect(crops)


def watched(folder, function, scenes):
    """Kills the worker that has matched the fourth scene, before it hands that back."""
    meet_the_other_node(folder)
    matches = function(scenes)
    if "s003" in set(scenes.frames["scene"]):
        die_once(folder)
    return matches


def test_two_nodes_give_the_local_result_though_a_worker_is_killed(on_ray, tmp_path):
    from tests.inference.test_cluster import DiesOnce  # by a name that workers can import

    remote = analyze(*SCENES, *on_ray, detector=DiesOnce(tmp_path / "calls"))
    assert Path("died").exists()
    assert len(list(tmp_path.glob("*.node"))) == 2
    assert (
        remote.summary["rois"]
        == analyze(*SCENES, detector=CountingDetector(tmp_path / "local")).summary["rois"]
    )


def test_a_checkpoint_travels_to_the_workers(on_ray):
    remote = analyze(*TINY_DEMO, "cache=false", *on_ray, "ckpt=demo:mono3d").table("records")
    local = analyze(*TINY_DEMO, "ckpt=demo:mono3d").table("records")
    assert len(local) > 10
    assert abs(remote["pred_z_m"] - local["pred_z_m"]).max() < 1e-3


def test_two_nodes_match_as_this_process_does_though_a_worker_is_killed(spread, tmp_path):
    from tests.inference.test_cluster import watched

    frames, labels, predictions = random_drive(0, scenes=8)
    inputs = prepare(configured(*write_tables(labels, predictions, frames)))
    protocols = views_of(inputs)[0]
    remote = match_all(
        inputs, protocols, 1, lambda match, jobs: spread(partial(watched, tmp_path, match), jobs)
    )
    assert Path("died").exists()
    assert len(list(tmp_path.glob("*.node"))) == 2
    assert list(remote) == ["3d", "roi0", "roi1"]
    for view, matches in match_all(inputs, protocols, 1).items():
        assert len(matches.records)
        for name, table in vars(matches).items():
            pd.testing.assert_frame_equal(getattr(remote[view], name), table, check_exact=True)


def test_a_file_is_scored_on_the_cluster_as_it_is_here(on_ray, monkeypatch):
    frames, labels, predictions = random_drive(1, scenes=6)
    words = *write_tables(labels, predictions, frames), "bootstrap.resamples=20"
    remote = analyze(*words, *on_ray)
    assert remote.summary == analyze(*words).summary
    monkeypatch.setattr(on_cluster, "VERSION", "0.0.1")  # here, and not in the workers
    with pytest.raises(InputError, match=r"^A Ray worker has perfeval \S+ Install 0.0.1 on every"):
        analyze(*words, *on_ray)


def test_jobs_are_made_only_as_their_outcomes_are_taken(spread):
    jobs = count()
    assert list(islice(spread(str, jobs), 10)) == list("0123456789")
    assert 10 < next(jobs) <= 10 + 2 * on_cluster.JOBS_PER_WORKER


def test_a_workers_refusal_is_one_message(spread):
    def refuse(job):
        raise InputError(f"Scene {job} is bad. Mend it.")

    with pytest.raises(InputError) as refusal:
        list(spread(refuse, range(9)))
    assert str(refusal.value) == "Scene 0 is bad. Mend it."


def test_a_job_that_kills_every_worker_is_given_up(spread, monkeypatch):
    monkeypatch.setattr(on_cluster, "RETRIES_PER_TASK", 0)
    with pytest.raises(StorageError, match="lost a task for good: The worker died"):
        list(spread(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0]))


def test_a_sweep_through_hydras_ray_launcher(address, tmp_path, monkeypatch):
    """The workers know neither this folder nor these variables. One is killed, and tried again."""
    import ray

    ray.shutdown()  # so that the launcher has to connect
    monkeypatch.setenv("PERFEVAL_CACHE", str(tmp_path / "cache"))
    launcher = "hydra/launcher=ray", f"hydra.launcher.ray.init.address={address}"
    jobs = swept("detector.fate=well,dies_once,refuses", *launcher)
    assert jobs["status"].tolist() == ["FINISHED", "FINISHED", "FAILED"]
    assert jobs["error"][2] == "This detector refuses."
    assert statuses_of_children() == ["FAILED", "FINISHED", "FINISHED", "KILLED"]
    assert any(Path("cache/predictions").iterdir())


def test_the_driver_needs_no_gpu_to_know_a_model(monkeypatch, tmp_path):
    monkeypatch.setenv("PERFEVAL_CACHE", str(tmp_path))  # so that the card is really read
    model = open_models(configured("ckpt=demo:baseline", "engine=ray", "device=63"))["roi0"]
    assert "car" in model.card.classes
    with pytest.raises(InputError, match="device=63 is not available"):
        model.detector.detect([])


@pytest.mark.parametrize(
    ("device", "live", "gpus", "warning"),
    [
        ("0", {}, 1, "Waiting for it to grow"),
        ("0", {"CPU": 4}, 1, "Waiting for it to grow"),
        ("cpu", {}, 0, "Waiting for it to grow"),
        (None, {"CPU": 4}, 0, "runs on CPUs"),
        (None, {"CPU": 4, "GPU": 1}, 1, None),
        ("cpu", {"CPU": 4, "GPU": 1}, 0, None),
    ],
)
def test_a_cluster_may_still_get_its_workers(device, live, gpus, warning, monkeypatch, caplog):
    monkeypatch.setattr(on_cluster.log, "handlers", [caplog.handler])
    assert on_cluster.gpus_per_worker(RaySettings(address="auto"), device, live) == gpus
    assert warning in caplog.text if warning else not caplog.text


def test_a_cluster_started_here_cannot_grow(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.raises(InputError, match="has 4 CPUs and 0 GPUs, and a worker asks for 1 and 1"):
        on_cluster.gpus_per_worker(RaySettings(), "0", {"CPU": 4})
