"""KITTI's object benchmark against the values of its C++ devkit."""

import json
import subprocess
from dataclasses import replace

import pytest

from perfeval import analyze
from perfeval.evaluation.benchmark import Entry
from perfeval.evaluation.keys import flattened
from perfeval.formats.prediction_files import read_predictions
from tests.evaluation.kitti_entries import entry, scored


def assert_is_the_devkits(found, real_data, name):
    expected = json.loads((real_data / "expected-benchmarks.json").read_text())[name]
    found = {path: value for path, value in found.items() if path[0] in expected}
    assert found == pytest.approx(dict(flattened(expected)), abs=1e-4)


@pytest.fixture(scope="session")
def kitti_val(real_data, tmp_path_factory) -> dict[str, Entry]:
    folder = tmp_path_factory.mktemp("kitti-val")
    for name in ("kitti-full", "predictions/kitti-val"):  # tarfile is slow on 26,000 files
        subprocess.run(["tar", "-xf", real_data / f"{name}.tar.xz", "-C", folder], check=True)
    first = entry(
        "data=kitti", f"root={folder}/kitti-full", f"predictions={folder}/kitti-val-monodle"
    )
    entries = {"monodle": first}
    for name in ("pointpillars", "frustum2d"):
        found = read_predictions(f"{folder}/kitti-val-{name}", first.dataset, first.config)
        entries[name] = replace(first, predictions=found)
    return entries


@pytest.mark.parametrize(
    ("name", "keys", "caveats"),
    [
        ("monodle", {"kitti", "kitti_loose"}, []),
        ("pointpillars", {"kitti", "kitti_loose"}, []),
        ("frustum2d", {"kitti"}, []),
    ],
)
def test_all_of_val(kitti_val, real_data, name, keys, caveats):
    found, found_caveats = scored(kitti_val[name])
    assert_is_the_devkits(found, real_data, f"kitti-val-{name}")
    assert ({key for key, *_ in found}, found_caveats) == (keys, caveats)


def test_other_labels_or_frames_are_not_taken_for_val(kitti_val):
    whole = kitti_val["frustum2d"]
    dataset = whole.dataset
    fewer = dataset.keep_frames(dataset.frames["frame_name"] != "000001")
    for other, caveat in (
        (replace(dataset, as_written=dataset.as_written[2:]), "the data is not KITTI"),
        (fewer, "it is on 3,768 of the 3,769 frames of val"),
        (replace(fewer, split="all"), "these 3,768 frames are none of its usual splits (val)"),
    ):
        assert scored(replace(whole, dataset=other))[1] == [caveat]


def test_an_analysis_of_a_part_of_val(kitti, real_data):
    results = f"predictions={real_data}/predictions/kitti-object-monodle"
    summary = analyze(*kitti, results, "roi=whole", "match=none", "bootstrap.resamples=50").summary
    assert_is_the_devkits(
        dict(flattened({"kitti": summary["kitti"]})), real_data, "kitti-object-monodle"
    )
    about = summary["benchmarks"]["kitti"]
    assert about["caveats"] == [
        "it is on 43 of the 3,769 frames of val",
        "under 41 labels cap the AP of Car (easy)",
    ]
    bounds = about["intervals"]["Car/3d/moderate/ap40"]
    assert bounds["low"] < summary["kitti"]["Car"]["3d"]["moderate"]["ap40"] < bounds["high"]
