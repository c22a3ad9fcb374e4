"""The record of a run's progress. The loop publishes a new one a few times a second, and any thread may read it."""

from collections.abc import Mapping
from dataclasses import dataclass

from paceline.config.fields import NO_STEP_LIMIT


def step_limit(max_steps: int) -> int | None:
    """None if the trainer decides when to stop."""
    return None if max_steps >= NO_STEP_LIMIT else max_steps


@dataclass(frozen=True)
class BehaviorProgress:
    name: str
    step: int
    max_steps: int
    rewards: tuple[float, ...]  # the mean of each summary period so far, oldest first


@dataclass(frozen=True)
class Progress:
    behaviors: tuple[BehaviorProgress, ...]
    decisions: int
    seconds: Mapping[str, float]  # spent on each of `outcome.PARTS` since the first agent appeared
