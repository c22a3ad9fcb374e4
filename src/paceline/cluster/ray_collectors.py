"""All of a run's collectors on Ray, which the loop serves as it would one in its own process.

Each collector has two requests in flight, so it plays the second while the first one's chunks travel. After an update,
learners get no data until all rounds from before it have arrived, so no round is two updates behind.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

import ray

from paceline.cluster.collector_handle import Call, CollectorHandle
from paceline.cluster.errors import ClusterError
from paceline.cluster.messages import CollectRequest, CollectResult, LaunchSetup
from paceline.cluster.placement import Share
from paceline.collection.protocols import Served, TeamTrainer
from paceline.core.clips import Clip
from paceline.core.errors import PlayerError
from paceline.core.spec import Behavior
from paceline.players.memory_meter import PlayerMemory
from paceline.wire.handshake import Hello

if TYPE_CHECKING:
    from paceline.cluster.remote_team import RemoteTeam

logger = logging.getLogger(__name__)

REQUESTS_IN_FLIGHT = 2
MAX_LAG = 1  # updates
POLL_SECONDS = 0.1
PATIENCE_SECONDS = 5.0  # for a collector whose stale rounds delay the others
PLACEMENT_SECONDS = 15.0  # before a collector that has no node is mentioned
CLOSE_SECONDS = 6.0


class RayCollectors:
    """The `Collectors` of a run."""

    def __init__(self, launch_setup: LaunchSetup, shares: list[Share]) -> None:
        self.decisions = self.exchanges = 0
        self.game_seconds = self.acting_seconds = 0.0
        self._greeting = b""
        self.hello: Hello | None = None
        self._settings, launches = launch_setup.settings.env_settings, itertools.count()
        self._handles = [CollectorHandle(launch_setup, share, launches) for share in shares]
        self._teams: dict[str, RemoteTeam] = {}  # by wire key
        self._arrived: list[tuple[CollectorHandle, Call, CollectResult]] = []  # and held back from the learners
        self._new_teams: dict[Behavior, int] = {}
        self._memory: dict[int, PlayerMemory] = {}  # by player, since `measure_memory` was called
        self._clip: Clip | None = None
        self._clip_of: str | None = None  # for the next request
        self._epoch = 0  # counts lessons and resets
        self._acting_share = 0.0  # of the latest round
        self._stale_wait = 0.0  # seconds spent waiting for stale rounds since one last arrived
        self._placed = monotonic()  # when a collector last had a node

    def serve(self) -> Served:
        """Receive one result. The wait for it counts as game or acting time, in the collectors' proportion."""
        began = monotonic()
        for handle in self._handles:  # only now, so that the requests carry the newest policy
            while handle.started and len(handle.calls) < REQUESTS_IN_FLIGHT:
                self._request(handle)
        self._check_placement(began)
        late = self._late_handles()
        handles = {
            handle.calls[0].answer: handle
            for handle in sorted(late or self._handles, key=lambda one: one.calls[0].time)
        }
        ready, _ = ray.wait(list(handles), timeout=POLL_SECONDS)
        waited = monotonic() - began
        self._stale_wait = self._stale_wait + waited if late and not ready else 0.0
        if ready:
            self._receive(handles[ready[0]])
        elif self._stale_wait > PATIENCE_SECONDS:
            for handle in late:
                handle.overdue = True
                logger.warning(
                    "%s does not answer. The run goes on, and drops what it played with old weights.", handle
                )
        served = Served() if late and self._late_handles() else self._unpack()
        if self.decisions:
            self.game_seconds += waited * (1 - self._acting_share)
            self.acting_seconds += monotonic() - began - waited * (1 - self._acting_share)
        served.new_teams, self._new_teams = self._new_teams, {}
        return served

    def add_team(self, behavior: Behavior, trainer: TeamTrainer) -> RemoteTeam:
        from paceline.cluster.remote_team import RemoteTeam  # imports PyTorch, which loads while the collectors start

        self._teams[behavior.key] = RemoteTeam(behavior, trainer)
        for handle in self._handles:
            if behavior.key in handle.states:
                handle.states[behavior.key] = None
        for call in [*(call for each in self._handles for call in each.calls), *(call for _, call, _ in self._arrived)]:
            call.states.pop(behavior.key, None)  # what the team's earlier policy plays is dropped
        return self._teams[behavior.key]

    def set_greeting(self, data: bytes) -> None:
        self._greeting = data

    def spare_a_core(self, needed: Callable[[], bool]) -> None:
        """Nothing to do: this process sleeps while it waits for Ray's collectors."""

    def send(self, data: bytes) -> None:
        self._epoch += 1
        for handle in self._handles:
            handle.side += data * handle.started  # one that starts later has the greeting

    def reset(self) -> None:
        self._epoch += 1
        for handle in self._handles:
            handle.reset = True

    def measure_memory(self) -> list[PlayerMemory]:
        measured, self._memory = self._memory, {}
        return list(measured.values())

    def record_clip(self, behavior: str) -> None:
        self._clip_of = behavior

    def take_clip(self) -> Clip | None:
        clip, self._clip = self._clip, None
        return clip

    def usage(self) -> tuple[float, int]:
        try:
            answers = ray.get([handle.actor.usage.remote() for handle in self._handles if handle.started])
        except ray.exceptions.RayError as error:
            raise PlayerError(
                "A collector died while it was being timed. Check the memory of its node, or use fewer players."
            ) from error
        return sum(seconds for seconds, _ in answers), sum(size for _, size in answers)

    def close(self) -> None:
        """Ask each collector to close its players, then kill the actors, which ends any players that remain."""
        with contextlib.ExitStack() as endings:
            for handle in self._handles:
                endings.callback(ray.kill, handle.actor)
            if closing := [
                handle.actor.close.remote() for handle in self._handles if handle.node and not handle.overdue
            ]:
                ray.wait(closing, num_returns=len(closing), timeout=CLOSE_SECONDS)

    def _late_handles(self) -> list[CollectorHandle]:
        """The collectors with a pending round that would exceed `MAX_LAG` at the next update."""
        return [handle for handle in self._handles if not handle.overdue and self._oldest(handle) >= MAX_LAG]

    def _oldest(self, handle: CollectorHandle) -> int:
        return max(map(self._lag, handle.calls), default=0)

    def _lag(self, call: Call) -> int:
        return max((self._teams[key].lag(states) for key, states in call.states.items()), default=0)

    def _receive(self, handle: CollectorHandle) -> None:
        if (received := handle.receive()) is None:
            for team in self._teams.values():
                team.recorder.open.pop(handle.share.number, None)
            return
        call, result = received
        self.hello, self._clip = result.hello or self.hello, result.clip or self._clip
        self._memory |= {player.number: player for player in result.memory}
        if not (handle.overdue and self._lag(call) > MAX_LAG):
            self._arrived.append((handle, call, result))
        for behavior, agents in result.new_teams.items():
            if behavior.key not in self._teams:
                self._new_teams[behavior] = agents
            handle.states.setdefault(behavior.key, None)
        handle.overdue = handle.overdue and self._oldest(handle) > MAX_LAG

    def _request(self, handle: CollectorHandle) -> None:
        share = len(handle.share.players) / self._settings.num_envs
        states = {key: self._teams[key].state() for key in handle.states}
        teams = {key: self._teams[key].request(states[key], handle.states[key], share) for key in states}
        clip_of, self._clip_of = self._clip_of, None
        handle.play(CollectRequest(teams, self._greeting, handle.side, handle.reset, clip_of), states, self._epoch)

    def _unpack(self) -> Served:
        served, keys = Served(), set[str]()
        for team in self._teams.values():
            team.episodes = None
        for handle, call, result in self._arrived:
            self.decisions += result.decisions
            self.exchanges += result.exchanges
            self._acting_share = result.acting_share
            served.players += result.players
            served.side += result.side
            for key, team_result in result.team_results.items():
                if key in call.states:
                    self._teams[key].gather(
                        handle.share.number, team_result, call.states[key], call.epoch == self._epoch
                    )
                    keys.add(key)
        self._arrived, served.teams = [], sorted(keys)
        return served

    def _check_placement(self, now: float) -> None:
        for handle in self._handles:
            if handle.node:
                self._placed = now
            elif not handle.warned and now > handle.created + PLACEMENT_SECONDS:
                handle.warned = True
                logger.warning("%s is waiting for a node with %g free core(s).", handle, handle.share.cores)
        self._placed = max(self._placed, *(handle.created for handle in self._handles))
        if now > self._placed + self._settings.timeout_wait and not self._has_result():
            raise ClusterError(
                f"No node has had enough free cores for a collector in {self._settings.timeout_wait} s: each needs "
                f"{self._handles[0].share.cores:g} free core(s). `ray status` shows what is taken. "
                "Add a node or end other jobs; to wait longer for one, raise --timeout-wait."
            )

    def _has_result(self) -> bool:
        return bool(ray.wait([handle.calls[0].answer for handle in self._handles], timeout=0)[0])
