"""What `analyze` reduced of a view's matches, so that `compare` and `rank` need not do it again.

Nothing is lost without these files. They are used only by the very code that wrote them, and only
beside the files that they were reduced from.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from perfeval.core.errors import InputError
from perfeval.core.geometry import Ints
from perfeval.core.hashing import text_hash
from perfeval.evaluation.match_tables import LABELS
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.metric import Level
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.paired_metrics import is_of_found_objects
from perfeval.evaluation.registry import all_metrics, metric_of
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.support import SceneSupport
from perfeval.formats.table.predictions import FILE_NAME as PREDICTIONS_FILE
from perfeval.store.folder import INPUTS_FOLDER
from perfeval.store.matches import FOLDER as MATCHES_FOLDER
from perfeval.store.matches import read_table

FOLDER = f"{MATCHES_FOLDER}/reduced"  # so that they come and go with the matches
DRAWS_FILE, HITS_FILE = f"{FOLDER}/draws.parquet", f"{FOLDER}/hits.parquet"
FORMAT_VERSION = 1
METADATA_KEY = b"perfeval"
OF_MEASURE = {
    "measure": pa.int64(),
    **dict.fromkeys(["level", "kind", "name"], pa.string()),
    "scene_count": pa.int64(),
    "has_false": pa.bool_(),
}
OF_SUPPORT = {
    **dict.fromkeys(["rows", "scenes"], pa.int64()),
    **dict.fromkeys(["effective_scenes", "largest_share"], pa.float64()),
}
COLUMNS = OF_MEASURE | OF_SUPPORT | {"metric": pa.string(), "draws": pa.binary()}
FIGURES_PER_PART = 1000
BLOCK_BYTES = 1 << 20
FLOAT = np.dtype("<f8")


def _source_hash() -> str:
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for layer in ("core", "evaluation"):
        for path in sorted((package / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


# Taken at once, as the files may change under a process that runs for long.
SOURCE_HASH = _source_hash()


def code_hash() -> str:
    """Of all that turns matches into draws. NumPy's releases may draw other resamples."""
    metrics = [(metric.key, metric.spaces, metric.levels) for metric in all_metrics()]
    return text_hash(SOURCE_HASH, np.__version__, metrics)


def sources_hash(view_folder: Path) -> str:
    """Of the files that the draws come from. Another run may have been copied over this one."""
    out = view_folder.parent
    patterns = f"{INPUTS_FOLDER}/*.parquet", f"{INPUTS_FOLDER}/*.yaml", PREDICTIONS_FILE
    paths = [path for pattern in patterns for path in sorted(out.glob(pattern))]
    paths += sorted((view_folder / MATCHES_FOLDER).glob("*.parquet"))
    return text_hash([(path.name, _checksum(path, _state(path))) for path in paths])


def _state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(64)
def _checksum(path: Path, state: tuple[int, ...]) -> int:
    """The views share most files, so each is read once while its `state` stays."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


class Header(msgspec.Struct, frozen=True):
    format_version: int
    code: str
    resamples: int
    seed: int
    space: str
    distance: str  # the column of the labels that the view's bins of range go by
    sources: str


@dataclass(frozen=True)
class StoredDraws:
    view_folder: Path
    header: Header

    @classmethod
    def of(cls, view_folder: Path) -> "StoredDraws | None":
        """None unless this code wrote them, and both files are whole."""
        try:
            metadata = pq.read_schema(view_folder / DRAWS_FILE).metadata or {}
            header = msgspec.json.decode(metadata.get(METADATA_KEY, b""), type=Header)
            pq.read_schema(view_folder / HITS_FILE)
        except (pa.ArrowException, OSError, msgspec.DecodeError):
            return None
        is_current = (header.format_version, header.code) == (FORMAT_VERSION, code_hash())
        return cls(view_folder, header) if is_current else None

    @property
    def are_of_the_files(self) -> bool:
        return self.header.sources == sources_hash(self.view_folder)

    @property
    def space(self) -> Space:
        return Space[self.header.space]

    def measures(self) -> list[Measure]:
        """Without the metrics of found objects."""
        rows = (row for part in _parts(self.view_folder / DRAWS_FILE) for row in part.to_pylist())
        measures = []
        for place, group in groupby(rows, lambda row: [row[name] for name in OF_MEASURE]):
            _, level, kind, name, scene_count, has_false = place
            draws, support = {}, {}
            for row in group:
                draws[row["metric"]] = np.frombuffer(row["draws"], FLOAT)
                support[row["metric"]] = SceneSupport(*(row[name] for name in OF_SUPPORT))
            identity = Level[level], kind, name
            measures.append(Measure(self.space, *identity, scene_count, draws, support, has_false))
        return measures

    def labels(self) -> pd.DataFrame:
        """The `label_id` and `distance_m` of those that count."""
        distance = self.header.distance
        schema = {name: LABELS[name] for name in ("label_id", "ignored", distance)}
        labels = read_table(self.view_folder, "labels", schema)
        return labels[~labels["ignored"]].rename(columns={distance: "distance_m"})

    def hit_rows(self) -> Ints:
        """Of the detections that find a label if there is no threshold."""
        parts = [part["row"].to_numpy() for part in _parts(self.view_folder / HITS_FILE)]
        return np.concatenate([np.zeros(0, np.int64), *parts])


def write_draws(
    view_folder: Path, outcomes: Outcomes, measures: Iterable[Measure], seed: int
) -> None:
    """After the inputs and the matches. `measures` are on the run's own slices and resamples.

    The metrics of found objects are left out, as each comparison has its own such objects.
    """
    protocol, count = outcomes.protocol, outcomes.settings.bootstrap.resamples
    of_view = protocol.space.name, protocol.distance, sources_hash(view_folder)
    header = Header(FORMAT_VERSION, code_hash(), count, seed, *of_view)
    rows = (
        {
            **dict(zip(OF_MEASURE, _place(number, each), strict=True)),
            **{name: getattr(each.support[key], name) for name in OF_SUPPORT},
            "metric": key,
            "draws": draws.astype(FLOAT).tobytes(),
        }
        for number, each in enumerate(measures)
        for key, draws in each.draws.items()
        if not is_of_found_objects(metric_of(key, protocol.space))
    )
    (view_folder / FOLDER).mkdir(parents=True, exist_ok=True)
    options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"row": outcomes.pairs.hit_rows()}), view_folder / HITS_FILE, **options)
    schema = pa.schema(COLUMNS, {METADATA_KEY: msgspec.json.encode(header)})
    with pq.ParquetWriter(view_folder / DRAWS_FILE, schema, **options) as writer:
        while part := list(islice(rows, FIGURES_PER_PART)):
            writer.write_table(pa.Table.from_pylist(part, schema))


def _place(number: int, measure: Measure) -> tuple[object, ...]:
    level, kind, name = measure.identity
    return number, level.name, kind, name, measure.scene_count, measure.has_false


def _parts(path: Path) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged. Remove it: it only saves time.") from error
