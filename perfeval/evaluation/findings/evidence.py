"""How unlikely a subset's errors are by chance, where the objects of a scene are alike.

Evidence is minus the natural logarithm of a one-sided p-value.
"""

import numpy as np
from scipy.special import stdtr

from perfeval.core.geometry import Floats, Ints
from perfeval.evaluation.findings.questions import Question
from perfeval.evaluation.support import SceneSupport

FEWEST_SCENES = 3  # that hold a subset, and its outside


def across_scenes(question: Question, inside: Ints, outside: Ints | None = None) -> float:
    """That the loss is higher inside than outside, or than 0: Student's t, by leaving scenes out."""
    sides = [inside] if outside is None else [inside, outside]
    tallies = [question.tally_by_scene(rows) for rows in sides]
    supports = [SceneSupport.of_sizes(tally[:, 0] + tally[:, 2]) for tally in tallies]
    sizes = np.array([question.size(tally.sum(axis=0)) for tally in tallies])
    if min(support.scenes for support in supports) < FEWEST_SCENES or not sizes.all():
        return 0.0
    gap, without = 0.0, np.zeros(len(tallies[0]))
    for sign, tally in zip((1, -1), tallies, strict=False):
        gap += sign * float(question.loss(tally.sum(axis=0)))
        without += sign * question.loss(tally.sum(axis=0) - tally)
    # Scenes that agree by luck make nothing surer than independent objects would.
    losses = question.losses(np.concatenate(sides))
    spread = losses.var() * len(losses) / sizes.sum()
    variance = max(np.sum((without - gap) ** 2), spread * np.sum(1 / sizes))
    freedom = min(min(each.effective_scenes, each.scenes - 1) for each in supports)
    if gap <= 0 or not variance:
        return 0.0
    return float(-np.log(max(stdtr(freedom, -gap / np.sqrt(variance)), np.finfo(float).tiny)))


def within_scenes(question: Question, inside: Ints, outside: Ints) -> float:
    """That the loss is higher inside than outside in the same scenes, whatever each one's level.

    It is Mantel and Haenszel's sum with Bennett's bound, which holds for rare errors too. That is
    divided by how much more the scenes, or the tracks, disagree than independent objects would.
    """
    rows = np.concatenate([inside, outside])
    scenes = question.population.scenes[rows]
    counts = np.maximum(np.bincount(scenes), 1)

    def centred(values: Floats) -> Floats:
        return values - (np.bincount(scenes, values) / counts)[scenes]

    losses = centred(question.losses(rows))
    member = centred((np.arange(len(rows)) < len(inside)).astype(float))
    weights = np.bincount(scenes, member**2)
    excess = member @ losses
    variance = weights @ (np.bincount(scenes, losses**2) / np.maximum(counts - 1, 1))
    if excess <= 1e-9 or np.count_nonzero(weights) < FEWEST_SCENES:
        return 0.0
    bound = (variance + excess) * np.log1p(excess / variance) - excess

    residuals = member * (losses - member * excess / weights.sum())
    independent = max(residuals @ residuals, 1e-9)
    disagreement = 1.0
    for groups in (scenes, question.population.tracks[rows]):
        # A large group pulls the estimate towards itself, and so hides part of its own residual.
        share = np.bincount(groups, member**2) / weights.sum()
        scatter = np.sum(np.bincount(groups, residuals) ** 2 / (1 - share))
        disagreement = max(disagreement, scatter / independent)
    return float(bound / disagreement)
