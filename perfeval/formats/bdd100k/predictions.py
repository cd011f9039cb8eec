"""Scalabel JSON with scores: one file, or a folder with a file for each video."""

from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.tables import BOX_2D, ints
from perfeval.formats.bdd100k.labels import path_in_video
from perfeval.formats.bdd100k.scalabel import is_flat, is_scalabel, read_scalabel
from perfeval.formats.frame_names import resolve_names
from perfeval.formats.inverted_boxes import without_inverted_boxes
from perfeval.formats.label_files import json_files
from perfeval.formats.prediction_source import Found, PredictionSource
from perfeval.formats.registry import SCALABEL_BOXES
from perfeval.formats.scored_labels import with_confidence


def recognises(path: Path) -> bool:
    return any(map(is_scalabel, json_files(path)[:1]))


def read(source: PredictionSource) -> Found:
    path, dataset, account = source.path, source.dataset, Account()
    account.take_in("predictions", "files", len(paths := json_files(path)))
    file = read_scalabel(paths, "predictions", account)
    given = pd.Series(map(path_in_video, file.frames["name"], file.frames["video"]), dtype="str")
    listed = resolve_names(given, dataset.known_frames, path)

    boxes, frame_rows = file.boxes, ints(file.boxes, "frame_row")
    rows = boxes[["cls_name", "confidence", *BOX_2D]].assign(frame_name=listed.array[frame_rows])
    # A detector numbers its boxes too, but names no video and never repeats a number.
    if file.frames["video"].notna().any() or boxes["id"].dropna().duplicated().any():
        rows["track_id"] = boxes["id"].array
    # Places start anew in each frame, so a message needs the frame's name as well.
    rows.index = pd.Index(
        rows.index.astype("str") + " of " + rows["frame_name"].array, name="label"
    )
    rows = with_confidence(rows, boxes["is_crowd"], path, account)
    rows = without_inverted_boxes(rows, account, path, SCALABEL_BOXES)
    if any(map(is_flat, paths)):  # which cannot list a frame without boxes
        return Found(rows, account=account)
    unlisted = sorted(set(dataset.frames["frame_name"]) - set(listed))
    return Found(rows, account=account, unlisted_frames=unlisted)
