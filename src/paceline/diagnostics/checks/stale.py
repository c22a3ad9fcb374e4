"""Sensors that repeat themselves while the agent acts."""

import numpy as np

from paceline.core.regression import standardized, unexplained, z_scores
from paceline.core.spec import Sensor
from paceline.core.steps import ASKING, Array
from paceline.diagnostics.checks.claim import Claim
from paceline.diagnostics.checks.observations import SEE_FRAMES
from paceline.diagnostics.evidence import Evidence
from paceline.diagnostics.sensors import is_rays
from paceline.players.cameras import is_camera

LEAST_ROWS = 400
LEAST_CHANGES = 30
LONGEST_PERIOD = 40  # decisions
REGULAR = 0.97  # the share of changes that keep to the period
RENDER_REMEDY = (
    "The camera renders less often than the agent decides. Lower --time-scale, raise --capture-frame-rate or "
    "Decision Period, or call Render on the camera before each decision."
)
UPDATE_REMEDY = "Compute it in CollectObservations or FixedUpdate: Update and coroutines run only once in each frame."


def check_stale(evidence: Evidence) -> list[Claim] | None:
    sample = evidence.sample
    going_on = sample.ending == ASKING
    if np.count_nonzero(going_on) < LEAST_ROWS:
        return None
    claims = []
    for number, sensor in enumerate(evidence.subject.spec.sensors):
        changed, unchanged = sample.changed[:, number] > 0, sample.unchanged[:, number]
        repeats = 1 - float(changed[going_on].mean())
        if sensor.goal or repeats < 0.15:
            continue
        if repeats == 1:
            claims += _frozen(evidence, number)
            continue
        timed = going_on & changed & (unchanged < sample.age)  # the change before it was in the same episode
        if period := _period(unchanged[timed].astype(np.int64) + 1):
            seen = (
                f"The sensor {sensor.name} changes only every {period:.2g} decisions, whatever the agent does: "
                f"{repeats:.0%} of its observations repeat the one before."
            )
            sure = is_camera(sensor) or is_rays(sensor) or _follows_actions(evidence, number, timed)
            claims.append(Claim(sure, seen, RENDER_REMEDY if is_camera(sensor) else UPDATE_REMEDY, sensor.name))
    return claims


def _period(gaps: Array) -> float | None:
    """The steps between changes, if a clock sets them. An agent that is blocked or idle causes irregular gaps."""
    if len(gaps) < LEAST_CHANGES:
        return None
    counts = np.bincount(gaps.clip(max=4 * LONGEST_PERIOD), minlength=LONGEST_PERIOD + 2)
    least = int(np.argmax(counts > 0.02 * len(gaps)))
    if least > LONGEST_PERIOD:
        return None
    if least > 1 and counts[::least].sum() >= REGULAR * len(gaps):  # some frames are the same by chance
        return float(least)
    near = gaps[gaps <= least + 1]
    if least > 1:
        return float(near.mean()) if len(near) >= 0.7 * len(gaps) and counts[1] <= 0.005 * len(gaps) else None
    # With a period below 2, no repeat follows a repeat. By chance, about as many would as follow a change.
    return float(near.mean()) if counts[2] >= 100 and len(gaps) - len(near) <= 0.03 * counts[2] else None


def _follows_actions(evidence: Evidence, number: int, rows: Array) -> bool:
    """Whether the changes depend on the actions since the last one, as those of a clock or a waypoint do not."""
    steps, columns = evidence.sample[rows], np.flatnonzero(evidence.features.sensor == number)[-32:]
    before = standardized(steps.present[:, columns])
    actions = unexplained(before, standardized(steps.trace + steps.action, clip=False))
    moves = unexplained(before, standardized(steps.following[:, columns] - steps.present[:, columns], clip=False))
    return bool(z_scores(actions, moves).max(initial=0) > 6)


def _frozen(evidence: Evidence, number: int) -> list[Claim]:
    sensors, sample, extremes = evidence.subject.spec.sensors, evidence.sample, evidence.lasting.extremes[number]
    sensor: Sensor = sensors[number]
    if not is_camera(sensor) or (extremes.low == extremes.high).all() or sample.age.max() < 8:
        return []
    pictures = len(np.unique(sample.present[:, evidence.features.sensor == number].sum(axis=1)))
    like_a_map = len(sensors) > 1 and pictures > 1 and evidence.scores.whole.count > 0 and _redrawn(evidence, pictures)
    seen = f"The camera {sensor.name} has not changed within an episode in {len(sample):,} sampled decisions."
    remedy = f"Check that it is enabled, follows the agent, and renders at each decision. {SEE_FRAMES}"
    return [Claim(not like_a_map, seen, remedy, sensor.name)]


def _redrawn(evidence: Evidence, pictures: int) -> bool:
    """Whether there are more pictures than agents, as there are of a map that is drawn for each episode."""
    return pictures > max(1, len(evidence.open_ages))
