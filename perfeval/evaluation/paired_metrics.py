"""The metrics whose figure for one run hangs on the runs that it is compared with."""

from perfeval.evaluation.metric import OVER_TIME, Metric


def is_of_found_objects(metric: Metric | None) -> bool:
    """Then a model would look better for missing the hard ones."""
    support = metric.statistic.support if metric and metric.statistic else "labels"
    return isinstance(support, str) and support != "labels"


def is_paired(metric: Metric) -> bool:
    """Two runs are measured on the objects, or on the tracks, that both found."""
    return is_of_found_objects(metric) or metric.section == OVER_TIME
