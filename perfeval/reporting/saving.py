"""Pictures are encoded on a second thread, while the next are drawn.

Encoding is one long call without the GIL. Drawing is many short ones, which threads only slow.
"""

import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from perfeval.reporting.drawing import JPEG_QUALITY, captioned

MOST_WAITING = 16

Save = Callable[[Sequence[Path], Sequence[Image.Image], Sequence[str]], None]


@contextmanager
def saving() -> Iterator[Save]:
    """Gives a `save_picture` for one or more paths. All are written when the block ends."""
    waiting: deque[Future[None]] = deque()

    def save(paths: Sequence[Path], panels: Sequence[Image.Image], lines: Sequence[str]) -> None:
        waiting.append(beside.submit(_save, paths, captioned(panels, lines)))
        if len(waiting) > MOST_WAITING:
            waiting.popleft().result()

    with ThreadPoolExecutor(1) as beside:
        yield save
        for job in waiting:
            job.result()


def _save(paths: Sequence[Path], picture: Image.Image) -> None:
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(paths[0], quality=JPEG_QUALITY)
    for path in paths[1:]:
        shutil.copyfile(paths[0], path)
