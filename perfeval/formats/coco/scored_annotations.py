"""A COCO annotation file with scores, as predictions. It names its own images and classes."""

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.tables import BOX_2D, ints
from perfeval.formats.coco.annotations import LAYOUT, read_annotations
from perfeval.formats.coco.image_ids import refuse_shared_names
from perfeval.formats.coco.labels import IDENTITIES
from perfeval.formats.frame_names import resolve_names
from perfeval.formats.image_places import parts_of
from perfeval.formats.inverted_boxes import without_inverted_boxes
from perfeval.formats.json_columns import columns_of_fields
from perfeval.formats.prediction_source import Found, PredictionSource
from perfeval.formats.scored_labels import with_confidence
from perfeval.io.cells import in_schema_types

SCORES = ["score", "confidence"]


def read(source: PredictionSource) -> Found:
    path, dataset, account = source.path, source.dataset, Account()
    account.take_in("predictions", "files", 1)
    file = read_annotations(path, "predictions", account)
    given = [
        str(fields.get("frame_name") or "/".join(parts_of(name)))
        for name, fields in zip(file.images["file_name"], file.image_fields, strict=True)
    ]
    refuse_shared_names(given, dataset.known_frames.tolist(), path)
    listed = resolve_names(pd.Series(given, dtype="str"), dataset.known_frames, path)

    fields = columns_of_fields(file.box_fields).set_axis(file.boxes.index)
    score, identity = (
        next((name for name in names if name in fields), names[0]) for names in (SCORES, IDENTITIES)
    )
    unread, why = (
        [name for name in fields if name not in (score, identity)],
        "only boxes are scored",
    )
    account.leave_out("predictions", "columns", "not_scored", len(unread), why, unread)
    read, _ = in_schema_types(
        fields.reindex(columns=[score, identity]), {score: "float64", identity: "str"}, path
    )
    rows = file.boxes[["cls_name", *BOX_2D]].assign(
        frame_name=listed.array[ints(file.boxes, "image_row")],
        confidence=read[score],
        track_id=read[identity],
    )
    rows = with_confidence(rows, file.boxes["iscrowd"] == 1, path, account)
    rows = without_inverted_boxes(rows, account, path, LAYOUT)
    unlisted = sorted(set(dataset.frames["frame_name"]) - set(listed))
    return Found(rows, account=account, unlisted_frames=unlisted)
