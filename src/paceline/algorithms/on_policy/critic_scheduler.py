"""Divides the cores between the actor's and the critic's updates, which have no parameter in common."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import TypeAlias

import numpy as np
import torch

from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.common.threads import library_threads, wait_for

Job: TypeAlias = Callable[[Metrics], None]


@dataclass(frozen=True)
class ThreadPlan:
    """It follows from counts of cores and players and from the networks' sizes, and never from a timing."""

    actor: int = 1  # threads of the fused kernels
    critic: int = 1
    libraries: int = 1  # threads of PyTorch, for each of the two
    side_by_side: bool = False  # the critic starts when the actor does, and not after it
    asynchronous: bool = False  # the critic goes on while the players play
    head_start: int = 0  # if not 0, the actor takes the first half of its steps alone, on so many threads


def fused_plan(actor: int, critic: int, cores: int, spare: int, few_rows: bool = False) -> ThreadPlan:
    """`actor` and `critic` are the threads that each could use. `spare` cores stay free while the players play.

    Each thread has a cost for every weight. With `few_rows` in a minibatch that counts for much, so the actor leaves
    the critic its cores, but only after a head start: the critic can then finish while the players play.
    """
    if critic > 1 and 2 * spare >= cores > 1:  # a smaller critic is done as soon as the actor is
        critic = min(critic, spare, max(1, cores // 2) if few_rows else cores)
        alone, actor = min(actor, cores), min(actor, cores - critic * few_rows)
        head_start = alone if alone >= 2 * actor else 0
        return ThreadPlan(actor, critic, side_by_side=actor + critic <= cores, asynchronous=True, head_start=head_start)
    actor = min(actor, max(1, cores // 2))
    return ThreadPlan(actor, min(critic, max(1, cores - actor)), side_by_side=cores > 1)


def pytorch_plan(heavy: bool, shared: bool, cores: int, spare: int) -> ThreadPlan:
    """With `shared`, there is one network. On four cores or more, a `heavy` one gains more from PyTorch's threads."""
    threads = cores if heavy else 1
    if shared or cores == 1:
        return ThreadPlan(libraries=threads)
    return ThreadPlan(libraries=max(1, threads // 2), side_by_side=True, asynchronous=spare > 0 and threads < 4)


class CriticScheduler:
    """The critic's jobs keep their order, so a run learns the same however they are timed.

    The players need only the actor. An asynchronous critic therefore learns in a second thread while they play.
    """

    def __init__(self, plan: ThreadPlan, stop: Event | None) -> None:
        self._plan, self._stop, self.asynchronous = plan, stop or Event(), plan.asynchronous
        self._second = ThreadPoolExecutor(1)  # one lasting thread keeps its heap and its libraries' scratch space warm
        self._jobs: deque[Future[Metrics]] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def running(self) -> bool:
        return bool(self._jobs) and not self._jobs[-1].done()

    def run_critic_job(self, job: Job, metrics: Metrics) -> None:
        """Run work of the critic's whose result is not needed before the next update."""
        if not self.asynchronous:
            job(metrics)
            return
        while self._jobs and self._jobs[0].done():
            metrics.include(self._jobs.popleft().result())
        self._start(lambda own: None if self._stop.is_set() else job(own))  # a whole buffer can be waiting

    def fit(self, actor: Job, critic: Job | None, metrics: Metrics) -> None:
        with library_threads(self._plan.libraries):
            if critic and self._plan.side_by_side:
                self._start(critic, torch.get_num_threads())
            try:
                actor(metrics)
            finally:
                if not self.asynchronous:
                    self.wait(metrics)
            if critic and not self._plan.side_by_side:
                self.run_critic_job(critic, metrics)

    def wait(self, metrics: Metrics) -> None:
        """Wait for the critic."""
        wait_for(self._jobs)
        while self._jobs:
            metrics.include(self._jobs.popleft().result())

    def cancel(self) -> None:
        """Drop the critic's jobs, and wait for the one that has begun."""
        self._jobs = deque(job for job in self._jobs if not job.cancel())
        wait_for(self._jobs)
        self._jobs.clear()

    def _start(self, job: Job, threads: int = 1) -> None:
        self._jobs.append(self._second.submit(_reported, job, threads))


def _reported(job: Job, threads: int) -> Metrics:
    torch.set_num_threads(threads)
    metrics = Metrics()
    with np.errstate(all="ignore"):  # the rollback reports values that are not finite
        job(metrics)
    return metrics
