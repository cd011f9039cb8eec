"""Runs to explore, and a reader of the explorer's page that needs no browser."""

import html
import re
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
from PIL import Image

from perfeval.explorer.runs import Runs
from perfeval.explorer.server import app_of
from tests.support import QUICK, perfeval, random_drive, write_tables

MARKUP = "<img src=x onerror=alert(1)>'\""
ODD_COLUMN = '=paint,"job"<b>'
IMAGE_COLOUR = (40, 90, 200)


def write_runs(folder):
    """a, a at another confidence, and b, which lacks a third of a's detections and adds some."""
    frames, labels, predictions = random_drive(3, scenes=4, frames_per_scene=5)
    rng = np.random.default_rng(0)
    Image.new("RGB", (1600, 900), IMAGE_COLOUR).save(folder / "image.png")
    frames["image_path"] = [str(folder / "image.png")] * 10 + [str(folder / "gone.png")] * 10
    frames["time_s"] = np.arange(20) / 2
    labels["track_id"] = [f"t{n % 6}" for n in range(len(labels))]
    labels["cls_name"] = np.tile(["car", "car", "bus", "bus", "pedestrian", "car"], 20)
    labels[ODD_COLUMN] = rng.choice(["red", "it's blue", MARKUP, None], len(labels))
    labels["order"] = rng.integers(0, 400, len(labels))  # a word of SQL
    labels["ninths"] = rng.integers(0, 9, len(labels)) / 9
    labels["tenths"] = rng.integers(-20, 20, len(labels)) / 10  # these lie on the bins' edges
    above = predictions[:9].assign(y1=5.0, y2=40.0, confidence=0.95)
    of_b = pd.concat([predictions.drop(predictions.index[::3]), above])
    runs = {"a": (predictions, 0.25), "a_unsure": (predictions, 0.6), "b": (of_b, 0.25)}
    for name, (rows, conf) in runs.items():
        words = write_tables(labels, rows, frames, folder / f"data_{name}")
        more = "bootstrap.resamples=0", f"conf={conf}", f"out={folder / name}"
        perfeval("analyze", *words, *QUICK[:2], *more)


def runs_of(*folders):
    return Runs(
        [(str(folder), Path(folder)) for folder in folders], Path(mkdtemp(dir=".")).absolute()
    )


def client_of(*folders):
    return app_of(runs_of(*folders)).test_client()


class Shown:
    """The page at an address."""

    def __init__(self, client, url="/", status=200, **keys):
        response = client.get(url, query_string=keys or None)
        assert response.status_code == status, response.text[-600:]
        self.client, self.html = client, response.text

    def text(self, name):
        inner = re.search(rf'<(\w+) [^>]*?id="{name}"[^>]*>(.*?)</\1>', self.html, re.S)[2]
        return " ".join(html.unescape(re.sub("<[^>]*>", "", inner)).split())

    def count(self, name):
        return int(self.text(name).split()[0].replace(",", ""))

    def ids(self, prefix):
        return re.findall(f'id="({prefix}[^"]*)"', self.html)

    def href(self, name):
        return html.unescape(re.search(f'id="{name}"[^>]*href="([^"]*)"', self.html)[1])

    def click(self, name):
        return Shown(self.client, self.href(name))

    @property
    def total(self):
        return self.count("total")

    @property
    def keys(self):
        return [name.removeprefix("object-") for name in self.ids(r"object-\d")]
