"""Whether two runs can stand side by side. `changes` checks their labels."""

from collections.abc import Iterator

from perfeval.comparison.stored_objects import StoredObjects
from perfeval.core.errors import InputError, listing
from perfeval.core.rois import roi_windows
from perfeval.core.settings.keys import measure_keys
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.store.settings import as_settings, read_keys


def require_same_sight(a: StoredObjects, b: StoredObjects, view: str) -> None:
    """Else a false detection where only one of them looked would count as a change."""
    if difference := next(_differences(a, b, view), None):
        raise InputError(
            f"The two runs saw different things: {difference}. Name two runs with the same data,"
            " taxonomy and ROIs, or explore one at a time."
        )


def scoring_warnings(a: StoredObjects, b: StoredObjects) -> list[str]:
    in_a, in_b = (dict(measure_keys(settings)) for settings in _settings(a, b))
    differences = [
        f"{name} is {in_a[name]} in a and {in_b[name]} in b"
        for name in in_a
        if str(in_a[name]) != str(in_b[name])  # as text, since format 1 took NaN
    ]
    if not differences:
        return []
    return [
        f"The two runs were scored differently: {'; '.join(differences)}. A change may come from"
        " that, and not from the models."
    ]


def _differences(a: StoredObjects, b: StoredObjects, view: str) -> Iterator[str]:
    names_a, names_b = (set(run.frames["frame_name"]) for run in (a, b))
    if names_a != names_b:
        yield (
            f"of the frames, only a has {listing(sorted(names_a - names_b), 2)}, and only b has"
            f" {listing(sorted(names_b - names_a), 2)}"
        )
    roi_a, roi_b = (settings.roi.get(view) for settings in _settings(a, b))
    if roi_a and roi_b:
        in_a, in_b = roi_windows(a.frames, roi_a), roi_windows(b.frames, roi_b)
        if (differs := (in_a != in_b).any(axis=1)).any():
            first = differs.argmax()
            yield f"the ROI {view} is {in_a[first].tolist()} in a and {in_b[first].tolist()} in b"


def _settings(a: StoredObjects, b: StoredObjects) -> list[ScoringSettings]:
    """A key that one run is too old to hold is as the other has it."""
    versions = [run.summary.get("format_version", 1) for run in (a, b)]
    keys_a, keys_b = read_keys(a.folder, versions[0]), read_keys(b.folder, versions[1])
    return [
        as_settings(keys_b | keys_a, a.folder, versions[0]),
        as_settings(keys_a | keys_b, b.folder, versions[1]),
    ]
