"""Planted errors, with answers worked out on paper."""

import numpy as np
import pytest

from tests.support import AWAY, car, flat, overall, score

TEN = "taxonomy=nuscenes10"


def record(label, prediction):
    return score([label], [prediction], "roi=whole").table("records").iloc[0]


def test_a_flip_has_no_axis_or_position_error():
    found = record(car(), car(yaw=AWAY + np.pi))
    assert found[
        ["yaw_abs_deg", "heading_abs_deg", "heading_flipped", "center_error_m"]
    ].tolist() == [0, 180, True, 0]


def test_six_degrees_swing_the_rear_face():
    found = record(car(), car(yaw=AWAY + np.radians(6)))
    assert found["yaw_abs_deg"] == 6
    assert found["x_abs_m"] == pytest.approx(2 * np.sin(np.radians(6)))
    assert found["z_signed_m"] == pytest.approx(2 - 2 * np.cos(np.radians(6)))


def test_a_metre_of_depth():
    found = record(car(), car(z=21.0))
    assert found[["position_error_basis", "position_gt_z_m", "z_signed_m"]].tolist() == [
        "face_center",
        18,
        1,
    ]
    assert found["z_rel"] == pytest.approx(1 / 18)


def test_a_box_too_long_whose_near_face_is_right():
    found = record(car(), car(z=21.0, length=6.0))
    assert found[["z_abs_m", "length_abs_m"]].tolist() == [0, 2]


def test_box_centres_serve_where_no_face_does():
    assert record(car(cls="pedestrian"), car(cls="pedestrian", z=21.0, length=6.0))["z_abs_m"] == 1
    assert record(car(), car(yaw=AWAY + np.radians(88)))["position_error_basis"] == "box_center"


def test_a_vehicle_is_cut_by_its_rois_own_edge():
    # Its right rear corner projects to 800 + 1000 * 7.3 / 18 = 1206, and roi1 ends at 1200.
    result = score([car(x=6.3)], [car(x=6.3)])
    assert [overall(result, roi)["matched_pos"] for roi in ("roi0", "roi1")] == [1, 0]
    assert overall(result, "roi1")["z_bad_count"] is None


def test_thresholds_and_bin_edges():
    labels = [
        car(frame="a", z=22.0),
        car(frame="b", z=20.0, x=-5.0),
        car(frame="c", z=39.99, x=30.0),
    ]
    found = [
        labels[0] | {"z": 22.5},
        labels[1] | {"yaw": AWAY + np.radians(5)},
        labels[2] | {"z": 40.5},
    ]
    result = score(labels, found, "roi=whole", frames={"frame_name": list("abc"), "fx": 500.0})
    figures = overall(result)
    assert (
        figures["yaw_bad_count"],
        figures["z_bad_count"],
        figures["yaw_compare_eligible_count"],
    ) == (1, 1, 2)
    assert figures["yaw_p90_deg"] == pytest.approx(4)
    depth = result.table("class_vertical_depth_5m")
    assert depth[["bin_low_m", "count", "rate_gt_0p5"]].to_numpy().tolist() == [
        [15, 1, 0],
        [20, 1, 0],
        [35, 1, 1],
    ]
    assert result.table("class_yaw_horizontal_5m")[["bin_low_m", "max"]].to_numpy().tolist() == [
        [-5, 5],
        [0, 0],
    ]
    assert result._analysis.views["roi0"].breakdowns["distance_bin"]["20-40m"]["gt_total"] == 3


def test_direct_against_edge():
    def edged(frame, direct_deg, edge_deg, **more):
        return (
            car(
                frame=frame,
                cls="bus",
                x=6.0,
                yaw=AWAY + np.radians(direct_deg),
                edge_yaw=AWAY + np.radians(edge_deg),
                edge_confident=True,
            )
            | more
        )

    found = [
        edged("a", 6, 2, edge_length=4.5, length=5.0),
        edged("b", 1, 183),
        edged("c", 2, -2),
        edged("d", 9, 0, edge_confident=False),
    ]
    result = score([car(frame=name, cls="bus", x=6.0) for name in "abcd"], found, TEN)
    wanted = {
        "yaw_compare_count": 3,
        "direct_regression_yaw_mae_deg": 3,
        "edge_based_yaw_mae_deg": 7 / 3,
        "edge_based_yaw_p90_deg": 2.8,
        "median_direct_minus_edge_yaw_deg": 0,
        "yaw_compare_edge_better_rate": 1 / 3,
        "yaw_compare_direct_better_count": 1,
        "yaw_compare_tie_count": 1,
        "length_compare_count": 1,
        "mean_direct_minus_side_edge_length_m": 0.5,
    }
    for figures in (
        overall(result),
        result.summary["rois"]["roi0"]["large_vehicle_compare"]["per_class"]["bus"],
    ):
        assert {key: figures[key] for key in wanted} == pytest.approx(wanted)
    last = result.table("records").iloc[3]
    assert np.isnan(last["pred_edge_visible_yaw"])
    assert last["pred_edge_bucket_visible_yaw"] == pytest.approx(AWAY)


def test_counts_match_by_overlap_and_ap_by_confidence():
    result = score([flat()], [flat((700, 400, 850, 500), confidence=0.9), flat(confidence=0.5)])
    assert result.table("records")["confidence"].tolist() == [0.5]
    assert result.table("bad_cases_2d_false_positive")["error_kind"].tolist() == ["duplicate"]
    assert overall(result)["map50_2d"] == 1


def test_a_window_ignores_what_is_mostly_outside():
    # roi1 begins at x = 400: 30 %, 29 % and none of these lie inside.
    labels = [flat((330, 300, 430, 400)), flat((329, 500, 429, 600)), flat((100, 300, 200, 400))]
    found = [
        *labels,
        flat((400, 500, 440, 600), roi="roi1"),
        flat((400, 500, 440, 600), cls="bus", roi="roi1"),
    ]
    figures = overall(score(labels, found, TEN), "roi1")
    assert (
        figures["gt_total"],
        figures["matched_2d_at_conf"],
        figures["false_positives_2d_at_conf"],
    ) == (1, 1, 1)


def test_a_2d_model_has_nulls_and_not_zeros():
    result = score([car(), car(frame="f1", cls="barrier")], [flat(), flat((0, 0, 50, 50))], TEN)
    figures, near = (
        overall(result),
        result._analysis.views["roi0"].breakdowns["distance_bin"]["20-40m"],
    )
    assert (figures["map50_2d"], figures["map50_shared"]) == pytest.approx((0.25, 0.5))
    assert (
        figures["yaw_mae_deg"]
        is figures["yaw_bad_count"]
        is near["pred_total"]
        is near["f1_2d"]
        is None
    )
    assert near["recall_2d_at_conf"] == 0.5


def test_confusion_focus_and_kinds_of_error():
    labels = [
        car(frame="a", difficulty=0),
        car(frame="b", difficulty=0),
        car(frame="c", difficulty=2),
        car(frame="d", difficulty=0, z=30.0),
    ]
    found = [
        car(frame="a"),
        car(frame="b", cls="truck"),
        car(frame="c"),
        car(frame="d", z=30.0, confidence=0.1),
    ]
    result = score(labels, found, TEN, frames={"frame_name": list("abcd"), "night": False})
    everything, easy = (
        result.summary["rois"]["roi0"][f"{prefix}classification_summary_2d"]
        for prefix in ("", "focused_")
    )
    assert everything["matrix"][0] == [2, 1, *[0] * 8, 1]
    assert everything["overall_accuracy"] == pytest.approx(2 / 3)
    assert (np.sum(easy["matrix"]), easy["overall_accuracy"], easy["waived"]) == (2, 0.5, [])
    assert result.table("bad_cases_2d_false_negative")["error_kind"].tolist() == [
        "class",
        "low_confidence",
    ]
    day = result.table("slices").iloc[0]
    assert day[["recall", "recall_agnostic", "precision_agnostic"]].tolist() == [0.5, 0.75, 1]


def test_slices_compare_ap_on_their_common_classes():
    labels = [
        flat(frame="day"),
        flat((0, 0, 50, 50), "day", "bus"),
        flat(frame="dark"),
        flat((0, 0, 50, 50), "dark"),
    ]
    result = score(
        labels,
        [labels[0], labels[2]],
        frames={"frame_name": ["day", "dark"], "tags": ["", "night"]},
    )
    slices = (
        result.table("slices").set_index("slice").loc[["day", "night"], ["ap50", "ap50_common"]]
    )
    assert slices.to_numpy() == pytest.approx(np.array([[0.5, 1], [51 / 101] * 2]))
    assert result.table("weakest_slices")["slice"][0] == "bus"


def test_the_fused_view_adds_the_zooms_far_object_once():
    near, far, wide = car(), car(box=(600, 440, 620, 455), z=70.0), car(box=(200, 500, 500, 600))
    zoomed = [near, far, wide | {"x1": 400}]
    found = [box | {"roi": "roi0"} for box in (near, wide)] + [
        box | {"roi": "roi1"} for box in zoomed
    ]
    result = score([near, far, wide], found, "fused=true")
    assert overall(result)["matched_2d_at_conf"] == 2
    assert (
        overall(result, "fused")["pred_total_at_conf"]
        == overall(result, "fused")["matched_2d_at_conf"]
        == 3
    )
    assert "recall from 0.000 to 1.000" in result.write("out").read_text()
