"""`paceline rank`, `export --levels` and `shrink` on real games, each checked by a separate `paceline eval`."""

import json
import re
import shutil

import numpy as np
import pytest
from barracuda import VERSION, assert_runs_in_barracuda
from runs import SMALL, run, shapes

from paceline.examples.catalog import write_build
from paceline.results.checkpoints.policies import load_policy
from paceline.studies.models import shrinking
from paceline.studies.models.ranking import ratings

SCENE = {"agents": 128, "length": 4, "continuous": 1, "branches": [2]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run's folder, and the flags that play its game."""
    folder = tmp_path_factory.mktemp("trained")
    settings = SMALL | {"max_steps": 8000, "network_settings": {"hidden_units": 48, "normalize": True}}
    settings["hyperparameters"] = SMALL["hyperparameters"] | {"learning_rate": 3e-3}
    build = shapes(folder, SCENE)
    return run(folder, build, {"default_settings": settings}).folder, ["--env", build, "--no-graphics", "--seed", 1]


def reward(command, model, game):
    return json.loads(command("eval", model, *game[:-1], 2, "--episodes", 1024, "--json"))["Shapes"]["mean_reward"]


def test_ratings_follow_the_odds():
    scores, covariance = ratings(np.array([[0, 7500, 9000], [2500, 0, 7500], [1000, 2500, 0]]))
    gap = 400 * np.log10(3)
    assert scores == pytest.approx([1200 + gap, 1200, 1200 - gap], abs=0.1)
    # The logit of a share p of n matches has the variance 1 / (n p (1 - p)).
    _, covariance = ratings(np.array([[0, 200], [200, 0]]))
    assert 2 * np.sqrt(covariance[0, 0]) == pytest.approx(400 / np.log(10) / 10, rel=0.01)
    assert np.isfinite(ratings(np.array([[0, 50], [0, 0]]))[0]).all()


def test_rank_orders_a_runs_models_and_spends_episodes_on_close_ones(trained, command, tmp_path):
    folder, game = trained
    twin = shutil.copy(folder / "Shapes-best.onnx", tmp_path / "twin.onnx")
    models = json.loads(command("rank", folder, twin, *game, "--all", "--json"))["Shapes"]["models"]
    assert len(models) >= 7
    assert models[0]["score"] > 0.85 > 0.65 > models[-1]["score"]
    assert models[-1]["step"] == min(each["step"] for each in models if each["step"])
    assert models[0]["episodes"] > models[-1]["episodes"] == 128
    low, high = models[-1]["interval"]
    assert low - 0.02 < reward(command, models[-1]["model"], game) < high + 0.02

    command("report", folder)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("twin.onnx") < page.index(models[-1]["model"])


def test_levels_lie_between_random_play_and_the_best_model(trained, command):
    folder, game = trained
    said = command("export", folder, *game, "--levels", 30, 70)
    random, best = map(float, re.search(r"random play scores ([\d.]+), and the best model (\d\.?\d*)\.", said).groups())
    for level in (30, 70):
        share = (reward(command, f"Shapes-level-{level}.onnx", game) - random) / (best - random)
        assert 100 * share == pytest.approx(level, abs=10)
    assert "not within" not in said


@pytest.fixture
def quick_shrinking(monkeypatch):
    monkeypatch.setattr(shrinking, "GRADIENT_STEPS", 400)
    monkeypatch.setattr(shrinking, "LEAST_ROWS", 1000)


def test_a_shrunk_model_runs_in_barracuda(trained, command, quick_shrinking, shared, peer, tmp_path):
    folder, game = trained
    command("shrink", folder, *game, "--keep", 50, "--package-version", VERSION, "--output", "small")
    assert_runs_in_barracuda(shared, peer, tmp_path, [(tmp_path / "small/Shapes-small.onnx").read_bytes()])


def test_shrink_keeps_the_score_in_a_tenth_of_the_arithmetic(trained, command, quick_shrinking, tmp_path):
    folder, game = trained
    command("shrink", folder, *game, "--keep", 90)
    models = "Shapes-small.onnx", folder / "Shapes-best.onnx"
    small, best = (json.loads(command("inspect", model, "--json")) for model in models)
    assert best["multiply_adds"] == 4 * 48 + 48 * 48 + 48 * 3
    assert best["parameters"] == best["multiply_adds"] + 48 + 48 + 3 + 1
    assert list(best["microseconds_by_agents"]) == ["1", "10", "100"]
    assert small["multiply_adds"] < best["multiply_adds"] / 10
    assert reward(command, models[0], game) > 0.9 * reward(command, models[1], game)
    assert load_policy(tmp_path / "Shapes-small.pt")[0].network.hidden_units <= 16


def test_teams_play_a_tournament_and_levels_are_chances_against_the_best(command, tmp_path):
    build = write_build(tmp_path, "selfplay", "--agents", "512")
    settings = SMALL | {"max_steps": 30000, "time_horizon": 8, "reward_signals": {"extrinsic": {"gamma": 0.9}}}
    settings |= {"hyperparameters": {"batch_size": 256, "buffer_size": 2048, "learning_rate": 1e-2}, "self_play": {}}
    folder, game = run(tmp_path, build, {"default_settings": settings}).folder, ["--env", build, "--no-graphics"]
    first = min(folder.glob("SelfPlay/milestones/*"), key=lambda path: len(path.name))
    ranking = json.loads(command("rank", first, folder / "SelfPlay.onnx", *game, "--seed", 1, "--json"))["SelfPlay"]
    assert ranking["measure"] == "rating"
    assert [(each["model"], each["above_next"]) for each in ranking["models"]] == [
        (str(folder / "SelfPlay.onnx"), True),
        (str(first), False),
    ]
    command("export", folder / "SelfPlay-best.pt", *game, "--seed", 1, "--levels", 50)
    against = "--against", folder / "SelfPlay-best.onnx", "--episodes", 1024, "--json", "--seed", 2
    match = json.loads(command("eval", "SelfPlay-level-50.onnx", *game, *against))["SelfPlay"]
    assert 100 * (2 * match["wins"] + match["draws"]) / match["episodes"] == pytest.approx(50, abs=10)


def test_mistakes_are_named(trained, command, tmp_path):
    folder, game = trained
    assert "from 0 to 100" in command("export", folder, "--levels", 130, fails=True)
    assert "only to measure --levels" in command("export", folder, *game, fails=True)
    assert "Give its run's folder" in command("shrink", folder / "Shapes.onnx", *game, fails=True)
    assert "does not fit" in command("rank", folder, "--env", shapes(tmp_path), "--no-graphics", fails=True)
