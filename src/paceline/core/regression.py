"""Linear fits and correlations between the columns of a sample."""

import numpy as np

from paceline.core.steps import Array

RIDGE = 1e-5  # for each row
CLIP = 6.0  # standard deviations


def standardized(*parts: Array, clip: bool = True) -> Array:
    """The parts side by side, each column with mean 0 and deviation 1. A constant column becomes 0."""
    columns = np.column_stack(parts).astype(np.float32, copy=False)
    columns -= columns[0].copy()  # first, so that a large offset costs no precision
    ones = np.full(len(columns), 1 / len(columns), np.float32)
    columns /= max(1.0, float(np.abs(columns).max(initial=0)) * 1e-15)  # so that squares stay finite
    columns -= ones @ columns
    deviations = np.sqrt(ones @ np.square(columns))
    columns *= np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-18)
    return columns.clip(-CLIP, CLIP, out=columns) if clip else columns


def weights(inputs: Array, targets: Array) -> Array:
    """Least squares, with a slight ridge."""
    gram = (inputs.T @ inputs).astype(np.float64)
    gram[np.diag_indices(len(gram))] += RIDGE * (len(inputs) + gram.diagonal())
    return np.linalg.solve(gram, inputs.T @ targets).astype(np.float32)


def unexplained(inputs: Array, targets: Array) -> Array:
    """What is left of the targets after a linear fit. Both have columns of mean 0."""
    return np.asarray(targets - inputs @ weights(inputs, targets))


def z_scores(left: Array, right: Array) -> Array:
    """[left columns, right columns]: how many standard errors each pair's mean product is from 0.

    The errors come from the products themselves, so n rare events give at most the square root of n.
    """
    return np.asarray(np.abs(left.T @ right) / np.sqrt(np.square(left).T @ np.square(right) + 1e-6 * len(left)))
