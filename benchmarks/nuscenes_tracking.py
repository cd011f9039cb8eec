"""nuScenes' tracking score beside the devkit's, on generated scenes or on a submission.

python -m benchmarks.nuscenes_tracking [--scenes 2] [--alone]
python -m benchmarks.nuscenes_tracking --root FOLDER --tracks FILE [--split mini_val]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import best_seconds
from benchmarks.nuscenes_drives import random_drives, write_drives
from perfeval.cli.configs import compose, typed
from perfeval.evaluation.benchmark import Entry, Score
from perfeval.evaluation.benchmarks.nuscenes_tracking import BENCHMARK, METRICS
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.benchmarks import entry_of
from perfeval.pipeline.inputs import prepare

STEPS, OBJECTS, CLUTTER = 40, 60, 15  # about 30 labels and 100 boxes in a sample
TOLERANCE = 1e-6


def loaded_entry(*overrides: str) -> Entry:
    config = typed("track", compose("track", [*overrides, "tracker=given"]))
    entry = entry_of(prepare(config, None, Path))
    assert entry.dataset.world is not None
    return replace(entry, dataset=replace(entry.dataset, world=cache(entry.dataset.world)))


def our_score(entry: Entry, resample_count: int = 0) -> Score:
    resamples = Resamples.of_scenes(entry.dataset.frames["scene"].nunique(), resample_count)
    return BENCHMARK.reduce(BENCHMARK.match(entry).tables, resamples)[0]


def loaded_devkit(root: Path, tracks: Path, split: str = "val") -> Any:
    """It has filtered the boxes and filled the gaps already, which our time includes."""
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.tracking.evaluate import TrackingEval

    version = "v1.0-mini" if split.startswith("mini") else "v1.0-trainval"
    with tempfile.TemporaryDirectory() as out:
        settings = config_factory("tracking_nips_2019")
        return TrackingEval(settings, str(tracks), split, out, version, str(root), verbose=False)


def differences(score: Score, summary: dict[str, Any]) -> dict[str, tuple[float, float]]:
    """Ours and the devkit's, for each figure that differs."""
    expected: dict[tuple[str, ...], float] = {}
    for key in METRICS:
        of_classes = summary["label_metrics"][key]
        expected |= {(f"class_{key}", name): value for name, value in of_classes.items()}
        expected[(key,)] = np.nan if np.isnan([*of_classes.values()]).all() else summary[key]
    return {
        "/".join(path): (score.figures[path].draws[0], value)
        for path, value in expected.items()
        if not np.isclose(score.figures[path].draws[0], value, 0, TOLERANCE, equal_nan=True)
    }


def measure(entry: Entry, root: Path, tracks: Path, split: str, alone: bool) -> None:
    score = our_score(entry)
    ours_s, with_intervals_s = (best_seconds(partial(our_score, entry, n)) for n in (0, 1000))
    print(f"AMOTA {score.tree['amota']:.6f} on {entry.dataset.frames['scene'].nunique()} scenes")
    print(f"perfeval {ours_s:.2f} s, with intervals {with_intervals_s:.2f} s")
    if alone:
        return
    devkit = loaded_devkit(root, tracks, split)
    start_s = time.perf_counter()
    summary = devkit.evaluate()[0].serialize()
    devkit_s = time.perf_counter() - start_s
    print(f"devkit {devkit_s:.1f} s, which is {devkit_s / ours_s:.0f} times as long")
    if different := differences(score, summary):
        raise SystemExit(f"These differ (ours, the devkit's): {different}")
    print(f"All {len(score.figures)} figures agree to {TOLERANCE:g}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=2, help="to generate; val has 150")
    parser.add_argument("--alone", action="store_true", help="without the devkit")
    parser.add_argument("--root", type=Path, help="real data, in place of generated scenes")
    parser.add_argument("--tracks", type=Path, help="a submission for --root")
    parser.add_argument("--split", default="mini_val", choices=["mini_val", "val"])
    given = parser.parse_args()
    if (given.root is None) != (given.tracks is None):
        parser.error("give --root and --tracks together")
    if given.root:
        data = "data=nuscenes_mini" if given.split == "mini_val" else "data=nuscenes"
        entry = loaded_entry(data, f"data.root={given.root}", f"predictions={given.tracks}")
        measure(entry, given.root, given.tracks, given.split, given.alone)
        return
    with tempfile.TemporaryDirectory() as folder:
        root, drives = Path(folder), random_drives(1, given.scenes, STEPS, OBJECTS, clutter=CLUTTER)
        entry = loaded_entry(*write_drives(root, *drives, STEPS, jitter_us=50_000))
        measure(entry, root, root / "tracks.json", "val", given.alone)


if __name__ == "__main__":
    main()
