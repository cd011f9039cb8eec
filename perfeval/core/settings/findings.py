"""The search for the subsets where a model is worst."""

from dataclasses import dataclass

from perfeval.core.settings.keys import NOT_NEGATIVE, ONE_OR_MORE, ZERO_TO_ONE, Rule, key

CHANCE = Rule("between 0 and 1", lambda chance: 0 < chance < 1)


@dataclass(frozen=True)
class FindingSettings:
    findings: int = key(5, NOT_NEGATIVE)  # at most this many; 0 searches for none
    finding_min_objects: int = key(20, ONE_OR_MORE)  # in a subset, and outside it
    finding_min_gap: float = key(0.05, ZERO_TO_ONE)  # in the error rate, unless that doubles
    finding_chance: float = key(0.05, CHANCE)  # that a run without a weak subset has a finding
