"""Any number of stored runs in the order of one figure, with no new inference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from perfeval.comparison.ranking_details import (
    Contest,
    benchmark_contests,
    contest_of,
    detail_contests,
)
from perfeval.comparison.ranking_figures import Reader, Sheet, Sheets
from perfeval.comparison.ranking_runs import (
    Entrant,
    Group,
    Member,
    Reasons,
    largest_group,
    names_of,
)
from perfeval.comparison.stored_views import Reduction
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.protocols.ground import NAME as GROUND_VIEW
from perfeval.evaluation.spaces import Space

MEAN_AP_KEYS, TRACKS_KEY = {Space.GROUND: "map", Space.IMAGE: "map50_2d"}, "hota"
MAX_RUNS = 500


@dataclass(frozen=True)
class Ranking:
    inputs: Inputs  # of one of the runs; all have its frames and labels
    overall: Contest
    details: list[Contest]
    members: dict[str, Member]  # by the names in the standings
    sheets: dict[str, Sheet]  # likewise
    left_out: Reasons
    caveats: list[str]  # why a benchmark's score is not the leaderboard's
    notes: list[str]


def rank(
    entrants: Sequence[Entrant],
    by: str | None,
    bootstrap: BootstrapSettings,
    seed: int,
    left_out: Reasons | None = None,
) -> Ranking:
    """`left_out` has the runs that could not even be fetched."""
    refuse_too_many(len(entrants))
    reasons, notes = dict(left_out or {}), []
    group = largest_group(entrants, by, reasons)
    if group is None or len(group.members) < 2:
        raise _too_few([member.reference for member in group.members] if group else [], reasons)
    if not by:
        by = _default_key(group.members)
        notes.append(f"No by= was given, so the runs are ranked by {by}.")
    reduction = Reduction.of(group.pattern.inputs, bootstrap, seed, group.slicing)
    reader = Reader(group, reduction, reasons)
    score = by.partition("/")[0]
    is_of_benchmark = any(score in member.scores for member in group.members)
    found = reader.of_scores(group.members) if is_of_benchmark else _read(reader, group.members, by)
    members = _having(by, found, reader)
    names = names_of(members)
    sheets = {names[member.reference]: found[member.reference] for member in members}
    overall = contest_of(by, "overall", sheets, bootstrap)
    if is_of_benchmark:
        details = list(benchmark_contests(sheets, by, bootstrap))
        # A benchmark has no ranges, so those and the classes are a view's.
        unread: Reasons = {}
        of_view = _read(replace(reader, reasons=unread), members, _default_key(members))
        named = {names[reference]: sheet for reference, sheet in of_view.items()}
        details += detail_contests(named, None, bootstrap)
        notes += [
            f"Classes and ranges are without {names[run]}: {why}" for run, why in unread.items()
        ]
    else:
        details = list(detail_contests(sheets, overall.metric, bootstrap))
    notes += _notes(by, sheets, group)
    notes += [note for member in members for note in member.notes]
    by_name = {names[member.reference]: member for member in members}
    caveats, reasons = list(_caveats(score, sheets)), dict(sorted(reasons.items()))
    return Ranking(group.pattern.inputs, overall, details, by_name, sheets, reasons, caveats, notes)


def refuse_too_many(run_count: int) -> None:
    if run_count > MAX_RUNS:
        raise InputError(
            f"rank takes at most {MAX_RUNS} runs, and is given {run_count:,}. Every added run"
            " widens the intervals, so name the real candidates, such as the best jobs of a sweep."
        )


def _default_key(members: list[Member]) -> str:
    """One that all of them have, so that the default leaves no run out."""
    if members[0].is_tracked:
        return TRACKS_KEY
    view = next(name for name in members[0].views if all(name in each.views for each in members))
    return f"{view}/{MEAN_AP_KEYS[members[0].views[view]]}"


def _read(reader: Reader, members: list[Member], by: str) -> Sheets:
    if members[0].is_tracked:
        return reader.of_tracks(members, by)
    view = by.partition("/")[0]
    return reader.of_view([member for member in members if view in member.views], view, by)


def _having(by: str, sheets: Sheets, reader: Reader) -> list[Member]:
    """The members that have the figure. The others go into the reader's reasons."""
    members, reasons = reader.group.members, reader.reasons
    having = {reference for reference, sheet in sheets.items() if by in sheet.figures}
    if not having and any(member.reference not in reasons for member in members):
        raise InputError(
            f"by={by}: no run has a value for that key. The nearest that they have are"
            f" {listing(_nearest(by, sorted(set(reader.keys()))))}."
        )
    if not all(sheets[reference].figures[by].figure.metric.direction for reference in having):
        raise InputError(
            f"by={by} is neither better nor worse when it is higher, so it gives no order. The"
            f" nearest keys that do are {listing(_nearest(by, sorted(set(reader.keys()))))}."
        )
    source = by.partition("/")[0]
    for member in members:
        if member.reference not in having:
            why = "" if member.may_have(by) else f", as it has no view or score {source}"
            if source == GROUND_VIEW and why:
                why += " (that takes 3D boxes, and a match other than none)"
            reasons.setdefault(member.reference, f"it has no value for {by}{why}.")
    if len(having) < 2:
        raise _too_few(sorted(having), reasons)
    return [member for member in members if member.reference in having]


def _nearest(by: str, keys: list[str], count: int = 5) -> list[str]:
    """Those that only add parts to it come first, as `3d/map` does to `map`."""
    parts, lowered = set(by.lower().split("/")), {key.lower(): key for key in keys}
    longer = sorted((key for key in lowered if parts <= set(key.split("/"))), key=len)
    alike = get_close_matches(by.lower(), lowered, count, 0)
    return [lowered[key] for key in dict.fromkeys([*longer[: count - 2], *alike])][:count]


def _too_few(references: list[str], reasons: Reasons) -> InputError:
    there = f"only {references[0]} is left" if references else "none is left"
    whys = [f"{reference}: {why}" for reference, why in sorted(reasons.items())]
    cure = "\n  ".join([" Left out:", *whys]) if whys else " Name more in runs=[...]."
    return InputError(f"rank needs two runs that can be compared, and {there}.{cure}")


def _caveats(score: str, sheets: dict[str, Sheet]) -> Iterator[str]:
    names_by_reasons: dict[str, list[str]] = {}
    for name, sheet in sorted(sheets.items()):
        if reasons := "; ".join(sheet.caveats.get(score, [])):
            names_by_reasons.setdefault(reasons, []).append(name)
    for reasons, names in names_by_reasons.items():
        whom = "all runs" if len(names) == len(sheets) else listing(names)
        yield f"In {whom}, {score} is not the leaderboard's score: {reasons}."


def _notes(by: str, sheets: dict[str, Sheet], group: Group) -> Iterator[str]:
    score = by.partition("/")[0]
    if printed := sorted(name for name, sheet in sheets.items() if score in sheet.printed_scores):
        yield (
            f"{score} is as an earlier release stored it in {listing(printed)}, with no resamples."
            " For intervals and verdicts, score the stored predictions again."
        )
    if matches := [sheet.unshared.support.rows for sheet in sheets.values() if sheet.unshared]:
        common = min(sheet.figures[by].figure.support.rows for sheet in sheets.values())
        yield (
            f"The figure is measured on the {common:,} objects that every run found,"
            f" so that missing hard ones is no gain. Alone, they found {min(matches):,} to"
            f" {max(matches):,}. Another choice of runs gives other values."
        )
    for name, condition in group.slicing.slices.items():
        conditions = {member.slicing.slices.get(name, condition) for member in group.members}
        if len(conditions) > 1 and f"/slice/{name}/" in by:
            yield f"The runs define the slice {name} differently. All are measured on: {condition}."
