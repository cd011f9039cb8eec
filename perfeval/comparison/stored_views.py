"""What a stored run's figures come from: its views' draws or matches, or its tracks' counts."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from perfeval.comparison.format_1 import tracked_again
from perfeval.comparison.ranked_detections import RankedDetections
from perfeval.core.settings.scoring import BootstrapSettings, SliceSettings
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.limits import refuse_too_large
from perfeval.evaluation.match import match_all
from perfeval.evaluation.measures import Measure, reduce
from perfeval.evaluation.metric import Metric
from perfeval.evaluation.outcomes import Outcomes, outcomes_of
from perfeval.evaluation.path import PathScreen
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.registry import metrics_at, views_of
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.tracking.pooling import COUNTS_FILE
from perfeval.io.textfiles import read_parquet
from perfeval.store.confident_matches import read_confident_matches
from perfeval.store.draws import StoredDraws
from perfeval.store.matches import FOLDER as MATCHES_FOLDER
from perfeval.store.matches import read_matches
from perfeval.store.scored_run import ScoredRun

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reduction:
    """What the runs' figures are to be made on."""

    resamples: Resamples
    resample_count: int
    seed: int
    slicing: SliceSettings

    @classmethod
    def of(
        cls, inputs: Inputs, bootstrap: BootstrapSettings, seed: int, slicing: SliceSettings
    ) -> "Reduction":
        frames, count = inputs.dataset.frames, bootstrap.resamples
        refuse_too_large(replace(inputs.config, bootstrap=bootstrap), frames, inputs.taxonomy)
        return cls(
            Resamples.of_scenes(frames["scene"].nunique(), count, seed), count, seed, slicing
        )

    def stored_in(
        self, run: ScoredRun, inputs: Inputs, view: str, with_slices: bool = True
    ) -> StoredDraws | None:
        """The run's own draws, if reducing its matches on these `inputs` would give the same.

        Without `with_slices`, those of the user's slices may differ.
        """
        slices = _slices(self.slicing)
        # Slices may read the user's columns, and another run may have lent its own.
        is_lent = bool(slices) and inputs.dataset is not run.inputs.dataset
        if with_slices and (is_lent or slices != _slices(inputs.config)):
            return None
        stored = StoredDraws.of(run.folder / view) if is_as_scored(run, inputs) else None
        resampling = self.resample_count, self.seed
        if not stored or (stored.header.resamples, stored.header.seed) != resampling:
            return None
        return stored if stored.are_of_the_files else None


def is_as_scored(run: ScoredRun, inputs: Inputs) -> bool:
    return (inputs.config, inputs.thresholds) == (run.inputs.config, run.inputs.thresholds)


def _slices(slicing: SliceSettings) -> list[object]:
    by_value = [(column, slicing.slice_bins) for column in slicing.slice_by]
    return [*slicing.slices.items(), *by_value]


@dataclass(frozen=True)
class StoredView:
    outcomes: Outcomes  # with `draws`, it may lack the detections below the operating confidence
    ranked: RankedDetections
    draws: StoredDraws | None

    @classmethod
    def of(
        cls,
        run: ScoredRun,
        screen: PathScreen,
        protocol: Protocol,
        draws: StoredDraws | None,
        whole: bool = False,
    ) -> "StoredView":
        """On the inputs of the `screen`. A view that the run has no matches for is matched now."""
        inputs, folder = screen.inputs, run.folder / protocol.name
        if draws and not whole:
            outcomes = outcomes_of(
                protocol, read_confident_matches(folder, protocol), inputs, screen
            )
            return cls(outcomes, RankedDetections.read(draws, inputs), draws)
        still_hold = inputs.thresholds == run.inputs.thresholds
        stored = read_matches(folder, protocol) if still_hold else None
        matches = stored or match_all(inputs, [protocol])[protocol.name]
        outcomes = outcomes_of(protocol, matches, inputs, screen)
        return cls(outcomes, RankedDetections.of(outcomes), draws)

    def measures(self, reduction: Reduction, is_anew: Callable[[Metric], bool]) -> list[Measure]:
        """Of every metric. Those that the stored draws lack, or have wrong, are reduced anew."""
        how = self.outcomes, reduction.resamples, reduction.slicing
        if self.draws is None:
            return list(reduce(*how))
        anew = {measure.identity: measure for measure in reduce(*how, is_anew)}
        return [_with(each, anew.get(each.identity, each)) for each in self.draws.measures()]


def _with(stored: Measure, anew: Measure) -> Measure:
    draws, support = stored.draws | anew.draws, stored.support | anew.support
    keys = (metric.key for metric in metrics_at(stored.space, stored.level))
    return replace(stored, draws={key: draws[key] for key in keys if key in draws}, support=support)


def stored_protocols(run: ScoredRun, inputs: Inputs) -> list[Protocol]:
    protocols = views_of(inputs)[0]
    for path in run.folder.glob(f"*/{MATCHES_FOLDER}"):
        if path.parent.name not in {view.name for view in protocols}:
            log.warning(
                "The view %s is not compared, as its protocol is not installed.", path.parent.name
            )
    return protocols


def stored_counts(run: ScoredRun, inputs: Inputs) -> pd.DataFrame:
    if run.format_version < 2 or inputs.thresholds != run.inputs.thresholds:
        return tracked_again(run, inputs)
    return read_parquet(run.folder / COUNTS_FILE)
