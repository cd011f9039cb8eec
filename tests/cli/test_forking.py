"""Work beside the command, in a copy of its process where that can be."""

import os
import sys

import pytest

from perfeval.io.forking import beside
from tests.support import in_new_process

# In a process of its own, as pytest's has PyTorch and threads.
PROGRAM = """
import os, signal, time
from pathlib import Path
from concurrent.futures import ThreadPoolExecutor
import pytest
from perfeval.core.errors import StorageError
from perfeval.io.forking import allow_forks, beside, can_fork

allow_forks()
with beside(lambda: (os.getpid(), can_fork(), bytes(1_000_000))) as answer:
    worker, forks_again, large = answer()
assert (worker != os.getpid(), forks_again, len(large)) == (True, False, 1_000_000)

with pytest.raises(OSError) as failure, beside(lambda: Path("/dev/full").write_text("x")) as answer:
    answer()
assert failure.value.strerror == "No space left on device"

with pytest.raises(StorageError, match="was killed"):
    with beside(lambda: signal.raise_signal(signal.SIGKILL)) as answer:
        answer()

with pytest.raises(ValueError), beside(lambda: time.sleep(0.1) or Path("table").touch()):
    raise ValueError
assert Path("table").exists()

with pytest.raises(KeyboardInterrupt), beside(signal.pause):
    raise KeyboardInterrupt
with pytest.raises(ChildProcessError):
    os.wait()

with ThreadPoolExecutor(1) as pool:
    pool.submit(int).result()
    assert not can_fork()
"""


@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="nothing is forked here"
)
def test_a_copy_answers_fails_and_ends_with_its_parent():
    in_new_process("-c", PROGRAM)


def test_a_callers_process_is_not_copied():
    with beside(os.getpid) as answer:
        assert answer() == os.getpid()
