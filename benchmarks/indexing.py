"""`portrait split=all` on tables of trainval's size, beside the devkit's loading and projecting."""

from pathlib import Path

from benchmarks.beside_devkit import folders, options, our_seconds, race
from benchmarks.measuring import process
from benchmarks.trainval_data import TRAIN, VAL, share_of, write_tables

TARGET_RATIO = 20
DEVKIT = """
from nuscenes import NuScenes
from nuscenes.utils.geometry_utils import view_points
tables, found = NuScenes("v1.0-trainval", root, verbose=False), 0
for sample in tables.sample:
    _, boxes, intrinsics = tables.get_sample_data(sample["data"]["CAM_FRONT"])
    found += len([view_points(box.corners(), intrinsics, True) for box in boxes])
"""


def command(root: Path) -> list[str]:
    return ["portrait", "data=nuscenes", f"root={root}", "split=all"]


if __name__ == "__main__":
    chosen = options(__doc__, TARGET_RATIO).parse_args()
    scenes = share_of([*VAL, *TRAIN], chosen.scale)
    with folders(chosen.data, lambda root: write_tables(root, scenes)) as (root, scratch):
        ours_s = our_seconds(scratch, command(root), chosen.runs)
        seconds, gigabytes = process(scratch, "-m", "perfeval", *command(root), f"out={scratch}/2")
        print(f"from the cache: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)
        race(DEVKIT, root, scratch, ours_s, chosen)
