"""The colours of all plots."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from perfeval.core.geometry import Floats

BLUE, ORANGE, GREEN, RED, GREY = "#1f63b5", "#e07b00", "#1a8a4a", "#c62f2f", "#7b8594"
COLOURS = [BLUE, ORANGE, GREEN, RED, "#7d55b5", "#0f9aa8", "#8c5a3c", "#d4579f", "#94951c", GREY]
GRID = "#e6e9ee"
# ColorBrewer's Blues and YlOrRd, by Cynthia Brewer.
BLUES = (
    *("#f7fbff", "#deebf7", "#c6dbef", "#9ecae1", "#6baed6"),
    *("#4292c6", "#2171b5", "#08519c", "#08306b"),
)
HEAT = (
    *("#ffffcc", "#ffeda0", "#fed976", "#feb24c", "#fd8d3c"),
    *("#fc4e2a", "#e31a1c", "#bd0026", "#800026"),
)


def shades(shares: Floats, ramp: Sequence[str]) -> NDArray[np.uint8]:
    """RGBA of values from 0 to 1. NaN is transparent."""
    stops, known = np.linspace(0, 1, len(ramp)), np.nan_to_num(shares)
    channels = np.array([ImageColor.getrgb(colour) for colour in ramp]).T
    rgb = [np.interp(known, stops, channel).round() for channel in channels]
    return np.stack([*rgb, 255 * ~np.isnan(shares)], axis=-1).astype(np.uint8)
