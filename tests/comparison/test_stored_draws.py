"""Stored draws save time, and must change nothing else."""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from perfeval import InputError, analyze
from perfeval.comparison.comparing import compare
from perfeval.comparison.gate import Rule, Where
from perfeval.comparison.ranking import rank
from perfeval.comparison.ranking_runs import Entrant
from perfeval.core.mapping import map_detections
from perfeval.core.settings.findings import FindingSettings
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.reporting.change_tables import deltas_table
from perfeval.reporting.compared import write_compared_part
from perfeval.reporting.ranking_tables import detail_rows, ranking_rows
from perfeval.store import draws, matches
from perfeval.store.scored_run import load_run
from perfeval.store.stored_detections import StoredDetections
from tests.support import random_drive, write_tables

RESAMPLES, POISON = 40, 0.123
FRAMES, LABELS, NOISY = random_drive(0, scenes=10, frames_per_scene=4, objects=10)
FRAMES = FRAMES.assign(time_s=FRAMES.index % 4 / 2)
LABELS = LABELS.assign(track_id=LABELS.index % 10, worn=LABELS.index % 3 == 0)
RULES = [
    Rule("3d/z_abs_mae_m", max=1),
    Rule("roi0/map50_2d", min=0.9),
    Rule("roi0/ap50", where=Where(condition="night"), max_drop=0.01),
]


def store(folder, found, *more, labels=LABELS):
    words = write_tables(labels, found, FRAMES, folder.with_suffix(".data"))
    usual = "roi=whole", f"bootstrap.resamples={RESAMPLES}", "findings=0", "slice_by=[worn]"
    folder.mkdir()
    write_compared_part(analyze(*words, *usual, *more)._analysis, folder)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """b finds less. At its higher `conf`, some objects pass to another of a's boxes."""
    home = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(draws, "FIGURES_PER_PART", 100)
        store(home / "a", NOISY)
    store(home / "b", NOISY[NOISY["x1"] > 400].assign(z=NOISY["z"] + 1), "conf=0.4")
    return home


@pytest.fixture
def runs(made):
    return tuple(Path(shutil.copytree(made / name, name)) for name in "ab")


def rewrite(run, **changes):
    """With draws that no one could take for true ones."""
    for path in run.glob(f"*/{draws.DRAWS_FILE}"):
        table = pq.read_table(path)
        poison = np.full(len(table["draws"][0].as_py()) // 8, POISON).tobytes()
        header = msgspec.json.decode(table.schema.metadata[draws.METADATA_KEY]) | changes
        table = table.drop_columns("draws").append_column("draws", pa.array([poison] * len(table)))
        metadata = {draws.METADATA_KEY: msgspec.json.encode(header)}
        pq.write_table(table.replace_schema_metadata(metadata), path)


def remove_draws(*runs):
    for folder in (folder for run in runs for folder in run.glob(f"*/{draws.FOLDER}")):
        shutil.rmtree(folder)


def compared(runs, resamples=RESAMPLES, seed=0, rules=(), **more):
    return compare(runs, list(rules), BootstrapSettings(resamples), seed, **more)


def ranked(runs, by=None):
    return rank([Entrant(run.name, run) for run in runs], by, BootstrapSettings(RESAMPLES), 0)


def ranked_values(runs):
    return [standing.value for standing in ranked(runs).overall.standings]


def is_poisoned(comparison):
    return any(delta.change.a == POISON for delta in comparison.deltas)


def assert_same(first, second):
    assert first.deltas == second.deltas
    assert (first.rulings, first.notes) == (second.rulings, second.notes)
    assert first.findings.summary == second.findings.summary
    for view, tables in first.regressions.items():
        for name, table in tables.items():
            pd.testing.assert_frame_equal(table, second.regressions[view][name])
        pd.testing.assert_frame_equal(first.tracks[view].worse, second.tracks[view].worse)


def test_stored_draws_give_what_the_matches_give(runs, monkeypatch):
    more = {"rules": RULES, "findings": FindingSettings()}
    quick = compared(runs, **more)
    assert quick.findings.found
    assert len(quick.tracks["3d"].worse)
    assert len(quick.pairs["3d"].a.detections) < len(quick.pairs["roi0"].a.detections)
    keys = set(deltas_table(quick.deltas)["key"])
    assert {"3d/worn/true/recall", "3d/median_first_found_delay_s", "roi0/yaw_p90_deg"} < keys
    with monkeypatch.context() as patch:
        patch.setenv("PERFEVAL_HELD_MB", "0")
        patch.setattr(matches, "ROWS_PER_PART", 200)
        assert_same(quick, compared(runs, **more))
    remove_draws(*runs)
    assert_same(quick, compared(runs, **more))


@pytest.mark.parametrize("by", [None, "roi0/worn/true/recall", "3d/z_abs_mae_m"])
def test_a_ranking_is_the_same_without_them(runs, by):
    def tables():
        ranking = ranked(runs, by)
        return ranking_rows(ranking), detail_rows(ranking)

    quick = tables()
    remove_draws(runs[0])
    for first, second in zip(quick, tables(), strict=True):
        pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_they_are_used_and_a_ranking_then_reads_no_prediction(runs, monkeypatch):
    rewrite(runs[0])
    assert is_poisoned(compared(runs))
    monkeypatch.delattr(StoredDetections, "read")
    assert POISON in ranked_values(runs)


@pytest.mark.parametrize(
    "header", [{"seed": 1}, {"resamples": 41}, {"code": "other"}, {"format_version": 2}]
)
def test_those_of_other_resamples_or_code_are_not_used(runs, header):
    rewrite(runs[0], **header)
    assert POISON not in ranked_values(runs)


@pytest.mark.parametrize(
    "name", ["3d/matches/detections.parquet", "inputs/frames.parquet", "predictions.parquet"]
)
def test_they_are_not_used_once_a_file_beside_them_has_changed(runs, name):
    rewrite(runs[0])
    assert POISON in ranked_values(runs)
    pq.write_table(pq.read_table(runs[0] / name), runs[0] / name, compression="gzip")
    assert POISON not in ranked_values(runs)


def test_the_code_is_known_by_its_source_its_metrics_and_numpy(monkeypatch):
    hashes = [draws.code_hash()]
    for owner, name, value in (
        (draws, "SOURCE_HASH", "other"),
        (draws, "all_metrics", tuple),
        (np, "__version__", "0.1"),
    ):
        monkeypatch.setattr(owner, name, value)
        hashes.append(draws.code_hash())
    assert len(set(hashes)) == 4


def test_they_are_not_used_at_other_thresholds(runs):
    rewrite(runs[0])
    Path("thresholds.yaml").write_text("classes: {car: 0.6}")
    assert not is_poisoned(compared(runs, thresholds=Path("thresholds.yaml")))


@pytest.mark.parametrize(
    ("more", "labels"),
    [(["slices.far='z > 40'"], LABELS), ([], LABELS.assign(worn=~LABELS["worn"]))],
)
def test_they_are_not_used_on_the_other_runs_slices_or_columns(runs, more, labels):
    rewrite(runs[0])
    store(Path("c").absolute(), NOISY, *more, labels=labels)
    assert not is_poisoned(compared((runs[0], Path("c"))))


def test_they_are_not_used_with_a_setting_that_the_other_run_lends(runs):
    rewrite(runs[0])
    settings = runs[0] / "inputs/settings.yaml"
    settings.write_text(settings.read_text().replace("  conf: 0.25\n", "", 1))
    assert POISON not in ranked_values(runs)


def test_a_file_that_is_cut_short_is_passed_over_and_a_changed_one_is_refused(runs):
    path, true = runs[0] / "3d" / draws.DRAWS_FILE, ranked_values(runs)
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    assert ranked_values(runs) == true
    middle = len(whole) // 2
    path.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    with pytest.raises(InputError, match=r"draws\.parquet is damaged\. Remove it"):
        compared(runs)


def test_stored_predictions_are_mapped_as_they_were_when_scored(runs, monkeypatch):
    monkeypatch.setattr("perfeval.store.stored_detections.ROWS_PER_PART", 70)
    path = runs[0] / "predictions.parquet"
    table = pq.read_table(path)
    names = pa.array(["yeti", *table["cls_name"][1:].to_pylist()], table["cls_name"].type)
    pq.write_table(table.set_column(1, "cls_name", names), path)
    inputs = load_run(runs[0]).inputs
    expected = map_detections(pd.read_parquet(path), inputs.dataset.frames, inputs.taxonomy)
    pd.testing.assert_frame_equal(inputs.detections.rows, expected.rows, check_dtype=False)
    assert inputs.detections.unmapped == expected.unmapped == {"yeti": 1}


def test_what_is_too_large_is_refused_before_the_work(runs):
    with pytest.raises(InputError, match="at most 500 runs"):
        rank([Entrant(str(n), Path(str(n))) for n in range(501)], None, BootstrapSettings(), 0)
    with pytest.raises(InputError, match="resamples=100000000 is too many"):
        compared(runs, resamples=10**8)
