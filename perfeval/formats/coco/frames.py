"""The images of COCO files as frames: their names, files, videos and conditions."""

import re
from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.errors import InputError, listing
from perfeval.core.tables import CONDITION_FLAGS, FRAMES
from perfeval.formats.coco.annotations import Annotations
from perfeval.formats.frame_names import names_of_images, without_extension
from perfeval.formats.image_places import Parts, image_folders, image_paths, parts_of, with_sizes
from perfeval.formats.json_columns import columns_of_fields, under_free_names
from perfeval.formats.label_files import LabelSource
from perfeval.formats.tags import doubt_unread_conditions, with_tags_as_said
from perfeval.io.cells import in_schema_types

# Fields of an image that mean what they do in a table of frames.
UNDERSTOOD = ["frame_name", "scene", "camera", "time_s", "location", "tags", *CONDITION_FLAGS]
FRAME_NUMBERS = ["frame_id", "frame_index"]
LAST_NUMBER = re.compile(r"(\d{1,15})\D*$")
# What Label Studio puts before the name of an uploaded image, and Roboflow after it.
TOOLS_HASH = re.compile(r"^(?!\d{8})[0-9a-f]{8}-|_[A-Za-z]+\.rf\.\w+$")
ROBOFLOW_TAGS = "extra_user_tags"


def frames_of(
    files: dict[LabelSource, Annotations], root: Path, fps: float | None, account: Account
) -> pd.DataFrame:
    """Row for row with the files' images."""
    path = next(iter(files)).path
    images = pd.concat([file.images for file in files.values()], ignore_index=True)
    images = images.rename_axis("image")
    if images["image_id"].dtype == object:  # numbers in one file, and text in another
        images["image_id"] = images["image_id"].astype("str")
    fields = columns_of_fields([each for file in files.values() for each in file.image_fields])
    fields = fields.set_axis(images.index)
    if "tags" not in fields:
        fields = fields.rename(columns={ROBOFLOW_TAGS: "tags"})
    said, _ = in_schema_types(fields.filter(UNDERSTOOD), FRAMES, path)
    users = under_free_names(fields.drop(columns=list(said)), [*FRAMES, *images], "frames", account)
    doubt_unread_conditions(users, said, path, account)
    frames = said.reindex(columns=UNDERSTOOD).astype({name: FRAMES[name] for name in UNDERSTOOD})
    frames = with_tags_as_said(frames, frames["tags"], account)
    frames = pd.concat([frames, images, users], axis=1)

    sources = [source for source, file in files.items() for _ in range(len(file.images))]
    # Each split may have an image 1.jpg of its own.
    paths = [
        (source.split or "", *parts_of(name))
        for source, name in zip(sources, images["file_name"], strict=True)
    ]
    names = names_of_images(paths)
    frames["frame_name"] = frames["frame_name"].fillna(pd.Series(names, dtype="str"))
    if len(twice := frames["file_name"][frames["frame_name"].duplicated()]):
        raise InputError(
            f"{path} lists the image {twice.iloc[0]} twice, as Label Studio does for a task with"
            " two annotations. Keep one."
        )
    found: list[str | None] = []
    for source, file in files.items():
        depths = [name.count("/") + 1 for name in names[len(found) :][: len(file.images)]]
        depths = [max(depth - (len(files) > 1), 1) for depth in depths]
        folders = [*filter(None, [file.image_root]), *image_folders(source, root)]
        found += image_paths(file.images["file_name"].tolist(), depths, folders)
    frames = with_sizes(frames.assign(image_path=pd.array(found, "str")))
    frames["scene"] = frames["scene"].fillna(_videos(frames, files, sources, paths, fps))
    if fps and frames["time_s"].isna().any():
        frames["time_s"] = frames["time_s"].fillna(_frame_numbers(frames, path, account) / fps)
    return frames


def _videos(
    frames: pd.DataFrame,
    files: dict[LabelSource, Annotations],
    sources: list[LabelSource],
    paths: list[Parts],
    fps: float | None,
) -> "pd.Series[str]":
    """By `video_id`. Given a frame rate, the images of one folder are a video too."""
    video_ids = frames.reindex(columns=["video_id"])["video_id"].astype("str")
    videos = []
    for source, parts, key in zip(sources, paths, video_ids, strict=True):
        subset = source.split or source.path.stem
        if isinstance(key, str):
            videos.append(files[source].video_names.get(key) or f"{subset}/{key}")
        else:
            videos.append("/".join([subset, *parts[1:-1]]) if fps else None)
    return pd.Series(videos, frames.index, "str")


def _frame_numbers(frames: pd.DataFrame, path: Path, account: Account) -> "pd.Series[float]":
    for name in FRAME_NUMBERS:
        if name in frames and (given := pd.to_numeric(frames[name], "coerce")).notna().all():
            return given.astype("float64")
    stems = frames["file_name"].map(lambda name: without_extension("".join(parts_of(name)[-1:])))
    stems = stems.map(lambda stem: TOOLS_HASH.sub("", stem)).astype("str")
    numbers = stems.str.extract(LAST_NUMBER)[0].astype("float64")
    wrong = numbers.isna() | frames[["scene", "camera"]].assign(number=numbers).duplicated()
    if wrong.any():
        raise InputError(
            f"data.fps: {frames['file_name'][wrong].iloc[0]} in {path} has no frame number of its"
            " own. Give each image a frame_id, or end its name with its number in the video."
        )
    series = stems.map(lambda stem: LAST_NUMBER.sub("#", stem)).astype("str")
    kinds = frames[["scene", "camera"]].assign(series=series).drop_duplicates()
    if len(mixed := kinds["series"][kinds.duplicated(["scene", "camera"], keep=False)]):
        account.doubts.append(
            f"data.fps: images named like {listing(mixed, 3)} are taken for one video, since they"
            " share a folder or a video_id. If they are of several, give each image its video_id."
        )
    return numbers
