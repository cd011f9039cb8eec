"""Ultralytics' data.yaml: its class names, and where its splits are."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_config_path

from perfeval.core.account import Account
from perfeval.core.errors import InputError, listing
from perfeval.io.textfiles import read_yaml

SPLITS = ("train", "val", "test")
NOTHING = (None, "", "~", "null", "Null", "NULL")  # YAML's null, also where it is read as text
MAX_CLASSES = 100_000

Entries = str | list[str] | None


class _File(msgspec.Struct):
    names: list[str] | dict[int, str] | str | None = None
    nc: str | None = None
    path: str | None = None
    train: Entries = None
    val: Entries = None
    validation: Entries = None
    valid: Entries = None
    test: Entries = None
    kpt_shape: tuple[int, int] | str | None = None
    channels: int = 3


class DataYaml(msgspec.Struct, frozen=True):
    file: Path
    class_names: dict[int, str]
    keypoint_values: int  # that follow the box in a row of a pose data set
    channels: int
    path: str
    entries: dict[str, list[str]]  # by split: folders of images, and text files that list images


def find_data_yaml(root: Path) -> Path:
    if root.is_file():
        if root.suffix.lower() in (".zip", ".tar", ".gz", ".tgz"):
            raise InputError(f"data.root: {root} is an archive. Unpack it, and name the folder.")
        return root
    for pattern in ("data.yaml", "*.yaml", "*.yml", "*/*.yaml", "*/*.yml"):
        files = sorted(path for path in root.glob(pattern) if not path.name.startswith("."))
        files = [path for path in files if path.stem == root.name] or files
        if len(files) == 1:
            return files[0]
        if files:
            names = listing(path.relative_to(root) for path in files)
            raise InputError(f"data.root: {root} has {names}. Name the data set's YAML file.")
    raise InputError(
        f"data.root: {root} has no data.yaml. Name the data set's YAML file."
        + cure_without_yaml(root)
    )


def cure_without_yaml(root: Path) -> str:
    """For the YOLO exports of Label Studio and CVAT, which only list their classes. Else empty."""
    for names, images in (("classes.txt", "images"), ("obj.names", "obj_train_data")):
        if (root / names).is_file() and (root / images).is_dir():
            return (
                f" This YOLO export needs a data.yaml beside {names}, with `val: {images}` and"
                f" `names: [...]` in the order of {names}."
            )
    return ""


def read_data_yaml(path: Path) -> DataYaml:
    file = read_yaml(path, _File)
    if isinstance(file.kpt_shape, tuple):
        keypoint_values = file.kpt_shape[0] * file.kpt_shape[1]
    elif file.kpt_shape in NOTHING:
        keypoint_values = 0
    else:
        raise InputError(f"{path}: kpt_shape is {file.kpt_shape}. Write it like [17, 3].")
    entries = {
        "train": _entries(file.train),
        "val": _entries(file.val) or _entries(file.validation) or _entries(file.valid),
        "test": _entries(file.test),
    }
    folder = "" if file.path in NOTHING else str(file.path)
    return DataYaml(path, _class_names(file, path), keypoint_values, file.channels, folder, entries)


def _entries(given: Entries) -> list[str]:
    entries = given if isinstance(given, list) else [given]
    return [str(entry) for entry in entries if entry not in NOTHING]


def _class_names(file: _File, path: Path) -> dict[int, str]:
    count = None
    if file.nc not in NOTHING:
        try:
            count = msgspec.convert(file.nc, int, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: nc is {file.nc}. Give the number of classes.") from error
    if file.names and isinstance(file.names, list | dict):
        names = file.names if isinstance(file.names, dict) else dict(enumerate(file.names))
        if count not in (None, len(names)):
            raise InputError(f"{path} has {len(names)} names, but nc is {count}. Correct one.")
        return dict(sorted(names.items()))
    if file.names in NOTHING and count and 0 < count <= MAX_CLASSES:
        return {number: f"class_{number}" for number in range(count)}
    raise InputError(f"{path} has no list of classes. Add one, such as `names: [car, bus]`.")


def yaml_doubts(spec: DataYaml) -> list[str]:
    ids = defaultdict(list)
    for number, name in spec.class_names.items():
        ids[name].append(number)
    doubts = [
        f"{spec.file} names the classes {listing(numbers)} all {name}, so they are scored as one."
        " Give them different names to keep them apart, as Ultralytics does."
        for name, numbers in ids.items()
        if len(numbers) > 1
    ]
    if spec.channels not in (1, 3):
        doubts.append(
            f"{spec.file} has {spec.channels} channels, but perfeval shows a model only RGB."
            " Score such a model's result files with predictions=."
        )
    return doubts


def locate(entry: str, spec: DataYaml, account: Account) -> Path:
    """The folder or list that an entry of a split names."""
    beside = spec.file.parent
    bases = [beside / spec.path]
    if spec.path:  # Ultralytics takes it from the working folder, or else from its datasets_dir
        bases += [Path(spec.path).expanduser(), _datasets_dir() / spec.path]
    places = (_under(base, entry) for base in bases)
    if place := only_place(places, f"{spec.file}: {entry}", "Make its `path` absolute"):
        return place
    missing = f"{spec.file} names {os.path.abspath(bases[0] / entry)}, which does not exist."
    if place := _under(beside, entry) or _under(Path.cwd(), entry):
        account.doubts.append(f"{missing} {place} is read instead. Correct its `path`.")
        return place
    raise InputError(f"{missing} Correct it.")


def _under(base: Path, entry: str) -> Path | None:
    # Roboflow writes ../valid/images for a folder that lies beside data.yaml.
    entry = entry.replace("\\", "/")
    places = (base / entry, base / entry.removeprefix("../"))
    return next((place for place in places if os.path.exists(place)), None)


def only_place(places: Iterable[Path | None], what: str, cure: str) -> Path | None:
    """The one of the places that exists, made absolute. Two different ones are refused."""
    existing = [place for place in places if place and os.path.exists(place)]
    if not existing:
        return None
    first, *others = existing
    for other in others:
        if not other.samefile(first):
            raise InputError(
                f"{what} may be {os.path.abspath(first)} or {os.path.abspath(other)}. {cure}."
            )
    absolute = Path(os.path.abspath(first))
    # After a link, `..` leads elsewhere than its spelling says.
    return absolute if absolute.exists() and absolute.samefile(first) else first.resolve()


class _UltralyticsSettings(msgspec.Struct):
    datasets_dir: str


def _datasets_dir() -> Path:
    """From the user's settings of Ultralytics, which are only read, or else its default."""
    settings = user_config_path("Ultralytics", appauthor=False, roaming=True) / "settings.json"
    with suppress(OSError, msgspec.DecodeError):
        stored = msgspec.json.decode(settings.read_bytes(), type=_UltralyticsSettings)
        return Path(stored.datasets_dir)
    return Path("datasets")
