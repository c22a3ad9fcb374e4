"""Whole runs of `auto` with no settings."""

import logging

import pytest
from playing import scores, with_model
from runs import checkpoint, metrics, run, shapes

from paceline.core.errors import ConfigError
from paceline.examples.catalog import write_build
from paceline.examples.scene import make_scene
from paceline.examples.world import World
from paceline.results.history import read_run
from paceline.training import plateau


def auto(folder, build, steps=None, **overrides):
    limit = {} if steps is None else {"default_settings__max_steps": steps}
    settings = {"paceline__trainer": "auto", "default_settings__summary_freq": 1000}
    return run(folder, build, {}, **settings, **limit, **overrides)


def test_it_stops_at_a_plateau_and_resumes_only_as_auto(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(plateau, "MIN_STEPS", 0)
    build = shapes(tmp_path, {"branches": [3], "masks": True, "group": 2})
    outcome = auto(tmp_path, build)
    behavior = outcome.behaviors["Shapes"]
    assert behavior.steps < 40_000
    assert behavior.best_model.exists()
    assert "Shapes is done, since its score has stopped rising" in caplog.text
    assert caplog.text.count("auto has chosen its settings") == 1
    assert "group_credit: true" in (outcome.folder / "Shapes/choices.yaml").read_text()
    assert read_run(outcome.folder).state == "finished"

    with pytest.raises(ConfigError, match="Add --trainer auto"):
        run(tmp_path, build, {}, checkpoint_settings__resume=True)
    resumed = auto(tmp_path, build, behavior.steps + 2000, checkpoint_settings__resume=True)
    assert min(resumed.behaviors["Shapes"].rewards) > 0.9 * max(behavior.rewards)


def test_a_seed_repeats_a_run_and_two_teams_turn_on_self_play(tmp_path):
    build = shapes(tmp_path, {"continuous": 1, "teams": [0, 1]})
    first, second = (auto(tmp_path, build, 2500, checkpoint_settings__run_id=name) for name in "ab")
    assert "Self-play/ELO" in metrics(first)[-1]
    for name, weights in checkpoint(first, "Shapes")["Policy"].items():
        assert weights.equal(checkpoint(second, "Shapes")["Policy"][name])


@pytest.mark.long
@pytest.mark.parametrize(("game", "added"), [("memory", "with a memory"), ("sparse", "auto tries curiosity")])
def test_it_adds_what_the_game_needs(tmp_path, caplog, game, added):
    caplog.set_level(logging.INFO)
    build = write_build(tmp_path, game)
    outcome = auto(tmp_path, build, 100_000, paceline__stop_at_reward=0.95)
    assert added in caplog.text
    (name, behavior), *_ = outcome.behaviors.items()
    resumed = auto(tmp_path, build, behavior.steps + 1000, checkpoint_settings__resume=True)
    model = with_model(resumed.behaviors[name].model)
    assert scores(make_scene(game, World(seed=99), agents=64), model, 3).mean() > 0.85


@pytest.mark.long
@pytest.mark.parametrize(("agents", "steps"), [(1, 30_000), (1200, 600_000)])
def test_it_learns_with_one_agent_or_with_many(tmp_path, agents, steps):
    outcome = auto(tmp_path, write_build(tmp_path, "ball"), steps, env_settings__env_args=["--agents", str(agents)])
    model = with_model(outcome.behaviors["Ball"].model)
    assert scores(make_scene("ball", World(seed=99), agents=64), model, 3).mean() > 90
