"""How `auto` adapts its settings as it learns. Each rule reads counts and data, and never a clock."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from paceline.config.auto import AutoSettings
from paceline.config.fields import is_auto
from paceline.core.spec import Spec
from paceline.core.steps import ASKING, INTERRUPTED, Array
from paceline.experience.tape import Tape
from paceline.nets.distribution import ACTION_LIMIT

Number = TypeVar("Number", int, float)

UPDATE_STEPS, MINIBATCH, MAX_MINIBATCH = 512, 256, 2048
REUSE = {"low": (4, 4), "normal": (10, 10), "high": (10, 24)}  # the actor's and the critic's
SMALL_CRITIC_REUSE = {"low": 4, "normal": 20, "high": 40}
LARGE_IMAGE, IMAGE_SHRINK, IMAGE_REUSE = 2048, 4, 0.3  # values; and a divisor and a factor for such a sensor
GROW_FROM, MAX_GROWTH = 100_000, 8  # updates and minibatches grow with the square root of the steps

DIVERGENCE, DIMENSIONS = 0.005, (2, 5)  # KL in a planned update, for each action, counting at least 2 and at most 5
MAX_DIVERGENCE = 0.06  # in any update
WINDOW_DIVERGENCE = 0.05  # the window holds as many updates as add up to this
FIRST_SHARE, WARM_UP_STEPS, WARM_UP_EPISODES = 0.1, 24_000, 48  # of the divergence, which is whole after either
CLIP = 0.4  # of the ratio's logarithm
RATES = 1e-7, 1e-3  # the bounds of the actor's learning rate; above them a sure policy memorises its steps' noise
CRITIC_RATE, SIGMA_RATE = 4e-3, 1.5e-3
MEAN_RATE = ACTION_LIMIT  # a factor, since the game gets the samples divided by this
CRITIC_WIDTH = 128  # at least

SIGMA, FEW_ACTIONS = 0.5, 4  # the first sigma in the game's units, which shrinks for more continuous actions
SIGMA_BETA, CHOICE_BETA = 0.0075, 0.015
HORIZONS = 100, 200  # 1 / (1 - gamma)
CHOICE_HORIZON, EPISODE_SHARE = 333, 1 / 3  # at most, for discrete actions in episodes that only their limit ends
USUAL_GAPS = 8  # between two events: after this many without one, learning pauses
LULL_SHARE, LULL_EVENTS = 0.25, 2  # a lull has that share of the usual events, where at least so many are usual
LAMBD, SHORT_LAMBD = 0.95, 0.88
IMMEDIATE = 0.5, 0.5  # gamma and lambda, where actions have no lasting effect


@dataclass
class Experience:
    """Counts over the whole run."""

    steps: int = 0
    done: int = 0  # episodes that the game ended
    interrupted: int = 0  # episodes that reached their step limit
    changes: int = 0  # steps whose reward differs from that of the step before
    uneventful: int = 0  # steps since the last chunk with an event

    @property
    def events(self) -> int:
        """Without these, advantages would be the critic's errors alone."""
        return self.changes + self.done

    @property
    def mostly_interrupted(self) -> bool:
        """Whether the game itself ends hardly any episode, as far as is known yet."""
        return self.done <= 0.1 * self.interrupted

    def is_quiet(self, window_steps: int) -> bool:
        """Whether events have stopped coming, as they do once no agent fails any more."""
        return self.events > 0 and self.uneventful >= max(window_steps, USUAL_GAPS * self.steps / self.events)

    def add(self, chunk: Tape, rewards: Array) -> bool:
        """`rewards` are the game's, for the chunk's steps. Returns whether the chunk is a lull in the events."""
        endings, before = chunk.endings[chunk.next[chunk.steps]], self.events
        usual = before * len(endings) / max(1, self.steps)
        self.steps += len(endings)
        self.interrupted += int(np.count_nonzero(endings == INTERRUPTED))
        self.done += int(np.count_nonzero((endings != ASKING) & (endings != INTERRUPTED)))
        self.changes += int(np.count_nonzero(np.diff(rewards)))
        self.uneventful = self.uneventful + len(endings) if self.events == before else 0
        return usual >= LULL_EVENTS and self.events - before <= LULL_SHARE * usual


@dataclass(frozen=True)
class Plan:
    """The sizes of an update, in steps."""

    update_steps: int  # new ones
    window_steps: int  # that it learns from
    minibatch: int
    reuse: tuple[int, int]  # samples that the actor and the critic learn from, for each new step
    divergence: float  # the KL divergence to aim for, for each new step


def given_or(value: Number, chosen: Number) -> Number:
    return chosen if is_auto(value) else value


def has_large_image(spec: Spec) -> bool:
    return any(len(sensor.shape) == 3 and sensor.size > LARGE_IMAGE for sensor in spec.sensors)


def has_small_critic(options: AutoSettings, spec: Spec, memory: bool) -> bool:
    """Whether the critic's steps are so cheap that more of them cost less time than they save."""
    vectors = all(len(sensor.shape) == 1 for sensor in spec.sensors)
    few = sum(sensor.size for sensor in spec.sensors) <= CRITIC_WIDTH
    return vectors and few and not (memory or options.group_credit)


def plan(options: AutoSettings, spec: Spec, step: int, seen: Experience, memory: bool = False) -> Plan:
    images = has_large_image(spec)
    size = min(math.sqrt(max(1.0, step / GROW_FROM)), MAX_GROWTH) / (IMAGE_SHRINK if images else 1)
    planned = int(UPDATE_STEPS * size)
    new = given_or(options.buffer_size, max(planned, options.buffer_size))
    minibatch = min(max(int(MINIBATCH * size), new // 8), MAX_MINIBATCH // (IMAGE_SHRINK if images else 1))
    divergence = DIVERGENCE * float(np.clip(spec.continuous + len(spec.branches), *DIMENSIONS))
    warmed = min(1, FIRST_SHARE + max(step / WARM_UP_STEPS, (seen.done + seen.interrupted) / WARM_UP_EPISODES))
    actor, critic = (math.ceil(each * (IMAGE_REUSE if images else 1)) for each in REUSE[options.effort])
    if has_small_critic(options, spec, memory):
        critic = SMALL_CRITIC_REUSE[options.effort]
    return Plan(
        update_steps=new,
        window_steps=max(round(WINDOW_DIVERGENCE / divergence * planned), new),
        minibatch=given_or(options.batch_size, minibatch // 16 * 16),
        reuse=(given_or(options.num_epoch, actor), given_or(options.num_epoch, critic)),
        divergence=divergence * warmed / planned,
    )


def initial_log_sigma(spec: Spec) -> float:
    return math.log(ACTION_LIMIT * SIGMA * math.sqrt(FEW_ACTIONS / max(FEW_ACTIONS, spec.continuous)))


def sigma_betas(spec: Spec, log_sigma: Array) -> Array:
    """Each action's entropy bonus grows as its sigma falls. A constant one would inflate sigma in a noisy game.

    The action with the smallest sigma takes most of an update's divergence, which shrinks that sigma further. So the
    bonus has no upper bound.
    """
    fall = np.maximum(initial_log_sigma(spec) - log_sigma, 0)
    return np.asarray(SIGMA_BETA * fall * (1 + fall), np.float32)


def next_learning_rate(rate: float, divergence: float, target: float) -> float:
    """One update's divergence is noisy, so the rate moves only a part of the way."""
    return float(np.clip(rate * np.clip(target / divergence, 0.25, 2.0) ** 0.2, *RATES))


def discounting(spec: Spec, seen: Experience) -> tuple[float, float]:
    """Gamma and lambda. They look further ahead where rewards are rare, or long episodes end in success or failure.

    Discrete actions cannot explore gently, so where no failure ends an episode, mishaps are common and last long.
    With steady rewards and no ending to reach for, the critic is a better guide than a long, noisy trace.
    """
    length, (least, most) = seen.steps / max(1, seen.done + seen.interrupted), HORIZONS
    horizon = min(4 * seen.steps / (1 + seen.changes), most)
    if not seen.mostly_interrupted:
        horizon = max(horizon, min(4 * length, most))
    elif spec.branches:
        horizon = max(horizon, min(EPISODE_SHARE * length, CHOICE_HORIZON))
    steady = horizon <= least and seen.interrupted and seen.mostly_interrupted
    return 1 - 1 / max(least, horizon), SHORT_LAMBD if steady else LAMBD
