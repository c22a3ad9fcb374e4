import json
from pathlib import Path

import pytest

from paceline.config.dump import as_dict, as_yaml
from paceline.config.settings import MultiRange

OLD = """default:
    trainer: ppo
    batch_size: 128
    max_steps: 5.0e4
    use_recurrent: false
    memory_size: 32
    summary_path: logs
    reward_signals:
        extrinsic: {gamma: 0.9}
        curiosity: {encoding_size: 64}
Wall:
    hidden_units: 256
    use_recurrent: true
    reward_signals:
        extrinsic: {strength: 2}
"""
CURRICULUM = {"measure": "progress", "thresholds": [0.1, 0.3], "parameters": {"height": [1, 2, 4], "mass": [1, 2, 3]}}


def test_behaviors_are_merged_shallowly_and_default_serves_the_rest(resolve, caplog):
    read = resolve(OLD)
    wall, other = read.behavior("Wall"), read.behavior("Other")
    assert (wall.hyperparameters.batch_size, wall.max_steps, wall.network_settings.hidden_units) == (128, 50000, 256)
    assert (wall.network_settings.memory.memory_size, other.network_settings.memory) == (32, None)
    assert {name: (one.gamma, one.strength) for name, one in wall.reward_signals.items()} == {"extrinsic": (0.99, 2)}
    assert other.reward_signals["curiosity"].network_settings.hidden_units == 64
    assert caplog.messages == [
        "c.yaml, line 7: summary_path is not a setting of today's ppo trainer, and has no effect."
    ]
    assert as_dict(resolve(as_yaml(read))) == as_dict(read)


def test_the_oldest_keys_become_signals(resolve):
    signals = (
        resolve("default: {gamma: 0.9, use_curiosity: true, curiosity_strength: 0.5}").behavior("A").reward_signals
    )
    assert {name: (one.gamma, one.strength) for name, one in signals.items()} == {
        "extrinsic": (0.9, 1),
        "curiosity": (0.9, 0.5),
    }


def test_errors_point_into_the_old_file(refusal):
    assert refusal(OLD.replace("256", "0")).startswith("c.yaml, line 12:")
    assert "removed the offline_bc trainer" in refusal(OLD.replace("ppo", "offline_bc"))


@pytest.mark.parametrize("given", ["lessons", "lessons/Wall.json", "all.yaml"])
def test_a_command_line_of_the_old_guides(resolve, given):
    Path("lessons").mkdir()
    Path("lessons/Wall.json").write_text(json.dumps(CURRICULUM, indent="\t"))
    Path("lessons/Wall.json.meta").write_text("fileFormatVersion: 2")
    Path("all.yaml").write_text(json.dumps({"Wall": CURRICULUM}))
    Path("s.yaml").write_text("resampling-interval: 5\nmass: {sampler-type: multirange_uniform, intervals: [[7, 9]]}")
    flags = "--sampler=s.yaml --train --load --slow --cpu --lesson 1 --keep-checkpoints 2 --save-freq=1000"
    read = resolve(OLD, f"--curriculum={given}", *flags.split())
    first, second, last = read.environment_parameters["height"].curriculum
    assert [(one.name, one.value.value) for one in (first, last)] == [("Lesson0", 1), ("Lesson2", 4)]
    assert as_dict(second.completion_criteria) == {
        "behavior": "Wall",
        "measure": "progress",
        "min_lesson_length": 1,
        "signal_smoothing": False,
        "threshold": 0.3,
        "require_reset": False,
    }
    assert [one.value for one in read.environment_parameters["mass"].curriculum] == [MultiRange(intervals=[(7, 9)])]
    assert (read.checkpoint_settings.resume, read.checkpoint_settings.inference) == (True, False)
    assert (read.engine_settings.time_scale, read.torch_settings.device, read.paceline.lesson) == (1, "cpu", 1)
    for name in ("Wall", "Other"):
        assert (read.behavior(name).keep_checkpoints, read.behavior(name).checkpoint_interval) == (2, 1000)


def test_a_curriculum_inside_the_config(resolve):
    inside = resolve(json.dumps({"behaviors": {"Wall": {"trainer": "ppo", "curriculum": CURRICULUM}}}))
    assert inside == resolve(json.dumps({"behaviors": {"Wall": {}}, "curriculum": {"Wall": CURRICULUM}}))
    assert len(inside.environment_parameters["height"].curriculum) == 3


def test_lessons_as_upstreams_converter_nests_them(resolve):
    read = resolve("environment_parameters: {mass: {curriculum: [{Lesson0: {name: a, value: 2}}]}}")
    assert read.environment_parameters["mass"].curriculum[0].value.value == 2


def test_wrong_curricula(refusal):
    Path("Wall.json").write_text(json.dumps(CURRICULUM | {"thresholds": [0.1]}))
    assert "Wall.json, line 1: height needs 2 values" in refusal(OLD, "--curriculum", "Wall.json")
    Path("Wall.json").write_text(json.dumps(CURRICULUM | {"thresholds": [0.1, 30]}))
    assert "Wall.json, line 1" in (message := refusal(OLD, "--curriculum", "Wall.json"))
    assert "never passes 30" in message
    assert "Give it to --curriculum" in refusal(None, "Wall.json")
