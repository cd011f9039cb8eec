"""A call leaves its caller's process as it was."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import perfeval
from tests.api.given import WORDS
from tests.support import flat, in_new_process, store


def test_a_program_keeps_its_hydra_logging_plots_environment_and_run():
    store().search_experiments()  # which makes the store once, for all tests
    program = Path(__file__).with_name("callers_program.py")
    in_new_process(program, CALLERS_STORE=os.environ["MLFLOW_TRACKING_URI"], MLFLOW_TRACKING_URI="")
    assert "still logging" in Path("own.log").read_text()
    assert not Path("mlflow.db").exists()


class Careless:
    """Draws random numbers, sets a variable, and asks for perfeval's names in its own thread."""

    class_names = ["car"]

    def detect(self, crops):
        os.environ["CUDA_VISIBLE_DEVICES"] = "careless"
        score = 0.5 + random.random() * np.random.random() / 2
        pool = ThreadPoolExecutor(1)
        found = pool.submit(lambda: perfeval.Detections([[10, 10, 50, 40]], [score], [0]))
        return [found.result(timeout=60)] * len(crops)


def test_a_detector_does_not_move_the_callers_random_state():
    Image.new("RGB", (96, 64)).save("f0.png")
    frames = pd.DataFrame([{"frame_name": "f0", "image_path": "f0.png", "width": 96, "height": 64}])
    labels = pd.DataFrame([flat((10, 10, 50, 40))])
    random.seed(1)
    np.random.seed(1)
    result = perfeval.analyze(*WORDS, detector=Careless(), frames=frames, labels=labels)
    assert result.summary["rois"]["roi0"]["overall"]["recall_2d_at_conf"] == 1
    assert random.random() == random.Random(1).random()
    assert np.random.random() == np.random.RandomState(1).random()
    assert os.environ.get("CUDA_VISIBLE_DEVICES") != "careless"
