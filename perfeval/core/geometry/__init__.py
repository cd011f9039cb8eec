"""Boxes, cameras, faces, edges and windows, in NumPy. The camera has x right, y down, z forward."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
