from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor

from perfeval.reporting.palette import BLUE
from perfeval.reporting.plotting import panels
from perfeval.reporting.sweep_axes import SweptAxis
from perfeval.reporting.sweep_plots import plot_figures
from tests.reporting.page_parts import rows_of, text_of
from tests.support import QUICK, perfeval, random_drive, write_tables


@pytest.mark.parametrize(
    ("values", "places", "names"),
    [
        (["0.5", "0.25", "1e-3"], [0.5, 0.25, 0.001], []),
        (["v8/epoch_1.pt", "v8/epoch_10.pt", "v8/epoch_2.pt"], [1, 10, 2], []),
        (["r/lr0.1/best.pt", "r/lr0.05/best.pt"], [0.1, 0.05], []),
        (["e_10", "last", "e_2"], [1, 2, 0], ["e_2", "e_10", "last"]),
        (["a1_b2", "a2_b1"], [0, 1], ["a1_b2", "a2_b1"]),
        (["e_01", "e_1"], [0, 1], ["e_01", "e_1"]),
        (["/far/away/b.pt", "/far/away/a.pt"], [1, 0], ["a.pt", "b.pt"]),
    ],
)
def test_values_stand_in_the_order_of_their_numbers(values, places, names):
    axis = SweptAxis.of("ckpt", pd.Series(values))
    assert (axis.places.tolist(), axis.names) == (places, names)


def test_long_names_do_not_overprint_and_no_line_joins_them():
    values = pd.Series(
        [f"a_rather_long_name_of_a_model_{letter}.pt" for letter in "abcdefghijklmn"]
    )
    axis = SweptAxis.of("ckpt", values)
    with panels(1, 1, (3.75, axis.height_in), None) as axes:
        axis.draw(axes, pd.Series(range(len(values))), joined=True, marker="o")
        boxes = [label.get_window_extent() for label in axes.get_yticklabels()]
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(values)
        assert axes.lines[0].get_linestyle() == "None"


def test_a_view_has_one_colour_in_all_panels():
    jobs = pd.DataFrame({"conf": ["1", "2"], "3d/a": 0, "roi0/a": 1, "roi0/b": 1, "3d/b": 0})
    titles = {key: key[-1] for key in jobs.columns[1:]}
    picture = plot_figures(jobs, ["conf"], "conf", titles, Path(), is_search=False)
    pixels = np.asarray(Image.open(picture.path).convert("RGB")).astype(int)
    is_blue = (abs(pixels - ImageColor.getrgb(BLUE)) < 12).all(axis=2)
    # The row with the most blue is the flat line of 3d.
    left, right = (half.sum(axis=1).argmax() for half in np.array_split(is_blue, 2, axis=1))
    assert left == right > len(pixels) / 2


def test_a_sweep_without_an_objective_names_its_children_and_its_best_row():
    frames, labels, _ = random_drive(0, scenes=1, classes=("car",))
    for epoch, count in ((1, 6), (10, 18), (2, 9)):
        labels[:count].assign(confidence=0.9).to_csv(f"epoch_{epoch}.csv", index=False)
    data = *write_tables(labels, labels, frames)[:2], *QUICK, "match=none"
    files = "predictions=epoch_1.csv,epoch_10.csv,epoch_2.csv"
    summary = perfeval("analyze", "-m", *data, files, "out=out")
    ids = [job["run_id"] for job in summary["jobs"]]
    assert rows_of("out")[-3:] == [
        ["0", "epoch_1.csv", ids[0]],
        ["2", "epoch_2.csv", ids[2]],
        ["1 | the best", "epoch_10.csv", ids[1]],
    ]
    told = (
        "Job 1 (predictions=epoch_10.csv) is the best of 3: it has the highest mAP50 (roi0), 1.000."
    )
    assert told in text_of("out")
    assert "shared classes (roi0)" not in text_of("out")  # as a tile that repeats the first
    assert "Frames covered. In job 0: 3 of 3 frames are scored. 2 frames have no" in text_of("out")
    assert "Other runs have a like warning" in text_of("out")
    assert "best" not in summary
    assert pd.read_csv(Path("out/sweep.csv"))["job"].tolist() == [0, 1, 2]
