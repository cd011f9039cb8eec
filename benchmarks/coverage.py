"""How often the 95 % interval of a change holds the true one: python -m benchmarks.coverage"""

import numpy as np

from perfeval.comparison.deltas import change_of
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.metric import HIGHER
from perfeval.evaluation.resampling import Resamples

FRAMES_PER_SCENE, OBJECTS_PER_FRAME = 10, 8
TRUE_GAIN = 0.05
BOOTSTRAP = BootstrapSettings(resamples=1000, level=0.95, min_scenes=10)


def coverage(trials: int, scenes: int) -> tuple[float, float]:
    """By resampling scenes, and frames. Scenes differ in difficulty and in what b gains."""
    rng = np.random.default_rng(0)
    frame = np.repeat(np.arange(scenes * FRAMES_PER_SCENE), OBJECTS_PER_FRAME)
    scene = frame // FRAMES_PER_SCENE
    units = [
        (ids, Resamples.of_scenes(ids.max() + 1, BOOTSTRAP.resamples)) for ids in (scene, frame)
    ]
    covered = np.zeros(2)
    for _ in range(trials):
        recall_a = rng.uniform(0.35, 0.65, scenes)
        recall_b = recall_a + rng.normal(TRUE_GAIN, 0.08, scenes)
        hardness = rng.random(len(frame))
        found = [(hardness < recall[scene]).astype(float) for recall in (recall_a, recall_b)]
        for number, (ids, resamples) in enumerate(units):
            a, b = (resamples.mean(ids, hits) for hits in found)
            change = change_of(a, b, HIGHER, ids.max() + 1, BOOTSTRAP)
            covered[number] += (change.low or 0) <= TRUE_GAIN <= (change.high or 0)
    return covered[0] / trials, covered[1] / trials


if __name__ == "__main__":
    for count in (10, 20, 50, 150):
        by_scene, by_frame = coverage(2000, count)
        print(f"{count:4} scenes: {by_scene:.1%} by scene, {by_frame:.1%} by frame")
