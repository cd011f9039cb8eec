"""Findings for people: as cards with a picture each, as Markdown, and on the terminal."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from perfeval.comparison.comparing import Comparison
from perfeval.core.messages import ENGLISH, Language, Message
from perfeval.evaluation.analysis import named
from perfeval.evaluation.findings.finding import Finding, Findings
from perfeval.evaluation.findings.questions import FALSE, family_of
from perfeval.evaluation.findings.sentences import percent
from perfeval.evaluation.objects import column_names, detections_as_objects, labels_as_objects
from perfeval.evaluation.outcomes import Outcomes
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting.find_report import find_command
from perfeval.reporting.object_pictures import FrameObjects
from perfeval.reporting.page import Card, Code, Picture, markdown_text
from perfeval.reporting.plain_words import view_title

FOLDER = "findings"
MOST_CONDITION_CHARS = 200  # outside a command. A longer one lists dozens of classes


def analysis_cards(analysis: Analysis, out: Path, run_id: str | None) -> list[Card]:
    views = {name: view.outcomes for name, view in analysis.views.items()}
    folder = out / FOLDER if analysis.inputs.config.visuals.enabled else None
    return list(_cards(analysis.findings, views, run_id or str(out), folder))


def comparison_cards(
    comparison: Comparison, out: Path, run_b: str, pictures: bool = True
) -> list[Card]:
    """Pictures and commands are of b. `run_b` is its id or folder."""
    views = {name: pair.b for name, pair in comparison.pairs.items()}
    return list(_cards(comparison.findings, views, run_b, out / FOLDER if pictures else None))


def cards_note(findings: Findings) -> str:
    """Empty if there was no search."""
    return findings.note_in(ENGLISH)


def findings_markdown(findings: Findings, language: Language) -> str:
    space = language.say("finding.space")
    items = (
        f"{rank}. {markdown_text(finding.told_in(language) + space + _support(finding, language))}"
        f" {_code_span(finding.where) if _is_short(finding) else language.say('finding.long')}"
        for rank, finding in enumerate(findings.found, 1)
    )
    return "\n\n".join(filter(None, ["\n".join(items), markdown_text(findings.note_in(language))]))


def findings_table(findings: Findings) -> pd.DataFrame:
    rows = [
        {
            "rank": rank,
            "text": finding.text,
            **finding.summary,
            "also_in": " ".join(finding.also_in),
        }
        for rank, finding in enumerate(findings.found, 1)
    ]
    return pd.DataFrame(rows)


def tell_findings(findings: Findings) -> None:
    if findings.found:
        print(ENGLISH.say("heading.findings"))
    for rank, finding in enumerate(findings.found, 1):
        where = finding.where if _is_short(finding) else ENGLISH.say("finding.long")
        print(f"{rank:3}. {finding.text}\n     {finding.view}: {where}")
    if findings.notes:
        print(cards_note(findings))


def _is_short(finding: Finding) -> bool:
    return len(finding.where) <= MOST_CONDITION_CHARS


def _cards(
    findings: Findings, views: Mapping[str, Outcomes], run: str, folder: Path | None
) -> Iterator[Card]:
    for rank, finding in enumerate(findings.found, 1):
        picture = _picture(finding, views[finding.view], folder / f"{rank}.jpg") if folder else None
        # The command line takes a value that begins with a quote for one that is quoted.
        where = finding.error_where
        command = find_command(run, finding.view, f"({where})" if where[0] == '"' else where)
        yield Card(finding.text, _support(finding, ENGLISH), picture, Code(command))


def _support(finding: Finding, language: Language) -> str:
    ending = ".paired" if finding.is_paired else ""
    counted = "counted.false" if finding.kind == FALSE else "counted"
    spread = "spread.one" if finding.scenes == 1 else "spread"
    spread = spread if finding.has_scenes else "spread.no_scenes"
    values = {
        "view": view_title(finding.view, finding.rois, language),
        "counted": language.say(f"finding.{counted}", count=finding.objects),
        "spread": language.say(f"finding.{spread}", count=finding.scenes),
        "wrong": language.say(f"finding.wrong.{family_of(finding.kind)}"),
    }
    parts = [Message(f"finding.support{ending}", finding.summary | values)]
    if finding.low is not None and finding.high is not None:
        low, high = (
            f"{100 * bound:+.1f}" if finding.is_paired else percent(bound)
            for bound in (finding.low, finding.high)
        )
        parts.append(Message(f"finding.interval{ending}", {"low": low, "high": high}))
    if views := [view_title(name, finding.rois, language) for name in finding.also_in]:
        parts.append(Message("finding.also_in", {"views": views}))
    return language.say("finding.space").join(part.told_in(language) for part in parts)


def _picture(finding: Finding, outcomes: Outcomes, path: Path) -> Picture:
    typical, names = finding.typical, column_names(outcomes.inputs)
    labels, unmatched, records = (
        rows[rows["sample_index"] == typical.sample_index]
        for rows in (outcomes.matches.labels, outcomes.unmatched, outcomes.records)
    )
    parts = [
        labels_as_objects(outcomes, labels, names),
        detections_as_objects(outcomes, unmatched[unmatched["false_at_conf"]], names),
    ]
    objects = pd.concat(parts, ignore_index=True)
    is_typical = objects[typical.column].eq(typical.number).fillna(False)
    row = objects.index[is_typical & ((objects["outcome"] == "false") == typical.is_false)][0]
    in_metres = not outcomes.protocol.is_roi
    frame = FrameObjects.of(
        typical.sample_index, outcomes.frames, objects, named(records, outcomes), in_metres
    )
    caption = frame.save(row, path)
    whose = "In b, " if finding.is_paired else ""
    return Picture(path, f"{whose}{objects['frame_name'][row]} · {caption}")


def _code_span(text: str) -> str:
    """A user's names may hold backticks and line breaks."""
    fence = "`"
    while fence in text:
        fence += "`"
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"
