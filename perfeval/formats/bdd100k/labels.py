"""BDD100K's images and videos, with their conditions and identities."""

from pathlib import Path

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset
from perfeval.core.errors import EmptySplitError, InputError, listing
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.labels import DataSettings, SourceSettings
from perfeval.core.tables import BOX_2D, FRAMES, OBJECTS, TAG_SEPARATOR, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.formats.bdd100k.scalabel import Scalabel, is_scalabel, read_scalabel
from perfeval.formats.frame_names import names_of_images
from perfeval.formats.image_places import (
    image_folders,
    image_paths,
    note_absent_images,
    parts_of,
    with_sizes,
)
from perfeval.formats.json_columns import flags_of, under_free_names
from perfeval.formats.label_files import (
    MAX_DEPTH,
    LabelSource,
    chosen_sources,
    json_files,
    named_labels,
    sources_under,
)
from perfeval.formats.registry import SCALABEL_BOXES
from perfeval.formats.taxonomies import load_taxonomy, taxonomy_of_names

IMAGE_PX = [1280, 720]
LABELLED_FPS = 5.0  # the videos have 30, and every sixth frame is labelled
# Dawn and dusk are neither day nor night, and snow and fog neither clear nor rain.
NIGHT = {"night": True, "daytime": False}
RAIN = {"rainy": True, "clear": False, "overcast": False, "partly cloudy": False}
TAGS = {"timeofday": {"dawn/dusk": "dawn_dusk"}, "weather": {"snowy": "snow", "foggy": "fog"}}
# BDD100K's own scoring takes these for crowds of a class.
IGNORED_AS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
OTHER_TASKS = {"drivable", "ins_seg", "lane", "pan_seg", "pose_21", "seg_track_20", "sem_seg"}


def holds_bdd100k(root: Path, data: DataSettings) -> bool:
    named = named_labels(root, data)
    return any(map(is_scalabel, json_files(named)[:1])) if named else bool(_search(root))


def _search(root: Path) -> list[LabelSource]:
    found = sources_under(root, is_scalabel, MAX_DEPTH, joins_folders=True)
    return [each for each in found if OTHER_TASKS.isdisjoint(each.path.relative_to(root).parts)]


def read_bdd100k(root: Path, config: SourceSettings, split: str) -> Dataset:
    account = Account()
    sources, split = chosen_sources(root, config.data, split, _search, account)
    origin = str(sources[0].path if len(sources) == 1 else root)
    file = read_scalabel([path for source in sources for path in source.files], "labels", account)
    if file.boxes.empty:
        raise EmptySplitError(
            f"{origin} has no label with a box2d. Choose a labelled split or file."
        )
    account.take_in("frames", "rows", len(file.frames))
    frames = _frames(file, sources, root, config.data, account)
    taxonomy = _taxonomy(file.boxes["cls_name"], None if config.taxonomy else account)
    # A taxonomy that has a class for trailers is given them.
    scored = load_taxonomy(config.taxonomy) if config.taxonomy else taxonomy
    ignored_as = {name: crowd for name, crowd in IGNORED_AS.items() if not scored.target(name)}
    objects = _objects(file, frames, ignored_as, account)
    refuse_bad_boxes(objects.filter(list(OBJECTS)), frames, origin, SCALABEL_BOXES)
    note_absent_images(frames, account)
    return Dataset("bdd100k", origin, split, frames, objects, taxonomy, account=account)


def _taxonomy(names: "pd.Series[str]", account: Account | None) -> Taxonomy:
    """Other teams label other classes in Scalabel. `account` is told where that changes a score."""
    taxonomy, used = load_taxonomy("bdd100k"), sorted(names.unique())
    strange = [name for name in used if not taxonomy.target(name) and name not in IGNORED_AS]
    if not strange:
        return taxonomy
    if account is not None:
        finding = f"BDD100K has no class {listing(strange, 4)}, so all names are classes"
        if crowds := [name for name in used if name in IGNORED_AS]:
            account.doubts.append(
                f"{finding}, {listing(crowds)} too, which BDD100K takes for crowds. For its"
                " scoring, add taxonomy=bdd100k."
            )
        else:
            account.notes.append(f"{finding}. For its classes, add taxonomy=bdd100k.")
    return taxonomy_of_names(used)


def _frames(
    file: Scalabel, sources: list[LabelSource], root: Path, data: DataSettings, account: Account
) -> pd.DataFrame:
    listed = file.frames
    paths = list(map(path_in_video, listed["name"], listed["video"]))
    names = names_of_images([parts_of(path) for path in paths])
    # The files for single images name them without the extension.
    images = [path if "." in path.rpartition("/")[2] else f"{path}.jpg" for path in paths]
    depths = [name.count("/") + 1 for name in names]
    folders = [folder for source in sources for folder in image_folders(source, root)]
    frames = listed[["width", "height"]].assign(
        frame_name=pd.array(names, "str"),
        image_path=pd.array(image_paths(images, depths, folders), "str"),
        scene=listed["video"],
        time_s=_times_s(listed, data.fps, account),
    )
    if len(twice := listed["name"][frames["frame_name"].duplicated()]):
        raise InputError(f"{sources[0].path} lists the frame {twice.iloc[0]} twice. Remove one.")

    frames = with_sizes(frames)
    if unsized := frames["width"].isna().sum():
        is_given = data.image_size != DataSettings().image_size
        width, height = data.image_size if is_given else IMAGE_PX
        frames = frames.fillna({"width": width, "height": height})
        account.notes.append(
            f"{unsized:,} frames have neither a size nor an image, and are taken for {width} x"
            f" {height} px. data.image_size changes that."
        )
    users = file.frame_attributes.rename(columns={"scene": "scene_type"})  # highway, tunnel, ...
    users = under_free_names(users, FRAMES, "frames", account)
    return pd.concat([frames, _conditions(users, account), users], axis=1)


def path_in_video(name: str, video: object) -> str:
    """The images of a video lie in a folder of its name."""
    is_bare = isinstance(video, str) and len(parts_of(name)) == 1
    return f"{video}/{name}" if is_bare else name


def _times_s(listed: pd.DataFrame, fps: float | None, account: Account) -> "pd.Series[float]":
    """Only a video's frames have times. Every single image has the timestamp 10000."""
    videos = listed.dropna(subset="video")
    is_stamped = not videos.duplicated(["video", "timestamp_ms"]).any()
    if not fps and is_stamped and videos["timestamp_ms"].notna().all():
        return (videos["timestamp_ms"] / 1000).reindex(listed.index)
    if not fps:
        account.notes.append(
            f"The videos are taken to have {LABELLED_FPS:g} frames a second, as BDD100K's labels"
            " do. data.fps changes that."
        )
    return (videos["frame_index"] / (fps or LABELLED_FPS)).reindex(listed.index)


def _conditions(users: pd.DataFrame, account: Account) -> pd.DataFrame:
    given = users.reindex(columns=list(TAGS)).astype("str")
    words = given.apply(lambda text: text.str.strip().str.lower())
    for name, flags in (("timeofday", NIGHT), ("weather", RAIN)):
        known = [*flags, *TAGS[name], "undefined"]
        if len(strange := given[name][~words[name].isin(known)].dropna()):
            account.doubts.append(
                f"{len(strange):,} frames have the {name} {listing(strange.unique(), 4)}, which is"
                f" not read as a condition. Use one of {listing(known)}."
            )
    light, weather = (words[name].map(TAGS[name]).astype("str") for name in TAGS)
    return pd.DataFrame(
        {
            "night": words["timeofday"].map(NIGHT).astype("boolean"),
            "rain": words["weather"].map(RAIN).astype("boolean"),
            "tags": (light + TAG_SEPARATOR + weather).fillna(light).fillna(weather),
        }
    )


def _objects(
    file: Scalabel, frames: pd.DataFrame, ignored_as: dict[str, str], account: Account
) -> pd.DataFrame:
    boxes, users = file.boxes, file.box_attributes
    of_frames = frames[["frame_name", "scene"]].take(ints(boxes, "frame_row"))
    is_other = boxes["cls_name"].isin(ignored_as)
    is_crowd = boxes["is_crowd"] | is_other
    objects = boxes[BOX_2D].assign(
        frame_name=of_frames["frame_name"].array,
        cls_name=boxes["cls_name"].replace(ignored_as),
        # In single images an id is a mere number of the box.
        track_id=boxes["id"].where(of_frames["scene"].notna().to_numpy()).array,
        difficulty=flags_of(users, "occluded").to_numpy(np.float64, na_value=np.nan),
        ignored_region=is_crowd,
        iscrowd=is_crowd.astype(np.int64),
    )
    if is_other.any():
        objects["category"] = boxes["cls_name"]
        others = boxes["cls_name"][is_other].unique()
        account.notes.append(
            f"{is_other.sum():,} labels are crowds, as in BDD100K's own scoring:"
            f" {listing(f'{name} of {ignored_as[name]}' for name in sorted(others))}."
        )
    if boxes["confidence"].nunique() > 1:
        account.doubts.append(
            "The labels have scores, as if a model made them. If so, they go into predictions=."
        )
    users = under_free_names(users, [*OBJECTS, *objects, "area"], "labels", account)
    return objects.assign(**{name: users[name].array for name in users.columns})
