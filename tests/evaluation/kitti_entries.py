"""KITTI's files as the tests write them, and their scores."""

from pathlib import Path

import pandas as pd

from perfeval.api import configured
from perfeval.evaluation.benchmarks.kitti import BENCHMARK
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.benchmarks import entry_of
from perfeval.pipeline.inputs import prepare
from tests.evaluation.kitti_plainly import Line

CALIBRATION = "P2: 700 0 600 45 0 700 180 0.2 0 0 1 0.003"  # camera 2 is 6 cm beside camera 0
NO_3D = {"height": -1, "width": -1, "length": -1, "x": -1000, "y": -1000, "z": -1000, "yaw": -10}


def line(cls_name="Car", confidence=None, **changes):
    """100 x 60 pixels, and 4 x 2 x 1.5 m with its length along x."""
    plain = Line(cls_name, 0, 0, 0, 300, 100, 400, 160, 1.5, 2, 4, 0, 1.6, 20, 0, confidence)
    return plain._replace(**changes)


def write_kitti(frames):
    """The overrides that score frames of (labels, results)."""
    for number, (labels, results) in enumerate(frames):
        texts = {
            folder: "\n".join(" ".join(str(v) for v in each if v is not None) for each in lines)
            for folder, lines in (("label_2", labels), ("found", results))
        }
        for folder, text in {**texts, "calib": CALIBRATION}.items():
            Path(folder).mkdir(exist_ok=True)
            Path(folder, f"{number:06d}.txt").write_text(text)
    return "data=kitti", "root=.", "split=all", "predictions=found"


def entry(*overrides, detector=None):
    return entry_of(prepare(configured(*overrides), detector))


def table_of(lines_by_frame):
    rows = [(*each, frame) for frame, lines in enumerate(lines_by_frame) for each in lines]
    table = pd.DataFrame(rows, columns=[*Line._fields, "sample_index"])
    return table.astype({**dict.fromkeys(Line._fields[1:], float), "sample_index": int})


def draws_of(tables, resamples):
    return {
        (score.key, *path): figure.draws
        for score in BENCHMARK.reduce(tables, resamples)
        for path, figure in score.figures.items()
    }


def scored(entered):
    """The value of each path, NaN for null, and the caveats."""
    matched = BENCHMARK.match(entered)
    draws = draws_of(matched.tables, Resamples.of_scenes(entered.dataset.frames["scene"].nunique()))
    values = {path: each[0] for path, each in draws.items()}
    return values, [str(caveat) for caveat in matched.caveats["kitti"]]
