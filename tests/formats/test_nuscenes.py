import json
import shutil

import numpy as np
import pandas as pd
import pytest

from perfeval import InputError
from perfeval.api import configured
from perfeval.formats.loading import load_dataset
from perfeval.formats.nuscenes import index as nuscenes_index
from perfeval.formats.nuscenes import tables as nuscenes_tables
from tests.formats.reading import conditions, left_out, read
from tests.support import BOX, TINY_DEMO, needs_devkit

CAMERAS = [
    "CAM_FRONT",
    "CAM_FRONT_LEFT",
    "CAM_FRONT_RIGHT",
    "CAM_BACK",
    "CAM_BACK_LEFT",
    "CAM_BACK_RIGHT",
]


def load(*overrides):
    return load_dataset(configured(*overrides))


def devkit_box(box, intrinsics, policy):
    from nuscenes.utils.geometry_utils import BoxVisibility, box_in_image, view_points
    from shapely.geometry import MultiPoint
    from shapely.geometry import box as rectangle

    corners = box.corners().T
    if policy == "corners":
        pixels = view_points(corners.T, intrinsics, True)[:2]
        seen = box_in_image(box, intrinsics, (1600, 900), BoxVisibility.ANY)
        return np.clip([*pixels.min(1), *pixels.max(1)], 0, [1600, 900] * 2) if seen else None
    ahead, behind = corners[corners[:, 2] >= 0.1], corners[corners[:, 2] < 0.1]
    cuts = [a + (b - a) * (a[2] - 0.1) / (a[2] - b[2]) for a in ahead for b in behind]
    if not len(ahead):
        return None
    hull = MultiPoint(view_points(np.array([*ahead, *cuts]).T, intrinsics, True)[:2].T).convex_hull
    shown = hull.intersection(rectangle(0, 0, 1600, 900))
    return None if shown.is_empty else np.array(shown.bounds)


@pytest.mark.parametrize("policy", ["clipped", "corners"])
@needs_devkit
def test_boxes_equal_the_devkits_on_six_cameras(real_data, mini, policy):
    from nuscenes import NuScenes
    from nuscenes.utils.geometry_utils import BoxVisibility

    dataset = load(*mini, f"box_policy={policy}", f"data.cameras={','.join(CAMERAS)}")
    rows = dataset.objects.merge(dataset.frames[["frame_name", "sample_token", "camera"]])
    assert (rows["camera"] == "CAM_FRONT").sum() == 1350
    keys = zip(rows["sample_token"], rows["camera"], rows["track_id"], strict=True)
    ours = dict(
        zip(
            keys,
            rows[[*BOX, "x", "y", "z", "width", "length", "height", "yaw"]].to_numpy(),
            strict=True,
        )
    )
    devkit = NuScenes("v1.0-mini", str(real_data / "nuscenes-mini-val"), verbose=False)
    theirs = {}
    for sample in devkit.sample:
        for camera in CAMERAS:
            _, boxes, intrinsics = devkit.get_sample_data(
                sample["data"][camera], BoxVisibility.NONE
            )
            for box in boxes:
                pixels = devkit_box(box, intrinsics, policy)
                if pixels is not None and min(pixels[2:] - pixels[:2]) >= 2:
                    x, _, z = box.orientation.rotate([1, 0, 0])
                    instance = devkit.get("sample_annotation", box.token)["instance_token"]
                    theirs[sample["token"], camera, instance] = [
                        *pixels,
                        *box.center,
                        *box.wlh,
                        np.arctan2(-z, x),
                    ]
    assert ours.keys() == theirs.keys()
    np.testing.assert_allclose([ours[key] for key in theirs], list(theirs.values()), atol=1e-5)


@needs_devkit
def test_velocities_and_the_cars_position_equal_the_devkits(real_data, mini):
    from nuscenes import NuScenes
    from pyquaternion import Quaternion

    dataset = load(*mini, "data.cameras=CAM_FRONT,CAM_BACK_LEFT")
    devkit = NuScenes("v1.0-mini", str(real_data / "nuscenes-mini-val"), verbose=False)

    def record(table, sample, sensor):
        data = devkit.get("sample_data", devkit.get("sample", sample)["data"][sensor])
        return devkit.get(table, data[f"{table}_token"])

    frames = dataset.frames
    cars_m = [
        record("ego_pose", sample, "LIDAR_TOP")["translation"] for sample in frames["sample_token"]
    ]
    np.testing.assert_allclose(frames[["ego_x", "ego_y", "ego_z"]], cars_m)

    tokens = {
        (row["sample_token"], row["instance_token"]): row["token"]
        for row in devkit.sample_annotation
    }
    rows = dataset.objects.merge(frames[["frame_name", "sample_token", "camera"]])
    theirs = []
    for row in rows.itertuples():
        box = devkit.get_box(tokens[row.sample_token, row.track_id])
        # As the devkit's own evaluation, which keeps only the level part.
        box.velocity = devkit.box_velocity(box.token) * [1, 1, 0]
        for table in ("ego_pose", "calibrated_sensor"):
            box.rotate(Quaternion(record(table, row.sample_token, row.camera)["rotation"]).inverse)
        theirs.append(box.velocity)
    assert np.nanmax(np.abs(theirs)) > 5
    np.testing.assert_allclose(rows[["vx", "vy", "vz"]], theirs, atol=1e-5)


@pytest.fixture
def root(tmp_path):
    """Generated tables, without images or maps."""
    shutil.copytree(load(*TINY_DEMO).source, tmp_path / "root/v1.0-demo")
    return tmp_path / "root"


def load_copy(root, *more):
    return load("data=nuscenes", f"root={root}", "data.version=null", *more)


def edit(root, table, **changes):
    path = root / f"v1.0-demo/{table}.json"
    path.write_text(json.dumps([row | changes for row in json.loads(path.read_text())]))


@needs_devkit
def test_the_devkit_opens_the_generated_scenes():
    from nuscenes import NuScenes

    dataset = load(*TINY_DEMO)
    devkit = NuScenes("v1.0-demo", dataset.source.removesuffix("v1.0-demo"), verbose=False)
    assert len(devkit.sample) == len(dataset.frames) == 6
    assert dataset.frames.groupby("scene")["night"].all().tolist() == [False, True]
    assert not {*dataset.scene_names} & {*load(*TINY_DEMO, "split=train").scene_names}


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(nuscenes_tables, "LARGE_BYTES", 0)


def test_the_reader_of_large_tables_changes_nothing(root, monkeypatch):
    edit(root, "sample_annotation", attribute_tokens=[])
    folder = (root / "v1.0-demo").rename(root / "split=v1 [it's]")
    small = nuscenes_index.build_index(folder)
    monkeypatch.setattr(nuscenes_tables, "LARGE_BYTES", 0)
    monkeypatch.delattr(nuscenes_tables, "_decoded")
    for name, table in nuscenes_index.build_index(folder).items():
        pd.testing.assert_frame_equal(table, small[name], check_exact=True)


@pytest.mark.parametrize("table", ["ego_pose", "sample_annotation"])
@pytest.mark.parametrize("translation", [[1, 2], [1, None, 2], None, "here"])
def test_a_bad_row_of_a_large_table_is_named(root, all_large, table, translation):
    path = root / f"v1.0-demo/{table}.json"
    *good, last = json.loads(path.read_text())
    path.write_text(json.dumps([*good, last | {"translation": translation}]))
    with pytest.raises(InputError, match=rf"{table}\.json has .*\$\[{len(good)}\]\.translation"):
        nuscenes_index.build_index(path.parent)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-1],
        lambda text: text[:-1] + ",",
        lambda text: text[:-40],
        lambda text: text + text,
        lambda text: "",
        lambda text: text.replace('"width": ', '"width": NaN, "was": '),
    ],
)
def test_a_large_table_that_is_not_json_is_refused(root, all_large, damage):
    path = root / "v1.0-demo/sample_data.json"
    path.write_text(damage(json.dumps(json.loads(path.read_text()))))
    with pytest.raises(InputError, match="is cut short or is not JSON"):
        nuscenes_tables.read_keyframes(path)


def test_a_large_table_may_have_a_byte_order_mark_and_a_field_in_some_rows(root, all_large):
    path = root / "v1.0-demo/sample_data.json"
    rows = [row for row in json.loads(path.read_text()) if row["is_key_frame"]]
    rows[1]["is_valid"] = False
    for encoding in ("utf-8", "utf-8-sig"):
        path.write_text(json.dumps(rows), encoding)
        read = nuscenes_tables.read_keyframes(path)
        assert read["is_valid"].tolist() == [row.get("is_valid", True) for row in rows]


def test_keyframes_that_share_an_image_name_are_refused(root):
    edit(root, "sample_data", filename="samples/same.jpg")
    with pytest.raises(InputError, match="two frames named CAM_FRONT/same"):
        load_copy(root)


def test_changed_tables_are_noticed_and_lyft_and_t4_are_read(root):
    before = load_copy(root)
    assert before.objects["difficulty"].notna().all()
    edit(root, "sample_annotation", visibility_token="", num_lidar_pts=-1)
    edit(root, "scene", description="After RAIN, near a train")
    (root / "v1.0-demo").rename(root / "annotation")
    after = load_copy(root, "split=all")
    assert after.objects[["difficulty", "num_points"]].isna().all(axis=None)
    assert after.frames["rain"].all()
    assert after.objects[BOX].equals(before.objects[BOX])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("root=nowhere", "data.root.*does not exist"),
        ("root=.", "has no nuScenes tables"),
        ("data.version=v1.0-mini", "Use data.version=v1.0-demo"),
        ("split=test", "split=test has none of the scenes"),
        ("data.scenes=[scene-9]", "data.scenes names scene-9"),
        ("data.cameras=[CAM_TOP]", "has no CAM_TOP"),
    ],
)
def test_wrong_keys_are_named(root, override, message):
    with pytest.raises(InputError, match=message):
        load_copy(root, override)


def test_a_truncated_table_and_a_split_without_labels_are_named(root):
    path = root / "v1.0-demo/sample_annotation.json"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"sample_annotation\.json is cut short"):
        load_copy(root)
    path.write_text("[]")
    with pytest.raises(InputError, match="has no labels"):
        load_copy(root)


def rows_of(root, table):
    return json.loads((root / f"v1.0-demo/{table}.json").read_text())


def test_each_annotation_and_keyframe_is_counted_from_the_cache_as_at_first(root):
    keyframes, annotations = rows_of(root, "sample_data"), rows_of(root, "sample_annotation")
    invalid = next(row for row in keyframes if "CAM_FRONT" in row["filename"])
    invalid["is_valid"] = False
    (root / "v1.0-demo/sample_data.json").write_text(json.dumps(keyframes))
    (root / "v1.0-demo/sample_annotation.json").write_text(
        json.dumps(annotations + annotations[:1])
    )
    first, cached = (load_copy(root, "min_box_px=30") for _ in range(2))
    account = first.account
    assert cached.account == account
    assert account.kept("frames", "rows") == len(first.frames) == 5
    assert account.read["labels", "rows"] == len(annotations) + 1
    assert account.kept("labels", "rows") == len(first.objects)
    gone = left_out(account, "labels")
    assert (
        gone["too_small"] == len(load_copy(root, "min_box_px=0").objects) - len(first.objects) > 0
    )
    assert gone["no_frame"] == sum(
        r["sample_token"] == invalid["sample_token"] for r in annotations
    )
    assert gone["out_of_view"] > 0
    assert {entry.reason for entry in account.left_out if entry.cure} == {
        "invalid",
        "repeated_token",
    }


def test_t4_says_nothing_of_light_and_may_have_distortion(root):
    edit(root, "scene", description="")
    edit(root, "calibrated_sensor", camera_distortion=[-0.2, 0.1, 0, 0, 0])
    dataset = load_copy(root)
    assert conditions(dataset) == {}
    assert "camera_distortion of CAM_FRONT is not applied" in dataset.account.warnings[0]


def test_a_submission_may_have_nan_velocities_and_is_accounted_for(root):
    seen = load_copy(root)
    label = seen.world().boxes.merge(seen.objects[["track_id"]][:1]).iloc[0]
    box = {
        "translation": [label.x, label.y, label.z],
        "size": [2, 4, 2],
        "rotation": [1, 0, 0, 0],
        "velocity": [np.nan, np.nan],
        "detection_name": "car",
        "detection_score": 0.5,
    }
    overhead = box | {"translation": [label.x, label.y, 150]}
    results = {label.sample_token: [box, box, overhead], "elsewhere": [box] * 3}
    (root / "found.json").write_text(json.dumps({"results": results}))
    words = "data=nuscenes", f"root={root}", "data.version=null", f"predictions={root}/found.json"
    _, predictions = read(*words)
    assert predictions.rows["vx"].isna().tolist() == [True]
    assert len(predictions.world) == 2
    assert predictions.account.read["predictions", "rows"] == 6
    wanted = {"unknown_frame": 3, "out_of_view": 1, "exact_copy": 1}
    assert left_out(predictions.account, "predictions") == wanted
