from pathlib import Path

import pandas as pd
from PIL import Image

from perfeval.cli.embedded import config_of
from perfeval.pipeline.inputs import prepare
from perfeval.pipeline.tracking import track
from tests.reporting.page_parts import text_of, totals_of
from tests.support import car, perfeval, write_tables


def test_the_page_counts_all_switches_and_blames_no_ignored_class():
    frames = pd.DataFrame({"frame_name": list("abcde"), "scene": "s", "time_s": range(5)})
    labels, tracks = [], []
    for number, frame in enumerate(frames["frame_name"]):
        near = car(frame=frame, cls="Car", z=10.0)
        far = car(frame=frame, cls="Car", z=50.0, box=(100, 400, 140, 430))
        tram = car(frame=frame, cls="Tram", box=(1200, 300, 1500, 500), track_id="tram")
        labels += [near | {"track_id": "near"}, far | {"track_id": "far"}, tram]
        # The near car changes its track once, and the far one on every frame.
        tracks += [near | {"track_id": f"n{number > 2}"}, far | {"track_id": f"f{number}"}]
    words = *write_tables(labels, tracks, frames), "taxonomy=kitti", "roi=whole", "tracker=given"
    summary = perfeval("track", *words, "switch_pictures=1", "clip_frames=3", "out=out")

    events = pd.read_csv("out/identity_events.csv")
    assert summary["overall"]["num_switches"] == (events["event"] == "switch").sum() == 5
    totals = totals_of("out", "switches")
    assert totals.set_index("range")["count"].to_dict() == {"0-20m": 1, ">=40m": 4}
    text = text_of("out")
    assert "miss 0 of 10 labelled boxes and add 0 false ones" in text
    assert "An object passes to another track 5 times." in text

    assert "The first 3 of the 5 frames of s" in text
    assert Image.open("out/visuals/worst_scene.webp").n_frames == 3
    page = Path("out/report.html").read_text()
    assert ('class="play"' in page, "data:image/webp" in page) == (True, False)

    statuses = {check["name"]: check["status"] for check in summary["checks"]}
    assert (statuses["class_space"], statuses["moving_classes"]) == ("pass", "warn")


def test_track_warns_only_of_moving_classes_that_the_model_lacks():
    labels = [
        car(cls=name, box=(200 * place, 400, 200 * place + 90, 500), track_id=name)
        for place, name in enumerate(["Car", "Cyclist", "Tram"])
    ]
    frames = {"frame_name": ["f0"], "scene": "s", "time_s": 0}
    words = *write_tables(labels, labels[:1], frames), "taxonomy=kitti", "tracker=given"
    config = config_of("track", [*words, "roi=whole", "bootstrap.resamples=0"])
    inputs = prepare(config)
    in_analyze, in_track = (
        next(check.detail for check in checks if check.name == "class_space")
        for checks in (inputs.checks, track(inputs, config).checks)
    )
    assert in_analyze.endswith("1 of the 3 labelled classes; these score 0: Cyclist, Tram.")
    assert in_track.endswith("1 of the 2 labelled classes; these score 0: Cyclist.")
