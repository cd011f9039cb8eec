"""A folder of Ultralytics' text results, a file for each frame."""

from dataclasses import replace
from pathlib import Path

from perfeval.formats.prediction_source import Found, PredictionSource, first_fields, result_files
from perfeval.formats.yolo.labels import into_pixels, read_yolo_rows


def recognises(path: Path) -> bool:
    return bool(first_fields(path))


def read(source: PredictionSource) -> Found:
    frames = source.dataset.frames
    # `convert` writes the frame 0001/000007 as 0001__000007.
    names = {name.replace("/", "__"): name for name in frames["frame_name"]}
    files = {names.get(path.stem, path.stem): path for path in result_files(source.path)}
    rows = read_yolo_rows(files, source.class_names().by_id, scored=True)
    found = Found(rows).of_known_frames(source.dataset)
    return replace(found, rows=into_pixels(found.rows, frames))
