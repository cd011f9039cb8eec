"""AP and analyze at nuScenes val's size.

python -m benchmarks.scoring [--against COMMIT] [--drives] [SIZE]
"""

import argparse
import multiprocessing
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import best_seconds, process
from benchmarks.scoring_data import DETECTIONS, add_drives, overrides, write_data
from perfeval.api import configured
from perfeval.core.mapping import in_rank_order, map_detections
from perfeval.core.tables import BOX_2D, floats, ints
from perfeval.evaluation.overlaps import overlapping_pairs
from perfeval.evaluation.pairs import UNMATCHED
from perfeval.evaluation.precision import FALSE, TRUE, average_precision, split_by_class
from perfeval.evaluation.protocols.image import IOU_THRESHOLDS
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.inputs import prepare

REPEATS = 3


def time_ap(folder: Path) -> tuple[float, float]:
    """From loaded, unsorted tables to mAP50-95: ours, and hotcoco's evaluate and accumulate."""
    import hotcoco

    inputs = prepare(configured(*overrides(folder, "a")))
    frames, labels, found = inputs.dataset.frames, inputs.labels.rows, inputs.detections.rows
    flat, results = inputs.predictions.rows, {}

    def ours() -> None:
        ranked = in_rank_order(map_detections(flat, frames, inputs.taxonomy).rows)
        pairs = overlapping_pairs(ranked, labels, len(frames), IOU_THRESHOLDS[0])
        by_class = split_by_class(ints(ranked, "cls_id"), len(inputs.taxonomy.classes))
        counts = np.bincount(labels["cls_id"], minlength=len(by_class))
        precisions, one_scene = [], Resamples.of_scenes(1)
        for limit in IOU_THRESHOLDS:
            label_of = pairs.by_confidence(pairs.same_class & (pairs.closeness >= limit))
            verdicts = np.where(label_of == UNMATCHED, np.int8(FALSE), np.int8(TRUE))
            for rows, count in zip(by_class, counts, strict=True):
                scenes = np.zeros_like(rows), np.zeros(count, int)
                precisions.append(average_precision(verdicts[rows], *scenes, one_scene))
        results["ours"] = np.nanmean(precisions)

    def xywh(rows: pd.DataFrame) -> np.ndarray:
        return floats(rows, BOX_2D) - np.pad(floats(rows, BOX_2D[:2]), ((0, 0), (2, 0)))

    listed = enumerate(
        zip(labels["sample_index"], labels["cls_id"], xywh(labels).tolist(), strict=True), 1
    )
    truth = hotcoco.COCO(
        {
            "images": [{"id": n, "width": 1600, "height": 900} for n in range(len(frames))],
            "categories": [{"id": n, "name": name} for n, name in enumerate(inputs.taxonomy.names)],
            "annotations": [
                {
                    "id": n,
                    "image_id": f,
                    "category_id": c,
                    "bbox": b,
                    "area": b[2] * b[3],
                    "iscrowd": 0,
                }
                for n, (f, c, b) in listed
            ],
        }
    )
    loaded = truth.load_res(
        np.column_stack([found["sample_index"], xywh(found), found["confidence"], found["cls_id"]])
    )

    def theirs() -> None:
        evaluation = hotcoco.COCOeval(truth, loaded, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        precision = np.array(evaluation.eval["precision"])[..., 0, -1]
        results["theirs"] = precision[precision >= 0].mean()

    times_s = best_seconds(ours), best_seconds(theirs)
    print(f"mAP50-95: ours {results['ours']:.6f}, hotcoco {results['theirs']:.6f}", flush=True)
    return times_s


def time_commands(folder: Path, against: str | None, hotcoco_s: float) -> None:
    """The contenders take turns, so that a busy spell hits them all. The first only warms up."""
    contenders: dict[str, tuple[Path | None, list[str]]] = {
        "default: two ROIs and 3d": (None, []),
        "without pictures": (None, ["visuals.enabled=false"]),
        "without pictures and 3d": (None, ["visuals.enabled=false", "match=none"]),
    }
    if against:
        shutil.unpack_archive(_archived(against, folder), folder / "other")
        contenders[f"{against}, as it comes"] = folder / "other", []
    rows, words = [], ["analyze", *overrides(folder / "data", "a"), f"out={folder}/out"]
    for _ in range(1 + REPEATS):
        for contender, (code, more) in contenders.items():
            rows.append((contender, *process(folder, "-m", "perfeval", *words, *more, code=code)))
            shutil.rmtree(folder / "out")
    table = pd.DataFrame(rows[len(contenders) :], columns=["analyze", "seconds", "gigabytes"])
    table["times hotcoco"] = table["seconds"] / hotcoco_s
    print(table.groupby("analyze").median().round(2), flush=True)


def _archived(commit: str, folder: Path) -> Path:
    subprocess.run(["git", "archive", "--output", folder / "other.tar", commit], check=True)
    return folder / "other.tar"


def main(scale: float, against: str | None, drives: bool) -> None:
    print(f"{round(DETECTIONS * scale):,} detections", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        data.mkdir()
        # In a process of its own: a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_data, (data, scale, "a"))
            if drives:
                pool.apply(add_drives, (data,))
            ours_s, hotcoco_s = pool.apply(time_ap, (data,))
        print(f"AP: {ours_s:.2f} s, hotcoco {hotcoco_s:.2f} s", flush=True)
        time_commands(Path(scratch), against, hotcoco_s)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="COMMIT")
    parser.add_argument("--drives", action="store_true", help="with times, poses and track ids")
    parser.add_argument("scale", nargs="?", type=float, default=1)
    arguments = parser.parse_args()
    main(arguments.scale, arguments.against, arguments.drives)
