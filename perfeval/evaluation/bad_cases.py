"""The records whose 3D error is over a threshold."""

from dataclasses import dataclass

import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.settings.scoring import ErrorSettings
from perfeval.core.tables import floats


@dataclass(frozen=True)
class BadCase:
    name: str  # in the names of files
    column: str
    threshold: float

    def eligible(self, records: pd.DataFrame) -> Mask:
        return records["is_3d" if self.name == "yaw" else "position_eligible"].to_numpy()

    def among(self, records: pd.DataFrame) -> Mask:
        return self.eligible(records) & self.exceeded_by(floats(records, self.column))

    def exceeded_by(self, errors: Floats) -> Mask:
        return errors >= self.threshold if self.name == "yaw" else errors > self.threshold


def bad_case_kinds(settings: ErrorSettings) -> dict[str, BadCase]:
    kinds = (
        BadCase("yaw", "yaw_abs_deg", settings.yaw_bad_threshold_deg),
        BadCase("horizontal", "x_abs_m", settings.horizontal_bad_threshold_m),
        BadCase("vertical", "z_abs_m", settings.vertical_bad_threshold_m),
        BadCase("height", "y_abs_m", settings.height_bad_threshold_m),
    )
    return {kind.name: kind for kind in kinds}
