"""The output folder of `audit`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perfeval.comparison.audit.auditing import Audit
from perfeval.comparison.audit.signs import BOX, CLASS, KINDS, MISSING, SPURIOUS
from perfeval.reporting.audit_pictures import save_suspect
from perfeval.reporting.csv_files import write_csv
from perfeval.reporting.page import Block, Card, Cell, Gallery, Page, Picture, Table, Tile
from perfeval.reporting.picture_names import file_safe
from perfeval.reporting.plain_words import counted

TITLES = {
    MISSING: "Missing label",
    CLASS: "Wrong class",
    BOX: "Badly placed",
    SPURIOUS: "Spurious label",
}
MEANINGS = {
    MISSING: "An object seems to have no label.",
    CLASS: "A label seems to be of another class.",
    BOX: "A label seems to be beside its object.",
    SPURIOUS: "A label seems to be of nothing, or a second one.",
}
SCORE = (
    "These are suspects, not errors. The score only ranks them, and is no probability. Far down the"
    " list most will be the models' mistakes, so look at each before you change a label."
)
METHOD = (
    "Each reason adds points, or takes some away. A run counts by how often its boxes of that class"
    " and confidence lie on a label, so the scale of its scores plays no part. Its silence counts"
    " by how many such objects it finds. It says nothing of a class that it never predicts, or of"
    " a region that it never saw. For missing labels, the labelled objects of each class show how"
    " much each reason should count."
)


def counts(audit: Audit) -> dict[str, int]:
    by_kind = audit.suspects.rows["kind"].value_counts()
    return {"total": int(by_kind.sum()), **{kind: int(by_kind.get(kind, 0)) for kind in KINDS}}


def answer(audit: Audit) -> str:
    labels, found = audit.hearing.labels, counts(audit)
    among = f"{counted(len(labels), 'label')} in {counted(len(labels.frames), 'frame')}"
    if not found["total"]:
        return f"Nothing is suspect among {among}. That does not prove them right."
    parts = [counted(found[MISSING], "object") + " may lack a label"] if found[MISSING] else []
    if wrong := found["total"] - found[MISSING]:
        parts.append(f"{counted(wrong, 'label')} may be wrong")
    return f"{' and '.join(parts)}, among {among}."


def summary(audit: Audit, references: dict[str, str]) -> dict[str, Any]:
    """`references` has each run's id or folder, by its name."""
    labels = audit.hearing.labels
    return {
        "answer": answer(audit),
        "labels": len(labels),
        "frames": len(labels.frames),
        "suspects": counts(audit),
        "by_class": _by_class(audit).to_dict("index"),
        "in_ignored_regions": audit.suspects.in_regions,
        "runs": [
            {"run": references[witness.name], "model": witness.name, "classes": classes}
            for witness, classes in zip(audit.hearing.witnesses, _classes(audit), strict=True)
        ],
        "left_out": [
            {"run": references[name], "reason": why} for name, why in audit.left_out.items()
        ],
        "warnings": audit.warnings,
        "notes": [SCORE, *audit.notes],
    }


def write_audit(audit: Audit, out: Path, picture_count: int, run_id: str | None) -> None:
    rows, labels = audit.suspects.rows, audit.hearing.labels
    write_csv(out / "suspects.csv", audit.suspects.table)
    drawn = rows.groupby("kind").head(picture_count).index
    pictures = {row: _picture(rows.loc[[row]], audit, out / "pictures") for row in drawn}
    cards = [
        Card(
            _title(suspect),
            f"Rank {suspect['rank']:,}, in {suspect['frame_name']}. {suspect['reason']}",
            Picture(pictures[row].path, _title(suspect)) if row in pictures else None,
        )
        for row, suspect in rows.drop_duplicates("kind").iterrows()
    ]
    facets = pd.DataFrame({"kind": rows["kind"].map(TITLES), "class": rows["cls_name"]})
    gallery = Gallery(
        list(pictures.values()),
        facets.groupby(list(facets)).size().reset_index(name="count"),
        "suspects",
        [
            f"The pictures are of the first {picture_count:,} of each kind; pictures=N draws more."
            " suspects.csv has every suspect, with its reason."
        ],
    )
    sections: dict[str, list[Block]] = {
        "Suspects": [gallery] if pictures else [],
        "By class": [class_table(audit)] if len(rows) else [],
        "What was not checked": list(audit.notes),
        "How the runs count": [METHOD, _runs_table(audit)] if audit.hearing.witnesses else [],
    }
    dataset, found = audit.inputs.dataset, counts(audit)
    Page(
        f"Audit of the labels of {dataset.name}",
        {
            "Data": f"{dataset.name} (generated)" if dataset.generated else dataset.name,
            "Models": ", ".join(witness.name for witness in audit.hearing.witnesses) or "none",
            "Taxonomy": labels.taxonomy.name,
            "Run": run_id,
        },
        sections,
        answer=answer(audit),
        tiles_note=SCORE if len(rows) else "",
        tiles=[Tile(TITLES[kind], f"{found[kind]:,}", meaning=MEANINGS[kind]) for kind in KINDS],
        warnings=audit.warnings,
        cards=cards,
        cards_title="The first suspect of each kind",
        gists={
            "Suspects": "Pictures of the first ones, each with its reason",
            "By class": "How many labels and suspects each class has",
            "What was not checked": "Classes, regions and frames without evidence",
            "How the runs count": "What each model could see",
        },
        unfolded=["Suspects", "What was not checked"],
    ).write(out / "report.html")


def class_table(audit: Audit) -> Table:
    header = [Cell(text) for text in ("Class", "Labels", *TITLES.values())]
    rows = [
        [Cell(str(name)), *(_number(count) for count in row)]
        for name, row in _by_class(audit).iterrows()
    ]
    return Table(header, rows)


def _by_class(audit: Audit) -> pd.DataFrame:
    labels, rows = audit.hearing.labels, audit.suspects.rows
    names = labels.taxonomy.names
    table = pd.DataFrame({"labels": np.bincount(labels.cls_ids, minlength=len(names))}, names)
    for kind in KINDS:
        of_kind = rows["cls_name"][rows["kind"] == kind]
        table[kind] = of_kind.value_counts().reindex(names, fill_value=0)
    return table[table.sum(axis=1) > 0]


def _classes(audit: Audit) -> list[list[str]]:
    names = np.array(audit.hearing.labels.taxonomy.names)
    return [names[witness.sight.predicts].tolist() for witness in audit.hearing.witnesses]


def _runs_table(audit: Audit) -> Table:
    header = [
        Cell("Model"),
        Cell("Classes that it predicts"),
        Cell("Labels that it could see", "Those of its classes, in its frames and regions."),
        Cell("Without a box", "It has no believable box of any class on them."),
    ]
    rows = [
        [
            Cell(witness.name),
            Cell(", ".join(classes)),
            _number(np.isfinite(witness.missed).sum()),
            _number((witness.missed == 1).sum()),
        ]
        for witness, classes in zip(audit.hearing.witnesses, _classes(audit), strict=True)
    ]
    return Table(header, rows)


def _picture(row: pd.DataFrame, audit: Audit, folder: Path) -> Picture:
    suspect = row.iloc[0]
    path = folder / f"{suspect['rank']:06d}_{file_safe(suspect['frame_name'])}.jpg"
    title = f"{suspect['rank']:,}. {_title(suspect)}"
    save_suspect(row, audit.hearing, path, title)
    caption = (
        f"{title} · {suspect['frame_name']} · score {suspect['score']:.1f}. {suspect['reason']}"
    )
    return Picture(path, caption, {"kind": TITLES[suspect["kind"]], "class": suspect["cls_name"]})


def _title(suspect: pd.Series) -> str:
    name = suspect["cls_name"]
    if suspect["kind"] == CLASS:
        return f"Wrong class? {name} may be {suspect['other_cls_name']}"
    return f"{TITLES[suspect['kind']]}? {name}"


def _number(count: int) -> Cell:
    return Cell(f"{count:,}", number=float(count), mark="number")
