"""A copy of the modules that a stored model needs, as a package with a name of its own.

MLflow puts a model's code first on `sys.path`. Under the name `perfeval` it would hide an installed
perfeval, be hidden by one that is already imported, and clash with another release's model.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from perfeval.core.hashing import text_hash

PACKAGE = "perfeval"
ROOT = Path(__file__).parents[2]
# These two look for a checkout and set MLflow's switches, in a process that would not be ours.
LEFT_EMPTY = {PACKAGE, f"{PACKAGE}.runs"}
OWN_IMPORT = re.compile(rf"^(\s*from ){PACKAGE}\b", re.MULTILINE)


def copy_code(module: str, folder: Path) -> str:
    """With all of ours that it imports. Returns its new name, which changes when the code does."""
    sources = _sources_needed_by(module)
    package = f"{PACKAGE}_{text_hash(*(sources[path] for path in sorted(sources)))[:12]}"
    for path, source in sources.items():
        target = folder / package / path.relative_to(ROOT / PACKAGE)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(OWN_IMPORT.sub(rf"\g<1>{package}", source), "utf-8")
    return package + module.removeprefix(PACKAGE)


def _sources_needed_by(module: str) -> dict[Path, str]:
    sources, waiting = {}, {module}
    while waiting:
        name = waiting.pop()
        if (path := _file_of(name)) and path not in sources:
            sources[path] = "" if name in LEFT_EMPTY else path.read_text("utf-8")
            waiting |= {name.rpartition(".")[0] or PACKAGE, *_own_imports(sources[path])}
    return sources


def _file_of(name: str) -> Path | None:
    """None for a name inside a module."""
    place = ROOT.joinpath(*name.split("."))
    # Some file systems ignore case, and would find the module `account` for the class `Account`.
    files = (place.with_suffix(".py"), place / "__init__.py") if name.islower() else ()
    return next((path for path in files if path.is_file()), None)


def _own_imports(source: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and str(node.module).partition(".")[0] == PACKAGE:
            yield str(node.module)
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
