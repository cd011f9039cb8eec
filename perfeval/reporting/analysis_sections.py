"""The folded sections of an analysis's report, each with a line that says what it holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from perfeval.core.messages import ENGLISH, Message
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.error_costs import ALL, cost_column
from perfeval.evaluation.fusion import FUSED
from perfeval.evaluation.spaces import Space
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting.account_report import account_section
from perfeval.reporting.analysis_tables import (
    ViewTables,
    by_space,
    interval_note,
    title_of,
    unpredicted_note,
    why_no_3d,
)
from perfeval.reporting.benchmark_report import benchmark_section
from perfeval.reporting.case_galleries import case_galleries
from perfeval.reporting.class_counts import predicted_classes
from perfeval.reporting.error_plots import map_caption
from perfeval.reporting.page import Block, Heading, Picture, Table
from perfeval.reporting.path_report import path_section
from perfeval.reporting.plain_words import bucket_title, counted, error_title, plain_notes
from perfeval.reporting.summaries import Files
from perfeval.reporting.terms import Terms

CASES, BENCHMARKS, COSTS = "Errors, case by case", "Benchmarks", "What errors cost"
GISTS = {
    "All figures": "Every overall figure in each view, and what it means.",
    "Classes": "Each class's figures, and what it is mistaken for.",
    "In the car's path": "Misses and false detections (phantoms) in the car's way.",
    "Distance and size": "How it does near and far, and on small objects.",
    "3D errors": "How far off the boxes are, by kind of object.",
    "Slices": "The figures on parts of the data, such as night or one camera.",
    COSTS: "Which kind of error takes the most average precision.",
    "Over time": "How soon objects are found, and how steadily.",
    "Choosing a confidence": "What each threshold gives in recall and precision.",
    "Input": "Where every frame, label and detection went.",
    "Training": "The losses and scores of each epoch.",
    "Data portrait": "What the labels hold, whatever the model does.",
}
WAIVED = {
    "difficulty": "the labels give no difficulty",
    "label_position": "the labels give no 3D position",
    "prediction_position": "the model gives no 3D position",
}
DISTANCES = {"z": "By depth along the camera's axis", "range_m": "By range on the ground"}
PLOTS = {
    "error_by_position": "the median error at each place, with its middle half shaded",
    "direct_vs_edge": "yaw errors of the box itself, and of the vehicle's bottom edge",
    "PR_curve": "precision against recall, as the confidence falls",
    "F1_curve": "the balance of precision and recall at each confidence",
    "P_curve": "the share of detections that are right at each confidence",
    "R_curve": "the share of objects that are found at each confidence",
    "confusion": "what each labelled class was taken for",
    "focused_confusion": "the same, for easy objects only",
}


@dataclass(frozen=True)
class Details:
    analysis: Analysis
    files: dict[str, Files]
    operating: list[Block]
    over_time: list[Block]
    run: str

    @cached_property
    def views(self) -> list[ViewAnalysis]:
        return list(self.analysis.views.values())

    @cached_property
    def groups(self) -> list[ViewTables]:
        return by_space(self.views, spells_out=True)

    @cached_property
    def pictures(self) -> list[Picture]:
        """The worst first."""
        ranked = [picture for drawn in self.files.values() for picture in drawn.pictures]
        return [picture for _, picture in sorted(ranked, key=lambda pair: pair[0])]

    @cached_property
    def path(self) -> list[Block]:
        events = {name: drawn.events for name, drawn in self.files.items()}
        return list(path_section(self.analysis, events))

    def sections(self) -> dict[str, list[Block]]:
        analysis = self.analysis
        curves = self._plots("PR_curve", "F1_curve", "P_curve", "R_curve")
        unmeasured = Heading("What could not be measured"), *self._unmeasured()
        return {
            "All figures": [*self._figures(), *unmeasured],
            BENCHMARKS: benchmark_section(analysis.benchmarks),
            "Classes": self._classes(),
            CASES: case_galleries(self.views, self.pictures, self.run),
            "In the car's path": self.path if _has_figures(self.path) else [],
            "Distance and size": self._distances(),
            "3D errors": [] if why_no_3d(self.views) else self._errors_3d(),
            "Slices": self._slices(),
            COSTS: self._costs(),
            "Over time": self.over_time if _has_figures(self.over_time) else [],
            "Choosing a confidence": [*self.operating, Heading("Curves"), curves],
            "Input": account_section(analysis.inputs, analysis.view_accounts),
        }

    def gists(self) -> dict[str, str]:
        scores = "; ".join(score.title for score in self.analysis.benchmarks.scores)
        return GISTS | {
            BENCHMARKS: f"{scores}.",
            CASES: self._errors_gist(),
            COSTS: self._costs_gist(),
        }

    def warnings(self) -> list[str]:
        of_views = (
            f"{title_of(view)}: {note}"
            for view in self.views
            for note in self.analysis.notes_of(view)
            if note.warns
        )
        return [*of_views, *(str(note) for note in self.analysis.notes if note.warns)]

    def _figures(self) -> Iterator[Block]:
        config, dataset = self.analysis.inputs.config, self.analysis.inputs.dataset
        unit = "scenes" if dataset.has_scenes else "frames"
        yield (
            "A view is one way of matching detections to labels. Its short name, in brackets, is"
            " its folder and the start of its keys in MLflow. "
            + interval_note(config.bootstrap, dataset.frames["scene"].nunique(), unit)
        )
        yield unpredicted_note(self.views[0])
        for group in self.groups:
            yield group.headline()
            yield from (_told(self.analysis.notes_of(view), view) for view in group.views)
            if group.space is Space.IMAGE:
                windows = "; ".join(map(_window, (v for v in group.views if v.name != FUSED)))
                yield (
                    "These views match 2D boxes within a region of interest (ROI), in each camera"
                    f" by itself. In the first frame, {windows}."
                )
        yield from self._fusion_gain()

    def _unmeasured(self) -> Iterator[Block]:
        yield from (str(note) for note in self.analysis.notes if not note.warns)
        if reason := why_no_3d(self.views):
            yield ENGLISH.say(reason)
        if not _has_figures(self.path):
            yield from self.path

    def _classes(self) -> list[Block]:
        return [
            *_joined(group.classes() for group in self.groups),
            Heading("What is taken for what"),
            "A row is a labelled class, and a column is what the model said. The last column is"
            f" the misses, and the last row the false detections. {self._easy_note()}",
            self._plots("confusion", "focused_confusion"),
        ]

    def _distances(self) -> list[Block]:
        return [
            unpredicted_note(self.views[0]),
            *(
                group.breakdown("distance_bin", DISTANCES[group.views[0].protocol.distance])
                for group in self.groups
                if any(_has_distances(view) for view in group.views)
            ),
            self._plots("birds_eye_errors"),
            *self._breakdowns("bbox_diag_bin", "By the diagonal of the 2D box"),
        ]

    def _slices(self) -> list[Block]:
        conditions = self.analysis.inputs.config.slices.items()
        weakest = [*_joined(group.weakest() for group in self.groups)]
        return [
            unpredicted_note(self.views[0]),
            *(f"The slice {name} is where {condition}" for name, condition in conditions),
            *_joined(group.slices() for group in self.groups),
            Heading(ENGLISH.say("heading.weakest")),
            "The classes, buckets and slices whose recall or precision is most clearly below the"
            " overall one. A gap is a slice's figure minus the overall one."
            " Among so many, some differ by chance: only the findings allow for that."
            if weakest
            else "",
            *weakest,
        ]

    def _costs(self) -> list[Block]:
        tables = [*_joined(group.error_costs() for group in self.groups)]
        if not any(len(table.header) > 1 for table in tables):
            return []
        return [
            "The average precision that correcting one kind of error alone would gain, as TIDE"
            " defines it: among all objects, within a range, and per class.",
            *tables,
        ]

    def _errors_3d(self) -> list[Block]:
        blocks: list[Block] = [
            "A model that misses hard objects gets smaller 3D errors, so read them beside recall.",
            *self._breakdowns("class_group", "By kind of object"),
            self._plots("error_by_position"),
            *self._breakdowns("face_visibility", "Vehicles, by the sides that they show"),
            *self._breakdowns("cut_status", "By whether the view's edge cuts the vehicle"),
        ]
        if edges := [*_joined(group.edges() for group in self.groups)]:
            blocks += [
                Heading(ENGLISH.say("heading.edges")),
                "A vehicle's yaw and length can be read directly from the predicted box, or from"
                " the bottom edge of its side in the image. These compare the two.",
                *edges,
                self._plots("direct_vs_edge"),
            ]
        return blocks

    def _errors_gist(self) -> str:
        view = self.views[0]
        return (
            f"{title_of(view)}: {counted(len(view.misses), 'missed object')} and"
            f" {counted(len(view.false_positives), 'false detection')}, over all classes."
        )

    def _costs_gist(self) -> str:
        view = self.views[0]
        rows = view.tables["error_costs"]
        names = np.array(view.outcomes.taxonomy.names)[predicted_classes(view)]
        rows = rows[rows["cls_name"].isin(names) & (rows["range"] == ALL)]
        costs = rows.groupby("error_kind", observed=True)[cost_column(view.protocol)].mean()
        if not (costs > 0).any():
            return GISTS[COSTS]
        costliest = error_title(str(costs.idxmax()))
        return (
            f'{title_of(view)}: "{costliest}" costs the most, {costs.max():.3f}'
            " of average precision over the classes that it predicts."
        )

    def _plots(self, *names: str) -> list[Picture]:
        return [
            Picture(path, _caption(name, view))
            for name in names
            for view in self.views
            if (path := self.files[view.name].plots.get(name))
        ]

    def _breakdowns(self, kind: str, title: str) -> list[Table]:
        return [group.breakdown(kind, title) for group in self.groups]

    def _easy_note(self) -> str:
        note = "Easy objects are fully visible, near the camera's axis and within the focus range."
        first_roi = next(view for view in self.views if view.protocol.is_roi)
        if waived := first_roi.summary["focused_classification_summary_2d"]["waived"]:
            note += (
                f" Some of those tests are waived: {'; '.join(WAIVED[name] for name in waived)}."
            )
        return note

    def _fusion_gain(self) -> Iterator[str]:
        """Against the first ROI, if that sees the same objects."""
        views = self.analysis.views
        first, fused = views[next(iter(self.analysis.inputs.config.roi))], views.get(FUSED)
        if fused is None or (first.outcomes.windows != fused.outcomes.windows).any():
            return
        before, after = (
            view.tables["slices"].query("kind == 'range'").iloc[-1] for view in (first, fused)
        )
        terms = Terms(Space.IMAGE)
        changes = ", ".join(
            f"{title} from {terms.number(key, before[key])} to {terms.number(key, after[key])}"
            for key, title in (("recall", "recall"), ("precision", "precision"), ("ap50", "AP50"))
            if pd.notna(after[key])
        )
        if changes:
            distance = bucket_title(str(after["slice"]))
            yield (
                f"At a distance {distance}, adding the other ROIs to {title_of(first)} takes"
                f" {changes}."
            )


def _caption(plot: str, view: ViewAnalysis) -> str:
    return f"{title_of(view)}: {PLOTS[plot]}." if plot in PLOTS else map_caption(view)


def _has_distances(view: ViewAnalysis) -> bool:
    return bool(view.outcomes.labels[view.protocol.distance].notna().any())


def _joined(tables: Iterable[list[Table]]) -> Iterator[Table]:
    return (table for of_group in tables for table in of_group)


def _has_figures(blocks: list[Block]) -> bool:
    return not all(isinstance(block, str) for block in blocks)


def _told(notes: list[Message], view: ViewAnalysis) -> str:
    """Those that warn are on the first screen."""
    text = " ".join(str(note) for note in notes if not note.warns)
    return plain_notes(text, view.outcomes.settings.roi)


def _window(view: ViewAnalysis) -> str:
    left, top, right, bottom = view.outcomes.windows[0].astype(int)
    return f"{title_of(view)} spans x {left} to {right} and y {top} to {bottom} px"
