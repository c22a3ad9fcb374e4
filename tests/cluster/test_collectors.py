"""`paceline train --ray`, on real clusters."""

import csv
import json
import re
import shutil
import signal
import statistics
import time
from collections import defaultdict

import psutil
import pytest
import ray_clusters
import yaml
from runs import SMALL, run, shapes, trainer_process, until
from support import paceline

from paceline.diagnostics.profile import read_profiles
from paceline.examples.catalog import EXAMPLES, write_build
from paceline.results.checkpoints.checkpoint_file import read_checkpoint

REWARD, LAG = "Environment/Cumulative Reward", "Policy/Collector Lag"
SCHEDULES = ("learning_rate", "beta", "epsilon")
ENDLESS = {"default_settings": SMALL | {"max_steps": 10**9}}
# Trains config.yaml, and prints every single lag and the recorders whose episodes reached each learner.
WATCHED_RUN = """
    import collections, contextlib, json
    from pathlib import Path
    from paceline.algorithms.on_policy.learner import OnPolicyLearner
    from paceline.cluster.collectors import connect_collectors
    from paceline.config.load import load_settings
    from paceline.results.stats.summary import StatsWriter
    from paceline.training.run import train

    lags, recorders, add = collections.defaultdict(list), set(), OnPolicyLearner.add

    class Lags(StatsWriter):
        def write_stats(self, name, values, step):
            lags[name] += values["Policy/Collector Lag"].full_dist if "Policy/Collector Lag" in values else []

    def watched(learner, chunk, metrics):
        if learner.policy.body.memory_size:
            recorders.update((chunk.episodes >> 40).tolist())
        add(learner, chunk, metrics)

    @contextlib.contextmanager
    def together(*arguments):
        "The run is so short that one collector could finish it while another starts."
        with connect_collectors(*arguments) as collectors:
            import ray

            ray.get([handle.calls[-1].answer for handle in collectors._handles])
            yield collectors

    OnPolicyLearner.add = watched
    train(load_settings(Path("config.yaml"), {}), writers=[Lags()], collectors=together)
    print(json.dumps([lags, len(recorders)]))
"""


def rows_of(folder):
    rows = defaultdict(list)
    with (folder / "metrics.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            rows[row["behavior"]].append(row)
    return rows


def players_of(folder):
    """The living players whose command line has this test's mark."""
    processes = psutil.process_iter(["cmdline"])
    words = {one: " ".join(one.info["cmdline"] or ()) for one in processes}
    return [one for one, line in words.items() if "--mlagents-port" in line and f"{folder}-mark" in line]


def test_all_trainers_learn_on_two_nodes_with_self_play_and_a_curriculum(tmp_path, ray_cluster):
    ray_cluster.add_node()
    far = ray_cluster.add_node(hidden=tmp_path)
    base = SMALL | {"max_steps": 5000, "summary_freq": 1000}
    network = base["network_settings"]
    soft = {"batch_size": 64, "buffer_size": 4000, "learning_rate": 1e-2, "steps_per_update": 10, "init_entcoef": 0.01}
    rivalry = {"save_steps": 500, "team_change": 1500, "swap_steps": 400}
    curious = base["reward_signals"] | {"curiosity": {"strength": 0.001, "network_settings": {"hidden_units": 8}}}
    behaviors = {
        "Plain": base,
        "Crowd": base | {"time_horizon": 1000},  # only cuts close its trajectories
        "Threaded": base | {"threaded": True, "reward_signals": curious},
        "Memory": base | {"network_settings": network | {"memory": {"sequence_length": 5, "memory_size": 16}}},
        "Soft": base | {"trainer_type": "sac", "hyperparameters": soft},
        "Team": base | {"trainer_type": "poca"},
        "Duel": base | {"self_play": rivalry},
        "Auto": {"trainer_type": "auto", "max_steps": 8000, "summary_freq": 1600},
        "Camera": base | {"max_steps": 1000, "summary_freq": 500},
    }
    special = {
        "Crowd": {"length": 10**6},
        "Team": {"group": 2},
        "Duel": {"teams": [0, 1], "agents": 16},
        "Camera": {"sensors": [{"shape": [3, 20, 20], "png": True}], "agents": 2, "late": 30},
    }
    criteria = {"behavior": "Plain", "measure": "progress", "threshold": 0.5, "require_reset": True}
    lessons = [{"name": "easy", "value": 1, "completion_criteria": criteria}, {"name": "hard", "value": 5}]
    build = shapes(tmp_path / "build", *({"name": name} | special.get(name, {}) for name in behaviors))
    config = {
        "behaviors": behaviors,
        "environment_parameters": {"size": {"curriculum": lessons}},
        "env_settings": {"env_path": str(build), "num_envs": 3, "seed": 1, "base_port": 6000},
        "engine_settings": {"no_graphics": True},
        "paceline": {"ray": ray_cluster.address},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    lags, recorders = json.loads(ray_clusters.script(WATCHED_RUN, cwd=tmp_path).stdout.splitlines()[-1])

    folder = tmp_path / "results/ppo"
    rows = rows_of(folder)
    saved = {name: read_checkpoint(folder / name / "checkpoint.pt")["paceline"] for name in behaviors}
    for name in behaviors.keys() - {"Crowd", "Camera"}:
        assert float(rows[name][4][REWARD]) > (0.6 if name == "Auto" else 0.8), name  # chance is 0.5
    for name, settings in behaviors.items():
        assert saved[name]["step"] > settings["max_steps"]
        assert 1 <= max(lags[name]) <= 1 + settings.get("threaded", name == "Auto"), name
    assert recorders == 2
    profiles = read_profiles(folder)
    assert profiles.keys() == behaviors.keys()
    assert profiles["Plain"].verdict.score > 0.8

    def gradient_steps(name):
        return int(saved[name]["optimizers"]["policy"]["count"])

    for name in ("Plain", "Crowd"):  # three epochs in batches of 64, less the last buffer and each one's remainder
        assert 0.7 < gradient_steps(name) / (5000 * 3 / 64) <= 1, name
    assert 0.9 < gradient_steps("Soft") / (5000 / 10) <= 1
    assert saved["Duel"]["self_play"]["changes"] >= 3
    assert saved["Duel"]["self_play"]["elo"] > 1200
    assert [float(rows["Plain"][row]["Parameters/size"]) for row in (0, 4)] == [1, 5]

    near_logs, far_logs = list(folder.glob("run_logs/Player-?.log")), list(far.cache.glob("logs/ppo/Player-?.log"))
    assert near_logs and far_logs
    assert sorted(log.name for log in near_logs + far_logs) == [f"Player-{number}.log" for number in range(3)]
    assert len({re.search(r"seed (\d+)", log.read_text())[1] for log in near_logs + far_logs}) == 3


def ball_config():
    config = yaml.safe_load(EXAMPLES["ball"].config.read_text())
    config["behaviors"]["Ball"]["max_steps"] = 10**9
    return config


def ball_scores(rewards):
    """Over the first 60,000 steps: the mean, which shows how quickly it learned, and the last. The best is 100."""
    return statistics.fmean(rewards[:10]), rewards[9]


def scores_on_this_machine(folder, seed):
    config = ball_config()
    config["behaviors"]["Ball"] |= {"max_steps": 60000}
    config["behaviors"]["Ball"]["hyperparameters"] |= {f"{name}_schedule": "constant" for name in SCHEDULES}
    outcome = run(folder, write_build(folder, "ball"), config, env_settings__num_envs=2, env_settings__seed=seed)
    return ball_scores(outcome.behaviors["Ball"].rewards)


def scores_through_a_lost_node(folder, cluster, seed):
    """The second node is killed after 6,000 steps, and a third joins."""
    doomed = cluster.add_node()
    build = write_build(folder / "build", "ball", f"{folder}-mark")
    words = "--env", build, "--ray", cluster.address, "--num-envs", 2, "--seed", seed
    with trainer_process(folder, ball_config(), *words) as trainer:
        until(trainer, lambda: trainer.said().count("Connected to") == 2 and "Step: 6000." in trainer.said())
        doomed.kill()
        newcomer = cluster.add_node(hidden=folder)
        until(trainer, lambda: trainer.said().count("Connected to") == 3 and "Step: 60000." in trainer.said())
        summaries = trainer.said().count("Step: ")
        until(trainer, lambda: trainer.said().count("Step: ") > summaries + 1)
        assert len(players_of(folder)) == 2
        trainer.send_signal(signal.SIGINT)
        assert trainer.wait(120) == 0, trainer.said()
    said = trainer.said()
    assert len(re.findall(r"Collector \d on node .* is lost", said)) == 1
    assert len(set(re.findall(r"on node \S+ \((\w+)\)", said))) == 3
    assert "--resume" in said and "Traceback" not in said
    assert "seed" in next(newcomer.cache.glob("logs/ppo/Player-?.log")).read_text()
    assert not psutil.wait_procs(players_of(folder), timeout=10)[1]
    newcomer.kill()
    return ball_scores([float(row[REWARD]) for row in rows_of(folder / "results/ppo")["Ball"]])


def test_a_run_outlives_a_node_uses_a_new_one_and_learns(tmp_path, ray_cluster):
    ray_cluster.add_node()
    assert scores_through_a_lost_node(tmp_path, ray_cluster, 1)[1] > 95


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_run_through_a_lost_node_scores_as_a_local_run_does(tmp_path, ray_cluster, seed):
    ray_cluster.add_node()
    there, here = scores_through_a_lost_node(tmp_path, ray_cluster, seed), scores_on_this_machine(tmp_path / "a", seed)
    print(f"seed {seed}: mean and last score {there} on Ray, {here} locally")
    assert there == pytest.approx(here, abs=10)


def test_a_players_failure_names_its_node_and_the_run_is_saved(tmp_path, offline_ray):
    build = shapes(tmp_path, options=["--fault", "crash", "--fault-at", 600])
    with trainer_process(tmp_path, ENDLESS, "--env", build, "--ray", "local") as trainer:
        assert trainer.wait(200) == 1
    said = trainer.said()
    assert re.search(r"\[WARNING\] Collector 0 on node 127.0.0.1 .*SIGSEGV", said)
    assert re.search(r"\[ERROR\] Collector 0 on node 127.0.0.1 .*SIGSEGV", said)
    assert str(tmp_path / "results/ppo/run_logs/Player-0.log") in said
    assert "Traceback" not in said
    assert (tmp_path / "results/ppo/Shapes.onnx").exists()


@pytest.mark.long
def test_no_player_outlives_its_actor_or_the_driver(tmp_path, ray_cluster):
    ray_cluster.add_node()
    build = shapes(tmp_path / "build")
    # A launcher script's other child, which no lost connection would end.
    stray = f"#!/bin/sh\nsh -c 'sleep 600; :' {tmp_path}-mark --mlagents-port &\n"
    build.write_text(build.read_text().replace("#!/bin/sh\n", stray))
    with trainer_process(tmp_path, ENDLESS, "--env", build, "--ray", ray_cluster.address) as trainer:
        until(trainer, lambda: "Step: " in trainer.said())
        (first,) = players_of(tmp_path)
        first.parent().parent().kill()  # the actor
        assert not psutil.wait_procs([first], timeout=20)[1]
        until(trainer, lambda: "is lost" in trainer.said() and players_of(tmp_path))
        (second,) = players_of(tmp_path)
        family = [second, second.parent(), second.parent().parent()]
    assert not psutil.wait_procs(family, timeout=30)[1]


@pytest.mark.long
def test_a_frozen_collector_is_left_behind_and_its_stale_chunks_are_dropped(tmp_path, ray_cluster):
    ray_cluster.add_node(cpus=2)
    build = shapes(tmp_path / "build", options=[f"{tmp_path}-mark"])
    words = "--env", build, "--ray", ray_cluster.address, "--num-envs", 2, "--collectors", 2
    with trainer_process(tmp_path, ENDLESS, *words) as trainer:

        def play_on():
            summaries = trainer.said().count("Step: ")
            until(trainer, lambda: trainer.said().count("Step: ") > summaries + 40)

        until(trainer, lambda: trainer.said().count("Connected to") == 2)
        play_on()
        actor = players_of(tmp_path)[0].parent()
        actor.suspend()
        until(trainer, lambda: "does not answer" in trainer.said())
        play_on()
        actor.resume()
        time.sleep(1)
        before = actor.cpu_times().user
        play_on()
        assert actor.cpu_times().user > before
        trainer.terminate()
        assert trainer.wait(120) == 0
    assert "is lost" not in trainer.said()
    assert max(float(row[LAG] or 0) for row in rows_of(tmp_path / "results/ppo")["Shapes"]) <= 1


@pytest.mark.long
def test_a_run_on_ray_resumes_and_plays_in_inference(tmp_path, offline_ray):
    words = "train", "--example", "ball", "--ray", "local", "--num-envs", 2, "--collectors", 2
    paceline(*words, cwd=tmp_path)
    resumed = paceline(*words, "--resume", "--set", "behaviors.Ball.max_steps=72000", cwd=tmp_path).stdout
    assert [float(reward) > 90 for reward in re.findall(r"Mean Reward: (\d+\.\d+)", resumed)] == [True, True]
    played = paceline(*words, "--resume", "--inference", "--max-hours", 30 / 3600, cwd=tmp_path).stdout
    assert float(re.findall(r"Mean Reward: (\d+\.\d+).*Not Training", played)[0]) > 90


@pytest.mark.long
def test_unitys_own_code_is_shipped_to_three_collectors_and_imitates(tmp_path, ray_cluster, peer):
    """The last node fetches the build after its timers have changed, as they do when a player leaves on the head."""
    build, demos = tmp_path / "build", tmp_path / "demos"
    shutil.copytree(peer().parent, build, ignore=shutil.ignore_patterns("wheels", "ML-Agents"))
    demos.mkdir()
    patient = SMALL | {"reward_signals": {"extrinsic": {"gamma": 0.99}}, "summary_freq": 2000}
    patient["hyperparameters"] = {"batch_size": 64, "buffer_size": 512, "learning_rate": 5e-3}
    config = {"behaviors": {"Seeker": patient | {"max_steps": 10000}}, "environment_parameters": {"distance": 0.5}}
    scene = ["--scene", "discrete", "--agents", "8"]
    run(tmp_path / "teacher", build / "player.x86_64", config, env_settings__env_args=[*scene, "--record", str(demos)])

    gail = {"demo_path": "demos", "strength": 0.01, "network_settings": {"hidden_units": 16}}
    config["behaviors"]["Seeker"] |= {
        "reward_signals": patient["reward_signals"] | {"gail": gail},
        "behavioral_cloning": {"demo_path": "demos", "strength": 0.1, "steps": 5000},
        "max_steps": 10**9,
    }
    ray_cluster.add_node()
    doomed = ray_cluster.add_node(cpus=2)
    words = "--env", build, "--ray", ray_cluster.address, "--num-envs", 3, "--collectors", 3, "--env-args", *scene
    with trainer_process(tmp_path, config, *words) as trainer:
        until(trainer, lambda: trainer.said().count("Connected to") == 3)
        (timers,) = build.glob("ML-Agents/Timers/*")
        timers.write_text("{}")
        doomed.kill()
        far = ray_cluster.add_node(cpus=2, hidden=tmp_path)
        until(trainer, lambda: trainer.said().count("Connected to") == 5)
        summaries = trainer.said().count("Step: ")
        until(trainer, lambda: trainer.said().count("Step: ") > summaries + 10)
        trainer.terminate()
        assert trainer.wait(120) == 0, trainer.said()
    assert len(list(far.cache.glob("shipped/*/build/Unity.ML-Agents.dll"))) == 1
    rows = rows_of(tmp_path / "results/ppo")["Seeker"]
    assert float(rows[-1][REWARD]) > 0.9
    assert any(row["Losses/GAIL Loss"] and row["Losses/Pretraining Loss"] for row in rows)


@pytest.mark.long
def test_a_node_that_joins_without_paceline_is_named(tmp_path, ray_cluster):
    ray_cluster.add_node(cpus=0)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/paceline.py").write_text("import absent")
    with trainer_process(tmp_path, ENDLESS, "--env", shapes(tmp_path / "a"), "--ray", ray_cluster.address) as trainer:
        until(trainer, lambda: "To see the curves" in trainer.said())
        ray_cluster.add_node(PYTHONPATH=str(tmp_path / "other"))
        assert trainer.wait(120) == 1
    assert "[ERROR] The node 127.0.0.1 has no Paceline" in trainer.said()


@pytest.mark.long
def test_a_cluster_with_no_free_cores_says_so(tmp_path, ray_cluster):
    ray_cluster.add_node(cpus=0)
    words = "--example", "ball", "--ray", ray_cluster.address, "--timeout-wait", 1
    done = paceline("train", *words, cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "No node has had enough free cores for a collector in 1 s" in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--ray", "local"], "--ray needs a build"),
        (["--example", "ball", "--ray", "local", "--seeds", "2", "--collectors", "1"], "Leave out --collectors"),
        (["--ray", "local", "--seeds", "2"], "Several runs need a build"),
        (["--example", "ball", "--ray", "local", "--num-envs", "auto"], "give the run's total of players"),
        (["--example", "ball", "--ray", "local", "--collectors", "2"], "--num-envs is 1"),
        (["--example", "ball", "--collectors", "1"], "add --ray local"),
    ],
)
def test_what_cannot_run_on_ray_is_refused_before_anything_starts(tmp_path, offline_ray, command, words, message):
    assert message in command("train", *words, fails=True)
    assert not any(tmp_path.iterdir())
