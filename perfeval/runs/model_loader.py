"""What MLflow calls to load a trained model. It runs from the copy that the model carries."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
from mlflow.exceptions import MlflowException

from perfeval.core.caller import state_kept
from perfeval.core.errors import InputError
from perfeval.inference.options import Settings
from perfeval.inference.serving import boxes_in

NULLABLE = {"float64": "Float64", "str": "string"}


class ServedModel:
    def __init__(self, checkpoint: Path, settings: Settings) -> None:
        from perfeval.inference.ultralytics.detectors import open_checkpoint

        self._detector, self._settings = open_checkpoint(checkpoint, settings), settings
        # The server answers in threads, and a YOLO head keeps the grid of its last input's size.
        self._one_call = threading.Lock()

    def predict(self, images: pd.DataFrame, params: dict[str, float]) -> pd.DataFrame:
        with self._one_call, _as_bad_request():
            boxes = boxes_in(images, self._detector, self._settings, params["conf"])
        # The server writes pd.NA as null, but NaN as NaN, which is not JSON.
        with_gaps = boxes.dtypes[boxes.isna().any()]
        return boxes.astype({name: NULLABLE[str(kind)] for name, kind in with_gaps.items()})


@contextmanager
def _as_bad_request() -> Iterator[None]:
    """The server would hide any other exception's message in a traceback."""
    try:
        yield
    except InputError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(checkpoint: str, model_config: dict[str, Any]) -> ServedModel:
    with state_kept(), _as_bad_request():
        if isinstance(device := model_config["device"], int):
            model_config = model_config | {"device": str(device)}
        try:
            settings = msgspec.convert(model_config, Settings)
        except msgspec.ValidationError as error:
            raise InputError(f"model_config: {error}.") from error
        return ServedModel(Path(checkpoint), settings)
