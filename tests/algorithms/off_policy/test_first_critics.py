"""SAC's critics for a policy that another trainer has trained."""

from threading import Event

import numpy as np
import pytest
import torch
from sac_cases import DISCRETE, HYBRID, made_up_chunk, small_sac

from paceline.algorithms.common.batch import gather
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.off_policy import first_critics


@pytest.mark.parametrize(("spec", "network"), [(HYBRID, {}), (DISCRETE, {"memory": {"sequence_length": 2}})])
def test_q_is_highest_for_what_the_policy_does(spec, network, monkeypatch):
    monkeypatch.setattr(first_critics, "GRADIENT_STEPS", 250)
    signals = {"reward_signals": {"extrinsic": {"gamma": 0.9}}}
    learner = small_sac(spec, network | {"hidden_units": 32}, signals, steps_per_update=10**6)
    head = learner.policy.head
    head.weight.data[:], head.bias.data[:] = 0, 0
    head.bias.data[-5:] = torch.tensor([0, 5, 0, 5, 0])
    chunk = made_up_chunk(spec, [10] * 30, memory_size=learner.policy.body.memory_size)
    chunk.rewards[:], chunk.forbidden[:] = 19, False
    learner.start_new_critic()
    learner.add(chunk, Metrics())
    learner.update(300, Metrics(), Event())

    batch = gather(chunk, chunk.steps[:20].reshape(-1, 2), torch.device("cpu"))

    def values(critic, push=None):
        actions = None if push is None else torch.full((20, spec.continuous), push)
        return critic(batch.observations, actions, None, 2)[0].mean((0, 1)).numpy(force=True)

    # One step in ten is the last, so the mean discount is 0.81, and the value is 19 / 0.19.
    assert values(learner.modules["Optimizer:target_network"]) == pytest.approx([100], rel=0.05)
    for q in learner.modules["Optimizer:q_network"].values():
        assert values(q, 0.0) == pytest.approx([70, 100, 70, 100, 70], abs=12)
        assert not spec.continuous or np.all(values(q, 1.0) < values(q, 0.0) - 5)


def test_q_falls_from_the_values_that_were_carried_over(monkeypatch):
    monkeypatch.setattr(first_critics, "GRADIENT_STEPS", 250)
    learner = small_sac(HYBRID, {"hidden_units": 32}, {}, steps_per_update=10**6)
    learner.policy.head.weight.data[:], learner.policy.head.bias.data[:] = 0, 0
    value = learner.modules["Optimizer:value_network"]
    value.head.weight.data *= 200
    chunk = made_up_chunk(HYBRID, [10] * 30)
    chunk.rewards[:], chunk.forbidden[:] = 10.9, False
    learner.add(chunk, Metrics())
    seen = gather(chunk, chunk.steps, torch.device("cpu")).observations
    carried = value(seen)[0].detach()
    learner.start_from_values(carried[..., 0].numpy())
    learner.update(300, Metrics(), Event())

    shift = value(seen)[0].detach() - carried
    assert shift.std() < 1e-4
    assert (carried + shift).mean() == pytest.approx(10.9 / (1 - 0.9 * 0.99), rel=0.1)  # one step in ten is the last
    for q in learner.modules["Optimizer:q_network"].values():
        error = q(seen, torch.zeros(len(carried), HYBRID.continuous))[0] - carried - shift
        assert error.square().mean().sqrt() < 0.5 * carried.std()  # a constant would give 1
