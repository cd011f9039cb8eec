"""AP, analyze and compare at nuScenes val's size: python -m benchmarks.scoring [SCALE ...]"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import best_seconds, process
from perfeval.api import configured
from perfeval.core.mapping import map_detections
from perfeval.core.tables import BOX_2D, floats, image_windows, ints
from perfeval.evaluation.matching import find_overlaps
from perfeval.evaluation.precision import class_precisions, rank
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.views import View
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.pipeline.inputs import prepare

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
        ranked = map_detections(flat, frames, inputs.taxonomy).rows
        overlaps = find_overlaps(View(image_windows(frames), labels, labels[:0], ranked), 0.5)
        ranking = rank(overlaps, ints(ranked, "cls_id"), len(inputs.taxonomy.classes))
        by_label = ints(labels, "cls_id"), np.zeros(len(labels), int)
        results["ours"] = np.nanmean(
            class_precisions(ranking, np.zeros(len(ranked), int), *by_label, Resamples.of_scenes(1))
        )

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


def main(scale: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, data = Path(scratch), Path(scratch, "data")
        data.mkdir()
        # In a process of its own: a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_data, (data, scale))
            if scale <= 1:
                ours_s, hotcoco_s = pool.apply(time_ap, (data,))
                print(f"x{scale:g} AP: {ours_s:.2f} s, hotcoco {hotcoco_s:.2f} s", flush=True)
        jobs = {name: ["analyze", *overrides(data, name), "visuals.enabled=false"] for name in "ab"}
        jobs["compare"] = ["compare", f"a={folder}/a", f"b={folder}/b", "pictures=0"]
        for name, words in list(jobs.items())[: 3 if scale <= 1 else 1]:  # a also makes the store
            seconds, gigabytes = process(folder, "-m", "perfeval", *words, f"out={folder}/{name}")
            report_mb = (folder / name / "report.html").stat().st_size / 1e6
            print(
                f"x{scale:g} {words[0]}: {seconds:.1f} s, {gigabytes:.2f} GB, report"
                f" {report_mb:.1f} MB",
                flush=True,
            )


if __name__ == "__main__":
    for text in sys.argv[1:] or ["0.1", "1"]:
        main(float(text))
