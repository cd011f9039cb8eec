"""The search for labels that are probably wrong."""

from dataclasses import dataclass

from perfeval.core.settings.keys import key
from perfeval.core.settings.outputs import RunSettings


@dataclass(frozen=True)
class AuditConfig(RunSettings):
    runs: list[str] = key([])  # run ids, output folders, or patterns such as sweep/job*
