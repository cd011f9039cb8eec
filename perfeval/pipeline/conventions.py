"""The check `conventions` for `track`, where a correction is scored by tracking again."""

from perfeval.core.errors import InputError
from perfeval.core.settings.commands import TrackConfig
from perfeval.evaluation.conventions.check import Conventions, check_conventions
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.measures import Figures
from perfeval.pipeline.tracking import Tracking, track

FIGURES = "hota", "mota", "idf1", "num_switches"


def tracking_conventions(tracking: Tracking) -> Conventions:
    def figures_of(inputs: Inputs) -> Figures:
        assert isinstance(inputs.config, TrackConfig)
        try:
            tracked = tracking if inputs is tracking.inputs else track(inputs, inputs.config)
        except InputError:  # such as for a box without a track id that only now reaches conf
            return dict.fromkeys(FIGURES)
        overall = tracked.scored.measures[0].figures
        return {key: overall[key] for key in FIGURES}

    return check_conventions(tracking.inputs, figures_of)
