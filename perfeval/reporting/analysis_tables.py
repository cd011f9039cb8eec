"""The tables that the report and both summaries show. The registry says which figures they have."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from perfeval.core.messages import ENGLISH, Language
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.error_costs import ALL, cost_column
from perfeval.evaluation.error_kinds import ERROR_KINDS
from perfeval.evaluation.metric import NEITHER, Level
from perfeval.evaluation.registry import shown_at
from perfeval.evaluation.slices import NAMED
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.support import MIN_EFFECTIVE_SCENES, MIN_SCENES
from perfeval.reporting.class_counts import labels_by_class, predicted_classes
from perfeval.reporting.page import Cell, Table
from perfeval.reporting.plain_words import ERROR_KINDS as ERROR_WORDS
from perfeval.reporting.plain_words import kind_title, value_title, view_title
from perfeval.reporting.table_rows import (
    MOST_ROWS,
    has_objects,
    largest,
    most_rows,
    table_rows,
    weakest_rows,
)
from perfeval.reporting.terms import Row, Terms, is_blank, rows_of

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
MOST_LISTED = 6  # names in one cell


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
        language = self.terms.language
        rows: list[Row] = [
            {"order": order, "roi": self._name(view), "bucket": value_title(kind, name, language)}
            | figures
            for view in self.views
            for order, (name, figures) in enumerate(view.breakdowns[kind].items())
            if has_objects(figures)
        ]
        rows.sort(key=lambda row: row["order"])
        views = ["roi"] if len(self.views) > 1 or not self.spells_out else []
        if not views:
            title = ": ".join(filter(None, [self._name(self.views[0]), title]))
        table = self.terms.table_of(rows, ["bucket", *views, *self._shown(Level.BUCKET)], title)
        if not table.rows:
            return table
        cells = [
            [replace(name, order=row["order"]), *figures]
            for (name, *figures), row in zip(table.rows, rows, strict=True)
        ]
        return Table([Cell(kind_title(kind, language)), *table.header[1:]], cells, title)

    def classes(self) -> list[Table]:
        tables, columns = [], ["cls_name", *self._shown(Level.CLASS)]
        for view in self.views:
            rows, note = self._cut(
                view, "class_metrics", list(filter(has_objects, table_rows(view, "class_metrics")))
            )
            least = view.outcomes.settings.indicative.class_objects
            table = self._sized(view, rows, columns, f"Fewer than {least:,} objects")
            is_predicted = predicted_classes(view)
            for cells, row in zip(table.rows, rows, strict=True):
                if not is_predicted[row["cls_id"]]:
                    cells[0] = replace(cells[0], note="never predicted")
            tables.append(replace(table, note=note))
        return tables

    def slices(self, only_the_users: bool = False) -> list[Table]:
        tables = []
        for view in self.views:
            users = NAMED, *view.outcomes.settings.slice_by
            rows = [
                row
                for row in table_rows(view, "slices")
                if (has_objects(row) or row["kind"] == NAMED)
                and (row["kind"] in users or not only_the_users)
            ]
            rows, note = self._cut(view, "slices", rows)
            table = self._of_slices(view, [[row] for row in rows], self._shown(Level.SLICE))
            tables.append(replace(table, note=note))
        return tables

    def weakest(self) -> list[Table]:
        """By recall and by precision. Slices with the very same figures share a row."""
        tables = []
        for view, figure in product(self.views, ("recall", "precision")):
            if groups := weakest_rows(view, figure):
                table = self._of_slices(view, groups, ["gt_total", figure, f"{figure}_gap"])
                tables.append(
                    replace(table, title=f"{table.title}: {self.terms.title(figure).text}")
                )
        return tables

    def _cut(self, view: ViewAnalysis, name: str, rows: list[Row]) -> tuple[list[Row], str]:
        """The rows that there is room for, and a note if those are not all."""
        shown = largest(rows, most_rows(len(self.views)))
        return shown, cut_note(
            len(shown), len(rows), f"{view.name}/{name}.csv", self.terms.language
        )

    def _of_slices(self, view: ViewAnalysis, groups: list[list[Row]], keys: list[str]) -> Table:
        """A row for each group, which lists its slices."""
        language, least = self.terms.language, view.outcomes.settings.indicative
        rows = [
            {
                **group[0],
                "slice": self._listed(value_title(r["kind"], r["slice"], language) for r in group),
                "kind": self._listed(kind_title(row["kind"], language) for row in group),
            }
            for group in groups
        ]
        small = f"Fewer than {least.slice_objects:,} objects or {least.slice_scenes:,} scenes"
        return self._sized(view, rows, ["slice", "kind", *keys], small)

    def _listed(self, names: Iterable[str]) -> str:
        listed = list(dict.fromkeys(names))
        if (more := len(listed) - MOST_LISTED) > 1:
            listed[MOST_LISTED:] = [self.terms.language.say("and_more", count=more)]
        return "; ".join(listed)

    def _sized(self, view: ViewAnalysis, rows: Sequence[Row], keys: list[str], small: str) -> Table:
        """With a last column that marks the small samples, if there are any."""
        if not any(row["indicative"] for row in rows):
            return self.terms.table_of(rows, keys, self._name(view))
        table = self.terms.table_of(rows, [*keys, "indicative"], self._name(view))
        table.header[-1] = replace(table.header[-1], note=f"{small}, so its figures are a hint.")
        return table

    def error_costs(self) -> list[Table]:
        tables = []
        for view in self.views:
            of_ranges, of_classes = _costs_by_kind(view)
            of_classes, note = self._cut(view, "error_costs", of_classes)
            rows = [*of_ranges, *of_classes]
            keys = [key for key in ("errors_of", *ERROR_KINDS) if any(key in row for row in rows)]
            header = [
                Cell(ERROR_WORDS[key][0].capitalize(), ERROR_WORDS[key][1])
                if key in ERROR_WORDS
                else self.terms.title(key)
                for key in keys
            ]
            cells = self.terms.table_of(rows, keys).rows
            tables.append(Table(header, cells, self._name(view), note))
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
        compared = [row for row in rows if row["yaw_compare_count"]]
        shown = largest(compared, MOST_ROWS, "yaw_compare_count")
        table = self.terms.table_of(shown, ["cls_name", "roi", *EDGE_KEYS], say("large_vehicles"))
        note = cut_note(len(shown), len(compared), "summary.json", self.terms.language)
        return [self.side_by_side(EDGE_KEYS), replace(table, note=note)]

    def by_lateral_offset(self) -> list[Table]:
        tables, say = [], self.terms.language.say
        for view in self.views if self.space is Space.IMAGE else []:
            rows = [
                {**row, "bucket": say("lateral_bin", low=row["bin_low_m"], high=row["bin_high_m"])}
                for row in table_rows(view, "yaw_compare_signed_lateral_5m")
                if row["matched_3d"]
            ]
            tables.append(self.terms.table_of(rows, ["bucket", *LATERAL_KEYS], view.name))
        return tables


def title_of(view: ViewAnalysis, language: Language = ENGLISH) -> str:
    return view_title(view.name, view.outcomes.settings.roi, language)


def cut_note(shown: int, total: int, file: str, language: Language = ENGLISH) -> str:
    return language.say("rows_shown", shown=shown, total=total, file=file) if shown < total else ""


def unpredicted_note(view: ViewAnalysis, language: Language = ENGLISH) -> str:
    labels = labels_by_class(view)
    count, total = int(labels[~predicted_classes(view)].sum()), int(labels.sum())
    if count in (0, total):
        return ""
    return language.say("unpredicted", count=count, total=total, view=title_of(view, language))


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


def _costs_by_kind(view: ViewAnalysis) -> tuple[list[Row], list[Row]]:
    """A row for all errors and one per range, and then one per class."""
    costs, column = view.tables["error_costs"], cost_column(view.protocol)
    costs = costs[costs["cls_name"].isna() | (costs["range"] == ALL)]
    sizes = dict(zip(view.outcomes.taxonomy.names, labels_by_class(view), strict=True))
    of_ranges, of_classes = dict[str, dict[str, Any]](), dict[str, dict[str, Any]]()
    for cost in rows_of(costs[["cls_name", "range", "error_kind", column]]):
        if is_blank(name := cost["cls_name"]):
            row = of_ranges.setdefault(cost["range"], {"errors_of": cost["range"]})
        else:
            row = of_classes.setdefault(name, {"errors_of": name, "gt_total": sizes[name]})
        if not is_blank(cost[column]):
            row[cost["error_kind"]] = cost[column]
    return list(of_ranges.values()), list(of_classes.values())
