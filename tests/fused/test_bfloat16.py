"""The products on the matrix unit, against NumPy, and whole networks on it, against autograd."""

import numpy as np
import pytest
import torch
from guarded_arrays import guarded
from net_cases import CAMERA, VECTOR, network, observe
from records import random_chunk

from paceline.algorithms.common import shards
from paceline.algorithms.common.batch import observe as gather
from paceline.algorithms.common.fused_network import FusedNetwork
from paceline.algorithms.common.threads import library_threads
from paceline.config.network import PolicyConfig
from paceline.core.spec import Spec
from paceline.fused.bfloat16 import product, support
from paceline.inference.actor import CPU
from paceline.nets.flat import Adam
from paceline.nets.policy import Policy

pytestmark = pytest.mark.skipif(not support.has_bfloat16(), reason="this processor has no matrix unit for bfloat16")

WIDE = {"hidden_units": 235, "num_layers": 3}


def rounded(values):
    return torch.from_numpy(values).bfloat16().float().numpy()


def test_products_of_any_shape_equal_numpys_of_the_rounded_factors_and_stay_in_bounds():
    rng = np.random.default_rng(0)
    for trial in range(300):
        rows, terms, columns = (int(rng.integers(1, rng.choice([10, 70, 300]))) for _ in range(3))
        (left, _), (right, _) = guarded(rows, terms), guarded(terms, columns)  # a read past the end would give NaN
        left[:], right[:] = rng.standard_normal(left.shape), rng.standard_normal(right.shape)
        sizes, expected = [product.packed_size(terms, each) for each in (rows, columns)], rounded(left) @ rounded(right)
        (spare, _), (packed, _), (both, _), (out, _) = buffers = [
            *map(guarded, [*sizes, sum(sizes)]),
            guarded(rows, columns),
        ]
        product.pack(right, packed) if trial % 2 else product.pack_transposed(right.T.copy(), packed)
        product.product(left, packed, out, spare)
        np.testing.assert_allclose(out, expected, atol=2e-4)
        product.transposed_product(left.T.copy(), right, out, both, True)
        np.testing.assert_allclose(out, 2 * expected, atol=4e-4)
        assert all(is_safe() for _, is_safe in buffers)


def results(sensors, settings, threads=1):
    """The outputs and each parameter's gradient: those of the fused kernels, and then autograd's."""
    torch.manual_seed(0)
    policy = Policy(Spec(sensors, 2, (3,)), PolicyConfig(network=network(**settings)))
    chunk, adam = random_chunk(policy.spec, [299]), Adam(policy.parameters())
    chunk.observations, delta = observe(sensors, len(chunk)), torch.rand(299, 5)
    fused = FusedNetwork(policy, adam, threads, bfloat16=True)
    outputs = fused.forward(chunk, chunk.steps)[0]
    fused.backward(delta.numpy())
    assert len(fused.replicas) == threads

    def gradients():
        return [adam.gradient[each.storage_offset() :][: each.numel()].clone() for each in policy.body.parameters()]

    ours = [torch.from_numpy(outputs), *gradients()]
    with library_threads(2):  # with one thread, PyTorch's modules would call the fused layers
        expected = policy.head(policy.body(gather(chunk, chunk.steps[:, None], CPU))[0])
        adam.differentiate((expected * delta).sum())
    return ours, [expected.detach(), *gradients()]


def largest_error(ours, theirs):
    return max(float((one - other).norm() / other.norm()) for one, other in zip(ours, theirs, strict=True))


@pytest.mark.parametrize(
    ("sensors", "settings"),
    [
        ((VECTOR,), WIDE | {"normalize": True}),
        ((VECTOR, CAMERA), {"hidden_units": 400}),
        ((CAMERA,), {"vis_encode_type": "nature_cnn"}),
    ],
    ids=["dense", "simple", "nature_cnn"],
)
def test_outputs_and_gradients_are_autograds_to_the_precision_of_bfloat16(sensors, settings, monkeypatch):
    monkeypatch.setattr(shards, "THREAD_COST", 1)
    ours, expected = results(sensors, settings)
    assert 1e-4 < largest_error(ours, expected) < 0.03
    assert largest_error(results(sensors, settings, threads=5)[0], ours) < 1e-4  # the order of float32 sums


@pytest.mark.parametrize("why", ["raw observations", "a small network", "turned off"])
def test_products_stay_in_float32(why, monkeypatch):
    monkeypatch.setenv(support.VARIABLE, "0" if why == "turned off" else "")
    settings = ({} if why == "a small network" else WIDE) | {"normalize": why != "raw observations"}
    assert largest_error(*results((VECTOR,), settings)) < 1e-5
