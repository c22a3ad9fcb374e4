"""A score that has stopped rising, or has fallen from its best."""

from paceline.diagnostics.checks.claim import Claim
from paceline.diagnostics.evidence import Evidence
from paceline.diagnostics.findings import figure
from paceline.diagnostics.scores import Tally

LEAST_STEPS = 50_000  # in the present lesson
HOPELESS_STEPS = 1_000_000
LEAST_EPISODES = 30  # in a window


def stalled(evidence: Evidence, share: float = 0.1) -> Tally | None:
    """The latest quarter's episodes, if the score has hardly risen over the second half of the lesson.

    A rise in one quarter counts as slight below `share` of the episodes' spread.
    """
    windows = evidence.windows(0.22, LEAST_EPISODES)
    if len(windows) < 3 or evidence.scores.lesson_steps < LEAST_STEPS or evidence.subject.self_play:
        return None
    now, earlier = windows[0], windows[1]
    start = evidence.scores.random if evidence.scores.random.count else windows[-1]
    slight = max(0.03 * abs(now.mean - start.mean), share * now.spread)
    rising = now.mean - earlier.mean > slight or now.mean - windows[2].mean > 3 * slight
    return None if rising and now.exceeds(windows[2], 1) else now


def is_reliable(evidence: Evidence, now: Tally) -> bool:
    """Whether the episodes differ less from each other than they have gained on random play."""
    random = evidence.scores.random
    return now.mean - (random.mean if random.count else evidence.scores.whole.lowest) > now.spread


def check_plateau(evidence: Evidence) -> list[Claim]:
    now, random = stalled(evidence), evidence.scores.random
    if now is None or evidence.scores.whole.uniform:
        return []
    seen = f"The mean return has stayed near {figure(now.mean)} for {evidence.scores.lesson_steps // 2:,} steps."
    if evidence.lessons_ahead:
        return [Claim(False, seen, "If the lesson's threshold is above that, lower it or add an easier lesson.")]
    if is_reliable(evidence, now):
        remedy = (
            "It looks done. If the agent plays as you meant, lower max_steps; if not, the rewards ask for too little."
        )
        return [Claim(False, f"{seen} Its episodes are alike, and far above the first ones.", remedy)]
    hopeless = bool(random.count) and not (now.exceeds(random, 2) or evidence.scores.lesson_start)
    seen += " That is no better than random play." if hopeless else " Its episodes still vary widely."
    remedy = (
        "It looks stuck, unless chance decides much of the game. Try rewarding progress, a curriculum, a higher beta, "
        "or observations relative to the agent."
    )
    return [Claim(hopeless and evidence.decisions >= HOPELESS_STEPS and not evidence.has_rivals, seen, remedy)]


def check_collapse(evidence: Evidence) -> list[Claim] | None:
    windows = evidence.windows(0.08, LEAST_EPISODES)
    if len(windows) < 4 or evidence.subject.self_play:
        return None
    now, best = windows[0], max(windows[1:], key=lambda window: window.mean)
    random = evidence.scores.random
    start = random if random.count and not evidence.scores.lesson_start else windows[-1]
    gain, loss = best.mean - start.mean, best.mean - now.mean
    if not (best.exceeds(start, 5) and best.exceeds(now, 5) and loss > 0.5 * gain):
        return []
    seen = f"The mean return has fallen from its best, {figure(best.mean)}, to {figure(now.mean)}."
    remedy = (
        "Use the best model, not the last. Unless the game itself has become harder, lower learning_rate or epsilon, "
        "or raise buffer_size."
    )
    lasting = best.mean - windows[1].mean > 0.3 * gain
    return [Claim(lasting and not evidence.has_rivals and not evidence.subject.imitates, seen, remedy)]
