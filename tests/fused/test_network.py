"""`FusedNetwork` against autograd, for every kind of network that it runs."""

import os

import numpy as np
import pytest
import torch
from net_cases import CAMERA, CASES, GRID, MEMORY, VECTOR, network, observe, worn_policy
from records import random_chunk

from paceline.algorithms.common import fused_network, shards
from paceline.algorithms.common.batch import observe as gather
from paceline.algorithms.common.fused_network import FusedNetwork, can_fuse
from paceline.algorithms.common.threads import library_threads
from paceline.algorithms.on_policy.poca import POCACritic
from paceline.config.network import PolicyConfig
from paceline.core.spec import Sensor, Spec
from paceline.experience.tape import sequences
from paceline.fused.wide import WIDE
from paceline.inference.actor import CPU
from paceline.nets.flat import Adam
from paceline.nets.group_critic import GroupCritic
from paceline.nets.normalizer import update_normalizers
from paceline.nets.policy import Policy

MIXED = Spec((CAMERA, VECTOR), 1, (2, 3))
LARGE_CAMERA = Sensor("eye", (3, 66, 85), png=True)  # the layer after its convolutions is wide
ODD = {"hidden_units": 19, "normalize": True}
UNFUSED = {"resnet", "entities", "entities alone", "goal", "goal in one layer", "everything"}
MODULES = {
    **{case: lambda case=case: worn_policy(case) for case in CASES.keys() - UNFUSED},
    "layer norm": lambda: Policy(MIXED, PolicyConfig(network=network(**ODD, memory=MEMORY), trunk="layer_norm")),
    "any scale": lambda: Policy(
        Spec((GRID, VECTOR), 2), PolicyConfig(network=network(vis_encode_type="match3"), any_scale=True)
    ),
    "large camera": lambda: Policy(Spec((LARGE_CAMERA,), 2), PolicyConfig(network=network(hidden_units=83))),
    "group": lambda: GroupCritic(CASES["hybrid"][0], network(**ODD), ["extrinsic", "rnd"]),
    "group with everything": lambda: GroupCritic(MIXED, network(memory=MEMORY), ["extrinsic"]),
}


@pytest.fixture(autouse=True)
def split_small_minibatches(monkeypatch):
    monkeypatch.setattr(shards, "THREAD_COST", 1)


def prepared(name, mates=3):
    """A module, a chunk, its sequences with uneven padding, and their memories."""
    torch.manual_seed(0)
    module, rng = MODULES[name](), np.random.default_rng(1)
    if isinstance(module, GroupCritic):  # its first weights give nearly uniform attention
        for parameter in module.parameters():
            parameter.data.normal_(std=2 * parameter[0].numel() ** -0.5 if parameter.dim() > 1 else 0.2)
    chunk = random_chunk(module.spec, [13, 9, 1, 10, 6])
    chunk.observations = observe(module.spec.sensors, len(chunk))
    chunk.mates = rng.integers(len(chunk), size=(len(chunk), mates), dtype=np.int32)
    chunk.mates[rng.random(chunk.mates.shape) < 0.4] = -1
    rows, valid = sequences(chunk, 4)
    size = module.memory_size if isinstance(module, GroupCritic) else module.body.memory_size
    return module, chunk, rows, valid, rng.standard_normal((len(rows), size), np.float32) if size else None


def in_pytorch(module, chunk, rows, memory):
    memory = None if memory is None else torch.from_numpy(memory)
    with library_threads(2):  # with one thread, PyTorch's modules would call the fused layers
        if isinstance(module, GroupCritic):
            *outputs, after = POCACritic(module, module.spec, CPU).estimate(chunk, rows, memory)
            return torch.cat(outputs, 1), after
        encoding, after = module.body(gather(chunk, rows, CPU), None, memory, rows.shape[1])
        return module.head(encoding), after


def assert_agrees(fused, module, adam, chunk, rows, valid, memory):
    outputs, after = fused.forward(chunk, rows, valid, memory)
    delta = np.random.default_rng(2).standard_normal(outputs.shape, np.float32)
    adam.gradient.zero_()
    fused.backward(delta)
    gradient = adam.gradient.clone()
    expected, expected_after = in_pytorch(module, chunk, rows, memory)
    expected = expected[valid.reshape(-1)]
    adam.differentiate((expected * torch.from_numpy(delta)).sum())
    np.testing.assert_allclose(outputs, expected.detach(), atol=1e-5 * expected.abs().max().item())
    np.testing.assert_allclose(gradient, adam.gradient, atol=2e-5 * adam.gradient.abs().max().item())
    if memory is not None:  # PyTorch runs on through the padding
        np.testing.assert_allclose(after[valid.all(1)], expected_after.detach()[valid.all(1)], atol=1e-4)


@pytest.mark.parametrize("name", sorted(MODULES))
def test_outputs_and_gradients_are_autograds_as_weights_normalizers_and_threads_change(name):
    module, chunk, *batch = prepared(name)
    adam = Adam(module.parameters())
    assert can_fuse(module)
    fused = FusedNetwork(module, adam)
    for fused.threads in (1, 3):
        update_normalizers(module, [fused.threads * values for values in chunk.observations])
        assert_agrees(fused, module, adam, chunk, *batch)
        assert len(fused.replicas) == fused.threads
        adam.step(1e-3)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_wide_layer_takes_its_rows_in_blocks(copies):
    module, chunk, rows, valid, _ = prepared("large camera")
    adam = Adam(module.parameters())
    fused = FusedNetwork(module, adam)
    assert fused.replicas[0].encoder.images[0]._dense.kernels is WIDE
    assert_agrees(fused, module, adam, chunk, rows.repeat(copies, 0)[1:], valid.repeat(copies, 0)[1:], None)


@pytest.mark.parametrize("name", ["layer norm", "group"])
def test_more_threads_than_cores_give_the_same_gradient_every_time(name):
    module, chunk, rows, valid, memory = prepared(name)
    adam, threads = Adam(module.parameters()), min(2 * os.cpu_count() + 3, shards.MAX_SHARDS)
    rows, valid, memory = (None if part is None else np.repeat(part, 8, axis=0) for part in (rows, valid, memory))
    fused, gradients = FusedNetwork(module, adam, threads), []
    assert_agrees(fused, module, adam, chunk, rows, valid, memory)
    assert len(fused.replicas) == threads
    for _ in range(5):
        fused.backward(fused.forward(chunk, rows, valid, memory)[0])
        gradients.append(adam.gradient.clone())
    assert all(torch.equal(gradient, gradients[0]) for gradient in gradients)


def test_agents_with_no_groupmates_give_the_action_layer_no_gradient():
    module, chunk, *batch = prepared("group with everything", mates=0)
    adam = Adam(module.parameters())
    assert_agrees(FusedNetwork(module, adam), module, adam, chunk, *batch)


def test_evaluate_works_in_blocks(monkeypatch):
    monkeypatch.setattr(fused_network, "BLOCK", 9)
    module, chunk, *batch = prepared("memory")
    fused = FusedNetwork(module, Adam(module.parameters()))
    torch.testing.assert_close(fused.evaluate(chunk, *batch), fused.forward(chunk, *batch))


def test_a_gradient_of_another_shape_is_refused():
    module, chunk, *batch = prepared("continuous")
    fused = FusedNetwork(module, Adam(module.parameters()))
    with pytest.raises(ValueError, match="not that of the outputs"):
        fused.backward(fused.forward(chunk, *batch)[0][1:])


@pytest.mark.parametrize("case", sorted(UNFUSED))
def test_other_networks_are_left_to_pytorch(case):
    assert not can_fuse(worn_policy(case))
