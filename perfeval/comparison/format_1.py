"""A run of format 1 under today's rules, so that a correction is no change between two models.

Its views are always matched anew. This is what that leaves to do.
"""

from dataclasses import replace

import pandas as pd
from msgspec import structs

from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.tracking.boxes import tracking_boxes
from perfeval.evaluation.tracking.scoring import score_tracks
from perfeval.inference.trackers import tracks_of
from perfeval.store.scored_run import ScoredRun, load_run
from perfeval.store.settings import read_tracker_settings

CONDITIONS = ("night", "rain")


def with_taxonomy_of(run: ScoredRun, other: ScoredRun) -> ScoredRun:
    """One taxonomy may have gained names, traits and shared classes since format 1 stored it."""
    stored, newer = run.inputs.taxonomy, other.inputs.taxonomy
    if run.format_version >= 2 or other.format_version < 2 or stored.names != newer.names:
        return run
    gained = {name: cls for name, cls in newer.mapping.items() if stored.target(name) is None}
    base = newer if newer.name == stored.name else stored
    taxonomy = structs.replace(base, mapping=stored.mapping | gained)
    return run if taxonomy == stored else load_run(run.folder, taxonomy)


def with_unknown_conditions(stored: pd.DataFrame, newer: pd.DataFrame) -> pd.DataFrame:
    """Format 1's frames say false where the data said nothing of light or weather."""
    if not stored["frame_name"].equals(newer["frame_name"]):
        return stored
    columns = {}
    for name in CONDITIONS:
        column = stored[name].astype(newer[name].dtype)
        columns[name] = column.mask(newer[name].isna() & ~column.fillna(False))
    return stored.assign(**columns)


def with_conditions_of(inputs: Inputs, newer: Inputs) -> Inputs:
    frames = with_unknown_conditions(inputs.dataset.frames, newer.dataset.frames)
    return replace(inputs, dataset=replace(inputs.dataset, frames=frames))


def tracked_again(run: ScoredRun, inputs: Inputs) -> pd.DataFrame:
    """Its counts. Those that it stored took a track on a label that is not `moving` for false."""
    settings = read_tracker_settings(run.folder)
    boxes = tracking_boxes(inputs, settings.tracker)
    frames = inputs.dataset.frames
    tracks = tracks_of(boxes.detections, frames, inputs.taxonomy, boxes.conf, settings)
    return score_tracks(boxes, tracks, inputs, by_class=True)[0]
