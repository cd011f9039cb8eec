"""A whole command with nothing cached, and then the nuScenes devkit on the same generated data."""

import argparse
import json
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.measuring import process

MARGIN = 1.25  # the devkit is stopped at this many times the target
# Its program leaves `found`. It ends without freeing its objects, which would take seconds more.
DEVKIT = """
import json, os, pathlib, signal, sys
root, scratch, limit_s = sys.argv[1:]
signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
signal.setitimer(signal.ITIMER_REAL, float(limit_s))
{program}
pathlib.Path(scratch, "devkit.json").write_text(json.dumps(found))
os._exit(0)
"""


def options(description: str, target_ratio: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("scale", nargs="?", type=float, default=1, help="the share of the scenes")
    parser.add_argument("--data", type=Path, help="keeps the data there, or takes what it holds")
    parser.add_argument("--runs", type=int, default=3)
    peer = parser.add_mutually_exclusive_group()
    peer.add_argument(
        "--stop-at",
        type=float,
        default=MARGIN * target_ratio,
        metavar="TIMES",
        help="stops the devkit at that multiple of our slowest run (default: %(default)g)",
    )
    peer.add_argument("--whole", action="store_true", help="lets the devkit finish")
    peer.add_argument("--alone", action="store_true", help="leaves the devkit out")
    return parser


@contextmanager
def folders(kept: Path | None, write: Callable[[Path], None]) -> Iterator[tuple[Path, Path]]:
    """The data's root, and a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        root = (kept or Path(scratch, "data")).absolute()
        if not root.exists() or not any(root.iterdir()):
            write(root)
        print(f"{sum(path.stat().st_size for path in root.rglob('*.json')) / 1e9:.2f} GB of JSON")
        yield root, Path(scratch)


def our_seconds(scratch: Path, words: list[str], runs: int) -> list[float]:
    """A first run leaves compiled kernels and the store, and no more. The output is in `out`."""
    process(scratch, "-m", "perfeval", *words, f"out={scratch}/out")
    times_s = []
    for _ in range(runs):
        for earlier in ("cache/nuscenes", "out"):
            shutil.rmtree(scratch / earlier, ignore_errors=True)
        seconds, gigabytes = process(scratch, "-m", "perfeval", *words, f"out={scratch}/out")
        print(f"perfeval {words[0]}: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)
        times_s.append(seconds)
    return times_s


def race(
    program: str, root: Path, scratch: Path, ours_s: list[float], chosen: argparse.Namespace
) -> Any:
    """What the devkit's program found, or None if it did not get that far."""
    if chosen.alone:
        return None
    limit_s = 0 if chosen.whole else chosen.stop_at * max(ours_s)
    code, result = DEVKIT.format(program=program), scratch / "devkit.json"
    seconds, gigabytes = process(scratch, "-c", code, str(root), str(scratch), str(limit_s))
    ending, bound = ("finished", "") if result.exists() else ("stopped unfinished", "more than ")
    print(
        f"devkit: {ending} after {seconds:.0f} s, {gigabytes:.2f} GB. That is"
        f" {bound}{seconds / max(ours_s):.1f} times our slowest run, and"
        f" {bound}{seconds / statistics.median(ours_s):.1f} times our median."
    )
    return json.loads(result.read_text()) if result.exists() else None
