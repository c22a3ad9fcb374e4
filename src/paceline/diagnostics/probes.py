"""Small models that measure how well some columns predict others."""

import numpy as np

from paceline.core.regression import RIDGE, weights
from paceline.core.steps import Array
from paceline.diagnostics.transitions import Transitions

BLOCK = 64  # consecutive steps are alike, so they stay on one side of the split
ROUNDS = 5
TERMS = 6  # added in each round
FACTORS = 48
NEWTON_STEPS = 2  # in each round of a logistic fit
LOGISTIC_RIDGE = 0.3


def training_rows(rows: Transitions, fold: int = 0) -> Array:
    """A mask of about two thirds of the rows. The rest judge the model, and differ between folds 0, 1 and 2."""
    blocks = rows.episode.astype(np.uint32) * np.uint32(31) + rows.age.astype(np.uint32) // np.uint32(BLOCK)
    return np.asarray((blocks * np.uint32(2654435761) >> np.uint32(16)) % 3 != fold)


def explained_share(predicted: Array, targets: Array) -> Array:
    """R squared for each column."""
    variance = np.square(targets - targets.mean(axis=0)).sum(axis=0)
    return np.asarray(1 - np.square(targets - predicted).sum(axis=0) / np.maximum(variance, 1e-6))


def linear_probe(inputs: Array, targets: Array, training: Array) -> Array:
    """The share of each target's variance that a linear model explains on the rows that it was not fitted to."""
    inputs = np.column_stack([np.ones(len(inputs), np.float32), inputs])
    return explained_share(inputs[~training] @ weights(inputs[training], targets[training]), targets[~training])


def product_probe(inputs: Array, target: Array, training: Array, enough: float = 0.98) -> float:
    """The same for one target and a model that also has products, such as an action times a cue.

    Each round adds the products of two columns that best fit what is still unexplained. One factor is among the
    first `FACTORS` columns or is the prediction so far, so put the actions first. It stops at a share of `enough`.
    A bool target gets a logistic model, which can draw a sharp edge, such as that of a goal.
    """
    order = np.argsort(~training, kind="stable")
    count, logistic, target = np.count_nonzero(training), target.dtype == bool, target[order].astype(np.float32)
    right = np.column_stack([np.ones(len(inputs), np.float32), np.zeros(len(inputs), np.float32), inputs[order]])
    left = right[:, : FACTORS + 2]
    terms = np.delete(right, 1, axis=1) if count > 8 * right.shape[1] else right[:, :1]
    squares, best, factors = np.square(right[:count]), 0.0, np.empty(0, np.float32)
    sizes = squares[:, : FACTORS + 2].T @ squares
    for round_ in range(ROUNDS + 1):
        if logistic:
            factors = _logistic_weights(terms[:count], target[:count], factors)
            predicted = _sigmoid(terms @ factors)
        else:
            predicted = terms @ weights(terms[:count], target[:count])
        best = max(best, float(explained_share(predicted[count:], target[count:])))
        if round_ == ROUNDS or best >= enough:
            break
        right[:, 1] = predicted
        sizes[1] = np.square(predicted[:count]) @ np.square(right[:count])
        gains = np.square((left[:count] * (target - predicted)[:count, None]).T @ right[:count]) / (sizes + 1)
        gains[np.tril_indices(len(gains), -1)] = gains[0, 1] = 0  # each pair once
        first, second = np.unravel_index(np.argpartition(-gains, TERMS, axis=None)[:TERMS], gains.shape)
        terms = np.column_stack([terms, left[:, first] * right[:, second]])
    return best


def _sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-15, 15))))


def _logistic_weights(inputs: Array, target: Array, start: Array) -> Array:
    """A few of Newton's steps from `start`, which lacks the weights of the columns that are new."""
    factors = np.concatenate([start, np.zeros(inputs.shape[1] - len(start), np.float32)])
    for _ in range(NEWTON_STEPS):
        chances = _sigmoid(inputs @ factors)
        # The floor keeps a step short where the model is sure and wrong.
        curvature = ((inputs.T * np.maximum(chances * (1 - chances), 0.02)) @ inputs).astype(np.float64)
        curvature[np.diag_indices(len(curvature))] += LOGISTIC_RIDGE + RIDGE * curvature.diagonal()
        slope = inputs.T @ (target - chances) - LOGISTIC_RIDGE * factors
        factors = factors + np.linalg.solve(curvature, slope).astype(np.float32)
    return factors
