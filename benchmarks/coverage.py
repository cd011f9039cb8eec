"""How often intervals and verdicts are right on real drives: python -m benchmarks.coverage FOLDER

KITTI val's drives are the population, so PointPillars' figures on all of them are the true values.
A trial draws drives with replacement, and scores them as a data set of that many scenes.
"""

import argparse
import os
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from perfeval.api import configured
from perfeval.comparison.deltas import Change, change_of
from perfeval.core.geometry import Ints
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.core.tables import floats, ints
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.intervals import figure_interval
from perfeval.evaluation.match import match_all
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.precision import average_precision
from perfeval.evaluation.registry import metric_of, views_of
from perfeval.evaluation.resampling import Draws, Resamples, mean_of_classes
from perfeval.evaluation.scenes import scene_ids
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.support import SceneSupport, weaker
from perfeval.pipeline.inputs import prepare

CLASSES = "Car", "Pedestrian", "Cyclist"
METRICS = {
    **{f"{name} AP50": metric_of("map50", Space.IMAGE) for name in CLASSES},
    "mAP50": metric_of("map50_2d", Space.IMAGE),
    "Recall": metric_of("recall_2d_at_conf", Space.IMAGE),
    "Yaw error": metric_of("yaw_mae_deg", Space.IMAGE),
}
COPIES, MAX_LOST_SHARE, MAX_YAW_NOISE_DEG = 16, 0.2, 3.0
CARS_LOST_SHARE = 0.1

Rows = dict[str, np.ndarray]  # by column
Figures = dict[str, tuple[Draws, SceneSupport]]


@dataclass(frozen=True)
class Drive:
    """What one model did in one drive. Matching never looks beyond a drive, so it is done once."""

    labels: Rows
    detections: Rows
    records: Rows


def matched_drives(inputs: Inputs, detections: pd.DataFrame) -> list[Drive]:
    mapped = replace(inputs.detections, rows=detections.reset_index(drop=True))
    inputs = replace(inputs, detections=mapped)
    roi = next(view for view in views_of(inputs)[0] if view.is_roi)
    outcomes = outcomes_of(roi, match_all(inputs, [roi])[roi.name], inputs)
    tables = (
        (outcomes.labels, ["cls_id", "found_at_conf"]),
        (
            outcomes.detections.assign(
                verdict=outcomes.ranking.verdicts(slice(None)),
                scene_id=outcomes.scenes[ints(outcomes.detections, "sample_index")],
            ),
            ["cls_id", "confidence", "verdict"],
        ),
        (outcomes.records[outcomes.records["is_3d"]], ["label_id", "pred_index", "yaw_abs_deg"]),
    )

    def of_drive(drive: int, rows: pd.DataFrame, columns: list[str]) -> Rows:
        return {name: rows[name].to_numpy()[ints(rows, "scene_id") == drive] for name in columns}

    drives = range(inputs.dataset.frames["scene"].nunique())
    return [Drive(*(of_drive(drive, *table) for table in tables)) for drive in drives]


def _joined(parts: list[Rows]) -> Rows:
    """A drive that is drawn twice is two scenes."""
    rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    sizes = [len(next(iter(part.values()))) for part in parts]
    return rows | {"scene": np.repeat(np.arange(len(parts)), sizes)}


def figures_of(drives: Sequence[Drive], cls_ids: Ints, resamples: Resamples) -> Figures:
    labels = _joined([drive.labels for drive in drives])
    detections = _joined([drive.detections for drive in drives])
    records = _joined([drive.records for drive in drives])
    ranked = np.argsort(-detections["confidence"], kind="stable")
    figures = {}
    for name, cls_id in zip(CLASSES, cls_ids, strict=True):
        rows = ranked[detections["cls_id"][ranked] == cls_id]
        scenes = labels["scene"][labels["cls_id"] == cls_id]
        ranking = detections["verdict"][rows], detections["scene"][rows]
        draws = average_precision(*ranking, scenes, resamples)
        figures[f"{name} AP50"] = draws, SceneSupport.of_rows(scenes)
    averaged = np.isin(labels["cls_id"], cls_ids)
    figures["mAP50"] = (
        mean_of_classes(np.array([draws for draws, _ in figures.values()])),
        SceneSupport.of_class_mean(labels["scene"][averaged], labels["cls_id"][averaged]),
    )
    figures["Recall"] = _mean(labels, "found_at_conf", resamples)
    figures["Yaw error"] = _mean(records, "yaw_abs_deg", resamples)
    return figures


def _mean(rows: Rows, column: str, resamples: Resamples) -> tuple[Draws, SceneSupport]:
    draws = resamples.mean(rows["scene"], rows[column].astype(float))
    return draws, SceneSupport.of_rows(rows["scene"])


def on_common_objects(drives: Sequence[Drive], others: Sequence[Drive]) -> list[Drive]:
    """As `compare` takes 3D errors: not where a lost box handed its object to another."""

    def matches(drive: Drive) -> Ints:
        return drive.records["label_id"].astype(np.int64) << 32 | drive.records["pred_index"]

    def beside(drive: Drive, other: Drive) -> Drive:
        common = np.isin(matches(drive), matches(other))
        return replace(drive, records={name: rows[common] for name, rows in drive.records.items()})

    return list(map(beside, drives, others))


@dataclass(frozen=True)
class Population:
    cls_ids: Ints
    model: list[Drive]
    degraded: list[list[Drive]]  # copies of the model, each degraded by its own amount per drive
    with_fewer_cars: list[Drive]

    @classmethod
    def of(cls, inputs: Inputs, rng: np.random.Generator) -> "Population":
        rows = inputs.detections.rows
        drives = scene_ids(inputs.dataset.frames)
        drive, drive_count = drives[ints(rows, "sample_index")], drives.max() + 1

        def degraded() -> pd.DataFrame:
            lost_share = rng.uniform(0, MAX_LOST_SHARE, drive_count)[drive]
            noise = np.radians(rng.uniform(0, MAX_YAW_NOISE_DEG, drive_count))[drive]
            turned = rows.assign(yaw=floats(rows, "yaw") + rng.normal(0, noise))
            return turned[rng.random(len(rows)) >= lost_share]

        cls_ids = np.array([inputs.taxonomy.names.index(name) for name in CLASSES])
        lost = (ints(rows, "cls_id") == cls_ids[0]) & (rng.random(len(rows)) < CARS_LOST_SHARE)
        copies = [matched_drives(inputs, degraded()) for _ in range(COPIES)]
        return cls(
            cls_ids, matched_drives(inputs, rows), copies, matched_drives(inputs, rows[~lost])
        )

    def true_values(self, drives: list[Drive]) -> dict[str, float]:
        figures = figures_of(drives, self.cls_ids, Resamples.of_scenes(len(drives)))
        return {name: float(draws[0]) for name, (draws, _) in figures.items()}


def changes_between(
    a: Sequence[Drive],
    b: Sequence[Drive],
    cls_ids: Ints,
    resamples: Resamples,
    bootstrap: BootstrapSettings,
) -> dict[str, Change]:
    before = figures_of(on_common_objects(a, b), cls_ids, resamples)
    after = figures_of(on_common_objects(b, a), cls_ids, resamples)
    changes = {}
    for name, metric in METRICS.items():
        (draws_a, support_a), (draws_b, support_b) = before[name], after[name]
        support = weaker(support_a, support_b)
        changes[name] = change_of(draws_a, draws_b, metric, support, len(a), bootstrap)
    return changes


def _trials(
    population: Population,
    drive_count: int,
    trial_count: int,
    bootstrap: BootstrapSettings,
    rng: np.random.Generator,
) -> Iterator[dict[str, str | float]]:
    truth = population.true_values(population.model)
    pair = population.model, population.with_fewer_cars
    truth_before = population.true_values(on_common_objects(*pair))
    truth_after = population.true_values(on_common_objects(*reversed(pair)))
    for _ in range(trial_count):
        drawn = rng.integers(len(population.model), size=drive_count)
        resamples = Resamples.of_scenes(drive_count, bootstrap.resamples, int(rng.integers(2**32)))
        model = [population.model[drive] for drive in drawn]
        fewer_cars = [population.with_fewer_cars[drive] for drive in drawn]
        # In each drive, a and b are two different copies, so neither is the better model.
        copies = np.array([rng.choice(COPIES, 2, replace=False) for _ in drawn]).T
        a, b = (
            [population.degraded[copy][drive] for copy, drive in zip(side, drawn, strict=True)]
            for side in copies
        )
        figures = figures_of(model, population.cls_ids, resamples)
        chances = changes_between(a, b, population.cls_ids, resamples, bootstrap)
        losses = changes_between(model, fewer_cars, population.cls_ids, resamples, bootstrap)
        for name, (draws, support) in figures.items():
            low, high = figure_interval(draws, METRICS[name], support, bootstrap.level)
            chance, loss = chances[name], losses[name]
            true_loss = truth_after[name] - truth_before[name]
            yield {
                "figure": name,
                "has an interval": low is not None,
                "holds the true value": _holds(low, high, truth[name]),
                "width": np.nan if low is None or high is None else high - low,
                "equal models: better or worse": chance.verdict in ("better", "worse"),
                "fewer cars: worse": loss.verdict == "worse",
                "fewer cars: holds the true change": _holds(loss.low, loss.high, true_loss),
            }


def _holds(low: float | None, high: float | None, value: float) -> float:
    """NaN where none is shown, so that silence is not counted as coverage."""
    return np.nan if low is None or high is None else float(low <= value <= high)


def coverage(
    population: Population,
    drive_count: int,
    trial_count: int,
    bootstrap: BootstrapSettings,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """By figure: the share of trials in which each thing holds, and the median width."""
    trials = pd.DataFrame(_trials(population, drive_count, trial_count, bootstrap, rng))
    by_figure = trials.groupby("figure", sort=False)
    return by_figure.mean().assign(width=by_figure["width"].median())


def kitti_inputs(folder: Path) -> Inputs:
    with TemporaryDirectory() as unpacked:
        for name in ("kitti-full.tar.xz", "predictions/kitti-val.tar.xz"):
            with tarfile.open(folder / name) as archive:
                archive.extractall(unpacked, filter="data")
        config = configured(
            "data=kitti",
            f"root={unpacked}/kitti-full",
            f"data.tags={unpacked}/kitti-full/scenes.csv",
            f"predictions={unpacked}/kitti-val-pointpillars",
            "roi=whole",
        )
        return prepare(config)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=os.getenv("PERFEVAL_TEST_DATA"))
    parser.add_argument("--drives", type=int, nargs="+", default=[10, 20, 45])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.folder is None:
        parser.error("name the folder that holds kitti-full.tar.xz, or set PERFEVAL_TEST_DATA")
    rng, inputs = np.random.default_rng(arguments.seed), kitti_inputs(arguments.folder)
    population = Population.of(inputs, rng)
    print("True values", pd.Series(population.true_values(population.model)).to_string(), sep="\n")
    for count in arguments.drives:
        table = coverage(population, count, arguments.trials, inputs.config.bootstrap, rng)
        print(f"\n{count} drives", table.T.round(4).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
