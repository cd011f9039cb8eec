"""The search for labels that are probably wrong."""

from dataclasses import dataclass

from perfeval.core.settings.keys import FINITE, NOT_NEGATIVE, POSITIVE, SHARE, key, require
from perfeval.core.settings.outputs import RunSettings


@dataclass(frozen=True)
class SuspectSettings:
    min_score: float = key(0.0, FINITE)  # what scores less is no suspect
    in_ignored_regions: bool = False  # also list the objects there as missing
    min_covered_share: float = key(0.5, SHARE)  # a box with this much of it in a region is in it
    near_iou: float = key(0.3, SHARE)  # two boxes may be of one object
    same_iou: float = key(0.5, SHARE)  # they are
    placed_iou: float = key(0.6, SHARE)  # a label that overlaps its object less is badly placed
    placed_m: float = key(1.0, POSITIVE)  # and so is one that is further from it
    neighbour_s: float = key(1.1, POSITIVE)  # frames further apart are no neighbours
    twin_share: float = key(0.8, SHARE)  # two runs that share this many boxes are one model

    def check_together(self, prefix: str) -> None:
        require(
            self.near_iou <= self.same_iou, f"{prefix}near_iou", self.near_iou, "at most same_iou"
        )


@dataclass(frozen=True)
class AuditConfig(SuspectSettings, RunSettings):
    runs: list[str] = key([])  # run ids, output folders, or patterns such as sweep/job*
    pictures: int = key(30, NOT_NEGATIVE)  # of each kind
    image_root: str | None = None  # where the runs' images are now, if they have moved
