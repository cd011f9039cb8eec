"""Who wins in each class, in each range, and in the neighbours of a benchmark's figure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from perfeval.comparison.ranking_figures import Sheet, likeness
from perfeval.comparison.ranking_order import Standing, standings
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.metric import Metric
from perfeval.evaluation.registry import benchmark_headlines

GROUPS = {"class": ("class",), "range": ("range", "distance_bin")}  # and their kinds


@dataclass(frozen=True)
class Contest:
    """The runs that have one figure, best first."""

    key: str
    group: str  # overall, benchmark, class or range
    name: str
    metric: Metric
    standings: list[Standing]

    @property
    def leaders(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.rank == 1]

    @property
    def is_clear(self) -> bool | None:
        """Whether every other run is worse. None if only a missing verdict leaves that open."""
        verdicts = {standing.change.verdict for standing in self.standings[1:]}
        if verdicts - {"worse", None}:
            return False
        return True if verdicts == {"worse"} else None


def contest_of(
    key: str, group: str, sheets: Mapping[str, Sheet], bootstrap: BootstrapSettings
) -> Contest:
    """`sheets` are by the runs' names."""
    having = {name: sheet.figures[key] for name, sheet in sheets.items() if key in sheet.figures}
    figures = {name: placed.figure for name, placed in having.items()}
    scene_count = max(sheet.scene_count for sheet in sheets.values())
    first = next(iter(having.values()))
    order = standings(figures, scene_count, bootstrap)
    return Contest(key, group, first.name, first.figure.metric, order)


def detail_contests(
    sheets: Mapping[str, Sheet], ranked: Metric | None, bootstrap: BootstrapSettings
) -> Iterator[Contest]:
    """By the metric nearest to the ranked one, of those that every run has for some such set."""
    for group, kinds in GROUPS.items():
        placed = {
            key: each
            for sheet in sheets.values()
            for key, each in sheet.figures.items()
            if each.kind in kinds and each.figure.metric.direction
        }
        choices = [
            (unlike, each.kind, each.figure.metric.key)
            for key, each in placed.items()
            if (unlike := likeness(each.figure.metric, ranked)) is not None
            and all(key in sheet.figures for sheet in sheets.values())
        ]
        chosen = min(choices)[1:] if choices else None
        for key, each in placed.items():
            if (each.kind, each.figure.metric.key) == chosen:
                yield contest_of(key, group, sheets, bootstrap)


def benchmark_contests(
    sheets: Mapping[str, Sheet], by: str, bootstrap: BootstrapSettings
) -> Iterator[Contest]:
    """The score's headlines, and the figures whose key differs from `by` in one part."""
    score, *path = by.split("/")
    headlines = benchmark_headlines()
    placed = {key: each for sheet in sheets.values() for key, each in sheet.figures.items()}
    for key, each in placed.items():
        other_score, *other = key.split("/")
        is_neighbour = len(other) == len(path) and sum(map(str.__ne__, other, path)) == 1
        is_listed = other_score == score and key != by and (is_neighbour or key in headlines)
        if is_listed and each.figure.metric.direction:
            yield contest_of(key, each.kind, sheets, bootstrap)
