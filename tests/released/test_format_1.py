"""What a user of format 1 stored still opens, and the same commands still give all that they gave.

format_1/ was written by freeze.py with commit 0a74be0, on generated data.
"""

import json
import pickletools
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import yaml

from perfeval import analyze
from tests.support import perfeval, store

ARCHIVES = Path(__file__).with_name("format_1")
INPUTS = ("drives", "around", "a.csv", "b.csv", "flat.csv", "submission.json", "gate.yaml")
# Ids, places, clocks, versions and prose. Their keys are held, but not their values.
VOLATILE = re.compile(
    r"run_id|format_version|timestamp_ms|/tags/|/source$|image_path|/(out|root|parent_run)$|detail$"
)
# What format 1 had wrong: intervals and verdicts claimed too much, a model's own size was ignored,
# `baseline` logged a default that it had not used, and a track on a barrier counted as false.
CORRECTED = re.compile(
    r"[/_](low|high|verdict)$|/imgsz$|params/default_ckpt$"
    r"|/(mota|idf1|hota|num_false_positives|num_predictions|idtp)(/|$)|/hota_"
)
# In this run F1 peaks at five confidences, and the CPU's rounding chose among them.
TIED = re.compile(
    r"^submission/.*/(recommended_confidence_2d|pred_total|false_positives_2d|precision_2d|f1_2d)$"
)
TRACKING_KEYS = "mota", "idf1", "hota", "num_false_positives"
# It also took frames that say nothing of the weather for clear.
INVENTED = r"(?:^|[/_])clear(?:/|$)"
# Training and timing give other figures each time, and the demo's models may be replaced.
NAMES_ONLY = ("mono3d", "latency")
REPLAYED = (
    *("with_3d", "without_3d", "submission", "tracked", "swept", "portrait", "converted"),
    *("compared", "compared_with_2d", "compared_tracks", *NAMES_ONLY),
)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for path in ARCHIVES.iterdir():
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def replayed(released, tmp_path_factory):
    """Gives the output folder of a released command, run again by today's code."""
    folder, commands = tmp_path_factory.mktemp("today"), read(released / "commands.json")
    for name in INPUTS:
        (folder / name).symlink_to(released / name)

    def replay(name):
        if not (folder / name).exists():
            words = commands[name].replace("ckpt=mono3d", f"ckpt={released}/mono3d")
            for needed in re.findall(r" (?:a=|b=|root=(?=converted))(\w+)", words):
                replay(needed)
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder)
                perfeval(*words.split(), f"out={name}")
        return folder / name

    return replay


def read(path):
    readers = {
        ".json": lambda: json.loads(path.read_text()),
        ".yaml": lambda: yaml.safe_load(path.read_text()),
        ".csv": lambda: pd.read_csv(path),
        ".parquet": lambda: pd.read_parquet(path),
        ".txt": path.read_text,
    }
    content = readers.get(path.suffix, lambda: None)()
    if path.parent.name == "tables":
        return pd.DataFrame(content["data"], columns=content["columns"])
    return content


def leaves(content, place=""):
    if isinstance(content, list) and content and isinstance(content[0], dict | list):
        content = dict(enumerate(content))
    if not isinstance(content, dict):
        return {place: content}
    return {
        key: value
        for name, part in content.items()
        for key, value in leaves(part, f"{place}/{name}").items()
    }


def is_held(key):
    """Whether its value is. Every key and column itself is held."""
    return not (VOLATILE.search(key) or CORRECTED.search(key) or TIED.search(key))


def by_name(content):
    """Checks may gain neighbours."""
    if isinstance(content, dict) and "checks" in content:
        return content | {"checks": {check["name"]: check for check in content["checks"]}}
    return content


def assert_holds(old, new, place, figures=True):
    """Everything in `old` is in `new`, which may have more keys, columns, rows and views."""
    if isinstance(old, pd.DataFrame):
        assert set(old) <= set(new), place
        for column in {"key", "slice", "name"} & set(old) if figures else ():
            old, new = (
                rows[~rows[column].astype(str).str.contains(INVENTED)] for rows in (old, new)
            )
        if "rain" in old:
            new = new.fillna({"rain": False}).astype({"rain": bool})
        if "verdict" in old:
            old = old[~old["metric"].isin(TRACKING_KEYS)]
            new = new.set_index("key", drop=False).loc[old["key"]]
        elif "weakest_slices" in place:  # they are ranked by their intervals
            old, new = (table.sort_values(["kind", "slice"]) for table in (old, new))
        elif "roi" in old and "predictions" not in place:
            new = new[new["roi"].isin(old["roi"]) | new["roi"].isna()]
        held = [name for name in old if is_held(f"{place}/{name}")]
        if figures:
            old, new = (table[held].reset_index(drop=True) for table in (old, new))
            pd.testing.assert_frame_equal(old, new, check_dtype=False, atol=1e-7, obj=place)
        return
    old, new = leaves(by_name(old), place), leaves(by_name(new), place)
    # A figure that is null is absent from MLflow.
    may_be_null = r"metrics/.+/(low|high)$" if figures else r"metrics/.+/.+/"
    old = {
        key: value for key, value in old.items() if not re.search(f"{may_be_null}|{INVENTED}", key)
    }
    assert old.keys() - new.keys() == set()
    for key, value in old.items():
        if figures and is_held(key):
            wanted = pytest.approx(value, abs=1e-9) if isinstance(value, float) else value
            assert new[key] == wanted, key


@pytest.mark.parametrize("name", REPLAYED)
def test_a_command_gives_every_released_file_key_column_and_figure(released, replayed, name):
    old, new = released / name, replayed(name)
    files = [path.relative_to(old) for path in old.rglob("*") if path.is_file()]
    assert Path("summary.json") in files
    for file in files:
        assert (new / file).is_file()
        if file.parts[0] != "hydra":
            place = f"{name}/{file}"
            assert_holds(read(old / file), read(new / file), place, name not in NAMES_ONLY)


@pytest.mark.parametrize(
    "name", ["with_3d", "without_3d", "compared", "tracked", "converted", "yolo", "latency", "demo"]
)
def test_every_released_config_key_is_still_taken(released, name, capsys):
    command = read(released / "commands.json")[name].split()[0]
    keys = {
        key[1:].replace("/", "."): value
        for key, value in leaves(read(released / name / "config.yaml")).items()
    }
    keys.pop(
        "world.speed_mps.2d_only", None
    )  # Hydra's grammar has no name that begins with a digit
    words = [f"{key}={json.dumps(value)}" for key, value in keys.items() if value is not None]
    perfeval(command, *words, "--cfg", "job")
    assert_holds(read(released / name / "config.yaml"), yaml.safe_load(capsys.readouterr().out), "")


@pytest.mark.parametrize("by", ["folder", "run id"])
@pytest.mark.parametrize("stored_sides", ["a", "b", "ab"])
@pytest.mark.parametrize("name", ["compared", "compared_tracks"])
def test_stored_runs_compare_with_new_ones(released, replayed, name, stored_sides, by, capsys):
    words = dict(word.split("=") for word in read(released / "commands.json")[name].split()[1:])
    for side in "ab":
        folder = released / words[side] if side in stored_sides else replayed(words[side])
        words[side] = folder
        if by == "run id" and side in stored_sides:
            capsys.readouterr()
            perfeval("upload", shutil.copytree(folder, side))
            words[side] = capsys.readouterr().out.strip()
            metrics = store().get_run(words[side]).data.metrics
            assert metrics == read(folder / "run.json")["metrics"]
        elif by == "run id":
            words[side] = read(folder / "summary.json")["run_id"]
    shutil.copy(released / "gate.yaml", ".")
    words |= {"pictures": 0, "out": "out"}
    summary = perfeval("compare", *(f"{key}={value}" for key, value in words.items()))
    wanted = read(released / name / "summary.json")
    assert_holds({key: wanted[key] for key in ("deltas", "gate", "objects")}, summary, "")


@pytest.mark.parametrize(("name", "key"), [("with_3d", "fused/map50_2d"), ("tracked", "mota")])
def test_no_correction_shows_as_a_change_between_a_stored_run_and_its_repeat(
    released, replayed, name, key
):
    words = f"a={released / name}", f"b={replayed(name)}", "pictures=0", "bootstrap.resamples=0"
    deltas = perfeval("compare", *words, "out=out")["deltas"]
    assert deltas[key]["delta"] == 0
    assert max(abs(change["delta"]) for change in deltas.values()) < 1e-9


def test_tracking_differs_by_the_three_boxes_that_are_now_excused(released, replayed):
    old, new = (
        read(out / "summary.json")["overall"] for out in (released / "tracked", replayed("tracked"))
    )
    assert new["num_false_positives"] == old["num_false_positives"] - 3
    assert new["mota"] == pytest.approx(old["mota"] + 3 / old["num_objects"])
    for key in ("idf1", "hota"):
        assert old[key] < new[key] < old[key] * 1.02


@pytest.mark.parametrize("name", ["with_3d", "submission"])
def test_stored_predictions_give_their_figures_again(released, name, monkeypatch):
    monkeypatch.chdir(released)
    words = read(released / "commands.json")[name].split()[1:]
    summary = analyze(*words, f"predictions={name}").summary
    wanted = read(released / name / "summary.json")
    assert_holds(
        {key: wanted[key] for key in wanted.keys() - {"run_id", "command", "format_version"}},
        summary,
        name,
    )


@pytest.mark.parametrize(("name", "conf"), [("mono3d", 0.25), ("yolo", 0.00001)])
def test_a_stored_checkpoint_gives_its_boxes_on_a_stored_converted_set(released, name, conf):
    words = "data=yolo", f"root={released}/converted", "imgsz=320", "device=cpu", "roi=whole"
    words += f"ckpt={released}/{name}/weights/best.pt", f"conf={conf}", "visuals.enabled=false"
    summary = perfeval("analyze", *words, "out=out")
    wanted = read(released / name / "summary.json")
    assert summary["data"] == wanted["data"]
    assert (
        by_name(summary)["checks"]["scene_leakage"] == by_name(wanted)["checks"]["scene_leakage"]
    )  # it knows its training scenes
    old, new = (read(out / "predictions.parquet") for out in (released / name, Path("out")))
    assert len(new) == pytest.approx(len(old), rel=0.02)
    old, new = (rows.nlargest(20, "confidence").select_dtypes(float) for rows in (old, new))
    if name == "yolo":  # barely trained, so many of its boxes tie
        old, new = old[["confidence"]], new[["confidence"]]
    assert new[list(old)].to_numpy() == pytest.approx(old.to_numpy(), rel=2e-3, nan_ok=True)


@pytest.mark.parametrize("name", ["mono3d", "yolo"])
def test_no_checkpoint_names_a_module_of_ours_so_they_are_free_to_move(released, name):
    with zipfile.ZipFile(released / name / "weights/best.pt") as archive:
        pickled = archive.read(next(part for part in archive.namelist() if "data.pkl" in part))
    named = {text for code, text, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert any(text.startswith("torch") for text in named)
    assert not any(text.startswith(("perfeval", "train")) for text in named)
