"""`cache` and `upload`, which make no run of their own."""

import shutil

from perfeval.core.errors import InputError
from perfeval.io.paths import cache_dir, existing_path

# Only these are emptied, because PERFEVAL_CACHE may name a folder that holds other things.
CACHE_PARTS = {
    "predictions": "models' predictions",
    "cards": "models' classes",
    "nuscenes": "indexed nuScenes tables",
    "demo": "generated scenes",
    "weights": "downloaded checkpoints",
    "runs": "checkpoints from MLflow",
}


def cache(words: list[str]) -> None:
    if words not in ([], ["clear"]):
        raise InputError("Use `perfeval cache` to see the cache, or `perfeval cache clear`.")
    print(cache_dir())
    for name, content in CACHE_PARTS.items():
        size_mb = (
            sum(path.stat().st_size for path in cache_dir(name).rglob("*") if path.is_file()) / 1e6
        )
        line = f"{size_mb:10.1f} MB  {name:12} {content}"
        if words:
            shutil.rmtree(cache_dir(name))
            line += ", removed"
        print(line)


def upload(words: list[str]) -> None:
    stores = [word.removeprefix("to=") for word in words if word.startswith("to=")]
    folders = [word.removeprefix("out=") for word in words if not word.startswith("to=")]
    if len(folders) != 1 or len(stores) > 1:
        raise InputError("Name one output folder: perfeval upload FOLDER [to=URI]")
    from perfeval.runs.upload import upload_folder

    print(upload_folder(existing_path(folders[0], "upload"), *stores))
