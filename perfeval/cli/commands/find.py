"""`find`: the objects of a stored run that fit a condition."""

from pathlib import Path
from tempfile import TemporaryDirectory

from perfeval.comparison.stored_objects import StoredObjects
from perfeval.core.settings.commands import FindConfig
from perfeval.reporting.find_report import Selection, write_selection
from perfeval.runs.artifacts import results_of
from perfeval.runs.run import Run
from perfeval.store.folder import write_config


def run(config: FindConfig, run: Run) -> None:
    with results_of(config.run, "run") as folder, TemporaryDirectory() as scratch:
        stored = StoredObjects(folder, Path(scratch), config.image_root)
        selection = Selection.of(config.run, stored, config.view, config.where, config.conf)
        run.describe(f"{stored.summary['model']} where {config.where}", config)
        run.log_metrics(selection.counts)
        write_config(run.out, config)
        write_selection(selection, run.out, config.pictures, config.seed, run.id)
    print(selection.answer)
