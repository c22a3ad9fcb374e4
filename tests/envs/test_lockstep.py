"""Orders of records that Unity can send and the example games do not."""

import numpy as np
import pytest

from paceline.core.errors import SceneError
from paceline.core.spec import Behavior, Sensor, Spec
from paceline.core.steps import ASKING, DONE, INTERRUPTED, Actions, Steps
from paceline.envs.lockstep import Lockstep

KEY = "A?team=0"


class Script:
    """A session whose messages are lists of (id, ending, value). The value is both observation and reward."""

    def __init__(self, *messages):
        self.behaviors, self.restarted = {KEY: Behavior(KEY, Spec((Sensor("", (1,)),), 1))}, False
        self._messages, self.sent = iter(messages), []

    def act(self, actions):
        self.sent.append(actions[KEY].continuous[:, 0].tolist() if actions else None)

    def observe(self):
        ids, endings, values = map(np.array, zip(*next(self._messages), strict=True))
        zeros, masks = np.zeros(len(ids)), np.zeros((len(ids), 0), bool)
        return {KEY: Steps(KEY, ids, [values[:, None]], values, zeros, zeros, endings, masks, sum(endings == ASKING))}

    reset = observe


def step(table, *actions):
    table.act(Actions(np.array(actions)[:, None], np.zeros((len(actions), 0))))
    table.observe()
    return table.rows


def test_rows_keep_their_agents_through_reordering_early_endings_and_new_ids():
    session = Script(
        [(7, ASKING, 0), (3, ASKING, 0)],
        [(3, ASKING, 31), (7, ASKING, 71)],
        [(7, INTERRUPTED, 72), (99, DONE, 1)],  # between decisions; 99 never asked
        [(7, DONE, 73), (3, ASKING, 32), (8, ASKING, 80)],  # 7 ends again without having decided, and returns as 8
        [(8, ASKING, 81), (3, ASKING, 33)],
    )
    table = Lockstep(session, None)
    table.reset()
    assert step(table, 7, 3).rewards.tolist() == [71, 31]
    rows = step(table, 7, 3)
    assert (rows.rewards.tolist(), rows.endings.tolist()) == ([72, 32], [INTERRUPTED, ASKING])
    assert (rows.observations[0][:, 0].tolist(), rows.finals[0][0, 0]) == ([80, 32], 72)
    assert step(table, 8, 3).rewards.tolist() == [81, 33]
    assert session.sent == [[7, 3], [3, 7], None, [3, 8]]


def test_agents_that_take_turns_are_not_mistaken_for_one():
    table = Lockstep(Script([(1, ASKING, 0)], [(2, ASKING, 0)]), None)
    table.reset()
    with pytest.raises(SceneError, match="make_aec"):
        step(table, 0)


def test_a_lone_agent_that_never_returns_does_not_block_an_eager_step():
    table = Lockstep(Script([(1, ASKING, 0)], [(1, DONE, 5)]), None, eager=True)
    table.reset()
    assert step(table, 0).rewards.tolist() == [5]
    assert table.stalled
