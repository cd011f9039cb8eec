"""What the root of each format looks like. The JSON formats tell that themselves."""

from pathlib import Path

from perfeval.core.errors import InputError
from perfeval.core.settings.labels import DataSettings
from perfeval.formats.data_yaml import find_data_yaml, read_data_yaml


def holds_nuscenes(root: Path, data: DataSettings) -> bool:
    return any(root.glob("*/sample_data.json"))


def holds_kitti(root: Path, data: DataSettings) -> bool:
    return any((base / "label_2").is_dir() for base in (root, root / "training"))


def holds_kitti_tracking(root: Path, data: DataSettings) -> bool:
    return any((base / "label_02").is_dir() for base in (root, root / "training"))


def holds_table(root: Path, data: DataSettings) -> bool:
    return (root / data.frames).is_file() and (root / data.labels).is_file()


def holds_yolo(root: Path, data: DataSettings) -> bool:
    if data.labels != DataSettings.labels or root.suffix.lower() == ".json":
        return False
    try:
        return any(read_data_yaml(find_data_yaml(root)).entries.values())
    except InputError:
        return (root / "data.yaml").is_file()  # its reader says what is wrong with it
