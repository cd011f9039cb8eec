"""A small job with pictures, beside the least that any job costs: python -m benchmarks.small DATA

DATA holds `kitti-object`, and MonoDLE's results on it in `predictions/kitti-object-monodle`.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measuring import process

ROUNDS = 5
PEER = "import hydra, matplotlib, mlflow, pandas; mlflow.MlflowClient().search_experiments()"


def analyze_s(data: Path, home: Path) -> float:
    """Of an earlier run, only the store and the compiled kernels are left."""
    for folder in ("cache", "out"):
        shutil.rmtree(home / folder, ignore_errors=True)
    words = (
        "data=kitti",
        f"root={data}/kitti-object",
        f"predictions={data}/predictions/kitti-object-monodle",
        f"out={home}/out",
    )
    return process(home, "-m", "perfeval", "analyze", *words)[0]


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        analyze_s(data, home)  # makes the store, and compiles
        rounds = [(process(home, "-c", PEER)[0], analyze_s(data, home)) for _ in range(ROUNDS)]
        pictures = [path for path in (home / "out").rglob("*") if path.suffix in (".jpg", ".png")]
    for peer_s, ours_s in rounds:
        print(f"analyze {ours_s:.2f} s, imports and store {peer_s:.2f} s: {ours_s / peer_s:.2f} x")
    ratio = median(ours_s / peer_s for peer_s, ours_s in rounds)
    print(f"median of {ROUNDS}: {ratio:.2f} times as long, with {len(pictures)} pictures and plots")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
