"""Pictures, drawn when the page asks for them. An image is known by its frame's number alone."""

from io import BytesIO

from PIL import Image

from perfeval.core.tables import BOX_2D, boxes_3d, floats
from perfeval.explorer.runs import Side
from perfeval.reporting.object_pictures import FrameObjects

SMALL_PX, LARGE_PX, FRAME_WIDTH_PX = (320, 240), (640, 480), 1280
KINDS = ("small", "small-above", "close", "above", "frame")
JPEG_QUALITY = 88


def picture(kind: str, drawn: Side, listed: Side, row: int) -> bytes | None:
    """A row of `listed`, among what the run `drawn` has there. None if it cannot be shown so."""
    frame = _frame(drawn, int(listed.table.frames[row]))
    same = row if drawn is listed else listed.partner(row)
    size = SMALL_PX if kind.startswith("small") else LARGE_PX
    has_3d = same is not None and boxes_3d(frame.objects.loc[[same]]).known[0]
    if kind == "frame":
        return _jpeg(frame.whole_frame(same, FRAME_WIDTH_PX))
    if same is None:
        box = floats(listed.table.rows.iloc[[row]], BOX_2D)
        return None if kind == "above" else _jpeg(frame.around(box, size))
    if has_3d and (kind.endswith("above") or (kind == "small" and frame.image is None)):
        return _jpeg(frame.from_above(same, size))
    return None if kind == "above" else _jpeg(frame.close_up(same, size))


def has_image(side: Side, frame: int) -> bool:
    return _frame(side, frame).image is not None


def _frame(side: Side, frame: int) -> FrameObjects:
    rows = side.table.rows_of_frame(frame)
    return FrameObjects.of(
        frame,
        side.run.stored.frames,
        side.table.rows.iloc[rows.start : rows.stop],
        side.records_of_frame(frame),
        not side.files.is_roi,
    )


def _jpeg(image: Image.Image) -> bytes:
    content = BytesIO()
    image.save(content, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return content.getvalue()
