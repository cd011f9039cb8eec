"""A stored run's table of objects, in any of its views and at any confidence."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pyarrow.parquet as pq

from perfeval.comparison.stored_images import with_images_in
from perfeval.core.dataset import crowds_among
from perfeval.core.errors import InputError, listing
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match import match_all
from perfeval.evaluation.objects import objects_table
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.registry import views_of
from perfeval.io.parquet import write_parquet
from perfeval.io.textfiles import read_parquet
from perfeval.store.folder import INPUTS_FOLDER, read_summary
from perfeval.store.matches import read_matches
from perfeval.store.scored_run import ScoredRun, load_run

OBJECTS_FILE, RECORDS_FILE = "objects.parquet", "records.parquet"


@dataclass(frozen=True)
class ObjectFiles:
    view: str
    is_roi: bool  # else it matches in metres
    objects_path: Path
    records_path: Path  # has the box of the detection that found each label

    def objects(self) -> pd.DataFrame:
        return read_parquet(self.objects_path)

    def records(self, sample_indices: list[int]) -> pd.DataFrame:
        if not sample_indices:
            return pq.read_schema(self.records_path).empty_table().to_pandas()
        return pd.read_parquet(self.records_path, filters=[("sample_index", "in", sample_indices)])


class StoredObjects:
    """What the folder lacks is made from its inputs, once, into `scratch`."""

    def __init__(self, folder: Path, scratch: Path, image_root: str | None = None) -> None:
        self.folder, self.scratch, self.summary = folder, scratch, read_summary(folder)
        self.image_root = image_root  # where its images are now, if they have moved
        self._files: dict[tuple[str, float | None], ObjectFiles] = {}
        # Format 1 counted copies twice, and a run of `track` has no such tables.
        self._has_tables = self.summary.get("format_version", 1) >= 2 and all(
            (folder / view / OBJECTS_FILE).exists() for view in self.summary.get("rois") or [""]
        )
        if not (folder / INPUTS_FOLDER).is_dir():
            load_run(folder)  # which says why it cannot

    @cached_property
    def run(self) -> ScoredRun:
        return load_run(self.folder)

    @cached_property
    def frames(self) -> pd.DataFrame:
        """By `sample_index`."""
        if self._has_tables:
            frames = read_parquet(self.folder / INPUTS_FOLDER / "frames.parquet")
        else:
            frames = self.run.inputs.dataset.frames
        return with_images_in(frames, self.image_root)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """As the data set has them: of every class, and not cut to an ROI."""
        if self._has_tables:
            return read_parquet(self.folder / INPUTS_FOLDER / "labels.parquet")
        return self.run.inputs.dataset.objects

    @cached_property
    def crowds(self) -> "pd.Series[bool]":
        """Of the `labels`."""
        return crowds_among(self.labels, self.summary["data"]["family"])

    @cached_property
    def views(self) -> dict[str, bool]:
        """Whether each is an ROI. The ROIs come first."""
        if self._has_tables:
            stored = sorted(path.parent.name for path in self.folder.glob(f"*/{OBJECTS_FILE}"))
            rois = dict.fromkeys(self.summary["rois"], True)
            return rois | {name: False for name in stored if name not in rois}
        protocols = sorted(views_of(self.run.inputs)[0], key=lambda view: not view.is_roi)
        return {view.name: view.is_roi for view in protocols}

    def files(self, view: str | None = None, conf: float | None = None) -> ObjectFiles:
        """By default of the first ROI, at the run's own confidence or thresholds."""
        view = view or next(iter(self.views))
        if view not in self.views:
            reason = self.summary.get("absent_views", {}).get(view, f"There is no view {view}.")
            raise InputError(f"{reason} Choose from {listing(self.views)}.")
        if (view, conf) not in self._files:
            is_stored = self._has_tables and conf is None
            place = self.folder / view if is_stored else self._made(view, conf)
            self._files[view, conf] = ObjectFiles(
                view, self.views[view], place / OBJECTS_FILE, place / RECORDS_FILE
            )
        return self._files[view, conf]

    def _made(self, view: str, conf: float | None) -> Path:
        inputs = self.run.inputs if conf is None else _at_confidence(self.run.inputs, conf)
        protocol = next((each for each in views_of(inputs)[0] if each.name == view), None)
        if protocol is None:
            raise InputError(f"The protocol of the view {view} is not installed. Install it.")
        stored = read_matches(self.folder / view, protocol) if conf is None else None
        matches = stored or match_all(inputs, [protocol])[view]
        place = Path(mkdtemp(dir=self.scratch))
        write_parquet(place / OBJECTS_FILE, objects_table(outcomes_of(protocol, matches, inputs)))
        write_parquet(place / RECORDS_FILE, matches.records)
        return place


def _at_confidence(inputs: Inputs, conf: float) -> Inputs:
    origin = inputs.predictions.origin
    if origin.score_floor and conf < origin.score_floor:
        raise InputError(
            f"conf={conf:g} is below {origin.score_floor:g}, where the predictions of {origin.name}"
            " were cut off. Raise conf, or run the model again."
        )
    rois = {name: replace(roi, conf=None) for name, roi in inputs.config.roi.items()}
    return replace(inputs, config=replace(inputs.config, conf=conf, roi=rois), thresholds=None)
