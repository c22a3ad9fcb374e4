"""What the observations leave out: things that earlier observations showed, and things that none did."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paceline.core.regression import standardized
from paceline.core.steps import ASKING, INTERRUPTED, Array
from paceline.diagnostics.checks.claim import Claim
from paceline.diagnostics.checks.progress import is_reliable, stalled
from paceline.diagnostics.evidence import Evidence
from paceline.diagnostics.findings import figure, listed
from paceline.diagnostics.probes import linear_probe, product_probe, training_rows
from paceline.diagnostics.totals import rounded
from paceline.diagnostics.transitions import Transitions

LEAST_ROWS = 300
FEW_FEATURES = 40
LEAST_EXAMPLES = 120  # of the rarer rewards
# The shares below which something seems to be missing. The probe fits the size of a reward less well than its coming.
EXPLAINED_SIZE, EXPLAINED_EVENT = 0.4, 0.55
SEARCHING_STEPS, SEARCHING_RISE = 120_000, 0.25  # the rise is for a quarter of the run, in the episodes' spread
SMOOTH = 0.75  # of a feature's change, explained by its previous change
MEMORY = "add `memory: {sequence_length: 64, memory_size: 128}` under network_settings"


def check_memory(evidence: Evidence) -> list[Claim] | None:
    if evidence.has_memory:
        return None if "needs-memory" in evidence.subject.handled else []
    if len(evidence.sample) < 3000:
        return None
    claims = [claim for claim in (_hidden_speeds(evidence), _cue(evidence)) if claim]
    return [replace(claim, actionable=claim.warning) for claim in sorted(claims, key=lambda each: not each.warning)[:1]]


def _is_testable(target: Array, training: Array) -> bool:
    """Whether both sides of the split have enough rows that differ from the rest."""
    return all(
        len(part) >= LEAST_ROWS // 4 and np.count_nonzero(part != np.median(part.astype(np.float32))) >= 15
        for part in (target[training], target[~training])
    )


def _place(evidence: Evidence, features: Array) -> tuple[str, tuple[int, ...], str]:
    """The sensor of the first feature, the indices of those in it, and words for both."""
    known = evidence.features
    number = known.sensor[features[0]]
    name = evidence.subject.spec.sensors[number].name
    indices = sorted(known.index[features[(known.sensor[features] == number) & known.vector[features]]].tolist())
    return name, tuple(indices), f"the sensor {name}" + (f" at {listed(indices)}" if indices else "")


def _hidden_speeds(evidence: Evidence) -> Claim | None:
    """Values that keep moving as they did, while nothing in the present observation says how."""
    sample = evidence.sample
    usable = np.flatnonzero((sample.age > 0) & (sample.ending == ASKING))
    if len(usable) < 1500:
        return None
    few = usable[:: len(usable) // 400]
    past, next_ = sample.present[few] - sample.previous[few], sample.following[few] - sample.present[few]
    moving = (next_ != 0).mean(axis=0) > 0.5
    smooth = np.flatnonzero(moving & ((standardized(past) * standardized(next_)).mean(axis=0) > SMOOTH))
    if not len(smooth):
        return None
    rows = sample[usable].thinned(2048)
    training = training_rows(rows)
    if not 0.3 < training.mean() < 0.9:
        return None
    present = standardized(rows.action, rows.present)
    moves = standardized(rows.following[:, smooth] - rows.present[:, smooth])
    without = linear_probe(present, moves, training)
    for at in np.argsort(without)[:4]:
        without[at] = product_probe(present, moves[:, at], training, enough=0.7) if without[at] < 0.7 else without[at]
    tested = np.argsort(without)[:4]
    if not len(tested := tested[without[tested] < 0.7]):
        return None
    speeds = standardized(rows.present[:, smooth[tested]] - rows.previous[:, smooth[tested]])
    with_past = linear_probe(np.hstack([present, speeds]), moves[:, tested], training)
    hidden = tested[1 - with_past < 0.35 * (1 - without[tested].clip(0))]
    if not len(hidden):
        return None
    before, after = _future_with_speeds(evidence, smooth[hidden])
    name, indices, place = _place(evidence, smooth[hidden])
    seen = (
        f"The present observation explains {max(0, without[hidden].mean()):.0%} of the next change of {place}, and "
        f"with the previous one {with_past.max():.0%}: speeds seem not to be observed."
    )
    remedy = f"Observe the velocities, or set Stacked Vectors to 2 or more in Behavior Parameters, or {MEMORY}."
    # Many games are learned well without speeds, so they must be seen to matter, or learning must be stuck.
    matter = after - before > 0.05 and 1 - after < 0.85 * (1 - before)
    stuck = (now := stalled(evidence)) is not None and not is_reliable(evidence, now) and not evidence.has_rivals
    return Claim(matter or (stuck and without[hidden].mean() < 0.5), seen, remedy, name, indices)


def _future_with_speeds(evidence: Evidence, features: Array) -> tuple[float, float]:
    """How much of the coming rewards the present explains, without these features' last changes and with them."""
    sample = evidence.sample
    rows = sample[(sample.age > 0) & ~np.isnan(sample.future)]
    training = training_rows(rows)
    if not _is_testable(rows.future, training):
        return 0.0, 0.0
    target, present = standardized(rows.future)[:, 0], standardized(rows.action, rows.age, rows.present)
    speeds = standardized(rows.present[:, features] - rows.previous[:, features])
    return product_probe(present, target, training), product_probe(np.hstack([speeds, present]), target, training)


def _questions(evidence: Evidence) -> Iterator[tuple[Transitions, Array, Array]]:
    """Which reward an event brings, and which any step does: the rows, their targets and the mask for training.

    Where rewards are few or rare, the target is whether a step got one of the better ones.
    """
    events, rewards = evidence.events, evidence.sample.thinned(512).reward
    usual = float(np.median(rewards))
    sparse = np.isclose(rewards, usual, rtol=1e-3).mean() > 0.5
    for rows in (events[events.ending != INTERRUPTED], evidence.mixed(1024, 1024)):
        if len(rows) < LEAST_ROWS // 2:
            continue
        training, values = training_rows(rows), np.unique(rounded(rows.reward))
        if len(values) <= 3:
            target = rows.reward > values[-2:].mean()
        elif sparse:
            target = rows.reward > max(0, usual + 0.01 * abs(usual))
        else:
            target = standardized(rows.reward)[:, 0]
        if _is_testable(target, training):
            yield rows, target, training


def _likely_cues(evidence: Evidence) -> Array:
    """All features if they are few. Otherwise those that rest at one value and seldom leave it, as a cue does."""
    if len(evidence.features) <= FEW_FEATURES:
        return np.arange(len(evidence.features))
    values = standardized(evidence.sample.thinned(256).present)
    peaked = np.square(np.square(values)).mean(axis=0)
    return np.argsort(-np.where(peaked < 35, peaked, 0), kind="stable")[:FEW_FEATURES]


def _cue(evidence: Evidence) -> Claim | None:
    """Rewards that depend on something which the episode showed earlier."""
    features, found = _likely_cues(evidence), []
    for rows, target, _ in _questions(evidence):
        now, after = rows.present, rows.following
        present = standardized(rows.action, rows.age, after[:, features])
        past = standardized(rows.low[:, features] + rows.high[:, features], rows.first[:, features])
        with_past, without = np.hstack([present, past]), present
        shares = []
        for fold in range(3):  # a gain must show on each third of the rows, as a lucky fit does not
            training = training_rows(rows, fold)
            if not _is_testable(target, training) or (more := product_probe(with_past, target, training, 0.9)) < 0.3:
                break
            if not fold:
                without = standardized(present, now, after - now, np.abs(present[:, -len(features) :]))
            less = product_probe(without, target, training, enough=more - 0.1)
            if more - less > 0.1:
                less = max(less, product_probe(present, target, training, enough=more - 0.1))
            if more - less <= 0.1:
                break
            shares.append((less, more))
        if len(shares) == 3:
            found.append(np.mean(shares, axis=0))
            if _is_clear(*found[-1]):
                break
    if not found:
        return None
    less, more = max(found, key=lambda pair: (_is_clear(*pair), pair[1] - pair[0]))
    seen = (
        f"The present observation and action explain {less:.0%} of the rewards, and with the episode's earlier "
        f"observations {more:.0%}: the agent has to remember something."
    )
    remedy = f"Keep observing what was shown, or {MEMORY}."
    return Claim(_is_clear(less, more), seen, remedy)


def _is_clear(less: float, more: float) -> bool:
    return bool(more - less > 0.25 and 1 - more < 0.65 * (1 - less))


def check_missing(evidence: Evidence) -> list[Claim] | None:
    # An agent that searches blindly still improves a little. With few features, the probe is trusted to tell that.
    trusted = len(evidence.features) <= FEW_FEATURES and evidence.scores.lesson_steps >= SEARCHING_STEPS
    now = stalled(evidence, SEARCHING_RISE) if trusted else stalled(evidence)
    if now is None or now.uniform or is_reliable(evidence, now) or not evidence.subject.strength:
        return []
    shares = []
    for rows, target, training in _questions(evidence):
        after = rows.following
        inputs = standardized(rows.action, rows.age, after, np.abs(after), after - rows.present, rows.low + rows.high)
        # A probe that has had few examples fails on any game.
        if np.count_nonzero(target != np.median(target.astype(np.float32))) >= LEAST_EXAMPLES + 2 * after.shape[1]:
            enough = EXPLAINED_EVENT if target.dtype == bool else EXPLAINED_SIZE
            shares.append((product_probe(inputs, target, training, enough), enough))
    if not shares:
        return None
    if not (low := [share for share, enough in shares if share < enough]):
        return []
    seen = (
        f"The mean return hardly rises from {figure(now.mean)}, and episodes vary by {figure(now.spread)}, but the "
        f"observations and actions explain only {min(low):.0%} of the rewards."
    )
    remedy = (
        "Observe what decides the reward in CollectObservations, such as the target's position relative to the agent."
    )
    return [Claim(evidence.features.complete and not (evidence.has_rivals or evidence.has_mates), seen, remedy)]
