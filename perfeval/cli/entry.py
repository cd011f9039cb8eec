"""The `perfeval` command."""

import atexit
import gc
import os
import signal
import sys

from perfeval import __version__
from perfeval.cli.catalogue import COMMANDS, HOUSEKEEPING, ONLY_SHOWN
from perfeval.core.errors import InputError, StorageError, listing

STORAGE_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def usage() -> str:
    jobs = {name: command.job for name, command in COMMANDS.items()} | HOUSEKEEPING
    return "\n".join(
        [
            "usage: perfeval COMMAND [-m] [key=value ...]\n",
            *(f"  {name:15}{job}" for name, job in jobs.items()),
            "\n`perfeval COMMAND --help` lists a command's keys. -m sweeps over lists:"
            " conf=0.1,0.25",
        ]
    )


def main(arguments: list[str] | None = None) -> int:
    command, *words = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(__version__ if command == "--version" else usage())
        return 0
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us, and are not printed by Hydra
    # PyTorch's threads spin while they wait, which is several times slower beside another job.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the run is ended
    # A full collection walks every object of every library, so those are made rare.
    gc.set_threshold(50_000, 10, 1000)
    atexit.register(gc.freeze)
    # A thread that leaves NumPy or Arrow waits this long for the other to hand back the GIL.
    sys.setswitchinterval(0.0003)
    if arguments is None and command in COMMANDS and not ONLY_SHOWN & set(words):
        _use_other_cores()
    try:
        return _dispatch(command, words)
    except (InputError, StorageError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else STORAGE_FAILED
    except OSError as error:
        from perfeval.io.paths import disk_failure

        print(f"error: {disk_failure(error)}", file=sys.stderr)
        return STORAGE_FAILED
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED


def _use_other_cores() -> None:
    """Only where the process is the command's own."""
    from perfeval.io.forking import allow_forks
    from perfeval.runs import store_process

    store_process.start()
    allow_forks()


def _dispatch(command: str, words: list[str]) -> int:
    from perfeval.io.console import show_log

    show_log()
    if command in ("cache", "upload"):
        from perfeval.cli.commands import housekeeping

        getattr(housekeeping, command)(words)
        return 0
    if command == "explore":
        from perfeval.cli.commands.explore import explore

        explore(words)
        return 0
    if command not in COMMANDS:
        names = [*COMMANDS, *(usage.split()[0] for usage in HOUSEKEEPING)]
        raise InputError(f"There is no command {command}. Choose from {listing(names, 20)}.")
    from perfeval.cli.launch import launch

    return launch(command, words)
