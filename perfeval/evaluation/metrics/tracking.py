"""The scores of identities, which evaluation/tracking computes."""

from functools import partial

from perfeval.evaluation.metric import HIGHER, IN_DETAIL, LOWER, NEITHER, Level, Metric, Unit
from perfeval.evaluation.spaces import Space

DETAILS = Level.CLASS | Level.BUCKET
_metric = partial(Metric, spaces=(Space.TRACKS,), shown=DETAILS)
_headline = partial(_metric, shown=IN_DETAIL, followed=DETAILS)

METRICS = [
    _metric(
        "num_objects",
        "Objects",
        Unit.COUNT,
        NEITHER,
        "Labelled boxes of the moving classes.",
        has_interval=False,
    ),
    _headline(
        "hota",
        "HOTA",
        Unit.SCORE,
        HIGHER,
        "The geometric mean of detection and association accuracy, over IoU 0.05 to 0.95.",
    ),
    _headline(
        "idf1", "IDF1", Unit.SCORE, HIGHER, "F1 when each object may be followed by one track only."
    ),
    _headline(
        "mota",
        "MOTA",
        Unit.SCORE,
        HIGHER,
        "1 minus misses, false positives and identity switches per object.",
    ),
    _metric("motp", "MOTP", Unit.SCORE, HIGHER, "The mean IoU of the matches."),
    _headline(
        "num_switches",
        "Switches",
        Unit.COUNT,
        LOWER,
        "Times that an object passed to another track.",
    ),
    _metric(
        "num_fragmentations",
        "Fragmentations",
        Unit.COUNT,
        LOWER,
        "Times that an object was lost and found again.",
    ),
    _metric("num_misses", "Misses", Unit.COUNT, LOWER, "Labelled boxes without a track."),
    _metric(
        "num_false_positives", "False positives", Unit.COUNT, LOWER, "Track boxes without a label."
    ),
    *(
        Metric(key, title, Unit.COUNT, direction, meaning, spaces=(Space.TRACKS,))
        for key, title, direction, meaning in (
            (
                "mostly_tracked",
                "Mostly tracked",
                HIGHER,
                "Objects followed in 80 % of their frames.",
            ),
            (
                "mostly_lost",
                "Mostly lost",
                LOWER,
                "Objects followed in under 20 % of their frames.",
            ),
        )
    ),
]
