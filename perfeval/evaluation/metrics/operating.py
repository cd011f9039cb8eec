"""Figures that hang on the order of the scores, and not on their scale."""

from perfeval.evaluation.metric import HIGHER, Level, Metric, Unit

METRICS = [
    Metric(
        "recall_at_equal_fp",
        "Recall at equal false positives",
        Unit.SCORE,
        HIGHER,
        "The highest recall with no more false positives than a has at its own threshold.",
        levels=Level.OVERALL | Level.CLASS,
        followed=Level.CLASS,
        of_pairs=True,
    )
]
