"""Which of the given runs are ranked: each once, and only those that compare with one another."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perfeval.comparison.alignment import aligned, slices_of_both
from perfeval.comparison.format_1 import check_file_run, check_model_run, with_taxonomy_of
from perfeval.comparison.stored_views import is_as_scored
from perfeval.core.errors import InputError
from perfeval.core.hashing import text_hash
from perfeval.core.progress import tracked
from perfeval.core.settings.scoring import SliceSettings
from perfeval.evaluation.checks import Check
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.protocols.ground import NAME as GROUND_VIEW
from perfeval.evaluation.registry import benchmark_headlines, find_metric, views_of
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.tracking.pooling import COUNTS_FILE
from perfeval.store.draws import StoredDraws
from perfeval.store.folder import INPUTS_FOLDER, read_summary
from perfeval.store.scored_run import ScoredRun, load_run
from perfeval.store.settings import read_keys
from perfeval.store.stored_results import views_in

THIS = "this run"
Reasons = dict[str, str]  # why a run is left out, by its reference


@dataclass(frozen=True)
class Entrant:
    reference: str  # its id or folder, as given
    folder: Path
    nickname: str = ""  # tells it from other runs of its model


@dataclass(frozen=True)
class Member:
    """What is kept of a run while it is not loaded."""

    entrant: Entrant
    model: str
    run_id: str | None
    is_tracked: bool
    views: dict[str, Space]
    scores: list[str]  # the keys of its benchmarks' scores
    slicing: SliceSettings
    checks: list[Check]
    notes: list[str]

    @property
    def reference(self) -> str:
        return self.entrant.reference

    def may_have(self, key: str) -> bool:
        parts = key.split("/")
        is_of_tracks = self.is_tracked and find_metric(parts[-1], Space.TRACKS)
        return bool(is_of_tracks or parts[0] in (*self.views, *self.scores))


@dataclass
class Group:
    """Runs that all compare with one of them, the pattern."""

    first: ScoredRun  # others share its labels, if they stored the same
    pattern: ScoredRun  # the first, with the users' columns of all members
    members: list[Member] = field(default_factory=list)
    outsiders: Reasons = field(default_factory=dict)

    def load(self, member: Member) -> tuple[ScoredRun, Inputs]:
        run = with_taxonomy_of(load_run(member.entrant.folder, like=self.first), self.pattern)
        return run, aligned(run, self.pattern)[0]

    @property
    def slicing(self) -> SliceSettings:
        slicing = self.members[0].slicing
        for member in self.members[1:]:
            slicing = slices_of_both(member.slicing, slicing)
        return slicing


@contextmanager
def leaving_out(reference: str, reasons: Reasons) -> Iterator[None]:
    """One bad folder does not stop the others' ranking."""
    try:
        yield
    except InputError as error:
        reasons[reference] = str(error)
    except KeyError as error:
        reasons[reference] = f"its folder is damaged: a file lacks {error}. Restore it."


def largest_group(entrants: Sequence[Entrant], by: str | None, reasons: Reasons) -> Group | None:
    """Of groups with as many runs that may have the figure, the one with the most frames.

    Runs that are not in it go into `reasons`. The order of `entrants` plays no part.
    """
    ordered = _distinct(entrants, reasons)
    best: Group | None = None
    placed: set[str] = set()
    for entrant in ordered:
        if entrant.reference in placed or entrant.reference in reasons:
            continue
        with leaving_out(entrant.reference, reasons):
            group = _group_around(entrant, ordered, reasons)
            placed |= {member.reference for member in group.members}
            if best is None or _weight(group, by) > _weight(best, by):
                best = group
            del group
    if best:
        reasons |= best.outsiders
    return best


def _weight(group: Group, by: str | None) -> tuple[int, int, int]:
    having = [member for member in group.members if by is None or member.may_have(by)]
    return len(having), len(group.members), len(group.pattern.inputs.dataset.frames)


def _distinct(entrants: Sequence[Entrant], reasons: Reasons) -> list[Entrant]:
    """Those that state the most settings come first, as a pattern lends its own to the others."""
    first_of: dict[str, Entrant] = {}
    places = {}
    for entrant in sorted(entrants, key=lambda entrant: entrant.reference):
        with leaving_out(entrant.reference, reasons):
            summary = read_summary(entrant.folder)
            identity = str(entrant.folder.resolve())
            if summary.get("run_id"):  # it may have come as an id and as a folder
                identity = text_hash(str(summary))
            if (first := first_of.setdefault(identity, entrant)) is not entrant:
                raise InputError(f"it is the same run as {first.reference}, and counts once.")
            version = summary.get("format_version", 1)
            is_scored = (entrant.folder / INPUTS_FOLDER).is_dir()
            keys = read_keys(entrant.folder, version) if is_scored else {}
            places[entrant] = -version, keys.get("match") == "none", -len(keys)
    return sorted(places, key=places.__getitem__)


def _group_around(first: Entrant, entrants: Sequence[Entrant], reasons: Reasons) -> Group:
    run = load_run(first.folder)
    group = Group(run, run)
    group.members.append(_member(first, group.pattern, group.pattern.inputs, []))
    for entrant in tracked(entrants, "opening runs"):
        if entrant is first or entrant.reference in reasons:
            continue
        with leaving_out(entrant.reference, reasons):
            run = with_taxonomy_of(load_run(entrant.folder, like=group.first), group.pattern)
            with leaving_out(entrant.reference, group.outsiders):
                _join(group, entrant, run)
            del run
    return group


def _join(group: Group, entrant: Entrant, run: ScoredRun) -> None:
    pattern, first = group.pattern, group.members[0]
    refusal = f"{THIS} and {first.reference} cannot be compared"
    if _is_tracked(run) != first.is_tracked:
        raise InputError(f"{refusal}: only one is from `track`. Name runs of one kind.")
    inputs, widened = aligned(run, pattern, THIS, first.reference)
    try:
        notes = [*check_model_run(run, pattern), *check_file_run(run, pattern)]
    except InputError as error:
        raise InputError(f"{refusal}:{str(error).partition(':')[2]}") from error
    group.members.append(_member(entrant, run, inputs, notes))
    group.pattern = replace(pattern, inputs=replace(pattern.inputs, dataset=widened.dataset))


def _is_tracked(run: ScoredRun) -> bool:
    return (run.folder / COUNTS_FILE).exists()


def _member(entrant: Entrant, run: ScoredRun, inputs: Inputs, notes: list[str]) -> Member:
    summary, is_tracked = read_summary(run.folder), _is_tracked(run)
    printed = {key.partition("/")[0] for key in benchmark_headlines()} & summary.keys()
    if run.format_version < 2:
        notes = [
            f"{entrant.reference} is from an earlier release. It was scored again from its stored"
            " predictions, so its figures may differ from its own report.",
            *notes,
        ]
    return Member(
        entrant,
        inputs.predictions.origin.name,
        summary.get("run_id"),
        is_tracked,
        {} if is_tracked else _views(run, inputs, summary),
        sorted({*summary.get("benchmarks", {}), *printed}),
        inputs.config,
        inputs.checks,
        notes,
    )


def _views(run: ScoredRun, inputs: Inputs, summary: dict[str, Any]) -> dict[str, Space]:
    """In the order of `views_of`. That reads all predictions, which stored draws can spare."""
    rois = summary.get("rois", {})
    names = sorted(views_in(summary), key=lambda name: (name != GROUND_VIEW, name not in rois))
    stored = {name: draws.space for name in names if (draws := StoredDraws.of(run.folder / name))}
    if names and len(stored) == len(names) and is_as_scored(run, inputs):
        return stored
    return {view.name: view.space for view in views_of(inputs)[0]}


def names_of(members: Sequence[Member]) -> dict[str, str]:
    """By reference: its model's name, and as much more as tells it from that model's other runs."""
    names = {}
    for member in members:
        alike = [other.entrant for other in members if other.model == member.model]
        nicknames = {entrant.nickname for entrant in alike} - {""}
        more = member.entrant.nickname if len(nicknames) == len(alike) else member.reference
        names[member.reference] = member.model if len(alike) == 1 else f"{member.model} ({more})"
    return names
