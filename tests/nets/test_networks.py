import math

import numpy as np
import pytest
import torch
from net_cases import CAMERA, CASES, ENTITIES, GOAL, MEMORY, VECTOR, network, new_policy, observe, tensors, worn_policy
from torch import nn
from torch.testing import assert_close

from paceline.config.network import SMALLEST_SIDE, PolicyConfig
from paceline.core.errors import ConfigError
from paceline.core.spec import Sensor, Spec
from paceline.nets.attention import Attention
from paceline.nets.body import Body
from paceline.nets.critic import Critic
from paceline.nets.normalizer import Normalizer, copy_normalizers, normalizers, update_normalizers
from paceline.nets.policy import Policy
from paceline.nets.stored import to_stored


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_normalizer_counts_from_one_imagined_zero():
    normalizer = Normalizer(1)
    normalizer.update(torch.tensor([[2.0], [4.0]]))
    normalizer.update(torch.zeros(0, 1))
    # n = 3; mean = 6 / 3; S = 1 + (2 - 2) * 2 + (4 - 2) * 4
    assert (normalizer.count.item(), normalizer.mean.item()) == (3, 2)
    assert normalizer.squares.item() == pytest.approx(9)
    assert_close(normalizer(torch.tensor([[5.0], [99.0], [-99.0]])), torch.tensor([[3**0.5], [5], [-5]]))


def test_only_vectors_are_normalized_and_copies_reach_every_body():
    sensors, settings = (CAMERA, VECTOR, ENTITIES, GOAL), network(normalize=True)
    source, target = Body(sensors, settings), nn.ModuleList(Critic(sensors, settings, ["extrinsic"]) for _ in range(2))
    observations = observe(sensors, 9)
    source(tensors(observations))
    update_normalizers(source, observations)
    copy_normalizers(source, target)
    assert [index for index, _ in normalizers(target)] == [1, 3, 1, 3]
    for index, normalizer in normalizers(target):
        assert normalizer.count == 10
        assert_close(normalizer.mean, torch.from_numpy(observations[index].sum(0) / 10))


def test_initial_weights_have_upstreams_spread():
    spec = Spec((Sensor("rays", (60,)), GOAL, CAMERA, ENTITIES), 40, (40,))
    settings = network(hidden_units=64, memory={"memory_size": 200})
    stored = to_stored(Policy(spec, PolicyConfig(network=settings, squash=True, value_heads=("extrinsic", "gail"))))
    body, gaussian = "network_body.", "action_model._continuous_distribution."
    deviations = {
        body + "_body_endoder.layers.0.weight": (60 + 2 + 64 + 128) ** -0.5,
        body + "_body_endoder.layers.2.hypernet.5.weight": 1 / 64 / 3**0.5,
        body + "processors.2.dense.0.weight": 1.41 / (32 * 3 * 3) ** 0.5,
        body + "processors.3.self_ent_encoder.seq_layers.0.weight": (0.125 / 128) ** 0.5,
        body + "observation_encoder.rsa.fc_k.weight": (0.125 / 128) ** 0.5,
        body + "lstm.lstm.weight_ih_l0": (2 / (64 + 100)) ** 0.5,
        gaussian + "mu.weight": 0.2 / 10,
        gaussian + "log_sigma.weight": 0.2 / 10,
        "action_model._discrete_distribution.branches.0.weight": 0.1 / 10,
    }
    assert {name: stored[name].std().item() for name in deviations} == pytest.approx(deviations, rel=0.05)
    assert stored["value_heads.value_heads.gail.weight"].abs().max() == pytest.approx(math.sqrt(6 / 101), rel=0.05)
    for name in ("bias_ih_l0", "bias_hh_l0"):
        assert stored[f"{body}lstm.lstm.{name}"].tolist() == [0] * 100 + [1] * 100 + [0] * 200
    assert not any(tensor.any() for name, tensor in stored.items() if name.endswith(".bias") and "conv" not in name)


@pytest.mark.parametrize("case", CASES)
def test_every_parameter_gets_a_gradient(case):
    policy = worn_policy(case)
    distribution, _ = policy(tensors(observe(policy.spec.sensors, 8)), None, length=4)
    distribution.log_probs(torch.full_like(distribution.mean, 0.3), distribution.mode()[1]).sum().backward()
    for name, parameter in policy.named_parameters():
        assert not parameter.numel() or (parameter.grad.isfinite().all() and parameter.grad.any()), name


@pytest.mark.parametrize("length", [1, 2])
def test_nothing_reads_values_back_from_another_device(length):
    policy = worn_policy("everything").to("meta")  # tensors there have no values to read
    observations = [values.to("meta") for values in tensors(observe(policy.spec.sensors, 4))]
    update_normalizers(policy, observations)
    distribution, memory = policy(observations, torch.zeros(4, 5, dtype=torch.bool, device="meta"), None, length)
    assert (distribution.log_probs(*distribution.mode()).shape, memory.shape) == ((4, 3), (4 // length, 12))


@pytest.mark.parametrize("kind", SMALLEST_SIDE)
def test_each_encoder_takes_its_smallest_image(kind):
    sensors = [Sensor("camera", (1, SMALLEST_SIDE[kind], SMALLEST_SIDE[kind]))]
    encoding, _ = Body(sensors, network(vis_encode_type=kind))(tensors(observe(sensors, 2)))
    assert encoding.shape == (2, 16)


def test_a_small_image_is_told_which_encoders_fit():
    with pytest.raises(
        ConfigError, match=r"'map' gives images of 30 x 14.*at least 20.* to match3 or fully_connected\."
    ):
        Body([Sensor("map", (3, 14, 30))], network())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (Spec((), 1), "no observations"),
        (Spec((VECTOR,)), "no actions"),
        (Spec((Sensor("odd", (1, 2, 3, 4)),), 1), "odd"),
    ],
)
def test_a_behavior_that_no_network_fits_is_explained(spec, message):
    with pytest.raises(ConfigError, match=message):
        new_policy(spec)


def test_bytes_are_floats_times_255():
    body, [image] = Body([CAMERA], network()), tensors(observe([CAMERA], 3))
    assert_close(body([image])[0], body([image / 255])[0])


def test_a_sequence_equals_its_steps_one_by_one():
    body, [values] = Body([VECTOR], network(memory=MEMORY)), tensors(observe([VECTOR], 6))
    memory = torch.randn(2, 12)
    whole, last = body([values], None, memory, length=3)
    for step in range(3):
        encoding, memory = body([values[step::3]], None, memory)
        assert_close(encoding, whole[step::3])
    assert_close(memory, last)


@pytest.mark.parametrize("width", [8, 10])
def test_attention_ignores_padding_and_order(width):
    attention, rows = Attention(width), torch.randn(1, 6, width)
    attention.inward.weight.data.normal_()
    few = attention(rows[:, [4, 0, 1]], torch.ones(1, 3, dtype=torch.bool))
    assert_close(attention(rows, torch.tensor([[True, True, False, False, True, False]])), few)
    assert not attention(rows, torch.zeros(1, 6, dtype=torch.bool)).any()


def test_repeated_goals_take_a_shortcut_to_the_same_result():
    body = worn_policy("goal").body
    values, goals = torch.randn(30, 5), torch.eye(2)[torch.randint(2, (30,))]
    results = [body([values, goals.clone().requires_grad_(general)])[0] for general in (False, True)]
    assert_close(*results)
    assert_close(
        *(torch.autograd.grad(result.square().sum(), list(body.parameters())) for result in results),
        rtol=1e-4,
        atol=1e-4,
    )


def test_a_body_is_dense_with_vectors_and_plain_layers_alone():
    assert Body([VECTOR, GOAL], network(goal_conditioning_type="none")).fused_layers()
    assert len(Body([VECTOR], network(num_layers=0)).trunk.layers) == 1
    others = [([VECTOR, GOAL], {}), ([VECTOR], {"memory": MEMORY}), ([CAMERA], {}), ([ENTITIES], {})]
    assert not any(Body(sensors, network(**settings)).fused_layers() for sensors, settings in others)


def test_a_critic_has_outputs_for_each_signal_and_heeds_actions():
    critic = Critic([VECTOR], network(), ["extrinsic", "gail"], actions=2, outputs=3)
    critic.head.bias.data[3:] = 100
    observations = tensors(observe([VECTOR], 4))
    values, other = (critic(observations, torch.full((4, 2), action))[0].detach() for action in (0.0, 1.0))
    assert np.allclose(values, np.broadcast_to([[0], [100]], (4, 2, 3)), atol=5)
    assert not torch.allclose(values, other)
