"""Object detectors from Transformers: `ckpt=hf:<model id or folder>`."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfeval.core.caller import after_call, quieten
from perfeval.core.cards import Card
from perfeval.core.errors import InputError, first_line, listing
from perfeval.core.hashing import text_hash
from perfeval.inference.interface import Crop, Detections
from perfeval.inference.letterbox import whole_strides_px
from perfeval.inference.options import Settings
from perfeval.io.images import Pixels
from perfeval.io.paths import content_hash

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # it would open a pull request

# The ways in which a processor gives the width and the height of a landscape input.
SIZE_KEYS = (("width", "height"), ("max_width", "max_height"), ("longest_edge", "shortest_edge"))


def revision_hash(model_id: str) -> str:
    if Path(model_id).is_dir():
        return content_hash(Path(model_id))
    from huggingface_hub import hf_hub_download

    try:
        snapshot = Path(hf_hub_download(model_id, "config.json")).parent
    except Exception as error:  # its HTTP client's exceptions come through as they are
        raise _unusable(model_id, error) from error
    return text_hash(model_id, snapshot.name)


def _unusable(model_id: object, error: Exception) -> InputError:
    return InputError(
        f"ckpt=hf:{model_id} cannot be loaded: {first_line(error)}"
        " Check the connection, and that it is the id or folder of an object detector."
    )


@dataclass(frozen=True)
class Preprocessing:
    processor: Any
    sizes: dict[str, dict[str, int]]  # the arguments that set it to the user's imgsz
    card: Card


def _preprocessing(model_id: Path | str, imgsz: int | None) -> Preprocessing:
    import transformers

    if transformers.logging.is_progress_bar_enabled():
        after_call(transformers.logging.enable_progress_bar)
    quieten("transformers", logging.ERROR)
    transformers.logging.disable_progress_bar()
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(model_id)
        config = transformers.AutoConfig.from_pretrained(model_id)
    except (OSError, ValueError) as error:
        raise _unusable(model_id, error) from error
    size = dict(processor.size or {})
    sides = next((pair for pair in SIZE_KEYS if size.get(pair[1])), SIZE_KEYS[-1])
    sizes: dict[str, Any] = {}
    if imgsz:
        # RT-DETR and its kin join maps of several strides, which must all divide the input.
        side_px = whole_strides_px(imgsz, max(getattr(config, "feat_strides", None) or [1]))
        size = dict.fromkeys(sides, side_px)
        sizes = {"do_resize": True, "size": size}
        if getattr(processor, "pad_size", None):
            sizes["pad_size"] = {"height": side_px, "width": side_px}
    width, height = (size.get(side) for side in sides)
    input_px = (width, height) if width and height and (imgsz or processor.do_resize) else None
    names = config.id2label
    classes = [str(names.get(number, "N/A")) for number in range(max(names) + 1)]
    return Preprocessing(processor, sizes, Card("", None, classes, input_px=input_px))


def hub_card(model_id: Path | str, imgsz: int | None) -> Card:
    return _preprocessing(model_id, imgsz).card


class HubDetector:
    def __init__(self, model_id: Path | str, settings: Settings) -> None:
        import torch
        import transformers

        from perfeval.inference.ultralytics.runtime import torch_device

        preprocessing = _preprocessing(model_id, settings.imgsz)
        self.processor, self.sizes = preprocessing.processor, preprocessing.sizes
        self.class_names = preprocessing.card.classes
        self.model_id, self.settings = model_id, settings
        try:
            # `half` says what it computes in, whatever the weights are stored as.
            self.model, loading = transformers.AutoModelForObjectDetection.from_pretrained(
                model_id, dtype=torch.float32, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            raise _unusable(model_id, error) from error
        if missing := dict(self.model.named_parameters()).keys() & set(loading["missing_keys"]):
            raise InputError(
                f"ckpt=hf:{model_id} lacks the weights {listing(sorted(missing), 2)}, which would"
                " be random. Give a trained object detector."
            )
        self.model.to(torch_device(settings.device)).eval()

    def detect(self, crops: Sequence[Crop]) -> list[Detections]:
        import torch

        device = self.model.device
        images = [crop.image.copy() for crop in crops]
        half = self.settings.half and device.type == "cuda"
        try:
            inputs = self._inputs(images).to(device)
            with torch.inference_mode(), torch.autocast(device.type, enabled=half):
                outputs = self.model(**inputs)
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"ckpt=hf:{self.model_id} cannot run at imgsz={self.settings.imgsz or 'null'}:"
                f" {first_line(error)} Give the size that it was trained at, or a smaller batch."
            ) from error
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        extent_px = self._extent_px(images[0], inputs["pixel_values"].shape[-2:])
        results = self.processor.post_process_object_detection(
            outputs, self.settings.score_floor, [extent_px] * len(images)
        )
        # No NaN is above the floor, so these would vanish.
        not_finite = outputs.logits.isnan().any(2).sum(1).tolist()
        return [
            Detections(
                result["boxes"].cpu().numpy(),
                result["scores"].cpu().numpy(),
                result["labels"].cpu().numpy(),
                not_finite=lost,
            )
            for result, lost in zip(results, not_finite, strict=True)
        ]

    def _inputs(self, images: list[Pixels], **options: bool) -> Any:
        return self.processor(images=images, return_tensors="pt", **self.sizes, **options)

    def _extent_px(self, image: Pixels, padded_px: Sequence[int]) -> tuple[float, float]:
        """The input's height and width in the crop's pixels.

        The processors teach a model boxes as shares of its input, with the padding.
        """
        height, width = image.shape[:2]
        if not getattr(self.processor, "pad_size", None):
            return height, width
        content_px = self._inputs([image], do_pad=False)["pixel_values"].shape[-2:]
        return height * padded_px[0] / content_px[0], width * padded_px[1] / content_px[1]
