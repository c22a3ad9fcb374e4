"""The loop of a run: serve the players, let each behavior learn, and keep curricula and self-play in step."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterable
from threading import Event
from types import MappingProxyType

import numpy as np

from paceline.algorithms.base import Scene
from paceline.algorithms.common.threads import library_threads
from paceline.collection.observers import Observer, Observers
from paceline.collection.protocols import Collectors, Served, TeamSource
from paceline.config.settings import BehaviorSettings, visible_name
from paceline.core.compilation import Compilation
from paceline.core.spec import Behavior
from paceline.core.stopwatch import Stopwatch
from paceline.core.teams import is_competitive
from paceline.results.folder import RunFolder
from paceline.results.stats.progress import BehaviorProgress, Progress
from paceline.results.stats.statistics import LATEST, Statistics
from paceline.training import kernels
from paceline.training.behavior_run import BehaviorRun, RunContext, change_learner, check_team, open_behavior
from paceline.training.choosing import announce, chosen, with_findings
from paceline.training.curriculum import Curriculum
from paceline.training.diagnosis import Diagnosis
from paceline.training.earlier_changes import Timelines, kept_values
from paceline.training.selfplay import SelfPlay
from paceline.wire.channels import engine_frames, read_stats

logger = logging.getLogger(__name__)

CLOCK_SECONDS = 0.25  # between checks of everything that depends on the time


class Loop:
    def __init__(
        self,
        run: RunFolder,
        collectors: Collectors,
        statistics: Statistics,
        stop: Event,
        observers: Iterable[Observer] = (),
        compilation: Compilation | None = None,
    ) -> None:
        self._compilation = compilation or Compilation()
        settings = run.settings
        self.behaviors: dict[str, BehaviorRun] = {}
        self.collectors, self._run, self._stop = collectors, run, stop
        self._teams: dict[str, tuple[TeamSource, BehaviorRun]] = {}  # by wire key
        self._self_play = SelfPlay(np.random.default_rng(settings.env_settings.seed % 2**32))
        self.timelines = Timelines(run)
        self.diagnosis = Diagnosis(run, statistics, self._self_play)
        observers = observers if run.inference else [self.diagnosis, *observers]
        self._context = RunContext(run, statistics, Observers(observers), self._self_play, stop, self.timelines)
        self._curriculum = Curriculum(
            settings.environment_parameters,
            run.lessons,
            settings.env_settings.seed,
            settings.paceline.lesson,
            kept_values(run),
        )
        self._seen_teams: list[Behavior] = []
        self._done = self._names_checked = False
        self._saving, self.paused_seconds = Stopwatch(), 0.0
        self._began = time.perf_counter()  # moved forward by the time spent on starting up
        self._awaited = {name for name, part in run.status.root.items() if part.checkpoints}  # in an earlier launch
        self._awaited_until = math.inf  # the deadline for those behaviors to appear
        self._set_greeting()
        self.progress = self.measure_progress()  # other threads read this, and never the live objects

    @property
    def curriculum(self) -> Curriculum:
        return self._curriculum

    @property
    def self_play(self) -> SelfPlay:
        return self._self_play

    def play(self, tick: Callable[[], None] = lambda: None) -> None:
        """Serve and train until every behavior has finished, or `stop` is set. `tick` is called between two turns."""
        next_check = 0.0
        with library_threads(1):
            while not (self._done or self._stop.is_set()):
                if self.turn().editor_stopped:
                    self._save_at_stop()
                if (now := time.monotonic()) > next_check:
                    next_check = now + CLOCK_SECONDS
                    self._watch_clock(now)
                    tick()
            for each in self.behaviors.values():
                each.trainer.submit(learn=False)  # the observers get the last trajectories too
                # Wait for the critic while BLAS has one thread. More threads change the rounding, and a seeded run
                # would not repeat.
                with Stopwatch() as waiting:
                    each.trainer.runner.wait(release=True)
                each.trainer.counters.blocking_seconds += waiting.seconds
                each.trainer.wait()

    def turn(self) -> Served:
        """Serve the players that are ready, and learn if that is due."""
        served = self.collectors.serve()
        if served.new_teams:  # shortest first, so that of B and B-best, it is B that keeps its own name for its files
            for name in sorted((behavior.name for behavior in served.new_teams), key=len):
                self._run.file_name(name)
        self._seen_teams += served.new_teams
        for behavior, agents in served.new_teams.items():
            with Stopwatch() as starting:
                self._add_team(behavior, agents)
            self._began += starting.seconds
        for player, data in served.side:
            self._record_game_statistics(player, data)
        for key in served.teams:
            self._train(*self._teams[key])
        return served

    def close(self) -> None:
        for behavior_run in self.behaviors.values():
            behavior_run.trainer.runner.close()

    def save(self) -> None:
        """Save and export every behavior. If one fails, the others are still saved."""
        failures = []
        for behavior_run in () if self._run.inference else self.behaviors.values():
            try:
                with self._saving:
                    behavior_run.tracker.save(behavior_run.trainer.step, final=True)
            except Exception as failure:
                failures.append(failure)
        if failures:
            raise failures[0]

    def change_settings(self, name: str, settings: BehaviorSettings) -> None:
        """Go on with a learner for other settings, such as a network with memory, that keeps the behavior's skill.

        Call it between turns. The step, the statistics and the running episodes carry on.
        """
        change_learner(self.behaviors[name], settings, self._context)
        self._renew_teams(self.behaviors[name])

    def plateau_of(self, name: str) -> str:
        """Why a behavior without max_steps needs no more training, or nothing if it does."""
        plateau = self.behaviors[name].tracker.plateau
        return plateau.reason if plateau and plateau.reason and not self._curriculum.unfinished else ""

    def send_parameters(self, reset: bool) -> None:
        """Tell the players the curriculum's new values. Rewards from before no longer count."""
        for each in self.behaviors.values():
            with self._saving:
                each.tracker.begin_lesson()
        self._set_greeting()
        self.collectors.send(self._curriculum.frames())
        if reset:
            self.collectors.reset()

    def count_pause(self, seconds: float) -> None:
        """Leave a pause out of the run's times and deadlines."""
        self.paused_seconds += seconds
        self._began += seconds
        self._awaited_until += seconds

    def check_names(self) -> None:
        """Warn, once, of behaviors that the config names and the game has not shown, and of a missing second team."""
        if self.behaviors and not self._names_checked:
            self._names_checked, shown = True, ", ".join(map(visible_name, self.behaviors))
            if absent := [name for name in self._run.settings.behaviors if name not in self.behaviors]:
                logger.warning(
                    "The config has settings for %s, but the game has shown only %s.", ", ".join(absent), shown
                )
            if absent := [name for name in self._curriculum.behaviors if name not in self.behaviors]:
                logger.warning("A lesson waits on %s, but the game has shown only %s.", ", ".join(absent), shown)
            if len(self._self_play.teams) == 1 and not self._run.inference:
                logger.warning(
                    "self_play is set, but all agents of %s are in team %d, so there is no opponent and no ELO. Give "
                    "the other side another Team Id in its Behavior Parameters, or remove self_play.",
                    *(", ".join(self._self_play.pools), *self._self_play.teams),
                )

    def measure_progress(self) -> Progress:
        runs, collectors = self.behaviors.values(), self.collectors
        behaviors = tuple(
            BehaviorProgress(
                each.trainer.name, each.trainer.step, each.trainer.settings.max_steps, tuple(each.tracker.rewards)
            )
            for each in runs
        )
        learning = sum(each.trainer.counters.blocking_seconds for each in runs)
        seconds = {"game": collectors.game_seconds, "acting": collectors.acting_seconds, "learning": learning}
        seconds["saving"] = self._saving.seconds
        seconds["other"] = max(0.0, time.perf_counter() - self._began - sum(seconds.values()))
        return Progress(behaviors, collectors.decisions, MappingProxyType(seconds))

    def _save_at_stop(self) -> None:
        self.save()
        for name, behavior_run in () if self._run.inference else self.behaviors.items():
            logger.info("%s is saved, and its model is %s", name, behavior_run.tracker.checkpoints.last_model)

    def _add_team(self, behavior: Behavior, agents: int) -> None:
        settings, name = self._run.settings, behavior.name
        logger.info("Connected new brain: %s", behavior.key)  # upstream's line, which users' programs wait for
        foreseen = chosen(settings.behavior(name), behavior.spec, Scene())
        self._compilation.start(kernels.for_sensors(behavior.spec, foreseen, not self._run.inference))
        self._compilation.wait(self._stop)
        if self._stop.is_set():
            return
        if not self.behaviors:
            self.collectors.game_seconds = 0.0  # the wait for the first record is not the game's time
            self.collectors.spare_a_core(lambda: any(each.trainer.runner.working for each in self.behaviors.values()))
            self._began = time.perf_counter()
            self._awaited_until = time.monotonic() + settings.env_settings.timeout_wait
        learning_team = self._self_play.learning
        if name not in self.behaviors:
            assert self.collectors.hello is not None
            version = settings.paceline.package_version or self.collectors.hello.package_version
            scene = Scene(agents * settings.env_settings.num_envs, competitive=is_competitive(name, self._seen_teams))
            self.behaviors[name] = open_behavior(behavior, self._context, version, scene)
            self._awaited.discard(name)
            self.diagnosis.watch(self.behaviors[name].trainer)
        behavior_run = self.behaviors[name]
        check_team(behavior, behavior_run.trainer.runner.spec)
        team = self.collectors.add_team(behavior, behavior_run.trainer)
        behavior_run.trainer.teams.append(team)
        self._teams[behavior.key] = team, behavior_run
        if name in self._self_play.pools:
            self._self_play.join(behavior.team)
            self._assign_policy(team, behavior_run)
            if learning_team not in (None, self._self_play.learning):  # its checkpoint is newer than its opponents'
                self._change_teams()
        for other, each in self.behaviors.items():
            if is_competitive(other, self._seen_teams):
                self._choose_again(each, dataclasses.replace(each.scene, competitive=True))
        self._check_done()

    def _follow_scene(self, behavior_run: BehaviorRun, team: TeamSource) -> None:
        """Tell an algorithm that chooses its own settings what the run has found out."""
        trainer, codes = behavior_run.trainer, self.diagnosis.new_codes(behavior_run.trainer.name)
        if codes or team.recorder.grouped > behavior_run.scene.grouped:
            self._choose_again(behavior_run, with_findings(behavior_run.scene, team.recorder.grouped, codes))
        if trainer.step and not behavior_run.announced:
            behavior_run.announced = True
            announce(trainer.name, trainer.settings, behavior_run.scene, behavior_run.tracker.checkpoints.folder)

    def _choose_again(self, behavior_run: BehaviorRun, scene: Scene) -> None:
        trainer, before, behavior_run.scene = behavior_run.trainer, behavior_run.scene, scene
        given, spec = self._run.settings.behavior(trainer.name), trainer.runner.spec
        settings = chosen(given, spec, scene)
        if settings == chosen(given, spec, before) or not trainer.training:
            return
        if settings.self_play and trainer.name not in self._self_play.pools:
            elo = settings.self_play.initial_elo
            self._self_play.enter(trainer.name, settings.self_play, trainer.snapshot, trainer.step, elo, {})
            for team in trainer.teams:
                self._self_play.join(team.behavior.team)
        self.change_settings(trainer.name, settings.model_copy(update={"max_steps": trainer.settings.max_steps}))
        behavior_run.announced = False

    def _renew_teams(self, behavior_run: BehaviorRun) -> None:
        """Give a behavior's teams the network that its trainer has changed to."""
        trainer = behavior_run.trainer
        trainer.teams_outdated = False
        if pool := self._self_play.pools.get(trainer.name):
            pool.restart(trainer.snapshot)
        for index, old in enumerate(trainer.teams):
            trainer.teams[index] = team = self.collectors.add_team(old.behavior, trainer)
            self._teams[old.behavior.key] = team, behavior_run
            if pool:
                self._assign_policy(team, behavior_run)

    def _train(self, team: TeamSource, behavior_run: BehaviorRun) -> None:
        trainer, episodes = behavior_run.trainer, team.episodes
        if not team.learning:
            if team.recorder.closed_steps:
                self._count_opponent(team, behavior_run)
            return
        rated = trainer.name in self._self_play.pools
        if episodes:
            behavior_run.tracker.record_episodes(episodes, team.recorder.grouped or trainer.settings.group_credit)
            self._context.observers.on_episodes(trainer.name, episodes)
            if rated:
                self._self_play.score(trainer.name, episodes.outcomes)
        step = trainer.step
        trainer.advance()
        if trainer.teams_outdated:
            self._renew_teams(behavior_run)
        if trainer.name in self.diagnosis.previewing:
            self.diagnosis.preview(trainer.name)
        if (episodes or trainer.step != step) and not self._run.inference:
            self._follow_lessons(behavior_run, team)
        if trainer.step != step:
            if rated and self._self_play.advance(trainer.name, trainer.step, trainer.snapshot):
                self._change_teams()
            with self._saving:
                behavior_run.tracker.on_step()
            self._check_done()
        if trainer.settings.algorithm.choose and trainer.training:
            self._follow_scene(behavior_run, team)

    def _follow_lessons(self, behavior_run: BehaviorRun, team: TeamSource) -> None:
        trainer, returns = behavior_run.trainer, team.episodes.returns if team.episodes else None
        if met := self._curriculum.advance(trainer.name, self.timelines[trainer.name].fraction(trainer.step), returns):
            self.send_parameters(reset=any(criteria.require_reset for criteria in met))

    def _set_greeting(self) -> None:
        self.collectors.set_greeting(engine_frames(self._run.settings.engine_settings) + self._curriculum.frames())

    def _assign_policy(self, team: TeamSource, behavior_run: BehaviorRun) -> None:
        """Make a self-play team the learner, or give it an opponent's policy."""
        name, number = team.behavior.name, team.behavior.team
        team.learning = number == self._self_play.learning
        self._self_play.pools[name].latest = behavior_run.trainer.snapshot
        team.load(behavior_run.trainer.snapshot if team.learning else self._self_play.choose_opponent(name, number))

    def _count_opponent(self, team: TeamSource, behavior_run: BehaviorRun) -> None:
        name, steps = behavior_run.trainer.name, team.recorder.closed_steps
        team.recorder.discard()
        if self._self_play.is_forfeited(name, steps):
            self._change_teams()
        elif self._self_play.swap_is_due(name, steps):
            for each in behavior_run.trainer.teams:
                self._assign_policy(each, behavior_run)

    def _change_teams(self) -> None:
        for name in self._self_play.pools:
            behavior_run = self.behaviors[name]
            behavior_run.trainer.submit()
            for team in behavior_run.trainer.teams:
                team.recorder.discard()
                team.episodes = None
                self._assign_policy(team, behavior_run)
        self.collectors.reset()

    def _record_game_statistics(self, player: int, data: bytes) -> None:
        for key, value, aggregation in read_stats(data):
            if aggregation != LATEST or player == 0:
                for behavior_run in self.behaviors.values():
                    behavior_run.tracker.record_game_statistic(key, value, aggregation)

    def _check_done(self) -> None:
        target = self._run.settings.paceline.stop_at_reward
        for name, behavior_run in self.behaviors.items():
            reward = behavior_run.tracker.current_reward
            reached = target is not None and reward is not None and reward >= target
            if reached and behavior_run.trainer.training and not self._curriculum.waits_on(name):
                logger.info("%s has reached a mean reward of %.3f (--stop-at-reward).", name, reward)
                behavior_run.trainer.frozen = True
        training = any(each.trainer.training and not self.plateau_of(name) for name, each in self.behaviors.items())
        self._done = not (training or self._awaited or self._run.inference)

    def _watch_clock(self, now: float) -> None:
        self.progress = self.measure_progress()
        if any(behavior_run.tracker.rewards for behavior_run in self.behaviors.values()):
            self.check_names()
        for behavior_run in self.behaviors.values():
            with self._saving:
                behavior_run.tracker.watch_clock(now)
        if self._awaited and now > self._awaited_until:
            self._awaited.clear()
            self._check_done()
