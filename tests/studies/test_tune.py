"""Tests tuning with real players. No assertion depends on how fast they run."""

import json
import signal
import time
from pathlib import Path
from threading import Event

import pytest
from ray_clusters import script
from runs import SMALL, shapes

from paceline.cluster import connection
from paceline.config.load import load_settings
from paceline.core import limits
from paceline.core.errors import PlayerError
from paceline.examples.catalog import write_build
from paceline.players.process.launch import open_launcher
from paceline.studies.tune import bench, scene, tuning
from paceline.studies.tune.auto_players import with_players
from paceline.studies.tune.stored import StoredTuning
from paceline.studies.tune.time_scales import compare_scales, random_policy, safe_scale
from paceline.studies.tune.trials import Choice, TuneTrial

TUNE = ("tune", "config.yaml", "--torch-device", "cpu")


@pytest.fixture(autouse=True)
def short_trials(monkeypatch, tmp_path):
    monkeypatch.setattr(tuning, "LONGEST_TRIAL", 0.15)
    monkeypatch.setattr(scene, "SECONDS", 0.05)
    monkeypatch.setattr(connection, "has_ray", lambda: False)  # Ray runs only in a network namespace
    monkeypatch.chdir(tmp_path)


def settings_for(build, behavior=SMALL, **env):
    config = {"default_settings": behavior, "env_settings": {"env_path": str(build), **env}}
    return load_settings(config, {"engine_settings.no_graphics": True, "torch_settings.device": "cpu"})


def test_a_build_that_ignores_areas_and_fills_the_buffer(tmp_path, command, monkeypatch):
    monkeypatch.setattr("paceline.studies.tune.search.MAX_LAUNCHES", 1)
    (tmp_path / "config.yaml").write_text(json.dumps({"default_settings": SMALL}))
    build = shapes(tmp_path / "game", options=["--ignore-areas"])  # 8 agents, which is all that the buffer takes
    result = json.loads(command(*TUNE, "--env", build, "--json", "--write"))

    chosen, trials = result["recommended"], result["trials"]
    assert (chosen["num_envs"], chosen["num_areas"], chosen["no_graphics"]) == (1, 1, True)
    assert [(each["num_envs"], each["threaded"]) for each in trials[:2]] == [(1, False), (1, True)]
    assert all(each["updates"] >= 2 and each["seconds"]["learning"] > 0 and each["cpu"] > 0 for each in trials)
    assert (trials[2]["agents"], trials[2]["warning"]) == (
        16,
        "too many agents: it needs a buffer_size of 512 for Shapes",
    )
    assert "Training Area Replicator" in " ".join(result["warnings"])
    assert "--num-envs 1 --num-areas 1 --no-graphics" in result["command"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config-tuned.yaml", "config.yaml", "game"]
    assert load_settings(tmp_path / "config-tuned.yaml").behavior("Shapes").threaded == chosen["threaded"]

    monkeypatch.delattr(tuning, "tune")  # the result is stored
    assert with_players(settings_for(build, num_envs="auto")).env_settings.num_envs == 1


def test_auto_is_tuned_with_no_config(tmp_path, command, monkeypatch):
    monkeypatch.setattr("paceline.studies.tune.search.MAX_LAUNCHES", 1)
    build = shapes(tmp_path, {"agents": 200}, options=["--ignore-areas"])
    words = "tune", "--trainer", "auto", "--torch-device", "cpu", "--env", build, "--no-graphics", "--json"
    result = json.loads(command(*words))
    assert all(each["updates"] >= 2 for each in result["trials"])
    assert {each["agents"]: bool(each["warning"]) for each in result["trials"]} == {200: False, 400: True}
    assert "--trainer auto" in result["command"]


def fake_trials(monkeypatch, gain):
    """Fake trials on eight cores, where acting is the bottleneck and collectors multiply the rate by `gain`."""

    def measured(scene, launcher, choice, *_):
        rate = 1000 * (gain if choice.collectors else 1)
        return TuneTrial(choice, rate, 4, 1.0, (rate,) * 4, {"game": 0.2, "acting": 0.8}, 1.0, 1, 1)

    monkeypatch.setattr(bench, "run_trial", measured)
    monkeypatch.setattr(limits, "cores", lambda: 8)
    monkeypatch.setattr(bench, "COLLECTOR_BYTES", 0)
    monkeypatch.setattr(connection, "has_ray", lambda: gain > 0)
    roomy = SMALL | {"hyperparameters": {"batch_size": 64, "buffer_size": 4096}}
    Path("config.yaml").write_text(json.dumps({"default_settings": roomy, "paceline": {"ray": "local"}}))
    return *TUNE, "--env", shapes(Path.cwd()), "--no-graphics", "--write"


def test_quicker_collectors_are_recommended_but_not_stored_for_auto(command, monkeypatch):
    assert "--num-envs 2 --num-areas 1 --no-graphics --torch-device cpu --ray local --collectors 2" in command(
        *fake_trials(monkeypatch, gain=2)
    )
    tuned = load_settings(
        Path("config-tuned.yaml"), {"env_settings.env_path": "shapes", "torch_settings.device": "cpu"}
    )
    assert (tuned.paceline.ray, tuned.paceline.collectors) == ("local", 2)
    assert StoredTuning(tuned, None, None).read() == (1, 1)


def test_without_ray_an_acting_bottleneck_prints_the_install_command(command, monkeypatch):
    printed = command(*fake_trials(monkeypatch, gain=0))
    assert 'pip install ".[ray]"' in printed
    assert "--set paceline.ray=null" in printed
    assert load_settings(Path("config-tuned.yaml")).paceline.ray is None


@pytest.mark.long
def test_trials_run_on_real_collectors(tmp_path, offline_ray):
    (tmp_path / "config.yaml").write_text(json.dumps({"default_settings": {"hyperparameters": {"batch_size": 64}}}))
    forced = """
    import sys
    from paceline.cli.main import main
    from paceline.studies.tune import trials, tuning

    tuning.LONGEST_TRIAL = 1
    tuning.search = lambda measure, _: [measure(trials.Choice(2, collectors=count)) for count in (0, 2, 2)]
    main(sys.argv[1:])
    """
    printed = script(forced, *TUNE, "--env", shapes(tmp_path), "--json").stdout
    _, *on_collectors = json.loads(printed[printed.index("{\n") :])["trials"]
    assert [each["collectors"] for each in on_collectors] == [2, 2]
    assert all(each["updates"] >= 2 and each["cpu"] > 0 and each["memory"] > 0 for each in on_collectors)


def test_ctrl_c_reports_the_finished_trials(tmp_path, command, monkeypatch):
    def interrupted(scene, launcher, choice, *rest):
        if choice != Choice():
            signal.raise_signal(signal.SIGINT)
        return real(scene, launcher, choice, *rest)

    real = bench.run_trial
    monkeypatch.setattr(bench, "run_trial", interrupted)
    (tmp_path / "config.yaml").write_text(json.dumps({"default_settings": {"trainer_type": "sac"}}))
    printed = command(*TUNE, "--env", shapes(tmp_path), "--no-graphics")
    assert printed.count("######################## <") == 1
    assert "Recommended: 1 player x 1 area" in printed
    assert "interrupted" in printed
    assert "ignores --num-areas" not in printed


def test_auto_times_a_new_build_and_keeps_the_users_areas(tmp_path, monkeypatch):
    settings = settings_for(shapes(tmp_path, {"agents": 4}), num_envs="auto", num_areas=2)
    chosen = with_players(settings)
    assert (type(chosen.env_settings.num_envs), chosen.env_settings.num_areas) == (int, 2)
    monkeypatch.delattr(tuning, "tune")
    assert with_players(settings) == chosen


def test_a_bench_keeps_to_its_limits(tmp_path, monkeypatch):
    settings = settings_for(shapes(tmp_path, {"teams": [0, 1], "agents": 4}), SMALL | {"self_play": {}})
    with tuning.open_bench(settings, tuning.TunePlan(600, time.monotonic())) as opened:
        assert opened.scene.agents(Choice(3, 5)) == {"Shapes": 30}  # one team learns at a time
        size = opened.measure(Choice()).player_memory
        opened.free_memory = 4 * size
        assert opened.fits(Choice(3))
        assert not opened.fits(Choice(4))

        def failing(*_):
            raise PlayerError("Player 1 crashed.\nIts log follows.")

        with monkeypatch.context() as patch:
            patch.setattr(bench, "run_trial", failing)
            assert opened.measure(Choice(2)) is None
        assert (opened.failures, opened.cut_short) == ({Choice(2): "Player 1 crashed."}, False)

        opened.seconds, opened.budget, opened._shortest_trial = 1e6, bench.TuneBudget(time.monotonic() + 0.2), 0
        with opened.budget.enforced():
            assert opened.measure(Choice()) is None
        assert opened.cut_short


def test_a_build_that_starts_too_slowly_ends_within_the_budget(tmp_path, monkeypatch):
    settings = settings_for(shapes(tmp_path), num_envs="auto")
    with pytest.raises(scene.OutOfTime, match="still starting"):
        tuning.tune(settings, tuning.TunePlan(0, time.monotonic()))
    monkeypatch.setattr("paceline.studies.tune.auto_players.QUICK_SECONDS", 0)
    assert with_players(settings).env_settings.num_envs == 1


def test_a_game_that_misses_collisions_is_kept_below_that_scale(tmp_path):
    settings = settings_for(write_build(tmp_path, "catch", "--agents", 40))
    with open_launcher(settings, tmp_path) as launcher:
        results = compare_scales(settings, launcher, random_policy, [100, 1, 20], 600, Event())
    assert [(each.time_scale, each.verdict) for each in results] == [(1, "reference"), (20, "same"), (100, "differs")]
    assert results[2].reward.high < results[0].reward.low
    assert safe_scale(results) == 20
