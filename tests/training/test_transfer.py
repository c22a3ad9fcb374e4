"""Runs that start from the checkpoint of another agent, network or trainer."""

import shutil
from threading import Event

import numpy as np
import pytest
import torch
from net_cases import decide, observe
from records import random_chunk
from runs import SMALL, checkpoint, metrics, run, shapes

from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.common.torch_network import group_estimates
from paceline.algorithms.factory import make_learner
from paceline.config.load import load_settings
from paceline.config.settings import BehaviorSettings
from paceline.core.errors import ConfigError, ResultsError
from paceline.core.spec import Sensor, Spec
from paceline.inference.actor import CPU
from paceline.nets.group_critic import GroupCritic
from paceline.nets.normalizer import normalizers
from paceline.nets.policy import Policy
from paceline.results.checkpoints.checkpoint_file import read_checkpoint
from paceline.results.checkpoints.policies import load_policy
from paceline.training.loop import Loop
from paceline.training.state import checkpoint_of
from paceline.training.transfer import catch_up
from paceline.training.transfer.critic_teaching import state_value_networks
from paceline.training.transfer.initialize import initialize

OLD = {"sensors": [{"name": "VectorSensor_size4", "shape": [4]}], "continuous": 1, "branches": [2]}
NEW = OLD | {
    "sensors": [{"name": "Buffer", "shape": [2, 3]}, {"name": "VectorSensor_size6", "shape": [6]}],
    "branches": [3],
}
SAC = {"trainer_type": "sac", "hyperparameters": {"batch_size": 64, "steps_per_update": 20}}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    return run(folder, shapes(folder, OLD), {"default_settings": SMALL | {"max_steps": 5000}})


def child(old, folder, scene, behavior=(), **overrides):
    settings = SMALL | {"init_path": str(old.folder / "Shapes/checkpoint.pt")} | dict(behavior)
    return run(folder, shapes(folder, scene), {"default_settings": settings}, **overrides)


def assert_skill_kept(old, new):
    score, rewards = old.behaviors["Shapes"].rewards[-1], new.behaviors["Shapes"].rewards
    assert score > 0.85
    assert rewards[0] > 0.9 * score
    assert min(rewards) > 0.8 * score


def test_a_changed_agent_keeps_its_score_and_resumes(old, tmp_path, caplog):
    new = child(old, tmp_path, NEW, {"max_steps": 3000})
    assert_skill_kept(old, new)
    for line in (
        "Kept: 4 of the values of VectorSensor_size6 (was VectorSensor_size4); 1 continuous action; 2 discrete choices",
        "no influence at first: the sensor Buffer; values 4-5 of VectorSensor_size6",
        "rare or near zero at first: choice 2 of branch 0",
        "The critic is carried over",
    ):
        assert line in caplog.text
    assert "shift" not in caplog.text
    [(_, normalizer)] = normalizers(load_policy(new.folder / "Shapes")[0])
    assert normalizer.mean[4:].numpy() == pytest.approx(0.5, abs=0.03)

    caplog.clear()
    caplog.set_level("INFO", "paceline")
    child(old, tmp_path, NEW, {"max_steps": 14000}, checkpoint_settings__resume=True)
    assert "no longer damped" in caplog.text
    assert checkpoint(new, "Shapes")["paceline"]["transfer"].keys() == {"new_values"}
    with pytest.raises(ResultsError, match="--initialize-from"):
        child(old, tmp_path, OLD, checkpoint_settings__resume=True)


@pytest.mark.long
def test_another_trainer_with_memory_is_taught_by_the_old_policy(old, tmp_path, caplog):
    network = {"hidden_units": 12, "num_layers": 2, "memory": {"memory_size": 16, "sequence_length": 4}}
    behavior = SAC | {"network_settings": network}
    caplog.set_level("INFO", "paceline")
    stopped = child(old, tmp_path, OLD, behavior | {"max_steps": 500})
    seen = observe([Sensor("", (4,))], 8)
    expected, exported = (decide(load_policy(each.folder / "Shapes")[0], seen)[0] for each in (old, stopped))
    assert exported == pytest.approx(expected, abs=1e-6)  # the student was not ready, so the model is the teacher

    new = child(old, tmp_path, OLD, behavior | {"max_steps": 4000}, checkpoint_settings__resume=True)
    assert_skill_kept(old, new)
    assert "plays from now on" in caplog.text
    assert load_policy(new.folder / "Shapes")[0].squash
    assert {float(row["Environment/Episode Length"]) for row in metrics(new)} == {10}  # no episode was cut in two


def test_self_play_gives_the_student_to_both_teams(old, tmp_path):
    rivalry = {"save_steps": 300, "swap_steps": 200, "team_change": 700, "play_against_latest_model_ratio": 0}
    narrow = {"network_settings": {"hidden_units": 8, "num_layers": 1, "normalize": True}, "max_steps": 2500}
    new = child(old, tmp_path, OLD | {"teams": [0, 1]}, narrow | {"self_play": rivalry})
    assert_skill_kept(old, new)
    assert load_policy(new.folder / "Shapes")[0].network.hidden_units == 8


@pytest.mark.long
def test_memory_is_added_in_the_middle_of_a_run(old, tmp_path, monkeypatch):
    turn, network = Loop.turn, SMALL["network_settings"] | {"memory": {"memory_size": 16, "sequence_length": 2}}
    settings = BehaviorSettings.model_validate(SMALL | {"network_settings": network, "max_steps": 3000})

    def turn_and_change(loop):
        trainer = loop.behaviors["Shapes"].trainer if loop.behaviors else None
        if trainer and trainer.step > 600 and trainer.settings is not settings:
            loop.change_settings("Shapes", settings)
        return turn(loop)

    monkeypatch.setattr(Loop, "turn", turn_and_change)
    new = child(old, tmp_path, OLD)
    assert_skill_kept(old, new)
    assert len(new.behaviors["Shapes"].rewards) == 6
    assert load_policy(new.folder / "Shapes")[0].body.memory_size == 16


def started(spec, state, path, lists=None, **behavior):
    settings = BehaviorSettings.model_validate(behavior)
    learner = make_learner(spec, settings, CPU, np.random.default_rng(0), 1)
    return initialize("Game", learner, settings, state, path, lists or {}, np.random.default_rng(0))


def vector(size):
    return Spec((Sensor(f"VectorSensor_size{size}", (size,)),), 2)


def state_of(spec, chunk, **behavior):
    settings = BehaviorSettings.model_validate(behavior)
    learner = make_learner(spec, settings, CPU, np.random.default_rng(0), 1)
    learner.add(chunk, Metrics())
    facts = {"behavior": "Game", "package_version": None, "settings": {"trainer_type": settings.trainer_type}}
    return learner, checkpoint_of(learner, 0, facts)


def test_a_shift_is_reported_with_a_setting_that_mends_it(tmp_path, caplog):
    before, after = random_chunk(vector(5), [50] * 8), random_chunk(vector(6), [50] * 8)
    before.observations[0] += np.float32([0, 10, 20, 30, 40])
    after.observations[0] += np.float32([0, 10, -50, 20, 30, 40])
    old, state = state_of(vector(5), before, **SMALL)
    started(vector(6), state, tmp_path, **SMALL).add(after, Metrics())
    printed = caplog.records[-1].message.partition("config:\n")[2]
    assert printed == "paceline:\n  transfer:\n    Game:\n      VectorSensor: [0-1, new, 2-4]"

    (tmp_path / "config.yaml").write_text(printed)
    lists = load_settings(tmp_path / "config.yaml").paceline.transfer["Game"]
    handover, seen = started(vector(6), state, tmp_path, lists, **SMALL), after.observations[0]
    assert decide(handover.policy, [seen])[0] == pytest.approx(decide(old.policy, [np.delete(seen, 2, 1)])[0], abs=1e-6)
    caplog.clear()
    handover.add(after, Metrics())
    assert not caplog.records
    with pytest.raises(ConfigError, match="old positions such as"):
        load_settings({"paceline": {"transfer": {"Game": {"VectorSensor": ["3-1"]}}}})


@pytest.mark.parametrize(
    ("trainer", "key"), [("ppo", "critic"), pytest.param("sac", "target_network", marks=pytest.mark.long)]
)
def test_a_narrower_critic_is_distilled_from_the_old_one(tmp_path, caplog, trainer, key):
    chunk, behavior = random_chunk(vector(2), [50] * 21), SMALL | (SAC if trainer == "sac" else {})
    old, _ = state_of(vector(2), chunk, **behavior)
    critic = old.modules[f"Optimizer:{key}"]
    critic.head.weight.data *= 300
    state = checkpoint_of(old, 0, {"behavior": "Game", "package_version": None, "settings": {"trainer_type": trainer}})
    narrow = behavior | {"network_settings": {"hidden_units": 12, "num_layers": 2, "normalize": True}}
    handover = started(vector(2), state, tmp_path, **narrow)
    assert "The critic is distilled" in caplog.text
    handover.add(chunk, Metrics())
    handover.update(0, Metrics(), Event())
    assert handover.teacher is None
    seen = [torch.from_numpy(chunk.observations[0])]
    was, now = critic(seen)[0], handover.learner.modules[f"Optimizer:{key}"](seen)[0]
    assert (now - was).square().mean().sqrt() < 0.1 * was.std()


TRAINERS = {
    "ppo": {"network_settings": {"hidden_units": 32}},
    "shared": {"network_settings": {"hidden_units": 32}, "hyperparameters": {"shared_critic": True}},
    "poca": {"trainer_type": "poca", "network_settings": {"hidden_units": 32}},
    "sac": {"trainer_type": "sac", "network_settings": {"hidden_units": 32}},
    "auto": {"trainer_type": "auto"},
}


def state_values(learner, chunk):
    """In the units of the rewards."""
    critic, rows = state_value_networks(learner)[0], chunk.steps[:, None]
    if isinstance(critic, GroupCritic):
        values = group_estimates(critic, chunk, rows, None)[0]
    else:
        values = critic([torch.from_numpy(chunk.observations[0][chunk.steps])])[0]
    mean, deviation = learner.counters().get("return_scales", {"extrinsic": (0, 1)})["extrinsic"]
    return values.detach().flatten() * deviation + mean


@pytest.mark.parametrize(
    ("before", "after", "resumed"),
    [
        ("ppo", "auto", False),
        ("auto", "ppo", True),
        pytest.param("ppo", "poca", True, marks=pytest.mark.long),
        pytest.param("poca", "ppo", False, marks=pytest.mark.long),
        pytest.param("sac", "ppo", False, marks=pytest.mark.long),
        pytest.param("shared", "sac", False, marks=pytest.mark.long),
        pytest.param("ppo", "shared", False, marks=pytest.mark.long),
    ],
)
def test_the_critic_is_carried_over_to_another_trainer(tmp_path, caplog, before, after, resumed):
    chunk, grown = random_chunk(vector(2), [50] * 21), random_chunk(vector(3), [50] * 21)
    grown.observations[0][:, :2] = chunk.observations[0]
    old, _ = state_of(vector(2), chunk, **TRAINERS[before])
    old.update(0, Metrics(), Event())
    head = state_value_networks(old)[0].head
    head.weight.data *= 300
    head.bias.data += 50
    facts = {"behavior": "Game", "package_version": None}
    trainers = [{"settings": {"trainer_type": TRAINERS[each].get("trainer_type", "ppo")}} for each in (before, after)]
    behavior = TRAINERS[after] | {"max_steps": 4000}
    handover = started(vector(3), checkpoint_of(old, 0, facts | trainers[0]), tmp_path, **behavior)
    assert "The critic is distilled" in caplog.text
    if resumed:
        handover.amend(state := checkpoint_of(handover.learner, 0, facts | trainers[1]))
        handover = started(vector(3), state, tmp_path, **behavior)
    handover.add(grown, Metrics())
    handover.update(0, Metrics(), Event())
    assert handover.teacher is None
    was, now = state_values(old, chunk), state_values(handover.learner, grown)
    assert (now - was).square().mean().sqrt() < (0.6 if after == "shared" else 0.3) * was.std()  # one fits only a head
    played = decide(handover.policy, [grown.observations[0]])[0]
    assert np.abs(played - decide(old.policy, [chunk.observations[0]])[0]).mean() < 0.03


@pytest.mark.parametrize("trainer", ["ppo", "poca", "sac"])
def test_all_of_a_trainers_networks_follow_a_change(tmp_path, caplog, trainer):
    behavior = {
        "trainer_type": trainer,
        "network_settings": {"hidden_units": 8},
        "reward_signals": {"extrinsic": {}, "rnd": {}},
    }
    _, state = state_of(vector(3), random_chunk(vector(3), [20]), **behavior)
    changed = Spec(vector(4).sensors, 3, (2,))
    handover = started(changed, state, tmp_path, **behavior)
    assert "The critic is carried over" in caplog.text
    assert "anew" not in caplog.text
    assert handover.teacher is None


def test_a_new_reward_signal_leaves_the_critics_other_values_as_they_are(tmp_path):
    chunk = random_chunk(vector(3), [60])
    old, state = state_of(vector(3), chunk, **SMALL)
    handover = started(vector(3), state, tmp_path, **SMALL | {"reward_signals": {"extrinsic": {}, "rnd": {}}})
    assert handover.teacher is None
    assert handover.catch_up.holds == 3
    torch.testing.assert_close(state_values(handover.learner, chunk)[::2], state_values(old, chunk))


def test_an_unchanged_agent_starts_without_a_word_or_a_delay(tmp_path, caplog):
    _, state = state_of(vector(3), random_chunk(vector(3), [60]), **SMALL)
    assert started(vector(3), state, tmp_path, **SMALL).catch_up is None
    assert not caplog.records


def test_a_stage_that_loses_the_score_is_undone():
    policy = Policy(vector(1), BehaviorSettings().policy)
    guard, bias = catch_up.CatchUp(policy, holds=1, trials=1), policy.head.bias.detach()

    def stage(score):
        chunk = random_chunk(vector(1), [64] * 16)
        chunk.rewards[:], chunk.group_rewards[:], chunk.endings[64::65] = score / 64, 0, 1
        chunk.episodes[:] = np.arange(len(chunk)) // 65
        guard.add(chunk)
        guard.before_update()
        bias.add_(1)
        assert guard.after_update(True)
        return bias[0].item()

    assert [stage(score) for score in (10, 10, 10, 8)] == [0, 1 / 8, 3 / 8, 1 / 8]
    assert [stage(5), stage(10), stage(8)] == [1 / 8] * 3  # episodes from before the undoing do not lower the bar
    assert [stage(10) for _ in range(7)] == [1 / 8, 1 / 8, 5 / 32, 7 / 32, 11 / 32, 19 / 32, 35 / 32]
    assert not guard.over
    assert stage(10) == 67 / 32
    assert guard.over


@pytest.mark.parametrize("sensors", [{"VectorSensor_size10": 10}, {"Rays": 21, "VectorSensor_size8": 8}], ids=str)
def test_upstreams_checkpoint_starts_a_changed_agent(shared, tmp_path, caplog, sensors):
    path = shared / "real-files/results/ppo_3dball_resumed_0.30/3DBall/checkpoint.pt"
    spec = Spec(tuple(Sensor(name, (size,)) for name, size in sensors.items()), 3)
    handover = started(spec, read_checkpoint(path), path, network_settings={"normalize": True, "hidden_units": 160})
    seen = observe(spec.sensors, 8)
    assert decide(handover.policy, seen)[0][:, :2] == pytest.approx(
        decide(load_policy(path)[0], [seen[-1][:, :8]])[0], abs=1e-5
    )
    assert "The critic is carried over" in caplog.text


def test_upstreams_sensors_are_guessed_if_nothing_records_them(shared, tmp_path, caplog):
    path = shared / "real-files/results/poca_selfplay_curriculum_0.30/SoccerTwos/checkpoint.pt"
    path = tmp_path / shutil.copy(path, tmp_path)
    old, info = load_policy(path, [Sensor("Front", (264,)), Sensor("Reverse", (72,))])
    spec = Spec((*old.spec.sensors, Sensor("VectorSensor_size2", (2,))), 0, old.spec.branches)
    handover = started(spec, read_checkpoint(path), path, network_settings=info.network)
    seen = observe(spec.sensors, 30)
    assert (decide(handover.policy, seen)[1] == decide(old, seen[:2])[1]).all()
    assert "is a guess" in caplog.text
    assert "The critic is carried over" in caplog.text
