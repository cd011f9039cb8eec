"""Where each row, column and file that was read has ended."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

import msgspec

from perfeval.core.errors import listing

Side = Literal["frames", "labels", "predictions", "tags"]
BoxSide = Literal["labels", "predictions"]
Unit = Literal["rows", "columns", "files"]
EXAMPLES = 3


class LeftOut(msgspec.Struct, frozen=True):
    side: Side
    unit: Unit
    reason: str  # a key in summary.json, such as unknown_frame
    count: int
    why: str  # completes "Left out 3 rows of the labels, because ..."
    examples: list[str] = []
    cure: str = ""  # none where the user asked for it, and then it is no warning

    def __str__(self) -> str:
        unit = self.unit.removesuffix("s") if self.count == 1 else self.unit
        examples = f" ({listing(self.examples)})" if self.examples else ""
        said = f"Left out {self.count:,} {unit} of the {self.side}, because {self.why}{examples}."
        return f"{said} {self.cure}".strip()


@dataclass(frozen=True)
class Misplaced:
    """A table whose 3D boxes nearly all miss the images, in the frame that they were read in."""

    side: BoxSide
    likely_frame: str | None
    problem: str
    evidence: str
    cure: str


@dataclass
class Account:
    """What a reader took in, less what it left out, is what it hands on."""

    read: Counter[tuple[Side, Unit]] = field(default_factory=Counter)
    left_out: list[LeftOut] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # of what was kept, each with its cure
    notes: list[str] = field(default_factory=list)  # the same, where the user chose it
    misplaced: list[Misplaced] = field(default_factory=list)  # for the check `conventions`

    def __add__(self, other: "Account") -> "Account":
        return Account(**{name: mine + getattr(other, name) for name, mine in vars(self).items()})

    def copy(self) -> "Account":
        return self + Account()

    def take_in(self, side: Side, unit: Unit, count: int) -> None:
        """Counted from the source, before anything is left out."""
        self.read[side, unit] += int(count)

    def leave_out(
        self,
        side: Side,
        unit: Unit,
        reason: str,
        count: int,
        why: str,
        examples: Iterable[object] = (),
        cure: str = "",
    ) -> None:
        if count:
            shown = [str(example) for example in islice(examples, EXAMPLES)]
            self.left_out.append(LeftOut(side, unit, reason, int(count), why, shown, cure))

    def kept(self, side: Side, unit: Unit) -> int:
        gone = (entry.count for entry in self.left_out if (entry.side, entry.unit) == (side, unit))
        return self.read[side, unit] - sum(gone)

    @property
    def warnings(self) -> list[str]:
        told = [*(str(entry) for entry in self.left_out if entry.cure), *self.doubts]
        return list(dict.fromkeys(told))
