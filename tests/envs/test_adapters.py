import inspect
import zipfile

import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from pettingzoo.test import api_test, parallel_api_test
from pettingzoo.test.parallel_test import sample_action
from scripts import scene

import paceline
from paceline.core.errors import ConfigError, PlayerError, SceneError
from paceline.examples.catalog import write_build

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checkers' advice on style


def test_make_passes_gymnasiums_checker():
    with paceline.make("camera") as env:
        check_env(env)
        observation, info = env.reset()
        assert (observation.shape, observation.dtype) == ((3, 20, 20), np.uint8)
        assert env.action_masks()[env.action_space.sample(info["action_mask"])]


def test_a_single_agent_plays_consecutive_episodes(tmp_path):
    with paceline.make(scene(tmp_path, {"agents": 1, "length": 2, "skip": 0.5}), no_graphics=True) as env:
        for _ in range(5):
            observation, _ = env.reset()
            for last in (False, True):
                observation, reward, terminated, truncated, _ = env.step(int(observation[0] > 0))
                assert (reward, terminated, truncated) == (0.5, last, False)
        env.reset()
        with pytest.raises(ValueError, match=r"Discrete\(2\)"):
            env.step(2)


def test_every_agent_of_every_player_and_team_is_an_environment(tmp_path):
    layout = {"agents": 4, "teams": [0, 1], "group": 2, "length": 3, "interrupt": True, "masks": True}
    build = scene(tmp_path, {**layout, "sensors": [[2], [3, 2]], "continuous": 1, "branches": [4]})
    with paceline.make_vec(build, 2, no_graphics=True, seed=5, log_folder=tmp_path, parameters={"mass": 2}) as bare:
        env = RecordEpisodeStatistics(bare)
        observations, infos = env.reset(seed=5)
        assert env.num_envs == 8
        for step in range(1, 7):
            assert observations in env.observation_space
            assert infos["action_mask"][:, :2].all() and not infos["action_mask"].all()
            cues = (observations["obs_0"][:, :1] > 0).astype(int)
            observations, rewards, terminated, truncated, infos = env.step((cues - 0.5, cues))
            assert rewards == pytest.approx([2 / 3] * 8) and infos["group_reward"] == pytest.approx([1 / 3] * 8)
            assert not terminated.any() and truncated.tolist() == [step % 3 == 0] * 8
        assert infos["_final_obs"].all() and infos["final_obs"][7] in env.single_observation_space
    for index in (0, 1):
        log = (tmp_path / f"Player-{index}.log").read_text()
        assert f"seed {5 + index}," in log and "parameter mass" in log


def test_a_reset_takes_parameters_as_a_config_does(tmp_path):
    uniform = {"sampler_type": "uniform", "sampler_parameters": {"min_value": 1, "max_value": 2}}
    with paceline.make_vec("ball", log_folder=tmp_path) as env:
        with pytest.raises(ConfigError, match="wind"):
            env.reset(options={"parameters": {"wind": {"sampler_type": "none"}}})
        env.reset(options={"parameters": {"gravity": np.float32(5), "wind": uniform}})
    log = (tmp_path / "Player-0.log").read_text()
    assert "parameter gravity was set" in log and "parameter wind was set" in log


def test_final_observations_belong_to_the_agents_that_fell():
    with paceline.make_vec("ball", seed=0) as env:
        before, fallen = env.reset()[0], 0
        env.action_space.seed(0)
        for _ in range(30):
            after, rewards, terminated, _, infos = env.step(env.action_space.sample())
            assert (rewards == ~terminated).all()
            reached = np.array([infos["final_obs"][row] if end else after[row] for row, end in enumerate(terminated)])
            np.testing.assert_allclose(reached[:, :2], before[:, :2] + 0.1 * reached[:, 2:4], atol=1e-5)
            assert ((np.hypot(*reached[:, :2].T) > 1) == terminated).all()
            before, fallen = after, fallen + terminated.sum()
        assert fallen > 5
    with pytest.raises(PlayerError, match="closed"):
        env.reset()


def test_a_crash_truncates_that_players_agents(tmp_path):
    build = write_build(
        tmp_path, "ball", "--agents", 2, "--fault", "exit", "--fault-at", 2, "--fault-once", tmp_path / "x"
    )
    with paceline.make_vec(build, no_graphics=True) as env:
        first = env.reset()[0]
        _, _, terminated, truncated, infos = env.step(np.zeros((2, 2)))
        assert truncated.all() and not terminated.any()
        assert (np.stack(infos["final_obs"]) == first).all()
        assert not env.step(np.zeros((2, 2)))[3].any()


@pytest.mark.parametrize(
    ("make", "layouts", "remedy"),
    [
        ("make", [{}], "make_vec"),
        ("make_vec", [{"name": "A"}, {"name": "B"}], "make_parallel"),
        ("make_vec", [{"rare": 3}], "make_aec"),
        ("make_parallel", [{"rare": 3}], "make_aec"),
        ("make_sb3", [{"continuous": 1, "branches": [2]}], "make_vec"),
    ],
)
def test_the_error_for_an_unsupported_scene_names_a_suitable_interface(tmp_path, make, layouts, remedy):
    before = set(psutil.Process().children())
    with pytest.raises(SceneError, match=remedy):
        env = getattr(paceline, make)(scene(tmp_path, *layouts), no_graphics=True)
        env.reset()
        env.step(np.zeros(8) if make == "make_vec" else dict.fromkeys(env.agents, 0))
    assert set(psutil.Process().children()) <= before


def test_one_behavior_of_a_zipped_game_can_be_chosen(tmp_path):
    build = scene(tmp_path, {"name": "A"}, {"name": "B", "agents": 3, "continuous": 1})
    with zipfile.ZipFile(tmp_path / "game.zip", "w") as archive:
        archive.write(build, f"Game/{build.name}")
    with paceline.make_vec(tmp_path / "game.zip", behavior="B") as env:
        assert env.step(env.reset()[0][:, :1] / 2)[1] == pytest.approx([0.1] * 3)


def test_the_parallel_interface_passes_pettingzoos_checker(tmp_path):
    masks = "infos" in inspect.signature(sample_action).parameters  # before 1.28, the checker ignores masks there
    layouts = (
        {"name": "A", "agents": 2, "branches": [3, 4], "masks": masks},
        {"name": "B", "continuous": 1, "length": 4},
    )
    with paceline.make_parallel(scene(tmp_path, *layouts), no_graphics=True, seed=0) as env:
        parallel_api_test(env, num_cycles=30)
        observations, _ = env.reset()
        totals = dict.fromkeys(env.agents, 0.0)
        while env.agents:
            cues = {name: int(observations[name][0] > 0) for name in env.agents}
            observations, rewards, *_ = env.step({n: [c, c] if n[0] == "A" else [c - 0.5] for n, c in cues.items()})
            totals = {name: total + rewards.get(name, 0) for name, total in totals.items()}
        assert list(totals.values()) == pytest.approx([1] * 10)


def test_the_aec_interface_passes_pettingzoos_checker_on_an_irregular_scene(tmp_path):
    layouts = {"name": "A", "agents": 3, "skip": 0.4, "length": 4}, {"name": "B", "agents": 2, "late": 2, "length": 3}
    with paceline.make_aec(scene(tmp_path, *layouts), no_graphics=True, seed=0) as env:
        api_test(env, num_cycles=30)
        env.reset()
        totals = {}
        for name in env.agent_iter():
            observation, reward, terminated, _, _ = env.last()
            totals[name] = totals.get(name, 0) + reward
            env.step(None if terminated else int(observation[0] > 0))
        assert list(totals.values()) == pytest.approx([1] * 5)


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="no option graphics"):
        paceline.make("ball", graphics=False)
