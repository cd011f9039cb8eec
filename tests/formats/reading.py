"""Reading a data set and its predictions, and looking into their account."""

from collections import Counter

from perfeval.api import configured
from perfeval.core.dataset import condition_masks
from perfeval.formats.loading import load_dataset
from perfeval.formats.prediction_files import read_predictions


def read(*words):
    config = configured(*words)
    dataset = load_dataset(config)
    return dataset, read_predictions(config.predictions, dataset, config)


def left_out(account, side, unit="rows"):
    counts = Counter()
    for entry in account.left_out:
        if (entry.side, entry.unit) == (side, unit):
            counts[entry.reason] += entry.count
    return counts


def conditions(dataset):
    masks = condition_masks(dataset.frames)
    assert {str(mask.dtype) for mask in masks.values()} == {"bool"}
    return {name: int(mask.sum()) for name, mask in masks.items() if mask.any()}
