"""The result of a run, and the log lines that report its rate, its models and its bottleneck."""

import contextlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from paceline.config.settings import BehaviorSettings
from paceline.core.errors import ResultsError
from paceline.core.system import shell_line
from paceline.diagnostics.findings import Finding
from paceline.diagnostics.verdict import Verdict

logger = logging.getLogger(__name__)

PARTS = {
    "game": "The game",
    "acting": "Choosing actions",
    "learning": "Learning",
    "saving": "Saving",  # checkpoints, models and summaries
    "other": "The trainer's other work",  # the rest of the wall time: curricula, self-play, the game's statistics
}


@dataclass(frozen=True)
class BehaviorOutcome:
    steps: int
    rewards: list[float]  # each summary's mean
    model: Path
    best_model: Path
    findings: tuple[Finding, ...] = ()  # those that still stand, warnings first
    verdict: Verdict | None = None  # None if the behavior did not train in this launch

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level == "warning")


@dataclass(frozen=True)
class Outcome:
    folder: Path
    behaviors: dict[str, BehaviorOutcome]
    decisions: int
    seconds: dict[str, float]  # by part: see PARTS. They add up to the wall time since the first agent appeared
    finished: bool  # false if it was stopped early, and so can be resumed


def announce_rate(outcome: Outcome) -> None:
    if total := sum(outcome.seconds.values()):
        shares = ", ".join(f"{name} {seconds / total:.0%}" for name, seconds in outcome.seconds.items())
        logger.info(
            "%d decisions in %.1f s, %.0f a second (%s).", outcome.decisions, total, outcome.decisions / total, shares
        )


def announce_verdicts(outcome: Outcome) -> None:
    for name, behavior in outcome.behaviors.items():
        if behavior.verdict:
            logger.info("%s: %s", name, behavior.verdict.text)
        for finding in behavior.warnings:
            logger.info("%s: [%s] %s", name, finding.code, finding.message)
    if any(each.warnings or (each.verdict and each.verdict.learned is False) for each in outcome.behaviors.values()):
        report = shell_line(["paceline", "report", str(outcome.folder)])
        logger.info("To see what the agent observed, did and earned: %s. See also docs/not-learning.md.", report)


def announce_models(outcome: Outcome) -> None:
    from paceline.results.export.cost import cost_of  # imports ONNX Runtime

    models = {name: behavior for name, behavior in outcome.behaviors.items() if behavior.model.exists()}
    for name, behavior in models.items():
        logger.info("%s: the last model is %s", name, behavior.model)
        if behavior.best_model.exists():
            logger.info("%s: the best model is %s", name, behavior.best_model)
        with contextlib.suppress(ResultsError):  # a run that had finished before leaves its model as it found it
            logger.info("%s: the model has %s.", name, cost_of(behavior.model.read_bytes()))
    if any(behavior.verdict is None or behavior.verdict.usable for behavior in models.values()):
        logger.info("In Unity, copy a model into Assets and drag it onto Model in the agent's Behavior Parameters.")
    if models and not outcome.finished:
        logger.info("To train on from here, run the same command with --resume.")


def limit(seconds: dict[str, float]) -> tuple[str, str]:
    """The part that took longest, and the start of a sentence that says so."""
    part = max(seconds, key=seconds.__getitem__)
    share = seconds[part] / (sum(seconds.values()) or 1)
    return part, f"{PARTS[part]} limited the rate ({share:.0%} of the time)"


def algorithm_advice(behaviors: Iterable[BehaviorSettings], seconds: dict[str, float], working: float) -> str | None:
    """An algorithm's own line on speed, if one has any to give. The learners worked for the share `working`."""
    part, start = limit(seconds)
    lines = (each.hyperparameters.speed_advice(start if part == "learning" else None, working) for each in behaviors)
    return next(filter(None, lines), None)


def advice(seconds: dict[str, float], editor: bool, threaded: bool, clustered: bool = False) -> str:
    """One line on what limited a run, and what to try."""
    part, start = limit(seconds)
    if part == "learning":
        return f"{start}: try {'' if threaded else '`threaded: true`, '}a larger batch_size or a smaller network."
    if part == "saving":
        return f"{start}: try a higher checkpoint_interval and summary_freq, or a faster disk for --results-dir."
    if part == "other":
        return f"{start}: try fewer statistics from the game, or more agents in each player (--num-areas)."
    if part == "acting" and clustered:
        return f"{start}: try more collectors (--collectors), more agents in each player or a smaller network."
    if part == "acting":
        return f"{start}: try more agents in each player (--num-areas) or a smaller network."
    if editor:
        return f"{start}: try a build, with --env BUILD --num-envs auto."
    return f"{start}: try more players (--num-envs) or areas (--num-areas). `paceline tune` finds the best numbers."
