"""Plain words for what files and metric keys spell as keys. A user's own names stay as they are."""

import re
from collections.abc import Mapping

from perfeval.core.messages import ENGLISH, Language
from perfeval.core.messages.english import CONDITIONS
from perfeval.core.settings.scoring import Roi
from perfeval.evaluation.fusion import FUSED
from perfeval.evaluation.metrics.path import METRICS as PATH_METRICS
from perfeval.reporting.terms import Terms

VIEWS = {
    "3d": "In 3D",
    "whole": "Whole image",
    "centre": "Image centre",
    "window": "Image window",
    FUSED: "All windows fused",
}
KINDS = {
    "class": "Class",
    "class_group": "Class group",
    "cut_status": "Cut by the image's edge",
    "face_visibility": "Sides in sight",
    "distance_bin": "Distance",
    "range": "Distance",
    "bbox_diag_bin": "Size in the image",
    "condition": "Light and weather",
    "camera": "Camera",
    "location": "Location",
    "tag": "Tag",
    "slice": "Your slice",
}
VALUES = {
    "class_group": {
        "face_3d": "vehicles",
        "complete_3d": "people, cycles and barriers",
        "2d_only": "scored in 2D only",
    },
    "cut_status": {"cut": "cut vehicles", "non_cut": "whole vehicles", "n/a": "not vehicles"},
    "face_visibility": {
        "front_rear_only": "front or rear only",
        "side only": "side only",
        "two-face": "an end and a side",
    },
    "condition": CONDITIONS,
}
# Each kind of error: its title, and what it means.
ERROR_KINDS = {
    "class": ("wrong class", "The detection is on an object of another class."),
    "localisation": ("badly placed", "The class is right, but the box is not close enough."),
    "both": ("wrong class and place", "The detection is only near an object of another class."),
    "duplicate": ("duplicate", "A more confident detection had already found the object."),
    "background": ("nothing there", "No label is near the detection."),
    "missed": ("not detected", "No detection came near the object."),
    "low_confidence": ("too little confidence", "It was detected, but below the threshold."),
}


def kind_title(kind: str, language: Language = ENGLISH) -> str:
    """Of a breakdown or a kind of slice."""
    return language.words.get(f"kind.{kind}", KINDS.get(kind, kind))


def value_title(kind: str, value: str, language: Language = ENGLISH) -> str:
    """Of a bucket or a slice."""
    return language.words.get(f"{kind}.{value}", VALUES.get(kind, {}).get(value, value))


def error_title(error_kind: str, language: Language = ENGLISH) -> str:
    return language.words.get(f"error.{error_kind}", ERROR_KINDS[error_kind][0])


def view_title(name: str, rois: Mapping[str, Roi], language: Language = ENGLISH) -> str:
    """It keeps the name, which folders, metric keys and commands use."""
    if name in rois:
        kind = "window" if rois[name].window else "whole" if rois[name].scale == 1 else "centre"
    elif name in ("3d", FUSED):
        kind = name
    else:
        return name
    return language.say(
        "with_unit", title=language.words.get(f"view.{kind}", VIEWS[kind]), unit=name
    )


def view_phrase(name: str, rois: Mapping[str, Roi]) -> str:
    """Within a sentence, such as "whole image". The name is added where two views are alike."""
    titles = {view: view_title(view, rois).removesuffix(f" ({view})") for view in (name, *rois)}
    if (title := titles[name]) == name:
        return name
    is_unique = list(titles.values()).count(title) == 1
    return title[0].lower() + title[1:] + ("" if is_unique else f" {name}")


def plain_notes(notes: str, rois: Mapping[str, Roi], language: Language = ENGLISH) -> str:
    """With titles for the keys that summary.json needs: of metrics, and of a note's view."""
    for metric in PATH_METRICS:
        notes = notes.replace(metric.key, f'"{Terms(language=language).title(metric).text}"')
    names = "|".join(map(re.escape, ("3d", FUSED, *rois)))
    return re.sub(
        rf"(?:^|(?<=[.。] ))({names})(?=[:：])",
        lambda name: view_title(name[0], rois, language),
        notes,
    )


def bucket_title(name: str) -> str:
    """Such as "under 20 m" for <20m."""
    name = re.sub(r"(?<=\d)(m|px)$", "\N{NO-BREAK SPACE}\\1", name).replace("-", " to ")
    return name.replace("<", "under ").replace(">=", "from ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
