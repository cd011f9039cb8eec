"""Which JSON files under a root hold the labels of a split."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from perfeval.core.account import Account
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.settings.labels import DataSettings
from perfeval.io.paths import existing_path

SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])", re.IGNORECASE)
MAX_DEPTH = 3  # of labels/box_track_20/val/ and images/100k/val/
MAX_OPENED = 50  # files of one folder, which may have one for each image


@dataclass(frozen=True)
class LabelSource:
    path: Path  # a JSON file, or a folder of them
    split: str | None  # that its name or its folder tells

    @property
    def files(self) -> list[Path]:
        return json_files(self.path)


def json_files(path: Path) -> list[Path]:
    """The file itself, or those of a folder without the hidden twins that macOS adds."""
    return sorted(path.glob("[!.]*.[jJ][sS][oO][nN]")) if path.is_dir() else [path]


def split_of(*names: str) -> str | None:
    """That of the first name which has one, such as instances_val2017 or valid."""
    found = next(filter(None, map(SPLIT_WORD.search, names)), None)
    return found[1].lower() if found else None


def folders_under(root: Path, depth: int = MAX_DEPTH, skipped: str = "") -> Iterator[Path]:
    """The root first."""
    yield root
    if not depth:
        return
    try:
        with os.scandir(root) as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir())
    except OSError:
        return
    for name in names:
        if not name.startswith((".", "__")) and name != skipped:
            yield from folders_under(root / name, depth - 1, skipped)


def sources_under(
    root: Path, fits: Callable[[Path], bool], depth: int, *, joins_folders: bool = False
) -> list[LabelSource]:
    """With `joins_folders`, the files of one folder are one source unless they name splits."""
    if root.is_file():
        return [LabelSource(root, split_of(root.stem))] if fits(root) else []
    sources = []
    for folder in folders_under(root, depth, skipped="images"):
        names = folder.relative_to(root).parts[::-1]
        files = json_files(folder)[:MAX_OPENED]
        fitting = [path for path in files if fits(path)]
        is_joined = joins_folders and split_of(folder.name) and fitting == files != []
        if is_joined and not any(split_of(path.stem) for path in files):
            sources.append(LabelSource(folder, split_of(*names)))
        else:
            sources += [LabelSource(path, split_of(path.stem, *names)) for path in fitting]
    return sources


def named_labels(root: Path, data: DataSettings) -> Path | None:
    """What the user pointed at, where that is more than the root's folder."""
    if data.labels != DataSettings.labels:
        return (root.parent if root.is_file() else root) / Path(data.labels).expanduser()
    return root if root.is_file() else None


def chosen_sources(
    root: Path,
    data: DataSettings,
    split: str,
    search: Callable[[Path], list[LabelSource]],
    account: Account,
) -> tuple[list[LabelSource], str]:
    """Also the split that they are: `all` for labels that are one set, whichever is asked for."""
    if named := named_labels(root, data):
        path = existing_path(named, "data.labels")
        if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz", ".xz"):
            raise InputError(f"{path} is an archive. Unpack it, and name the folder.")
        if not json_files(path):
            raise InputError(f"data.labels: {path} holds no JSON file. Name the labels' file.")
        account.take_in("labels", "files", len(json_files(path)))
        return [LabelSource(path, split_of(path.stem, path.parent.name))], "all"

    found = search(root)
    if not found:
        raise InputError(
            f"data.root: {root} has no labels of data={data.name}. Name their JSON file with"
            " data.labels=..."
        )
    splits = sorted({source.split for source in found if source.split})
    split = split if splits else "all"
    if split not in (*splits, "all"):
        raise EmptySplitError(
            f"split={split} is not in {root}, which has {listing(splits)}. Choose one of them, or"
            " name a file with data.labels=..."
        )
    wanted: list[str | None] = [split] if split != "all" else [*splits] or [None]
    chosen = [source for source in found if source.split in wanted]
    if len(chosen) > len(wanted):
        names = listing((source.path.relative_to(root) for source in chosen), 6)
        raise InputError(f"data.root: {root} has {names}. Choose one with data.labels=...")
    _count_files(found, chosen, root, split, account)
    return chosen, split


def _count_files(
    found: list[LabelSource], chosen: list[LabelSource], root: Path, split: str, account: Account
) -> None:
    for source in found:
        count, name = len(source.files), [source.path.relative_to(root)]
        account.take_in("labels", "files", count)
        if source in chosen:
            continue
        if source.split:
            why = f"they are not of split={split}"
            account.leave_out("labels", "files", "other_split", count, why, name)
        else:
            why, cure = "the name tells no split", "Name the labels' file with data.labels=..."
            account.leave_out("labels", "files", "unknown_split", count, why, name, cure)
