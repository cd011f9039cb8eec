"""The output folder of `latency`."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from perfeval.core.settings.commands import LatencyConfig
from perfeval.evaluation.spaces import Space
from perfeval.inference.ultralytics.engines import STAGES
from perfeval.pipeline.latency import AGREEING_CONFIDENCE, AGREEING_IOU, Latency
from perfeval.reporting.csv_files import write_csvs
from perfeval.reporting.page import Block, Page, Picture, Table
from perfeval.reporting.plotting import RED, plot
from perfeval.reporting.terms import Terms
from perfeval.store.folder import write_config, write_summary

TERMS = Terms(Space.LATENCY)


def engines_table(latency: Latency) -> pd.DataFrame:
    return pd.DataFrame({"engine": name, **figures} for name, figures in latency.engines.items())


def headline_table(latency: Latency) -> Table:
    columns = [
        "engine",
        "device",
        "mean_ms",
        "p50_ms",
        "p99_ms",
        "fps",
        "map50_2d",
        "map50_lost",
        "agreement",
    ]
    return TERMS.table(engines_table(latency), columns)


def write_latency(latency: Latency, config: LatencyConfig, out: Path, run_id: str) -> None:
    inputs = latency.inputs
    imgsz = latency.imgsz
    table = engines_table(latency)
    hardware = latency.hardware
    content = {
        "checks": [asdict(check) for check in inputs.checks],
        "engines": latency.engines,
        "skipped": latency.skipped,
        "hardware": hardware,
    }
    write_summary(out, "latency", run_id, content)
    write_config(out, inputs.config)
    write_csvs(out, {"latency": table, "timings": latency.timings})
    with plot(out / "latency.png", size=(6.4, 1.8 + 0.4 * len(table))) as axes:
        stages = table[[f"{stage}_mean_ms" for stage in STAGES]] * len(config.roi)
        for stage, (column, times_ms) in zip(STAGES, stages.items(), strict=True):
            axes.barh(
                table["engine"],
                times_ms,
                left=stages.cumsum(axis=1)[column] - times_ms,
                label=stage,
                height=0.6,
            )
        axes.plot(table["all_rois_p99_ms"], table["engine"], "k|", markersize=14, label="p99")
        for rate in config.budgets_hz:
            axes.axvline(1000 / rate, color=RED, linestyle="--", linewidth=1)
            axes.annotate(
                f" {rate:g} Hz", (1000 / rate, 0.01), xycoords=("data", "axes fraction"), color=RED
            )
        axes.set(xlabel="ms", title=f"One frame, {len(config.roi)} ROIs")
        axes.set_ylim(len(table) - 0.2, -0.5)  # first engine on top, and room for the rates below
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    budgets = [column for column in table.columns if column.startswith(("all_rois", "budget"))]
    sections: dict[str, list[Block]] = {
        "One crop": [
            headline_table(latency),
            f"{config.runs} timed runs after {config.warmup} warm-ups, one crop at a time at"
            f" {imgsz} x {imgsz}, without decoding the image."
            f" mAP50 is the mean over the ROIs on {len(inputs.dataset.frames)} frames, and is lost"
            " against PyTorch FP32."
            " Agreement is the share of its detections at conf that come back with IoU"
            f" {AGREEING_IOU} and a confidence within {AGREEING_CONFIDENCE}.",
            *(f"{name} was skipped: {reason}." for name, reason in latency.skipped.items()),
        ],
        "One frame against the budget": [
            TERMS.table(table, ["engine", *budgets]),
            "A budget share is the p99 of all ROIs over the time between frames. Above 1, frames"
            " are late.",
            [Picture(out / "latency.png")],
        ],
        "Stages": [
            TERMS.table(
                table,
                ["engine", *(column for column in table.columns if column.startswith(STAGES))],
            )
        ],
    }
    versions = ", ".join(f"{name} {number}" for name, number in hardware["versions"].items())
    facts = {
        "CPU": f"{hardware['cpu']}, {hardware['cores']} cores",
        "GPU": hardware["gpu"],
        "Versions": versions,
        "Data": inputs.dataset.name,
        "Run": run_id,
    }
    Page(f"Latency of {inputs.predictions.origin.name}", facts, sections, inputs.checks).write(
        out / "report.html"
    )
