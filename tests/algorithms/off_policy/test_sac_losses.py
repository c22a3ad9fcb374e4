"""SAC's losses against numbers worked by hand, and the fused backend against autograd."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from sac_cases import CONTINUOUS, CPU, DISCRETE, HYBRID, VECTORS, made_up_chunk

from paceline.algorithms.common import shards
from paceline.algorithms.common.device_memory import DeviceMemory
from paceline.algorithms.off_policy import fused_sac, sac_losses
from paceline.config.network import PolicyConfig
from paceline.config.settings import NetworkSettings
from paceline.core.spec import Spec
from paceline.nets.normalizer import copy_normalizers, update_normalizers
from paceline.nets.policy import Policy


def networks(spec, signals=("extrinsic",), **network):
    torch.manual_seed(1)
    return sac_losses.SACNetworks(
        Policy(spec, PolicyConfig(network=NetworkSettings(hidden_units=16, **network), squash=True)), list(signals), 0.5
    )


def minibatches(tape, rows, valid=None, signals=1):
    rng, shape = np.random.default_rng(2), (len(rows), rows[0].size)
    rewards, noise = (rng.standard_normal((*shape, n), np.float32) for n in (signals, tape.continuous.shape[1]))
    discounts = rng.choice(np.float32([0, 0.9]), (*shape, signals))
    valid = np.ones(rows.shape, bool) if valid is None else valid
    return sac_losses.Minibatches(tape, rows, valid, torch.from_numpy(rewards), discounts, noise)


def answering(network, outputs):
    network.head.weight.detach().zero_()
    network.head.bias.detach().copy_(torch.tensor(outputs))


def test_hybrid_losses_by_hand():
    spec = Spec(VECTORS, 1, (2,))
    nets, tape = networks(spec), made_up_chunk(spec, [1])
    tape.discrete[0], tape.forbidden[0] = 1, False
    answering(nets.policy, [0, 0, 0, math.log(3)])  # N(0, 1), and chances of 1/4 and 3/4
    answering(nets.q[0], [4, 8])
    answering(nets.q[1], [12, 4])
    answering(nets.value, [1])
    answering(nets.target, [10])
    batch = minibatches(tape, np.zeros((1, 1, 1), int))
    batch.rewards[:], batch.discounts[:], batch.noise[:] = 2, 0.5, 1

    policy_loss, critic_losses, entropy_loss = sac_losses.losses(nets, batch, 0, slice(None))

    # log N(1) - ln(1 - tanh(1)^2) = -1.41894 + 0.86756, and 1/4 ln 1/4 + 3/4 ln 3/4 = -0.56234.
    bonus = 0.5 * (0.55138 + 0.56234)
    assert policy_loss.item() == pytest.approx(-(7 + bonus), abs=1e-4)  # Q1 counts once
    value_target, q_target = min(7, 6) + bonus, 2 + 0.5 * 10  # both kinds of entropy add to the value
    expected = [(1 - value_target) ** 2 / 2, (8 - q_target) ** 2 / 2, (4 - q_target) ** 2 / 2]
    assert critic_losses.tolist() == pytest.approx(expected, abs=1e-3)
    (grads,) = torch.autograd.grad(entropy_loss, nets.log_coefficients)
    assert grads.tolist() == pytest.approx([0.55138 + 1, 0.56234 - 0.2 * math.log(2)], abs=1e-4)


def test_branches_are_averaged_for_values_and_summed_for_the_policy():
    nets, tape = networks(DISCRETE), made_up_chunk(DISCRETE, [1])
    tape.discrete[0], tape.forbidden[0] = [1, 0], [False, False, True, False, False]
    answering(nets.policy, [0] * 5)
    for q in nets.q:
        answering(q, [1, 3, 100, 5, 7])
    answering(nets.value, [0])
    batch = minibatches(tape, np.zeros((1, 1, 1), int))
    batch.rewards[:], batch.discounts[:] = 1, 0

    policy_loss, critic_losses, _ = sac_losses.losses(nets, batch, 0, slice(None))

    bonus = 0.5 * math.log(2)
    assert policy_loss.item() == pytest.approx(-(2 + bonus) - (6 + bonus), abs=1e-4)
    assert critic_losses.tolist() == pytest.approx([(4 + bonus) ** 2 / 2, 4.5, 4.5], abs=1e-4)


def test_padding_counts_for_nothing():
    nets = networks(HYBRID, memory={"sequence_length": 4, "memory_size": 8})
    tape = made_up_chunk(HYBRID, [2], memory_size=8)
    padded = minibatches(tape, np.array([[[0, 1, 1, 1]]]), np.array([[[True, True, False, False]]]))
    bare = minibatches(tape, np.array([[[0, 1]]]))
    bare.rewards, bare.discounts, bare.noise = padded.rewards[:, :2], padded.discounts[:, :2], padded.noise[:, :2]
    torch.testing.assert_close(
        sac_losses.losses(nets, padded, 0, slice(None)), sac_losses.losses(nets, bare, 0, slice(None))
    )


def test_the_target_network_moves_toward_v_by_tau():
    nets, tape = networks(CONTINUOUS), made_up_chunk(CONTINUOUS, [8])
    before = [parameter.clone() for parameter in nets.value.parameters()]
    sac_losses.gradient_steps(nets, DeviceMemory(CPU))(minibatches(tape, np.arange(8).reshape(1, 8, 1)), 0.1, 0.25)
    for target, old, new in zip(nets.target.parameters(), before, nets.value.parameters(), strict=True):
        assert not torch.equal(old, new)
        torch.testing.assert_close(target, 0.75 * old + 0.25 * new)


@pytest.mark.parametrize("signals", [["extrinsic"], ["extrinsic", "curiosity"]], ids=len)
@pytest.mark.parametrize("spec", [CONTINUOUS, DISCRETE, HYBRID], ids=["continuous", "discrete", "hybrid"])
@pytest.mark.parametrize("cores", [1, 7])
def test_fused_gradients_are_autograds(spec, signals, cores, monkeypatch):
    monkeypatch.setattr(shards, "THREAD_COST", 1)
    tape = made_up_chunk(spec, [30, 20, 10])
    batches = minibatches(tape, tape.steps.reshape(3, 20, 1), signals=len(signals))
    outcomes = []
    fused = partial(fused_sac.gradient_steps, batch_size=20, cores=cores)
    for backend in partial(sac_losses.gradient_steps, device_memory=DeviceMemory(CPU)), fused:
        nets = networks(spec, signals, normalize=True)
        update_normalizers(nets.policy, tape.observations)
        copy_normalizers(nets.policy, torch.nn.ModuleList([*nets.q, nets.value, nets.target]))
        nets.log_coefficients.detach().add_(torch.randn_like(nets.log_coefficients) / 2)
        nets.target_weights.mul_(0.5)
        if spec.continuous:
            nets.policy.head.bias.detach()[spec.continuous] = 2  # log sigma is clipped in some rows
        sums = backend(nets)(batches, 1e-3, 0.1)
        optimizers = nets.policy_adam, nets.value_adam, nets.entropy_adam
        outcomes.append([sums.float(), nets.target_weights, *([a.gradient, a.mean, a.weights] for a in optimizers)])
    torch.testing.assert_close(*outcomes, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("spec", [DISCRETE, HYBRID], ids=["discrete", "hybrid"])
def test_a_helping_thread_changes_no_bit(spec):
    tape, outcomes = made_up_chunk(spec, [30, 20, 10]), []
    batches = minibatches(tape, np.tile(tape.steps, 100).reshape(300, 20, 1), signals=1)
    for helped in False, True:
        nets = networks(spec, ["extrinsic"])
        take_steps = fused_sac.gradient_steps(nets, 20, 2, helped)
        sums = [take_steps(batches, 1e-3, 0.1) for _ in range(5)]
        outcomes.append([*sums, nets.policy_adam.weights, nets.value_adam.weights, nets.value_adam.count])
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)
    assert outcomes[0][-1] == 1500
