"""What is tracked and scored alone: the frames of one scene and camera, in time order."""

from collections.abc import Iterator

import pandas as pd


def sequences(frames: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for (scene, camera), sequence in frames.groupby(["scene", frames["camera"].fillna("camera")]):
        yield str(scene), str(camera), sequence.sort_values("time_s", kind="stable")
