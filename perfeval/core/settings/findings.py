"""The search for the subsets where a model is worst."""

from dataclasses import dataclass

from perfeval.core.settings.keys import NOT_NEGATIVE, key


@dataclass(frozen=True)
class FindingSettings:
    findings: int = key(5, NOT_NEGATIVE)  # at most this many; 0 searches for none
