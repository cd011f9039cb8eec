import os
import signal
import time
from pathlib import Path

from perfeval import analyze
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
