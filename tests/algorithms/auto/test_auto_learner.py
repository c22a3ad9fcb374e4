"""The learner of `auto`: its numbers by hand, its kernels against PyTorch, and its indifference to scales."""

import copy
from threading import Event

import numpy as np
import pytest
import torch
from learner_cases import chunk_for, learner_of
from net_cases import CASES
from records import random_chunk
from torch.distributions import Categorical, Normal, kl_divergence

from paceline.algorithms.auto import anchors, rules
from paceline.algorithms.auto.choices import choose
from paceline.algorithms.auto.targets import ReturnScale
from paceline.algorithms.auto.window import Part, Window, latest
from paceline.algorithms.base import Scene
from paceline.algorithms.common.fused_network import FusedNetwork
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.common.torch_network import TorchNetwork
from paceline.algorithms.factory import make_learner
from paceline.config.settings import BehaviorSettings
from paceline.core.spec import Sensor, Spec
from paceline.core.steps import DONE
from paceline.fused.auto import LIMIT_WEIGHT, MEAN_LIMIT, Taken, linked, policy_gradient, traced_returns
from paceline.inference.actor import CPU, snapshot_of
from paceline.nets.distribution import Distribution
from paceline.nets.flat import Adam
from paceline.nets.normalizer import normalizers
from paceline.nets.soap import Soap

HYBRID = CASES["hybrid"][0]


def floats(*values):
    return np.array(values, np.float32)


def part_of(lengths, episodes):
    tape = random_chunk(HYBRID, lengths)
    tape.episodes[:] = np.repeat(episodes, np.add(lengths, 1))
    return Part(tape, np.zeros((len(tape), 1), np.float32), np.zeros((len(tape), 0), np.float32), sum(lengths))


def test_returns_pass_from_one_trajectory_to_the_next_and_shrink_with_the_weights():
    following, resumed = np.array([1, -1, 3, -1]), np.array([-1, 2, -1, -1])
    data = floats(1, 0, 4, 0), floats(1, 2, 2, 8), floats(1, 1, 0.5, 1)
    targets, returns = traced_returns(following, resumed, *data, 0.5, 0.5)
    # Row 2 returns 4 + 8 / 2, and moves half way there from 2. Row 0 returns 1 + (2 / 2 + 5 / 2) / 2.
    assert targets.tolist() == [2.75, 5, 5, 8]
    assert returns[[0, 2]].tolist() == [2.75, 8]


def test_the_policy_gradient_is_that_of_the_clipped_objective():
    rng, tape = np.random.default_rng(0), random_chunk(HYBRID, [60])
    rows, advantages = tape.steps, rng.normal(size=len(tape)).astype(np.float32)
    head = torch.tensor(2 * rng.normal(size=(60, 7)), dtype=torch.float32, requires_grad=True)
    log_sigma = torch.tensor([0.7, 1.0], requires_grad=True)
    logits = head[:, 2:].masked_fill(torch.from_numpy(tape.forbidden[rows]), -1e8).split([3, 2], 1)
    distribution = Distribution(head[:, :2], log_sigma, list(logits), False, False)
    log_probs = distribution.log_probs(torch.from_numpy(tape.continuous[rows]), torch.from_numpy(tape.discrete[rows]))
    proximal = np.append(log_probs.sum(1).detach() + 0.3 * torch.from_numpy(rng.normal(size=60)), 0).astype(np.float32)
    change, gain = log_probs.sum(1) - torch.from_numpy(proximal[rows]), torch.from_numpy(advantages[rows])
    objective = torch.minimum(gain * change.clamp(max=0.8).exp(), gain * change.clamp(-0.4, 0.4).exp()).mean()
    entropy = sum(torch.distributions.Categorical(logits=each).entropy().mean() for each in logits)
    beyond = (head[:, :2].abs() - MEAN_LIMIT).relu().square().sum(1).mean()
    (LIMIT_WEIGHT / 2 * beyond - objective - torch.tensor([0.03, 0.02]) @ log_sigma - 0.05 * entropy).backward()

    taken = Taken(np.array(HYBRID.branches), tape.forbidden, tape.continuous, tape.discrete)
    delta, for_sigma, given = np.empty((60, 7), np.float32), floats(0, 0), (head.detach(), log_sigma.detach())
    data = *(each.numpy() for each in given), taken, rows, proximal, advantages
    value, _ = policy_gradient(*data, 0.4, floats(0.03, 0.02), 0.05, delta, for_sigma)
    assert beyond > 0 < (change.abs() > 0.4).sum()
    assert value == pytest.approx(objective.item(), abs=1e-5)
    np.testing.assert_allclose(delta, head.grad, atol=1e-5)
    np.testing.assert_allclose(for_sigma, log_sigma.grad, atol=1e-4)


def test_an_episode_is_linked_across_parts():
    window = Window([part_of([2, 1], [7, 8]), part_of([1, 2], [8, 7]), part_of([2], [9])], length=2)
    assert {row: to for row, to in enumerate(window.resumed.tolist()) if to >= 0} == {2: 7, 4: 5}
    assert [sorted(wave.tolist()) for wave in window.waves] == [[0, 1, 4], [2, 3]]
    assert window.new_steps.tolist() == [10, 11]


@pytest.mark.parametrize(("steps", "kept"), [(1, [12]), (21, [10, 12]), (30, [9, 10, 12]), (99, [9, 10, 12])])
def test_the_window_holds_the_latest_parts(steps, kept):
    assert [part.steps for part in latest([part_of([size], [0]) for size in (9, 10, 12)], steps)] == kept


def test_rescaling_the_critic_keeps_its_values():
    head, scale, inputs = torch.nn.Linear(3, 2), ReturnScale(1.0, 2.0), torch.randn(5, 3)
    before = scale.restored(head(inputs).detach().numpy()[:, 1])
    scale.follow(floats(1000, 3000), 0.5, head, 1)
    assert scale.mean == 1000.5
    np.testing.assert_allclose(scale.restored(head(inputs).detach().numpy()[:, 1]), before, atol=1e-3)


def trained(reward_scale=1.0, scale=1.0, offset=0.0):
    settings = choose(BehaviorSettings.model_validate({"trainer_type": "auto"}), HYBRID, Scene())
    torch.manual_seed(0)
    learner = make_learner(HYBRID, settings, CPU, np.random.default_rng(0), 1)
    first, chunk = snapshot_of(learner.policy).weights, random_chunk(HYBRID, [16] * 4)
    chunk.log_probs[:] = -1
    chunk.endings[16] = DONE
    chunk.rewards *= reward_scale
    chunk.observations[0] = chunk.observations[0] * np.float32(scale) + np.float32(offset)
    learner.add(chunk, Metrics())
    learner.update(64, Metrics(), Event())
    return snapshot_of(learner.policy).weights - first


@pytest.mark.parametrize(
    "change", [{"reward_scale": 2.0**20}, {"reward_scale": 2.0**-20}, {"scale": 1024, "offset": 64}]
)
def test_an_update_is_the_same_at_any_scale(change):
    assert np.corrcoef(trained(), trained(**change))[0, 1] > 0.98


def test_without_any_reward_the_policy_stays_as_it_is():
    assert not trained(reward_scale=0).any()


@pytest.mark.parametrize("trainer", ["auto", "auto with groups"])
@pytest.mark.parametrize("case", ["memory", "simple"])
def test_pytorch_and_the_kernels_agree_on_uneven_sequences(trainer, case):
    learner = learner_of(trainer, case, "cpu")
    chunk, length = chunk_for(learner), learner.policy.network.sequence_length
    rows, valid = Window([Part(chunk, chunk.memory, chunk.memory, 33)], length).sequences
    for module in learner.modules.values():
        size = getattr(module, "body", module).memory_size
        memory = np.random.default_rng(0).normal(size=(len(rows), size)).astype(np.float32) if size else None
        adam, results = Adam(module.parameters()), []
        for network in FusedNetwork(module, adam), TorchNetwork(module, adam):
            outputs, after = network.evaluate(chunk, rows, valid, memory)
            network.backward(np.cos(network.forward(chunk, rows, valid, memory)[0]))
            results.append([outputs, adam.gradient.numpy().copy(), *([after] if size else [])])
        for fused, plain in zip(*results, strict=True):
            np.testing.assert_allclose(fused, plain, atol=2e-3 * np.abs(plain).max())


@pytest.mark.parametrize("trainer", ["auto", "auto with groups"])
def test_every_sensor_and_signal_learns(trainer, tmp_path):
    learner, metrics = learner_of(trainer, "everything", "cpu", tmp_path), Metrics()
    before = {name: adam.weights.clone() for name, adam in learner.optimizers.items()}
    for step in 33, 66:
        learner.add(chunk_for(learner), metrics)
        learner.update(step, metrics, Event())
    assert len(before) == 6
    for name, adam in learner.optimizers.items():
        assert adam.weights.isfinite().all()
        assert not adam.weights.equal(before[name])


def test_soap_fits_correlated_inputs_sooner_than_adam():
    torch.manual_seed(0)
    inputs = torch.randn(2000, 1) + 0.2 * torch.randn(2000, 48)
    wanted, losses = inputs @ torch.randn(48, 8) / 3, []
    for make in Soap, lambda layer: Adam(layer.parameters()):
        layer = torch.nn.Linear(48, 8)
        optimizer = make(layer)
        for rows in torch.arange(2000).view(-1, 10):
            optimizer.differentiate((layer(inputs[rows]) - wanted[rows]).square().mean())
            optimizer.step(0.03)
        losses.append((layer(inputs) - wanted).square().mean().item())
    assert losses[0] < losses[1] / 5


@pytest.mark.parametrize("inputs", [9, 330])
def test_soaps_kernels_take_pytorchs_steps_also_from_a_restored_state(inputs):
    torch.manual_seed(0)
    layers = torch.nn.Linear(inputs, 37), torch.nn.LayerNorm(37), torch.nn.Linear(37, 50)
    fused, plain = (Soap(copy.deepcopy(torch.nn.Sequential(*layers))) for _ in range(2))
    plain._fused, plain.rates[:] = None, fused.rates.uniform_(0.5, 2)
    for _ in range(17):  # the bases change at steps 4, 8 and 16, and any eigenvector could have the other sign
        plain.gradient.normal_()
        plain.step(1.0)
    fused.load_state_dict(plain.state_dict())
    for _ in range(3):
        fused.gradient.copy_(plain.gradient.normal_())
        for optimizer in fused, plain:
            optimizer.weights.zero_()
            optimizer.step(1.0)
        for ours, theirs in (fused.weights, plain.weights), (fused._bases, plain._bases):
            assert (ours - theirs).norm() < 1e-4 * theirs.norm()


def test_choices_fit_the_scene_and_keep_what_the_config_fixes():
    given = {"trainer_type": "auto", "network_settings": {"hidden_units": 24}, "hyperparameters": {"add_memory": False}}
    scene, spec = Scene(agents=10_000, grouped=True, needs_memory=True), Spec((Sensor("board", (2, 3, 3)),), 2)
    settings = choose(BehaviorSettings.model_validate(given), spec, scene)
    network, options = settings.network_settings, settings.hyperparameters
    assert (network.hidden_units, network.memory, network.vis_encode_type) == (24, None, "fully_connected")
    assert options.group_credit is True
    assert rules.plan(options, spec, 0, rules.Experience()).update_steps == 10_000 * settings.time_horizon


@pytest.mark.parametrize(
    ("size", "given", "memory", "reuse"),
    [
        (128, {}, False, (10, 20)),
        (129, {}, False, (10, 10)),
        (8, {}, True, (10, 10)),
        (8, {"group_credit": True}, False, (10, 10)),
        (8, {"num_epoch": 3}, False, (3, 3)),
    ],
)
def test_a_small_critic_learns_from_each_step_more_often(size, given, memory, reuse):
    spec, settings = Spec((Sensor("values", (size,)),), 2), {"trainer_type": "auto", "hyperparameters": given}
    options = choose(BehaviorSettings.model_validate(settings), spec, Scene()).hyperparameters
    assert rules.plan(options, spec, 0, rules.Experience(), memory).reuse == reuse


def test_learning_pauses_while_no_reward_changes():
    settings = choose(BehaviorSettings.model_validate({"trainer_type": "auto"}), HYBRID, Scene())
    learner, moved = make_learner(HYBRID, settings, CPU, np.random.default_rng(0), 1), []
    for eventful in True, False, False, True:
        before, chunk = snapshot_of(learner.policy).weights, random_chunk(HYBRID, [16] * 64)
        chunk.log_probs[:], chunk.endings[:], chunk.group_rewards[:] = -1, 0, 0
        chunk.rewards[:] = chunk.rewards if eventful else 0.1
        learner.add(chunk, Metrics())
        learner.update(0, Metrics(), Event())
        moved.append(bool((snapshot_of(learner.policy).weights != before).any()))
    assert moved == [True, True, False, True]  # the window holds about 1,700 steps


@pytest.mark.parametrize(("events", "follows"), [([500, 500, 10, 0, 0, 500], "yynnny"), ([0, 0, 1, 0], "yyyy")])
def test_the_normalizers_stand_still_in_a_lull_since_nothing_would_correct_the_policy(events, follows):
    settings = choose(BehaviorSettings.model_validate({"trainer_type": "auto"}), HYBRID, Scene())
    learner, followed = make_learner(HYBRID, settings, CPU, np.random.default_rng(0), 1), ""
    _, normalizer = normalizers(learner.policy)[0]
    for count in events:
        before, chunk = int(normalizer.count), random_chunk(HYBRID, [16] * 64)
        chunk.log_probs[:], chunk.endings[:], chunk.group_rewards[:], chunk.rewards[:] = -1, 0, 0, 0.1
        chunk.rewards[1 : count + 1] = -1 - np.arange(count)
        learner.add(chunk, Metrics())
        learner.update(0, Metrics(), Event())
        followed += "y" if normalizer.count > before else "n"
    assert followed == follows


def test_a_value_that_first_changes_in_a_lull_still_reaches_the_policy():
    settings = choose(BehaviorSettings.model_validate({"trainer_type": "auto"}), HYBRID, Scene())
    learner, highest = make_learner(HYBRID, settings, CPU, np.random.default_rng(0), 1), []
    sensor, normalizer = normalizers(learner.policy)[0]
    for eventful, flag in (True, 0), (False, 0), (False, 1):
        chunk = random_chunk(HYBRID, [16] * 64)
        chunk.log_probs[:], chunk.endings[:], chunk.group_rewards[:] = -1, 0, 0
        chunk.rewards[:], chunk.observations[sensor][:, 0] = chunk.rewards * eventful, flag
        learner.add(chunk, Metrics())
        learner.update(0, Metrics(), Event())
        highest.append((normalizer.high[0].item(), int(normalizer.count)))
    assert highest == [(0, 1024), (0, 1024), (1, 2048)]


def test_rare_rewards_do_not_pause_learning():
    assert not rules.Experience(steps=100_000, changes=20, uneventful=30_000).is_quiet(2560)
    assert rules.Experience(steps=100_000, changes=20, uneventful=40_000).is_quiet(2560)


def test_the_anchors_penalty_has_the_gradient_of_the_kl_divergence():
    old, new = torch.randn(2, anchors.IN_UPDATE, 7)
    sigma, head = torch.tensor([0.5, 2.0]), new[: anchors.IN_MINIBATCH].requires_grad_()
    before, after = (
        [Normal(each[:, :2], sigma), *(Categorical(logits=part) for part in each[:, 2:].split([3, 2], 1))]
        for each in (old[: len(head)], head)
    )
    (sum(kl_divergence(*pair).sum() for pair in zip(before, after, strict=True)) / len(head) / 4).backward()
    link = anchors.policy_link(HYBRID, sigma.log().numpy())
    penalty = anchors.Penalty(link, 0.25, linked(link, old.numpy()))
    penalty.advance()
    np.testing.assert_allclose(penalty.gradient(head.detach().numpy()), head.grad, atol=1e-6)


def test_the_start_of_a_long_episode_stays_among_the_anchors():
    kept = anchors.Anchors(HYBRID, np.random.default_rng(0))
    for age in range(100):
        tape = part_of([16] * 8, range(8)).tape
        tape.endings[:], tape.observations[0][:] = 0, age
        kept.add(tape)
    ages = kept.sample()[0][:, 0]
    assert np.mean(ages == 0) == 0.5
    assert 57 <= ages[ages > 0].min() < 65  # 1,024 rows, at 24 from each update


@pytest.mark.parametrize(
    ("branches", "seen", "horizon"),
    [
        ((), {"interrupted": 10}, 100),
        ((3,), {"interrupted": 10}, 300),
        ((3,), {"interrupted": 100}, 100),
        ((3,), {"done": 10}, 200),
        ((), {"done": 300}, 120),
    ],
)
def test_the_discount_follows_the_episodes(branches, seen, horizon):
    gamma, _ = rules.discounting(Spec((), 1, branches), rules.Experience(steps=9000, changes=9000, **seen))
    assert 1 / (1 - gamma) == pytest.approx(horizon)


@pytest.mark.parametrize(
    ("seen", "lambd"),
    [
        ({"changes": 9000}, 0.95),
        ({"changes": 9000, "interrupted": 10}, 0.88),
        ({"changes": 9000, "interrupted": 10, "done": 2}, 0.95),
        ({"changes": 9, "interrupted": 10}, 0.95),
    ],
)
def test_the_trace_is_short_only_with_steady_rewards_and_no_endings(seen, lambd):
    assert rules.discounting(Spec((), 1), rules.Experience(steps=9000, **seen))[1] == lambd


def test_the_entropy_bonus_grows_without_bound_for_the_sigma_that_has_fallen():
    spec = Spec((), 4)
    betas = rules.sigma_betas(spec, rules.initial_log_sigma(spec) - floats(-1, 0, 1, 3))
    assert betas == pytest.approx([0, 0, 2 * rules.SIGMA_BETA, 12 * rules.SIGMA_BETA], abs=1e-6)
