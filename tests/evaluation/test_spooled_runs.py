"""A run whose tables lie in scratch files gives what the same run gives in memory."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from benchmarks.scoring_data import add_drives, overrides, write_data
from perfeval import analyze
from perfeval.cli import main
from perfeval.core import spooled_columns
from perfeval.core.errors import InputError
from perfeval.core.piles import SortedStack
from perfeval.core.predictions import Origin, Predictions
from perfeval.core.tables import DETECTIONS, conform
from perfeval.evaluation import scenes
from perfeval.formats.table import predictions as tables
from perfeval.io import parquet_batches
from tests.support import car, write_tables


def spool(monkeypatch):
    """Gives the list of columns that are mapped from then on."""
    maps, mapped = [], spooled_columns.mapped
    monkeypatch.setenv("PERFEVAL_HELD_MB", "0.15")
    monkeypatch.setattr(parquet_batches, "ROWS_PER_BATCH", 700)
    monkeypatch.setattr(spooled_columns, "mapped", lambda file: maps.append(1) or mapped(file))
    return maps


def untidy_drives(folder):
    """With tied scores, copies, unknown frames and classes, and a column of the user's."""
    folder.mkdir()
    write_data(folder, 0.04)
    add_drives(folder)
    rng, boxes = np.random.default_rng(0), pd.read_parquet(folder / "a.parquet")
    boxes = boxes.sample(4000, weights=boxes["confidence"] + 0.01, replace=True, random_state=0)
    boxes["confidence"] = boxes["confidence"].round(2)
    boxes["frame_name"] = boxes["frame_name"].mask(rng.random(4000) < 0.01, "elsewhere") + ".jpg"
    boxes["cls_name"] = boxes["cls_name"].mask(rng.random(4000) < 0.01, "zeppelin")
    boxes.to_parquet(folder / "a.parquet", index=False)
    labels = pd.read_parquet(folder / "labels.parquet")
    labels.assign(wheels=rng.integers(2, 5, len(labels))).to_parquet(folder / "labels.parquet")


def content(path):
    if path.suffix == ".json":
        summary = json.loads(path.read_text())
        return pd.json_normalize({**summary, "run_id": None})
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    return table.sort_values(list(table), ignore_index=True) if path.stem == "pairs" else table


def test_all_files_are_the_same(monkeypatch, tmp_path):
    untidy_drives(tmp_path / "data")
    words = [*overrides(tmp_path / "data", "a"), "slice_by=[wheels]", "slices.near=z < 20"]
    words += ["visuals.enabled=false", "bootstrap.resamples=20"]
    assert main(["analyze", *words, "out=held"]) == 0
    maps = spool(monkeypatch)
    assert main(["analyze", *words, "out=spooled"]) == 0
    assert len(maps) > 300

    held = json.loads(Path("held/summary.json").read_text())
    reasons = {entry["reason"] for entry in held["account"]["left_out"]}
    assert reasons == {"exact_copy", "unknown_frame", "unmapped_class"}
    files = [path for kind in ("csv", "parquet") for path in Path("held").rglob(f"*.{kind}")]
    assert len(files) > 60
    for path in [*files, Path("held/summary.json"), Path("held/3d/breakdowns.json")]:
        other = Path("spooled", *path.parts[1:])
        pd.testing.assert_frame_equal(content(other), content(path), rtol=1e-12, obj=str(path))


def test_piles_sort_parts_that_come_in_any_order(monkeypatch):
    spool(monkeypatch)
    keys = np.random.default_rng(0).integers(50, size=30_000)
    table = pd.DataFrame({"key": keys, "row": np.arange(len(keys))})
    stack = SortedStack(
        np.array([-5, 10, 10, 30, 99]),
        lambda part: part["key"].to_numpy(),
        lambda pile: np.argsort(pile["key"].to_numpy(), kind="stable"),
    )
    for start in range(0, len(table), 1700):
        stack.add(table[start : start + 1700])
    expected = table.sort_values("key", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(stack.table(), expected)


def test_a_scene_that_is_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(scenes, "MAX_BOXES_PER_SCENE", 3)
    boxes = [car(frame="f0"), car(frame="f1"), car(frame="f2")]
    frames = {"frame_name": ["f0", "f1", "f2"], "scene": ["short", "long", "long"]}
    with pytest.raises(InputError, match="The scene long has 4 boxes, and the limit is 3"):
        analyze(*write_tables(boxes, boxes, frames))


def test_more_boxes_than_can_be_numbered_are_refused(monkeypatch):
    monkeypatch.setattr(scenes, "MAX_BOXES", 3)
    boxes = [car(frame="f0"), car(frame="f1")]
    with pytest.raises(InputError, match="The run has 4 boxes, and the limit is 3"):
        analyze(*write_tables(boxes, boxes))


def test_a_long_list_of_frames_is_packed_and_read_back(monkeypatch):
    monkeypatch.setattr(tables, "MAX_PLAIN_BYTES", 100)
    rows = conform(pd.DataFrame([car(confidence=0.9)]), DETECTIONS)
    path, frames = Path("predictions.parquet"), [f"f{number}" for number in range(50)]
    windows = np.tile([0, 0, 1600, 900], (50, 1))
    tables.write_predictions(path, Predictions(rows, Origin("m", ["car"])), frames, {"w": windows})
    metadata = pq.read_schema(path).metadata
    assert json.loads(metadata[b"perfeval"])["format_version"] == 2
    assert b"f49" not in metadata[b"perfeval"]
    origin = tables.stored_origin(path)
    assert (origin.name, origin.frames, origin.windows) == ("m", frames, {"w": windows.tolist()})

    del metadata[tables.PACKED_KEY]
    pq.write_table(pq.read_table(path).replace_schema_metadata(metadata), path)
    with pytest.raises(InputError, match="has lost its list of frames"):
        tables.stored_origin(path)
