"""Decides when a score has stopped rising, which ends a run that has no `max_steps`."""

import math
from dataclasses import dataclass, field

import numpy as np

from paceline.core.steps import Array

BIN_SHARE, MIN_BIN_STEPS, MIN_BIN_SCORES = 0.05, 1000, 4  # a bin spans at least that share of the steps before it
SMOOTHING = 3  # bins in one point of the curve
PATIENCE = 2.4  # the run ends once it is this many times as long as it took to come near its best score
UNPAID_PATIENCE = 10.0  # while the best score is not above 0: the agent may only have learned to avoid penalties
NEAR = 0.03  # of the whole rise
CLEAR_RISE = 6.0  # standard errors
MIN_STEPS = 150_000  # unless the score is at a ceiling
CEILING = 0.002  # of the whole rise: the spread of the latest scores, below which they count as all alike
MAX_FLAT_STEPS = 20_000_000  # after which a score that has never risen ends the run too
ELO_ERROR = 10.0  # a rating's noise, which its spread within a bin does not show


@dataclass
class Plateau:
    """The scores since `origin`, in bins that grow with the run. Checkpoints store the fields."""

    origin: int = 0  # the step at which the present lesson began
    rated: bool = False  # the scores are ELO ratings
    began_skilled: bool = False  # from another run or lesson, so the score may begin at its best
    bins: list[list[float]] = field(default_factory=list)  # the last step, and the scores' count, mean and variance
    open_sums: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # count, sum and sum of squares
    reason: str = ""  # why the run may end, or empty while it may not

    def add(self, step: int, scores: Array) -> None:
        scores, sums = scores.astype(np.float64), self.open_sums
        sums[:] = sums[0] + len(scores), sums[1] + float(scores.sum()), sums[2] + float(scores @ scores)
        start = self.bins[-1][0] if self.bins else self.origin
        if sums[0] >= MIN_BIN_SCORES and step - start >= max(MIN_BIN_STEPS, BIN_SHARE * (start - self.origin)):
            mean = sums[1] / sums[0]
            self.bins.append([step, sums[0], mean, max(0.0, sums[2] / sums[0] - mean**2)])
            self.open_sums, self.reason = [0.0, 0.0, 0.0], self._judge(step - self.origin)

    def _judge(self, elapsed: int) -> str:
        if len(self.bins) < 3 * SMOOTHING:
            return ""
        steps, counts, means, variances = np.lib.stride_tricks.sliding_window_view(np.array(self.bins).T, SMOOTHING, 1)
        curve, reached_at = means.mean(axis=1), steps[:, 0] - self.origin
        errors = np.sqrt((variances / counts).sum(axis=1)) / SMOOTHING + self.rated * ELO_ERROR
        best = int(curve.argmax())
        worst = int(curve[: best + 1].argmin())
        rise, name = curve[best] - curve[worst], "ELO" if self.rated else "score"
        if not (
            self.began_skilled or rise > CLEAR_RISE * math.hypot(errors[best], errors[worst]) + 1e-6 * abs(curve[best])
        ):
            return f"its {name} has not risen in {elapsed:,} steps" if elapsed >= MAX_FLAT_STEPS else ""
        if elapsed < MIN_STEPS and math.sqrt(variances[-1].max()) + curve[best] - curve[-1] >= CEILING * rise:
            return ""
        near = int(np.argmax(curve >= curve[best] - NEAR * rise))
        if elapsed < reached_at[near] * (PATIENCE if curve[best] > 0 else UNPAID_PATIENCE):
            return ""
        step = self.origin + int(reached_at[near])
        return f"its {name} has stopped rising: {curve[near]:.4g} at step {step:,}, and {curve[best]:.4g} at best"
