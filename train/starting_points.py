"""The network that a training begins from: a checkpoint, an architecture or a timm backbone."""

from pathlib import Path

import torch
import yaml
from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel, yaml_model_load

from perfeval.core.errors import InputError, listing
from perfeval.core.installing import require_extra
from perfeval.inference.models import Fetch, checkpoint_path
from perfeval.inference.ultralytics.weights import load_network

ARCHITECTURES = Path(__file__).parent / "architectures"
RESNETS = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")


def seed_random_weights(seed: int) -> None:
    """Of the networks and heads that are made from here on."""
    torch.manual_seed(seed)


def starting_network(name: str, key: str, fetch: Fetch | None = None) -> DetectionModel:
    if name.startswith("timm/"):
        return _on_timm_backbone(name, key)
    if name == "narrow" or name.endswith((".yaml", ".yml")):
        try:
            architecture = yaml_model_load(
                ARCHITECTURES / "narrow.yaml" if name == "narrow" else name
            )
        except FileNotFoundError as error:
            raise InputError(
                f"{key}={name} is no file here and no Ultralytics architecture."
            ) from error
        is_detr = architecture["head"][-1][2] == "RTDETRDecoder"
        return (RTDETRDetectionModel if is_detr else DetectionModel)(architecture, verbose=False)
    return load_network(checkpoint_path(name, key, fetch))


def _on_timm_backbone(name: str, key: str) -> DetectionModel:
    """timm's weights go into torchvision's twin network, which stock Ultralytics can load."""
    require_extra("timm", "hf", f"{key}={name}")
    import timm

    model_name = name.removeprefix("timm/")
    family = model_name.partition(".")[0]
    if family not in RESNETS:
        raise InputError(
            f"{key}={name} is not supported. Choose timm weights of {listing(RESNETS)}."
        )
    try:
        source = timm.create_model(model_name, pretrained=True)
    except Exception as error:  # its HTTP client's exceptions come through as they are
        raise InputError(
            f"{key}={name} could not be downloaded ({error}). Check the name and the connection."
        ) from error

    architecture = yaml.safe_load((ARCHITECTURES / "resnet.yaml").read_text())
    channels = [level["num_chs"] for level in source.feature_info[-3:]]
    architecture["backbone"][0][3][:2] = channels[-1], family
    for layer, count in zip(architecture["backbone"][1:4], channels, strict=True):
        layer[3][0] = count
    network = DetectionModel(architecture, verbose=False)
    layers = network.model[0].m
    names = "conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3", "layer4"
    for layer, source_name in zip(layers, names, strict=True):
        layer.load_state_dict(getattr(source, source_name).state_dict())

    # YOLO's input runs from 0 to 1, so ImageNet's normalisation moves into the first layers.
    mean, spread = (
        torch.tensor(source.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std")
    )
    layers[0].weight.data /= spread
    layers[1].running_mean += (layers[0].weight.data * mean).sum(dim=(1, 2, 3))
    return network
