"""Ends a run: saves it, writes its timers, and logs its rate and the paths of its models."""

import logging

from paceline.results.folder import RunFolder
from paceline.results.stats.statistics import Statistics
from paceline.results.stats.timers import Timers
from paceline.training.loop import Loop
from paceline.training.outcome import (
    BehaviorOutcome,
    Outcome,
    advice,
    algorithm_advice,
    announce_models,
    announce_rate,
    announce_verdicts,
    limit,
)

logger = logging.getLogger(__name__)

COMPILING_SHARE = 0.25  # of a run's time, above which compiling is reported as the bottleneck


def finish(
    loop: Loop, run: RunFolder, statistics: Statistics, timers: Timers, editor: bool, compiling: float, finished: bool
) -> Outcome:
    """`compiling` is the seconds that went into kernels which were compiled on first use."""
    if not finished and loop.behaviors and not run.inference:
        logger.info("Learning was interrupted. Please wait while the run is saved.")
    for name, behavior_run in loop.behaviors.items():
        if finished and (reason := loop.plateau_of(name)):
            logger.info("%s is done, since %s. To train on, resume with a number for max_steps.", name, reason)
            run.status.section(name).plateau_step = behavior_run.trainer.step
    try:
        loop.save()
    finally:
        loop.close()
    trained = not run.inference and any(not behavior_run.finished_before for behavior_run in loop.behaviors.values())
    if trained:
        _write_timers(loop, run, statistics, timers)
        loop.diagnosis.finish()
    behaviors = {}
    for name, behavior_run in loop.behaviors.items():
        trainer, files = behavior_run.trainer, behavior_run.tracker.checkpoints
        findings, verdict = loop.diagnosis.findings(name), loop.diagnosis.verdict(name)
        behaviors[name] = BehaviorOutcome(
            trainer.step, behavior_run.tracker.rewards, files.last_model, files.best_model, findings, verdict
        )
        if behavior_run.finished_before:
            logger.warning(
                "%s had already finished: it is at step %d, and max_steps is %d. Raise max_steps to train on.",
                *(name, trainer.step, trainer.settings.max_steps),
            )
    loop.check_names()
    progress = loop.measure_progress()
    outcome = Outcome(run.path, behaviors, progress.decisions, dict(progress.seconds), finished)
    if trained:
        announce_rate(outcome)
    if not run.inference:
        announce_verdicts(outcome)
        announce_models(outcome)
    if any(each.verdict and not each.verdict.usable and each.warnings for each in behaviors.values()):
        return outcome  # speed is not what this run lacks
    if trained and compiling > max(1, COMPILING_SHARE * sum(outcome.seconds.values())):
        logger.info("Compiling limited the rate (%.0f s). Later runs load the compiled code from a cache.", compiling)
    elif trained:
        threaded = any(behavior_run.trainer.settings.threaded for behavior_run in loop.behaviors.values())
        trainers = [behavior_run.trainer for behavior_run in loop.behaviors.values()]
        working = sum(trainer.counters.update_seconds for trainer in trainers) / sum(outcome.seconds.values())
        effort = algorithm_advice([trainer.settings for trainer in trainers], outcome.seconds, working)
        if not (effort and limit(outcome.seconds)[0] == "learning"):
            logger.info("%s", advice(outcome.seconds, editor, threaded, bool(run.settings.paceline.ray)))
        if effort:
            logger.info("%s", effort)
    return outcome


def _write_timers(loop: Loop, run: RunFolder, statistics: Statistics, timers: Timers) -> None:
    """Write timers.json, with upstream's names for the timers that upstream also has."""
    collector = loop.collectors
    all_counters = [behavior_run.trainer.counters for behavior_run in loop.behaviors.values()]
    advance = ("TrainerController.start_learning", "TrainerController.advance")
    timers.add((*advance, "env_step", "communicator.exchange"), collector.game_seconds, collector.exchanges)
    timers.add((*advance, "env_step", "TorchPolicy.evaluate"), collector.acting_seconds, collector.exchanges)
    for counters in all_counters:
        timers.add((*advance, "trainer_advance", "process_trajectory"), counters.add_seconds)
        timers.add((*advance, "trainer_advance", "_update_policy"), counters.update_seconds, counters.updates)
        step = (*advance, "trainer_advance", "_update_policy", "gradient_step")
        timers.add(step, counters.update_seconds, counters.gradient_steps)
    counts = {"decisions": collector.decisions, "gradient_samples": sum(counters.samples for counters in all_counters)}
    timers.write(run, statistics.gauges, {name: str(count) for name, count in counts.items()})
