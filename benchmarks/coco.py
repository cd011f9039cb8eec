"""COCO's twelve beside hotcoco, on the data of benchmarks/scoring.py.

python -m benchmarks.coco [SCALE ...]
"""

import argparse
import io
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import hotcoco
import numpy as np
import pandas as pd

from benchmarks.measuring import best_seconds
from benchmarks.scoring_data import DETECTIONS, overrides, write_data
from perfeval.api import configured
from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation.benchmark import Entry
from perfeval.evaluation.benchmarks.coco import BENCHMARK, TWELVE
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.benchmarks import entry_of
from perfeval.pipeline.inputs import prepare

TOLERANCE = 1e-9


def ours(entry: Entry, resample_count: int) -> list[float | None]:
    resamples = Resamples.of_scenes(entry.dataset.frames["scene"].nunique(), resample_count)
    (score,) = BENCHMARK.reduce(BENCHMARK.match(entry).tables, resamples)
    for figure in score.figures.values():
        figure.interval(entry.config.bootstrap.level)
    return [score.tree[key] for key in TWELVE]


def loaded_by_hotcoco(inputs: Inputs) -> tuple[Any, Any]:
    def xywh(rows: pd.DataFrame) -> np.ndarray:
        return floats(rows, BOX_2D) - np.pad(floats(rows, BOX_2D[:2]), ((0, 0), (2, 0)))

    labels, found = inputs.labels.rows, inputs.detections.rows
    listed = zip(labels["sample_index"], labels["cls_id"], xywh(labels).tolist(), strict=True)
    annotations = [
        {"id": n, "image_id": frame, "category_id": cls_id, "bbox": box, "area": box[2] * box[3]}
        for n, (frame, cls_id, box) in enumerate(listed, 1)
    ]
    truth = hotcoco.COCO(
        {
            "images": [
                {"id": n, "width": 1600, "height": 900} for n in inputs.dataset.frames.index
            ],
            "categories": [{"id": n, "name": name} for n, name in enumerate(inputs.taxonomy.names)],
            "annotations": [{**annotation, "iscrowd": 0} for annotation in annotations],
        }
    )
    rows = [found["sample_index"], xywh(found), found["confidence"], found["cls_id"]]
    return truth, truth.load_res(np.column_stack(rows))


def theirs(truth: Any, found: Any) -> list[float | None]:
    evaluation = hotcoco.COCOeval(truth, found, "bbox")
    with redirect_stdout(io.StringIO()):
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return [None if value < 0 else value for value in evaluation.stats]


def main(scale: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_data(Path(scratch), scale)
        inputs = prepare(configured(*overrides(Path(scratch), "a")))
    entry, loaded = entry_of(inputs), loaded_by_hotcoco(inputs)
    values = (np.array(twelve, float) for twelve in (ours(entry, 0), theirs(*loaded)))
    np.testing.assert_allclose(*values, rtol=0, atol=TOLERANCE)

    # As in COCO itself, where every image is a scene.
    frames, count = inputs.dataset.frames, inputs.config.bootstrap.resamples
    stills = replace(entry, dataset=replace(entry.dataset, frames=frames.drop(columns="scene")))
    print(f"{round(DETECTIONS * scale):,} detections. The twelve agree to {TOLERANCE:g}.")
    for name, call in {
        "hotcoco": lambda: theirs(*loaded),
        "ours": lambda: ours(entry, 0),
        f"ours, with intervals over {frames['scene'].nunique():,} scenes": lambda: ours(
            entry, count
        ),
        f"ours, with intervals over {len(frames):,} images": lambda: ours(stills, count),
    }.items():
        print(f"{name}: {best_seconds(call):.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scales", nargs="*", type=float, default=[0.1, 1])
    for size in parser.parse_args().scales:
        main(size)
