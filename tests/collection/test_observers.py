"""What observers see of a run."""

import os
import subprocess
import sys
from pathlib import Path
from threading import Event

import numpy as np
import pytest
import torch
from runs import SMALL, checkpoint, shapes
from support import ROOT

from paceline.cluster.collectors import connect_collectors
from paceline.config.load import load_settings
from paceline.core.steps import ASKING
from paceline.training.run import train


class Counter:
    def __init__(self):
        self.steps = self.endings = self.episodes = self.last_step = 0

    def on_chunk(self, behavior, step, chunk):
        assert behavior == "Shapes"
        self.steps, self.last_step = self.steps + len(chunk.steps), step
        self.endings += np.count_nonzero(chunk.endings[chunk.next[chunk.steps]] != ASKING)

    def on_episodes(self, behavior, episodes):
        self.episodes += len(episodes.returns)


class Faulty(Counter):
    def on_chunk(self, behavior, step, chunk):
        raise ZeroDivisionError


def observed(folder, observers, ray=None, **start):
    config = {
        "default_settings": SMALL,
        "env_settings": {"env_path": str(shapes(folder)), "seed": 1},
        "engine_settings": {"no_graphics": True},
        "checkpoint_settings": {"results_dir": str(folder / "results"), "force": True, **start},
        "paceline": {"ray": ray},
    }
    stop = Event()

    class Stopper(Counter):
        def on_chunk(self, behavior, step, chunk):
            if step > 1000:
                stop.set()

    observers = [*observers, Stopper()] if start.get("inference") else observers
    return train(load_settings(config), stop=stop, collectors=ray and connect_collectors, observers=observers)


def assert_all_is_observed(folder, ray=None, **start):
    counter = Counter()
    outcome = observed(folder, [counter], ray, **start)
    assert counter.steps == counter.last_step == outcome.behaviors["Shapes"].steps > 1000
    assert counter.endings == counter.episodes > 0


@pytest.mark.parametrize("inference", [False, True])
def test_an_observer_sees_every_step_and_episode(tmp_path, inference):
    assert_all_is_observed(tmp_path, inference=inference)


def test_it_does_so_on_ray_too(tmp_path, offline_ray):
    subprocess.run(
        [sys.executable, __file__, tmp_path], env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, check=True
    )


def test_observers_change_no_weight_and_a_faulty_one_is_dropped(tmp_path, caplog):
    alone = checkpoint(observed(tmp_path, []), "Shapes")["Policy"]
    counter = Counter()
    watched = checkpoint(observed(tmp_path, [Faulty(), counter]), "Shapes")["Policy"]
    torch.testing.assert_close(alone, watched, atol=0, rtol=0)
    assert caplog.text.count("Faulty failed and is switched off") == 1
    assert counter.steps > 1500


if __name__ == "__main__":  # Ray stays out of pytest's own process
    assert_all_is_observed(Path(sys.argv[1]), "local", inference=True)
