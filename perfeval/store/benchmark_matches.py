"""The benchmarks' match tables, as Parquet files in a folder each."""

from pathlib import Path

from perfeval.evaluation.benchmark import Tables
from perfeval.io.parquet import write_parquet
from perfeval.io.textfiles import read_parquet

FOLDER = "benchmark-matches"  # no ROI can have this name


def write_benchmark_matches(out: Path, tables_by_benchmark: dict[str, Tables]) -> None:
    for benchmark, tables in tables_by_benchmark.items():
        (out / FOLDER / benchmark).mkdir(parents=True)
        for name, table in tables.items():
            write_parquet(out / FOLDER / benchmark / f"{name}.parquet", table)


def read_benchmark_matches(out: Path) -> dict[str, Tables]:
    return {
        folder.name: {path.stem: read_parquet(path) for path in sorted(folder.glob("*.parquet"))}
        for folder in sorted((out / FOLDER).glob("*/"))
    }
