"""Sets up the learner, the trainer and the results of a behavior when its first agent appears."""

import functools
import logging
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import numpy as np
import torch

from paceline.algorithms.base import Learner, Scene
from paceline.algorithms.factory import make_learner
from paceline.collection.observers import Observers
from paceline.config.fields import NO_STEP_LIMIT
from paceline.config.settings import BehaviorSettings
from paceline.core.errors import ConfigError
from paceline.core.gpu import cuda_remedy, nvidia_cards
from paceline.core.limits import cores
from paceline.core.spec import Behavior, Spec
from paceline.results.checkpoints.manager import Checkpoints
from paceline.results.export.models import check_exportable
from paceline.results.folder import RunFolder
from paceline.results.layout import CONFIGURATION
from paceline.results.stats.statistics import Statistics
from paceline.training.choosing import chosen, with_history
from paceline.training.devices import Placement, choose_devices
from paceline.training.earlier_changes import Timelines
from paceline.training.learner_runner import LearnerRunner
from paceline.training.plateau import Plateau
from paceline.training.results_tracker import ResultsTracker
from paceline.training.selfplay import SelfPlay
from paceline.training.trainer import Trainer
from paceline.training.transfer.initialize import initialize, resume

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunContext:
    """The parts of a run that all behaviors share."""

    folder: RunFolder
    statistics: Statistics
    observers: Observers
    self_play: SelfPlay
    stop: Event
    timelines: Timelines


@dataclass(slots=True)
class BehaviorRun:
    """One behavior's part of a run. All teams with that behavior name share it."""

    trainer: Trainer
    tracker: ResultsTracker
    finished_before: bool  # it was resumed past max_steps
    build_learner: Callable[[BehaviorSettings], Learner]  # on the behavior's device
    scene: Scene
    untrained: bool  # it began with random weights
    announced: bool = False  # the settings that its algorithm has chosen have been logged


def open_behavior(behavior: Behavior, context: RunContext, package_version: str | None, scene: Scene) -> BehaviorRun:
    run, name, spec = context.folder, behavior.name, behavior.spec
    given = run.settings.behavior(name)
    check_trainable(behavior)
    check_exportable(spec, chosen(given, spec, scene).network_settings, package_version)
    checkpoints = Checkpoints(run, name, given)
    start = checkpoints.starting_point()
    scene = with_history(scene, given, *start) if start else scene
    settings = chosen(given, spec, scene)
    # A resumed run gets new random numbers, and a behavior's numbers do not depend on when it appears.
    resume_seed = zlib.crc32(str(start[0].get("global_step")).encode()) if start else 0
    rng = np.random.default_rng([run.settings.env_settings.seed % 2**32, zlib.crc32(name.encode()), resume_seed])
    torch.manual_seed(int(rng.integers(2**63)))
    asked, ray = run.settings.torch_settings.device, run.settings.paceline.ray
    local_players = run.settings.env_settings.num_envs if ray in (None, "local") else 0
    free_cores = max(1, cores() - local_players - 1 if settings.threaded else cores())
    placement = choose_devices(asked, spec, settings, None if ray else max(1, scene.agents), free_cores)
    if not asked:
        _warn_of_unused_cards()
    # Inference fills no buffer, so it must not be refused for a buffer that is too large for this machine.
    learner_settings = settings.model_copy(update={"max_steps": 1}) if run.inference else settings
    stop = None if settings.threaded else context.stop  # a threaded learner gets no second thread

    def build_learner(settings: BehaviorSettings) -> Learner:
        return make_learner(
            spec,
            settings,
            placement.learning,
            rng.spawn(1)[0],
            free_cores,
            stop,
            local_players,
            context.timelines[name],
        )

    learner, handover = build_learner(learner_settings), None
    step, resumed = 0, start[0].get("paceline", {}) if start and start[2] else {}
    if start:
        if start[2]:
            folder = None if run.inference else checkpoints.folder
            handover, step = resume(name, learner, settings, *start[:2], folder, rng)
        else:
            handover = initialize(
                name, learner, settings, *start[:2], run.settings.paceline.transfer.get(name, {}), rng
            )
        logger.info("%s starts at step %d from %s.", name, step, start[1])
        _log_start(checkpoints.folder, start[1], step, resuming=start[2])
        if start[2] and not run.inference:
            context.timelines.warn_of_jump(name, settings, step)
    where = _where(placement, learner.fused, on_ray=bool(ray))
    runner = LearnerRunner(name, learner, settings.threaded, context.stop, handover)
    trainer = Trainer(
        name, settings, runner, step, context.statistics, context.observers, rng, str(placement.acting), run.inference
    )
    if settings.self_play:
        elo = settings.self_play.initial_elo if checkpoints.elo is None else checkpoints.elo
        context.self_play.enter(name, settings.self_play, trainer.snapshot, step, elo, resumed.get("self_play", {}))
    tracker = ResultsTracker(trainer, run, checkpoints, context.statistics, context.self_play, package_version)
    if settings.max_steps == NO_STEP_LIMIT and settings.algorithm.choose:
        tracker.plateau = Plateau(**resumed.get("plateau", {"origin": step, "began_skilled": bool(start)}))
    if not run.inference:
        tracker.exporter(trainer.snapshot)()  # so that an export that cannot work fails now, and not after training
        context.statistics.describe(name, settings)
        logger.info("Hyperparameters for behavior name %s: see %s", name, run.path / CONFIGURATION)
    logger.info("%s: %s. %s %s", name, describe(spec), settings.trainer_type.upper(), where)
    finished_before = step > settings.max_steps and not run.inference
    return BehaviorRun(trainer, tracker, finished_before, build_learner, scene, untrained=not start)


def change_learner(behavior_run: BehaviorRun, settings: BehaviorSettings, context: RunContext) -> None:
    """Replace a running behavior's learner by one for `settings`, which starts from the present one's weights."""
    trainer, tracker = behavior_run.trainer, behavior_run.tracker
    check_exportable(trainer.runner.spec, settings.network_settings, tracker.package_version)
    trainer.submit()
    trainer.runner.wait(release=True)
    trainer.wait()
    state, learner = trainer.runner.checkpoint(trainer.step, tracker.facts())[0], behavior_run.build_learner(settings)
    learner.load(None, {}, trainer.step)
    handover = None
    if trainer.version or not behavior_run.untrained:
        handover = initialize(trainer.name, learner, settings, state, None, {}, np.random.default_rng(trainer.step))
    trainer.replace_runner(LearnerRunner(trainer.name, learner, settings.threaded, context.stop, handover), settings)


def check_trainable(behavior: Behavior) -> None:
    spec, instead = behavior.spec, "If it should not learn, set its Behavior Type to Heuristic Only"
    if not any(sensor.size for sensor in spec.sensors):
        raise ConfigError(
            f"The behavior {behavior.name} has no observations. Add a sensor to its agent, or raise Space Size in its "
            f"Behavior Parameters. {instead}."
        )
    if not (spec.continuous or spec.branches):
        raise ConfigError(
            f"The behavior {behavior.name} has no actions. Add some in its Behavior Parameters. {instead}."
        )


def _log_start(folder: Path, source: Path, step: int, resuming: bool) -> None:
    """Print upstream's lines for a loaded checkpoint, which users' programs wait for."""
    if resuming:
        logger.info("Resuming from %s.", folder)
        logger.info("Resuming training from step %d.", step)
    else:
        logger.info("Initializing from %s.", source)
        logger.info("Starting training from step 0 and saving to %s.", folder)


def check_team(behavior: Behavior, spec: Spec) -> None:
    """Refuse a team whose sensors or actions differ from `spec`, which an earlier team of the behavior has."""
    if behavior.spec != spec and describe(behavior.spec) != describe(spec):
        raise ConfigError(
            f"The teams of {behavior.name} differ: team {behavior.team} has {describe(behavior.spec)}, but another "
            f"has {describe(spec)}. Give them different Behavior Names in Unity."
        )


def _where(placement: Placement, fused: bool, on_ray: bool) -> str:
    backend = "fused kernels" if fused else "PyTorch"
    acting = "the collectors' CPUs" if on_ray else placement.acting
    return f"learns on {placement.learning}, through {backend}, and acts on {acting}: {placement.reason}."


@functools.cache
def _warn_of_unused_cards() -> None:
    if not torch.cuda.is_available() and (cards := nvidia_cards()):
        logger.warning("PyTorch %s cannot use the %s. %s", torch.__version__, cards[0].name, cuda_remedy(cards))


def describe(spec: Spec) -> str:
    sensors = ", ".join("x".join(map(str, sensor.shape)) + " PNG" * sensor.png for sensor in spec.sensors)
    actions = [f"{spec.continuous} continuous"] * bool(spec.continuous)
    actions += [f"branches {list(spec.branches)}"] * bool(spec.branches)
    return f"sensors {sensors}; actions {' and '.join(actions)}"
