"""How often findings are right, and what they cost: python -m benchmarks.findings [FOLDER]

With the folder of real samples, errors are planted in KITTI val's labels, whose drives are the
scenes. The labels are matched to themselves once, and each trial then marks some as errors.
"""

import argparse
import operator
import os
import tarfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import binomtest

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
RELATIONS = {"=": operator.eq, "<": operator.lt, ">=": operator.ge}


def matched(*words: str) -> list[Outcomes]:
    inputs = prepare(configured(*words))
    protocols = views_of(inputs)[0]
    matches = match_all(inputs, protocols)
    return [outcomes_of(view, matches[view.name], inputs) for view in protocols]


def findings_of(views: list[list[Outcomes]]) -> list[Finding]:
    resamples = Resamples.of_scenes(views[0][0].frames["scene"].nunique())
    return find(views, FindingSettings(), resamples, 0.95).found


def with_drives_columns(view: Outcomes) -> Outcomes:
    """Made-up columns that are alike within a drive. Chance passes for a finding most in those."""
    frames, rng = view.frames, np.random.default_rng(0)
    drives = pd.factorize(frames["scene"])[0]
    frames = frames.assign(
        night=pd.array(effects(rng, drives, 1) > 0.5, "boolean"),
        road=pd.array(rng.choice(["city", "rural", "motorway"], drives.max() + 1)[drives], "str"),
        ego_speed=10 + effects(rng, drives, 3) + rng.normal(0, 1, len(frames)),
    )
    dataset = replace(view.inputs.dataset, frames=frames)
    return replace(view, inputs=replace(view.inputs, dataset=dataset))


class Trials:
    def __init__(self, views: list[Outcomes]) -> None:
        self.views = views = list(map(with_drives_columns, views))
        whole = max(views, key=lambda view: len(view.labels))
        self.objects = labels_as_objects(whole, whole.labels, column_names(whole.inputs))
        self.label_ids = ints(whole.labels, "label_id")
        self.drives = pd.factorize(self.objects["scene"])[0]
        self.values = {name: self.objects.eval(name) for name in (*NUMBERS, *TEXTS)}

    def with_errors(self, view: Outcomes, missed: Mask, false: Mask, off: Mask) -> Outcomes:
        """A false detection is a label's double. One that is off is so in depth, side and yaw."""

        def marked(rows: pd.DataFrame, chosen: Mask) -> Mask:
            return np.isin(rows["label_id"], self.label_ids[chosen])

        labels, records = view.labels, view.records[~marked(view.records, missed)]
        errors = dict.fromkeys(["x_abs_m", "z_abs_m", "yaw_abs_deg"], 9.0 * marked(records, off))
        doubles = labels[marked(labels, false)]
        return replace(
            view,
            labels=labels.assign(found_at_conf=~marked(labels, missed)),
            records=records.assign(**errors),
            unmatched=doubles.assign(false_at_conf=True, pred_index=0, difficulty=np.nan),
        )

    def meeting(self, where: str) -> Mask:
        condition = Condition.parsed("where", where, list(self.objects))
        return condition(self.objects[condition.columns]).to_numpy(bool, na_value=False)

    def weakness(self, rng: Rng, term_count: int) -> tuple[str, Mask]:
        """Its thresholds are any quantile, and so not round."""
        while True:
            terms, inside = [], np.ones(len(self.objects), bool)
            for name in rng.choice([*NUMBERS, *TEXTS], term_count, replace=False):
                values = self.values[name]
                if name in TEXTS:
                    relation, value = "=", rng.choice(values.dropna().unique())
                else:
                    relation = rng.choice(["<", ">="])
                    value = float(f"{values.quantile(rng.uniform(0.02, 0.98)):.3g}")
                terms.append(f"{name} {relation} {value}")
                inside &= RELATIONS[relation](values, value).to_numpy()
            if PLANTED_OBJECTS[0] <= inside.sum() <= PLANTED_OBJECTS[1]:
                return " AND ".join(terms), inside

    def planted(
        self, rng: Rng, term_count: int, spread: float, is_paired: bool
    ) -> tuple[float, int]:
        """The first finding's IoU with the weakness, and the weakness's objects."""
        where, inside = self.weakness(rng, term_count)
        luck, shift = rng.random(len(inside)), effects(rng, self.drives, spread)
        rates = [np.where(inside, MISSED_INSIDE, MISSED_ELSEWHERE)]
        rates[:0] = [np.full(len(inside), MISSED_ELSEWHERE)] if is_paired else []
        misses, none = [], np.zeros(len(inside), bool)
        for rate in rates:  # a and b share half of their luck
            luck = np.where(rng.random(len(luck)) < 0.5, luck, rng.random(len(luck)))
            misses.append(luck < expit(logit(rate) + shift))
        found = findings_of(
            [[self.with_errors(view, each, none, none) for each in misses] for view in self.views]
        )
        first = self.meeting(found[0].where) if found else none
        overlap = (first & inside).sum() / (first | inside).sum()
        if overlap < LEAST_OVERLAP:
            size = f"{inside.sum()} objects, {len(set(self.drives[inside]))} drives"
            print(f"  {where} ({size}): {found[0].where if found else 'none'}, IoU {overlap:.2f}")
        return float(overlap), int(inside.sum())

    def by_chance(self, rng: Rng, rates: Callable[[Rng], Floats], is_paired: bool) -> bool:
        """Whether there is any finding. A second view of the same errors would raise the bar."""
        view, count = self.views[0], len(self.objects)
        runs = [
            self.with_errors(view, *(rng.random(count) < rates(rng) for _ in range(3)))
            for _ in range(1 + is_paired)
        ]
        found = findings_of([runs])
        if found:
            print(f"    {found[0].metric}: {found[0].where}")
        return bool(found)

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


def kitti_trials(samples: Path, scratch: Path) -> Trials:
    with tarfile.open(samples / "kitti-full.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    root = next(scratch.rglob("scenes.csv")).parent
    words = "data=kitti", f"root={root}", f"data.tags={root}/scenes.csv", "roi=whole"
    return Trials(matched(*words, "predictions=ground_truth"))


def measure_planted(trials: Trials, count: int, seed: int) -> None:
    kinds = ("planted", 0.0, False), ("planted, each drive has its rate", 0.5, False)
    for number, (name, spread, is_paired) in enumerate([*kinds, ("planted in b", 0.0, True)]):
        overlaps, sizes = np.transpose(
            [
                trials.planted(
                    np.random.default_rng([seed, number, n]), 1 + n % 3, spread, is_paired
                )
                for n in range(count)
            ]
        )
        hits = overlaps >= LEAST_OVERLAP
        print(
            f"{name}: first in {hits.sum()} of {count}, median IoU {np.median(overlaps):.2f}."
            f" By terms: {[int(hits[terms::3].sum()) for terms in range(3)]}."
            f" Under 1,000 objects: {hits[sizes < 1000].sum()} of {np.sum(sizes < 1000)}",
            flush=True,
        )


def measure_chance(trials: Trials, count: int, seed: int, is_paired: bool = False) -> None:
    total, likenesses = 0, trials.likenesses()
    for number, (name, rates) in enumerate(likenesses.items()):
        rngs = (np.random.default_rng([seed, is_paired, number, n]) for n in range(count))
        alarms = sum(trials.by_chance(rng, rates, is_paired) for rng in rngs)
        total += alarms
        print(f"  {name}: {alarms} of {count}", flush=True)
    runs = count * len(likenesses)
    most = binomtest(total, runs, alternative="less").proportion_ci().high
    print(
        f"by chance, {'compare' if is_paired else 'analyze'}: any finding in {total} of {runs},"
        f" so under {most:.1%} at 95 % confidence",
        flush=True,
    )


def measure_time(scratch: Path) -> None:
    """The model misses far objects and is off in depth with range, so there are things to find."""
    data = scratch / "data"
    data.mkdir()
    scoring.write_data(data, 1)
    scoring.add_drives(data)
    rows, rng = pd.read_parquet(data / "a.parquet"), np.random.default_rng(0)
    rows["confidence"] *= np.where(rows["z"] > 50, 0.5, 1) * np.where(rows["x"] < -8, 0.7, 1)
    rows["yaw"] += rng.normal(0, rows["z"].abs() / 500)
    rows.to_parquet(data / "a.parquet")
    words = scoring.overrides(data, "a")
    command = "-m", "perfeval", "analyze", *words, "visuals.enabled=false", "findings=0"
    without_s = min(process(scratch, *command, f"out={scratch}/out{n}")[0] for n in range(2))
    views = [[view] for view in matched(*words)]
    start_s, found = time.process_time(), findings_of(views)
    cpu_s, search_s = time.process_time() - start_s, best_seconds(lambda: findings_of(views))
    print(
        f"analyze with findings=0: {without_s:.1f} s. The search: {search_s:.2f} s"
        f" ({search_s / without_s:.1%}), {cpu_s:.2f} s of CPU, {len(found)} findings"
    )


ON_KITTI: dict[str, Callable[[Trials, int, int], None]] = {
    "planted": measure_planted,
    "chance": measure_chance,
    "chance_in_compare": partial(measure_chance, is_paired=True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="?", default=os.environ.get("PERFEVAL_TEST_DATA"))
    parser.add_argument("--only", choices=[*ON_KITTI, "time"])
    parser.add_argument("--trials", type=int, default=60, help="of each kind")
    parser.add_argument("--seed", type=int, default=2026)
    given = parser.parse_args()
    if given.only != "time" and not given.samples:
        parser.error("name the folder of real samples, or give --only time")
    with TemporaryDirectory() as folder:
        if given.only in (None, "time"):
            measure_time(Path(folder))
        if given.only != "time":
            kitti = kitti_trials(Path(given.samples), Path(folder))
            for part, measure in ON_KITTI.items():
                if given.only in (None, part):
                    measure(kitti, given.trials, given.seed)
