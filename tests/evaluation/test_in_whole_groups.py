"""Tracks, events and findings are the same when they are worked out a few rows at a time."""

import pandas as pd

from perfeval.core import grouping, piles
from perfeval.evaluation.findings import searched
from tests.evaluation.test_critical_events import eventful
from tests.evaluation.weak_models import LABELS, drawn, findings_of, model, views


def in_small_steps(monkeypatch):
    monkeypatch.setenv("PERFEVAL_HELD_MB", "0")
    monkeypatch.setattr(grouping, "ROWS_PER_STEP", 4)
    monkeypatch.setattr(piles, "MIN_ROWS_PER_PILE", 10)
    monkeypatch.setattr(searched, "MOST_REMEMBERED", 0)


def test_tracks_and_events(monkeypatch):
    drive = eventful(scenes="abc")
    drive.found = [
        box | {"track_id": "ghost" if box["cls_name"] == "bus" else None} for box in drive.found
    ]
    whole = drive.scored("bootstrap.resamples=20")
    in_small_steps(monkeypatch)
    in_steps = drive.scored("bootstrap.resamples=20")
    assert whole.table("critical_events", "3d")["track_id"].eq("ghost").any()
    for name in ("critical_events", "tracks", "objects"):
        pd.testing.assert_frame_equal(in_steps.table(name, "3d"), whole.table(name, "3d"))


def test_findings(monkeypatch):
    run = views(model(drawn(LABELS["z"] > 40, 1), drawn(LABELS["x"] > 10, 2)), "match=none")
    whole = findings_of(run)
    in_small_steps(monkeypatch)
    assert {finding.kind for finding in whole.found} == {"misses", "false"}
    assert findings_of(run).summary == whole.summary
