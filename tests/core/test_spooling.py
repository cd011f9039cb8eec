import tracemalloc

import numpy as np
import pandas as pd
import pytest

from perfeval.core import spooled_columns, tables
from perfeval.core.errors import InputError, StorageError
from perfeval.core.spooling import in_steps, stacked, taken


@pytest.fixture
def spooled(monkeypatch):
    monkeypatch.setenv("PERFEVAL_HELD_MB", "0")


def of_every_type(seed, count):
    rng = np.random.default_rng(seed)
    gaps = rng.random(count) < rng.choice([0, 0.3, 1])
    words = pd.Series(rng.choice(["", "car", "行人", "a\0b"], count), dtype="str")
    return pd.DataFrame(
        {
            "float": pd.Series(rng.normal(size=count)).mask(gaps),
            "nothing": np.nan,
            "nothing_too": np.nan,
            "zero": 0,
            "int": (rng.integers(-3, 3, count) * (seed > 1)).astype("int32"),
            "flag": gaps,
            "text": words.mask(gaps),
            "no_text": words.mask(np.ones(count, bool)),
            "maybe": pd.Series(rng.random(count) < 0.5, dtype="boolean").mask(gaps),
            "whole": pd.Series(rng.integers(9, size=count), dtype="Int64").mask(gaps),
            "kind": pd.Categorical(words.mask(gaps), ["car", "行人", "", "a\0b"]),
            "day": pd.to_datetime(rng.integers(99, size=count), unit="D"),
            "lists": pd.Series([[seed]] * count, dtype=object),
        }
    )


@pytest.mark.parametrize("counts", [[0], [0, 5], [7, 0, 1, 30, 9, 11, 3], [1] * 9])
def test_a_spooled_table_equals_the_one_in_memory(spooled, counts):
    parts = [of_every_type(seed, count + 2)[2:] for seed, count in enumerate(counts)]
    pd.testing.assert_frame_equal(stacked(parts), pd.concat(parts, ignore_index=True))


def test_a_type_that_changes_is_widened_as_by_pandas(spooled):
    parts = [
        pd.DataFrame({"n": [1, 2], "kind": pd.Categorical(["a", "b"])}),
        pd.DataFrame({"n": [0.5], "kind": pd.Categorical(["c"])}),
    ]
    pd.testing.assert_frame_equal(stacked(parts), pd.concat(parts, ignore_index=True))


def test_rows_are_taken_by_mask_or_by_place(spooled):
    table, places = stacked([of_every_type(3, 20)]), np.array([5, 5, 0, 19])
    for rows in (places, np.isin(np.arange(20), places)):
        pd.testing.assert_frame_equal(taken(table, rows), table.iloc[rows].reset_index(drop=True))


def test_a_long_table_is_not_held(monkeypatch):
    monkeypatch.setenv("PERFEVAL_HELD_MB", "4")
    tracemalloc.start()
    table = stacked(pd.DataFrame({"n": np.full(100_000, n)}) for n in range(50))
    doubled = in_steps(table, lambda part: part * 2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert doubled["n"].sum() == 100_000 * 49 * 50
    assert peak_bytes < 10e6  # of 80 MB


def test_a_full_disk_is_named(spooled, monkeypatch):
    monkeypatch.setattr(spooled_columns, "scratch_file", lambda: open("/dev/full", "wb", 0))  # noqa: SIM115
    with pytest.raises(StorageError, match=r"No space left on device.*\$TMPDIR"):
        stacked([pd.DataFrame({"n": [1]})])


def test_a_mistyped_folder_or_size_is_named(spooled, monkeypatch):
    monkeypatch.setenv("TMPDIR", "nowhere")
    with pytest.raises(StorageError, match="cannot be written to nowhere: No such file"):
        stacked([pd.DataFrame({"n": [1]})])
    monkeypatch.setenv("PERFEVAL_HELD_MB", "1G")
    with pytest.raises(InputError, match="PERFEVAL_HELD_MB=1G is no number"):
        stacked([pd.DataFrame({"n": [1]})])


@pytest.mark.parametrize("most_hashed", [0, 100])
def test_names_are_found_alike_among_few_and_among_many(monkeypatch, most_hashed):
    monkeypatch.setattr(tables, "MAX_HASHED_NAMES", most_hashed)
    names, among = pd.Series(["c", None, "x", "a", "c"], dtype="str"), ["a", None, "c", "a", "b"]
    assert tables.positions(names, among).tolist() == [2, -1, -1, 0, 2]
    assert tables.positions(names[:0], among).tolist() == []
