"""The JSON lists of some samples' boxes, as a table.

DuckDB decodes them faster than msgspec, and beside other threads, but is more lenient and
names no bad entry. So it gets only boxes that are all alike, as a program writes them.
"""

from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perfeval.core.geometry import Floats, Ints
from perfeval.core.tables import columns_of
from perfeval.core.world_boxes import VELOCITY, WORLD_BOXES, geometry_columns
from perfeval.formats.nuscenes.tables import TEXT, VECTOR_WIDTHS, Quaternion, Vector
from perfeval.io.textfiles import decode_json

Samples = dict[str, msgspec.Raw]  # by token
Fields = dict[str, pa.Array]  # those of _Box, with a value for each box

WIDTHS = VECTOR_WIDTHS | {"velocity": len(VELOCITY)}
NUMBERS = ["num_pts", "detection_score", "tracking_score"]
TEXTS = ["detection_name", "attribute_name", "tracking_name", "tracking_id"]
SQL_TYPES = {name: f"DOUBLE[{width}]" for name, width in WIDTHS.items()}
SQL_TYPES |= dict.fromkeys(NUMBERS, "DOUBLE")
ARROW_TYPES = {name: pa.list_(pa.float64(), width) for name, width in WIDTHS.items()}
ARROW_TYPES |= dict.fromkeys(NUMBERS, pa.float64()) | dict.fromkeys(TEXTS, TEXT)


class _Box(msgspec.Struct, gc=False):
    translation: Vector
    size: Vector
    rotation: Quaternion
    velocity: tuple[float | None, ...] = ()
    num_pts: float | None = None
    detection_name: str | None = None
    detection_score: float | None = None
    attribute_name: str | None = None
    tracking_name: str | None = None
    tracking_score: float | None = None
    tracking_id: str | int | None = None


def decode_boxes(samples: Samples, path: Path) -> tuple[pd.DataFrame, dict[str, int]]:
    """WORLD_BOXES, and how many of them each sample has."""
    texts = list(samples.values())
    fields, counts = _of_like_boxes(texts) or _of_any_boxes(texts, path)
    tokens = pa.array(list(samples), TEXT).take(np.repeat(np.arange(len(counts)), counts))
    return _table(tokens, fields), dict(zip(samples, counts.tolist(), strict=True))


def _of_any_boxes(texts: list[msgspec.Raw], path: Path) -> tuple[Fields, Ints]:
    samples = [decode_json(text, list[_Box], path) for text in texts]
    boxes = [box for sample in samples for box in sample]
    for box in boxes:
        box.velocity = (*box.velocity, None, None)[:2]
        box.tracking_id = None if box.tracking_id is None else str(box.tracking_id)
    fields = {
        name: pa.array([getattr(box, name) for box in boxes], kind)
        for name, kind in ARROW_TYPES.items()
    }
    return fields, np.array([len(sample) for sample in samples], np.int64)


def _of_like_boxes(texts: list[msgspec.Raw]) -> tuple[Fields, Ints] | None:
    """None unless the first box is good, and all have its keys and its kinds of values."""
    joined, ends = b"".join(texts), np.cumsum([0, *map(len, texts)], dtype=np.int64)
    lists = pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer(joined))
    try:
        first = _first_box(texts)
        layout = [{name: SQL_TYPES.get(name, "VARCHAR") for name in first}]
        decoded = _transformed(lists, msgspec.json.encode(layout).decode())
    except (msgspec.DecodeError, UnicodeDecodeError, duckdb.Error):
        return None
    boxes = decoded.flatten()
    # DuckDB refuses a missing key, but passes over a further one, makes a text of any value, and
    # a number of true.
    text_count = sum(isinstance(value, str) or name in TEXTS for name, value in first.items())
    list_count = sum(isinstance(value, list) for value in first.values())
    expected = {
        ":": len(first) * len(boxes),
        '"': 2 * (len(first) + text_count) * len(boxes),
        "[": list_count * len(boxes) + len(texts),
    }
    characters = np.frombuffer(joined, np.uint8)
    if b"true" in joined or b"false" in joined:
        return None
    if any(np.count_nonzero(characters == ord(mark)) != count for mark, count in expected.items()):
        return None
    fields = {
        name: boxes.field(name).cast(kind) if name in first else pa.nulls(len(boxes), kind)
        for name, kind in ARROW_TYPES.items()
    }
    vectors = [fields[name] for name in WIDTHS if name in first]
    coordinates = [fields[name].values for name in VECTOR_WIDTHS]
    if any(values.null_count for values in (decoded, *vectors, *coordinates)):
        return None
    return fields, decoded.value_lengths().to_numpy().astype(np.int64)


def _first_box(texts: list[msgspec.Raw]) -> dict[str, Any]:
    boxes = (box for text in texts for box in msgspec.json.decode(text, type=list[msgspec.Raw]))
    first = msgspec.json.decode(next(boxes, b"{}"), type=dict[str, Any])
    msgspec.convert(first, _Box)
    return first


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Each cursor works in the thread that calls it."""
    return duckdb.connect(config={"threads": 1, "enable_external_access": False})


def _transformed(lists: pa.Array, layout: str) -> pa.ListArray:
    with _database().cursor() as database:
        arguments = duckdb.ColumnExpression("boxes"), duckdb.ConstantExpression(layout)
        boxes = duckdb.FunctionExpression("json_transform_strict", *arguments)
        decoded = database.from_arrow(pa.table({"boxes": lists})).select(boxes).to_arrow_table()[0]
    return decoded.chunk(0) if decoded.num_chunks == 1 else decoded.combine_chunks()


def _table(tokens: pa.Array, fields: Fields) -> pd.DataFrame:
    def vectors(name: str) -> Floats:
        values: Floats = fields[name].values.to_numpy(zero_copy_only=False)
        return values.reshape(-1, WIDTHS[name])

    def unless_empty(name: str) -> pa.Array:
        return pc.if_else(pc.equal(fields[name], ""), None, fields[name])

    texts = {
        "sample_token": tokens,
        "cls_name": pc.coalesce(unless_empty("detection_name"), fields["tracking_name"]),
        "attribute": unless_empty("attribute_name"),
        "track_id": fields["tracking_id"],
    }
    numbers = {
        "confidence": pc.coalesce(fields["detection_score"], fields["tracking_score"]),
        "num_points": fields["num_pts"],
        "difficulty": pa.nulls(len(tokens), pa.float64()),
    }
    columns = {
        **{name: pd.array(values, "str") for name, values in texts.items()},
        **geometry_columns(*map(vectors, VECTOR_WIDTHS)),
        **columns_of(VELOCITY, vectors("velocity")),
        **{name: values.to_numpy(zero_copy_only=False) for name, values in numbers.items()},
    }
    return pd.DataFrame({name: columns[name] for name in WORLD_BOXES}, copy=False)
