"""How unlikely a subset's errors are by chance, where the objects of a scene are alike.

Evidence is minus the natural logarithm of a one-sided p-value.
"""

import numpy as np
from scipy.special import stdtr

from perfeval.core.geometry import Floats
from perfeval.core.spooling import steps
from perfeval.evaluation.findings.questions import TALLIES, Question, losses_by_state
from perfeval.evaluation.findings.searched import Rows
from perfeval.evaluation.support import SceneSupport

FEWEST_SCENES = 3  # that hold a subset, and its outside


def across_scenes(question: Question, inside: Rows, outside: Rows | None = None) -> float:
    """That the loss is higher inside than outside, or than 0: Student's t on a jackknife."""
    sides = [inside] if outside is None else [inside, outside]
    counts = [question.counts_by_scene(rows) for rows in sides]
    tallies = [by_scene @ TALLIES for by_scene in counts]
    supports = [SceneSupport.of_sizes(tally[:, 0] + tally[:, 2]) for tally in tallies]
    sizes = np.array([question.size(tally.sum(axis=0)) for tally in tallies])
    if min(support.scenes for support in supports) < FEWEST_SCENES or not sizes.all():
        return 0.0
    gap, without = 0.0, np.zeros(len(tallies[0]))
    for sign, tally in zip((1, -1), tallies, strict=False):
        gap += sign * float(question.loss(tally.sum(axis=0)))
        without += sign * question.loss(tally.sum(axis=0) - tally)
    # Scenes that agree by luck make nothing surer than independent objects would.
    by_state = np.sum([by_scene.sum(axis=0) for by_scene in counts], axis=0)
    losses = losses_by_state(by_state)
    spread = by_state @ (losses - np.average(losses, weights=by_state)) ** 2 / sizes.sum()
    variance = max(np.sum((without - gap) ** 2), spread * np.sum(1 / sizes))
    freedom = min(min(each.effective_scenes, each.scenes - 1) for each in supports)
    if gap <= 0 or not variance:
        return 0.0
    return float(-np.log(max(stdtr(freedom, -gap / np.sqrt(variance)), np.finfo(float).tiny)))


def within_scenes(question: Question, inside: Rows, outside: Rows, needed: float = 0) -> float:
    """That the loss is higher inside than outside in the same scenes, whatever each one's level.

    It is Mantel and Haenszel's sum with Bennett's bound, which holds for rare errors too. That is
    divided by how much more the scenes, or the tracks, disagree than independent objects would.
    Evidence that cannot reach `needed` is 0.
    """
    # Objects of one side, scene and state are alike, so each such cell is worked out once.
    cells = np.array([question.counts_by_scene(rows) for rows in (inside, outside)])

    def by_scene(values: Floats) -> Floats:
        totals: Floats = (cells * values).sum(axis=(0, 2))
        return totals

    counts = np.maximum(cells.sum(axis=(0, 2)), 1)

    def centred(values: Floats) -> Floats:
        return values - (by_scene(values) / counts)[:, None]

    losses = centred(losses_by_state(cells.sum(axis=(0, 1))))
    member = centred(np.reshape([1.0, 0.0], (2, 1, 1)))
    weights, excess = by_scene(member**2), by_scene(member * losses).sum()
    variance = weights @ (by_scene(losses**2) / np.maximum(counts - 1, 1))
    if excess <= 1e-9 or np.count_nonzero(weights) < FEWEST_SCENES:
        return 0.0
    bound = (variance + excess) * np.log1p(excess / variance) - excess
    if bound < needed:
        return 0.0

    def by_track(values: Floats) -> Floats:
        population, of_cells = question.population, np.broadcast_to(values, cells.shape)
        totals = np.zeros(population.tracks.max() + 1)
        for of_side, side in zip(of_cells, (inside, outside), strict=True):
            for rows in (side[step] for step in steps(len(side))):
                of_rows = of_side[population.scenes[rows], question.states[rows]]
                np.add.at(totals, population.tracks[rows], of_rows)
        return totals

    residuals = member * (losses - member * excess / weights.sum())
    independent = max(by_scene(residuals**2).sum(), 1e-9)
    disagreement = 1.0
    for by_group in (by_scene, by_track):
        # A large group pulls the estimate towards itself, and so hides part of its own residual.
        share = by_group(member**2) / weights.sum()
        scatter = np.sum(by_group(residuals) ** 2 / (1 - share))
        disagreement = max(disagreement, scatter / independent)
    return float(bound / disagreement)
