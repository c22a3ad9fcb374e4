"""`auto` shortens its discount only where actions are paid at once and have no lasting effect."""

import numpy as np
import pytest

from paceline.algorithms.auto.influence import Influence
from paceline.core.spec import Sensor, Spec
from paceline.experience.tape import NO_ROW, blank_tape

SPEC, AGENTS, STEPS = Spec((Sensor("vector", (6,)),), 3), 64, 16


def play(rng, effect, paid=True):
    """Agents follow a drifting motion. `effect(values, actions, earlier actions)` is added to the last value."""
    tape = blank_tape(SPEC, AGENTS * (STEPS + 1), 0)
    values, actions = tape.observations[0].reshape(AGENTS, -1, 6), tape.continuous.reshape(AGENTS, -1, 3)
    values[:, 0], actions[:] = rng.normal(size=(AGENTS, 6)), rng.normal(size=actions.shape)
    for step in range(STEPS):
        values[:, step + 1] = 0.95 * values[:, step] + 0.3 * rng.normal(size=(AGENTS, 6))
        values[:, step + 1, 5] += effect(values[:, step], actions[:, step], actions[:, step - 2])
    errors = np.square(actions - values[..., :3])[:, :-1].sum(axis=2)
    tape.rewards.reshape(AGENTS, -1)[:, 1:] = -errors if paid else rng.normal(size=errors.shape)
    tape.next[:] = np.arange(1, len(tape) + 1)
    tape.next[STEPS :: STEPS + 1] = NO_ROW
    return tape


def judged(effect, chunks=5, influence=None, games_end=False, **options):
    rng, influence = np.random.default_rng(chunks), influence or Influence(SPEC)
    for _ in range(chunks):
        influence.add(play(rng, effect, **options), games_end)
    return influence


def nothing(*_):
    return 0


def push(values, actions, earlier):
    return 0.1 * actions[:, 0]


def test_actions_that_are_only_paid():
    assert judged(nothing).immediate
    assert not judged(nothing, paid=False).immediate
    assert not judged(nothing, games_end=True).immediate


@pytest.mark.parametrize(
    "effect",
    [
        push,
        lambda values, actions, earlier: 0.3 * earlier[:, 0],
        lambda values, actions, earlier: 0.3 * actions[:, 0] * values[:, 1],  # as when steering turns a heading
    ],
)
def test_any_lasting_effect_keeps_the_long_discount(effect):
    assert not judged(effect).immediate


def test_an_effect_in_a_later_lesson_is_noticed():
    influence = judged(nothing)
    assert not judged(push, 20, influence).immediate
    assert not judged(nothing, 60, influence).immediate
