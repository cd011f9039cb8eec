"""KITTI's tracking scores, as TrackEval gives them for 2D boxes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.errors import listing
from perfeval.core.kitti_lines import DONT_CARE
from perfeval.core.messages import Message
from perfeval.core.rois import whole_image_roi
from perfeval.core.sequences import Sequences
from perfeval.core.settings.models import TrackerSettings
from perfeval.core.tables import floats, ints
from perfeval.evaluation.benchmark import (
    Benchmark,
    Entry,
    Figure,
    KeyPath,
    Layout,
    Matched,
    Score,
    Tables,
)
from perfeval.evaluation.benchmarks.kitti_rows import (
    SITTING_IN_TRACKS,
    kitti_labels,
    kitti_results,
    saw_only_a_window,
)
from perfeval.evaluation.benchmarks.kitti_tracking_counts import COUNTS, sequence_counts
from perfeval.evaluation.hota import HOTA_ASSOCIATION, HOTA_HITS, hota
from perfeval.evaluation.identities import Sightings, sightings_of
from perfeval.evaluation.metric import HIGHER, LOWER, Metric, Unit, benchmark_metric
from perfeval.evaluation.resampling import Draws, Resamples, ratio
from perfeval.evaluation.scenes import scene_ids
from perfeval.evaluation.support import SceneSupport

KEY = "kitti_tracking"
NEIGHBOURS = {"Car": "Van", "Pedestrian": SITTING_IN_TRACKS}  # of each class that is scored
MAX_OCCLUDED, MAX_TRUNCATED = 2, 0
SEQUENCE_FRAMES = (
    *(154, 447, 233, 144, 314, 297, 270, 800, 390, 803, 294),
    *(373, 78, 340, 106, 376, 209, 145, 339, 1059, 837),
)
SPLITS = {
    "training": range(len(SEQUENCE_FRAMES)),
    "TrackEval's val": (2, 6, 7, 8, 10, 13, 14, 16, 18),
    "AB3DMOT's val": (1, 6, 8, 10, 12, 13, 14, 15, 16, 18, 19),
}
METHOD = (
    "Cars and pedestrians are scored apart, by their 2D boxes. Vans, sitting people, and labels"
    " that are truncated or of unknown occlusion do not count, nor does a track's box on one. An"
    " unmatched box is excused if it is at most 25 pixels high, or mostly inside a DontCare region."
)
METRICS = [
    *(
        benchmark_metric(title.lower(), title, Unit.SCORE, HIGHER, meaning)
        for title, meaning in {
            "HOTA": "The geometric mean of DetA and AssA, over IoU 0.05 to 0.95.",
            "DetA": "Matches as a share of matches, misses and false boxes, over IoU 0.05 to 0.95.",
            "AssA": "How much a match's object and track coincide, over IoU 0.05 to 0.95.",
            "MOTA": "1 minus misses, false positives and identity switches per object.",
            "IDF1": "F1 when each object may be followed by one track only.",
        }.items()
    ),
    benchmark_metric(
        "idsw", "IDSW", Unit.COUNT, LOWER, "Times that an object passed to another track."
    ),
]
FIGURES: dict[KeyPath, Metric] = {
    (name.lower(), metric.key): replace(metric, title=f"{name} {metric.title}")
    for name in NEIGHBOURS
    for metric in METRICS
}


class KittiTracking(Benchmark):
    name = KEY
    scores_tracks = True
    metrics = METRICS
    headlines = {
        "/".join((KEY, *path)): metric
        for path, metric in FIGURES.items()
        if path[1] in ("hota", "mota")
    }

    def is_for(self, dataset: Dataset) -> bool:
        return dataset.family == KEY

    def lacks(self, entry: Entry) -> str | None:
        sides = {"labels": kitti_labels(entry), "predictions": kitti_results(entry)}
        scored = {side: _tracked(rows, *NEIGHBOURS) for side, rows in sides.items()}
        if scored["labels"].empty:
            return "labels of Car or Pedestrian with track ids"
        for side, rows in scored.items():
            if len(twice := rows[rows.duplicated(["sample_index", "cls_name", "track_id"])]):
                frame, cls_name = twice[["frame_name", "cls_name"]].iloc[0]
                return (
                    f"each track id once in a frame, and the {side} have two of {cls_name} with"
                    f" one id in {frame}. Remove one"
                )
        return None

    def match(self, entry: Entry) -> Matched:
        frames, labels, results = entry.dataset.frames, kitti_labels(entry), kitti_results(entry)
        labels["cls_name"] = labels["cls_name"].replace("Person_sitting", SITTING_IN_TRACKS)
        # TrackEval reads both as whole numbers, so a share of 0.9 is not truncated.
        levels = np.trunc(floats(labels, ["occluded", "truncated"]))
        is_plain = (levels <= [MAX_OCCLUDED, MAX_TRUNCATED]).all(axis=1)
        labels = labels.assign(counted=is_plain & labels["cls_name"].isin(NEIGHBOURS))

        sequences = Sequences(frames)
        regions = list(sightings_of(labels[labels["cls_name"] == DONT_CARE], sequences))
        by_class = [_counts(name, labels, regions, results, sequences) for name in NEIGHBOURS]
        scenes = scene_ids(frames)[[indexes[0] for indexes in sequences.frames]]
        rows = [
            {"scene_id": scene, **counts}
            for scene, *of_classes in zip(scenes, *by_class, strict=True)
            for counts in of_classes
        ]
        table = pd.DataFrame(rows).astype(dict.fromkeys(COUNTS, "float64"))
        caveats = [*_data_caveats(entry.dataset, table), *_track_caveats(entry, results, table)]
        return Matched({"counts": table}, {KEY: caveats})

    def reduce(self, tables: Tables, resamples: Resamples) -> list[Score]:
        figures: dict[KeyPath, Figure] = {}
        for name in NEIGHBOURS:
            rows = tables["counts"][tables["counts"]["cls_name"] == name]
            scenes = ints(rows, "scene_id")
            sums = {count: resamples.total(scenes, floats(rows, count)) for count in COUNTS}
            support = SceneSupport.of_sizes(np.bincount(scenes, floats(rows, "objects")))
            for key, draws in _figures(sums).items():
                known = np.where(sums["objects"] > 0, draws, np.nan)
                figures[name.lower(), key] = Figure(FIGURES[name.lower(), key], known, support)
        by_metric = [
            ([metric.title], [(name.lower(), metric.key) for name in NEIGHBOURS])
            for metric in METRICS
        ]
        layout = Layout("", ["Figure"], list(NEIGHBOURS), by_metric)
        return [Score(KEY, "KITTI tracking", figures, [layout], METHOD)]


def _tracked(lines: pd.DataFrame, *cls_names: str) -> pd.DataFrame:
    return lines[lines["cls_name"].isin(cls_names) & (lines["track_id"] >= 0)]


def _counts(
    cls_name: str,
    labels: pd.DataFrame,
    regions: list[Sightings],
    results: pd.DataFrame,
    sequences: Sequences,
) -> Iterator[dict[str, object]]:
    """Those of each sequence."""
    labels, results = _tracked(labels, cls_name, NEIGHBOURS[cls_name]), _tracked(results, cls_name)
    is_counted = labels["counted"].to_numpy()
    sightings = (sightings_of(lines, sequences) for lines in (labels, results))
    for covering, truth, tracks in zip(regions, *sightings, strict=True):
        counts = sequence_counts(truth, is_counted[truth.row], covering, tracks)
        yield {"cls_name": cls_name, **counts}


def _figures(sums: dict[str, Draws]) -> dict[str, Draws]:
    boxes = sums["objects"] + sums["tracked"]
    hits, association = (
        np.array([sums[count] for count in counts]) for counts in (HOTA_HITS, HOTA_ASSOCIATION)
    )
    errors = boxes - 2 * sums["matches"] + sums["switches"]
    return {
        "hota": hota(sums, boxes),
        "deta": ratio(hits, boxes - hits).mean(axis=0),
        "assa": (association / np.maximum(hits, 1)).mean(axis=0),  # 0 at an IoU without a match
        "mota": 1 - ratio(errors, sums["objects"]),
        "idf1": ratio(2 * sums["id_matches"], boxes),
        "idsw": sums["switches"],
    }


def _data_caveats(dataset: Dataset, counts: pd.DataFrame) -> Iterator[Message]:
    lengths = dataset.frames["scene"].value_counts().to_dict()
    splits = {
        name: {f"{number:04d}": SEQUENCE_FRAMES[number] for number in numbers}
        for name, numbers in SPLITS.items()
    }
    if dataset.family != KEY or any(
        length > splits["training"].get(str(name), 0) for name, length in lengths.items()
    ):
        yield Message("caveat.other_data", {"benchmark": "KITTI"})
    elif lengths not in splits.values():
        part = {"frames": len(dataset.frames), "total": sum(SEQUENCE_FRAMES), "split": "training"}
        yield Message("caveat.part_of_split", part)
    if unlabelled := [name for name in NEIGHBOURS if name not in _labelled(counts)]:
        yield Message("caveat.no_labels", {"classes": listing(unlabelled)})


def _track_caveats(entry: Entry, results: pd.DataFrame, counts: pd.DataFrame) -> Iterator[Message]:
    if untracked := [name for name in _labelled(counts) if _tracked(results, name).empty]:
        yield Message("caveat.no_predictions", {"classes": listing(untracked)})
    config = entry.config
    # Our own trackers work in the first ROI.
    is_ours = isinstance(config, TrackerSettings) and config.tracker != "given"
    is_whole = whole_image_roi(entry.dataset.frames, config) == next(iter(config.roi))
    if saw_only_a_window(entry) or (is_ours and not is_whole):
        yield Message("caveat.window")
    # In KITTI's own files, -1 is how a tracker withdraws a box.
    nameless = results["cls_name"].isin(NEIGHBOURS) & (results["track_id"] < 0)
    if entry.predictions.as_written is None and nameless.any():
        yield Message("caveat.untracked")


def _labelled(counts: pd.DataFrame) -> list[str]:
    return sorted(set(counts["cls_name"][counts["objects"] > 0]))


BENCHMARK = KittiTracking()
