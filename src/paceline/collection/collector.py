"""Serves the players: all ready agents get actions from one pass of the policy, and are then recorded on the tape."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

import torch

from paceline.collection.clip_recorder import ClipRecorder
from paceline.collection.invalid_records import InvalidRecordWatch
from paceline.collection.protocols import Served, TeamSetup, TeamTrainer
from paceline.core.clips import Clip
from paceline.core.spec import Behavior
from paceline.experience.recorder import Episodes, Recorder
from paceline.inference.actor import Actor, Snapshot
from paceline.nets.policy import Policy
from paceline.players.cameras import CameraWatch
from paceline.players.memory_meter import PlayerMemory
from paceline.players.pool import Pool, Round
from paceline.wire.handshake import Hello


@dataclass(slots=True, eq=False)
class TeamCollector:
    """The actor and the recorder of one team of one behavior. It implements `TeamSource`."""

    behavior: Behavior
    actor: Actor
    recorder: Recorder
    cameras: CameraWatch
    recurrent: bool
    learning: bool = True
    entropy: float = 0.0
    decisions: int = 0
    episodes: Episodes | None = None
    invalid: InvalidRecordWatch = field(default_factory=InvalidRecordWatch)

    def load(self, snapshot: Snapshot) -> None:
        self.actor.load(snapshot)


class Collector:
    """Implements `Collectors` for the players of one pool."""

    def __init__(self, pool: Pool, players: int) -> None:
        self.teams: dict[str, TeamCollector] = {}  # by wire key
        self.decisions = self.exchanges = 0
        self.game_seconds = self.acting_seconds = 0.0
        self._pool, self._players = pool, players
        self._clips = ClipRecorder()
        pool.limit_values()
        self._held: Round | None = None  # unanswered, because it has agents of a new team

    def serve(self) -> Served:
        """One exchange with each ready player. The replies leave first, so recording overlaps the game's next step."""
        began = perf_counter()
        ready, self._held = self._held or self._pool.poll(), None
        arrived = perf_counter()
        self.game_seconds += arrived - began
        if ready.restarted:
            for team in self.teams.values():
                team.recorder.forget(ready.restarted)
        if not ready.players:
            return Served([], [], ready.side, ready.editor_stopped)
        keys = [steps.behavior for steps in ready.steps]
        if new := [steps for steps in ready.steps if steps.behavior not in self.teams]:
            self._held, behaviors = ready, self._pool.behaviors
            return Served(new_teams={behaviors[one.behavior]: -(-len(one) // len(ready.players)) for one in new})

        actions, played = {}, []
        for steps in ready.steps:
            team, decisions, memory = self.teams[steps.behavior], None, None
            if steps.asking:
                memory = team.recorder.recall(steps) if team.recurrent else None
                decisions = team.actor.decide(steps, memory)
                actions[steps.behavior] = decisions.actions
            played.append((team, steps, decisions, memory))
        chosen = perf_counter()
        self._pool.answer(actions)
        answered = perf_counter()
        self.game_seconds += answered - chosen  # with no core to spare, a player runs as soon as its reply is sent

        for team, steps, decisions, memory in played:
            team.episodes = team.recorder.record(steps, decisions, memory)
            team.cameras.see(steps)
            if steps.non_finite is not None:
                team.invalid.check(self._pool, steps.behavior, team.recorder.recorded_steps)
            if decisions and team.learning:
                team.entropy += decisions.entropy
                team.decisions += steps.asking
                if self._clips.wanted:
                    self._clips.see(team.behavior, steps, decisions.actions)
            self.decisions += steps.asking
        self.exchanges += 1
        self.acting_seconds += chosen - arrived + perf_counter() - answered
        return Served(ready.players, keys, ready.side, ready.editor_stopped)

    def add_team(self, behavior: Behavior, trainer: TeamTrainer) -> TeamCollector:
        team = self.open_team(behavior, trainer.team_setup())
        team.load(trainer.snapshot)
        return team

    def open_team(self, behavior: Behavior, setup: TeamSetup) -> TeamCollector:
        """The team's policy has random weights until it loads a snapshot."""
        policy, length = Policy(setup.spec, setup.policy), setup.policy.network.sequence_length
        memory_size = policy.body.memory_size
        recorder = Recorder(setup.spec, self._players, setup.horizon, memory_size, length, setup.number)
        if behavior.key in self.teams:
            recorder.continue_episodes(self.teams[behavior.key].recorder)
        actor = Actor(policy, setup.rng, torch.device(setup.device), bfloat16=setup.bfloat16)
        self.teams[behavior.key] = TeamCollector(behavior, actor, recorder, CameraWatch(behavior), bool(memory_size))
        return self.teams[behavior.key]

    @property
    def hello(self) -> Hello | None:
        return self._pool.hello

    def set_greeting(self, data: bytes) -> None:
        self._pool.greeting = data

    def send(self, data: bytes) -> None:
        self._pool.send(data)

    def reset(self) -> None:
        self._pool.reset()

    def spare_a_core(self, needed: Callable[[], bool]) -> None:
        self._pool.spare_a_core(needed)

    def measure_memory(self) -> list[PlayerMemory]:
        return self._pool.memory_meter.read()

    def record_clip(self, behavior: str) -> None:
        self._clips.start(behavior)

    def take_clip(self) -> Clip | None:
        return self._clips.take()

    def usage(self) -> tuple[float, int]:
        players = self._pool.processes
        return sum(player.cpu_seconds() for player in players), sum(player.memory() for player in players)
