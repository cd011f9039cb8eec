"""From the columns in which a user describes a lens to the lens that is applied."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Mask
from perfeval.core.tables import LENS, LENS_TERMS, cameras_of, columns_of

MODELS = ["pinhole", "fisheye"]
# `camera_model` may also be a product's name. With one of these it plainly is a projection's.
PROJECTIONS = r"fish|pin.?hole|equi|omni|kannala|ocam|scaramuzza|spher|cylind|theta|^mei$|ucm"
HIGHER_TERMS = ["k5", "k6"]
UNREAD = r"k[056]|.*distort.*|dist_coef.*"
UNREAD_BESIDE_A_LENS = r"s[1-4]|tau_?[xy]|xi|skew"
MIN_REACH_DEG = 5
UNDISTORT = "undistort the images and their 2D boxes, and remove the lens's columns"

Refuse = Callable[[Mask, str], None]


def with_applied_lenses(dataset: Dataset) -> Dataset:
    """For any format. A reader that projects boxes has already called `with_lenses` itself."""
    account = dataset.account.copy()
    frames = with_lenses(dataset.frames, "the frames", account)
    return dataset if frames is dataset.frames else replace(dataset, frames=frames, account=account)


def with_lenses(frames: pd.DataFrame, source: str, account: Account) -> pd.DataFrame:
    """With LENS filled in. `frames` has the schema's columns, and the user's own."""
    if frames[LENS[0]].notna().any():  # done before
        return frames
    doubts: list[str] = []

    def refuse(wrong: Mask, problem: str) -> None:
        if wrong.any():
            name = frames["frame_name"].iloc[int(wrong.argmax())]
            raise InputError(f"The lens of the frame {name} in {source}: {problem}.")

    given = frames.rename(columns=lambda name: str(name).lower())
    given = given.loc[:, ~given.columns.duplicated()]
    calibrated = (frames["fx"] > 0).to_numpy()
    terms = _terms(given, calibrated, refuse)
    bends = terms.drop(columns="image_circle_deg").ne(0).any(axis=1).to_numpy()
    models = given.reindex(columns=["camera_model"])["camera_model"].astype("str")
    models = models.str.strip().str.lower().replace("", None)
    is_fisheye = models.eq("fisheye").to_numpy()
    has_lens = calibrated & (is_fisheye | terms[LENS_TERMS].ne(0).any(axis=1).to_numpy())

    unknown = calibrated & (models.notna() & ~models.isin(MODELS)).to_numpy()
    names = listing(models[unknown].unique(), 3)
    refuse(
        unknown & (bends | models.str.contains(PROJECTIONS).to_numpy()),
        f"camera_model is {names}. Write pinhole or fisheye, for OpenCV's model of that name."
        " If the column names a product, rename it",
    )
    if unknown.any():
        doubts.append(
            f"camera_model is {names} in {source}, which is taken for a pinhole without distortion."
            " Write pinhole or fisheye. If the column names a product, rename it."
        )
    _refuse_terms(terms, is_fisheye, has_lens, refuse)
    if blind := int((~calibrated & (bends | is_fisheye)).sum()):
        doubts.append(
            f"A lens without fx, fy, cx, cy is not applied ({source}, {blind:,} frames). 2D scores"
            " need neither. For anything in 3D, add them."
        )
    if unread := _unread(given, has_lens.any()):
        doubts.append(
            f"Lens distortion ({listing(unread)} in {source}) is not applied. Give camera_model"
            " and OpenCV's k1, k2, k3, k4, p1, p2, each in a column of its own."
        )
    if not has_lens.any() and not doubts:
        return frames
    if (has_lens & models.isna() & terms["k4"].ne(0) & terms["p1"].eq(0) & terms["p2"].eq(0)).any():
        doubts.append(
            f"k1 to k4 without p1 and p2 in {source} look like a fisheye's, but are applied to a"
            " pinhole. Say which it is in a column camera_model."
        )
    numbers = np.column_stack([is_fisheye, terms[LENS_TERMS].to_numpy(float)])
    frames = frames.assign(**columns_of(LENS, np.where(has_lens[:, None], numbers, 0)))
    account.doubts += doubts + _reach_doubts(frames, source, refuse)[:1]
    return frames


def _terms(given: pd.DataFrame, calibrated: Mask, refuse: Refuse) -> pd.DataFrame:
    """As numbers. One that is left out or empty is 0."""
    terms = pd.DataFrame(0.0, given.index, [*LENS_TERMS, *HIGHER_TERMS])
    for name in terms.columns.intersection(given.columns):
        numbers = _numbers(given[name])
        if numbers.notna().any():  # else it is text of the user's, which `_unread` names
            wrong = (given[name].notna() & ~np.isfinite(numbers)).to_numpy()
            refuse(wrong & calibrated, f"{name} is not a finite number. Write one, such as -0.25")
            terms[name] = numbers.fillna(0)
    return terms


def _numbers(column: pd.Series) -> "pd.Series[float]":
    if pd.api.types.is_bool_dtype(column):
        return pd.Series(np.nan, column.index)
    return pd.to_numeric(column, errors="coerce").astype("float64")


def _refuse_terms(terms: pd.DataFrame, is_fisheye: Mask, has_lens: Mask, refuse: Refuse) -> None:
    def any_of(names: list[str]) -> Mask:
        return has_lens & terms[names].ne(0).any(axis=1).to_numpy()

    refuse(
        is_fisheye & any_of(["p1", "p2"]),
        "OpenCV's fisheye has only k1 to k4, but p1 or p2 is not 0. Correct camera_model, or the"
        " names of the columns",
    )
    refuse(
        any_of(HIGHER_TERMS),
        "k5 and k6 are not applied, and the other coefficients are wrong without them. Calibrate"
        f" without them, or {UNDISTORT}",
    )
    refuse(
        any_of(["image_circle_deg"]) & ~terms["image_circle_deg"].between(10, 270).to_numpy(),
        "image_circle_deg must be from 10 to 270. Give the whole angle in degrees, such as 190",
    )


def _unread(given: pd.DataFrame, beside_a_lens: bool) -> list[str]:
    """Columns that may describe a lens, and change nothing."""
    pattern = f"{UNREAD}|{UNREAD_BESIDE_A_LENS}" if beside_a_lens else UNREAD
    names = [
        *given.columns[given.columns.str.fullmatch(pattern)],
        *(name for name in LENS_TERMS if name in given and _numbers(given[name]).isna().all()),
    ]
    return [name for name in names if not given[name].dropna().isin([0]).all()]


def _reach_doubts(frames: pd.DataFrame, source: str, refuse: Refuse) -> list[str]:
    """A model may turn back in the image's corners, or outside a fisheye's image circle."""
    doubts = []
    for camera, rows in cameras_of(frames).with_lenses():
        lens, (cx, cy), (width, height) = camera.lens, camera.intrinsics[2:], camera.image_px
        if lens.reach_rad >= min(lens.widest_rad, np.pi / 2):
            continue
        reach_deg, has_it = np.degrees(lens.reach_rad), np.zeros(len(frames), bool)
        has_it[rows] = True
        turn = f"turns back {reach_deg:.0f} degrees from the axis"
        cure = "Give OpenCV's coefficients, which are not in pixels, under their own names"
        refuse(has_it & (reach_deg < MIN_REACH_DEG), f"its model {turn}. {cure}")
        if not camera.rays(np.array([(0, cy), (width, cy), (cx, 0), (cx, height)]))[1].all():
            doubts.append(
                f"A lens's model in {source} {turn}, inside the image (frame"
                f" {frames['frame_name'][has_it].iloc[0]}). Nothing is projected beyond that."
                f" {cure}, and check camera_model."
            )
    return doubts
