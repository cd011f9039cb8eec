"""What a model is run with."""

from dataclasses import dataclass

from perfeval.core.settings.models import EdgeSettings, InferenceSettings, NmsSettings

USUAL_IMGSZ = 640


@dataclass(frozen=True)
class Settings:
    """All that changes a model's output, apart from its weights and its input."""

    imgsz: int | None  # None: the size that the model was trained or exported at
    device: str | None
    half: bool
    nms: NmsSettings
    edge: EdgeSettings
    score_floor: float

    @classmethod
    def of(cls, config: InferenceSettings) -> "Settings":
        return cls(
            config.imgsz, config.device, config.half, config.nms, config.edge, config.score_floor
        )
