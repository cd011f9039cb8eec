"""Pictures of the sampled bad cases, and of the worst frames."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from perfeval.core.progress import tracked
from perfeval.core.settings.outputs import PictureSettings
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.reporting.analysis_tables import title_of
from perfeval.reporting.case_painter import Painter, ViewShapes
from perfeval.reporting.case_samples import (
    FRAMES,
    KINDS,
    TITLES,
    Choice,
    distance_m,
    sample_cases,
    stored_name,
    worst_frames,
)
from perfeval.reporting.page import Picture
from perfeval.reporting.photos import Photos
from perfeval.reporting.picture_names import file_safe, range_name
from perfeval.reporting.saving import saving


def write_visuals(
    view: ViewAnalysis, settings: PictureSettings, folder: Path, photos: Photos | None = None
) -> list[tuple[int, Picture]]:
    """Each with its rank. Several views can share their `photos`."""
    folder.mkdir(parents=True, exist_ok=True)
    if not settings.visuals.enabled:
        return []
    by_frame: dict[int, dict[object, list[Choice]]] = defaultdict(lambda: defaultdict(list))
    for choice in (
        *worst_frames(view, settings.visuals.frames),
        *(choice for kind in KINDS for choice in sample_cases(view, kind, settings)),
    ):
        by_frame[choice.sample_index][choice.kind, choice.ids].append(choice)
    photos, frames = photos or Photos(view.outcomes.frames), np.array(list(by_frame), int)
    shapes, shots, title = ViewShapes(view, frames), photos.shots(frames), title_of(view)

    pictures: dict[object, tuple[int, Picture]] = {}
    with saving() as save:
        for index, choices in tracked(by_frame.items(), f"drawing the errors of {view.name}"):
            shot = shots[index]
            painter, frame_name = Painter(shapes, shot, photos.image(shot)), shot.row["frame_name"]
            for alike in choices.values():
                choice, paths = alike[0], [folder / _path(view, each, frame_name) for each in alike]
                panels, caption, key = painter.draw(choice)
                save(paths, panels, [caption, key])
                caption = f"{caption} · {title} · {frame_name}"
                # A picture stands for its first case, and one that two samples drew is shown once.
                picture = Picture(paths[0], caption, _facets(view, choice))
                pictures.setdefault((choice.kind, choice.ids[0]), (choice.rank, picture))
    return list(pictures.values())


def _path(view: ViewAnalysis, choice: Choice, frame_name: str) -> Path:
    name = f"{choice.rank:03d}_{file_safe(frame_name)}_{choice.ids[0]}.jpg"
    return Path(stored_name(view, choice.kind), choice.folder, name)


def _facets(view: ViewAnalysis, choice: Choice) -> dict[str, str]:
    facets, case = {"view": view.name, "error": TITLES[choice.kind]}, choice.cases[0]
    if choice.kind != FRAMES:
        facets["class"] = case["cls_name"]
        facets["range"] = range_name(distance_m(view, case), view.outcomes.settings.bins)
    if "error_kind" in case:
        facets["kind"] = case["error_kind"]
    return facets
