"""All that a run tells MLflow is first written to its folder, so that it can be sent again."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from perfeval.core.errors import InputError, refuse_newer_format
from perfeval.io.paths import written_atomically
from perfeval.io.textfiles import decode_json, read_text

FORMAT_VERSION = 1
FILE_NAME = "run.json"
EPOCHS_FILE = "epochs.jsonl"
TABLES_FOLDER = "tables"
MAX_NAME_CHARS = 250

OUT_TAG, COMMAND_TAG, ERROR_TAG = "perfeval.out", "perfeval.command", "perfeval.error"
HOST_TAG, PROCESS_TAG, SWEPT_TAG = "perfeval.host", "perfeval.pid", "perfeval.swept"


def now_ms() -> int:
    return int(time.time() * 1000)


class DataInput(msgspec.Struct):
    name: str
    digest: str
    source: str
    context: str


class Registration(msgspec.Struct):
    name: str
    alias: str | None


class Journal(msgspec.Struct):
    run_id: str  # as the folder's files have it. The store gives another to a run that comes late
    name: str
    params: dict[str, str] = {}
    metrics: dict[str, float] = {}
    tags: dict[str, str] = {}
    inputs: list[DataInput] = []
    local_only: list[str] = []  # entries of the output folder that are no artifacts
    timestamp_ms: int = msgspec.field(default_factory=now_ms)
    format_version: int = FORMAT_VERSION
    # The first release wrote none of these.
    store: str | None = None
    experiment_name: str | None = None
    experiment_id: str | None = None
    parent_id: str | None = None
    registration: Registration | None = None
    model_folder: str | None = None  # an entry of `local_only` that is sent as a logged model
    ending: str | None = None  # how the work ended: FINISHED, FAILED or KILLED
    end_ms: int | None = None

    @property
    def failure(self) -> str | None:
        """Why a run whose results are whole is no success."""
        if self.metrics.get("gate/failed_rules"):
            return "GATE FAILED"
        for key, what in (("failed_jobs", "JOBS"), ("failed_gates", "GATES")):
            if count := self.metrics.get(key):
                return f"{count:.0f} OF {self.metrics['jobs']:.0f} {what} FAILED"
        return None

    @property
    def title(self) -> str:
        """What MLflow's list of runs shows."""
        name = self.tags.get(SWEPT_TAG, self.name)
        return (f"{self.failure}: {name}" if self.failure else name)[:MAX_NAME_CHARS]

    def save(self, out: Path) -> None:
        with written_atomically(out / FILE_NAME) as scratch:
            scratch.write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def load(cls, out: Path) -> "Journal":
        if not (out / FILE_NAME).is_file():
            raise InputError(
                f"{out} has no {FILE_NAME}. Name the output folder of a command that has ended."
            )
        journal = decode_json(read_text(out / FILE_NAME), cls, out / FILE_NAME)
        refuse_newer_format(out, journal.format_version, FORMAT_VERSION)
        return journal


class Epoch(msgspec.Struct):
    step: int
    figures: dict[str, float]
    timestamp_ms: int = msgspec.field(default_factory=now_ms)

    def append_to(self, out: Path) -> None:
        with (out / EPOCHS_FILE).open("ab") as lines:
            lines.write(msgspec.json.encode(self) + b"\n")


def epochs_in(out: Path) -> Iterator[Epoch]:
    if (out / EPOCHS_FILE).exists():
        for line in (out / EPOCHS_FILE).read_bytes().splitlines():
            with suppress(msgspec.DecodeError):  # cut off by a kill; results.csv has the epoch too
                yield msgspec.json.decode(line, type=Epoch)
