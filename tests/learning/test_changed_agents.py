"""After each kind of change, the first summary is within 10% of the old score, and none falls below 80% of it."""

import shlex
import sys

import pytest
from runs import run
from support import ROOT

pytestmark = pytest.mark.long

NETWORK = {"hidden_units": 64, "normalize": True}
PPO = {
    "trainer_type": "ppo",
    "hyperparameters": {"batch_size": 128, "buffer_size": 2048, "learning_rate": 2e-3, "beta": 1e-3},
    "network_settings": NETWORK,
    "reward_signals": {"extrinsic": {"gamma": 0.95}},
    "time_horizon": 32,
}
MEMORY = {"memory_size": 32, "sequence_length": 8}
CHANGES = {  # of the agent, and of the settings
    "more values and a sensor": ("more", PPO),
    "fewer values": ("fewer", PPO),
    "a spare slot goes live": ("live", PPO),
    "more actions": ("actions", PPO),
    "wider": ("none", PPO | {"network_settings": NETWORK | {"hidden_units": 96}}),
    "memory": ("none", PPO | {"network_settings": NETWORK | {"memory": MEMORY}}),
    "auto": ("more", {"trainer_type": "auto"}),
    "poca": ("none", PPO | {"trainer_type": "poca"}),
    "sac": ("none", {"trainer_type": "sac", "network_settings": NETWORK, "hyperparameters": {"steps_per_update": 20}}),
}


def train(folder, change, settings):
    build = folder / "ball.x86_64"
    build.write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, str(ROOT / "tests/changed_ball.py"), change])} "$@"\n'
    )
    build.chmod(0o755)
    return run(folder, build, {"behaviors": {"Ball": settings | {"max_steps": 50_000, "summary_freq": 5000}}})


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return train(tmp_path_factory.mktemp("old"), "none", PPO)


@pytest.mark.parametrize("case", CHANGES)
def test_the_score_is_kept(old, tmp_path, case):
    change, settings = CHANGES[case]
    new = train(tmp_path, change, settings | {"init_path": str(old.folder / "Ball/checkpoint.pt")})
    score, rewards = old.behaviors["Ball"].rewards[-1], new.behaviors["Ball"].rewards
    print(f"{case}: old {score:.1f}, first {rewards[0]:.1f}, lowest {min(rewards):.1f}, last {rewards[-1]:.1f}")
    assert score > 90
    assert rewards[0] > 0.9 * score
    assert min(rewards) > 0.8 * score
