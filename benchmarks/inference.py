"""Crops a second through one checkpoint, beside `YOLO.predict`: python -m benchmarks.inference"""

import tempfile
from pathlib import Path

import torch

from benchmarks.measuring import best_seconds
from perfeval.api import configured
from perfeval.core.rois import roi_windows
from perfeval.formats.loading import load_dataset
from perfeval.inference.models import checkpoint_path, model_of_ckpt
from perfeval.inference.options import Settings
from perfeval.inference.shards import Shard, batches, detect_shard
from perfeval.inference.ultralytics.weights import load_network


def main() -> None:
    from ultralytics import YOLO  # the rival, under the same set-up as the adapter

    config = configured("data=demo")
    frames = load_dataset(config).frames.head(48)
    settings = Settings.of(config)
    shard = Shard(frames, {name: roi_windows(frames, roi) for name, roi in config.roi.items()})
    decoded = list(batches(shard, config.batch))
    crops = [[crop.image[..., ::-1].copy() for crop in batch] for batch in decoded]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.pt")
        threads = torch.get_num_threads()
        torch.save(
            {"model": load_network(checkpoint_path("demo:baseline")), "train_args": {}}, path
        )
        ours = model_of_ckpt(str(path), settings).detector
        theirs = YOLO(path)
    theirs.predict(crops[0], verbose=False)
    torch.set_num_threads(threads)  # the same for both
    calls = {
        "perfeval, from decoded crops": lambda: [ours.detect(batch) for batch in decoded],
        "perfeval, from JPEG files to a table": lambda: detect_shard(
            ours, shard, settings, config.batch
        ),
        "YOLO.predict, from decoded crops": lambda: [
            theirs.predict(batch, conf=settings.score_floor, verbose=False) for batch in crops
        ],
    }
    for name, call in calls.items():
        print(f"{name}: {sum(map(len, crops)) / best_seconds(call):.1f} crops/s")


if __name__ == "__main__":
    main()
