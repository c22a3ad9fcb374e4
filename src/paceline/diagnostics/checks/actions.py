"""Actions that change nothing, and actions that stay at their limit.

The policy's own randomness is the experiment. What the observation does not explain of an action is noise, so if it
correlates with anything that follows, the action has an effect.
"""

import numpy as np

from paceline.core.regression import standardized, unexplained, z_scores
from paceline.core.steps import ASKING, Array
from paceline.diagnostics.checks.claim import Claim
from paceline.diagnostics.evidence import Evidence
from paceline.diagnostics.findings import listed
from paceline.diagnostics.transitions import Transitions

LEAST_ROWS = 1000
SURE_STEPS = 8000
LAST_STEP = 300_000  # an action that is still undecided by then stays so
FEW_FEATURES = 48  # for the quick test, which is enough to clear most actions
EFFECT = 6.0  # standard errors
STRONG = 15.0
MOST_TESTED = 4  # heads in one thorough test
LEAST_SUCCESSES = 12
RARE = 0.02  # of the steps
MOST_RARE = 32


def check_effects(evidence: Evidence) -> list[Claim] | None:
    spec, lasting = evidence.subject.spec, evidence.lasting
    heads = [*range(spec.continuous), *(spec.continuous + at for at, size in enumerate(spec.branches) if size > 1)]
    if not (suspects := [head for head in heads if head not in lasting.effective]):
        evidence.rare_features = evidence.rare_features[:0]
        return []
    if len(evidence.sample) < LEAST_ROWS or evidence.decisions > LAST_STEP:
        return None
    rows = evidence.mixed(2048, 1024)
    _note_rare_features(evidence)
    some = evidence.rng.permutation(len(evidence.features))[:FEW_FEATURES]
    scores = _effects(evidence, rows, some, heads)
    # Where all effects are faint, as with many joints and one noisy reward, an absent one proves nothing.
    comparable = max(scores.values()) > STRONG or (not lasting.effective and max(scores.values()) < EFFECT)
    suspects = _clear(evidence, suspects, scores)
    if not (suspects and comparable) or (not lasting.effective and _noise_matters(rows)):
        return []
    if len(some) < len(evidence.features):
        suspects = _clear(evidence, suspects, _effects(evidence, rows, np.arange(len(evidence.features)), suspects))
    rows, idle = evidence.mixed(4096), []
    for head in suspects[:MOST_TESTED]:
        scores[head] = _largest_effect(evidence, rows, head)
        idle += [head] * (scores[head] < EFFECT)
        if not (lasting.effective or head in idle):
            break
    all_idle = len(idle) == min(MOST_TESTED, len(suspects)) and not lasting.effective
    _clear(evidence, suspects, {head: scores[head] - 1 for head in suspects})
    if not (all_idle or max(scores.values()) > STRONG):
        return []
    return _claims(evidence, rows, suspects if all_idle else idle)


def _clear(evidence: Evidence, suspects: list[int], scores: dict[int, float]) -> list[int]:
    """Note for good the heads that have shown an effect, and return the other suspects."""
    evidence.lasting.effective += [head for head in suspects if scores[head] > EFFECT]
    return [head for head in suspects if head not in evidence.lasting.effective]


def _noise_matters(rows: Transitions) -> bool:
    """Whether unlikely actions, all heads taken together, earn other rewards than likely ones."""
    return bool(z_scores(standardized(rows.log_probs.sum(axis=1)), standardized(rows.reward)).max() > EFFECT)


def _note_rare_features(evidence: Evidence) -> None:
    """An action such as picking up a key shows only when a flag changes, so have those steps kept."""
    sample = evidence.sample.thinned(1024)
    rare = np.flatnonzero((sample.following != sample.present).mean(axis=0) < RARE)
    evidence.rare_features = rare if len(rare) <= MOST_RARE else rare[:0]


def _columns(evidence: Evidence, head: int) -> slice:
    spec = evidence.subject.spec
    if head < spec.continuous:
        return slice(head, head + 1)
    start = spec.continuous + sum(spec.branches[: head - spec.continuous])
    return slice(start, start + spec.branches[head - spec.continuous])


def _context(evidence: Evidence, rows: Transitions, features: Array, *more: Array) -> Array:
    """Columns that explain the policy's choice and the world's own motion: the observation, and bends of it."""
    present = standardized(rows.present[:, features])
    mixing = evidence.rng.standard_normal((present.shape[1], 24), np.float32) / np.float32(present.shape[1] ** 0.5)
    return standardized(present, np.maximum(present @ mixing, 0), *more, clip=False)


def _outcomes(rows: Transitions, features: Array) -> Array:
    """The features' changes, then four columns of rewards and endings."""
    future = np.where(np.isnan(rows.future), rows.reward, rows.future)
    changes = rows.following[:, features] - rows.present[:, features]
    return standardized(changes, _successes(rows), rows.reward, future, rows.ending != ASKING, clip=False)


def _successes(rows: Transitions) -> Array:
    return np.asarray(rows.reward > max(0, np.median(rows.reward)))


def _effects(evidence: Evidence, rows: Transitions, features: Array, heads: list[int]) -> dict[int, float]:
    """For each head, the largest z-score between its choice and an outcome."""
    context = _context(evidence, rows, features)
    outcomes = unexplained(context, _outcomes(rows, features))
    scores = z_scores(unexplained(context, standardized(rows.action, clip=False)), outcomes).max(axis=1)
    return {head: float(scores[_columns(evidence, head)].max()) for head in heads}


def _largest_effect(evidence: Evidence, rows: Transitions, head: int) -> float:
    """The thorough test. It also looks for effects that are late, that depend on the state, or that only size has."""
    own, features = _columns(evidence, head), np.arange(len(evidence.features))
    choice = rows.action[:, own]
    if choice.std(axis=0).max() < 0.05:  # masked, or no longer explored, so it is neither idle nor cleared
        return EFFECT
    others = [np.delete(each, own, axis=1) for each in (rows.action, rows.trace)]
    context = _context(evidence, rows, features, *others)
    outcomes = unexplained(context, _outcomes(rows, features))
    continuous = head < evidence.subject.spec.continuous
    noise = unexplained(context, standardized(choice, rows.trace[:, own], clip=False))
    now = noise[:, : choice.shape[1]]
    sizes = unexplained(context, standardized(np.abs(now if continuous else choice), clip=False))
    spreads = unexplained(context, standardized(np.abs(outcomes), clip=False))
    direct = z_scores(np.hstack([noise, sizes]), np.hstack([outcomes, spreads]))
    state = standardized(rows.present, rows.low + rows.high, rows.first, others[0])
    state = state[:, evidence.rng.permutation(state.shape[1])[: 4 * FEW_FEATURES]]
    some = np.r_[evidence.rng.permutation(len(features))[:FEW_FEATURES], -4:0]
    crossed = max(float(z_scores(state * each[:, None], outcomes[:, some]).max()) for each in now.T[:8])
    # An action that a success needs is the same in every success, which gives about the root of their number.
    successes = np.count_nonzero(_successes(rows))
    needed = successes >= LEAST_SUCCESSES and direct[: choice.shape[1], len(features)].max() > 0.7 * successes**0.5
    return max(float(direct.max()), crossed, EFFECT * needed)


def _claims(evidence: Evidence, rows: Transitions, idle: list[int]) -> list[Claim]:
    continuous, nothing_works = evidence.subject.spec.continuous, not evidence.lasting.effective
    successes = np.count_nonzero(_successes(rows))
    rewards_vary = len(np.unique(rows.reward)) > 50
    tried = successes >= LEAST_SUCCESSES or rewards_vary
    if nothing_works:
        # A choice that only a hidden value makes right, or that is judged much later, looks the same.
        windows, random = evidence.windows(0.2), evidence.scores.random
        learned = bool(windows) and windows[0].exceeds(random, 3)
        if learned or _is_like_a_quiz(evidence):
            return []
    claims = []
    for array, first, heads in (
        ("ContinuousActions", 0, [head for head in idle if head < continuous]),
        ("DiscreteActions", continuous, [head for head in idle if head >= continuous]),
    ):
        if indices := [head - first for head in heads]:
            seen = (
                f"The action at {listed(indices)} of {array} explains nothing of the following observations or "
                f"rewards, in {len(rows):,} sampled decisions."
            )
            remedy = (
                "Check that OnActionReceived applies the actions, with enough force, to a Rigidbody that is not "
                "kinematic or frozen."
                if nothing_works
                else "Check that OnActionReceived reads that index, and does not read another one twice."
            )
            patient = evidence.decisions >= 3 * SURE_STEPS and (nothing_works or array == "ContinuousActions")
            sure = evidence.decisions >= SURE_STEPS and (tried or patient) and not evidence.lessons_ahead
            claims.append(Claim(bool(sure), seen, remedy, indices=tuple(indices)))
    return claims


def _is_like_a_quiz(evidence: Evidence) -> bool:
    """Whether episodes end with differing rewards, which may be all that shows what a choice did."""
    whole, last = evidence.scores.whole, evidence.last_rewards
    ends_alike = len(last.counts) == 1 and not any(last.other_counts)
    return whole.done >= 0.9 * whole.count and not (whole.uniform or ends_alike)


def check_saturation(evidence: Evidence) -> list[Claim] | None:
    actions = evidence.sample.thinned(512).action[:, : evidence.subject.spec.continuous]
    if len(actions) < 256 or not evidence.subject.learns:
        return None
    shares = np.maximum((actions > 0.98).mean(axis=0), (actions < -0.98).mean(axis=0))
    if not (indices := np.flatnonzero(shares > 0.9).tolist()):
        return []
    seen = (
        f"The action at {listed(indices)} of ContinuousActions is at the same limit in {shares.max():.0%} of decisions."
    )
    remedy = "Unless that is the best play, give it more force in OnActionReceived, or look for large observations."
    return [Claim(False, seen, remedy, indices=tuple(indices))]
