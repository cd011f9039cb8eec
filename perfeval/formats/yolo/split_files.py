"""The images of a split and their label files, found as Ultralytics finds them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from perfeval.core.account import EXAMPLES, Account
from perfeval.core.errors import InputError, listing
from perfeval.formats.data_yaml import SPLITS, DataYaml, locate, only_place
from perfeval.formats.prediction_source import NAMES_FILE
from perfeval.io.images import IMAGE_SUFFIXES, is_image
from perfeval.io.textfiles import numbered_lines


@dataclass
class SplitFiles:
    # By image, which may not exist if a list names it. None for an image without a label file.
    label_files: dict[Path, Path | None] = field(default_factory=dict)
    text_files: set[Path] = field(default_factory=set)  # all that lie where labels do


def split_files(spec: DataYaml, split: str, account: Account) -> SplitFiles:
    found = SplitFiles()
    repeated, shared, unseen = [], [], []
    for name in SPLITS if split == "all" else (split,):
        of_split = set()
        for entry in spec.entries[name]:
            place = locate(entry, spec, account)
            if place.is_dir():
                images = _in_folder(place, account)
                found.text_files.update(_text_files_of_folder(place))
            else:
                images = _in_list(place, account)
                found.text_files.update(_text_files_of_list([image for image, _ in images]))
            account.take_in("frames", "rows", len(images))
            for image, as_in_ultralytics in images:
                if image in of_split:
                    repeated.append(image)
                elif image in found.label_files:
                    shared.append(image)
                else:
                    first, second = label_path(as_in_ultralytics), label_path(image)
                    if os.path.isfile(first):
                        is_same = first == second or (second.is_file() and first.samefile(second))
                        found.label_files[image] = second if is_same else first.absolute()
                    elif os.path.isfile(second):
                        found.label_files[image] = second
                        unseen.append(second)
                    else:
                        found.label_files[image] = None
                of_split.add(image)

    lists = {Path(entry).name for entries in spec.entries.values() for entry in entries}
    found.text_files = {path for path in found.text_files if path.name not in (*lists, NAMES_FILE)}
    why, cure = "the split names the image again", f"Name each image once in {spec.file}."
    account.leave_out("frames", "rows", "repeated_image", len(repeated), why, repeated, cure)
    why = "an earlier split has the same image"
    account.leave_out("frames", "rows", "in_two_splits", len(shared), why, shared)
    if unseen:
        account.doubts.append(
            f"{len(unseen):,} label files are read that Ultralytics misses"
            f" ({listing(unseen, EXAMPLES)}), as it does beside a linked folder of images or for"
            " listed paths that begin with images/. Link each file, or begin such paths with ./."
        )
    return found


def label_path(image: Path) -> Path:
    return Path("/labels/".join(image.as_posix().rsplit("/images/", 1))).with_suffix(".txt")


def _walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Every file, also through links, unless they lead back to a folder above them."""
    real = os.path.realpath(folder)
    if real in above or not folder.is_dir():
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from error
    for entry in entries:
        if os.path.isdir(entry):
            yield from _walk(folder / entry.name, (*above, real))
        else:
            yield folder / entry.name


def _is_hidden(path: Path, folder: Path) -> bool:
    return any(part.startswith(".") for part in path.parts[len(folder.parts) :])


def _in_folder(folder: Path, account: Account) -> list[tuple[Path, Path]]:
    """Each image, and its path in Ultralytics, which resolves the folder's links."""
    files = [path for path in _walk(folder) if path.suffix.lower() != ".txt"]
    account.take_in("frames", "files", len(files))
    images, hidden, others = [], [], []
    for path in files:
        # The ._ twins that macOS puts into archives have an image's extension.
        if path.suffix.lower() not in IMAGE_SUFFIXES or path.name.startswith("._"):
            others.append(path)
        elif _is_hidden(path, folder):
            hidden.append(path)
        else:
            images.append(path)
    account.leave_out(
        "frames", "files", "not_an_image", len(others), "the file is no image", others
    )
    why = "the file or its folder is hidden"
    cure = "Ultralytics skips them too. Remove them, or the dot that begins the name."
    account.leave_out("frames", "files", "hidden", len(hidden), why, hidden, cure)
    real = folder.resolve()
    return [(image, real.joinpath(*image.parts[len(folder.parts) :])) for image in images]


def _in_list(file: Path, account: Account) -> list[tuple[Path, Path]]:
    """Each image, and its path in Ultralytics."""
    account.take_in("frames", "files", 1)
    folder, real_folder = file.parent, file.resolve().parent
    images, others = [], []
    for number, line in numbered_lines(file):
        line = line.replace("\\", "/")
        if Path(line).suffix.lower() not in IMAGE_SUFFIXES:
            others.append(f"{file.name}:{number}")
            continue
        if line.startswith("./"):
            written = real_folder / line
            places = [folder / line if os.path.exists(folder / line) else written]
        else:
            # Ultralytics starts from the working folder. CVAT calls the list's folder data/.
            written = Path(line)
            places = [folder / line, written, folder / line.removeprefix("data/")]
        cure = "Begin the line with ./, or give the whole path"
        image = only_place(dict.fromkeys(places), f"{file}, line {number}: {line}", cure)
        image = image or Path(os.path.abspath(places[0]))
        images.append((image, written if os.path.exists(written) else image))
    account.take_in("frames", "rows", len(others))
    why, cure = f"the line of {file} names no image", "Give each the image's extension."
    account.leave_out("frames", "rows", "not_an_image", len(others), why, others, cure)
    return images


def _text_files_of_folder(images: Path) -> Iterator[Path]:
    for folder in {images, label_path(images / "any.png").parent}:
        for path in _walk(folder):
            if path.suffix.lower() == ".txt" and not _is_hidden(path, folder):
                yield path


def _text_files_of_list(images: list[Path]) -> Iterator[Path]:
    """Without those of images that the list passes over, which may be another split's."""
    listed = set(images)
    for folder in {image.parent for image in images if os.path.isdir(image.parent)}:
        unlisted = {path.stem for path in folder.glob("*") if is_image(path) and path not in listed}
        for place in {folder, label_path(folder / "any.png").parent}:
            for path in place.glob("[!.]*.[tT][xX][tT]"):
                if path.stem not in unlisted:
                    yield path
