"""The output folder of `rank`."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from math import comb
from pathlib import Path

from perfeval.comparison.ranking import Ranking
from perfeval.comparison.ranking_details import Contest
from perfeval.comparison.ranking_order import LEADER, pair_level
from perfeval.core.errors import listing
from perfeval.core.settings.commands import RankConfig
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.checks import Check
from perfeval.evaluation.metric import HIGHER
from perfeval.reporting import ranking_tables as tables
from perfeval.reporting.analysis_report import data_fact
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.interval_charts import Mark, write_interval_chart
from perfeval.reporting.latex import latex_table
from perfeval.reporting.page import Block, Page, Picture, Table, Tile
from perfeval.reporting.palette import BLUE, GREY, RED
from perfeval.reporting.pull_request_text import write_markdown
from perfeval.reporting.stored_checks import of_each, told_once
from perfeval.reporting.terms import Terms
from perfeval.store.folder import write_summary

GROUPS = ("benchmark", "class", "range")
MAX_PLOTTED, MAX_NAME_CHARS, MAX_TILES, PLOT_WIDTH_PX = 40, 36, 4, 460
STANDINGS = {
    LEADER: "The leader.",
    "same": "Equal to the leader.",
    "worse": "Clearly behind the leader.",
    "unclear": "Not clearly behind the leader.",
}
COLOURS = {LEADER: BLUE, "same": BLUE, "worse": RED}


def answer(ranking: Ranking) -> str:
    """One sentence."""
    contest, terms = ranking.overall, Terms()
    best, *others = contest.standings
    value = f"{terms.number(contest.metric, best.value)} {contest.metric.unit.symbol}".strip()
    leaders = [standing.name for standing in contest.leaders]
    verb = "leads" if len(leaders) == 1 else "share the lead"
    lead = f"{listing(leaders, 4)} {verb} in {tables.figure_name(contest)} with {value}"
    behind = others[len(leaders) - 1 :]
    if not behind:
        return f"{lead}."
    worse = [each.name for each in behind if each.change.verdict == "worse"]
    if len(worse) == len(behind):
        whom = {1: worse[0], 2: "both other runs"}.get(len(worse), f"all {len(worse)} other runs")
        return f"{lead}, clearly ahead of {whom}."
    parts = [f"clearly ahead of {listing(worse, 4)}"] if worse else []
    if close := [each.name for each in behind if each.change.verdict not in ("worse", None)]:
        parts.append(f"but not clearly ahead of {listing(close, 4)}")
    if unjudged := [each for each in behind if each.change.no_verdict]:
        names, why = listing((each.name for each in unjudged), 4), unjudged[0].change.no_verdict
        parts.append(f"with no verdict on {names} ({why})")
    return f"{', '.join([lead, *parts])}."


def write_ranking(ranking: Ranking, config: RankConfig, out: Path, run_id: str) -> None:
    by_run = {name: member.checks for name, member in ranking.members.items()}
    checks = of_each(by_run)
    write_summary(out, "rank", run_id, _summary(ranking, config.bootstrap, checks))
    write_csv(out / "ranking.csv", tables.ranking_rows(ranking))
    write_csv(out / "winners.csv", tables.detail_rows(ranking))
    standings, left_out = tables.standings_table(ranking), tables.left_out_table(ranking)
    (out / "ranking.tex").write_text(_latex(standings, ranking.caveats), encoding="utf-8")

    title = f"{len(ranking.members)} runs by {ranking.overall.metric.title}"
    lead, method = [answer(ranking), *ranking.caveats], _method(ranking, config.bootstrap)
    winners = [tables.winners_table(ranking, group) for group in GROUPS]
    winners = [table for table in winners if table.rows]
    exploratory = (
        "These verdicts are exploratory: each row allows for the runs, but not for the other rows."
    )
    details: list[Block] = [*winners, exploratory] if winners else []
    blocks: list[Block] = [*lead, standings, *ranking.notes, left_out]
    blocks += [check.detail for check in checks]
    write_markdown(out / "summary.md", title, [*blocks, *details, method])

    pictures = [
        _plot(ranking.overall, out / "ranking.png", against_leader=False),
        _plot(ranking.overall, out / "differences.png", against_leader=True),
    ]
    sections: dict[str, list[Block]] = {
        "Ranking": [standings, pictures, *ranking.notes, method],
        "Left out": [left_out] if left_out.rows else [],
        "Who wins where": details,
        "Runs": [tables.runs_table(ranking)],
    }
    dataset = ranking.inputs.dataset
    facts = {
        "Data": data_fact(ranking.inputs),
        "Frames": f"{len(dataset.frames):,}",
        "Scenes": f"{dataset.frames['scene'].nunique():,}" if dataset.has_scenes else "none",
        "Ranked by": tables.figure_name(ranking.overall),
        "Left out": f"{len(left_out.rows)} of the given runs" if left_out.rows else "",
        "Run": run_id,
    }
    failed = [name for name, member in ranking.members.items() if _has_failed(member.checks)]
    overall, shown = ranking.overall, min(len(ranking.overall.standings), MAX_TILES)
    Page(
        title,
        facts,
        sections,
        told_once(by_run),
        f"A check failed in {listing(failed)}. See Checks." if failed else "",
        answer=answer(ranking),
        tiles=list(_tiles(overall)),
        tiles_note=f"{standings.title}. {overall.metric.meaning}"
        + (f" These are the first {shown} runs." if shown < len(overall.standings) else ""),
        warnings=ranking.caveats,
        gists={
            "Left out": "Given runs that are not ranked, and why.",
            "Who wins where": "The best run in each class and range.",
            "Runs": "Where each run is stored.",
        },
        unfolded=["Ranking", "Left out"],
    ).write(out / "report.html")


def _has_failed(checks: list[Check]) -> bool:
    return any(check.status == "fail" for check in checks)


def _summary(
    ranking: Ranking, bootstrap: BootstrapSettings, checks: list[Check]
) -> dict[str, object]:
    overall = ranking.overall
    return {
        "by": overall.key,
        "higher_is_better": overall.metric.direction == HIGHER,
        "answer": answer(ranking),
        "leader": ranking.members[overall.standings[0].name].reference,
        "clear": overall.is_clear,
        "pair_level": pair_level(bootstrap.level, len(overall.standings)),
        "ranking": tables.ranking_rows(ranking).to_dict("records"),
        "left_out": [{"run": run, "reason": why} for run, why in ranking.left_out.items()],
        "winners": {
            contest.key: {
                "kind": contest.group,
                "subset": contest.name,
                "runs": [ranking.members[each.name].reference for each in contest.leaders],
                "value": contest.standings[0].value,
                "clear": contest.is_clear,
            }
            for contest in ranking.details
        },
        "caveats": ranking.caveats,
        "notes": ranking.notes,
        "checks": [asdict(check) for check in checks],
    }


def _method(ranking: Ranking, bootstrap: BootstrapSettings) -> str:
    if not bootstrap.resamples:
        return "There are no intervals and no verdicts, because bootstrap.resamples is 0."
    dataset, count = ranking.inputs.dataset, len(ranking.members)
    unit = "generated scenes" if dataset.generated else "scenes"
    if not dataset.has_scenes:
        unit = "frames (there are no scenes, so they may be too narrow)"
    method = (
        f"{100 * bootstrap.level:g}% intervals come from {bootstrap.resamples:,} resamples of"
        f" {dataset.frames['scene'].nunique():,} {unit}, the same for all runs. A verdict rests on"
        " the paired difference, so it can be clear where the figures' own intervals overlap."
    )
    if count > 2:
        method += (
            f" The data picked the leader, so any of the {comb(count, 2)} pairs might have met,"
            f" and each difference has a {100 * pair_level(bootstrap.level, count):.5g}%"
            " interval."
        )
    return method


def _latex(standings: Table, caveats: list[str]) -> str:
    """Without the differences, for which a paper's column has no room."""
    rows = [[*row[:2], *row[3:5], row[2]] for row in (standings.header, *standings.rows)]
    caption = " ".join([f"{standings.title}.", *caveats])
    return latex_table(replace(standings, header=rows[0], rows=rows[1:], title=caption)) + "\n"


def _tiles(contest: Contest) -> Iterator[Tile]:
    for standing in contest.standings[:MAX_TILES]:
        figure = Terms().figure(contest.metric, standing.value, standing.low, standing.high)
        verdict = standing.change.verdict
        yield Tile(
            f"{standing.rank}. {standing.name}",
            f"{figure.text} {contest.metric.unit.symbol}".strip(),
            figure.note,
            STANDINGS.get(verdict or "", "No verdict against the leader."),
            {LEADER: "better", "worse": "worse"}.get(verdict or "", ""),
        )


def _plot(contest: Contest, path: Path, *, against_leader: bool) -> Picture:
    shown, title = contest.standings[:MAX_PLOTTED], Terms().title(contest.metric).text
    if against_leader:
        title = "Against the leader; red is clearly worse"
    marks = []
    for row, standing in enumerate(shown):
        change, colour = standing.change, COLOURS.get(standing.change.verdict or "", GREY)
        if against_leader:
            marks.append(Mark(row, change.delta or 0, change.low, change.high, colour))
        else:
            marks.append(Mark(row, standing.value, standing.low, standing.high, colour))
    names, count = [_shortened(standing.name) for standing in shown], len(contest.standings)
    panels = {f"The first {len(shown)} of {count}" if len(shown) < count else "": marks}
    write_interval_chart(path, names, panels, title, PLOT_WIDTH_PX, with_zero=against_leader)
    if against_leader:
        return Picture(path, "Each run minus the leader, with the interval behind its verdict.")
    return Picture(path, "Each run's figure, with its own interval.")


def _shortened(name: str) -> str:
    half = MAX_NAME_CHARS // 2
    return name if len(name) <= MAX_NAME_CHARS else f"{name[:half]}…{name[1 - half :]}"
