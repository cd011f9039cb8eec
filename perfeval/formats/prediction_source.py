"""What a reader of predictions is given, and what it gives back."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.account import Account, Unit
from perfeval.core.box_frames import BoxLayout
from perfeval.core.dataset import Dataset
from perfeval.core.geometry import Ints
from perfeval.core.predictions import Origin
from perfeval.core.settings.labels import ProjectionSettings
from perfeval.core.tables import is_among
from perfeval.formats.frame_names import Spellings
from perfeval.io.textfiles import numbered_lines, text_files

NAMES_FILE = "classes.txt"  # which labelling tools put among their text files


@dataclass(frozen=True)
class ClassNames:
    by_id: dict[int, str]
    ids_are_positions: bool  # in a list of names, which COCO JSON may count from 0 or from 1
    image_names: dict[int | str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PredictionSource:
    path: Path
    dataset: Dataset
    projection: ProjectionSettings
    class_names: Callable[[], ClassNames]  # for a format with class ids; refuses if none are known
    layout: BoxLayout = field(default_factory=lambda: BoxLayout("predictions"))


@dataclass(frozen=True)
class Found:
    rows: pd.DataFrame  # columns of DETECTIONS; the index names each row's place in the file
    unknown_frames: list[str] = field(default_factory=list)  # whose rows are left out
    origin: Origin | None = None
    world: pd.DataFrame | None = None  # WORLD_BOXES
    account: Account = field(default_factory=Account)
    as_written: pd.DataFrame | None = None  # KITTI_LINES
    unlisted_frames: list[str] = field(default_factory=list)  # as in Origin
    of_instants: bool = False  # likewise
    from_table: bool = False  # as in Predictions
    is_checked: bool = False  # its reader has chosen the frames, and refused bad boxes

    def of_known_frames(self, dataset: Dataset) -> "Found":
        """With frames named as the data set names them, and without the rows of other frames."""
        if self.is_checked:
            return self
        account = self.account.copy()
        if not account.read["predictions", "rows"]:  # a reader that counts nothing drops nothing
            account.take_in("predictions", "rows", len(self.rows))
        if is_among(self.rows["frame_name"], dataset.frames["frame_name"]).all():
            return replace(self, account=account)
        choice = FrameChoice.by("frame_name", dataset, "predictions")
        rows = choice.kept(self.rows)
        as_written = self.as_written
        if as_written is not None:
            as_written = FrameChoice.by("frame_name", dataset, "predictions").kept(as_written)
        unknown = [*self.unknown_frames, *choice.leave_out_others(account)]
        return replace(
            self, rows=rows, unknown_frames=unknown, account=account, as_written=as_written
        )


@dataclass
class FrameChoice:
    """Keeps the rows of the chosen frames, from any number of batches, and counts the others."""

    column: str  # that names a frame, or an instant
    chosen: "pd.Series[str]"
    unchosen: "pd.Series[str]"
    spellings: Spellings
    others: Counter[str] = field(default_factory=Counter)

    @classmethod
    def by(cls, column: str, dataset: Dataset, source: object) -> "FrameChoice":
        chosen, unchosen = (each[column].dropna() for each in (dataset.frames, dataset.unchosen))
        return cls(column, chosen, unchosen, Spellings(pd.concat([chosen, unchosen]), source))

    def kept(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With their frames named as the data set names them."""
        given = rows[self.column]
        names = self.spellings.resolved(given)
        if names is given and self.unchosen.empty and names.notna().all():  # all are known
            return rows
        rows, is_chosen = rows.assign(**{self.column: names.array}), is_among(names, self.chosen)
        if is_chosen.all():
            return rows
        counts = names[~is_chosen].value_counts(sort=False)
        self.others.update(dict(zip(counts.index.tolist(), counts.tolist(), strict=True)))
        return rows[is_chosen]

    def leave_out_others(self, account: Account) -> list[str]:
        """After the last batch. Gives their frames."""
        names = pd.Series(list(self.others), dtype="str")
        counts = np.array(list(self.others.values()), np.int64)
        leave_out_other_frames(account, "rows", names, self.unchosen, counts)
        return sorted(self.others)


def leave_out_other_frames(
    account: Account,
    unit: Unit,
    names: "pd.Series[str]",
    unchosen: "pd.Series[str]",
    counts: Ints | None = None,
) -> None:
    """`names` has the frame of each row or file, or of so many `counts`.

    The user chose to do without the `unchosen`.
    """
    counts = np.ones(len(names), np.int64) if counts is None else counts
    known = is_among(names, unchosen)
    why, examples = "the frame is not among the chosen ones", names[known].unique()
    account.leave_out("predictions", unit, "not_chosen", counts[known].sum(), why, examples)
    account.leave_out(
        "predictions",
        unit,
        "unknown_frame",
        counts[~known].sum(),
        "the data set has no such frame",
        names[~known].unique(),
        "Correct the names, or choose the data set and split that they were made on.",
    )


def result_files(folder: Path) -> list[Path]:
    """KITTI's tools write their text files into data/, and Ultralytics into labels/."""
    places = (text_files(place) for place in (folder / "data", folder / "labels", folder))
    return [path for path in next(filter(None, places), []) if path.name != NAMES_FILE]


def leave_out_files_elsewhere(folder: Path, counted: set[Path], account: Account) -> None:
    """Text files in other folders than the results', which may be the ones that were meant."""
    texts = {path for path in folder.rglob("[!.]*.[tT][xX][tT]") if path.name != NAMES_FILE}
    elsewhere = sorted(texts - counted)
    account.take_in("predictions", "files", len(elsewhere))
    why = "the file is not among the other results"
    cure = "Put all results into one folder, with names that end in .txt."
    account.leave_out("predictions", "files", "elsewhere", len(elsewhere), why, elsewhere, cure)


def first_fields(folder: Path) -> list[str]:
    """Of the first line in a folder of results. Empty for anything else."""
    lines = (line for path in result_files(folder) for _, line in numbered_lines(path))
    return next(lines, "").split()
