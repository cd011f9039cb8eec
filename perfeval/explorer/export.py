"""The selection as a zip of what `perfeval find` writes."""

from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from perfeval.core.settings.commands import FindConfig
from perfeval.evaluation.conditions import Condition
from perfeval.explorer.runs import Side
from perfeval.reporting.find_report import Selection, write_selection


def exported(side: Side, where: str, scratch: Path) -> IO[bytes]:
    """The columns that tell of both runs are in it only if the condition reads one."""
    condition, rows = Condition.parsed("where", where, side.table.columns), side.table.rows
    holds = condition(rows[condition.columns])
    if not set(condition.columns) & set(side.added.values()):
        rows = rows.drop(columns=list(side.added.values()))
    run, usual = side.run, FindConfig()
    selection = Selection(run.reference, run.stored, side.files, where, side.conf, rows, holds)
    archive = TemporaryFile(dir=scratch)  # noqa: SIM115 - the response closes it
    with TemporaryDirectory(dir=scratch) as out, ZipFile(archive, "w", ZIP_DEFLATED) as packed:
        write_selection(selection, Path(out), usual.pictures, usual.seed)
        for path in sorted(Path(out).rglob("*")):
            packed.write(path, path.relative_to(out))
    archive.seek(0)
    return archive
