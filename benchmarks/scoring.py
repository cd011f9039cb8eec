"""AP, analyze and compare at nuScenes val's size.

python -m benchmarks.scoring [--against COMMIT] [--drives] [--only-analyze] [SCALE ...]
"""

import argparse
import multiprocessing
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from benchmarks.measuring import best_seconds, process
from perfeval.api import configured
from perfeval.core.mapping import in_rank_order, map_detections
from perfeval.core.tables import BOX_2D, POSE_ROTATION, columns_of, floats, ints
from perfeval.evaluation.analysis import analyse_view
from perfeval.evaluation.match import match_all
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.overlaps import overlapping_pairs
from perfeval.evaluation.pairs import UNMATCHED
from perfeval.evaluation.precision import FALSE, TRUE, average_precision, split_by_class
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.protocols.image import IOU_THRESHOLDS
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.pipeline.inputs import prepare

REPEATS = 3
FRAMES, LABELS, DETECTIONS, FRAMES_PER_SCENE = 6019, 53_003, 900_000, 40


def write_data(folder: Path, scale: float) -> None:
    """Each label gets three noisy detections. The rest are unsure background, as at conf 0.001."""
    rng, classes = np.random.default_rng(0), load_taxonomy("nuscenes23").names
    number = np.arange(round(FRAMES * scale))
    scene = number // FRAMES_PER_SCENE
    names = pd.array([f"n008-2018-08-01-15-16-36-0400__CAM_FRONT__{n:016d}" for n in number], "str")
    camera = {"width": 1600, "height": 900, "fx": 1260, "fy": 1260, "cx": 810, "cy": 490}
    conditions = {"night": scene % 10 == 0, "rain": scene % 6 == 0, "location": scene % 4}
    pd.DataFrame({"frame_name": names, "scene": scene, **camera, **conditions}).to_parquet(
        folder / "frames.parquet"
    )

    def objects(count: int) -> pd.DataFrame:
        z_m, bearing = rng.uniform(6, 80, count), rng.uniform(-0.55, 0.55, count)
        middle = np.column_stack([810 + 1260 * bearing, 490 + 900 / z_m])
        half = rng.uniform(700, 1800, (count, 2)) / z_m[:, None]
        shares = 0.75 ** np.arange(len(classes))
        return pd.DataFrame(np.hstack([middle - half, middle + half]), columns=BOX_2D).assign(
            frame_name=names[rng.integers(len(names), size=count)],
            cls_name=pd.array(classes, "str")[
                rng.choice(len(classes), count, p=shares / shares.sum())
            ],
            **{"x": bearing * z_m, "y": 0.7, "z": z_m, "length": 4.5, "width": 1.9, "height": 1.6},
            yaw=rng.uniform(-3, 3, count),
        )

    labels = objects(round(LABELS * scale))
    labels.to_parquet(folder / "labels.parquet")
    for name in "ab":
        near = pd.concat([labels] * 3, ignore_index=True)
        jitter = rng.normal(0, 0.1, (len(near), 4)).clip(-0.4, 0.4)
        near[BOX_2D] += jitter * np.tile(floats(near, BOX_2D[2:]) - floats(near, BOX_2D[:2]), 2)
        near[["x", "z", "yaw"]] += rng.normal(0, [0.4, 1.2, 0.1], (len(near), 3))
        rest = objects(round(DETECTIONS * scale) - len(near))
        confidence = np.append(rng.beta(1, 2, len(near)), rng.beta(0.4, 8, len(rest)))
        pd.concat([near, rest], ignore_index=True).assign(confidence=confidence).to_parquet(
            folder / f"{name}.parquet"
        )


def add_drives(folder: Path) -> None:
    """Times, poses along a bend, and track ids, for the figures over time and in the path."""
    frames, labels = (pd.read_parquet(folder / f"{name}.parquet") for name in ("frames", "labels"))
    step = np.arange(len(frames)) % FRAMES_PER_SCENE
    heading_rad, radius_m = step * 0.02, 150
    looking_along_x = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    turns = Rotation.from_euler("z", heading_rad[:, None]) * looking_along_x
    frames.assign(
        time_s=step / 2,
        pose_x=radius_m * np.sin(heading_rad),
        pose_y=radius_m * (1 - np.cos(heading_rad)),
        pose_z=1.5,
        **columns_of(POSE_ROTATION, turns.as_quat(scalar_first=True)),
    ).to_parquet(folder / "frames.parquet")
    track_id = labels.groupby(["frame_name", "cls_name"]).cumcount().astype("str")
    labels.assign(track_id=labels["cls_name"] + track_id).to_parquet(folder / "labels.parquet")


def overrides(folder: Path, name: str) -> list[str]:
    tables = "data.labels=labels.parquet", "data.frames=frames.parquet", "taxonomy=nuscenes23"
    return ["data=table", f"root={folder}", *tables, f"predictions={folder}/{name}.parquet"]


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


def time_views(folder: Path) -> dict[str, float]:
    """Each view alone, from loaded tables to all of its figures, intervals and tables."""
    inputs = prepare(configured(*overrides(folder, "a")))
    scene_count = inputs.dataset.frames["scene"].nunique()
    resamples = Resamples.of_scenes(scene_count, inputs.config.bootstrap.resamples)

    def seconds(view: Protocol) -> float:
        return best_seconds(
            lambda: analyse_view(
                outcomes_of(view, match_all(inputs, [view])[view.name], inputs), resamples
            )
        )

    return {view.name: seconds(view) for view in views_of(inputs)[0]}


def commands(data: Path, out: Path, more: list[str], is_brief: bool) -> dict[str, list[str]]:
    jobs = {
        name: ["analyze", *overrides(data, name), "visuals.enabled=false", *more] for name in "ab"
    }
    jobs["compare"] = ["compare", f"a={out}/a", f"b={out}/b", "pictures=0"]
    return {"a": jobs["a"]} if is_brief else jobs


def time_commands(folder: Path, scale: float, against: str | None, is_brief: bool) -> None:
    """The contenders take turns, so that a busy spell hits them all. Each one's best counts."""
    contenders: dict[str, tuple[Path | None, list[str]]] = {
        "two ROIs": (None, ["match=none"]),
        "two ROIs and 3d": (None, []),
    }
    if against:
        shutil.unpack_archive(_archived(against, folder), folder / "other")
        contenders[f"{against}, as it comes"] = folder / "other", []
    rows, out = [], folder / "out"
    for _ in range(REPEATS if scale <= 1 else 1):
        for contender, (code, more) in contenders.items():
            for name, words in commands(folder / "data", out, more, is_brief).items():
                used = process(folder, "-m", "perfeval", *words, f"out={out}/{name}", code=code)
                rows.append((words[0], contender, *used))
            shutil.rmtree(out)
    table = pd.DataFrame(rows, columns=["command", "of", "seconds", "gigabytes"])
    print(table.groupby(["command", "of"]).min().round(2), flush=True)


def _archived(commit: str, folder: Path) -> Path:
    subprocess.run(["git", "archive", "--output", folder / "other.tar", commit], check=True)
    return folder / "other.tar"


def main(scale: float, against: str | None, drives: bool, is_brief: bool) -> None:
    print(f"{round(DETECTIONS * scale):,} detections", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        data.mkdir()
        # In a process of its own: a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_data, (data, scale))
            if drives:
                pool.apply(add_drives, (data,))
            if not is_brief:
                ours_s, hotcoco_s = pool.apply(time_ap, (data,))
                print(f"AP: {ours_s:.2f} s, hotcoco {hotcoco_s:.2f} s", flush=True)
                for view, seconds in pool.apply(time_views, (data,)).items():
                    print(f"the view {view}: {seconds:.2f} s", flush=True)
        time_commands(Path(scratch), scale, against, is_brief)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="COMMIT")
    parser.add_argument("--drives", action="store_true", help="with times, poses and track ids")
    parser.add_argument("--only-analyze", action="store_true")
    parser.add_argument("scales", nargs="*", type=float, default=[0.1, 1])
    arguments = parser.parse_args()
    for size in arguments.scales:
        main(size, arguments.against, arguments.drives, arguments.only_analyze or size > 1)
