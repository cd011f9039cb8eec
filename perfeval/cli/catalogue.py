"""The commands. This imports nothing heavy, so that `--help` is instant."""

from typing import NamedTuple

from perfeval.core import command_config as own
from perfeval.core.config import AnalyzeConfig, ConvertConfig, LabelConfig


class Command(NamedTuple):
    schema: type
    job: str


COMMANDS = {
    "demo": Command(own.DemoStoryConfig, "the whole story on generated scenes, with no download"),
    "analyze": Command(AnalyzeConfig, "score a checkpoint or a file of predictions, in 2D and 3D"),
    "baseline": Command(own.BaselineConfig, "the same for a COCO-pretrained model"),
    "train": Command(own.TrainConfig, "fine-tune a 2D YOLO or mono3d, and analyse the result"),
    "compare": Command(
        own.CompareConfig, "run b against run a, with intervals and an optional gate"
    ),
    "track": Command(own.TrackConfig, "track, and score the identities"),
    "latency": Command(
        own.LatencyConfig, "time a checkpoint in its training and deployment formats"
    ),
    "convert": Command(ConvertConfig, "write a YOLO data set, with 3D labels beside it"),
    "portrait": Command(LabelConfig, "describe the labels"),
}
HOUSEKEEPING = {
    "cache [clear]": "show or empty the cache",
    "upload FOLDER": "send an output folder to MLflow",
}
