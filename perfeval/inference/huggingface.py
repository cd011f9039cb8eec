"""Object detectors from Transformers: `ckpt=hf:<model id or folder>`."""

import os
from collections.abc import Sequence
from pathlib import Path

from perfeval.core.errors import InputError, first_line
from perfeval.core.hashing import text_hash
from perfeval.inference.interface import Crop, Detections
from perfeval.inference.options import Settings
from perfeval.io.paths import content_hash

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # it would open a pull request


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


class HubDetector:
    def __init__(self, model_id: Path | str, settings: Settings) -> None:
        import transformers

        from perfeval.inference.ultralytics.runtime import torch_device

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.processor = transformers.AutoImageProcessor.from_pretrained(model_id)
            self.model = transformers.AutoModelForObjectDetection.from_pretrained(model_id)
        except (OSError, ValueError) as error:
            raise _unusable(model_id, error) from error
        self.model.to(torch_device(settings.device)).eval()
        self.settings = settings
        names = self.model.config.id2label
        self.class_names = [names.get(number, "N/A") for number in range(max(names) + 1)]
        square = self.processor.size.get("height") is not None
        sides = ("height", "width") if square else ("shortest_edge", "longest_edge")
        self.size = dict.fromkeys(sides, settings.imgsz)

    def detect(self, crops: Sequence[Crop]) -> list[Detections]:
        import torch

        device = self.model.device
        images = [crop.image.copy() for crop in crops]
        inputs = self.processor(images=images, size=self.size, return_tensors="pt").to(device)
        half = self.settings.half and device.type == "cuda"
        with torch.inference_mode(), torch.autocast(device.type, enabled=half):
            outputs = self.model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        results = self.processor.post_process_object_detection(
            outputs, self.settings.score_floor, [image.shape[:2] for image in images]
        )
        keys = "boxes", "scores", "labels"
        return [Detections(*(result[key].cpu().numpy() for key in keys)) for result in results]
