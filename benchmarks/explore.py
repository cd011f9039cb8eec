"""How long the explorer takes to answer a filter on a million objects, against DuckDB by itself.

python -m benchmarks.explore [--scale 1] [--folder KEPT] [--cpu] [--two]

The run is a real analysis of generated boxes at confidence 0. The page is timed as a browser asks
for it, over HTTP, with its counts, histograms, confusion matrix and first 48 objects. Each
condition is new to the server. DuckDB only counts the rows that fit, in the same Parquet file, on a
connection that is already open.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import duckdb
import requests

from benchmarks.measuring import process
from benchmarks.scoring_data import add_drives, overrides, write_data
from perfeval.explorer.runs import Runs
from perfeval.explorer.server import HOST, listening, server_of

Clock = Callable[[], float]
REPEATS = 7
ALLOWED_TIMES, ALLOWED_S = 2, 0.2
A_MILLION = 1.12  # times the size of nuScenes val
CONDITIONS = [
    "range_m < 200.{n}",
    "cls_name = 'vehicle.car' AND z < 20.{n} AND night",
    "outcome = 'false' AND confidence > 0.3{n} AND abs(x) < 10",
    "frame_name LIKE '%{n}' OR ttc_s < 3",
]


def seconds(clock: Clock, call: Callable[..., object], *arguments: object) -> float:
    start_s = clock()
    call(*arguments)
    return clock() - start_s


def make_run(folder: Path, scale: float) -> None:
    (data := folder / "data").mkdir(exist_ok=True)
    write_data(data, scale * A_MILLION)
    add_drives(data)
    quick = "roi=whole", "match=none", "visuals.enabled=false", "bootstrap.resamples=0"
    words = *overrides(data, "a"), *quick, "conf=0", f"out={folder}/run"
    process(folder, "-m", "perfeval", "analyze", *words)


def main(folder: Path, scratch: Path, scale: float, clock: Clock, run_count: int) -> bool:
    if not (folder / "run").exists():
        make_run(folder, scale)
    database, session, is_met = duckdb.connect(), requests.Session(), True
    session.trust_env = False  # no proxy
    objects = folder / "run/roi0/objects.parquet"

    def count(where: str) -> int:
        query = f"SELECT count(*) FROM read_parquet(?) WHERE {where}"
        return database.execute(query, [str(objects)]).fetchall()[0][0]

    with listening(0) as listener:
        url = f"http://{HOST}:{listener.getsockname()[1]}/"

        def page(where: str, **more: str) -> str:
            response = session.get(url, params={"where": where, **more})
            response.raise_for_status()
            return response.text

        start_s = clock()
        server = server_of(Runs([("run", folder / "run")] * run_count, scratch), listener)
        Thread(target=server.serve_forever, daemon=True).start()
        page("")
        print(f"{count('true'):,} objects. Start to first page: {clock() - start_s:.1f} s")
        print(f"{'objects':>9} {'DuckDB':>7} {'page':>7} {'allowed':>7}  (s, median of {REPEATS})")
        for pattern in CONDITIONS:
            texts = [pattern.format(n=n) for n in range(REPEATS)]
            times_s = [(seconds(clock, count, text), seconds(clock, page, text)) for text in texts]
            alone_s, page_s = map(statistics.median, zip(*times_s, strict=True))
            allowed_s, total = ALLOWED_TIMES * alone_s + ALLOWED_S, count(texts[0])
            if f">{total:,} <span>" not in page(texts[0]):
                raise AssertionError(f"The page does not count {total} where {texts[0]}")
            is_met &= page_s <= allowed_s
            print(f"{total:9,} {alone_s:7.3f} {page_s:7.3f} {allowed_s:7.3f}  {texts[0]}")
        for title, more in (("sort", {"sort": "z"}), ("confidence", {"conf": "0.001"})):
            print(f"A new {title}: {seconds(clock, lambda more=more: page('', **more)):.1f} s")
        server.shutdown()
    return is_met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--folder", type=Path, help="keeps the run, for the next time")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    parser.add_argument("--two", action="store_true", help="opens the run beside itself")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    with TemporaryDirectory() as temporary:
        place = (options.folder or Path(temporary)).absolute()
        place.mkdir(exist_ok=True)
        is_met = main(place, Path(temporary), options.scale, clock, 1 + options.two)
        raise SystemExit(0 if is_met else "Too slow.")
