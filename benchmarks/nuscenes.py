"""nuScenes detection beside the devkit, on a generated submission. Scale 1 is val's size.

python -m benchmarks.nuscenes [--boxes PER_SAMPLE] [--without-devkit] [SCALE]
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measuring import best_seconds
from benchmarks.nuscenes_data import write_data
from perfeval.api import configured
from perfeval.evaluation.benchmarks.nuscenes import BENCHMARK
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline import devkit
from perfeval.pipeline.benchmarks import entry_of
from perfeval.pipeline.inputs import prepare
from perfeval.store.benchmark_matches import write_benchmark_matches

SAMPLES, SCENES, RESAMPLES = 6019, 150, 1000


def measure(folder: Path, scale: float, boxes: int, with_devkit: bool) -> None:
    scenes = max(round(SCENES * scale), 2)
    samples = [len(part) for part in np.array_split(range(round(SAMPLES * scale)), scenes)]
    words = write_data(folder / "data", range(scenes), samples, boxes=boxes)
    entry = entry_of(prepare(configured(*words)))
    world = entry.dataset.world()
    entry = replace(entry, dataset=replace(entry.dataset, world=lambda: world))
    print(f"{sum(samples):,} samples, {len(world.boxes):,} labels, {sum(samples) * boxes:,} boxes")

    def scores(resamples: Resamples) -> list:
        return BENCHMARK.reduce(BENCHMARK.match(entry).tables, resamples)

    observed, drawn = Resamples.of_scenes(scenes), Resamples.of_scenes(scenes, RESAMPLES)
    figures = scores(observed)[0].figures
    ours_s = best_seconds(lambda: scores(observed))
    print(f"perfeval, filters and both scores with range bands: {ours_s:.2f} s")
    print(f"  with intervals: {best_seconds(lambda: scores(drawn), 2):.2f} s")
    write_benchmark_matches(folder / "run", {BENCHMARK.name: BENCHMARK.match(entry).tables})
    stored_bytes = sum(path.stat().st_size for path in (folder / "run").rglob("*.parquet"))
    print(f"  stored matches: {stored_bytes / 1e6:.1f} MB")
    if not with_devkit:
        return

    database = devkit.load_database(Path(entry.dataset.source))
    *loaded, _ = devkit.load_boxes(database, entry)
    start_s = time.perf_counter()
    labels, predictions = (devkit.filtered(database, side) for side in loaded)
    filtered_s = time.perf_counter()
    theirs = devkit.detection_values(labels, predictions)
    end_s = time.perf_counter()
    for name, seconds in (("filters and score", end_s - start_s), ("score", end_s - filtered_s)):
        print(f"devkit, {name}: {seconds:.1f} s, {seconds / ours_s:.0f} times as long")
    ours = np.array([figure.draws[0] for figure in figures.values()])
    wanted = np.array([theirs[path] for path in figures])
    np.testing.assert_allclose(ours, wanted, rtol=0, atol=devkit.TOLERANCE)
    print(f"{len(ours)} figures agree to {np.nanmax(abs(ours - wanted)):.0e}; NDS {ours[1]:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scale", nargs="?", type=float, default=1)
    parser.add_argument("--boxes", type=int, default=300)
    parser.add_argument("--without-devkit", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PERFEVAL_CACHE"] = f"{scratch}/cache"
        measure(Path(scratch), arguments.scale, arguments.boxes, not arguments.without_devkit)
