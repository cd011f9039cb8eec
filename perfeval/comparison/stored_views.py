"""What a stored run's figures are reduced from: its views' matches, or its tracks' counts."""

import logging

import pandas as pd

from perfeval.comparison.format_1 import tracked_again
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match import match_all
from perfeval.evaluation.outcomes import Outcomes, outcomes_of
from perfeval.evaluation.path import PathScreen
from perfeval.evaluation.registry import views_of
from perfeval.evaluation.tracking.pooling import COUNTS_FILE
from perfeval.io.textfiles import read_parquet
from perfeval.store.matches import FOLDER as MATCHES_FOLDER
from perfeval.store.matches import read_matches
from perfeval.store.scored_run import ScoredRun

log = logging.getLogger(__name__)


def stored_counts(run: ScoredRun, inputs: Inputs) -> pd.DataFrame:
    if run.format_version < 2 or inputs.thresholds != run.inputs.thresholds:
        return tracked_again(run, inputs)
    return read_parquet(run.folder / COUNTS_FILE)


def stored_outcomes(run: ScoredRun, inputs: Inputs) -> dict[str, Outcomes]:
    """From the stored matches. A view that the run has none for is matched now."""
    folder, (protocols, _) = run.folder, views_of(inputs)
    known = {view.name for view in protocols}
    for path in folder.glob(f"*/{MATCHES_FOLDER}"):
        if path.parent.name not in known:
            log.warning(
                "The view %s is not compared, as its protocol is not installed.", path.parent.name
            )
    still_hold = inputs.thresholds == run.inputs.thresholds
    stored = {
        view.name: read_matches(folder / view.name, view) if still_hold else None
        for view in protocols
    }
    made = match_all(inputs, [view for view in protocols if stored[view.name] is None])
    screen = PathScreen.of(inputs)
    return {
        view.name: outcomes_of(view, stored[view.name] or made[view.name], inputs, screen)
        for view in protocols
    }
