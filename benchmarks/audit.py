"""What `audit` finds: python -m benchmarks.audit FOLDER [--rechecked]

Without the flag: errors that are planted in real labels, with real detectors' output. With it:
the pedestrians that a second labelling of KITTI found. Nothing is to be tuned on those.
"""

import argparse
import os
import tarfile
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from perfeval.api import analyze, configured
from perfeval.comparison.audit.auditing import audit
from perfeval.comparison.audit.signs import BOX, CLASS, KINDS, MISSING, SPURIOUS
from perfeval.core.dataset import Dataset
from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.settings.audit import SuspectSettings
from perfeval.core.tables import BOX_2D, floats, positions
from perfeval.evaluation.inputs import Inputs
from perfeval.pipeline.inputs import prepare

Runs = dict[str, Inputs]

PLANTED_SHARE = 0.01  # of the labels, for each kind
SHIFT = 0.3, 0.5  # of a box's width: that leaves an IoU of 0.54 to 0.33
FOUND_IOU = 0.3
FIRST = 50
PEOPLE = "Pedestrian", "Person_sitting", "Cyclist"


def planted(
    dataset: Dataset, classes: list[str], rng: np.random.Generator
) -> tuple[Dataset, pd.DataFrame]:
    """The data set with errors in labels of these classes, and each error's kind and box."""
    objects, frames = dataset.objects.copy(), dataset.frames
    objects["cls_name"] = [dataset.taxonomy.target(name) or name for name in objects["cls_name"]]
    eligible = objects[objects["cls_name"].isin(classes) & ~objects["ignored_region"]]
    count = max(round(PLANTED_SHARE * len(eligible)), 1)
    chosen = rng.choice(eligible.index, (len(KINDS), count), replace=False)
    rows = {kind: objects.loc[index] for kind, index in zip(KINDS, chosen, strict=True)}

    # Mistaken for another class as often as that occurs. The 3D box stays.
    names = objects["cls_name"][objects["cls_name"].isin(dataset.taxonomy.names)].to_numpy()
    others = [rng.choice(names[names != name]) for name in rows[CLASS]["cls_name"]]
    rows[CLASS] = rows[CLASS].assign(cls_name=others)

    # Moved sideways within the image, and the 3D box with it, so that the two still agree.
    moved = rows[BOX]
    camera = frames.iloc[positions(moved["frame_name"], frames["frame_name"])].set_axis(moved.index)
    shift_px = rng.uniform(*SHIFT, count) * (moved["x2"] - moved["x1"])
    is_leftward = (rng.random(count) < 0.5) & (moved["x1"] > shift_px)
    shift_px *= np.where(is_leftward | (moved["x2"] + shift_px > camera["width"]), -1, 1)
    rows[BOX] = moved.assign(
        x1=moved["x1"] + shift_px,
        x2=moved["x2"] + shift_px,
        x=moved["x"] + shift_px * moved["z"] / camera["fx"],
    )

    # A real label in another frame, so that its size and place are as usual as any.
    rows[SPURIOUS] = rows[SPURIOUS].assign(
        frame_name=rng.choice(frames["frame_name"], count),
        track_id=rows[SPURIOUS]["track_id"] + "-" + rows[SPURIOUS].index.astype(str),
    )
    kept = objects.drop(index=[*rows[MISSING].index, *rows[CLASS].index, *rows[BOX].index])
    objects = pd.concat([kept, rows[CLASS], rows[BOX], rows[SPURIOUS]], ignore_index=True)
    errors = pd.concat([table.assign(kind=kind) for kind, table in rows.items()])
    return replace(dataset, objects=objects), errors


def finds(suspects: pd.DataFrame, errors: pd.DataFrame, min_iou: float) -> Mask:
    """By suspect, in their order: whether it is the first on an error."""
    open_boxes: dict[str, Floats] = {
        str(name): floats(rows, BOX_2D) for name, rows in errors.groupby("frame_name")
    }
    is_real = np.zeros(len(suspects), bool)
    boxes = floats(suspects, BOX_2D)
    for row, name in enumerate(suspects["frame_name"]):
        if len(open_boxes.get(name, ())):
            iou = iou_matrix(boxes[[row]], open_boxes[name])[0]
            if iou.max() >= min_iou:
                is_real[row] = True
                open_boxes[name] = np.delete(open_boxes[name], iou.argmax(), axis=0)
    return is_real


def planted_trial(runs: Runs, seed: int, *, with_times: bool) -> list[dict[str, object]]:
    first = next(iter(runs.values()))
    predicted = {name for inputs in runs.values() for name in inputs.predictions.origin.classes}
    dataset = replace(first.dataset, taxonomy=first.taxonomy)
    dataset, errors = planted(
        dataset, first.taxonomy.targets(predicted), np.random.default_rng(seed)
    )
    if not with_times:
        dataset = replace(dataset, frames=dataset.frames.assign(time_s=np.nan))
    start_s = time.process_time()
    changed = {name: replace(inputs, dataset=dataset) for name, inputs in runs.items()}
    suspects = audit(changed, SuspectSettings()).suspects.table
    seconds, rows = time.process_time() - start_s, []
    for kind in KINDS:
        wanted, listed = errors[errors["kind"] == kind], suspects[suspects["kind"] == kind]
        is_real = finds(listed, wanted, FOUND_IOU if kind == MISSING else 0.999)
        rows.append(
            {
                "kind": kind,
                "planted": len(wanted),
                "among as many first": is_real[: len(wanted)].sum(),
                "listed": is_real.sum(),
                "suspects": len(listed),
                "CPU s": seconds,
            }
        )
    return rows


def planted_table(runs: Runs, seeds: range, *, with_times: bool = True) -> pd.DataFrame:
    trials = (planted_trial(runs, seed, with_times=with_times) for seed in seeds)
    table = pd.DataFrame(row for trial in trials for row in trial)
    table = table.groupby("kind", sort=False).mean()
    for column in ("among as many first", "listed"):
        table[column] *= 100 / table["planted"]
    return table.round(1)


def rechecked_counts(folder: Path, unpacked: Path) -> dict[str, int]:
    """How many of the first missing pedestrians are real, by each way to rank them."""
    data = *_kitti(unpacked), f"data.split_file={folder}/kitti-rechecked-frames.txt"
    words = {
        name: (*data, f"predictions={unpacked}/kitti-val-{name}")
        for name in ("frustum2d", "pointpillars")
    }
    runs = {name: prepare(configured(*each)) for name, each in words.items()}
    labels = runs["frustum2d"].dataset.objects
    people = labels[labels["cls_name"].isin(PEOPLE)]
    seen = pd.read_csv(folder / "kitti-rechecked.csv", dtype={"frame_name": str})
    is_labelled = [
        iou_matrix(box[None], floats(people[people["frame_name"] == name], BOX_2D)).max(initial=0)
        >= FOUND_IOU
        for name, box in zip(seen["frame_name"], floats(seen, BOX_2D), strict=True)
    ]
    missing = seen[(seen["probability"] >= 0.5) & ~np.array(is_labelled)]

    quick = "bootstrap.resamples=0", "official=false", "conf=0"
    objects = analyze(*words["frustum2d"], *quick).table("objects")
    false = objects[objects["outcome"] == "false"].sort_values("confidence", ascending=False)
    # The table of objects leaves out the boxes that an ignored region excuses.
    boxes = runs["frustum2d"].predictions.rows.query("cls_name == 'Pedestrian'")
    boxes = boxes.sort_values("confidence", ascending=False)
    unmatched = boxes[~finds(boxes, people[people["cls_name"] == "Pedestrian"], 0.5)]
    rankings = {}
    for where, by_confidence in (("", false), (", in ignored regions too", unmatched)):
        suspects = audit(runs, SuspectSettings(in_ignored_regions=bool(where))).suspects.table
        rankings[f"confidence alone{where}"] = by_confidence
        rankings[f"audit{where}"] = suspects[suspects["kind"] == MISSING]
    return {
        name: int(finds(rows[rows["cls_name"] == "Pedestrian"][:FIRST], missing, FOUND_IOU).sum())
        for name, rows in rankings.items()
    }


def unpack_kitti(folder: Path, unpacked: Path) -> None:
    for name in ("kitti-full.tar.xz", "predictions/kitti-val.tar.xz"):
        with tarfile.open(folder / name) as archive:
            archive.extractall(unpacked, filter="data")


def _kitti(unpacked: Path) -> tuple[str, ...]:
    return "data=kitti", f"root={unpacked}/kitti-full", "roi=whole"


def _print_planted(folder: Path, unpacked: Path, seeds: range) -> None:
    def runs(data: tuple[str, ...], *files: Path) -> Runs:
        return {file.name: prepare(configured(*data, f"predictions={file}")) for file in files}

    files = folder / "predictions"
    kitti = runs(
        _kitti(unpacked), *(unpacked / f"kitti-val-{n}" for n in ("frustum2d", "pointpillars"))
    )
    tracking = runs(
        ("data=kitti_tracking", f"root={folder}/kitti-tracking", "roi=whole"),
        files / "kitti-tracking-pointrcnn",
    )
    nuscenes = runs(
        ("data=nuscenes_mini", f"root={folder}/nuscenes-mini-val", "taxonomy=nuscenes10"),
        *(files / f"nuscenes-{name}.json" for name in ("camera-cc3dt", "lidar-trelpy")),
    )
    for title, chosen, with_times in (
        ("KITTI val, both runs", kitti, True),
        *((f"KITTI val, {name}", {name: inputs}, True) for name, inputs in kitti.items()),
        ("KITTI tracking", tracking, True),
        ("KITTI tracking, without neighbouring frames", tracking, False),
        ("nuScenes", nuscenes, True),
        ("nuScenes, without neighbouring frames", nuscenes, False),
    ):
        table = planted_table(chosen, seeds, with_times=with_times)
        print(f"\n{title}; found in %", table.to_string(), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=os.getenv("PERFEVAL_TEST_DATA"))
    parser.add_argument("--rechecked", action="store_true")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--seed", type=int, default=100, help="the weights were set on lower ones")
    arguments = parser.parse_args()
    if arguments.folder is None:
        parser.error("name the folder that holds kitti-full.tar.xz, or set PERFEVAL_TEST_DATA")
    with TemporaryDirectory() as unpacked:
        unpack_kitti(arguments.folder, Path(unpacked))
        if arguments.rechecked:
            for name, count in rechecked_counts(arguments.folder, Path(unpacked)).items():
                print(f"{name}: {count} of the first {FIRST} missing pedestrians are real")
        else:
            seeds = range(arguments.seed, arguments.seed + arguments.trials)
            _print_planted(arguments.folder, Path(unpacked), seeds)


if __name__ == "__main__":
    main()
