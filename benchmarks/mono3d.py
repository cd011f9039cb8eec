"""mono3d's quality on unseen generated scenes: python -m benchmarks.mono3d [CKPT ...]"""

import argparse

import numpy as np
import pandas as pd

import perfeval
from perfeval.core.geometry.boxes import axis_error_deg

OVERALL = (
    *("map50_2d", "precision_2d_at_conf", "recall_2d_at_conf"),
    *("z_abs_mae_m", "z_rel_median", "yaw_mae_deg"),
)


def edge_errors(vehicles: pd.DataFrame) -> pd.DataFrame:
    """Of all seeds' found vehicles together."""
    edge_rad, true_rad = (
        vehicles["pred_edge_bucket_visible_yaw"],
        np.radians(vehicles["gt_yaw_deg"]),
    )
    kinds = np.where(vehicles["side_edge_length_m"].notna(), "confident side", "confident end")
    return (
        vehicles.assign(edge_deg=axis_error_deg(edge_rad, true_rad))
        .groupby(np.where(vehicles["edge_confident"], kinds, "not confident"))
        .agg(
            count=("edge_deg", "size"),
            edge_yaw_deg=("edge_deg", "mean"),
            direct_yaw_deg=("yaw_abs_deg", "mean"),
            edge_length_m=("side_edge_length_abs_m", "mean"),
            direct_length_m=("length_abs_m", "mean"),
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ckpts", nargs="*", default=["demo:mono3d"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    arguments = parser.parse_args()
    for ckpt in arguments.ckpts:
        by_seed, found = {}, []
        for seed in arguments.seeds:
            words = "data=demo", f"data.demo.seed={seed}", f"ckpt={ckpt}", "imgsz=640", "roi=whole"
            result = perfeval.analyze(*words, "bootstrap.resamples=0")
            overall = result.summary["rois"]["roi0"]["overall"]
            found.append(vehicles := result.table("records").query("class_group == 'face_3d'"))
            by_seed[seed] = {key: overall[key] for key in OVERALL} | {
                "vehicles_flipped": vehicles["heading_flipped"].mean(),
                "vehicles_yaw_deg": vehicles["yaw_abs_deg"].mean(),
            }
        figures = pd.DataFrame(by_seed)
        print(ckpt, figures.assign(mean=figures.mean(axis=1)).round(3).to_string(), sep="\n")
        print(edge_errors(pd.concat(found)).round(2).to_string())


if __name__ == "__main__":
    main()
