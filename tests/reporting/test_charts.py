"""Charts and pictures put things where their values say."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageColor

from perfeval.reporting import drawing, lettering
from perfeval.reporting.chart_lines import DASHED, Stroke
from perfeval.reporting.charts import Axis, Chart, Series
from perfeval.reporting.error_plots import mean_errors_by_cell, median_by_place
from perfeval.reporting.palette import BLUES, HEAT, RED, shades
from perfeval.reporting.saving import saving
from tests.support import car, score


def where(image, colour):
    """(N, 2) x and y."""
    apart = np.abs(np.asarray(image, int) - ImageColor.getrgb(colour)).max(axis=2)
    return np.argwhere(apart < 30)[:, ::-1]


@pytest.mark.parametrize("limits", [(0, 1.02), (-30, 30), (0, 0.055), (3.2, 97), (-0.03, 1.03)])
def test_ticks_are_matplotlibs_and_their_texts_say_where_they_are(limits):
    axis = Axis("", *limits)
    shares, texts = zip(*axis.marks(8), strict=True)
    ticks = MaxNLocator(8, steps=[1, 2, 2.5, 5, 10]).tick_values(*limits)
    ticks = ticks[(ticks >= limits[0]) & (ticks <= limits[1])]
    assert [float(text.replace("\N{MINUS SIGN}", "-")) for text in texts] == pytest.approx(ticks)
    assert shares == pytest.approx(axis.share(ticks))


@pytest.mark.parametrize("values", [[], [np.nan], [0, 0], [7], [1e-12, 2e-12], [-1e30, 1e30]])
def test_an_axis_holds_any_values_with_distinct_ticks(values):
    axis = Axis.around("", [values])
    texts = [text for _, text in axis.marks(5)]
    assert len(set(texts)) == len(texts) > 1
    assert not (np.abs(axis.share(values) - 0.5) >= 0.5).any()


def test_a_line_passes_through_its_points_and_breaks_where_one_is_unknown():
    chart = Chart((400, 300))
    panel = chart.panel(Axis("", 0, 10), Axis("", 0, 1))
    panel.lines([Series("", [1, 4, 5, 6, 9], [0.25, 0.25, np.nan, 0.75, 0.75], Stroke(RED))])
    left, top, right, bottom = panel.box_px
    x_px, y_px = where(chart.image, RED).T
    x, y = 10 * (x_px - left) / (right - left), (bottom - y_px) / (bottom - top)
    assert y == pytest.approx(np.where(x < 5, 0.25, 0.75), abs=0.01)
    ends = x.min(), x[x < 5].max(), x[x > 5].min(), x.max()
    assert ends == pytest.approx((1, 4, 6, 9), abs=0.05)


def test_a_dashed_line_has_gaps():
    chart = Chart((400, 300))
    panel = chart.panel(Axis("", 0, 1), Axis("", 0, 1))
    panel.lines([Series("", [0, 1], [0.5, 0.5], Stroke(RED, dashes=DASHED))])
    covered = len(set(where(chart.image, RED)[:, 0])) / (panel.box_px[2] - panel.box_px[0])
    assert 0.5 < covered < 0.75


def test_a_heat_map_has_its_first_row_on_top_and_leaves_unknown_cells_empty():
    chart = Chart((400, 300))
    panel = chart.panel(Axis("", 0, 2, []), Axis("", 0, 2, []))
    panel.cells(np.array([[1, np.nan], [0.5, 0]]), HEAT)
    middles = panel.pixels([0.5, 1.5, 0.5, 1.5], [1.5, 1.5, 0.5, 0.5]).astype(int).tolist()
    assert [chart.image.getpixel(tuple(middle)) for middle in middles] == [
        ImageColor.getrgb(colour) for colour in (HEAT[-1], "white", HEAT[4], HEAT[0])
    ]


@pytest.mark.parametrize(("ramp", "name"), [(BLUES, "Blues"), (HEAT, "YlOrRd")])
def test_the_ramps_are_colorbrewers(ramp, name):
    shares = np.linspace(0, 1, 256)
    assert shades(shares, ramp) == pytest.approx(255 * colormaps[name](shares), abs=1)


def test_the_band_of_errors_is_the_quartiles_of_bins_with_enough():
    rng = np.random.default_rng(0)
    place_m, errors = np.append(rng.uniform(-20, 20, 200), [70, np.nan]), rng.random(202)
    series = median_by_place("", place_m, errors, RED)
    expected = pd.Series(errors[:200]).groupby(place_m[:200] // 5 * 5 + 2.5).describe()
    assert list(series.x) == expected.index.tolist()
    found = np.column_stack([series.band[0], series.y, series.band[1]])
    assert found == pytest.approx(expected[["25%", "50%", "75%"]].to_numpy())


def test_the_map_averages_each_cell_and_keeps_its_far_edge():
    places = [(-1.0, 12.0), (-2.0, 13.0), (-3.0, 14.0), (7.0, 20.0), (0.0, 21.0)]
    labels = [car(frame=f"f{number}", x=x, z=z) for number, (x, z) in enumerate(places)]
    found = [labels[0] | {"z": 12.2}, labels[1] | {"z": 13.6}]
    view = score(labels, found, "roi=whole")._analysis.views["roi0"]
    axes = Axis("", -10, 10), Axis("", 10, 20)
    missed, depth_m = mean_errors_by_cell(view, np.ones(5, bool), *axes, None)
    nan = np.nan
    np.testing.assert_allclose(missed, [[nan, 1 / 3, nan, nan], [nan, nan, nan, 1]])
    np.testing.assert_allclose(depth_m, [[nan, 0.4, nan, nan], [nan] * 4], atol=1e-6)


@pytest.mark.parametrize("text", ["", " ", "a\nb", "行人", "שלום עולם"])
def test_any_name_can_be_written(text):
    image = Image.new("RGB", (120, 120))
    lettering.write(image, (100, 20), text, "white", 12, "rm", 45)
    assert bool(image.getbbox()) == bool(text.strip())


def test_words_stand_where_the_whole_text_would():
    whole, by_word = Image.new("RGB", (300, 20)), Image.new("RGB", (300, 20))
    lettering.write(whole, (2, 2), "car at 23 m: yaw off by 21.8°", "white", 13)
    lettering.write_words(by_word, (2, 2), "car at 23 m: yaw off by 21.8°", "white", 13)
    assert by_word.getbbox() == pytest.approx(whole.getbbox(), abs=2)


@pytest.mark.parametrize("box", [(40, 30, 70, 50), (100, 20, 1500, 380)])
def test_a_close_up_shows_the_image_under_its_box(box):
    image = np.full((400, 1600, 3), 90, np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = ImageColor.getrgb(RED)
    canvas = drawing.close_up(image, {"width": 1600, "height": 400}, np.array([box], float))
    red_px = where(canvas.image, RED)
    expected_px = (np.reshape(box, (2, 2)) - canvas.view[:2]) * canvas.scale
    assert np.array([red_px.min(axis=0), red_px.max(axis=0) + 1]) == pytest.approx(
        expected_px, abs=2
    )


def test_a_picture_that_cannot_be_saved_is_not_passed_over(tmp_path):
    (tmp_path / "taken").write_text("")
    paths, panels = [tmp_path / "a/1.jpg", tmp_path / "b/1.jpg"], [Image.new("RGB", (9, 9))]
    with saving() as save:
        save(paths, panels, ["one"])
    assert paths[0].read_bytes() == paths[1].read_bytes()
    with pytest.raises(FileExistsError), saving() as save:
        save([tmp_path / "taken/2.jpg"], panels, ["two"])
