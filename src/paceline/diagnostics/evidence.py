"""Gathers, in bounded memory, all that the checks read of one behavior."""

from dataclasses import dataclass, field

import numpy as np

from paceline.core.spec import Spec
from paceline.core.steps import ASKING, INTERRUPTED, Array
from paceline.diagnostics.scores import RandomPlay, Scores, Tally
from paceline.diagnostics.sensors import MOST_FEATURES, Features, changes, value_rows
from paceline.diagnostics.subject import Subject
from paceline.diagnostics.totals import Extremes, RewardValues, rounded
from paceline.diagnostics.tracking import EpisodeTracker, Walk
from paceline.diagnostics.transitions import Layout, Ring, Transitions
from paceline.experience.tape import Tape, trajectories

SAMPLE = 4096  # steps
EVENTS = 1536
ENDINGS = 64
LONG_EPISODE = 6  # steps
OUTLIER = 4.0  # standard deviations from the mean of a reward that varies at every step


@dataclass(slots=True)
class Lasting:
    """The part of the evidence that a resumed run starts with."""

    extremes: list[Extremes]  # by sensor
    scores: Scores = field(default_factory=Scores)
    rewards: RewardValues = field(default_factory=RewardValues)
    effective: list[int] = field(default_factory=list)  # the heads (continuous actions, then branches) with an effect

    @staticmethod
    def blank(spec: Spec) -> "Lasting":
        return Lasting([Extremes.none(sensor.shape[len(sensor.shape) == 2]) for sensor in spec.sensors])


class Evidence:
    def __init__(self, subject: Subject, rng: np.random.Generator, lasting: Lasting | None = None) -> None:
        spec = subject.spec
        self.subject, self.rng, self.features = subject, rng, Features(spec)
        self.lasting = lasting or Lasting.blank(spec)
        self.scores, self.rewards = self.lasting.scores, self.lasting.rewards
        self.step = 0
        self.final = False  # the run is over
        self.has_memory = False
        self.lessons_ahead = False  # a curriculum has yet to change the game
        self.has_rivals = subject.self_play  # another learner shares the game, so a score can fall without a fault
        self.has_mates = False  # so its rewards depend on what other agents do
        self.largest_reward = 0.0  # in size, since this launch, as the game may have been mended
        self.sample_rate = 1.0
        self.rare_features: Array = np.empty(0, np.int64)  # a change in one of these makes a step an event
        self.first_rewards, self.last_rewards = RewardValues(), RewardValues()  # of episodes, since this launch
        self.recent_lengths: Array = np.empty(0)

        heads = spec.continuous + len(spec.branches)
        layout = Layout(len(self.features), spec.continuous + spec.choices, len(spec.sensors), heads)
        self._tracker = EpisodeTracker(layout)
        # The probes could conclude nothing from a sample that leaves out observed values, so few rows are enough.
        self.partial = sum(sensor.size for sensor in subject.spec.sensors if len(sensor.shape) == 1) > MOST_FEATURES
        sizes = (SAMPLE // 4, EVENTS // 8, ENDINGS) if self.partial else (SAMPLE, EVENTS, ENDINGS)
        self._sample, self._events, self._endings = (Ring(layout, size) for size in sizes)
        self._random_play = RandomPlay(subject.random_steps) if subject.untrained else None

    @property
    def decisions(self) -> int:
        """Those that the evidence covers. They are fewer than `step` if an earlier launch left no evidence."""
        return self.rewards.count

    @property
    def sample(self) -> Transitions:
        """A uniform sample of the recent steps."""
        return self._sample.rows

    @property
    def events(self) -> Transitions:
        """Recent steps that led to EndEpisode, earned an unusual reward, or changed a value that seldom changes."""
        return self._events.rows

    @property
    def long_endings(self) -> Transitions:
        """The last steps of recent episodes that did not end at once."""
        return self._endings.rows

    def mixed(self, ordinary: int, events: int = EVENTS) -> Transitions:
        """Up to so many sampled steps and events, with no step twice."""
        sample, rare = self.sample.thinned(ordinary), self.events.thinned(events)
        keys = [each.episode.astype(np.int64) << 32 | each.age.astype(np.int64) for each in (sample, rare)]
        rows = np.flatnonzero(~np.isin(*keys))
        table = np.empty((len(rows) + len(rare), sample.layout.width), np.float32)  # it can be large, so is copied once
        self.sample.table.take(rows * self.sample.stride(ordinary), 0, table[: len(rows)], "clip")
        table[len(rows) :] = rare.table
        return Transitions(sample.layout, table)

    @property
    def open_ages(self) -> Array:
        return self._tracker.open_ages

    def windows(self, share: float, episodes: int = 10) -> list[Tally]:
        """The present lesson's episodes in windows of at least this share of its steps, the latest first.

        Agents that start together end their short episodes first and their long ones in a burst. So a window is also
        long enough for every agent to play the longest episode.
        """
        longest = max((period.longest for period in self.scores.periods[-32:]), default=0)
        steps = max(share * self.scores.lesson_steps, min(longest * len(self.open_ages), self.scores.lesson_steps / 2))
        return self.scores.windows(steps, episodes)

    def add(self, step: int, chunk: Tape) -> None:
        starts, lengths = trajectories(chunk)
        if not len(starts):
            return
        self.step, self.has_memory = step, bool(chunk.memory.shape[1])
        self.has_mates |= bool(chunk.mates.size)
        for sensor, values, extremes in zip(
            self.subject.spec.sensors, chunk.observations, self.lasting.extremes, strict=True
        ):
            extremes.add(value_rows(sensor, values))
        walk, rows = self._walk(chunk, starts, lengths), chunk.steps
        sampled = self.rng.random(len(rows), np.float32) < self.sample_rate
        ending = walk.endings[rows + 1] != ASKING
        terminal = ending & (walk.endings[rows + 1] != INTERRUPTED)
        eventful = self._at_most(terminal | self._unusual(walk, rows), max(128, len(rows) // 8))
        closing = self._at_most(ending & np.repeat(lengths > 2, lengths), 16)
        wanted = np.zeros(len(chunk), bool)
        wanted[rows] = kept = sampled | eventful | closing
        table, ended, first_rows = self._tracker.follow(walk, wanted)

        self._sample.add(table[sampled[kept]])
        self._events.add(table[eventful[kept]])
        self.scores.add(step, ended)
        if self._random_play:
            self.scores.random += self._random_play.among(step, walk.episodes[starts], ended)
        if walk.rewards[first_rows].any():
            self.first_rewards.add(walk.rewards[first_rows])
        if len(ended.ids):
            self._endings.add(table[closing[kept] & (table[:, 0] >= LONG_EPISODE - 1)])
            self.last_rewards.add(ended.last_rewards)
            self.recent_lengths = np.concatenate([self.recent_lengths, ended.lengths])[-512:]

    def _walk(self, chunk: Tape, starts: Array, lengths: Array) -> Walk:
        spec, limit = self.subject.spec, self.subject.action_limit
        actions = np.zeros((len(chunk), spec.continuous + spec.choices), np.float32)
        actions[:, : spec.continuous] = chunk.continuous.clip(-limit, limit) / limit
        if spec.branches:
            choices = chunk.discrete.clip(0, np.array(spec.branches) - 1) + np.cumsum([0, *spec.branches[:-1]])
            np.put_along_axis(actions, spec.continuous + choices, 1, axis=1)
        changed = np.stack([changes(values) for values in chunk.observations], axis=1)
        features, rewards = self.features.of(chunk.observations), chunk.rewards + chunk.group_rewards
        return Walk(
            starts, lengths, features, actions, changed, chunk.log_probs, rewards, chunk.endings, chunk.episodes
        )

    def _unusual(self, walk: Walk, rows: Array) -> Array:
        rewards = walk.rewards[rows + 1]
        usual = self.rewards.add(rewards)
        self.largest_reward = max(self.largest_reward, float(np.abs(rewards).max()))
        if usual is None:
            unusual = np.abs(rewards - rewards.mean(dtype=np.float64)) > OUTLIER * rewards.std(dtype=np.float64)
        else:
            unusual = rounded(rewards) != usual
        if len(self.rare_features):
            unusual |= changes(walk.features[:, self.rare_features])[rows]
        return np.asarray(unusual)

    def _at_most(self, chosen: Array, count: int) -> Array:
        if (found := np.count_nonzero(chosen)) <= count:
            return chosen
        return np.asarray(chosen & (self.rng.random(len(chosen), np.float32) < count / found))
