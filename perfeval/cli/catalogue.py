"""The commands. This imports nothing heavy, so that `--help` is instant."""

from typing import NamedTuple

from perfeval.core.settings import commands
from perfeval.core.settings.audit import AuditConfig


class Command(NamedTuple):
    schema: type
    job: str
    needs_pytorch: bool = False


COMMANDS = {
    "demo": Command(
        commands.DemoConfig,
        "the whole story on generated scenes, with no download",
        needs_pytorch=True,
    ),
    "analyze": Command(
        commands.AnalyzeConfig, "score a checkpoint or a file of predictions, in 2D and 3D"
    ),
    "baseline": Command(commands.BaselineConfig, "the same for a COCO-pretrained model"),
    "train": Command(
        commands.TrainConfig,
        "fine-tune a 2D YOLO or mono3d, and analyse the result",
        needs_pytorch=True,
    ),
    "compare": Command(
        commands.CompareConfig, "run b against run a, with intervals and an optional gate"
    ),
    "rank": Command(commands.RankConfig, "order any number of runs by one figure, with verdicts"),
    "find": Command(commands.FindConfig, "export the objects of a run that fit a condition"),
    "audit": Command(AuditConfig, "rank the labels that are probably wrong"),
    "track": Command(commands.TrackConfig, "track, and score the identities"),
    "latency": Command(
        commands.LatencyConfig,
        "time a checkpoint in its training and deployment formats",
        needs_pytorch=True,
    ),
    "export": Command(
        commands.ExportConfig,
        "write a checkpoint as ONNX, OpenVINO or TensorRT, and check it against PyTorch",
        needs_pytorch=True,
    ),
    "convert": Command(commands.ConvertConfig, "write a YOLO data set, with 3D labels beside it"),
    "portrait": Command(commands.PortraitConfig, "describe the labels"),
}
HOUSEKEEPING = {
    "explore RUN": "browse all objects of a run, or of two side by side, on a local page",
    "cache [clear]": "show or empty the cache",
    "upload FOLDER": "send an output folder to its MLflow run, or with to=URI to another store",
}
ONLY_SHOWN = {"-h", "--help", "--hydra-help", "-i", "--info", "-c", "--cfg"}  # these run nothing
