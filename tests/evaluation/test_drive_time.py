"""The recorded time that rates are per."""

import numpy as np
import pandas as pd
import pytest

from perfeval.evaluation.drive_time import minutes_by_scene

HALVES = np.arange(40) / 2


def frames_of(scene="s", **times_by_camera):
    return pd.DataFrame(
        {"scene": scene, "camera": camera, "time_s": time_s}
        for camera, times_s in times_by_camera.items()
        for time_s in times_s
    )


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        ({"front": HALVES}, 20),
        ({"front": HALVES + 1.5e9, "left": HALVES + 1.5e9 - 0.04}, 20),
        ({"front": HALVES, "left": HALVES[:5]}, 20),
        ({"front": HALVES[:20], "left": HALVES[20:]}, 20),
        ({"front": [0, 0.1, 0.2, 1.0, 1.1]}, 1.2),
        ({"front": [0, 1, 2, 600, 601]}, 5),
        ({"front": [3.0]}, np.nan),
        ({"front": [0, 1, np.nan]}, np.nan),
        ({"front": [0, 60, 120]}, np.nan),
    ],
)
def test_the_time_of_a_scene(times, seconds):
    frames = frames_of(**times).sample(frac=1, random_state=0)
    assert minutes_by_scene(frames) * 60 == pytest.approx([seconds], nan_ok=True)


def test_scenes_go_by_their_ids_and_chosen_frames_by_their_own_time():
    frames = pd.concat([frames_of("b", front=HALVES, left=HALVES), frames_of("a", front=[7, 8])])
    assert minutes_by_scene(frames) * 60 == pytest.approx([2, 20])
    assert minutes_by_scene(frames, (frames["time_s"] < 5).to_numpy()) * 60 == pytest.approx([0, 5])
