"""A ranking's tables: for people, and for files."""

from typing import Any

import pandas as pd

from perfeval.comparison.ranking import Ranking
from perfeval.comparison.ranking_details import Contest
from perfeval.comparison.ranking_order import LEADER, Standing
from perfeval.evaluation.metric import HIGHER
from perfeval.reporting.change_tables import verdict_cell
from perfeval.reporting.page import Cell, Table
from perfeval.reporting.subset_names import key_name, subset_name
from perfeval.reporting.terms import BLANK, Terms

TERMS = Terms()
MAX_WINNERS_NAMED = 4  # winners.csv has all
VERDICT = Cell(
    "Verdict", "Worse than the leader if the interval of the difference excludes 0, else unclear."
)
CLEAR = Cell("Clearly", "Yes if every other run is worse by its verdict.")


def standing_rows(ranking: Ranking, contest: Contest) -> list[dict[str, Any]]:
    return [
        {
            "rank": standing.rank,
            "run": ranking.members[standing.name].reference,
            "model": ranking.members[standing.name].model,
            "value": standing.value,
            "low": standing.low,
            "high": standing.high,
            "share_best": standing.share_best,
            "verdict": standing.change.verdict,
            "no_verdict": standing.change.no_verdict,
            "delta": standing.change.delta,
            "delta_low": standing.change.low,
            "delta_high": standing.change.high,
            "name": standing.name,
            "run_id": ranking.members[standing.name].run_id,
        }
        for standing in contest.standings
    ]


def ranking_rows(ranking: Ranking) -> pd.DataFrame:
    rows = pd.DataFrame(standing_rows(ranking, ranking.overall))
    unshared = [ranking.sheets[name].unshared for name in rows["name"]]
    if all(unshared):
        rows["value_alone"] = [figure.value for figure in unshared if figure]
        rows["objects_alone"] = [figure.support.rows for figure in unshared if figure]
    return rows


def detail_rows(ranking: Ranking) -> pd.DataFrame:
    columns = ["key", "kind", "subset", *standing_rows(ranking, ranking.overall)[0]]
    rows = [
        {"key": contest.key, "kind": contest.group, "subset": contest.name, **row}
        for contest in ranking.details
        for row in standing_rows(ranking, contest)
    ]
    return pd.DataFrame(rows, columns=columns)


def figure_name(contest: Contest) -> str:
    return key_name(contest.key, contest.metric)


def _whole(number: int) -> Cell:
    return Cell(f"{number:,}", number=number, mark="number")


def _share(share: float | None) -> Cell:
    if share is None:
        return Cell(BLANK, mark="number")
    text = f"{share:.0%}"
    if 0 < share < 1:  # so that rounding claims no certainty
        text = {"0%": "<1%", "100%": ">99%"}.get(text, text)
    return Cell(text, number=share, mark="number")


def _verdict(standing: Standing) -> Cell:
    return Cell(LEADER) if standing.change.verdict == LEADER else verdict_cell(standing.change)


def _gap(contest: Contest, standing: Standing) -> Cell:
    change = standing.change
    return TERMS.figure(contest.metric, change.delta, change.low, change.high, signed=True)


def standings_table(ranking: Ranking) -> Table:
    contest, metric = ranking.overall, ranking.overall.metric
    header = [
        Cell("Rank"),
        Cell("Model"),
        VERDICT,
        TERMS.title(metric),
        Cell(
            "Best in",
            "The share of resamples in which it is best, with ties shared. Unlike the verdict, it"
            " does not allow for few or uneven scenes.",
        ),
        Cell(
            "Against the leader",
            "The paired difference, with an interval that allows for all pairs.",
        ),
    ]
    rows = [
        [
            _whole(standing.rank),
            Cell(standing.name),
            _verdict(standing),
            TERMS.figure(metric, standing.value, standing.low, standing.high),
            _share(standing.share_best),
            _gap(contest, standing),
        ]
        for standing in contest.standings
    ]
    way = "higher" if metric.direction == HIGHER else "lower"
    return Table(header, rows, f"{figure_name(contest)}, {way} is better")


def runs_table(ranking: Ranking) -> Table:
    header, rows = [Cell("Model"), Cell("Run")], []
    for standing in ranking.overall.standings:
        rows.append([Cell(standing.name), Cell(ranking.members[standing.name].reference)])
        if alone := ranking.sheets[standing.name].unshared:
            rows[-1] += [_whole(alone.support.rows), TERMS.figure(alone.metric, alone.value)]
            header[2:] = [Cell("Objects found"), Cell(f"{TERMS.title(alone.metric).text} on those")]
    return Table(header, rows)


def left_out_table(ranking: Ranking) -> Table:
    rows = [[Cell(reference), Cell(why)] for reference, why in ranking.left_out.items()]
    return Table([Cell("Run"), Cell("Why it is left out")], rows)


def winners_table(ranking: Ranking, group: str) -> Table:
    contests = [contest for contest in ranking.details if contest.group == group]
    first, title = Cell(group.title()), ""
    if group == "benchmark":
        first, title = Cell("Figure"), "The score's other figures"
    elif contests:
        view = contests[0].key.split("/")[:-3]
        title = " in the view ".join([f"{TERMS.title(contests[0].metric).text} by {group}", *view])
    header = [
        first,
        Cell("Winner"),
        CLEAR,
        *map(Cell, ("Its figure", "Next", "Against the winner")),
    ]
    rows = [_winner(contest, place, len(ranking.members)) for place, contest in enumerate(contests)]
    return Table(header, rows, title)


def _winner(contest: Contest, place: int, run_count: int) -> list[Cell]:
    best, leaders = contest.standings[0], contest.leaders
    behind = contest.standings[len(leaders) :]
    is_all = len(leaders) == run_count
    named = [standing.name for standing in leaders[:MAX_WINNERS_NAMED]]
    more = [f"{len(leaders) - len(named)} more"] if len(leaders) > len(named) else []
    winner = "all are equal" if is_all else " = ".join([*named, *more])
    name = subset_name(contest.group, contest.name).removeprefix("distance ")
    lacking = run_count - len(contest.standings)
    return [
        Cell(name, order=place if contest.group == "range" else None),
        Cell(winner, f"{lacking} of {run_count} runs have no value" if lacking else ""),
        _clearness(contest),
        TERMS.figure(contest.metric, best.value, best.low, best.high),
        Cell(behind[0].name if behind else BLANK),
        _gap(contest, behind[0]) if behind else Cell(BLANK, mark="number"),
    ]


def _clearness(contest: Contest) -> Cell:
    if contest.is_clear is not None:
        return Cell("yes", mark="better") if contest.is_clear else Cell("no", mark="unclear")
    reasons = (standing.change.no_verdict for standing in contest.standings)
    return Cell("no verdict", next(filter(None, reasons), "no other run has a value"), 0, "verdict")
