"""`convert`: a YOLO data set in the output folder."""

import logging

from perfeval.cli.commands import portrait
from perfeval.core.errors import EmptySplitError
from perfeval.core.settings.commands import ConvertConfig
from perfeval.formats.loading import chosen_taxonomy, load_dataset, resolve_data
from perfeval.formats.registry import label_format
from perfeval.formats.yolo.export import write_yolo
from perfeval.runs.run import Run

log = logging.getLogger(__name__)


def run(config: ConvertConfig, run: Run) -> None:
    has_splits = label_format(resolve_data(config.data).name).has_splits
    # A list of scenes or frames is one set too.
    is_one_set = not has_splits or config.split or config.data.split_file or config.data.scenes
    datasets, absent = {}, []
    for split in [config.split] if is_one_set else list(config.splits):
        try:
            dataset = load_dataset(config, split)
            datasets[dataset.split] = dataset
        except EmptySplitError as error:
            absent.append(error)
    if not datasets:
        raise absent[-1] if absent else EmptySplitError("splits is empty. Name at least one.")
    taxonomy = chosen_taxonomy(config, next(iter(datasets.values())))
    written = write_yolo(datasets, taxonomy, config, run.out)
    if not {"train", "val"} <= written.keys():
        log.warning(
            "There is only the split %s, so data.yaml trains and validates on the same frames.",
            next(iter(written)),
        )
    run.journal.local_only = ["images", "labels", "labels_3d"]
    portrait.report(list(written.values()), taxonomy, config, run, with_samples=True)
    print(run.out / "data.yaml")
