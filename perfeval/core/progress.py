"""How far a long step is. Nothing is shown unless the command line has installed a display."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

Item = TypeVar("Item")
Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: Display | None = None


def show_on(display: Display | None) -> None:
    global _display
    _display = display


def working(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A step that counts for itself, from any thread. Without a total, it shows only its time."""
    return _display(description, total) if _display else nullcontext(lambda _: None)


def tracked(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """The items. Each counts as done when the next is asked for."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with working(description, total) as advance:
        for item in items:
            yield item
            del item  # it may be large, and the next is made meanwhile
            advance(1)
