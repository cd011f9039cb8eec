"""How often findings are right, and what they cost: python -m benchmarks.findings [FOLDER]

With the folder of real samples, errors are planted in KITTI val's labels, whose drives are the
scenes. The labels are matched to themselves once, and each trial then marks some as errors.
"""

import argparse
import os
import tarfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks import scoring
from benchmarks.measuring import best_seconds, process
from perfeval.api import configured
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.findings import FindingSettings
from perfeval.core.tables import ints
from perfeval.evaluation.conditions import Condition
from perfeval.evaluation.findings.finding import Finding
from perfeval.evaluation.findings.ranking import find
from perfeval.evaluation.match import match_all
from perfeval.evaluation.objects import column_names, labels_as_objects
from perfeval.evaluation.outcomes import Outcomes, outcomes_of
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.inputs import prepare

Rng = np.random.Generator
MISSED_INSIDE, MISSED_ELSEWHERE, LEAST_OVERLAP = 0.6, 0.08, 0.7
PLANTED_OBJECTS = 300, 6000
NUMBERS = ["z", "range_m", "x", "abs(x)", "y2 - y1", "bbox_diag_px", "x1", "length", "height"]
NUMBERS += ["yaw", "truncated", "difficulty"]
TEXTS = ["cls_name", "cls_name", "face_visibility", "cut_status"]


def matched(*words: str) -> list[Outcomes]:
    inputs = prepare(configured(*words))
    protocols = views_of(inputs)[0]
    matches = match_all(inputs, protocols)
    return [outcomes_of(view, matches[view.name], inputs) for view in protocols]


def findings_of(views: list[list[Outcomes]]) -> list[Finding]:
    resamples = Resamples.of_scenes(views[0][0].frames["scene"].nunique())
    return find(views, FindingSettings(), resamples, 0.95).found


class Trials:
    def __init__(self, views: list[Outcomes]) -> None:
        self.views = views
        whole = max(views, key=lambda view: len(view.labels))
        self.objects = labels_as_objects(whole, whole.labels, column_names(whole.inputs))
        self.label_ids = ints(whole.labels, "label_id")
        self.drives = pd.factorize(self.objects["scene"])[0]

    def with_errors(self, missed: Mask, false: Mask, off: Mask) -> list[Outcomes]:
        """A false detection is a label's double. One that is off is so in depth, side and yaw."""

        def marked(rows: pd.DataFrame, chosen: Mask) -> Mask:
            return np.isin(rows["label_id"], self.label_ids[chosen])

        runs = []
        for view in self.views:
            labels, records = view.labels, view.records[~marked(view.records, missed)]
            errors = dict.fromkeys(
                ["x_abs_m", "z_abs_m", "yaw_abs_deg"], 9.0 * marked(records, off)
            )
            doubles = labels[marked(labels, false)]
            changes = {
                "labels": labels.assign(found_at_conf=~marked(labels, missed)),
                "records": records.assign(**errors),
                "unmatched": doubles.assign(false_at_conf=True, pred_index=0, difficulty=np.nan),
            }
            runs.append(replace(view, **changes))
        return runs

    def meeting(self, where: str) -> Mask:
        condition = Condition.parsed("where", where, list(self.objects))
        return condition(self.objects[condition.columns]).to_numpy(bool, na_value=False)

    def weakness(self, rng: Rng, term_count: int) -> str:
        """Its thresholds are any quantile, and so not round."""
        while True:
            terms = []
            for name in rng.choice([*NUMBERS, *TEXTS], term_count, replace=False):
                values = self.objects.eval(name).dropna()
                if name in TEXTS:
                    terms.append(f"{name} = '{rng.choice(values.unique())}'")
                else:
                    cut = values.quantile(rng.uniform(0.02, 0.98))
                    terms.append(f"{name} {rng.choice(['<', '>='])} {cut:.3g}")
            where = " AND ".join(terms)
            if PLANTED_OBJECTS[0] <= self.meeting(where).sum() <= PLANTED_OBJECTS[1]:
                return where

    def planted(self, rng: Rng, term_count: int, spread: float, is_paired: bool) -> bool:
        """Whether the first finding is the weakness. a misses what b misses outside it."""
        where, luck = self.weakness(rng, term_count), rng.random(len(self.objects))
        inside, shift = self.meeting(where), effects(rng, self.drives, spread)
        rates = [np.where(inside, MISSED_INSIDE, MISSED_ELSEWHERE)]
        rates[:0] = [np.full(len(inside), MISSED_ELSEWHERE)] if is_paired else []
        runs, none = [], np.zeros(len(inside), bool)
        for rate in rates:
            luck = np.where(rng.random(len(luck)) < 0.5, luck, rng.random(len(luck)))
            runs.append(self.with_errors(luck < expit(logit(rate) + shift), none, none))
        found = findings_of([list(view) for view in zip(*runs, strict=True)])
        first = self.meeting(found[0].where) if found else none
        overlap = (first & inside).sum() / (first | inside).sum()
        if overlap < LEAST_OVERLAP:
            size = f"{inside.sum()} objects, {len(set(self.drives[inside]))} drives"
            print(f"  {where} ({size}): {found[0].where if found else 'none'}, IoU {overlap:.2f}")
        return bool(overlap >= LEAST_OVERLAP)

    def by_chance(self, rng: Rng, rates: Callable[[Rng], Floats], is_paired: bool) -> bool:
        """Whether there is any finding."""
        runs = [
            self.with_errors(*(rng.random(len(self.objects)) < rates(rng) for _ in range(3)))
            for _ in range(1 + is_paired)
        ]
        return bool(findings_of([list(view) for view in zip(*runs, strict=True)]))

    def likenesses(self) -> dict[str, Callable[[Rng], Floats]]:
        drives, objects = self.drives, self.objects
        classes = objects.groupby(["scene", "cls_name"]).ngroup().to_numpy()
        # KITTI's labels have no tracks, but one object keeps its size from frame to frame.
        tracks = objects.groupby(["scene", "length", "width", "height"]).ngroup().to_numpy()

        def around(*shifts: Floats) -> Floats:
            return expit(logit(0.12) + sum(shifts))

        return {
            "each drive has its rate": lambda rng: around(effects(rng, drives, 1)),
            "a few drives have most errors": lambda rng: rng.beta(0.3, 2, len(drives))[drives],
            "each class of a drive has its rate": lambda rng: around(
                effects(rng, drives, 0.7), effects(rng, classes, 0.7)
            ),
            "each object has its rate": lambda rng: around(
                effects(rng, drives, 0.7), effects(rng, tracks, 2)
            ),
        }


def effects(rng: Rng, groups: Ints, spread: float) -> Floats:
    """On the log odds of an error, the same within a group."""
    return rng.normal(0, spread, groups.max() + 1)[groups]


def measure_quality(samples: Path, scratch: Path, count: int, seed: int, more: list[str]) -> None:
    with tarfile.open(samples / "kitti-full.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    root = next(scratch.rglob("scenes.csv")).parent
    words = "data=kitti", f"root={root}", f"data.tags={root}/scenes.csv", "predictions=ground_truth"
    trials, rng = Trials(matched(*words, *more)), np.random.default_rng(seed)
    for name, spread, is_paired in (
        ("planted", 0.0, False),
        ("planted, and each drive has its rate", 0.5, False),
        ("planted in b", 0.0, True),
    ):
        hits = sum(trials.planted(rng, 1 + n % 3, spread, is_paired) for n in range(count))
        print(f"{name}: first in {hits} of {count}", flush=True)
    chances = [(name, rates, False) for name, rates in trials.likenesses().items()]
    for name, rates, is_paired in [*chances, (f"{chances[0][0]}, in a and b", chances[0][1], True)]:
        alarms = sum(trials.by_chance(rng, rates, is_paired) for _ in range(count))
        print(f"{name}: any finding in {alarms} of {count}", flush=True)


def measure_time(scratch: Path) -> None:
    """The model misses far objects and is off in depth with range, so there are things to find."""
    scoring.write_data(scratch, 1)
    scoring.add_drives(scratch)
    rows, rng = pd.read_parquet(scratch / "a.parquet"), np.random.default_rng(0)
    rows["confidence"] *= np.where(rows["z"] > 50, 0.5, 1) * np.where(rows["x"] < -8, 0.7, 1)
    rows["yaw"] += rng.normal(0, rows["z"].abs() / 500)
    rows.to_parquet(scratch / "a.parquet")
    words = scoring.overrides(scratch, "a")
    command = "-m", "perfeval", "analyze", *words, "visuals.enabled=false", "findings=0"
    without_s = min(process(scratch, *command, f"out={scratch}/out{n}")[0] for n in range(2))
    views = [[view] for view in matched(*words)]
    start_s, found = time.process_time(), findings_of(views)
    cpu_s, search_s = time.process_time() - start_s, best_seconds(lambda: findings_of(views))
    print(
        f"analyze with findings=0: {without_s:.1f} s. The search: {search_s:.2f} s"
        f" ({search_s / without_s:.1%}), {cpu_s:.2f} s of CPU, {len(found)} findings"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="?", default=os.environ.get("PERFEVAL_TEST_DATA"))
    parser.add_argument("--only", choices=["quality", "time"])
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE", help="of the trials")
    given = parser.parse_args()
    if given.only != "time" and not given.samples:
        parser.error("name the folder of real samples, or give --only time")
    with TemporaryDirectory() as folder:
        if given.only != "quality":
            measure_time(Path(folder))
        if given.only != "time":
            measure_quality(Path(given.samples), Path(folder), given.trials, given.seed, given.set)
