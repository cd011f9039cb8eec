"""`analyze` of a submission of val's size, beside the devkit's loading and scoring."""

import json
from pathlib import Path

import numpy as np

from benchmarks.beside_devkit import folders, options, our_seconds, race
from benchmarks.trainval_data import (
    SUBMISSION_FILE,
    TRAIN,
    VAL,
    share_of,
    write_submission,
    write_tables,
)
from perfeval.pipeline.devkit import TOLERANCE

TARGET_RATIO = 10
# What its own command does, without the plots.
DEVKIT = f"""
from nuscenes import NuScenes
from nuscenes.eval.detection.config import config_factory
from nuscenes.eval.detection.evaluate import DetectionEval
tables = NuScenes("v1.0-trainval", root, verbose=False)
settings, path = config_factory("detection_cvpr_2019"), root + "/{SUBMISSION_FILE}"
found = DetectionEval(tables, settings, path, "val", scratch, False).evaluate()[0].serialize()
"""


def write(root: Path, scenes: list[str], other_scenes: list[str]) -> None:
    write_tables(root, scenes + other_scenes)
    write_submission(root, scenes)


def command(root: Path) -> list[str]:
    data = "data=nuscenes", f"root={root}", "taxonomy=nuscenes10"
    return ["analyze", *data, f"predictions={root / SUBMISSION_FILE}"]


if __name__ == "__main__":
    parser = options(__doc__, TARGET_RATIO)
    parser.add_argument("--trainval", action="store_true", help="the tables hold train too")
    chosen = parser.parse_args()
    scenes = share_of(VAL, chosen.scale), share_of(TRAIN, chosen.scale) if chosen.trainval else []
    with folders(chosen.data, lambda root: write(root, *scenes)) as (root, scratch):
        ours_s = our_seconds(scratch, command(root), chosen.runs)
        ours = json.loads((scratch / "out/summary.json").read_text())["nuscenes"]
        print(f"NDS {ours['nd_score']:.4f}, mAP {ours['mean_ap']:.4f}", flush=True)
        if theirs := race(DEVKIT, root, scratch, ours_s, chosen):
            for key in ("nd_score", "mean_ap"):
                np.testing.assert_allclose(ours[key], theirs[key], rtol=0, atol=TOLERANCE)
            print("The devkit has the same NDS and mAP.")
