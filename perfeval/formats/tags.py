"""The user's tags, conditions and further columns of frames."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.tables import CONDITION_FLAGS, FRAMES, TAG_SEPARATOR, is_among, other_columns
from perfeval.formats.frame_names import resolve_names
from perfeval.io.dataframes import TableSource
from perfeval.io.table_files import read_table

KEYS = ["frame_name", "scene"]  # what is said of a frame goes before what is said of its scene
TAGS = {**dict.fromkeys([*KEYS, "tags"], "str"), **dict.fromkeys(CONDITION_FLAGS, "boolean")}
OPPOSITES = {"night": "day", "rain": "clear"}
FLAG_OF_CONDITION = {name: flag for flag, other in OPPOSITES.items() for name in (flag, other)}


def _has_tag(text: "pd.Series[str]", tag: str) -> "pd.Series[bool]":
    return text.str.contains(rf"(?:^|[,;])\s*(?:{tag})\s*(?:$|[,;])", case=False, na=False)


def with_tags(frames: pd.DataFrame, text: "pd.Series[str]", account: Account) -> pd.DataFrame:
    """Tags are separated by , or ;. Once one frame's light is known, the others are day."""

    def other_tags(cell: str) -> str | None:
        tags = {tag.strip() for tag in re.split("[,;]", cell)} - {""}
        kept = sorted(tag for tag in tags if tag.lower() not in FLAG_OF_CONDITION)
        return TAG_SEPARATOR.join(kept) or None

    codes, cells = pd.factorize(text.fillna(""))
    frames = frames.assign(tags=pd.array([other_tags(cell) for cell in cells], "str").take(codes))
    for flag, opposite in OPPOSITES.items():
        given, holds, lacks = frames[flag], _has_tag(text, flag), _has_tag(text, opposite)
        said = given.notna() | holds | lacks
        if not said.any():
            continue
        frames[flag] = given.fillna(False) | holds
        if len(both := frames["frame_name"][frames[flag] & lacks]):
            account.doubts.append(
                f"{len(both):,} frames are both {flag} and {opposite}, and count as {flag}"
                f" ({listing(both, 3)}). Correct their tags."
            )
        if lacks.any() and len(neither := frames["frame_name"][~said]):
            account.doubts.append(
                f"{len(neither):,} frames are tagged neither {flag} nor {opposite}, and count as"
                f" {opposite} ({listing(neither, 3)}). Tag them."
            )
    return frames


def with_tags_as_said(
    frames: pd.DataFrame, text: "pd.Series[str]", account: Account
) -> pd.DataFrame:
    """Where `frames` has a condition only for some, as at dusk, the others' stays unknown."""
    marked = with_tags(frames, text, account)
    for flag, opposite in OPPOSITES.items():
        if frames[flag].notna().any():
            marked[flag] = marked[flag].where(
                frames[flag].notna() | _has_tag(text, f"{flag}|{opposite}")
            )
    return marked


def doubt_unread_conditions(
    users: pd.DataFrame, table: pd.DataFrame, path: TableSource, account: Account
) -> None:
    """Of the user's columns of `table` that speak of light or weather under another name."""
    text = table["tags"] if "tags" in table else pd.Series(dtype="str")
    unread = [
        name
        for name, flag in FLAG_OF_CONDITION.items()
        if flag not in table and not _has_tag(text, f"{flag}|{OPPOSITES[flag]}").any()
    ]
    speaking = [
        name
        for name, column in users.items()
        if unread
        and (
            _has_tag(column, "|".join(unread)).any()
            if column.dtype == "str"
            else name in unread and pd.api.types.is_bool_dtype(column)
        )
    ]
    if speaking:
        lacking = "" if "tags" in table else " has no column tags, and"
        account.doubts.append(
            f"{path.name}{lacking} says day, night, clear or rain in {listing(speaking)}, which is"
            " not read as a condition. Put those words into a column tags, or add the columns"
            " night and rain with true or false."
        )


def tagged(dataset: Dataset, path: Path) -> Dataset:
    account = dataset.account.copy()
    listed = read_table(path, TAGS, [], "tags", account, {"tag": "tags"}, keep_others=True)
    if len(listed.columns) < 2 or not listed.columns.isin(KEYS).any():
        raise InputError(
            f"data.tags: {path} needs the column scene or frame_name, and tags or other columns."
        )
    table = listed.reindex(columns=list(TAGS)).astype(TAGS)
    frames, unchosen = dataset.frames.copy(), dataset.unchosen.copy()
    table["frame_name"] = resolve_names(table["frame_name"], dataset.known_frames, path)

    scenes = _scenes_of_frames(table, dataset, path, account)
    for rows in (frames, unchosen):
        rows["scene"] = rows["frame_name"].map(scenes).astype("str").fillna(rows["scene"])
    table["scene"] = resolve_names(
        table["scene"].where(table["frame_name"].isna()),
        pd.concat([frames["scene"], unchosen["scene"].dropna()]),
        path,
    )
    applied = _naming(table, frames)
    if not applied.any():
        raise InputError(
            f"data.tags: {path} names no scene or frame of split={dataset.split}, which has"
            f" {listing(frames['scene'].unique(), 4)}. Correct the names."
        )
    _leave_out_rows(table[~applied], unchosen, path, account)

    text = frames["tags"].fillna("")
    for key in KEYS:
        joined = table.dropna(subset="tags").groupby(key)["tags"].agg(TAG_SEPARATOR.join)
        text += TAG_SEPARATOR + frames[key].map(joined).astype("str").fillna("")
    flags = _per_frame(table[CONDITION_FLAGS], table, frames, path, account)
    frames[CONDITION_FLAGS] = flags.fillna(frames[CONDITION_FLAGS])
    users = other_columns(listed, TAGS)
    doubt_unread_conditions(users, listed, path, account)
    frames = _with_users_columns(frames, users, table, path, account)
    frames = with_tags(frames, text, account)
    # A file that names the nights of another split says that these frames are by day.
    for flag, opposite in OPPOSITES.items():
        if table[flag].notna().any() or _has_tag(table["tags"], f"{flag}|{opposite}").any():
            frames[flag] = frames[flag].fillna(False)
        if (given := dataset.frames[flag]).notna().any():  # what it leaves open, as dusk, stays so
            is_said = given.notna() | flags[flag].notna() | _has_tag(text, f"{flag}|{opposite}")
            frames[flag] = frames[flag].where(is_said)
    return replace(dataset, frames=frames, unchosen=unchosen, account=account)


def _scenes_of_frames(
    table: pd.DataFrame, dataset: Dataset, path: Path, account: Account
) -> "pd.Series[str]":
    """By frame, for a data set that has no scenes of its own."""
    pairs = table[KEYS].dropna().drop_duplicates()
    if dataset.has_scenes:
        scenes = dataset.frames.set_index("frame_name")["scene"]
        pairs = pairs[pairs["frame_name"].isin(scenes.index)]
        if (pairs["frame_name"].map(scenes) != resolve_names(pairs["scene"], scenes, path)).any():
            account.doubts.append(
                f"{path.name} puts frames into other scenes than the data set does, whose own are"
                " used. Correct or rename its column scene."
            )
        return scenes[:0]
    if len(twice := pairs["frame_name"][pairs["frame_name"].duplicated()].unique()):
        account.doubts.append(
            f"{path.name} puts {listing(twice, 3)} into several scenes, and the first is used."
            " Keep one."
        )
    return pairs.groupby("frame_name")["scene"].first()


def _naming(table: pd.DataFrame, frames: pd.DataFrame) -> "pd.Series[bool]":
    by_frame, by_scene = (is_among(table[key], frames[key]) for key in KEYS)
    return pd.Series(by_frame | by_scene, table.index)


def _leave_out_rows(
    rows: pd.DataFrame, unchosen: pd.DataFrame, path: Path, account: Account
) -> None:
    known = _naming(rows, unchosen)
    why = "the frame or scene is not among the chosen ones"
    account.leave_out("tags", "rows", "not_chosen", known.sum(), why)
    names = rows["frame_name"].fillna(rows["scene"]).fillna("no name")[~known]
    account.leave_out(
        "tags",
        "rows",
        "unknown_frame",
        len(names),
        "the data set has no such frame or scene",
        (f"{name} in {rows.index.name} {place}" for place, name in names.items()),
        f"Correct the names in {path.name}.",
    )


def _with_users_columns(
    frames: pd.DataFrame, users: pd.DataFrame, keys: pd.DataFrame, path: Path, account: Account
) -> pd.DataFrame:
    reserved = [name for name in users if name in FRAMES]
    why = "only the data set gives its frames such a column"
    account.leave_out("tags", "columns", "reserved", len(reserved), why, reserved, "Rename it.")
    # A frame that is not listed is neither true nor false.
    users = users.drop(columns=reserved)
    users = users.astype(dict.fromkeys(users.select_dtypes(bool), "boolean"))
    columns = _per_frame(users, keys, frames, path, account)
    replaced = [
        name for name in columns if name in frames and not frames[name].equals(columns[name])
    ]
    if replaced:
        account.doubts.append(
            f"{path.name} replaces the frames' own {listing(replaced)}. Rename one to keep both."
        )
    frames = frames.copy()
    frames[columns.columns] = columns
    return frames


def _per_frame(
    values: pd.DataFrame, keys: pd.DataFrame, frames: pd.DataFrame, path: Path, account: Account
) -> pd.DataFrame:
    """A row for each frame: the first values given for it, or else for its scene."""
    given = []
    for key in KEYS:
        groups = values.groupby(keys[key])
        if differing := [name for name in values.columns if groups[name].nunique().gt(1).any()]:
            account.doubts.append(
                f"{path.name} gives one {key} several values of {listing(differing)}, and the"
                " first is used. Keep one."
            )
        given.append(groups.first().reindex(frames[key]).set_axis(frames.index))
    by_frame, by_scene = given
    return by_frame.where(by_frame.notna(), by_scene)
