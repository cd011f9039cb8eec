"""Which labels are read, which of them count, and what their attributes mean."""

from dataclasses import dataclass

from perfeval.core.settings.keys import (
    NOT_NEGATIVE,
    ONE_OR_MORE,
    POSITIVE,
    SHARE,
    ZERO_TO_ONE,
    Rule,
    key,
    one_of,
)

RISING_EDGES = Rule(
    "a list of rising bin edges, 0 or more",
    lambda edges: [] != edges == sorted(set(edges)) and edges[0] >= 0,
)
FACE_ANGLE = Rule("above 0 and at most 90", lambda angle_deg: 0 < angle_deg <= 90)
BOX_FRAMES, BOX_ORIGINS = one_of("camera", "ego", "world"), one_of("center", "bottom")
CAMERAS = Rule(
    "a list of at least one camera, each named once",
    lambda names: 0 < len(names) == len(set(names)),
)


@dataclass(frozen=True)
class DemoSettings:
    seed: int = key(0, NOT_NEGATIVE)
    train_scenes: int = key(24, ONE_OR_MORE)
    val_scenes: int = key(12, ONE_OR_MORE)
    frames_per_scene: int = key(10, ONE_OR_MORE)


@dataclass(frozen=True)
class DataSettings:
    name: str = "auto"
    root: str | None = None
    version: str | None = None
    cameras: list[str] = key(["CAM_FRONT"], CAMERAS)
    scenes: list[str] | None = None
    conditions: list[str] | None = None
    split_file: str | None = None
    tags: str | None = None
    # Relative to the root: the tables of data=table, or the JSON of data=coco and data=bdd100k.
    labels: str = "labels.csv"
    frames: str = "frames.csv"
    fps: float | None = key(None, POSITIVE)  # of the videos of data=coco and data=bdd100k
    box_frame: str = key("camera", BOX_FRAMES)  # data=table: what its 3D boxes are given in
    box_origin: str = key("center", BOX_ORIGINS)
    # Of KITTI and BDD100K frames that have no image file.
    image_size: list[int] = key(
        [1242, 375], Rule("[width,height]", lambda size: len(size) == 2 and min(size) > 0)
    )
    demo: DemoSettings = key(DemoSettings())


@dataclass(frozen=True)
class ProjectionSettings:
    """How a 3D box gets its 2D box."""

    box_policy: str = key("clipped", one_of("clipped", "corners"), measure=True)
    min_box_px: float = key(2.0, NOT_NEGATIVE, measure=True)
    near_plane_m: float = key(0.1, POSITIVE, measure=True)


@dataclass(frozen=True)
class SourceSettings(ProjectionSettings):
    data: DataSettings = key(DataSettings())
    split: str | None = key(None, one_of("train", "val", "test", "all"))  # null: the format's own
    taxonomy: str | None = None  # a name in conf/taxonomies or a YAML file; null: the data set's


@dataclass(frozen=True)
class IgnoreSettings:
    no_points: bool = key(False, measure=True)
    max_difficulty: int | None = key(None, NOT_NEGATIVE, measure=True)
    max_range_m: float | None = key(None, POSITIVE, measure=True)
    unmapped: bool = key(False, measure=True)
    # A box with less of its area in the ROI does not count.
    min_inside_share: float = key(0.3, ZERO_TO_ONE, measure=True)
    # A false positive with this much of its area in an ignored box is excused.
    min_covered_share: float = key(0.5, SHARE, measure=True)


@dataclass(frozen=True)
class BinSettings:
    distance_m: list[float] = key([20.0, 40.0, 60.0], RISING_EDGES, measure=True)
    bbox_diag_px: list[float] = key([32.0, 64.0, 128.0], RISING_EDGES, measure=True)
    slice_range_m: list[float] = key([20.0, 40.0], RISING_EDGES, measure=True)
    lateral_limit_m: float = key(30.0, POSITIVE, measure=True)


@dataclass(frozen=True)
class IndicativeSettings:
    slice_objects: int = key(500, NOT_NEGATIVE)
    slice_scenes: int = key(10, NOT_NEGATIVE)
    class_objects: int = key(50, NOT_NEGATIVE)


@dataclass(frozen=True)
class LabelSettings(ProjectionSettings):
    visible_face_max_angle_deg: float = key(85.0, FACE_ANGLE, measure=True)
    ignore: IgnoreSettings = key(IgnoreSettings())
    bins: BinSettings = key(BinSettings())
    indicative: IndicativeSettings = key(IndicativeSettings())
