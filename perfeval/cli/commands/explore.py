"""`explore`, which makes no run of its own."""

import sys
import webbrowser
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from perfeval.core.errors import InputError

USAGE = """\
usage: perfeval explore RUN [RUN] [key=value ...]

Opens a local page on all objects of a run. RUN is an id or an output folder, of analyze, baseline,
train or track. Two runs on the same labels stand side by side, as a and b.

  port=8765     where it listens, on 127.0.0.1 (default: the first free port from 8765)
  view=3d       the view that it opens with (default: the first ROI)
  image_root=X  where the run's images are now, if they have moved
  browser=false print the address, and open no browser

Ctrl+C stops it. Nothing is written into a run."""
KEYS = ("port", "view", "image_root", "browser")


@dataclass(frozen=True)
class Options:
    runs: list[str]
    port: int | None
    view: str | None
    image_root: str | None
    browser: bool


def options_of(words: list[str]) -> Options:
    runs, given, remaining = [], {}, iter(words)
    for word in remaining:
        key, equals, value = word.removeprefix("--").partition("=")
        if word == f"--{key}" and key in KEYS:
            equals, value = "=", next(remaining, "")
        if equals and key in KEYS:
            given[key] = value
        elif equals and key in ("run", "a", "b"):  # as find and compare name them
            runs.append((key, value))
        elif (word.startswith("-") or (equals and "/" not in key)) and not Path(word).exists():
            raise InputError(f"explore has no key {key}. It takes {'=, '.join(KEYS)}=.")
        else:
            runs.append(("", word))
    if len(runs) not in (1, 2):
        raise InputError("Name one run, or two: perfeval explore RUN [RUN]")
    port, browser = given.get("port"), given.get("browser", "true").lower()
    if port is not None and not (port.isascii() and port.isdigit() and int(port) < 2**16):
        raise InputError(f"port={port} is no port. Name a number up to 65535.")
    if browser not in ("true", "false"):
        raise InputError(f"browser={browser}: write true or false.")
    if runs[0][0] == "b" or runs[-1][0] == "a":
        runs.reverse()
    references = [reference for _, reference in runs]
    view, image_root = given.get("view"), given.get("image_root")
    return Options(references, int(port) if port else None, view, image_root, browser == "true")


def explore(words: list[str]) -> None:
    if {"-h", "--help"} & set(words):
        print(USAGE)
        return
    options = options_of(words)
    from perfeval.explorer.runs import Runs
    from perfeval.explorer.server import HOST, listening, server_of

    with ExitStack() as stack:
        listener = stack.enter_context(listening(options.port))
        folders = [(run, stack.enter_context(_folder_of(run))) for run in options.runs]
        scratch = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        runs = Runs(folders, Path(scratch), options.view, options.image_root)
        for warning in runs.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        server = server_of(runs, listener)
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(url, flush=True)
        print("Ctrl+C stops it.", file=sys.stderr)
        if options.browser:  # some browsers do not return until they are closed
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve_forever()


def _folder_of(run: str) -> AbstractContextManager[Path]:
    if Path(run).is_dir():  # MLflow takes seconds to import
        return nullcontext(Path(run).absolute())
    from perfeval.runs.artifacts import results_of

    return results_of(run, "run")
