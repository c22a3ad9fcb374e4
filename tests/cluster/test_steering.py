"""`paceline control` and the page's clips, on real clusters. A trial's node cannot see the test's folder."""

from pathlib import Path

import pytest
from runs import trainer_process
from steered_runs import CONFIG, slow_build, steer, steer_a_trial

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def test_a_run_whose_players_are_on_ray(command, ray_cluster, tmp_path):
    ray_cluster.add_node(2)
    words = ("--env", slow_build(tmp_path), "--ray", ray_cluster.address, "--num-envs", 2, "--collectors", 2)
    with trainer_process(tmp_path, CONFIG, *words) as trainer:
        steer(command, trainer, Path("results/ppo"), players=2)


def test_a_trial_on_another_node(command, ray_cluster, tmp_path):
    ray_cluster.add_node(1)
    ray_cluster.add_node(2, hidden=tmp_path)  # only this one has the cores for two players
    steer_a_trial(command, tmp_path, CONFIG, "--ray", ray_cluster.address)
