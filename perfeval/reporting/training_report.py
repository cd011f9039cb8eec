"""The curves of a training, from its results.csv."""

from pathlib import Path

import pandas as pd

from perfeval.reporting.page import Block, Picture
from perfeval.reporting.plotting import legend_beside, plot

PANELS = {
    "losses": "^train/",
    "accuracy": "^metrics/|/map|fitness",
    "yaw_error_deg": "_deg$",
    "depth_error_and_flips": "z_rel|flip",
}


def training_section(folder: Path) -> list[Block]:
    history = pd.read_csv(folder / "results.csv", index_col="epoch")
    pictures = []
    for name, pattern in PANELS.items():
        if not (columns := history.filter(regex=pattern)).empty:
            with plot(folder / f"{name}.png") as axes:
                for label, values in columns.items():
                    axes.plot(values.dropna(), marker=".", label=str(label).partition("/")[2])
                axes.set(xlabel="epoch", title=name.replace("_", " "))
                legend_beside(axes)
            pictures.append(Picture(folder / f"{name}.png"))
    return [
        f"{len(history)} epochs. The best was chosen on the frames scored above, which flatters it"
        " a little.",
        pictures,
    ]
