"""The tables that the report and both summaries show. The registry says which figures they have."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints, Mask
from perfeval.core.messages import ENGLISH, Language
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.core.spooling import steps
from perfeval.evaluation.analysis import ViewAnalysis, weakest_slices
from perfeval.evaluation.error_costs import ALL, cost_column
from perfeval.evaluation.error_kinds import ERROR_KINDS
from perfeval.evaluation.metric import NEITHER, Level
from perfeval.evaluation.registry import shown_at
from perfeval.evaluation.selections import BREAKDOWNS
from perfeval.evaluation.slices import NAMED
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.support import MIN_EFFECTIVE_SCENES, MIN_SCENES
from perfeval.reporting.page import Cell, Table
from perfeval.reporting.plain_words import ERROR_KINDS as ERROR_WORDS
from perfeval.reporting.plain_words import kind_title, value_title, view_title
from perfeval.reporting.remembering import remembered
from perfeval.reporting.terms import Terms

EDGE_KEYS = (
    "yaw_compare_count",
    "direct_regression_yaw_mae_deg",
    "edge_based_yaw_mae_deg",
    "yaw_compare_edge_better_rate",
    "length_compare_count",
    "direct_regression_length_mae_m",
    "side_edge_length_mae_m",
)
LATERAL_KEYS = (
    "gt_total",
    "recall_2d_at_conf",
    "yaw_mae_deg",
    "x_abs_mae_m",
    "z_abs_mae_m",
    "edge_based_yaw_mae_deg",
)
WEAKEST_SHOWN = 4


@dataclass(frozen=True)
class ViewTables:
    """Of views that share a space, so that their figures mean the same."""

    views: list[ViewAnalysis]
    terms: Terms
    space: Space
    spells_out: bool = False  # a view is "Whole image (roi0)", and not "roi0"

    def _name(self, view: ViewAnalysis) -> str:
        return title_of(view, self.terms.language) if self.spells_out else view.name

    def _shown(self, level: Level) -> list[str]:
        """The number of objects comes first."""
        keys = [metric.key for metric in shown_at(self.space, level)]
        return sorted(keys, key=lambda key: key != "gt_total")

    def side_by_side(self, keys: Iterable[str]) -> Table:
        """A row per figure that some view has, and a column per view."""
        rows = []
        for key in keys:
            values = [view.summary["overall"][key] for view in self.views]
            cells = [
                self.terms.figure(
                    key,
                    value,
                    **view.summary["intervals"].get(key, {}),
                    **view.summary["support"].get(key, {}),
                )
                for value, view in zip(values, self.views, strict=True)
            ]
            if any(value is not None for value in values):
                rows.append([self.terms.title(key), *cells])
        names = (Cell(self._name(view)) for view in self.views)
        return Table([self.terms.title("metric"), *names], rows)

    def headline(self) -> Table:
        metrics = shown_at(self.space, Level.OVERALL)
        metrics.sort(key=lambda metric: metric.direction == NEITHER)
        return self.side_by_side(metric.key for metric in metrics)

    def breakdown(self, kind: str, title: str = "") -> Table:
        """Buckets with objects, each bucket's views next to each other."""
        rows = pd.DataFrame(
            {
                "order": order,
                "roi": self._name(view),
                "bucket": value_title(kind, name, self.terms.language),
                **figures,
            }
            for view in self.views
            for order, (name, figures) in enumerate(view.breakdowns[kind].items())
        )
        rows = rows[_has_objects(rows)].sort_values("order", kind="stable")
        views = ["roi"] if len(self.views) > 1 or not self.spells_out else []
        if not views:
            title = ": ".join(filter(None, [self._name(self.views[0]), title]))
        table = self.terms.table(rows, ["bucket", *views, *self._shown(Level.BUCKET)], title)
        if not table.rows:
            return table
        cells = [
            [replace(name, order=order), *figures]
            for (name, *figures), order in zip(table.rows, rows["order"], strict=True)
        ]
        return Table([Cell(kind_title(kind, self.terms.language)), *table.header[1:]], cells, title)

    def classes(self) -> list[Table]:
        tables, columns = [], ["cls_name", *self._shown(Level.CLASS)]
        for view in self.views:
            rows = _with_support(view, view.tables["class_metrics"]).loc[_has_objects]
            least = view.outcomes.settings.indicative.class_objects
            table = self._sized(view, rows, columns, f"Fewer than {least:,} objects")
            is_predicted = predicted_classes(view)[rows["cls_id"]]
            for row, predicted in zip(table.rows, is_predicted, strict=True):
                row[0] = replace(row[0], note="" if predicted else "never predicted")
            tables.append(table)
        return tables

    def slices(self, only_the_users: bool = False) -> list[Table]:
        tables = []
        for view in self.views:
            rows = _with_support(view, view.tables["slices"])
            shown = _has_objects(rows) | (rows["kind"] == NAMED)
            if only_the_users:
                shown &= rows["kind"].isin([NAMED, *view.outcomes.settings.slice_by])
            tables.append(
                self._of_slices(view, self._titled(rows[shown]), self._shown(Level.SLICE))
            )
        return tables

    def weakest(self) -> list[Table]:
        """By recall and by precision. Slices with the very same figures share a row."""
        tables = []
        for view, figure in product(self.views, ("recall", "precision")):
            rows = _with_support(view, weakest_slices(view.measures, view.outcomes, figure))
            rows = self._titled(rows[~_is_no_weakness(view, rows)])
            numbers = [name for name in rows.columns if name not in ("slice", "kind")]
            rows = rows.groupby(numbers, sort=False, dropna=False, as_index=False).agg(_listed)
            if len(rows):
                keys = ["gt_total", figure, f"{figure}_gap"]
                table = self._of_slices(view, rows.head(WEAKEST_SHOWN), keys)
                tables.append(
                    replace(table, title=f"{table.title}: {self.terms.title(figure).text}")
                )
        return tables

    def _titled(self, rows: pd.DataFrame) -> pd.DataFrame:
        language, names = self.terms.language, zip(rows["kind"], rows["slice"], strict=True)
        return rows.assign(
            slice=[value_title(kind, name, language) for kind, name in names],
            kind=[kind_title(kind, language) for kind in rows["kind"]],
        )

    def _of_slices(self, view: ViewAnalysis, rows: pd.DataFrame, keys: list[str]) -> Table:
        least = view.outcomes.settings.indicative
        small = f"Fewer than {least.slice_objects:,} objects or {least.slice_scenes:,} scenes"
        return self._sized(view, rows, ["slice", "kind", *keys], small)

    def _sized(self, view: ViewAnalysis, rows: pd.DataFrame, keys: list[str], small: str) -> Table:
        """With a last column that marks the small samples, if there are any."""
        if not rows["indicative"].any():
            return self.terms.table(rows, keys, self._name(view))
        table = self.terms.table(rows, [*keys, "indicative"], self._name(view))
        table.header[-1] = replace(table.header[-1], note=f"{small}, so its figures are a hint.")
        return table

    def error_costs(self) -> list[Table]:
        tables = []
        for view in self.views:
            costs = _costs_by_kind(view).dropna(axis=1, how="all")
            header = [
                Cell(ERROR_WORDS[key][0].capitalize(), ERROR_WORDS[key][1])
                if key in ERROR_WORDS
                else self.terms.title(key)
                for key in costs.columns
            ]
            tables.append(Table(header, self.terms.table(costs).rows, self._name(view)))
        return tables

    @property
    def has_edges(self) -> bool:
        return any(view.summary["overall"].get("yaw_compare_count") for view in self.views)

    def edges(self) -> list[Table]:
        """Direct against edge: on all objects, and on large vehicles."""
        if not self.has_edges:
            return []
        say, rows = self.terms.language.say, []
        for view in self.views:
            large = view.summary["large_vehicle_compare"]
            by_class = [(say("all_classes"), large["overall"]), *large["per_class"].items()]
            roi = self._name(view)
            rows += [{"roi": roi, "cls_name": name, **figures} for name, figures in by_class]
        compared = pd.DataFrame(rows).query("yaw_compare_count > 0")
        return [
            self.side_by_side(EDGE_KEYS),
            self.terms.table(compared, ["cls_name", "roi", *EDGE_KEYS], say("large_vehicles")),
        ]

    def by_lateral_offset(self) -> list[Table]:
        tables = []
        for view in self.views if self.space is Space.IMAGE else []:
            rows = view.tables["yaw_compare_signed_lateral_5m"].query("matched_3d > 0")
            names = [
                self.terms.language.say("lateral_bin", low=low, high=high)
                for low, high in zip(rows["bin_low_m"], rows["bin_high_m"], strict=True)
            ]
            rows = rows.assign(bucket=names)
            tables.append(self.terms.table(rows, ["bucket", *LATERAL_KEYS], view.name))
        return tables


def title_of(view: ViewAnalysis, language: Language = ENGLISH) -> str:
    return view_title(view.name, view.outcomes.settings.roi, language)


def predicted_classes(view: ViewAnalysis) -> Mask:
    """By class: whether the model gives it anywhere in the data, at any confidence."""
    return _by_class(view.outcomes.inputs.detections.rows, len(view.outcomes.taxonomy.names)) > 0


def labels_by_class(view: ViewAnalysis) -> Ints:
    """How many count."""
    return _by_class(view.outcomes.labels, len(view.outcomes.taxonomy.names))


@remembered
def _by_class(rows: pd.DataFrame, class_count: int) -> Ints:
    cls_ids, counts = rows["cls_id"].to_numpy(), np.zeros(class_count, np.int64)
    for step in steps(len(cls_ids)):
        counts += np.bincount(cls_ids[step][cls_ids[step] >= 0], minlength=class_count)
    return counts


def unpredicted_note(view: ViewAnalysis, language: Language = ENGLISH) -> str:
    labels = labels_by_class(view)
    count, total = int(labels[~predicted_classes(view)].sum()), int(labels.sum())
    if count in (0, total):
        return ""
    return language.say("unpredicted", count=count, total=total, view=title_of(view, language))


def _has_objects(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Labels, or else false detections, which give a precision of 0."""
    precisions = rows.filter(["precision", "precision_at_conf", "precision_2d_at_conf"])
    return (rows["gt_total"] > 0) | precisions.notna().any(axis=1)


def _listed(names: pd.Series) -> str:
    return "; ".join(dict.fromkeys(names))


def _is_no_weakness(view: ViewAnalysis, rows: pd.DataFrame) -> "pd.Series[bool]":
    """Buckets of leftovers, and classes or whole groups that are never predicted or labelled."""
    taxonomy, is_predicted = view.outcomes.taxonomy, predicted_classes(view)
    attempted = {
        "class": np.array(taxonomy.names)[is_predicted],
        "class_group": np.array([each.group for each in taxonomy.classes.values()])[is_predicted],
    }
    is_leftover = rows["kind"].isin(BREAKDOWNS) & rows["slice"].isin(["n/a", "unknown"])
    is_never = np.any(
        [(rows["kind"] == kind) & ~rows["slice"].isin(names) for kind, names in attempted.items()],
        axis=0,
    )
    return is_leftover | is_never | (rows["gt_total"] == 0)


def _with_support(view: ViewAnalysis, rows: pd.DataFrame) -> pd.DataFrame:
    """If the whole view has too few scenes, the headline says so, and not every cell."""
    if view.measures[0].scene_count >= MIN_SCENES:
        return rows
    return rows.drop(columns=rows.filter(regex="_scenes$").columns)


def interval_note(bootstrap: BootstrapSettings, count: int, unit: str = "scenes") -> str:
    if not bootstrap.resamples:
        return "There are no intervals, because bootstrap.resamples is 0."
    if count < MIN_SCENES:
        return f"There are no intervals: they take {MIN_SCENES} {unit}, and the data has {count}."
    return (
        f"Under a figure is its {bootstrap.level:.0%} interval, from resampling {count:,} {unit}."
        f" It has none if fewer than {MIN_SCENES} hold its objects, or if those are so uneven that"
        f" they are worth fewer than {MIN_EFFECTIVE_SCENES} of equal size."
    )


def by_space(
    views: Iterable[ViewAnalysis], language: Language = ENGLISH, spells_out: bool = False
) -> list[ViewTables]:
    groups: dict[Space, list[ViewAnalysis]] = {}
    for view in views:
        groups.setdefault(view.protocol.space, []).append(view)
    return [
        ViewTables(group, Terms(space, language), space, spells_out)
        for space, group in groups.items()
    ]


def why_no_3d(views: list[ViewAnalysis]) -> str | None:
    """The key of a message; None where there are 3D figures."""
    overall = [view.summary["overall"] for view in views]
    if any(figures["matched_3d"] or figures["matched_pos"] for figures in overall):
        return None
    if all(view.outcomes.labels["yaw"].isna().all() for view in views):
        return "no_3d.labels"
    return "no_3d.matches" if any(view.outcomes.has_3d for view in views) else "no_3d.model"


def _costs_by_kind(view: ViewAnalysis) -> pd.DataFrame:
    """A row for all errors, one per range and one per class."""
    costs = view.tables["error_costs"]
    costs = costs[costs["cls_name"].isna() | (costs["range"] == ALL)]
    costs = costs.assign(
        errors_of=costs["cls_name"].fillna(costs["range"]), by_class=costs["cls_name"].notna()
    )
    names = ["by_class", "errors_of"]
    order = pd.MultiIndex.from_frame(costs[names]).unique().sortlevel(0, sort_remaining=False)[0]
    wide = costs.pivot(index=names, columns="error_kind", values=cost_column(view.protocol))
    return wide.reindex(order, columns=ERROR_KINDS).reset_index("errors_of")
