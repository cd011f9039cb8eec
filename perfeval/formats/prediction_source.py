"""What a reader of predictions is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from perfeval.core.account import Account, Unit
from perfeval.core.box_frames import BoxLayout
from perfeval.core.dataset import Dataset
from perfeval.core.predictions import Origin
from perfeval.core.settings.labels import ProjectionSettings
from perfeval.formats.frame_names import resolve_names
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

    def of_known_frames(self, dataset: Dataset) -> "Found":
        """With frames named as the data set names them, and without the rows of other frames."""
        account = self.account.copy()
        if not account.read["predictions", "rows"]:  # a reader that counts nothing drops nothing
            account.take_in("predictions", "rows", len(self.rows))
        if self.rows["frame_name"].isin(dataset.frames["frame_name"]).all():
            return replace(self, account=account)
        names = resolve_names(self.rows["frame_name"], dataset.known_frames, "predictions")
        chosen = names.isin(dataset.frames["frame_name"]).to_numpy()
        leave_out_other_frames(account, "rows", names[~chosen], dataset.unchosen["frame_name"])
        as_written = self.as_written
        if as_written is not None:
            frames = resolve_names(as_written["frame_name"], dataset.known_frames, "predictions")
            as_written = as_written.assign(frame_name=frames)
            as_written = as_written[frames.isin(dataset.frames["frame_name"])]
        return replace(
            self,
            rows=self.rows.assign(frame_name=names.array)[chosen],
            unknown_frames=[*self.unknown_frames, *sorted(names[~chosen].unique())],
            account=account,
            as_written=as_written,
        )


def leave_out_other_frames(
    account: Account, unit: Unit, names: "pd.Series[str]", unchosen: "pd.Series[str]"
) -> None:
    """`names` has the frame of each row or file. The user chose to do without the `unchosen`."""
    known = names.isin(unchosen)
    why = "the frame is not among the chosen ones"
    account.leave_out("predictions", unit, "not_chosen", known.sum(), why, names[known].unique())
    account.leave_out(
        "predictions",
        unit,
        "unknown_frame",
        (~known).sum(),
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
