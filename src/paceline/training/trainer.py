"""Trains one behavior: counts its steps, passes closed trajectories to the learner, and publishes the policy."""

import itertools
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from paceline.collection.cutter import TrajectoryCutter
from paceline.collection.observers import Observers
from paceline.collection.protocols import TeamSetup, TeamSource, TrajectoryStore
from paceline.config.settings import BehaviorSettings
from paceline.results.stats.statistics import Statistics
from paceline.training.learner_runner import LearnerResult, LearnerRunner

ROUNDS_PER_SWAP = 8  # collection rounds per self-play opponent, so that most results go to the right opponent
TAPER = 4  # rounds shrink by this factor as a buffer fills, since those under way at the update use old weights


@dataclass(slots=True)
class UpdateCounters:
    """The work that this process has done for a behavior."""

    updates: int = 0
    gradient_steps: int = 0
    samples: int = 0
    add_seconds: float = 0.0
    update_seconds: float = 0.0
    blocking_seconds: float = 0.0  # for which the players waited


class Trainer:
    """Implements `TeamTrainer`."""

    def __init__(
        self,
        name: str,
        settings: BehaviorSettings,
        runner: LearnerRunner,
        step: int,
        statistics: Statistics,
        observers: Observers,
        rng: np.random.Generator,
        acting_device: str,
        inference: bool,
    ) -> None:
        self.name, self.settings, self.runner, self.step = name, settings, runner, step
        self.acting_device = acting_device
        self.teams: list[TeamSource] = []
        self.snapshot, self.schedule = runner.first_snapshot, runner.first_schedule
        self.counters = UpdateCounters()
        self.teams_outdated = False  # they have another network than `snapshot`, so the loop must add them again
        self.frozen = inference  # the behavior plays on, but learns no more
        self._statistics, self._observers, self._rng = statistics, observers, rng
        self._cutter, self._recorder_numbers = TrajectoryCutter(name, settings), itertools.count()
        self._submitted_step = step  # `step`, less the closed steps that the recorders still hold
        self._buffered = 0  # padded steps submitted since the last update
        self._exchanges = self._stale_exchanges = 0  # since the last update: all, and those that it overlapped

    @property
    def training(self) -> bool:
        return not self.frozen and self.step <= self.settings.max_steps

    @property
    def version(self) -> int:
        return self.counters.updates

    @property
    def wants_chunks(self) -> bool:
        return self.training or bool(self._observers)

    def team_setup(self) -> TeamSetup:
        policy, rng, number = self.runner.policy_config, self._rng.spawn(1)[0], next(self._recorder_numbers)
        bfloat16 = self.settings.algorithm.bfloat16 and not self.frozen
        return TeamSetup(self.runner.spec, policy, self.schedule.horizon, self.acting_device, rng, number, bfloat16)

    def steps_per_round(self) -> float:
        schedule, recorders = self.schedule, self._recorders()
        steps = min(schedule.chunk_steps, self.settings.summary_freq)
        if self.training and schedule.chunk_steps < schedule.update_steps:
            to_update = schedule.update_steps - self._buffered - sum(recorder.padded_steps for recorder in recorders)
            to_cut = schedule.cut_steps - sum(recorder.open_steps for recorder in recorders)
            steps = min(steps, max(steps // TAPER, min(to_update, to_cut) // TAPER))
        if self.settings.self_play:
            steps = min(steps, self.settings.self_play.swap_steps // ROUNDS_PER_SWAP)
        return max(1, steps) / len(recorders)

    def record_lag(self, updates: int) -> None:
        if self.training:
            self._statistics.add(self.name, "Policy/Collector Lag", [updates])

    def advance(self) -> None:
        """Call after each exchange of a learning team."""
        schedule, recorders = self.schedule, self._recorders()
        waiting = sum(recorder.padded_steps for recorder in recorders)
        due = self._buffered + waiting > schedule.update_steps or self._cutter.cut_if_due(recorders, schedule.cut_steps)
        self.step = self._submitted_step + sum(recorder.closed_steps for recorder in recorders)
        if due or waiting >= schedule.chunk_steps:
            self.submit(update=due)
        self._exchanges += 1
        self._stale_exchanges += self.runner.updating
        self._receive()

    def submit(self, update: bool = False, learn: bool = True) -> None:
        """Pass the learning teams' closed trajectories to the observers and, with `learn`, to the learner."""
        recorders = [recorder for recorder in self._recorders() if recorder.closed_steps]
        self.step = self._submitted_step = self._submitted_step + sum(recorder.closed_steps for recorder in recorders)
        learn = learn and self.training
        if not (learn or self._observers):
            for recorder in recorders:
                recorder.discard()
            return
        began = perf_counter()
        self._buffered = 0 if update else self._buffered + sum(recorder.padded_steps for recorder in recorders)
        chunks = [recorder.take() for recorder in recorders]
        early = learn and update and self.runner.adds_in_background  # the update waits for that, so it starts first
        if early:
            self.runner.submit(chunks, None)
        for chunk in chunks:
            self._observers.on_chunk(self.name, self.step, chunk)
        if learn:
            if update and self.settings.threaded:
                self._statistics.add(self.name, "Policy/Lag", [self._stale_exchanges / max(1, self._exchanges)])
                self._exchanges = self._stale_exchanges = 0
            self.runner.submit([] if early else chunks, self.step if update else None)
        self.counters.blocking_seconds += perf_counter() - began

    def wait(self) -> None:
        """Let the learner finish the submitted work, so that its state can be saved."""
        self.runner.wait(release=not self.training)
        self._receive()

    def replace_runner(self, runner: LearnerRunner, settings: BehaviorSettings) -> None:
        """Go on with another learner. Call `submit` and `wait` first."""
        self.runner.close()
        self.runner, self.settings, self._buffered = runner, settings, 0
        self.snapshot, self.schedule, self.teams_outdated = runner.first_snapshot, runner.first_schedule, True

    def _recorders(self) -> list[TrajectoryStore]:
        return [team.recorder for team in self.teams if team.learning]

    def _receive(self) -> None:
        for result in self.runner.results():
            self._publish(result)

    def _publish(self, result: LearnerResult) -> None:
        self.schedule = result.schedule
        self.teams_outdated |= result.handed_over
        if result.snapshot:
            self.snapshot = result.snapshot
            for team in self.teams:
                if team.learning and not self.teams_outdated:
                    team.load(result.snapshot)
        for tag, values in result.metrics.stats.items():
            self._statistics.add(self.name, tag, values)
        counters = self.counters
        counters.updates += result.metrics.updates
        counters.gradient_steps += result.metrics.gradient_steps
        counters.samples += result.metrics.samples
        counters.add_seconds += result.add_seconds
        counters.update_seconds += result.update_seconds
