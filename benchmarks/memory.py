"""The memory, time and disk of `analyze` as the data grows.

python -m benchmarks.memory [--check] [--data FOLDER] [SIZE ...] [key=value ...]
"""

import argparse
import json
import multiprocessing
import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from benchmarks.measuring import process
from benchmarks.scoring_data import DETECTIONS, overrides, write_data

ALL_HELD_MB = "1e6"


def generated(folder: Path, scale: float) -> Path:
    data = folder / f"size-{scale:g}"
    if not data.exists():
        data.mkdir(parents=True)
        # In a process of its own: a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_data, (data, scale, "a"))
    return data


def analyze(data: Path, home: Path, keys: list[str]) -> tuple[dict[str, float], pd.DataFrame]:
    """What it took, and all of its summary."""
    home.mkdir()
    out = home / "out"
    words = "analyze", *overrides(data, "a"), *keys, f"out={out}"
    seconds, gigabytes = process(home, "-m", "perfeval", *words)
    used = {
        "seconds": seconds,
        "memory_gb": gigabytes,
        "output_gb": sum(path.stat().st_size for path in out.rglob("*")) / 1e9,
        "summary_mb": (out / "summary.json").stat().st_size / 1e6,
        "report_mb": (out / "report.html").stat().st_size / 1e6,
    }
    summary = json.loads((out / "summary.json").read_text()) | {"run_id": None}
    shutil.rmtree(home)
    return used, pd.json_normalize(summary)


def main(scales: list[float], keys: list[str], kept: Path | None, check: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        analyze(generated(Path(scratch), 0.1), home, keys)  # compiles the kernels
        for scale in scales:
            data = generated((kept or Path(scratch)).absolute(), scale)
            used, summary = analyze(data, home, keys)
            figures = ", ".join(f"{name} {value:.2f}" for name, value in used.items())
            print(f"{round(DETECTIONS * scale):,} detections: {figures}", flush=True)
            if check:
                with patch.dict(os.environ, PERFEVAL_HELD_MB=ALL_HELD_MB):
                    used, in_memory = analyze(data, home, keys)
                pd.testing.assert_frame_equal(summary, in_memory, rtol=1e-12)
                print(f"The same summary in memory, with {used['memory_gb']:.2f} GB.", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="also with all tables in memory")
    parser.add_argument("--data", type=Path, help="where generated data is kept for next time")
    parser.add_argument("words", nargs="*", help="sizes, where 1 is 900,000 detections, and keys")
    chosen = parser.parse_args()
    sizes = [float(word) for word in chosen.words if "=" not in word]
    main(
        sizes or [10, 100],
        [word for word in chosen.words if "=" in word],
        chosen.data,
        chosen.check,
    )
