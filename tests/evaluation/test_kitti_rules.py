"""KITTI's object benchmark on paper, and against a plain implementation."""

import numpy as np
import pytest

from perfeval.evaluation.benchmarks.kitti_matching import match_tables
from perfeval.evaluation.benchmarks.kitti_precision import RankedResults
from perfeval.evaluation.resampling import Resamples
from tests.evaluation.kitti_entries import NO_3D, draws_of, line, table_of
from tests.evaluation.kitti_plainly import plain_scores, thresholds_of

ELSEWHERE = {"x1": 700, "x2": 800, "x": 10}


def tables_of(frames, scenes=None):
    labels, results = map(table_of, zip(*frames, strict=True))
    return match_tables(labels, results, np.arange(len(frames)) if scenes is None else scenes)


def values(frames):
    draws = draws_of(tables_of(frames), Resamples.of_scenes(len(frames)))
    return {path: each[0] for path, each in draws.items()}


def precision(labels, results, measure="2d", level="moderate", key="kitti"):
    """At the highest threshold. With under five matches, AP11 has no other point."""
    return values([(labels, results)])[key, "Car", measure, level, "ap11"] * 11 / 100


@pytest.mark.parametrize(
    ("count", "ap40", "ap11"),
    [(1, 0, 1 / 11), (10, 9 / 40, 3 / 11), (40, 39 / 40, 10 / 11), (41, 1, 1)],
)
def test_few_labels_cap_a_perfect_result(count, ap40, ap11):
    found = values([([line()], [line(confidence=n)]) for n in range(count)])
    for (*_, average), value in found.items():
        assert value == pytest.approx(100 * {"ap40": ap40, "ap11": ap11}[average])


def test_a_curve_on_paper():
    # Of 80 cars, 20 are found, then come 20 false results, then 20 more cars. So precision is 1
    # up to the recall 10/40, and at best 40/60 from there to 20/40.
    frames = [([line()], [line(confidence=100 - n)]) for n in (*range(20), *range(40, 60))]
    frames += [([line()], [line(confidence=100 - n, **ELSEWHERE)]) for n in range(20, 40)]
    found = values(frames + [([line()], [])] * 20)
    assert found["kitti", "Car", "3d", "hard", "ap40"] == pytest.approx((10 + 10 * 2 / 3) / 0.4)
    assert found["kitti", "Car", "3d", "hard", "ap11"] == pytest.approx((3 + 3 * 2 / 3) / 0.11)


@pytest.mark.parametrize(
    ("changes", "measure", "strict", "loose"),
    [
        ({"x2": 370}, "2d", 0, 0),  # just 0.7, which is not over it
        ({"x2": 371}, "2d", 1, 1),
        ({"x": 0.7}, "bev", 1, 1),  # 3.3 / 4.7
        ({"x": 0.72}, "bev", 0, 1),
        ({"z": 20.7}, "bev", 0, 0),  # 1.3 / 2.7
        ({"yaw": np.pi}, "3d", 1, 1),
        ({"y": 2.0}, "bev", 1, 1),
        ({"y": 2.0}, "3d", 0, 1),  # 1.1 / 1.9
        ({"height": 1.1}, "3d", 1, 1),  # y is the bottom, so 1.1 / 1.5
        ({"alpha": np.pi / 3}, "aos", 0.75, 0.75),
    ],
)
def test_overlaps_on_paper(changes, measure, strict, loose):
    for key, wanted in (("kitti", strict), ("kitti_loose", loose)):
        found = precision([line()], [line(confidence=1, **changes)], measure, key=key)
        assert found == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("label", "changes", "in_2d", "in_bev"),
    [
        (line("Truck"), {}, 0.5, 0.5),
        (line("Van"), {}, 1, 1),
        (line(occluded=3), {}, 1, 1),
        (line("Truck"), {"y2": 124.9}, 1, 1),
        (line("Truck"), {"y2": 125}, 0.5, 0.5),
        (line("DontCare", y2=300, **NO_3D), {}, 1, 0.5),
        (line("DontCare", y2=142, **NO_3D), {}, 0.5, 0.5),
        (line("DontCare", y2=110, **NO_3D), NO_3D, 0.5, 1),  # both lie at -1000
    ],
)
def test_what_excuses_a_second_result(label, changes, in_2d, in_bev):
    labels = [line(), label._replace(x1=700, x2=800, x=10 if label.z > 0 else label.x)]
    results = [line(confidence=0.5), line(confidence=0.9, **ELSEWHERE | changes)]
    assert precision(labels, results, "2d") == pytest.approx(in_2d)
    assert precision(labels, results, "bev") == pytest.approx(in_bev)


@pytest.mark.parametrize(
    ("changes", "levels"),
    [
        ({"y2": 140.01, "truncated": 0.15}, 3),
        ({"y2": 140}, 2),
        ({"y2": 125}, 0),
        ({"truncated": 0.3, "occluded": 1}, 2),
        ({"truncated": 0.31}, 1),
        ({"truncated": 0.51}, 0),
        ({"occluded": 2}, 1),
    ],
)
def test_a_level_without_labels_is_null(changes, levels):
    pair = [line(**changes)], [line(confidence=1, **changes)]
    found = [precision(*pair, level=level) for level in ("easy", "moderate", "hard")]
    assert found == pytest.approx([np.nan] * (3 - levels) + [1] * levels, nan_ok=True)


def test_a_low_result_of_another_class_takes_a_threshold_away():
    results = [line(confidence=0.5, y2=145), line("Cyclist", 0.9, y2=139)]
    assert precision([line(y2=145)], results, level="easy") == 0
    assert precision([line(y2=145)], results, level="moderate") == pytest.approx(1)


def test_a_threshold_that_no_judged_result_passes_gives_null():
    # By score the van takes the second result, and by overlap the one that fits the car.
    labels = [line("Van", x1=310, x2=410), line(), line("Van", x1=330, x2=430)]
    results = [line(confidence=0.5, x1=305, x2=405), line(confidence=0.9, x1=325, x2=425)]
    assert np.isnan(precision(labels, results))


def test_which_figures_there_are():
    def measures(labels, results):
        return {(key, name, measure) for key, name, measure, *_ in values([(labels, results)])}

    flat = line("Cyclist", 1, alpha=-10, **NO_3D)
    assert measures([line()], [flat, line("Van", 1)]) == {("kitti", "Cyclist", "2d")}
    assert measures([line(alpha=-10, **NO_3D)], [line(confidence=1)]) == {("kitti", "Car", "2d")}
    both = {("Cyclist", "2d"), ("Car", "2d"), ("Car", "bev"), ("Car", "3d")}
    wanted = {(key, *each) for key in ("kitti", "kitti_loose") for each in both}
    assert measures([line()], [line(confidence=1), flat]) == wanted


def random_frames(seed, count):
    """Crowded, with whole pixels and few distinct scores, so that every kind of tie occurs."""
    rng = np.random.default_rng(seed)
    classes = ["Car"] * 5 + ["Pedestrian"] * 3 + ["Cyclist", "Van", "Person_sitting", "Truck"]

    def label():
        x1, y1 = rng.integers(0, 30), rng.integers(0, 6)
        return line(
            rng.choice(classes),
            truncated=rng.choice([0, 0, 0, 0.15, 0.3, 0.5, 0.7]),
            occluded=rng.choice([0, 0, 0, 1, 2, 3]),
            alpha=rng.uniform(-3, 3),
            **{"x1": x1, "y1": y1, "x2": x1 + 60, "y2": y1 + rng.choice([25, 28, 40, 43, 48])},
            **{"x": rng.uniform(0, 3), "z": rng.uniform(20, 22), "yaw": rng.uniform(0, 1)},
        )

    def near(each):
        pixels = dict(zip(("x1", "y1", "x2", "y2"), rng.integers(-4, 5, 4), strict=True))
        steps = pixels | {name: rng.normal(0, 0.12) for name in (*NO_3D, "alpha")}
        return each._replace(
            cls_name=each.cls_name if rng.random() < 0.8 else rng.choice(classes),
            confidence=round(rng.normal(), 1),
            **{name: getattr(each, name) + step for name, step in steps.items()},
        )

    frames = []
    for _ in range(count):
        labels = [label() for _ in range(rng.integers(0, 9))]
        results = [near(each) for each in labels for _ in range(rng.integers(0, 4))]
        results += [*results[:1], near(label())._replace(**NO_3D)]
        regions = [label()._replace(cls_name="DontCare", **NO_3D)] * rng.integers(0, 2)
        frames.append((labels + regions, [results[n] for n in rng.permutation(len(results))]))
    return frames


def test_random_frames_score_as_in_a_plain_implementation():
    frames = random_frames(0, 45)
    wanted = plain_scores(frames)
    assert len({round(value, 6) for value in wanted.values()}) > 70
    assert values(frames) == pytest.approx(wanted, abs=1e-9)


def test_thresholds_are_the_plain_ones_for_any_count():
    for label_count in (*range(1, 125), 200, 400, 1000, 7874):
        for match_count in {label_count, label_count * 2 // 3}:
            one, scenes = Resamples.of_scenes(1), np.zeros(match_count, np.int64)
            ranks = np.arange(1.0, match_count + 1)
            ranked = RankedResults(scenes, -ranks, one, one.weights)
            stops = ranked.thresholds(ranks > 0, np.array([float(label_count)])).stops
            assert (-stops[stops > 0]).tolist() == thresholds_of(-ranks, label_count)


def test_a_small_drive_alone_is_not_capped():
    frames = random_frames(7, 12)
    resamples = Resamples.of_scenes(12, 5, seed=1)
    draws = draws_of(tables_of(frames, np.arange(12)), resamples)
    wanted = values([frames[resamples.weights[:, 1].argmax()]] * 41)
    assert np.nanmax(list(wanted.values())) > 10
    assert {path: draws[path][1] for path in wanted} == pytest.approx(wanted, nan_ok=True)


def test_a_draw_is_the_score_of_its_repeated_scenes():
    frames, scenes = random_frames(7, 60), np.arange(60) % 6
    resamples = Resamples.of_scenes(6, 5, seed=1)
    draws = draws_of(tables_of(frames, scenes), resamples)
    for draw in (0, *range(51, 56)):
        repeats = resamples.weights[scenes, draw]
        wanted = values([frames[n] for n in np.repeat(np.arange(60), repeats)])
        found = {path: draws[path][draw] for path in wanted}
        assert found == pytest.approx(wanted, abs=1e-9, nan_ok=True)
    assert not resamples.weights[:, 50].any()
    assert np.isnan([each[50] for each in draws.values()]).all()
