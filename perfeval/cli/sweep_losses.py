"""Jobs that end without a word, as when they are killed for memory or time."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock

from perfeval.cli.sweep import UNFINISHED, Outcome, Sweep, end_lost_run, outcomes_in
from perfeval.core.errors import InputError, StorageError, first_line

log = logging.getLogger(__name__)

HANDOVER_S = 2.0  # in which a worker that has become free starts the next job
NEVER_SEEN = "It left nothing in the sweep's folder: it never started, or cannot see that folder."


@contextmanager
def minding_lost_jobs(sweep: Sweep) -> Iterator[None]:
    """A launcher gives up at the first job that dies. The others' results are still wanted."""
    try:
        yield
    except (InputError, StorageError):
        raise
    except Exception as error:
        if not sweep.plan.is_elsewhere:
            raise
        said = first_line(error)
        if not outcomes_in(sweep.shared):
            raise InputError(f"The launcher ran no job: {said} Check its settings.") from error
        log.warning("The launcher gave up: %s Jobs that are running are waited for.", said)
        _await_running_jobs(sweep)
    seen = {job.number: job for job in outcomes_in(sweep.shared)}
    for job in seen.values():
        if job.error == UNFINISHED:
            end_lost_run(job, sweep.store)
    for number, overrides in enumerate(sweep.plan.grid):
        if number not in seen:
            unseen = Outcome.of(number, overrides, sweep.plan)
            unseen.error = NEVER_SEEN
            unseen.save(sweep.shared)


def _await_running_jobs(sweep: Sweep) -> None:
    ended: set[int] = set()
    while others := {job.number for job in outcomes_in(sweep.shared)} - ended:
        for number in others:
            with FileLock(sweep.lock_of(number)):
                ended.add(number)
        time.sleep(HANDOVER_S)
