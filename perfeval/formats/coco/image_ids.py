"""Which frame an image_id means: a tool's serial number, or the image's stem as a number."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PureWindowsPath

from perfeval.core.account import EXAMPLES, Account
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.formats.frame_names import without_extension

ASK_FOR_ANNOTATIONS = (
    "Give prediction_classes the COCO annotation file that the results were made with, or give"
    " each entry its file_name."
)
# Of the frames, that may lie beyond the last id because nothing was detected in them.
MAX_SHARE_BEYOND = 0.1
MAX_DIGITS = 100


def names_of_image_ids(
    ids: Collection[str],
    annotated: Mapping[int | str, str],
    frame_names: Collection[str],
    path: Path,
    account: Account,
) -> dict[str, str]:
    """By id. A name that is no frame's is left to the caller, as in any file of predictions."""
    frames = _Frames(frame_names)
    listed = {key: annotated[key] for key in ids if key in annotated}
    differing = [key for key, name in listed.items() if _plain(_stem(name)) != _plain(key)]
    if unlisted := [key for key in ids if key not in listed]:
        if differing:
            raise InputError(
                f"{path} has the image ids {listing(unlisted, EXAMPLES)}, which the annotation"
                f" file lacks. If they are another split's, choose it. {ASK_FOR_ANNOTATIONS}"
            )
        if not listed:
            _check_that_ids_are_stems(unlisted, frames, path, account)

    twofold = [key for key in differing if frames.of_stem(key)]
    by_annotation = sum(bool(frames.of_stem(_stem(listed[key]))) for key in differing)
    if twofold and len(twofold) >= by_annotation:
        key = twofold[0]
        account.doubts.append(
            f"{len(twofold):,} image ids of {path} can be read in two ways: id {key} is"
            f" {listed[key]} in the annotation file, which is followed, but also fits the frame"
            f" {frames.of_stem(key)[0]}. If the ids are the images' names, give each entry its"
            " file_name or, unless data=coco, give prediction_classes a YAML map from id to name."
        )
    return listed | {key: frames.name_of_stem(key, path) for key in unlisted}


def doubt_early_end(ids: Collection[str], dataset: Dataset, path: Path, account: Account) -> None:
    """Each split may number its images from the start, so a smaller one's results fit too."""
    has_other_splits = any(entry.reason == "other_split" for entry in dataset.account.left_out)
    if not (dataset.numbering and has_other_splits and ids and all(map(_is_number, ids))):
        return
    last, chosen = max(map(int, ids)), set(dataset.frames["frame_name"])
    beyond = sum(
        _is_number(str(key)) and int(key) > last and name in chosen
        for key, name in dataset.numbering.frame_names.items()
    )
    if beyond > max(MAX_SHARE_BEYOND * len(chosen), 1):
        account.doubts.append(
            f"The image ids of {path.name} end at {last}, and {beyond:,} of the {len(chosen):,}"
            f" frames of split={dataset.split} have higher ones. If the results were made on"
            " another split, whose ids start anew, choose that split."
        )


def refuse_shared_names(names: Collection[str], frame_names: Collection[str], path: Path) -> None:
    """Ultralytics writes 1.jpg both for a/1.jpg and for b/1.jpg."""
    frames = _Frames(frame_names)
    for name in names:
        if PureWindowsPath(name).name == name and name not in frames.names:
            frames.name_of_stem(_stem(name), path)


class _Frames:
    def __init__(self, names: Collection[str]) -> None:
        self.names = set(names)
        self._by_stem = defaultdict(list)
        for name in sorted(names):
            self._by_stem[_plain(name.rpartition("/")[2])].append(name)
        self.numbers = [int(stem) for stem in self._by_stem if _is_number(stem)]

    def of_stem(self, stem: str) -> list[str]:
        return self._by_stem.get(_plain(stem), [])

    def name_of_stem(self, stem: str, path: Path) -> str:
        fitting = [stem] if stem in self.names else self.of_stem(stem)
        if len(fitting) > 1:
            raise InputError(
                f"{path} names the image {stem}, which fits the frames {listing(fitting, 4)}."
                " Give each entry a file_name with its folder."
            )
        # Frame 7 of a sequence must not pass for the image 000007.
        return fitting[0] if fitting and "/" not in fitting[0] else stem


def _check_that_ids_are_stems(
    ids: list[str], frames: _Frames, path: Path, account: Account
) -> None:
    """Serial numbers end near the number of frames. Stems of other splits go beyond it."""
    strange = [key for key in ids if not frames.of_stem(key)]
    if not strange or not all(_is_number(key) and key == _plain(key) for key in ids):
        return
    last = max(map(int, ids))
    beyond = sum(number > last for number in frames.numbers)
    finding = f"{len(strange):,} of the {len(ids):,} image ids in {path} name no frame"
    finding += f" ({listing(strange, EXAMPLES)})"
    if last <= len(frames.names) or beyond > MAX_SHARE_BEYOND * len(frames.names):
        raise InputError(f"{finding}, so they may be serial numbers. {ASK_FOR_ANNOTATIONS}")
    if len(strange) < len(ids):
        account.doubts.append(
            f"{finding}. The others are taken for the images' names, which is wrong if they are"
            f" serial numbers. {ASK_FOR_ANNOTATIONS}"
        )


def _stem(file_name: str) -> str:
    return without_extension(PureWindowsPath(file_name).name)  # which splits at both slashes


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS


def _plain(stem: str) -> str:
    """A number without its leading zeros."""
    return str(int(stem)) if _is_number(stem) else stem
