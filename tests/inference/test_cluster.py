import os
import signal
import time
from pathlib import Path

import pytest

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.core.settings.models import RaySettings
from perfeval.inference import cluster as on_cluster
from perfeval.pipeline.inputs import open_models
from tests.support import CHECKOUT, TINY_DEMO, CountingDetector

SCENES = (*TINY_DEMO, "data.demo.val_scenes=4", "cache=false")


class DiesOnce(CountingDetector):
    """Kills the worker that is given the second ROI of its first shard."""

    def detect(self, crops):
        import ray

        if crops[0].roi == "roi1" and not self.log.with_suffix(".died").exists():
            self.log.with_suffix(".died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        nodes = self.log.parent / "nodes"
        (nodes / ray.get_runtime_context().get_node_id()).touch()
        deadline = time.monotonic() + 120
        while len(list(nodes.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)  # so that one node cannot finish everything before the other starts
        return super().detect(crops)


def test_two_nodes_give_the_local_result_though_a_worker_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only
    import ray
    from ray.cluster_utils import Cluster

    from tests.inference.test_cluster import DiesOnce  # by a name that workers can import

    Path("nodes").mkdir()
    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
        on_ray = "engine=ray", f"ray.address={cluster.address}"
        remote = analyze(*SCENES, *on_ray, detector=DiesOnce(tmp_path / "calls"))
        with_weights = analyze(*TINY_DEMO, "cache=false", *on_ray, "ckpt=demo:mono3d")
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert Path("calls.died").exists()
    assert len(list(Path("nodes").iterdir())) == 2
    assert (
        remote.summary["rois"]
        == analyze(*SCENES, detector=CountingDetector(tmp_path / "local")).summary["rois"]
    )
    local = analyze(*TINY_DEMO, "ckpt=demo:mono3d").table("records")
    assert len(local) > 10
    assert abs(with_weights.table("records")["pred_z_m"] - local["pred_z_m"]).max() < 1e-3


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
