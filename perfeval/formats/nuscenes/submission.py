"""A submission's JSON, sample by sample. Val's has 0.7 GB, so it is read in pieces."""

import codecs
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pandas as pd

from perfeval.core.progress import tracked
from perfeval.core.spooling import Stack
from perfeval.core.threads import in_threads
from perfeval.formats.nuscenes.submitted_boxes import Samples, decode_boxes
from perfeval.io.textfiles import decode_json, read_text

BLOCK_BYTES = 1 << 22
SAMPLES_PER_PIECE = 100  # of a file that is read whole
# Python writes an unknown velocity as NaN, which the devkit allows and JSON does not.
NAN = re.compile(rb"NaN(?=\s*[,\]}])")
# A key whose value is a list of objects. No field of a box is one.
SAMPLE_START = re.compile(rb'("[^"\\]*")\s*:\s*\[(?=\s*\{)')


@dataclass(frozen=True)
class Submission:
    boxes: pd.DataFrame  # WORLD_BOXES of the wanted samples, in the file's order
    box_counts: dict[str, int]  # of every sample in the file


class _File(msgspec.Struct):
    results: Samples


class _NotInPiecesError(Exception):
    """The file is bad, or is so unusual that it cannot be cut between its samples."""


def read_submission(path: Path, wanted: Collection[str]) -> Submission:
    try:
        return _decoded(_pieces(path), wanted, path)
    except _NotInPiecesError:
        pass
    return _decoded(_pieces_of_the_whole(path), wanted, path)


def _decoded(pieces: Iterable[Samples], wanted: Collection[str], path: Path) -> Submission:
    def decode(samples: Samples) -> tuple[pd.DataFrame, dict[str, int]]:
        chosen = {token: text for token, text in samples.items() if token in wanted}
        boxes, counts = decode_boxes(chosen, path)
        return boxes, counts | {
            token: len(decode_json(text, list[msgspec.Raw], path))
            for token, text in samples.items()
            if token not in wanted
        }

    stack = Stack()
    box_counts: dict[str, int] = {}
    for boxes, counts in in_threads(decode, pieces):
        stack.add(boxes)
        box_counts |= counts
    return Submission(stack.table(), box_counts)


def _pieces(path: Path) -> Iterator[Samples]:
    seen: set[str] = set()
    try:
        for text, next_token in _cut(path):
            samples = _samples(text)
            is_cut_in_results = next_token is None or list(samples)[-1:] == [next_token]
            samples = {token: samples[token] for token in samples if token != next_token}
            if not is_cut_in_results or not seen.isdisjoint(samples):
                raise _NotInPiecesError
            seen.update(samples)
            yield samples
    except (msgspec.DecodeError, UnicodeDecodeError, OSError) as error:
        raise _NotInPiecesError from error


def _cut(path: Path) -> Iterator[tuple[bytes, str | None]]:
    """Shorter submissions. Each ends with an empty list for the token that the next begins with."""
    with path.open("rb") as stream:
        pending = [stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)]
        blocks = iter(lambda: stream.read(BLOCK_BYTES), b"")
        for block in tracked(blocks, f"reading {path.name}", path.stat().st_size // BLOCK_BYTES):
            if key := SAMPLE_START.search(block):
                token = msgspec.json.decode(key[1], type=str)
                yield b"".join([*pending, block[: key.end()], b"]}}"]), token
                pending = [b'{"results":{', block[key.start() :]]
            else:
                pending.append(block)
    yield b"".join(pending), None


def _samples(text: bytes) -> Samples:
    try:
        return msgspec.json.decode(text, type=_File).results
    except msgspec.DecodeError:
        return msgspec.json.decode(NAN.sub(b"null", text), type=_File).results


def _pieces_of_the_whole(path: Path) -> Iterator[Samples]:
    """This tells what is wrong with a file, and where."""
    whole = decode_json(NAN.sub(b"null", read_text(path).encode()), _File, path)
    samples = list(whole.results.items())
    for start in range(0, len(samples) or 1, SAMPLES_PER_PIECE):
        yield dict(samples[start : start + SAMPLES_PER_PIECE])
