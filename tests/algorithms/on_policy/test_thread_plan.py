from threading import Event

import numpy as np
import pytest
import torch
from records import random_chunk

from paceline.algorithms.common import shards
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.common.shards import useful_threads
from paceline.algorithms.factory import make_learner
from paceline.algorithms.on_policy import learner as on_policy
from paceline.algorithms.on_policy.critic_scheduler import ThreadPlan, fused_plan
from paceline.config.settings import BehaviorSettings
from paceline.core.spec import Sensor, Spec
from paceline.inference.actor import CPU


@pytest.mark.parametrize(
    ("wanted", "cores", "spare", "plan"),
    [
        ((14, 14), 1, 1, ThreadPlan(1, 1)),
        ((1, 1), 2, 1, ThreadPlan(1, 1, side_by_side=True)),
        ((14, 14), 2, 1, ThreadPlan(2, 1, asynchronous=True)),
        ((1, 7), 2, 1, ThreadPlan(1, 1, side_by_side=True, asynchronous=True)),
        ((14, 14), 16, 12, ThreadPlan(14, 12, asynchronous=True)),
        ((14, 14), 16, 1, ThreadPlan(8, 8, side_by_side=True)),  # the players fill the machine, but wait for an update
        ((1, 20), 16, 1, ThreadPlan(1, 15, side_by_side=True)),
    ],
)
def test_the_plan_follows_from_the_counts_of_cores_and_players(wanted, cores, spare, plan):
    assert fused_plan(*wanted, cores, spare) == plan


def test_with_few_rows_the_actor_leaves_the_critic_its_cores():
    assert fused_plan(5, 5, 2, 1, few_rows=True) == ThreadPlan(1, 1, side_by_side=True, asynchronous=True, head_start=2)
    assert fused_plan(5, 5, 8, 7, few_rows=True) == ThreadPlan(4, 4, side_by_side=True, asynchronous=True)


def test_only_a_large_minibatch_is_split():
    assert useful_threads(64 * 17_000) == 1
    assert useful_threads(2048 * 200_000) > 8


def test_a_head_start_changes_only_the_rounding(monkeypatch):
    spec, results = Spec((Sensor("eye", (3, 20, 20), png=True),), branches=(3,)), []
    monkeypatch.setattr(shards, "THREAD_COST", 1)
    for head_start in 0, 3:
        plan = ThreadPlan(side_by_side=True, head_start=head_start)
        monkeypatch.setattr(on_policy, "fused_plan", lambda *_, plan=plan, **__: plan)
        torch.manual_seed(0)
        settings = BehaviorSettings.model_validate({"hyperparameters": {"batch_size": 8}})
        learner, metrics = make_learner(spec, settings, CPU, np.random.default_rng(0), 2), Metrics()
        learner.add(random_chunk(spec, [16, 8]), metrics)
        learner.update(24, metrics, Event())
        actor = learner._backend.fused[0]
        assert (len(actor.replicas), actor.threads) == (max(1, head_start), 1)
        assert [int(adam.count) for adam in learner.optimizers.values()] == [9, 9]
        results.append(metrics.stats["Losses/Policy Loss"])
    assert results[0] == pytest.approx(results[1], rel=1e-2)
