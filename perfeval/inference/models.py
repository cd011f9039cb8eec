"""From a `ckpt` or a user's detector to a model that is loaded only when it has to run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import msgspec

from perfeval.core.cards import Card
from perfeval.core.errors import InputError, listing
from perfeval.core.hashing import text_hash
from perfeval.core.installing import require_extra, require_pytorch
from perfeval.inference.interface import Detector
from perfeval.inference.options import USUAL_IMGSZ, Settings
from perfeval.io.paths import cache_dir, content_hash, existing_path, written_atomically

DEMO_WEIGHTS = Path(__file__).parent / "demo_weights"
CARD_CACHE_FORMAT = 2
MLFLOW_SCHEMES = ("runs:/", "models:/")

Fetch = Callable[[str], Path]  # gives the file of a checkpoint that is in MLflow


@dataclass
class Model:
    name: str
    hash: str | None  # None: there is no telling whether it changed, so nothing is cached
    library: str
    location: Path | str
    opener: Callable[[Path | str], Detector]
    card_reader: Callable[[], Card]  # needs no device: with engine=ray, only the workers have one
    imgsz: int | None = None

    @cached_property
    def detector(self) -> Detector:
        return self.opener(self.location)

    @cached_property
    def card(self) -> Card:
        """Cached, so that a run whose predictions are cached too never imports torch."""
        card = self._cached_card() if self.hash else self.card_reader()
        return msgspec.structs.replace(card, name=self.name, hash=self.hash)

    def _cached_card(self) -> Card:
        key = text_hash(CARD_CACHE_FORMAT, self.hash, self.library, self.imgsz)
        path = cache_dir("cards") / f"{key[:32]}.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Card)
        except (OSError, msgspec.DecodeError):
            card = self.card_reader()
        with written_atomically(path) as scratch:
            scratch.write_bytes(msgspec.json.encode(card))
        return card


def model_of_detector(detector: Detector) -> Model:
    kind = type(detector)
    if not hasattr(detector, "class_names") or not hasattr(detector, "detect"):
        raise InputError(f"detector: {kind.__name__} needs `class_names` and `detect(crops)`.")
    fingerprint = getattr(detector, "fingerprint", None)
    model_hash = fingerprint and text_hash(kind.__module__, kind.__qualname__, str(fingerprint))
    if model_hash and (assumes_pinhole := getattr(detector, "assumes_pinhole", None)) is not None:
        model_hash = text_hash(model_hash, bool(assumes_pinhole))
    card = Card("", None, [str(name) for name in detector.class_names])
    return Model(kind.__name__, model_hash or None, "own", "", lambda _: detector, lambda: card)


def model_of_ckpt(ckpt: str, settings: Settings, fetch: Fetch | None = None) -> Model:
    if ckpt.startswith("hf:"):
        require_extra("transformers", "hf", f"ckpt={ckpt}")
        from perfeval.inference.huggingface import HubDetector, hub_card, revision_hash

        location = ckpt.removeprefix("hf:")
        return Model(
            ckpt,
            revision_hash(location),
            f"transformers {version('transformers')}",
            location,
            partial(HubDetector, settings=settings),
            partial(hub_card, location, settings.imgsz),
            settings.imgsz,
        )
    require_pytorch(f"ckpt={ckpt}")
    path = checkpoint_path(ckpt, fetch=fetch)
    if ckpt.startswith("demo:"):  # the baseline's file does not say what it was trained at
        settings = replace(settings, imgsz=settings.imgsz or USUAL_IMGSZ)
    is_file = not ckpt.startswith(("demo:", *MLFLOW_SCHEMES))
    name = "/".join(path.parts[-3::2] if path.parent.name == "weights" else path.parts[-1:])
    return Model(
        name if is_file else ckpt,
        content_hash(path),
        f"ultralytics {version('ultralytics-opencv-headless')}",
        path,
        partial(_open_ultralytics, settings=settings),
        partial(_ultralytics_card, path, settings.imgsz),
        settings.imgsz,
    )


def _open_ultralytics(path: Path | str, settings: Settings) -> Detector:
    from perfeval.inference.ultralytics.detectors import open_checkpoint

    return open_checkpoint(Path(path), settings)


def _ultralytics_card(path: Path, imgsz: int | None) -> Card:
    from perfeval.inference.ultralytics.traits import network_or_export, traits_of

    return traits_of(network_or_export(path), imgsz).card


def checkpoint_path(ckpt: str, key: str = "ckpt", fetch: Fetch | None = None) -> Path:
    if ckpt.startswith(MLFLOW_SCHEMES):
        if fetch is None:
            raise InputError(f"{key}={ckpt} is in MLflow, which is not used here. Give its file.")
        return fetch(ckpt)
    if ckpt.startswith("demo:"):
        shipped = {f"demo:{path.stem}": path for path in sorted(DEMO_WEIGHTS.glob("*.pt"))}
        if ckpt not in shipped:
            raise InputError(f"{key}={ckpt} is not one of {listing(shipped)}.")
        return shipped[ckpt]
    if Path(ckpt).name == ckpt and not Path(ckpt).exists():
        from perfeval.inference.ultralytics.weights import released_weights

        return released_weights(ckpt, key)
    return existing_path(ckpt, key)
