"""How often `rank` calls one of several equal models worse: python -m benchmarks.ranking FOLDER

The drives and the models are those of benchmarks/coverage.py.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.coverage import COPIES, METRICS, Drive, Population, figures_of, kitti_inputs
from perfeval.comparison.ranking_order import standings
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.benchmark import Figure
from perfeval.evaluation.resampling import Resamples

RUN_COUNTS = 2, 5, 10
FIGURES = "Car AP50", "mAP50", "Recall"


def _trial(
    population: Population, drive_count: int, bootstrap: BootstrapSettings, rng: np.random.Generator
) -> Iterator[dict[str, object]]:
    drawn = rng.integers(len(population.model), size=drive_count)
    resamples = Resamples.of_scenes(drive_count, bootstrap.resamples, int(rng.integers(2**32)))

    def scored(drives: list[Drive]) -> dict[str, Figure]:
        figures = figures_of(drives, population.cls_ids, resamples)
        return {name: Figure(METRICS[name], *figures[name]) for name in FIGURES}

    def verdicts(figures: dict[str, Figure]) -> dict[str, str | None]:
        order = standings(figures, drive_count, bootstrap)
        return {standing.name: standing.change.verdict for standing in order}

    # In each drive the models are different copies, so none is the better model.
    copies = np.array([rng.choice(COPIES, max(RUN_COUNTS), replace=False) for _ in drawn]).T
    equals = [
        scored([population.degraded[copy][drive] for copy, drive in zip(side, drawn, strict=True)])
        for side in copies
    ]
    intact = scored([population.model[drive] for drive in drawn])
    for name in FIGURES:
        for count in RUN_COUNTS:
            figures = {str(number): equals[number][name] for number in range(count)}
            leader, *others = among_equals = verdicts(figures)
            pairs = [verdicts({run: figures[run] for run in (leader, other)}) for other in others]
            with_intact = list(verdicts(figures | {"0": intact[name]}).items())
            yield {
                "figure": name,
                "runs": count,
                "has verdicts": None not in among_equals.values(),
                "any worse": "worse" in among_equals.values(),
                "any worse, pair by pair": any("worse" in pair.values() for pair in pairs),
                "intact clearly best": with_intact[0][0] == "0"
                and all(verdict == "worse" for _, verdict in with_intact[1:]),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=os.getenv("PERFEVAL_TEST_DATA"))
    parser.add_argument("--drives", type=int, nargs="+", default=[45])
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.folder is None:
        parser.error("name the folder that holds kitti-full.tar.xz, or set PERFEVAL_TEST_DATA")
    rng, inputs = np.random.default_rng(arguments.seed), kitti_inputs(arguments.folder)
    population, bootstrap = Population.of(inputs, rng), inputs.config.bootstrap
    for count in arguments.drives:
        trials = (_trial(population, count, bootstrap, rng) for _ in range(arguments.trials))
        rows = pd.DataFrame(row for trial in trials for row in trial)
        shares = rows.groupby(["figure", "runs"], sort=False).mean()
        print(f"\n{count} drives", shares.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
