"""The benchmarks' scores as a user meets them: asked for, exported, verified and gated."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from perfeval import InputError, analyze
from perfeval.api import configured
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.benchmarks import benchmark_scores, entry_of
from perfeval.pipeline.inputs import prepare
from perfeval.store.scored_run import store_inputs
from tests.support import QUICK, flat, needs_devkit, perfeval, score, store

FEW_VIEWS = *QUICK, "match=none"


@needs_devkit
def test_a_gate_on_nds_fails_a_worse_submission_that_the_devkit_agrees_on(mini, real_data):
    good = real_data / "predictions/nuscenes-lidar-trelpy.json"
    words = *mini, *FEW_VIEWS
    analyze(*words, f"predictions={good}", "export=[nuscenes]").write("good")
    submission = json.loads(Path("good/nuscenes-submission.json").read_text())
    for box in (box for boxes in submission["results"].values() for box in boxes):
        box["translation"][0] += 0.8
    Path("worse.json").write_text(json.dumps(submission))
    worse = perfeval("analyze", *words, "predictions=worse.json", "verify=devkit", "out=worse")
    assert "agrees" in store().get_run(worse["run_id"]).data.tags["perfeval.verified"]

    Path("gate.yaml").write_text("rules: [{metric: nuscenes/nd_score, max_drop: 0.01}]")
    found = perfeval(
        "compare", "a=good", "b=worse", "gate=gate.yaml", "pictures=0", "out=c", status=3
    )
    change = found["deltas"]["nuscenes/nd_score"]
    assert change["b"] == worse["nuscenes"]["nd_score"] < change["a"] - 0.01
    assert any("not the leaderboard's score: it is on 81 of" in note for note in found["notes"])

    # Format 1 stored the figures, and no matches.
    for table in Path("good/benchmark-matches").glob("*/*"):
        table.unlink()
    Path("good/benchmark-matches/nuscenes").rmdir()
    found = perfeval(
        "compare", "a=good", "b=worse", "gate=gate.yaml", "pictures=0", "out=d", status=3
    )
    assert found["deltas"]["nuscenes/nd_score"]["delta"] == change["delta"]
    assert any(
        "nuscenes is as an earlier release stored it in a" in note for note in found["notes"]
    )


def test_a_stored_submission_is_used_only_beside_its_own_rows(mini, real_data):
    submission = json.loads((real_data / "predictions/nuscenes-lidar-trelpy.json").read_text())
    submission["results"] = dict(list(submission["results"].items())[::2])
    Path("half.json").write_text(json.dumps(submission))
    inputs = prepare(configured(*mini, *FEW_VIEWS, "predictions=half.json"))
    Path("run").mkdir()
    store_inputs(Path("run"), inputs)

    def again():
        return prepare(configured(*mini, *FEW_VIEWS, "predictions=run"))

    stored = again()
    assert len(stored.predictions.world) == len(inputs.predictions.world)
    found = benchmark_scores(entry_of(stored), stored.config, Resamples.of_scenes(2))
    assert str(found.caveats["nuscenes"][-1]).startswith(
        "40 of the 81 frames have no file or entry"
    )

    table = pq.read_table("run/predictions.parquet")
    pq.write_table(table.slice(0, 50), "run/predictions.parquet")
    edited = again()
    assert edited.predictions.world is None
    assert "was changed after predictions_world.parquet" in edited.checks[-1].detail
    pq.write_table(table, "run/predictions.parquet")
    Path("run/predictions_world.parquet").unlink()
    assert "predictions_world.parquet is not beside" in again().checks[-1].detail


def test_exported_kitti_results_get_the_same_score(kitti, real_data):
    words = *kitti, *FEW_VIEWS
    first = analyze(
        *words, f"predictions={real_data}/predictions/kitti-object-monodle", "export=[kitti]"
    )
    first.write("first")
    assert (
        analyze(*words, "predictions=first/kitti-results").summary["kitti"]
        == first.summary["kitti"]
    )
    min(Path("first/kitti-results").iterdir()).unlink()
    partial = analyze(*words, "predictions=first/kitti-results").summary["benchmarks"]["kitti"]
    assert partial["caveats"][-1] == "1 of the 43 frames have no file or entry of results"
    assert partial["title"] == "KITTI (results for Car only)"
    assert "榜单口径不同" in Path("first/summary_zh.md").read_text()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("benchmarks=[nuscenes]", "no score nuscenes, because it needs labels in nuScenes' own"),
        ("benchmarks=[kitti_tracking]", "belongs to `track`"),
        ("benchmarks=[waymo]", "waymo is unknown. Choose from coco, kitti"),
        ("export=[nuscenes]", "needs data in nuScenes' tables"),
        ("verify=devkit", "nothing to verify"),
    ],
)
def test_what_cannot_be_given_is_refused(word, message):
    with pytest.raises(InputError, match=message):
        score([flat()], [flat()], "roi=whole", word)
