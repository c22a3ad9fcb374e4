"""Shares the cores between an actor's and a critic's work. The two have no parameter in common."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeAlias

import numpy as np
import torch

from paceline.algorithms.learner import Report
from paceline.algorithms.threads import library_threads

Job: TypeAlias = Callable[[Report], None]
Both: TypeAlias = Callable[[list[Callable[[], float]]], list[float]]


class Pair:
    """The critic's jobs keep their order, so a run learns the same however they are timed.

    The players need only the actor. So a critic that *trails* works on in a second thread while they play.
    """

    def __init__(self, cores: int, heavy: bool, fused: bool, may_trail: bool) -> None:
        self._cores, self._threads = cores, cores if heavy else 1
        # Light kernels are over too soon to gain, and many cores do more by dividing each product.
        self._trails = may_trail and cores > 1 and (heavy or not fused) and self._threads < 4
        self._actor_first = self._trails and fused  # on both cores; the critic's kernels then need no interpreter
        self._second = ThreadPoolExecutor(1)  # one lasting thread keeps its heap and its libraries' scratch space warm
        self._jobs: deque[Future[Report]] = deque()

    @property
    def trailing(self) -> bool:
        return bool(self._jobs)

    def judge(self, job: Job, report: Report) -> None:
        """Work of the critic's that nothing waits for before the next update."""
        if not self._trails:
            job(report)
            return
        while self._jobs and self._jobs[0].done():
            report.include(self._jobs.popleft().result())
        self._start(job)

    def fit(self, actor: Job, critic: Job | None, report: Report) -> None:
        if critic is None or self._cores == 1:
            with library_threads(self._threads):
                for job in filter(None, (critic, actor)):
                    job(report)
        elif self._actor_first:
            actor(report)
            self._start(critic)
        else:
            with library_threads(self._threads // 2):
                self._start(critic, torch.get_num_threads())
                try:
                    actor(report)
                finally:
                    if not self._trails:
                        self.settle(report)

    def both(self, halves: list[Callable[[], float]]) -> list[float]:
        """Parts of the actor's work: side by side, if the critic waits its turn."""
        if not self._actor_first:
            return [half() for half in halves]
        others = [self._second.submit(half) for half in halves[1:]]
        return [halves[0](), *(other.result() for other in others)]

    def settle(self, report: Report) -> None:
        """Wait for the critic."""
        while self._jobs:
            while wait([self._jobs[0]], timeout=0.2).not_done:  # Windows delivers no Ctrl-C during an endless wait
                pass
            report.include(self._jobs.popleft().result())

    def _start(self, job: Job, threads: int = 1) -> None:
        self._jobs.append(self._second.submit(_reported, job, threads))


def _reported(job: Job, threads: int) -> Report:
    torch.set_num_threads(threads)
    report = Report()
    with np.errstate(all="ignore"):  # the rollback tells of values that are not finite
        job(report)
    return report
