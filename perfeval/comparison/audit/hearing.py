"""All that the four kinds of suspect are judged by."""

from dataclasses import dataclass

from perfeval.comparison.audit.labels import Labels
from perfeval.comparison.audit.neighbours import Neighbours
from perfeval.comparison.audit.shapes import Shapes
from perfeval.comparison.audit.witnesses import Witness
from perfeval.core.settings.audit import SuspectSettings


@dataclass(frozen=True)
class Hearing:
    labels: Labels
    witnesses: list[Witness]
    neighbours: Neighbours
    shapes: Shapes
    settings: SuspectSettings

    @classmethod
    def of(cls, labels: Labels, witnesses: list[Witness], settings: SuspectSettings) -> "Hearing":
        neighbours = Neighbours.of(labels, settings.neighbour_s)
        return cls(labels, witnesses, neighbours, Shapes(labels), settings)
