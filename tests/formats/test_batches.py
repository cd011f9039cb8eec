"""A Parquet file that is read in batches gives what it gives at once."""

import numpy as np
import pandas as pd
import pytest

from perfeval.api import configured
from perfeval.core import copies, grouping, mapping
from perfeval.core.account import Account
from perfeval.core.errors import InputError
from perfeval.core.sanity import sane_batches
from perfeval.core.tables import BOX_2D, BOX_3D, OBJECTS
from perfeval.formats.loading import load_dataset
from perfeval.formats.prediction_files import read_predictions
from perfeval.formats.table.boxes import box_batches, read_boxes
from perfeval.io import parquet_batches
from tests.formats.rigs import drive, written

ROWS = 25
FRAMES = pd.DataFrame({"frame_name": ["a", "b"], "width": [100.0, 900.0], "height": 500.0})


@pytest.fixture
def boxes():
    corners = dict(zip(BOX_2D, np.arange(ROWS) + np.array([[0], [5], [20], [30]]), strict=True))
    return pd.DataFrame({"frame_name": "a", "cls_name": " car", **corners})


def in_batches(monkeypatch):
    monkeypatch.setattr(parquet_batches, "ROWS_PER_BATCH", 10)


def read(path, side="labels"):
    account = Account()
    return read_boxes(path, OBJECTS, ["cls_name"], side, account), account


def last(value, before):
    return [before] * (ROWS - 1) + [value]


@pytest.mark.parametrize("side", ["labels", "predictions"])
@pytest.mark.parametrize(
    ("change", "count"),
    [
        (lambda t: t.assign(doors=pd.array(last(None, 4), "Int64"), lit=last(None, True)), 3),
        (lambda t: t.assign(track_id=pd.array(last(None, 2**60), "Int64")), 3),
        (lambda t: t.assign(**{"Unnamed: 0": 1, "trackid": "7"}).set_index("frame_name"), 3),
        (
            lambda t: t.assign(
                frame_name=last(" ", "a"), sample_token=7, **dict.fromkeys(BOX_3D, 1.0)
            ),
            3,
        ),
        (lambda t: t.assign(z=last("2,5", "1,500")), 1),
        (lambda t: t.rename_axis("difficulty"), 1),
    ],
)
def test_batches_make_the_whole(boxes, change, count, side, tmp_path, monkeypatch):
    change(boxes).to_parquet(path := tmp_path / "boxes.parquet", row_group_size=7)
    whole, account = read(path, side)
    in_batches(monkeypatch)
    batches = list(box_batches(path, OBJECTS, ["cls_name"], side, batched := Account()))
    assert len(batches) == count
    assert all(batch.dtypes.equals(whole.dtypes) for batch in batches)
    pd.testing.assert_frame_equal(pd.concat(batches), whole)
    assert batched == account


def test_a_message_names_the_row_of_the_file(boxes, tmp_path, monkeypatch):
    boxes.assign(y2=last(None, 99.0)).to_parquet(path := tmp_path / "boxes.parquet")
    in_batches(monkeypatch)
    with pytest.raises(InputError, match="row 25: y2 is empty"):
        read(path)


def test_the_unit_of_boxes_is_judged_by_all_batches(boxes):
    tiny = boxes.assign(**boxes[BOX_2D] / 100)
    assert len(list(sane_batches([tiny, boxes, tiny], FRAMES, "boxes"))) == 3
    with pytest.raises(InputError, match=r"row 0 .* its unit is wrong"):
        list(sane_batches([tiny[:0], tiny[:9], tiny[9:]], FRAMES, "boxes"))


def test_a_box_is_judged_by_the_size_of_its_own_frame(boxes):
    far = boxes.assign(x1=500, x2=600, frame_name=last("a", "b"))
    with pytest.raises(InputError, match=r"row 24 .* far outside"):
        list(sane_batches([far], FRAMES, "boxes"))


def loaded(folder, *words):
    tables = "data.labels=labels.parquet", "data.frames=frames.parquet"
    config = configured("data=table", f"root={folder}", *tables, *words)
    dataset = load_dataset(config)
    return dataset, mapping.map_labels(dataset, dataset.taxonomy, config)


@pytest.mark.parametrize(
    ("frame", "by"), [("world", "sample_token"), ("ego", "sample_token"), ("camera", "frame_name")]
)
def test_a_data_set_in_batches_and_scratch_files_is_the_same(frame, by, tmp_path, monkeypatch):
    frames, labels, _ = drive(instants=2)
    labels = written(labels, frames, frame, by=by)
    labels = pd.concat([labels, labels[:5], labels[3:8].assign(track_id=None)])
    frames.assign(split=np.where(frames["time_s"] > 0, "train", "val")).to_parquet(
        tmp_path / "frames.parquet"
    )
    labels.to_parquet(tmp_path / "labels.parquet", index=False)
    whole, mapped = loaded(tmp_path, f"data.box_frame={frame}", "split=val")
    reasons = {entry.reason for entry in whole.account.left_out}
    assert reasons >= {"out_of_view", "exact_copy", "other_split"}

    in_batches(monkeypatch)
    monkeypatch.setenv("PERFEVAL_HELD_MB", "0")
    monkeypatch.setattr(copies, "ROWS_PER_SHARE", 5)
    monkeypatch.setattr(grouping, "ROWS_PER_STEP", 4)
    monkeypatch.setattr(mapping, "NAMES_PER_STEP", 7)
    dataset, in_steps = loaded(tmp_path, f"data.box_frame={frame}", "split=val")
    pd.testing.assert_frame_equal(dataset.objects, whole.objects)
    pd.testing.assert_frame_equal(in_steps.rows, mapped.rows)
    assert (dataset.account, dataset.digest) == (whole.account, whole.digest)


@pytest.mark.parametrize("names", [("a", "left/a"), ("left/a", "a"), ("left/a", "right/a")])
def test_two_names_for_one_frame_are_refused_across_batches(boxes, names, tmp_path, monkeypatch):
    FRAMES.to_parquet(tmp_path / "frames.parquet")
    boxes.assign(frame_name=[names[0]] * 10 + ["b"] * 10 + [names[1]] * 5).to_parquet(
        tmp_path / "labels.parquet"
    )
    in_batches(monkeypatch)
    with pytest.raises(InputError, match=f"names both {names[0]} and {names[1]}"):
        loaded(tmp_path)


@pytest.mark.parametrize("is_batched", [False, True])
def test_rows_of_frames_and_of_instants_keep_the_order_of_the_file(
    is_batched, tmp_path, monkeypatch
):
    frames, labels, found = drive(instants=2)
    frames.to_parquet(tmp_path / "frames.parquet")
    written(labels, frames, "camera").to_parquet(tmp_path / "labels.parquet")
    rows = pd.concat([written(found[::2], frames), written(found[1::2], frames, by="sample_token")])
    rows.sort_values("confidence").to_parquet(path := tmp_path / "found.parquet", index=False)
    dataset, _ = loaded(tmp_path)
    if is_batched:
        in_batches(monkeypatch)
    words = "data=table", f"root={tmp_path}", f"predictions={path}", "prediction_box_frame=world"
    config = configured(*words)
    confidence = read_predictions(str(path), dataset, config).rows["confidence"]
    assert confidence.nunique() > 20
    assert confidence.is_monotonic_increasing
