"""Fits mono3d's prior to 3D labels. It needs no images."""

import logging
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.mapping import map_labels
from perfeval.core.settings.commands import TrainConfig
from perfeval.core.tables import BOX_2D, boxes_3d, cameras_of, floats, ints
from perfeval.core.taxonomy import Taxonomy
from perfeval.formats.loading import load_dataset
from perfeval.formats.registry import label_format
from perfeval.inference import mono3d_prior as cues
from perfeval.inference.mono3d_codec import MIN_DEPTH_M
from perfeval.inference.mono3d_prior import ClassPrior, Ground, Outlines, Prior

log = logging.getLogger(__name__)

MIN_LABELS = 100
# A detector's errors. Fitted to exact boxes, the prior would trust their widths too much.
SIDE_NOISE_SHARE, YAW_NOISE_RAD = 0.03, 0.1
MIN_ROUGHNESS_M = 0.05


def prior_labels(config: TrainConfig) -> Dataset:
    """The train split of `mono3d.prior`."""
    data = replace(config.data, root=config.mono3d.prior, split_file=None, scenes=None, tags=None)
    if label_format(data.name).generate:
        raise InputError(
            f"mono3d.prior is a folder in the data's format, and data={data.name} is generated."
            " Name your data set, or remove the key."
        )
    try:
        return load_dataset(replace(config, data=data), "train")
    except InputError as error:
        # The reader's cures are for data.root, split and data.split_file, which do not reach here.
        cause = str(error).removeprefix("data.root: ").partition(". ")[0].removesuffix(".")
        raise InputError(
            f"mono3d.prior: {cause}. Name a folder in the format of data={data.name} that has a"
            " train split."
        ) from error


def fit_prior(dataset: Dataset, taxonomy: Taxonomy, config: TrainConfig) -> Prior:
    labels = map_labels(dataset, taxonomy, config).rows
    labels = labels[~labels["ignored"]]
    frames, cls_ids = ints(labels, "sample_index"), ints(labels, "cls_id")
    cameras, solids = cameras_of(dataset.frames)[frames], boxes_3d(labels)
    if cameras.has_lens.any() or dataset.frames["camera"].nunique() > 1:
        raise InputError(
            f"mono3d.prior: {dataset.source} has a lens or several cameras, and a prior is that of"
            " one pinhole camera. Choose one in data.cameras, or remove the key."
        )
    boxes = floats(labels, BOX_2D)
    exact = Outlines.of(boxes, cameras)
    usable = solids.known & (solids.center_m[:, 2] >= MIN_DEPTH_M) & exact.whole
    usable &= cameras.calibrated
    rng = np.random.default_rng(config.seed)
    noise_px = rng.normal(0, SIDE_NOISE_SHARE, boxes.shape) * np.tile(
        boxes[:, 2:] - boxes[:, :2], 2
    )
    seen = Outlines.of(boxes + noise_px, cameras)
    seen_yaw_rad = solids.yaw_rad + rng.normal(0, YAW_NOISE_RAD, len(boxes))

    has_prior = np.bincount(cls_ids[usable], minlength=len(taxonomy.names)) >= MIN_LABELS
    if not has_prior.any():
        raise InputError(
            f"mono3d.prior: no class of {dataset.source} has {MIN_LABELS} labels with a 3D box"
            " inside the image. Give more labels, or remove the key."
        )
    classes: list[ClassPrior | None] = [None] * len(has_prior)
    for cls_id in np.flatnonzero(has_prior):
        rows = usable & (cls_ids == cls_id)
        classes[cls_id] = _of_class(solids[rows], seen[rows], seen_yaw_rad[rows])
    rows = usable & has_prior[cls_ids]
    log.info(
        "The prior is fitted to the %s uncut 3D labels of %s. Classes with under %d have none.",
        f"{rows.sum():,}",
        listing(np.array(taxonomy.names)[has_prior]),
        MIN_LABELS,
    )
    chosen = solids[rows]
    feet = cues.feet_m(exact[rows], chosen.center_m[:, 2], chosen.yaw_rad, chosen.size_m)
    return Prior(classes, _ground(feet, frames[rows]))


def _of_class(solids: Boxes3D, seen: Outlines, seen_yaw_rad: Floats) -> ClassPrior:
    length_m, width_m, _ = np.median(solids.size_m, axis=0).tolist()
    terms = cues.shape_terms(seen, seen_yaw_rad, length_m, width_m)
    wanted = np.log(solids.center_m[:, 2] * seen.height)
    weights = np.linalg.lstsq(terms, wanted, rcond=None)[0]
    spread = float(np.std(wanted - terms @ weights))
    return ClassPrior(length_m, width_m, weights.tolist(), spread)


def _ground(feet: Floats, frames: Ints) -> Ground:
    """By moments: what two feet of one frame have in common is their plane."""
    terms = cues.plane_terms(feet)
    mean = np.linalg.lstsq(terms, feet[:, 1], rcond=None)[0]
    below_m = feet[:, 1] - terms @ mean
    first = np.flatnonzero(frames[1:] == frames[:-1])
    second = first + 1
    if len(first) < MIN_LABELS:  # a plane cannot be told from a single foot
        return Ground(mean.tolist(), [0.0] * 3, max(float(below_m.std()), MIN_ROUGHNESS_M))
    variances = nnls(terms[first] * terms[second], below_m[first] * below_m[second])[0]
    # Between neighbours, the plane's height drops out, and with it most of the noise.
    steps = (below_m[first] - below_m[second]) ** 2 - (
        terms[first] - terms[second]
    ) ** 2 @ variances
    roughness_m = float(np.sqrt(max(steps.mean() / 2, MIN_ROUGHNESS_M**2)))
    return Ground(mean.tolist(), np.sqrt(variances).tolist(), roughness_m)
