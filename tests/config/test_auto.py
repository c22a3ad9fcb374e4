"""`trainer_type: auto` and `--trainer` in configs."""

import argparse

import pytest

from paceline.config.behavior import BehaviorSettings
from paceline.config.dump import as_dict
from paceline.config.fields import NO_STEP_LIMIT, is_auto
from paceline.config.flags import add_flags, settings_from
from paceline.config.load import load_settings
from paceline.core.errors import ConfigError
from paceline.training.outcome import algorithm_advice

AUTO = {"paceline.trainer": "auto"}


def from_flags(*words):
    add_flags(parser := argparse.ArgumentParser())
    return settings_from(parser.parse_args(words))


def test_the_flag_keeps_what_describes_the_game(caplog):
    network = {"hidden_units": 512, "normalize": False, "memory": {"memory_size": 32}}
    kept = {"max_steps": 5000, "self_play": {"window": 3}, "reward_signals": {"curiosity": {"strength": 0.1}}}
    tuning = {"trainer_type": "sac", "hyperparameters": {"tau": 0.1}, "time_horizon": 9, "network_settings": network}
    config = {"behaviors": {"A": kept | tuning, "B": {"trainer_type": "auto", "time_horizon": 5}}}
    settings = load_settings(config, AUTO | {"behaviors.*.hyperparameters.effort": "high"})
    a, b = settings.behaviors.values()
    assert (a.trainer_type, a.max_steps, a.self_play.window, list(a.reward_signals)) == ("auto", 5000, 3, ["curiosity"])
    assert (a.network_settings.memory.memory_size, a.network_settings.normalize) == (32, True)
    assert is_auto(a.network_settings.hidden_units)
    assert (a.hyperparameters.effort, a.hyperparameters.add_self_play, b.time_horizon) == ("high", False, 5)
    assert caplog.messages == [
        "--trainer auto sets aside these settings of A: hyperparameters, time_horizon, normalize, hidden_units."
    ]


def test_with_no_config_it_has_no_step_limit_and_its_saved_settings_load_again():
    settings = from_flags("--trainer", "auto")
    behavior = load_settings(as_dict(settings)).behavior("Any")
    assert behavior == settings.behavior("Any")
    assert behavior.max_steps == NO_STEP_LIMIT
    assert behavior.hyperparameters.add_self_play
    assert is_auto(behavior.reward_signals["extrinsic"].gamma)


@pytest.mark.parametrize("word", ["--train", "--trai", "--tra", "--tr"])
def test_abbreviations_of_the_old_flag_keep_their_meaning(word):
    assert from_flags(word).checkpoint_settings.train_model


LESSON = {"name": "a", "value": 0, "completion_criteria": {"measure": "progress", "behavior": "A", "threshold": 0.1}}


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ({"behaviors": {"A": {"max_steps": "auto"}}}, {}, "only trainer_type auto"),
        ({"behaviors": {"A": {"network_settings": {"hidden_units": "auto"}}}}, {}, "only trainer_type auto"),
        ({"behaviors": {"A": {"even_checkpoints": True}}}, AUTO, "a number for max_steps"),
        ({"environment_parameters": {"p": {"curriculum": [LESSON, {"name": "b", "value": 1}]}}}, AUTO, "no max_steps"),
        ({}, {"paceline.trainer": "atuo"}, "Did you mean auto"),
    ],
)
def test_what_cannot_work_is_refused(config, overrides, message):
    with pytest.raises(ConfigError, match=message):
        load_settings(config, overrides)


@pytest.mark.parametrize(
    ("effort", "learning", "working", "expected"),
    [
        ("high", 3, 1, "try `effort: normal`"),
        ("normal", 3, 1, "try `effort: low`"),
        ("low", 3, 1, "even at `effort: low`"),
        ("low", 0, 0.1, "only 10% of the time: try `effort: normal`"),
        ("normal", 0, 0.1, "try `effort: high`"),
        ("high", 0, 0.1, None),
        ("normal", 0, 0.6, None),
    ],
)
def test_the_advice_on_effort_follows_the_measured_shares(effort, learning, working, expected):
    behavior = BehaviorSettings.model_validate({"trainer_type": "auto", "hyperparameters": {"effort": effort}})
    line = algorithm_advice([BehaviorSettings(), behavior], {"game": 1, "learning": learning}, working)
    assert expected in line if expected else line is None
