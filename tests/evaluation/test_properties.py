import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfeval.core.mapping import rank_order
from perfeval.evaluation.precision import average_precision
from perfeval.evaluation.resampling import ALONE, RESAMPLED, Resamples, mean_of_classes
from tests.support import random_drive, score

SEEDS = range(3)


@pytest.mark.parametrize("seed", SEEDS)
def test_buckets_add_up_to_their_total(seed):
    frames, labels, found = random_drive(seed)
    labels.loc[:4, ["x", "y", "z", "length", "width", "height", "yaw"]] = np.nan
    for roi in score(labels, found, "match=none", frames=frames)._analysis.views.values():
        for name, buckets in roi.breakdowns.items():
            whole = (
                roi.breakdowns["class_group"]["face_3d"]
                if name == "face_visibility"
                else roi.summary["overall"]
            )
            for key in (
                "gt_total",
                "matched_2d",
                "matched_2d_at_conf",
                "false_positives_2d_at_conf",
                "matched_3d",
                "matched_pos",
                "z_bad_count",
            ):
                assert sum(figures[key] or 0 for figures in buckets.values()) == whole[key] > 0, (
                    name,
                    key,
                )


@pytest.mark.parametrize("seed", SEEDS)
def test_shuffling_rows_and_frames_changes_nothing(seed):
    frames, labels, found = random_drive(seed)
    found["confidence"] = found["confidence"].round(1)
    first = score(labels, found, "bootstrap.resamples=20", frames=frames).summary
    frames, labels, found = (
        rows.sample(frac=1, random_state=seed) for rows in (frames, labels, found)
    )
    assert score(labels, found, "bootstrap.resamples=20", frames=frames).summary == first


@pytest.mark.parametrize("seed", SEEDS)
def test_mirroring_the_scene_mirrors_the_lateral_tables(seed):
    def mirrored(rows):
        angles = {name: np.pi - rows[name] for name in ("yaw", "edge_yaw") if name in rows}
        return rows.assign(x=-rows["x"], x1=1600 - rows["x2"], x2=1600 - rows["x1"], **angles)

    frames, labels, found = random_drive(seed)
    found["confidence"] += np.arange(len(found)) * 1e-6  # ties go by the box, which is mirrored
    plain, turned = (
        score(labels, found, frames=frames),
        score(mirrored(labels), mirrored(found), frames=frames),
    )
    for name in (
        "class_horizontal_lateral_5m",
        "class_yaw_horizontal_5m",
        "yaw_compare_signed_lateral_5m",
    ):
        wanted, table = plain.table(name), turned.table(name)
        table = table.assign(bin_low_m=-table["bin_high_m"], bin_high_m=-table["bin_low_m"])
        order = [key for key in ("cls_id", "bin_low_m") if key in table]
        assert len(wanted) > 5
        pd.testing.assert_frame_equal(
            table.sort_values(order, ignore_index=True), wanted, atol=1e-6
        )


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), max_size=30))
def test_ranking_is_a_lexical_sort(rows):
    keys = np.array(rows, float).reshape(-1, 3)
    ranked = keys[rank_order(-keys[:, 0], [keys[:, 1], keys[:, 2]])]
    assert list(map(tuple, ranked)) == sorted(rows)


@given(st.integers(0, 10**6), st.integers(1, 200), st.sampled_from([0.5, 0.9]))
def test_a_resample_equals_the_scenes_written_out_that_often(seed, count, share):
    rng, resamples = np.random.default_rng(seed), Resamples.of_scenes(5, 6, seed)
    scenes, values, verdicts = (
        rng.integers(5, size=count),
        rng.random(count),
        rng.integers(3, size=count).astype(np.int8),
    )
    label_scenes = np.append(scenes[verdicts == 1], np.arange(5))
    quantiles, means = resamples.quantile(scenes, values, share), resamples.mean(scenes, values)
    precisions = average_precision(verdicts, scenes, label_scenes, resamples)
    for draw in np.flatnonzero(resamples.weights.any(axis=0)):
        weights = resamples.weights[:, draw]
        if len(repeated := np.repeat(values, weights[scenes])):
            assert (quantiles[draw], means[draw]) == pytest.approx(
                (np.quantile(repeated, share), repeated.mean())
            )
        listed = np.repeat(verdicts, weights[scenes])
        zeros = np.zeros(len(listed), int), np.zeros(weights[label_scenes].sum(), int)
        assert precisions[draw] == pytest.approx(
            average_precision(listed, *zeros, Resamples.of_scenes(1))[0]
        )


def test_a_class_that_is_lacking_moves_the_mean_of_a_resample_but_not_of_one_scene():
    per_class = np.full((3, RESAMPLED.start + 1), np.nan)
    per_class[:2, 0] = 0.8, 0.2
    per_class[0, [ALONE.start, RESAMPLED.start]] = 0.6
    mean = mean_of_classes(per_class)
    assert mean[np.isfinite(mean)] == pytest.approx([0.5, 0.4, 0.6])
