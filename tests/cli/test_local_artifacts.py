"""The files of a run in a store on this machine."""

import errno
import os
from pathlib import Path

import pytest

from perfeval.runs.run import start_run
from tests.support import store

FILES = {"summary.json": b"{}", "roi0/matches/a.parquet": bytes(range(256)) * 999, "empty": b""}


def other_disk(*_):
    raise OSError(errno.EXDEV, "Invalid cross-device link")


@pytest.mark.parametrize("copy_file_range", [None, other_disk, lambda *_: 0])
def test_they_do_not_change_with_the_output_folder(copy_file_range, monkeypatch):
    if copy_file_range:
        monkeypatch.setattr(os, "copy_file_range", copy_file_range, raising=False)
    with start_run("analyze", {"out": "out"}) as run:
        (run.out / "roi0/matches").mkdir(parents=True)
        (run.out / "private").write_text("mine")
        run.journal.local_only = ["private"]
        for name, content in FILES.items():
            (run.out / name).write_bytes(content)
    for name in FILES:
        (run.out / name).write_text("edited")
    stored = Path(store().download_artifacts(run.id, ""))
    files = [path for path in stored.rglob("*") if path.is_file() and path.name != "run.json"]
    assert {path.relative_to(stored).as_posix(): path.read_bytes() for path in files} == FILES
