"""A run's predictions in the forms that the benchmarks' own tools and servers take."""

import logging
from pathlib import Path

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError
from perfeval.core.settings.scoring import BenchmarkSettings
from perfeval.evaluation.benchmark import Entry
from perfeval.evaluation.benchmarks.kitti_rows import kitti_results
from perfeval.evaluation.benchmarks.nuscenes_caveats import covers_full_circle
from perfeval.evaluation.benchmarks.nuscenes_submission import submission_of
from perfeval.formats.kitti.export import write_results
from perfeval.formats.nuscenes.export import write_submission

log = logging.getLogger(__name__)

KITTI_FOLDER, NUSCENES_FILE = "kitti-results", "nuscenes-submission.json"


def check_exports(settings: BenchmarkSettings, dataset: Dataset) -> None:
    """As far as that can be told before a model runs."""
    if "nuscenes" in settings.export and dataset.world is None:
        raise InputError(
            f"export: a nuScenes submission needs data in nuScenes' tables, and this is"
            f" {dataset.family}. Use data=nuscenes, or export=[kitti]."
        )


def write_exports(entry: Entry, settings: BenchmarkSettings, out: Path, *, tracks: bool) -> None:
    if "kitti" in settings.export:
        write_results(out / KITTI_FOLDER, kitti_results(entry), entry.dataset.frames["frame_name"])
    if "nuscenes" in settings.export:
        if not covers_full_circle(entry):
            log.warning(
                "%s has only what the chosen cameras see, so its score is not the model's. Add the"
                " others to data.cameras.",
                NUSCENES_FILE,
            )
        boxes, samples = submission_of(entry, tracking=tracks)
        write_submission(out / NUSCENES_FILE, boxes, samples, tracking=tracks)
