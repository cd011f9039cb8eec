"""The Python API. It starts no MLflow run, and writes no results unless asked to."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from perfeval.cli.embedded import config_of
from perfeval.core.caller import state_kept
from perfeval.core.errors import InputError, listing
from perfeval.core.settings.commands import AnalyzeConfig, CompareConfig
from perfeval.inference.interface import Detector
from perfeval.io.dataframes import GivenTable
from perfeval.io.paths import empty_folder, existing_path
from perfeval.pipeline.analysis import Analysis, analyse
from perfeval.pipeline.devkit import verify_with_devkit
from perfeval.pipeline.inputs import GivenTables, prepare
from perfeval.reporting.logged_figures import logged_figures
from perfeval.store.stored_results import StoredResults, views_in

if TYPE_CHECKING:
    from perfeval.reporting.compared import Compared

IN_MEMORY = "DataFrame"  # what the config has in place of a file's name
KEYS_OF_TABLES = {"frames": "data.frames", "labels": "data.labels", "predictions": "predictions"}


class Result:
    """A scored model. `analyze` and `load` give one."""

    def __init__(self, source: Analysis | StoredResults) -> None:
        self._source = source

    @property
    def _analysis(self) -> Analysis:
        assert isinstance(self._source, Analysis)
        return self._source

    @property
    def summary(self) -> dict[str, Any]:
        """What the top summary.json holds."""
        return deepcopy(self._source.summary)

    @state_kept()
    def table(self, name: str, roi: str = "roi0") -> pd.DataFrame:
        """A view's table by its file name, such as `objects`, `class_metrics` or `slices`.

        `roi` names any view, and so also `3d`.
        """
        if isinstance(self._source, StoredResults):
            if "rois" in self._source.summary:
                _require_view(roi, self._source.summary)
            return self._source.table(name, roi)
        if roi not in self._source.views:
            _require_view(roi, self._source.summary)
        view = self._source.views[roi]
        if name == "objects":
            return view.objects().copy()  # a long table is mapped, and read-only
        tables = {**view.tables, "records": view.records}
        if name not in tables:
            names = listing(["objects", *tables], 30)
            raise InputError(f"There is no table {name}. Choose from {names}.")
        return tables[name].reset_index(drop=True).copy()

    @state_kept()
    def write(self, out: str | os.PathLike[str]) -> Path:
        """The output folder of `analyze`, which `compare` accepts. Returns its report."""
        from perfeval.reporting.analysis_report import write_analysis

        folder = empty_folder(Path(out))
        if isinstance(self._source, StoredResults):
            self._source.copy_to(folder)
        else:
            write_analysis(self._source, folder, "analyze", None)
        return folder / "report.html"

    @state_kept()
    def log(self, step: int | None = None) -> None:
        """Logs the figures into the active MLflow run, under the keys that the command gives."""
        from perfeval.runs.active_run import log_to_active_run

        source, summary = self._source, self._source.summary
        if isinstance(source, StoredResults):
            figures = source.logged_figures() or logged_figures(summary)
        else:
            figures = logged_figures(summary, source)
        tags = {f"check.{check['name']}": check["status"] for check in summary["checks"]}
        log_to_active_run(figures, tags, 0 if step is None else step)

    def __repr__(self) -> str:
        from perfeval.reporting.notebook import headline_text

        return f"<Result of {headline_text(self._source.summary)}>"

    def _repr_html_(self) -> str:
        from perfeval.reporting.notebook import headline_html

        return headline_html(self._source.summary)


class Comparison:
    """Run b against run a. `compare` gives one."""

    def __init__(self, compared: "Compared") -> None:
        self._compared = compared

    @property
    def conclusion(self) -> str:
        """In which headline figures b is better and worse, or why there is no verdict."""
        return self._compared.conclusion

    @property
    def notes(self) -> list[str]:
        """What to know before trusting it, such as a check that warned in one of the runs."""
        return [*self._compared.comparison.notes, *self._compared.warnings]

    @property
    def deltas(self) -> pd.DataFrame:
        """What deltas.csv holds: each figure's change, interval and verdict, indexed by its key."""
        return self._compared.deltas().set_index("key")

    @property
    def passed(self) -> bool | None:
        """Whether every rule of the gate holds. None without `gate=`."""
        rulings = self._compared.comparison.rulings
        return all(ruling.passed for ruling in rulings) if rulings else None

    @state_kept()
    def write(self, out: str | os.PathLike[str]) -> Path:
        """The output folder of `compare`. Returns its report."""
        from perfeval.reporting.plotting import default_style

        folder = empty_folder(Path(out))
        with default_style():
            self._compared.write(folder)
        return folder / "report.html"

    def __repr__(self) -> str:
        gate = {None: "", True: " The gate passed.", False: " The gate failed."}[self.passed]
        return f"<Comparison of {self._compared.title}:{gate} {self.conclusion}>"

    def _repr_html_(self) -> str:
        return self._compared.html()


Run = Result | str | os.PathLike[str]


@state_kept()
def analyze(
    *overrides: str,
    detector: Detector | None = None,
    labels: pd.DataFrame | None = None,
    frames: pd.DataFrame | None = None,
    predictions: pd.DataFrame | None = None,
) -> Result:
    """Takes the command's own `key=value` words, and your detector in place of `ckpt`.

    Each DataFrame stands for that file of `data=table`. `predictions` goes with any data set.

    >>> analyze("conf=0.3", frames=frames, labels=labels, predictions=boxes).summary["rois"]
    """
    tables = {"frames": frames, "labels": labels, "predictions": predictions}
    given = {name: _given(name, rows) for name, rows in tables.items() if rows is not None}
    config = configured(*overrides, *_words_for(given, overrides))
    if config.detector:
        raise InputError("In Python, pass the object itself: analyze(..., detector=MyDetector()).")
    if ("frames" in given) != ("labels" in given) and not config.data.root:
        lacking = "frames" if "labels" in given else "labels"
        raise InputError(f"There are no {lacking}. Add {lacking}=, or data.root with their file.")
    analysis = analyse(prepare(config, detector, _fetch, GivenTables(**given)))
    if config.verify:
        verify_with_devkit(analysis.benchmarks.entry, analysis.benchmarks.scores)
    return Result(analysis)


@state_kept()
def load(run: str | os.PathLike[str]) -> Result:
    """What a run of any release stored, by its MLflow id or its output folder."""
    if not isinstance(run, str | os.PathLike):
        raise InputError(f"load takes a run's id or folder, and got a {type(run).__name__}.")
    if not Path(run).expanduser().exists():
        from perfeval.runs.artifacts import RunFiles, run_id_of

        if run_id := run_id_of(os.fspath(run)):
            return Result(StoredResults.of(RunFiles(run_id), f"The run {run_id}"))
    folder = existing_path(Path(run), "load")
    return Result(StoredResults.of(folder.joinpath, str(folder)))


@state_kept()
def compare(a: Run, b: Run, *overrides: str) -> Comparison:
    """`a` is the reference. The words are the command's own, such as `gate=rules.yaml`."""
    from perfeval.reporting.compared import Compared

    with ExitStack() as opened:
        config: CompareConfig = config_of("compare", ["a=a", "b=b", *overrides])
        if (config.a, config.b) != ("a", "b"):
            raise InputError("In Python, the two runs are the first arguments: compare(a, b).")
        config = replace(config, a=_name_of(a, "a"), b=_name_of(b, "b"))
        folders = opened.enter_context(_folder_of(a, "a")), opened.enter_context(_folder_of(b, "b"))
        return Comparison(Compared.of(folders, config))


def configured(*overrides: str) -> AnalyzeConfig:
    config: AnalyzeConfig = config_of("analyze", overrides)
    return config


def _given(name: str, rows: object) -> GivenTable:
    if not isinstance(rows, pd.DataFrame):
        raise InputError(
            f"{name}= takes a pandas DataFrame, and got a {type(rows).__name__}. Convert it, or"
            f" name a file with the word '{KEYS_OF_TABLES[name]}=...'."
        )
    return GivenTable(rows, f"the DataFrame {name}")


def _words_for(given: dict[str, GivenTable], overrides: tuple[str, ...]) -> list[str]:
    """So that the config, which a result stores, says where its tables came from."""
    words = {KEYS_OF_TABLES[name]: IN_MEMORY for name in given}
    if given.keys() & {"frames", "labels"}:
        words |= {"data": "table", "data.name": "table"}
    for word in overrides:
        key, _, value = str(word).lstrip("+-").partition("=")
        if words.get(key, value) != value:
            raise InputError(f"{word} contradicts the DataFrames that are given. Remove one.")
    return [f"{key}={value}" for key, value in words.items()]


def _require_view(name: str, summary: dict[str, Any]) -> None:
    if name not in (views := views_in(summary)):
        reason = summary.get("absent_views", {}).get(name, f"There is no view {name}.")
        raise InputError(f"{reason} Choose from {listing(views)}.")


def _name_of(run: object, key: str) -> str:
    if not isinstance(run, Result | str | os.PathLike):
        kind = type(run).__name__
        raise InputError(f"{key} must be a Result, a run's id or its folder, and is a {kind}.")
    return "a Result" if isinstance(run, Result) else os.fspath(run)


@contextmanager
def _folder_of(run: Run, key: str) -> Iterator[Path]:
    """A Result is compared as it would be stored, so that it makes no difference whether it is."""
    if isinstance(run, Result) and isinstance(run._source, StoredResults):
        yield run._source.fetch("")
    elif isinstance(run, Result):
        from perfeval.reporting.compared import write_compared_part

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            write_compared_part(run._analysis, Path(scratch))
            yield Path(scratch)
    elif Path(run).expanduser().exists():
        yield existing_path(Path(run), key)
    else:
        from perfeval.runs.artifacts import results_of

        with results_of(os.fspath(run), key) as folder:
            yield folder


def _fetch(uri: str) -> Path:
    """MLflow takes seconds to import, so only a checkpoint that is in it brings it in."""
    from perfeval.runs.artifacts import fetch_checkpoint

    return fetch_checkpoint(uri)
