"""What is said when a training's numbers stop being numbers."""

from pathlib import Path

from perfeval.core.errors import InputError


def diverged(epoch: int, last: Path, start_key: str, lr_key: str) -> InputError:
    kept = (
        f"The last good checkpoint is kept. Start from it with {start_key}={last}, another out= and"
        if last.exists()
        else "No epoch was finished. Start again with"
    )
    return InputError(
        f"The loss or the weights turned NaN or infinite in epoch {epoch}. {kept} a lower {lr_key}."
    )
