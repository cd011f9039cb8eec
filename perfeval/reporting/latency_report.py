"""The output folder of `latency`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from perfeval.core.errors import listing
from perfeval.core.settings.commands import LatencyConfig
from perfeval.evaluation.spaces import Space
from perfeval.inference.ultralytics.engines import ENGINES, REFERENCE
from perfeval.inference.ultralytics.timing import STAGES
from perfeval.pipeline.agreement import AGREEING_CONFIDENCE, AGREEING_IOU
from perfeval.pipeline.latency import Latency
from perfeval.reporting.analysis_report import data_fact
from perfeval.reporting.csv_files import write_csvs
from perfeval.reporting.page import Block, Cell, Page, Picture, Table, Tile
from perfeval.reporting.palette import RED
from perfeval.reporting.plotting import plot
from perfeval.reporting.terms import Terms
from perfeval.store.folder import write_config, write_summary

TERMS = Terms(Space.LATENCY)
MIN_RUNS_FOR_P99 = 100
ENGINE_NAMES = {name: engine.title for name, engine in ENGINES.items()}
STAGE_NAMES = dict(zip(STAGES, ("Preparing", "Network", "Decoding"), strict=True))
TIMES = {
    "mean_ms": Cell("Mean (ms)"),
    "p50_ms": Cell("Median (ms)"),
    "p99_ms": Cell("p99 (ms)", "99 of 100 take no longer."),
}
SPEEDUP = Cell("Speed-up", "PyTorch FP32's mean time over this engine's.")
ACCURACY = {
    "map50_2d": Cell("mAP50", "Average precision at IoU 0.5, as the mean over classes and ROIs."),
    "map50_lost": Cell("mAP50 lost", "Against PyTorch FP32."),
    "z_abs_mae_m": Cell("Depth error (m)", "Of the objects that this engine finds."),
    "depth_lost_m": Cell("Depth lost (m)", "Its depth error less PyTorch FP32's."),
    "yaw_mae_deg": Cell("Yaw error (°)", "Of the objects that this engine finds."),
    "yaw_lost_deg": Cell("Yaw lost (°)", "Its yaw error less PyTorch FP32's."),
    "agreement": Cell(
        "Agreement",
        f"The share of PyTorch FP32's detections that come back with IoU {AGREEING_IOU} and a"
        f" confidence within {AGREEING_CONFIDENCE}.",
    ),
}
LOSSES = ("map50_lost", "depth_lost_m", "yaw_lost_deg", "agreement")


def engines_table(latency: Latency) -> pd.DataFrame:
    return pd.DataFrame({"engine": name, **figures} for name, figures in latency.engines.items())


def headline_table(latency: Latency) -> Table:
    """What each engine gains, and what it loses for that."""
    times = {key: TIMES[key] for key in ("mean_ms", "p99_ms")}
    return _table(latency, {**times, "speedup": SPEEDUP, **{key: ACCURACY[key] for key in LOSSES}})


def _table(latency: Latency, columns: dict[str, Cell], title: str = "") -> Table:
    """Without the columns that no engine has, such as a 2D model's depth."""
    engines = latency.engines
    keys = [key for key in columns if any(pd.notna(row[key]) for row in engines.values())]
    rows = [
        [Cell(ENGINE_NAMES[name]), *(TERMS.figure(key, figures[key]) for key in keys)]
        for name, figures in engines.items()
    ]
    return Table([Cell("Engine"), *(columns[key] for key in keys)], rows, title)


def _times(prefix: str) -> dict[str, Cell]:
    return {f"{prefix}_{key}": title for key, title in TIMES.items()}


def write_latency(latency: Latency, config: LatencyConfig, out: Path, run_id: str) -> None:
    inputs, hardware = latency.inputs, latency.hardware
    content = {
        "checks": [asdict(check) for check in inputs.checks],
        "engines": latency.engines,
        "skipped": latency.skipped,
        "hardware": hardware,
    }
    write_summary(out, "latency", run_id, content)
    write_config(out, inputs.config)
    write_csvs(out, {"latency": engines_table(latency), "timings": latency.timings})
    times = {"device": Cell("Device"), **TIMES, "fps": Cell("Crops a second")}
    sections: dict[str, list[Block]] = {
        "One frame against the budget": [
            _budget_table(latency, config),
            [_plot(latency, config, out / "latency.png")],
        ],
        "One crop, and its accuracy": [
            f"A crop is one ROI of a frame, scaled to {latency.imgsz} x {latency.imgsz} pixels."
            f" {config.runs} were timed one at a time, after {config.warmup} warm-ups and without"
            f" reading the image. Accuracy is on {len(inputs.dataset.frames):,} frames.",
            headline_table(latency),
            _table(latency, times, "Time"),
            _table(latency, {k: v for k, v in ACCURACY.items() if k not in LOSSES}, "Accuracy"),
        ],
        "Stages of one crop": [
            "Preparing scales the crop and moves it to the device. Decoding turns the network's"
            " output into boxes.",
            *(_table(latency, _times(stage), name) for stage, name in STAGE_NAMES.items()),
        ],
        "Skipped engines": [
            f"{ENGINE_NAMES[name]} was skipped: {why}." for name, why in latency.skipped.items()
        ],
    }
    facts = {
        "CPU": f"{hardware['cpu']}, {hardware['cores']} cores",
        "GPU": hardware["gpu"],
        "Versions": ", ".join(f"{name} {number}" for name, number in hardware["versions"].items()),
        "Data": data_fact(inputs),
        "Run": run_id,
    }
    Page(
        f"Latency of {inputs.predictions.origin.name}",
        facts,
        sections,
        inputs.checks,
        answer=answer(latency, config),
        tiles=list(_tiles(latency)),
        tiles_note=f"The mean time of one frame, through {_rois(config)}. Under it are the median"
        " and the time that 99 of 100 frames keep.",
        gists={
            "One crop, and its accuracy": "What each engine gains and loses against PyTorch FP32.",
            "Stages of one crop": "Where the time goes.",
            "Skipped engines": "Why each was not timed.",
        },
        warnings=list(_warnings(latency, config)),
    ).write(out / "report.html")


def _rois(config: LatencyConfig) -> str:
    return "its one ROI" if len(config.roi) == 1 else f"all {len(config.roi)} ROIs"


def _share(figures: dict[str, float], rate_hz: float) -> float:
    return figures[f"budget_share_{rate_hz:g}hz"]


def answer(latency: Latency, config: LatencyConfig) -> str:
    name, figures = min(latency.engines.items(), key=lambda item: item[1]["all_rois_mean_ms"])
    role = " is the fastest, and" if len(latency.engines) > 1 else ""
    told = [f"{ENGINE_NAMES[name]}{role} takes {figures['all_rois_mean_ms']:,.1f} ms for a frame."]
    for verb, is_kept in (("keeps up with", True), ("is too slow for", False)):
        if rates := [hz for hz in config.budgets_hz if (_share(figures, hz) <= 1) == is_kept]:
            told.append(f"It {verb} {' and '.join(f'{hz:g}' for hz in rates)} Hz.")
    if name != REFERENCE and pd.notna(lost := figures["map50_lost"]):
        change = TERMS.number("map50_lost", -lost, signed=True)
        told.append(f"Its mAP50 differs from PyTorch FP32's by {change}.")
    if name != REFERENCE and (in_3d := changes_in_3d(figures)):
        told.append(in_3d)
    return " ".join(told)


def changes_in_3d(figures: Mapping[str, Any]) -> str:
    """A sentence, or nothing for a 2D model."""
    changes = [
        f"the {what} error by {TERMS.number(key, figures[key], signed=True)}{unit}"
        for what, key, unit in (("depth", "depth_lost_m", " m"), ("yaw", "yaw_lost_deg", "°"))
        if pd.notna(figures.get(key))
    ]
    return f"It changes {' and '.join(changes)}." if changes else ""


def _tiles(latency: Latency) -> Iterator[Tile]:
    for name, figures in latency.engines.items():
        mean, median, tail = (figures[f"all_rois_{key}"] for key in TIMES)
        yield Tile(
            ENGINE_NAMES[name],
            f"{mean:,.1f} ms",
            f"median {median:,.1f}, p99 {tail:,.1f}",
            f"{figures['all_rois_fps']:,.1f} frames a second on {figures['device']}.",
        )


def _warnings(latency: Latency, config: LatencyConfig) -> Iterator[str]:
    if config.runs < MIN_RUNS_FOR_P99:
        yield (
            f"With runs={config.runs}, a p99 is little more than the slowest run, and so is each"
            f" verdict on a budget. Time {MIN_RUNS_FOR_P99} or more."
        )
    if latency.skipped:
        yield f"Not timed: {listing(map(ENGINE_NAMES.get, latency.skipped))}. See Skipped engines."


def _budget_table(latency: Latency, config: LatencyConfig) -> Table:
    times = _table(latency, _times("all_rois"))
    meaning = "In time if the p99 is within the {:,.0f} ms between two frames."
    budgets = [Cell(f"At {hz:g} Hz", meaning.format(1000 / hz)) for hz in config.budgets_hz]

    def verdict(share: float) -> Cell:
        text, mark = ("in time", "better") if share <= 1 else ("late", "worse")
        return Cell(text, f"takes {share:.0%}", mark=mark, order=share)

    rows = [
        [row[0], *(verdict(_share(figures, hz)) for hz in config.budgets_hz), *row[1:]]
        for row, figures in zip(times.rows, latency.engines.values(), strict=True)
    ]
    return replace(times, header=[times.header[0], *budgets, *times.header[1:]], rows=rows)


def _plot(latency: Latency, config: LatencyConfig, path: Path) -> Picture:
    table, names = engines_table(latency), [ENGINE_NAMES[name] for name in latency.engines]
    stages = table[[f"{stage}_mean_ms" for stage in STAGES]] * len(config.roi)
    with plot(path, size=(6.4, 2 + 0.4 * len(table))) as axes:
        for label, (column, times_ms) in zip(STAGE_NAMES.values(), stages.items(), strict=True):
            start_ms = stages.cumsum(axis=1)[column] - times_ms
            axes.barh(names, times_ms, left=start_ms, label=label, height=0.6)
        axes.plot(table["all_rois_p99_ms"], names, "k|", markersize=14, label="p99")
        for rate, dashes in zip(config.budgets_hz, cycle(["--", ":", "-."])):
            axes.axvline(1000 / rate, color=RED, linestyle=dashes, label=f"{rate:g} Hz")
        axes.set(xlabel="ms", title=f"One frame, through {_rois(config)}")
        axes.set_ylim(len(table) - 0.5, -0.5)  # first engine on top
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return Picture(path, "A bar is the mean. A red line is the time between two frames.")
