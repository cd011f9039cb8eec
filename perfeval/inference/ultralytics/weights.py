"""Checkpoint files: Ultralytics' pickles, and our plain weights, which name no class."""

from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from ultralytics.nn.modules import OBB, Detect, Pose, RTDETRDecoder, Segment
from ultralytics.nn.tasks import DetectionModel, temporary_modules
from ultralytics.utils import DEFAULT_CFG_DICT, WINDOWS, downloads
from ultralytics.utils.torch_utils import restore_qat

from perfeval.core.cards import TRAINING_ATTRIBUTE
from perfeval.core.errors import InputError, first_line, refuse_newer_format
from perfeval.inference.ultralytics.mono3d import Mono3DModel
from perfeval.io.paths import cache_dir, written_atomically

PLAIN_KEY = "perfeval_format_version"
FORMAT_VERSION = 2  # 1 has no prior, edge_depth or votes, and is still written for a 2D model
IMGSZ_ATTRIBUTE = "perfeval_imgsz"  # of a network: what it was trained at, or None
EDGE_DEPTH_ATTRIBUTE = "perfeval_edge_depth"  # of mono3d: its `mono3d.edge_depth`
PRIOR_ATTRIBUTE = "perfeval_prior"  # of mono3d: what decoding needs beside its output, or None
VOTES_ATTRIBUTE = "perfeval_votes"  # of mono3d: whether its anchors vote on a 3D box
# What Ultralytics' loader renames. That loader is not called, as it drops the apostrophes of a
# path, and then asks GitHub for the file.
MOVED_MODULES = {
    "ultralytics.yolo.utils": "ultralytics.utils",
    "ultralytics.yolo.v8": "ultralytics.models.yolo",
    "ultralytics.yolo.data": "ultralytics.data",
}
MOVED_CLASSES = {
    "ultralytics.nn.modules.block.Silence": "torch.nn.Identity",
    "ultralytics.nn.tasks.YOLOv10DetectionModel": "ultralytics.nn.tasks.DetectionModel",
    "ultralytics.utils.loss.v10DetectLoss": "ultralytics.utils.loss.E2EDetectLoss",
    **dict.fromkeys(
        ["pathlib.PosixPath", "pathlib.WindowsPath"],
        "pathlib.WindowsPath" if WINDOWS else "pathlib.PosixPath",
    ),
}
TASK_OF_HEAD = {Segment: "segment", Pose: "pose", OBB: "obb"}


def save_plain(path: Path, network: DetectionModel, resume: dict[str, Any] | None = None) -> None:
    """In half precision, as Ultralytics saves them."""
    state = {name: values.cpu() for name, values in network.state_dict().items()}
    is_3d = isinstance(network, Mono3DModel)
    stored = {
        PLAIN_KEY: FORMAT_VERSION if is_3d else 1,
        "task": "mono3d" if is_3d else "detect",
        "architecture": {key: part for key, part in network.yaml.items() if key != "yaml_file"},
        "names": dict(network.names),
        "training": getattr(network, TRAINING_ATTRIBUTE, None),
        "imgsz": getattr(network, IMGSZ_ATTRIBUTE, None),
        "prior": getattr(network, PRIOR_ATTRIBUTE, None),
        "edge_depth": getattr(network, EDGE_DEPTH_ATTRIBUTE, "z"),
        "votes": getattr(network, VOTES_ATTRIBUTE, False),
        "weights": {k: v.half() if v.is_floating_point() else v for k, v in state.items()},
        "resume": resume,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_atomically(path) as scratch, scratch.open("wb") as stream:
        torch.save(stored, stream)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with temporary_modules(MOVED_MODULES, MOVED_CLASSES):
            stored = torch.load(path, map_location="cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{path} needs code that is not installed: {first_line(error)} Install what it was"
            " trained with. A model from another repository, such as yolov5's, runs as detector=."
        ) from error
    except Exception as error:  # unpickling can raise anything
        raise InputError(
            f"{path} is cut short or is not a checkpoint ({str(error).partition('.')[0]})."
            " Copy it again."
        ) from error
    if not isinstance(stored, dict) or not {PLAIN_KEY, "model"} & stored.keys():
        raise InputError(f"{path} is neither an Ultralytics nor a perfeval checkpoint. Give one.")
    refuse_newer_format(path, stored.get(PLAIN_KEY, 0), FORMAT_VERSION)
    return stored


def load_network(path: Path) -> DetectionModel:
    stored = read_checkpoint(path)
    if PLAIN_KEY in stored:
        kind = Mono3DModel if stored["task"] == "mono3d" else DetectionModel
        network = kind(stored["architecture"], nc=len(stored["names"]), verbose=False)
        network.load_state_dict(stored["weights"])
        network.names = stored["names"]
        setattr(network, TRAINING_ATTRIBUTE, stored["training"])
        setattr(network, PRIOR_ATTRIBUTE, stored.get("prior"))
        setattr(network, EDGE_DEPTH_ATTRIBUTE, stored.get("edge_depth", "z"))
        setattr(network, VOTES_ATTRIBUTE, stored.get("votes", False))
        imgsz = stored.get("imgsz")
    else:
        network = stored.get("ema") or stored["model"]
        imgsz = (stored.get("train_args") or {}).get("imgsz")
    if not isinstance(network, DetectionModel):
        raise InputError(f"{path} holds a {type(network).__name__}. Give a YOLO detector.")
    if not isinstance(network.model[-1], Detect | RTDETRDecoder):
        raise InputError(f"{path} holds a model that gives no boxes. Give a YOLO detector.")
    setattr(network, IMGSZ_ATTRIBUTE, imgsz)
    network.args = dict(DEFAULT_CFG_DICT)
    network.task = task_of(network)
    network.pt_path = str(path)
    network.float()
    if stored.get("modelopt"):
        _quantise_as_trained(network, stored["modelopt"], path)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Upsample):  # those of torch 1.10 and before lack it
            vars(layer).setdefault("recompute_scale_factor", None)
    return network.eval()


def task_of(network: DetectionModel) -> str:
    head = network.model[-1]
    return next((task for kind, task in TASK_OF_HEAD.items() if isinstance(head, kind)), "detect")


def _quantise_as_trained(network: DetectionModel, state: dict[str, Any], path: Path) -> None:
    try:
        restore_qat(network, state)
    except ImportError as error:
        raise InputError(
            f"{path} was trained with quantisation. Install nvidia-modelopt to run it so."
        ) from error


def released_weights(name: str, key: str) -> Path:
    """One of Ultralytics' published checkpoints, downloaded once because it was asked for."""
    file_name = name if name.endswith(".pt") else f"{name}.pt"
    if file_name not in downloads.GITHUB_ASSETS_NAMES:
        raise InputError(
            f"{key}={name} is no file here and no Ultralytics model, such as yolov8s.pt."
            " Correct the name."
        )
    path = cache_dir("weights") / file_name
    with FileLock(f"{path}.lock"):
        try:
            if not path.exists():
                downloads.attempt_download_asset(path, retry=0)
            return path.resolve(strict=True)
        except OSError as error:
            raise InputError(
                f"{key}={name} could not be downloaded from GitHub. Put the file at {path},"
                " or give its path."
            ) from error
