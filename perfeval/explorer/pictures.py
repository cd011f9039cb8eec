"""Pictures, drawn when the page asks for them. An image is known by its frame's number alone."""

from io import BytesIO

import pandas as pd

from perfeval.core.tables import boxes_3d
from perfeval.explorer.runs import Side
from perfeval.reporting.object_pictures import FrameObjects

KINDS = ("small", "small-above", "close", "above", "frame")
SMALL_PX = (264, 198)
# Of one run, and of two. Lines are a few pixels wide, and fade in a picture that is shown smaller.
LARGE_PX, FRAME_WIDTH_PX = ((560, 420), (400, 300)), (1200, 720)
JPEG_QUALITY = 90
ELSEWHERE = -1  # the index of a row that only marks a place


def picture(kind: str, drawn: Side, listed: Side, row: int) -> bytes | None:
    """A row of `listed`, among what the run `drawn` has there. None if it has no 3D box to show."""
    number = int(listed.table.frames[row])
    objects = drawn.table.of_frame(number)
    if (same := row if drawn is listed else listed.partner(row)) is None:
        place = listed.table.rows.iloc[[row]].assign(outcome="ignored", confused_with=None)
        objects, same = pd.concat([objects, place.set_axis([ELSEWHERE])]), ELSEWHERE
    records, frames = drawn.records_of_frame(number), drawn.run.stored.frames
    frame = FrameObjects.of(number, frames, objects, records, not drawn.files.is_roi)
    is_pair, has_3d = listed.partners is not None, boxes_3d(objects).known[objects.index == same][0]
    size = SMALL_PX if kind.startswith("small") else LARGE_PX[is_pair]
    if kind == "frame":
        image = frame.whole_frame(same, FRAME_WIDTH_PX[is_pair])
    elif has_3d and (kind.endswith("above") or (kind == "small" and frame.image is None)):
        image = frame.from_above(same, size)
    elif kind == "above":
        return None
    else:
        image = frame.close_up(same, size)
    content = BytesIO()
    image.save(content, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return content.getvalue()
