"""The quicker ways through an update of `auto` give what the plain way does."""

from threading import Event

import numpy as np
import pytest
import torch
from records import random_chunk

from paceline.algorithms.auto import fitting, learner, networks
from paceline.algorithms.auto.choices import choose
from paceline.algorithms.auto.narrowing import Narrowing, needed_inputs
from paceline.algorithms.auto.networks import Network
from paceline.algorithms.base import Scene
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.factory import make_learner
from paceline.config.settings import BehaviorSettings
from paceline.core.spec import Sensor, Spec
from paceline.core.steps import DONE
from paceline.inference.actor import CPU
from paceline.nets import soap

CURIOUS = {"reward_signals": {"extrinsic": {}, "rnd": {}}}
MEMORY = {"network_settings": {"memory": {"sequence_length": 4, "memory_size": 16}}}


def spec_of(*sizes):
    return Spec(tuple(Sensor(str(index), (size,)) for index, size in enumerate(sizes)), 2, (3, 2))


def new_learner(spec, config):
    given = {"trainer_type": "auto", "hyperparameters": {"batch_size": 64, "num_epoch": 3}, **config}
    torch.manual_seed(0)
    return make_learner(
        spec, choose(BehaviorSettings.model_validate(given), spec, Scene()), CPU, np.random.default_rng(0), 1
    )


def update(trained, every, metrics):
    """Only one in `every` values of the first sensor varies, and none of the last."""
    spec = trained.policy.spec
    chunk = random_chunk(spec, [16] * 8, trained.policy.body.memory_size)
    chunk.log_probs[:], chunk.endings[16] = -1, DONE
    chunk.observations[0][:, np.arange(spec.sensors[0].size) % every > 0] = chunk.observations[-1][:] = 7
    trained.add(chunk, metrics)
    trained.update(128, metrics, Event())


def changes(spec, config):
    """Of both networks' weights in three updates, in the last of which more values vary; and the statistics."""
    trained, metrics = new_learner(spec, config), Metrics()
    optimizers = [trained.optimizers[name] for name in ("actor", "critic")]
    before = [each.weights.clone() for each in optimizers]
    for every in 8, 8, 4:
        update(trained, every, metrics)
    metrics.read()
    statistics = [metrics.stats[tag] for tag in ("Losses/Value Loss", "Losses/Policy Loss", "Policy/KL Divergence")]
    return trained, [(each.weights - old).numpy() for each, old in zip(optimizers, before, strict=True)], statistics


def assert_alike(ours, theirs):
    for first, second in zip(ours[1], theirs[1], strict=True):
        assert np.linalg.norm(first - second) < 0.02 * np.linalg.norm(second)
    np.testing.assert_allclose(ours[2], theirs[2], rtol=0.02)


@pytest.fixture
def fixed_bases(monkeypatch):
    """Eigenvectors with like eigenvalues are at the mercy of rounding. Here the new basis depends on nothing."""

    def rotate(layer):
        pair = torch.tensor([0, len(layer.basis) - 1])  # the first input and the bias
        layer.basis[pair[:, None], pair] = torch.tensor([[0.6, -0.8], [0.8, 0.6]])

    monkeypatch.setattr(soap, "_rotate", rotate)
    monkeypatch.setattr(soap, "DAMPING", 0.0)


@pytest.mark.parametrize("config", [{}, CURIOUS])
@pytest.mark.usefixtures("fixed_bases")
def test_one_kernel_takes_the_steps_that_python_does(config, monkeypatch):
    monkeypatch.setattr(networks, "BLOCK", 50)
    results, fused = [], fitting.in_one_kernel
    monkeypatch.setattr(fitting, "in_one_kernel", lambda *given: results.append(fused(*given)) or results[-1])
    ours = changes(spec_of(24, 3, 2), config)
    assert [len(each) for each in results] == [6] * 6
    monkeypatch.setattr(Network, "lone_body", lambda *_: None)
    assert_alike(ours, changes(spec_of(24, 3, 2), config))


@pytest.mark.parametrize(("size", "config"), [(120, {}), (120, CURIOUS), (120, MEMORY), (soap.MAX_INPUTS, {})])
@pytest.mark.usefixtures("fixed_bases")
def test_an_update_without_the_constant_inputs_is_the_same(size, config, monkeypatch):
    ours = changes(spec_of(size, 3, 2), config)
    kept = needed_inputs(ours[0]._actor, ours[0]._critic)
    assert [each.tolist() for each in kept] == [list(range(0, size, 4)), [0, 1, 2], []]
    monkeypatch.setattr(learner, "needed_inputs", lambda *_: None)
    assert_alike(ours, changes(spec_of(size, 3, 2), config))


def test_the_whole_basis_stays_orthogonal_as_more_inputs_vary():
    trained = changes(spec_of(120, 3, 2), {})[0]
    basis = trained.optimizers["actor"]._layers[0].basis
    assert (basis.diagonal() != 1).sum() == 30 + 3 + 1  # the bias too
    np.testing.assert_allclose(basis @ basis.T, np.eye(126), atol=1e-4)


def test_inputs_that_a_stored_basis_mixes_are_kept():
    trained = new_learner(spec_of(120, 3, 2), {})
    update(trained, 8, Metrics())
    trained.optimizers["critic"]._layers[0].basis[1:3, 1:3] = torch.tensor([[0.6, -0.8], [0.8, 0.6]])
    inputs = needed_inputs(trained._actor, trained._critic)
    assert inputs[0][:4].tolist() == [0, 1, 2, 8]
    with Narrowing(trained._critic).to(inputs) as narrow:
        basis = narrow.optimizer._layers[0].basis
        np.testing.assert_allclose(basis @ basis.T, np.eye(17 + 3 + 1), atol=1e-4)
