"""A folder of KITTI results: a file for each frame, or for each sequence."""

from dataclasses import replace
from pathlib import Path

from perfeval.formats.kitti.labels import into_left_colour_camera, read_kitti_rows
from perfeval.formats.prediction_source import Found, PredictionSource, first_fields, result_files

MIN_FIELDS = 8  # more than YOLO's, so that a line with too few is still refused as KITTI's
FRAME_OF_SEQUENCE = r"[^/]+/\d{6}"


def recognises(path: Path) -> bool:
    return len(first_fields(path)) >= MIN_FIELDS


def read(source: PredictionSource) -> Found:
    frames = source.dataset.frames
    # The labels decide the layout: frame 7 of a sequence must not pass for the image 000007.
    tracking = bool(frames["frame_name"].str.fullmatch(FRAME_OF_SEQUENCE).all())
    rows = read_kitti_rows(result_files(source.path), tracking=tracking, scored=True)
    found = Found(rows).of_known_frames(source.dataset)
    return replace(found, rows=into_left_colour_camera(found.rows, frames))
