"""What `compare` says first: what differs, the gate's result, a sentence and a few figures."""

from collections.abc import Iterator, Sequence

from perfeval.comparison.comparing import Comparison
from perfeval.comparison.deltas import BENCHMARK, Delta
from perfeval.comparison.differences import NOT_SET, WEIGHTS, Difference
from perfeval.core.errors import listing
from perfeval.core.settings.commands import CompareConfig
from perfeval.evaluation.registry import benchmark_headlines
from perfeval.evaluation.support import MIN_EFFECTIVE_SCENES, MIN_SCENES
from perfeval.reporting.change_tables import details, title_of, worse_details
from perfeval.reporting.page import Cell, Table, Tile
from perfeval.reporting.plain_words import counted, view_phrase
from perfeval.reporting.subset_names import subset_name
from perfeval.reporting.terms import Terms

TERMS = Terms()
MODEL_KEYS = ("ckpt", "predictions", "detector._target_")
MAX_NAMED = 4
TILE_KEYS = (
    *("map", "map50_2d", "recall_at_conf", "recall_2d_at_conf"),
    *("precision_at_conf", "precision_2d_at_conf", "hota", "idf1", "mota", "num_switches"),
)


def names(comparison: Comparison, differences: Sequence[Difference] | None) -> tuple[str, str]:
    """Of a and b. Two runs of one model are told apart by a setting."""
    a, b = (side.predictions.origin.name for side in (comparison.a, comparison.b))
    if a != b or not differences:
        return a, b
    first = differences[0]
    return f"{a} ({first.key}={first.a})", f"{b} ({first.key}={first.b})"


def what_differs(differences: Sequence[Difference], same_boxes: bool = True) -> str:
    """DataFrames, or a file that was written again, give other boxes under the same name."""
    keys = {difference.key for difference in differences}
    settings = [
        f"{each.key} ({each.a} in a, {each.b} in b)"
        for each in differences
        if each.key not in (*MODEL_KEYS, WEIGHTS)
    ]
    if keys & {*MODEL_KEYS, WEIGHTS}:
        files = [each for each in differences if each.key == "predictions"]
        are_files = any(NOT_SET not in (each.a, each.b) for each in files)
        model = "the file of predictions" if are_files else "the model"
        return listing([model, *settings], MAX_NAMED) if settings else f"{model}, and no setting"
    if settings:
        return listing(settings, MAX_NAMED)
    return (
        "no setting, and not the model's name" if same_boxes else "the predictions, and no setting"
    )


def differences_table(differences: Sequence[Difference]) -> Table:
    rows = [
        [Cell("the weights' hash" if each.key == WEIGHTS else each.key), Cell(each.a), Cell(each.b)]
        for each in differences
    ]
    return Table([Cell("Setting"), Cell("a"), Cell("b")], rows)


def gate_result(comparison: Comparison) -> str:
    rulings = comparison.rulings
    if broken := [ruling.name for ruling in rulings if not ruling.passed]:
        count = f"{len(broken)} of {len(rulings)} rules" if len(rulings) > 1 else "its rule"
        return f"The gate failed. b breaks {count}: {listing(broken, MAX_NAMED)}."
    return "The gate passed." if rulings else ""


def conclusion(comparison: Comparison, config: CompareConfig) -> str:
    headline = [
        delta for delta in comparison.deltas if not delta.exploratory and not delta.metric.part_of
    ]
    judged = [delta for delta in headline if delta.change.verdict]
    if not judged:
        return f"No verdict: {_why_none(comparison, config)}."
    better, worse = (
        [delta for delta in judged if delta.change.verdict == verdict]
        for verdict in ("better", "worse")
    )
    figures = counted(len(judged), "headline figure")
    if all(delta.change.verdict == "same" for delta in judged):
        told = f"b equals a in all {figures}."
    elif not better and not worse:
        told = f"b is neither clearly better nor clearly worse in any of {figures}."
    else:
        told = (
            f"Of {figures}, b is better in {len(better) or 'none'} and worse in"
            f" {len(worse) or 'none'}{_named(worse, comparison)}."
        )
    if unjudged := sum(bool(delta.change.no_verdict) for delta in headline):
        told += f" Too few scenes support a verdict on {unjudged} more."
    return told


def _named(deltas: list[Delta], comparison: Comparison) -> str:
    """Nothing if they are too many for a sentence."""
    views: dict[str, list[str]] = {}
    for delta in deltas:
        views.setdefault(delta.metric.title, []).extend(filter(None, [_view(delta, comparison)]))
    told = [f"{title} ({', '.join(where)})" if where else title for title, where in views.items()]
    return f": {'; '.join(told)}" if 0 < len(told) < MAX_NAMED else ""


def _view(delta: Delta, comparison: Comparison) -> str:
    return view_phrase(delta.view, comparison.b.config.roi)


def _why_none(comparison: Comparison, config: CompareConfig) -> str:
    needed = max(config.bootstrap.min_scenes, MIN_SCENES)
    scenes = max((delta.scenes for delta in comparison.deltas), default=0)
    if not any(delta.change.no_verdict for delta in comparison.deltas):
        return "the runs have no figure in common that can be better or worse"
    if not config.bootstrap.resamples:
        return "that takes resamples, and bootstrap.resamples is 0"
    if scenes < needed:
        return f"that takes {needed} scenes with labels, and the data has {scenes}"
    return f"of the {scenes} scenes, too few hold most of the objects behind each figure"


def largest_local_loss(comparison: Comparison) -> str:
    """A gain overall can hide it. Only scores from 0 to 1 can be set against each other."""
    losses = [
        delta
        for delta in worse_details(details(comparison))
        if delta.metric.unit.full_marks == 1 and delta.kind != BENCHMARK
    ]
    if not losses:
        return ""
    # A slice of a few objects can swing far, so a loss that has a verdict goes first.
    worst = max(losses, key=lambda each: (bool(each.change.verdict), abs(each.change.delta or 0)))
    a, b = (TERMS.number(worst.metric, value) for value in (worst.change.a, worst.change.b))
    where = ", ".join(filter(None, [subset_name(worst.kind, worst.name), _view(worst, comparison)]))
    doubt = "" if worst.change.verdict else ", on too few scenes for a verdict"
    figure = f"{worst.metric.title} ({where})"
    return f"b's largest loss in a part of the data is in {figure}, from {a} to {b}{doubt}."


def tiles(comparison: Comparison) -> Iterator[Tile]:
    """A gate that passed, the first view that both runs have, and one score of a benchmark."""
    if (rulings := comparison.rulings) and all(ruling.passed for ruling in rulings):
        yield Tile("Gate", "passed", f"{counted(len(rulings), 'rule')} kept", mark="pass")
    yield from map(_tile, _tiled(comparison))
    # A loss goes first, or an unchanged 2D score could stand for a benchmark whose 3D score fell.
    order = list(benchmark_headlines())
    scores = [delta for delta in _headline(comparison) if delta.key in order]
    scores.sort(key=lambda delta: (delta.change.verdict != "worse", order.index(delta.key)))
    yield from map(_tile, scores[:1])


def tiles_note(comparison: Comparison) -> str:
    views = (delta.view for delta in _tiled(comparison) if delta.view)
    where = next((f"{title_of(view, comparison)}. " for view in views), "")
    return (
        f"{where}Each figure goes from a to b. Under it are the verdict on b, and the change with"
        " its interval."
    )


def _headline(comparison: Comparison) -> list[Delta]:
    return [
        delta
        for delta in comparison.deltas
        if not delta.exploratory and delta.change.delta is not None
    ]


def _tiled(comparison: Comparison) -> list[Delta]:
    of_views = [
        delta
        for delta in _headline(comparison)
        if delta.kind != BENCHMARK and delta.metric.key in TILE_KEYS
    ]
    of_first = [delta for delta in of_views if delta.view == of_views[0].view]
    return sorted(of_first, key=lambda delta: TILE_KEYS.index(delta.metric.key))


def _tile(delta: Delta) -> Tile:
    change, metric = delta.change, delta.metric
    moved = TERMS.figure(metric, change.delta, change.low, change.high, signed=True)
    title = TERMS.title(metric).text
    return Tile(
        f"{title} · {delta.view}" if delta.kind == BENCHMARK else title,
        f"{TERMS.number(metric, change.a)} → {TERMS.number(metric, change.b)}",
        f"{change.verdict or 'no verdict'}: {moved.text}{moved.bounds}",
        metric.meaning,
        change.verdict if change.verdict in ("better", "worse") else "",
    )


def method(comparison: Comparison, config: CompareConfig) -> str:
    dataset, bootstrap = comparison.a.dataset, config.bootstrap
    unit = "generated scenes" if dataset.generated else "scenes"
    if not dataset.has_scenes:
        unit = "frames (there are no scenes, so they may be too narrow)"
    told = "There are no intervals, because bootstrap.resamples is 0."
    if bootstrap.resamples:
        told = (
            f"{bootstrap.level:.0%} intervals come from {bootstrap.resamples:,} paired resamples of"
            f" {dataset.frames['scene'].nunique():,} {unit}. A change has no interval and no"
            f" verdict if fewer than {MIN_SCENES} hold its objects, or if those are so uneven that"
            f" they are worth fewer than {MIN_EFFECTIVE_SCENES} of equal size."
        )
    if comparison.pairs:
        told += " Where both runs give 3D, errors are compared on the objects that both found."
    return told
