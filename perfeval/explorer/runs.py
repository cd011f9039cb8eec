"""The runs that are explored, and their tables for the view and confidence of an address."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from perfeval.comparison.stored_images import absent_images
from perfeval.comparison.stored_objects import ObjectFiles, StoredObjects
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Ints
from perfeval.evaluation.conditions import sql_name
from perfeval.explorer.address import CONF_KEYS, Address
from perfeval.explorer.changes import NO_PARTNER, WORSE, paired
from perfeval.explorer.fit import require_same_sight, scoring_warnings
from perfeval.explorer.table import IGNORED, Table
from perfeval.formats.table.predictions import FILE_NAME as PREDICTIONS_FILE
from perfeval.formats.table.predictions import stored_origin
from perfeval.io.parquet import write_parquet
from perfeval.io.textfiles import read_parquet
from perfeval.store.folder import read_config

KEPT_TABLES = 3
IMAGES_TRIED = 200


@dataclass(frozen=True)
class Run:
    reference: str  # as the user named it
    stored: StoredObjects

    @property
    def model(self) -> str:
        return str(self.stored.summary.get("model") or self.reference)

    @property
    def findings(self) -> list[dict[str, Any]]:
        return list(self.stored.summary.get("findings") or [])

    @cached_property
    def has_images(self) -> bool:
        paths = self.stored.frames["image_path"].dropna()
        return any(Path(path).is_file() for path in paths[:: len(paths) // IMAGES_TRIED + 1])

    def written(self) -> int | None:
        """When its predictions were, in nanoseconds. None if they are gone."""
        try:
            return (self.stored.folder / PREDICTIONS_FILE).stat().st_mtime_ns
        except OSError:
            return None

    def conf_in(self, view: str) -> float | None:
        """The run's own. None if it has a threshold for each class."""
        summary = self.stored.summary
        of_view = summary.get("rois", {}).get(view) or summary.get(view) or {}
        if of_view.get("class_conf"):
            return None
        conf = of_view["conf"] if "conf" in of_view else read_config(self.stored.folder).get("conf")
        return None if conf is None else float(conf)

    @cached_property
    def conf_range(self) -> tuple[float, float]:
        """Scores need not lie between 0 and 1."""
        path = self.stored.folder / PREDICTIONS_FILE
        scores = pd.read_parquet(path, columns=["confidence"])["confidence"].to_numpy()
        low, high = np.floor(scores.min(initial=0)), np.ceil(scores.max(initial=1))
        origin = stored_origin(path)
        floor = origin.score_floor if origin else None
        return float(np.ceil(floor * 100) / 100 if floor else low), float(high)


@dataclass
class Side:
    """One run in one view, at one confidence."""

    name: str
    run: Run
    conf: float | None  # None: the run's own
    files: ObjectFiles
    table: Table
    partners: Ints | None = None
    added: dict[str, str] = field(default_factory=dict)  # the columns that tell of both runs

    def partner(self, row: int) -> int | None:
        """The same object's row in the other run."""
        if self.partners is None or self.partners[row] == NO_PARTNER:
            return None
        return int(self.partners[row])

    def records_of_frame(self, frame: int) -> pd.DataFrame:
        start, end = self._records["sample_index"].searchsorted([frame, frame + 1])
        return self._records.iloc[start:end]

    @cached_property
    def _records(self) -> pd.DataFrame:
        return read_parquet(self.files.records_path).sort_values("sample_index", kind="stable")


class Runs:
    def __init__(
        self,
        folders: list[tuple[str, Path]],
        scratch: Path,
        view: str | None = None,
        image_root: str | None = None,
    ) -> None:
        """`folders` has one or two runs, each with what the user called it."""
        self.scratch, self._lock = scratch, Lock()
        self.runs = {
            name: Run(reference, StoredObjects(folder, scratch, image_root))
            for name, (reference, folder) in zip("ab", folders, strict=False)
        }
        self._written = {name: run.written() for name, run in self.runs.items()}
        first, *others = (run.stored.views for run in self.runs.values())
        self.views = [name for name in first if all(name in views for views in others)]
        if not self.views:
            raise InputError(
                f"The two runs share no view: a has {listing(first)}, and b has"
                f" {listing(others[0])}. Explore one at a time."
            )
        self.lone_views = {
            view: name
            for name, run in self.runs.items()
            for view in run.stored.views
            if view not in self.views
        }
        self.first_view = view or self.views[0]
        self._sides = lru_cache(KEPT_TABLES)(self._opened)
        # Opened now, so that what is wrong is said before a page is asked for.
        table = self.sides(Address())[self.listed(Address())].table
        self.identifiers = [sql_name(name) for name in table.columns]
        classes = table.bins("cls_name")
        commonest = np.bincount(classes.of_row[table.outcome != IGNORED], minlength=1).argmax()
        size = "range_m < 30" if "range_m" in table.filled_columns else "bbox_diag_px > 50"
        self.example = f"{classes.condition(int(commonest))} AND {size}"
        stored = [run.stored for run in self.runs.values()]
        self.warnings = scoring_warnings(*stored) if len(stored) > 1 else []
        for run in self.runs.values():
            if not run.has_images:
                self.warnings += absent_images(run.stored.frames, run.stored.frames)
        self.warnings = list(dict.fromkeys(self.warnings))

    def require_unchanged(self) -> None:
        """Else what was read of the old run would be mixed with the files of the new one."""
        for name, run in self.runs.items():
            if run.written() != self._written[name]:
                raise InputError(
                    f"{run.reference} has been removed or written anew. Start perfeval explore"
                    " again."
                )

    def sides(self, address: Address) -> dict[str, Side]:
        confs = tuple(address.number(CONF_KEYS[name]) for name in self.runs)
        with self._lock:
            return self._sides(address.get("view", self.first_view), confs)

    def listed(self, address: Address) -> str:
        """The run whose objects are listed."""
        name = address.get("run", list(self.runs)[-1])
        if name not in self.runs:
            raise InputError(f"There is no run {name}. Choose from {listing(self.runs)}.")
        return name

    def _opened(self, view: str, confs: tuple[float | None, ...]) -> dict[str, Side]:
        if len(self.runs) > 1 and view not in self.views:
            raise InputError(
                f"Not both runs have a view {view}. Choose from {listing(self.views)}."
            )
        chosen = [
            (name, run, conf, run.stored.files(view, conf))
            for (name, run), conf in zip(self.runs.items(), confs, strict=True)
        ]
        if len(chosen) == 1:
            name, run, conf, files = chosen[0]
            return {name: Side(name, run, conf, files, Table(files.objects_path, files.objects()))}
        require_same_sight(self.runs["a"].stored, self.runs["b"].stored, view)
        pair, sides = paired(chosen[0][3].objects(), chosen[1][3].objects(), view), {}
        for name, run, conf, files in chosen:
            path, rows = Path(mkdtemp(dir=self.scratch), "changes.parquet"), pair.tables[name]
            write_parquet(path, rows[list(pair.added.values())])
            is_worse = rows[pair.added["change"]].isin(WORSE).to_numpy()
            table = Table(files.objects_path, rows, path, is_worse)
            sides[name] = Side(name, run, conf, files, table, pair.partners[name], pair.added)
        return sides
