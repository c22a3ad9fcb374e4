import numpy as np
import pytest
import torch
from torch import nn

from paceline.algorithms.common.threads import library_threads
from paceline.config.network import SMALLEST_SIDE
from paceline.nets.memory import Memory
from paceline.nets.operators import encoded
from paceline.nets.visual import Convolutions


def test_a_patch_worked_by_hand():
    layer, dense = nn.Conv2d(1, 2, 2), nn.Linear(4, 4)
    with torch.no_grad():
        layer.weight[:] = torch.tensor([[1.0, 2.0], [3.0, 4.0]]) * torch.tensor([2, 1])[:, None, None, None]
        layer.bias[:], dense.weight[:], dense.bias[:] = torch.tensor([0.5, -4]), torch.eye(4), 1
    images = torch.tensor([[[[255, 0, 51], [0, 255, 0]]]], dtype=torch.uint8)
    outputs = encoded(images, nn.ModuleList([layer]), dense)
    assert (outputs[0] - 1).tolist() == pytest.approx(
        [2 * (1 + 4) + 0.5, 2 * (0.4 + 3) + 0.5, 5 - 4, 0.01 * (3.4 - 4)], abs=1e-6
    )
    outputs.sum().backward()
    assert layer.weight.grad[0, 0].flatten().tolist() == pytest.approx([1, 0.2, 1, 1])
    assert layer.bias.grad.tolist() == pytest.approx([2, 1.01])


@pytest.mark.parametrize("seed", range(12))
def test_any_stack_agrees_with_pytorch(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    kind = "match3" if seed > 9 else ("simple", "nature_cnn")[seed % 2]
    shape = int(rng.integers(1, 6)), *(SMALLEST_SIDE[kind] + rng.integers(24, size=2)).tolist()
    network = Convolutions(shape, kind, 8)
    images = torch.from_numpy(rng.integers(0, 256, (int(rng.integers(1, 5)), *shape), np.uint8))
    if seed % 3:
        images = (images / 255).contiguous(memory_format=(torch.channels_last, torch.contiguous_format)[seed % 3 - 1])
    found = []
    for threads in (1, 2):
        with library_threads(threads):
            outputs = network(images)
            assert ("ImageEncoder" in outputs.grad_fn.name()) == (threads == 1)
            found.append([outputs, *torch.autograd.grad(outputs.square().sum(), list(network.parameters()))])
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


def test_second_derivatives_are_left_to_pytorch():
    images = torch.rand(2, 3, 20, 20)
    with library_threads(1):
        network = Convolutions((3, 20, 20), "simple", 8)
        [grads] = torch.autograd.grad(network(images.requires_grad_()).sum(), images, create_graph=True)
        grads.square().sum().backward()
    assert network.layers[0].weight.grad.abs().sum() > 0


@pytest.mark.parametrize("seed", range(6))
def test_any_memory_agrees_with_pytorch(seed):
    torch.manual_seed(seed)
    count, length, inputs, width = np.random.default_rng(seed).integers((1, 2, 1, 1), (6, 20, 40, 40)).tolist()
    memory, values = Memory(inputs, 2 * width), (3 * torch.randn(count * length, inputs)).requires_grad_()
    state, pull = torch.randn(count, 2 * width), torch.randn(count * length, width)
    found = []
    for threads in (1, 2):
        with library_threads(threads):
            outputs, after = memory(values, state, length)
            assert after.requires_grad == (threads == 2)
            found.append([outputs, after, *torch.autograd.grad(outputs, [values, *memory.parameters()], pull)])
    torch.testing.assert_close(*found, rtol=1e-4, atol=2e-5)
