"""From the columns in which a user describes a lens to the lens that is applied."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from perfeval.core.account import Account
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.geometry import Mask
from perfeval.core.tables import INTRINSICS, LENS, LENS_TERMS, cameras_of, columns_of

MODEL, CIRCLE = "camera_model", "image_circle_deg"
MODELS = ["pinhole", "fisheye"]
# `camera_model` may also be a product's name. With one of these it plainly is a projection's.
PROJECTIONS = r"fish|pin.?hole|equi|omni|kannala|ocam|scaramuzza|spher|cylind|theta|^mei$|ucm"
UNREAD = r".*distort.*|dist_coef.*|(k_|(dist|lens)_k)[1-6]"
UNREAD_BESIDE_A_LENS = r"k0|p_[12]|[kp]\d_\d|s[1-4]|tau_?[xy]|xi|skew"
MIN_REACH_DEG = 5
MAX_K1, MAX_P = 2, 0.1  # several times those of a strong lens
NOT_PIXELS = "Give OpenCV's coefficients, which are not in pixels, under their own names"
NAME_THEM = "Give camera_model and OpenCV's k1 to k6, p1 and p2, each in a column of that name."

Refuse = Callable[[Mask, str], None]


def with_applied_lenses(dataset: Dataset) -> Dataset:
    """For any format. A reader that projects boxes has already called `with_lenses` itself."""
    if dataset.frames[LENS[0]].notna().any():
        return dataset
    account = dataset.account.copy()
    frames = with_lenses(dataset.frames, "the frames", account)
    return dataset if frames is dataset.frames else replace(dataset, frames=frames, account=account)


def with_lenses(frames: pd.DataFrame, source: str, account: Account) -> pd.DataFrame:
    """With LENS as the user's own columns say, even if a run once wrote others into this table."""
    given = frames.rename(columns=lambda name: str(name).lower())
    given = given.loc[:, ~given.columns.duplicated()]
    if (
        frames.empty
        or not given.columns.str.fullmatch("|".join([MODEL, *LENS_TERMS, UNREAD])).any()
    ):
        return _without_lenses(frames)
    calibrated = (frames["fx"] > 0).to_numpy()

    def refuse(wrong: Mask, problem: str) -> None:
        if (wrong := wrong & calibrated).any():
            first = int(wrong.argmax())
            row = f", {frames.index.name} {frames.index[first]}" if frames.index.name else ""
            name = frames["frame_name"].iloc[first]
            raise InputError(f"{source}{row}, the lens of {name}: {problem}.")

    cells = given.reindex(columns=LENS_TERMS)
    spelled = given.reindex(columns=[MODEL])[MODEL].astype("str").str.strip().replace("", None)
    models, numbers = spelled.str.lower(), cells.apply(_numbers)
    are_terms = models.isin(MODELS).any() or _look_like_terms(numbers)
    no_terms = pd.DataFrame(0.0, cells.index, cells.columns)
    terms = _terms(cells, numbers, refuse) if are_terms else no_terms
    is_fisheye, bends = models.eq("fisheye").to_numpy(), terms.ne(0).any(axis=1).to_numpy()
    has_lens = calibrated & (is_fisheye | bends)

    doubts = _unknown_models(spelled.where(calibrated), bends, source, refuse)
    _refuse_terms(terms, is_fisheye, refuse)
    if blind := int((~calibrated & (bends | is_fisheye)).sum()):
        doubts.append(
            f"A lens without fx, fy, cx, cy is not applied ({source}, {blind:,} frames). 2D scores"
            " need neither. For anything in 3D, add them."
        )
    doubts += _unread(given, [] if are_terms else LENS_TERMS, bool(has_lens.any()), source)
    if not has_lens.any() and not doubts:
        return _without_lenses(frames)
    looks_like_fisheye = terms["k4"].ne(0) & terms[["p1", "p2", "k5", "k6"]].eq(0).all(axis=1)
    if (has_lens & models.isna() & looks_like_fisheye).any():
        doubts.append(
            f"k1 to k4 without p1 and p2 in {source} look like a fisheye's, but are applied to a"
            " pinhole. Say which it is in a column camera_model."
        )
    is_blank = cells.isna().all(axis=1).to_numpy()
    doubts += _gaps(frames, is_blank, calibrated & bends, source)
    applied = np.where(has_lens[:, None], np.column_stack([is_fisheye, terms.to_numpy(float)]), 0)
    frames = frames.assign(**columns_of(LENS, applied))
    account.doubts += doubts + _reach_doubts(frames, source, refuse)[:1]
    account.notes += _notes(has_lens, is_fisheye, source)
    return frames


def _without_lenses(frames: pd.DataFrame) -> pd.DataFrame:
    has_any = frames[LENS[0]].notna().any()
    return frames.assign(**dict.fromkeys(LENS, np.nan)) if has_any else frames


def _numbers(column: pd.Series) -> "pd.Series[float]":
    if pd.api.types.is_bool_dtype(column):
        return pd.Series(np.nan, column.index)
    return pd.to_numeric(column, errors="coerce").astype("float64")


def _look_like_terms(numbers: pd.DataFrame) -> bool:
    """Words, ids, counts and scores under such names are the user's own attributes."""
    is_rational = numbers["k4"].abs() > 0  # its k1 may be large, and be cancelled by k4
    too_large = (numbers["k1"].abs() > MAX_K1) & ~is_rational
    too_large |= numbers[["p1", "p2"]].abs().gt(MAX_P).any(axis=1)
    return bool(((numbers % 1 > 0) | (numbers < 0)).any(axis=None)) and not too_large.any()


def _terms(cells: pd.DataFrame, numbers: pd.DataFrame, refuse: Refuse) -> pd.DataFrame:
    """One that is left out or empty is 0."""
    for name in LENS_TERMS:
        wrong = (cells[name].notna() & ~np.isfinite(numbers[name])).to_numpy()
        if wrong.any():
            cell = cells[name].iloc[int(wrong.argmax())]
            refuse(wrong, f"{name} is '{cell}'. Write a plain number, such as -0.25")
    return numbers.fillna(0)


def _unknown_models(names: "pd.Series[str]", bends: Mask, source: str, refuse: Refuse) -> list[str]:
    """With coefficients, or with another projection, a guess would give wrong figures."""
    unknown = (names.notna() & ~names.str.lower().isin(MODELS)).to_numpy()
    cure = "Write pinhole or fisheye, for OpenCV's model. If the column names a product, rename it"
    wrong = unknown & (bends | names.str.lower().str.contains(PROJECTIONS).to_numpy())
    refuse(wrong, f"camera_model is {listing(names[wrong].unique(), 1)}. {cure}")
    if not unknown.any():
        return []
    return [
        f"camera_model is {listing(names[unknown].unique(), 3)} in {source}, which is taken for a"
        f" pinhole without distortion. {cure}."
    ]


def _refuse_terms(terms: pd.DataFrame, is_fisheye: Mask, refuse: Refuse) -> None:
    for name in ("p1", "p2", "k5", "k6"):
        refuse(
            is_fisheye & terms[name].ne(0).to_numpy(),
            f"OpenCV's fisheye has only k1 to k4, but {name} is not 0. Correct camera_model, or"
            " the names of the columns",
        )
    too_large = is_fisheye & terms["k1"].abs().gt(MAX_K1).to_numpy()
    refuse(too_large, f"k1 is too large for a fisheye. {NOT_PIXELS}")
    refuse(
        (terms[CIRCLE].ne(0) & ~terms[CIRCLE].between(10, 270)).to_numpy(),
        f"{CIRCLE} must be from 10 to 270. Give the whole angle in degrees, such as 190",
    )


def _unread(given: pd.DataFrame, also: list[str], beside_a_lens: bool, source: str) -> list[str]:
    """Of columns that may describe a lens, and change nothing."""
    pattern = "|".join([UNREAD, *also, *[UNREAD_BESIDE_A_LENS] * bool(beside_a_lens)])
    alike = given.columns[given.columns.str.fullmatch(pattern)]
    if not (names := [name for name in alike if not given[name].dropna().isin([0]).all()]):
        return []
    if beside_a_lens:
        return [f"The lens is applied without {listing(names)} of {source}. {NAME_THEM}"]
    return [
        f"Lens distortion ({listing(names)} in {source}) is not applied. {NAME_THEM} If it is"
        " something else, rename it."
    ]


def _gaps(frames: pd.DataFrame, is_blank: Mask, bends: Mask, source: str) -> list[str]:
    """A spreadsheet may have a camera's coefficients in its first row only."""
    if not is_blank.any() or not bends.any():
        return []
    cameras = frames.groupby(INTRINSICS, dropna=False).ngroup().to_numpy()
    if not (gaps := is_blank & np.isin(cameras, cameras[bends])).any():
        return []
    return [
        f"{gaps.sum():,} frames of {source}, such as {frames['frame_name'][gaps].iloc[0]}, have no"
        " coefficients, though others with the same fx, fy, cx, cy do. Fill them in, or write 0."
    ]


def _notes(has_lens: Mask, is_fisheye: Mask, source: str) -> list[str]:
    if not has_lens.any():
        return []
    note = (
        f"The lens of {has_lens.sum():,} frames of {source} is applied, so their images and 2D"
        " boxes must be as the lens gave them, not undistorted."
    )
    if (has_lens & is_fisheye).any():
        note += (
            " In an ROI, depth and range mean z, which is near 0 beside a fisheye. The view 3d"
            " goes by the distance on the ground."
        )
    return [note]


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
        refuse(has_it & (reach_deg < MIN_REACH_DEG), f"its model {turn}. {NOT_PIXELS}")
        if not camera.rays(np.array([(0, cy), (width, cy), (cx, 0), (cx, height)]))[1].all():
            doubts.append(
                f"A lens's model in {source} {turn}, inside the image (frame"
                f" {frames['frame_name'][has_it].iloc[0]}). Nothing is projected beyond that."
                f" {NOT_PIXELS}, and check camera_model."
            )
    return doubts
