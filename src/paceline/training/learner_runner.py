"""Runs a learner, in the loop's thread or in its own. Nothing else touches a learner once it is running."""

import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import Any

import numpy as np
import torch

from paceline.algorithms.base import DataSchedule, Learner
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.common.threads import wait_for
from paceline.config.network import PolicyConfig
from paceline.core.errors import PacelineError
from paceline.experience.tape import Tape
from paceline.inference.actor import Snapshot, snapshot_of
from paceline.results.checkpoints.checkpoint_file import Checkpoint
from paceline.training.rollback import Rollback, is_finite
from paceline.training.state import checkpoint_of
from paceline.training.transfer.handover import Handover
from paceline.training.transfer.sample import ObservationSample

logger = logging.getLogger(__name__)

MAX_ROLLBACKS = 10  # in a row


@dataclass(slots=True)
class LearnerResult:
    metrics: Metrics
    snapshot: Snapshot | None  # if the policy changed
    schedule: DataSchedule
    add_seconds: float
    update_seconds: float
    handed_over: bool = False  # a teacher has played so far, and now the learner's own policy and schedule hold


class LearnerRunner:
    def __init__(
        self, name: str, learner: Learner, threaded: bool, stop: Event, handover: Handover | None = None
    ) -> None:
        """With `threaded`, a result is available as soon as it is ready, so timing decides when players get it."""
        self._handover = handover = handover or Handover(name, learner)
        self.spec, self._sample = learner.policy.spec, ObservationSample(learner.policy.spec)
        self.first_snapshot, self.first_schedule = snapshot_of(handover.policy), handover.schedule
        self._name, self._learner, self._stop = name, learner, stop
        self._rollback, self._rollbacks = Rollback(learner), 0
        self._delays = learner.schedule.max_lag > 0 and not threaded  # results wait for the next update
        self._thread = ThreadPoolExecutor(1, name, torch.set_num_threads, (1,)) if threaded or self._delays else None
        self._update: Future[LearnerResult] | None = None  # the latest
        self._updated, self._seconds = False, 0.0  # the work since the last check for finite values
        self._pending: deque[Future[LearnerResult]] = deque()
        self._delayed: list[Future[LearnerResult]] = []

    @property
    def policy_config(self) -> PolicyConfig:
        """Describes the policy that plays, which is an old one while that is distilled into the learner's."""
        return self._handover.policy.config

    @property
    def updating(self) -> bool:
        return self._update is not None and not self._update.done()

    @property
    def working(self) -> bool:
        """Whether the learner is using a core just now, in another thread."""
        background, latest = self._learner.background, self._delayed or self._pending
        if background is not None and getattr(background, "running", background.busy):
            return True
        return bool(latest) and not latest[-1].done()

    @property
    def adds_in_background(self) -> bool:
        return self._thread is None and self._background_busy

    def submit(self, chunks: list[Tape], update_at: int | None) -> None:
        """Add the chunks, then update if a step is given. An update first waits for the last, which bounds the lag."""
        if self._thread is None or self._handover.teacher is not None:  # a teacher's chunks must not be left queued
            self._pending.append(_finished(self._work(chunks, update_at)))
            return
        if update_at is not None:
            self.wait(release=True)
        future = self._thread.submit(self._work, chunks, update_at)
        (self._delayed if self._delays else self._pending).append(future)
        if update_at is not None:
            self._update = future

    def results(self) -> Iterator[LearnerResult]:
        """Take the available results, oldest first. An error in the learner's thread is raised here."""
        while self._pending and self._pending[0].done():
            yield self._pending.popleft().result()

    def wait(self, release: bool = False) -> None:
        """Wait until the learner is idle. With `release`, results that wait for the next update become available."""
        wait_for([*self._pending, *self._delayed])
        if self._background_busy:
            (self._delayed if self._delays else self._pending).append(_finished(self._work([], None, finish=True)))
        if release:
            self._pending += self._delayed
            self._delayed = []

    def checkpoint(self, step: int, facts: dict[str, Any]) -> tuple[Checkpoint, Snapshot]:
        """The learner's state, and the policy in it. Call `wait` first."""
        state = checkpoint_of(self._learner, step, facts | {"observations": self._sample.tensors()})
        self._handover.amend(state)
        return state, snapshot_of(self._handover.policy)

    def save_data(self, folder: Path) -> None:
        """Let the learner write what is too large for a checkpoint. Call `wait` first."""
        self._learner.save(folder)

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(cancel_futures=True)
        self._discard()

    @property
    def _background_busy(self) -> bool:
        return self._learner.background is not None and self._learner.background.busy

    @np.errstate(all="ignore")  # the rollback reports values that are not finite
    def _work(self, chunks: list[Tape], update_at: int | None, finish: bool = False) -> LearnerResult:
        learner, metrics, began = self._handover, Metrics(), perf_counter()
        teacher = learner.teacher
        for chunk in chunks:
            if not self._stop.is_set():  # a learner's thread can have a whole buffer of chunks queued
                self._sample.add(chunk)
                learner.add(chunk, metrics)
        added = perf_counter()
        if update_at is not None and (not self._background_busy or self._check(metrics)):
            learner.update(update_at, metrics, self._stop)
            self._updated = True
        metrics.read()
        self._seconds += perf_counter() - began
        changed = update_at is not None or (bool(chunks) and learner.policy.network.normalize)
        if finish or not self._background_busy or (changed and not is_finite(learner.policy)):
            changed |= not self._check(metrics)
        snapshot = snapshot_of(learner.policy) if changed else None
        seconds = added - began, perf_counter() - added
        return LearnerResult(metrics, snapshot, learner.schedule, *seconds, learner.teacher is not teacher)

    def _check(self, metrics: Metrics) -> bool:
        """Wait for background work, then roll back and return False if anything since the last check is not finite."""
        if self._learner.background:
            self._learner.background.wait(metrics)
        updated, seconds, self._updated, self._seconds = self._updated, self._seconds, False, 0.0
        finite = self._rollback.check(updated, seconds)
        if not finite:
            metrics.clear()
            self._discard()
            self._report_rollback()
        elif updated:
            self._rollbacks = 0
        return finite

    def _discard(self) -> None:
        if self._learner.background:
            self._learner.background.cancel()
        self._learner.discard()

    def _report_rollback(self) -> None:
        self._rollbacks += 1
        remedy = "Look for huge rewards or observations, or lower learning_rate."
        if self._rollbacks >= MAX_ROLLBACKS:
            raise PacelineError(f"{self._name}: {MAX_ROLLBACKS} updates in a row were not finite. {remedy}")
        logger.warning("%s: an update was not finite (NaN or infinity), so it was rolled back. %s", self._name, remedy)


def _finished(result: LearnerResult) -> Future[LearnerResult]:
    future: Future[LearnerResult] = Future()
    future.set_result(result)
    return future
