"""summary.md and summary_zh.md: one layout, in two languages."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from perfeval.core.messages import CHINESE, ENGLISH, Language, Message
from perfeval.evaluation.checks import Check
from perfeval.evaluation.findings.finding import Findings
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting.analysis_tables import ViewTables, by_space, unpredicted_note, why_no_3d
from perfeval.reporting.benchmark_report import score_tables
from perfeval.reporting.findings_report import findings_markdown
from perfeval.reporting.page import Picture, Table, markdown_table, markdown_text
from perfeval.reporting.path_report import path_section

LANGUAGES = {"summary.md": ENGLISH, "summary_zh.md": CHINESE}
PICTURES_PER_VIEW, EVENT_PICTURES_PER_VIEW = 5, 2


@dataclass(frozen=True)
class Files:
    """What was drawn for one view."""

    plots: dict[str, Path]
    pictures: list[tuple[int, Picture]]  # each with its rank
    events: list[Picture] = field(default_factory=list)  # in the car's path


def write_summaries(analysis: Analysis, files: dict[str, Files], folder: Path) -> None:
    """Of the views in `files`."""
    for name, language in LANGUAGES.items():
        parts = _Writer(analysis, files, folder, language).parts()
        (folder / name).write_text("\n\n".join(filter(None, parts)) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class _Writer:
    analysis: Analysis
    files: dict[str, Files]
    folder: Path
    language: Language

    def parts(self) -> Iterator[str]:
        analysis, say = self.analysis, self.language.say
        views = [analysis.views[name] for name in self.files]
        groups = by_space(views, self.language)
        yield from self.opening()
        yield self.section("findings", findings_markdown(self.findings(), self.language))
        yield self.section(
            "checks", "\n".join(map(self.check, analysis.checks)), say("checks.footer")
        )
        yield self.section("headline", *self.headline(groups))
        yield self.section("benchmarks", *self.benchmark_tables())
        yield self.section("path", *self.path())
        yield self.section("classes", *(table for group in groups for table in group.classes()))
        yield self.section(
            "slices", *(table for group in groups for table in group.slices(only_the_users=True))
        )
        yield self.section("weakest", *(table for group in groups for table in group.weakest()))
        by_range = [group.breakdown("distance_bin") for group in groups]
        yield self.section("range", *by_range, *self.plots("birds_eye_errors"))
        if reason := why_no_3d(views):
            yield say(reason)
        else:
            yield self.section("groups", *(group.breakdown("class_group") for group in groups))
            by_offset = [table for group in groups for table in group.by_lateral_offset()]
            heading = "lateral" if by_offset else "errors"
            yield self.section(heading, *by_offset, *self.plots("error_by_position"))
            edges = [table for group in groups for table in group.edges()]
            yield self.section("edges", *edges, *self.plots("direct_vs_edge"))
        yield self.section("pictures", *self.pictures())

    def opening(self) -> Iterator[str]:
        inputs, say = self.analysis.inputs, self.language.say
        frames = inputs.dataset.frames
        title = say("title", model=inputs.predictions.origin.name, data=inputs.dataset.name)
        confs = (f"{self.analysis.views[name].protocol.conf:g}" for name in self.files)
        yield f"# {markdown_text(title)}"
        yield say(
            "scope",
            frames=len(frames),
            scenes=frames["scene"].nunique(),
            taxonomy=markdown_text(inputs.taxonomy.name),
            conf=say("by_class") if inputs.thresholds else " / ".join(dict.fromkeys(confs)),
            iou=inputs.config.iou,
            level=inputs.config.bootstrap.level,
        )
        if inputs.dataset.generated:
            yield say("generated")

    def findings(self) -> Findings:
        """They are ranked over all views, so a single view's summary has none."""
        is_whole = self.files.keys() == self.analysis.views.keys()
        return self.analysis.findings if is_whole else Findings()

    def check(self, check: Check) -> str:
        words = self.language.words
        return self.language.say(
            "check",
            name=check.name,
            question=words.get(f"check.{check.name}", ""),
            status=words.get(f"status.{check.status}", check.status),
            detail=markdown_text(check.detail),
        )

    def headline(self, groups: list[ViewTables]) -> Iterator[str | Table]:
        yield markdown_text(unpredicted_note(groups[0].views[0], self.language))
        for group in groups:
            yield group.headline()
            yield from (self.told(self.analysis.notes_of(view)) for view in group.views)
        yield self.told(self.analysis.notes)

    def benchmark_tables(self) -> Iterator[Table]:
        found = self.analysis.benchmarks
        for score in found.scores:
            yield from score_tables(found, score, self.language)

    def path(self) -> Iterator[str | Table]:
        worst = {name: drawn.events[:EVENT_PICTURES_PER_VIEW] for name, drawn in self.files.items()}
        for block in path_section(self.analysis, worst, self.language):
            if isinstance(block, list):
                yield from (self.image(picture.path, picture.caption) for picture in block)
            elif isinstance(block, str | Table):
                yield markdown_text(block) if isinstance(block, str) else block

    def told(self, notes: list[Message]) -> str:
        return markdown_text(" ".join(note.told_in(self.language) for note in notes))

    def section(self, key: str, *blocks: str | Table) -> str:
        texts = [block if isinstance(block, str) else _table(block) for block in blocks]
        heading = f"## {self.language.say(f'heading.{key}')}"
        return "\n\n".join([heading, *filter(None, texts)]) if any(texts) else ""

    def plots(self, name: str) -> list[str]:
        return [
            self.image(drawn.plots[name], self.language.say(f"plot.{name}"))
            for drawn in self.files.values()
            if name in drawn.plots
        ]

    def pictures(self) -> Iterator[str]:
        for drawn in self.files.values():
            worst = sorted(drawn.pictures, key=lambda ranked: ranked[0])[:PICTURES_PER_VIEW]
            yield from (self.image(picture.path, picture.caption) for _, picture in worst)

    def image(self, path: Path, text: str) -> str:
        return f"![{markdown_text(text)}]({quote(path.relative_to(self.folder).as_posix())})"


def _table(table: Table) -> str:
    if not table.rows:
        return ""
    return "\n\n".join(filter(None, [markdown_text(table.title), markdown_table(table)]))
