"""Labels with users' awkward columns, and models whose weaknesses are known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from perfeval.api import configured
from perfeval.core.settings.findings import FindingSettings
from perfeval.evaluation.findings.ranking import find
from perfeval.evaluation.match import match_all
from perfeval.evaluation.outcomes import outcomes_of
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.pipeline.inputs import prepare
from tests.support import BOX, CAMERA

SCENES, FRAMES_PER_SCENE, OBJECTS_PER_FRAME = 24, 5, 12
PAINT, DARK = 'my_"paint";_', "<b>d'ark</b> `{red}` *"
WORDS = "taxonomy=nuscenes10", "roi=whole", "bootstrap.resamples=50", "visuals.enabled=false"


def _world():
    """No two boxes of a frame are near each other, in the image or on the ground."""
    rng, number = np.random.default_rng(0), np.arange(SCENES * FRAMES_PER_SCENE)
    frames = pd.DataFrame({"frame_name": [f"f{n:03d}" for n in number], **CAMERA}).assign(
        scene=[f"s{n // FRAMES_PER_SCENE:02d}" for n in number],
        night=number // FRAMES_PER_SCENE % 3 == 0,
        tags=rng.choice(["", "it's wet", "works;it's wet", "works"], len(number)),
        order=rng.choice([1, 2, 3], len(number)),
        Z=rng.random(len(number)),
        outcome=rng.choice(["late", "on time"], len(number)),
    )
    count = len(frames) * OBJECTS_PER_FRAME
    place = np.tile(np.arange(OBJECTS_PER_FRAME), len(frames))
    labels = pd.DataFrame({"frame_name": frames["frame_name"].repeat(OBJECTS_PER_FRAME).to_numpy()})
    left, top = 20.0 + 125 * place, rng.uniform(300, 500, count)
    labels[BOX] = np.transpose([left, top, left + rng.uniform(40, 99, count), top + 80])
    labels = labels.assign(
        cls_name=rng.choice(["car", "pedestrian", "bus"], count, p=[0.65, 0.25, 0.1]),
        **{"x": 5.0 * place - 27.5, "y": 0.8, "z": rng.uniform(5, 60, count), "yaw": 0.3},
        **{"length": 4.0, "width": 2.0, "height": 1.5},
        **{PAINT: rng.choice([DARK, "", "white", "two\nlines", None], count)},
        **{"亮度": ((rng.integers(0, 9, count) + 0.5) * 1e-5).astype("float32")},
        glare=np.where(rng.random(count) < 0.2, np.nan, rng.choice([0, 0.1, 7, np.inf], count)),
        is_parked=pd.array(rng.choice([True, False, None], count), "boolean"),
        doors=pd.array(rng.choice([2, 4, 5, None], count), "Int64"),
        labelled_on=pd.Timestamp("2020-01-01"),
        ignored_region=rng.random(count) < 0.02,
    )
    return frames, labels


FRAMES, LABELS = _world()
OF_FRAME = FRAMES.set_index("frame_name").loc[LABELS["frame_name"]].reset_index()
IS_CAR, IS_BUS = LABELS["cls_name"] == "car", LABELS["cls_name"] == "bus"
NOWHERE = np.zeros(len(LABELS), bool)


def drawn(inside, seed, rate=0.7, elsewhere=0.05):
    return np.random.default_rng(seed).random(len(LABELS)) < np.where(inside, rate, elsewhere)


def model(missed=NOWHERE, false=NOWHERE, too_far=NOWHERE, turned=NOWHERE):
    """A false detection is well away from the label of its row, but spread as labels are."""
    rows = LABELS[["frame_name", "cls_name", *BOX, *"xyz", "length", "width", "height", "yaw"]]
    found = rows.assign(z=rows["z"] + 1.0 * too_far, yaw=rows["yaw"] - np.pi * turned)
    top = (rows["y1"] - 200) % 200 + 300
    ghosts = rows.assign(y1=top, y2=top + 80, z=(rows["z"] + 22.5) % 55 + 5)
    return pd.concat([found[~missed], ghosts[false]], ignore_index=True).assign(confidence=0.9)


def views(predictions, *words, labels=LABELS, frames=FRAMES):
    for name, rows in (("labels", labels), ("frames", frames), ("found", predictions)):
        rows.to_parquet(f"{name}.parquet")
    tables = "data.labels=labels.parquet", "data.frames=frames.parquet", "predictions=found.parquet"
    inputs = prepare(configured("data=table", "root=.", *tables, *WORDS, *words))
    protocols = views_of(inputs)[0]
    matches = match_all(inputs, protocols)
    return [outcomes_of(view, matches[view.name], inputs) for view in protocols]


def with_misses(view, missed):
    """The view as if these labels had been missed, without matching again."""
    rows = view.inputs.labels.rows["source_row"].to_numpy()[view.labels["label_id"]]
    return replace(view, labels=view.labels.assign(found_at_conf=~np.asarray(missed)[rows]))


def findings_of(*runs, **settings):
    """Each run is a list of its views."""
    resamples = Resamples.of_scenes(runs[0][0].frames["scene"].nunique(), 50, 0)
    return find(list(zip(*runs, strict=True)), FindingSettings(**settings), resamples, 0.95)
