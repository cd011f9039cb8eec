"""`compare` of two runs and `rank` of five, beside hotcoco's AP of one.

python -m benchmarks.comparing [--drives] [--without-draws] [SCALE ...]
"""

import argparse
import multiprocessing
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import process
from benchmarks.scoring import time_ap
from benchmarks.scoring_data import DETECTIONS, add_drives, overrides, write_data
from perfeval.store.draws import FOLDER as DRAWS_FOLDER

NAMES, REPEATS = "abcde", 5


def write_more_models(folder: Path) -> None:
    """Like a, but each is less sure of which of its boxes are right."""
    rng, rows = np.random.default_rng(1), pd.read_parquet(folder / "a.parquet")
    for doubt, name in enumerate(NAMES[2:], 1):
        confidence = rows["confidence"] ** rng.lognormal(0, doubt / 10, len(rows))
        rows.assign(confidence=confidence).to_parquet(folder / f"{name}.parquet")


def time_commands(folder: Path, hotcoco_s: float) -> pd.DataFrame:
    """The commands take turns. The first turn compiles the kernels, and does not count."""
    runs = [str(folder / name) for name in NAMES]
    commands = {
        "compare of two": ["compare", f"a={runs[0]}", f"b={runs[1]}"],
        "rank of five": ["rank", f"runs=[{','.join(runs)}]"],
    }
    rows = []
    for _ in range(1 + REPEATS):
        for title, words in commands.items():
            rows.append((title, *process(folder, "-m", "perfeval", *words, f"out={folder}/out")))
            shutil.rmtree(folder / "out")
    table = pd.DataFrame(rows[len(commands) :], columns=["command", "seconds", "gigabytes"])
    medians = table.groupby("command").median()
    return medians.assign(times_hotcoco=medians["seconds"] / hotcoco_s).round(2)


def main(scale: float, drives: bool, without_draws: bool) -> None:
    print(f"{round(DETECTIONS * scale):,} detections in each run", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder, data = Path(scratch), Path(scratch, "data")
        data.mkdir()
        # In a process of its own: a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_data, (data, scale))
            pool.apply(write_more_models, (data,))
            if drives:
                pool.apply(add_drives, (data,))
            _, hotcoco_s = pool.apply(time_ap, (data,))
        print(f"hotcoco's AP: {hotcoco_s:.2f} s", flush=True)
        for name in NAMES:
            words = *overrides(data, name), "visuals.enabled=false", f"out={folder / name}"
            process(folder, "-m", "perfeval", "analyze", *words)
        print(time_commands(folder, hotcoco_s), flush=True)
        if without_draws:
            for stored in list(folder.glob(f"*/*/{DRAWS_FOLDER}")):
                shutil.rmtree(stored)
            print("Without the stored draws", time_commands(folder, hotcoco_s), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drives", action="store_true", help="with times, poses and track ids")
    parser.add_argument("--without-draws", action="store_true", help="also from the matches alone")
    parser.add_argument("scales", nargs="*", type=float, default=[1])
    arguments = parser.parse_args()
    for size in arguments.scales:
        main(size, arguments.drives, arguments.without_draws)
