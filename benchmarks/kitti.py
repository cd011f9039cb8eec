"""KITTI's object benchmark on all of val, from loaded tables.

python -m benchmarks.kitti FOLDER

FOLDER holds the tests' real data. hotcoco scores the same 2D boxes by COCO's rules, which tells
the machine's speed.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import best_seconds
from perfeval.api import configured
from perfeval.core.tables import BOX_2D, floats, positions
from perfeval.evaluation.benchmark import Entry, Score
from perfeval.evaluation.benchmarks.kitti import BENCHMARK
from perfeval.evaluation.benchmarks.kitti_rows import kitti_labels, kitti_results
from perfeval.evaluation.benchmarks.kitti_rules import CLASSES
from perfeval.evaluation.keys import flattened
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.benchmarks import entry_of
from perfeval.pipeline.inputs import prepare

RESULTS = ["kitti-val-monodle", "kitti-val-pointpillars", "kitti-val-frustum2d"]
TOLERANCE_POINTS = 0.01


def ours(entry: Entry, resamples: Resamples) -> list[Score]:
    if missing := BENCHMARK.lacks(entry):
        raise SystemExit(f"It needs {missing}.")
    return BENCHMARK.reduce(BENCHMARK.match(entry).tables, resamples)


def hotcoco_seconds(entry: Entry) -> float:
    import hotcoco

    def numbers(lines: pd.DataFrame) -> np.ndarray:
        """Frame, x, y, width, height, confidence and class."""
        lines = lines[lines["cls_name"].isin(CLASSES)]
        xywh = floats(lines, BOX_2D) - np.pad(floats(lines, BOX_2D[:2]), ((0, 0), (2, 0)))
        classes = positions(lines["cls_name"], CLASSES)
        return np.column_stack([lines["sample_index"], xywh, lines["confidence"], classes])

    labels = numbers(kitti_labels(entry).assign(confidence=1.0)).tolist()
    truth = hotcoco.COCO(
        {
            "images": [{"id": n, "width": 1242, "height": 375} for n in entry.dataset.frames.index],
            "categories": [{"id": n, "name": name} for n, name in enumerate(CLASSES)],
            "annotations": [
                {
                    "id": n,
                    "image_id": int(frame),
                    "category_id": int(cls_id),
                    "bbox": box,
                    "area": box[2] * box[3],
                    "iscrowd": 0,
                }
                for n, (frame, *box, _, cls_id) in enumerate(labels, 1)
            ],
        }
    )
    loaded = truth.load_res(numbers(kitti_results(entry)))

    def theirs() -> None:
        evaluation = hotcoco.COCOeval(truth, loaded, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()

    return best_seconds(theirs)


def measure(folder: Path, name: str, devkits: dict[str, object]) -> dict[str, object]:
    words = f"root={folder}/kitti-full", "data.tags=scenes.csv", f"predictions={folder}/{name}"
    entry = entry_of(prepare(configured("data=kitti", *words)))
    scene_count = entry.dataset.frames["scene"].nunique()
    resamples = Resamples.of_scenes(scene_count, entry.config.bootstrap.resamples)
    values = dict(flattened({score.key: score.tree for score in ours(entry, resamples.observed)}))
    gap = max(abs(values[path] - value) for path, value in flattened(devkits))
    if gap > TOLERANCE_POINTS:
        raise SystemExit(f"{name} is {gap} points from the devkit.")
    return {
        "results": name,
        "rows": len(entry.predictions.rows),
        "seconds": best_seconds(lambda: ours(entry, resamples.observed)),
        "with intervals": best_seconds(lambda: ours(entry, resamples)),
        "hotcoco": hotcoco_seconds(entry),
        "points from the devkit": f"{gap:.0e}",
    }


def main(data: Path) -> None:
    expected = json.loads((data / "expected-benchmarks.json").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        for archive in ("kitti-full.tar.xz", "predictions/kitti-val.tar.xz"):
            shutil.unpack_archive(data / archive, scratch, filter="data")
        rows = [measure(Path(scratch), name, expected[name]) for name in RESULTS]
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
