"""Most of these tests replace the trainer with a fake whose score is known for each setting."""

import json
import os
import signal
import threading
from pathlib import Path

import made_up_runs
import pytest
from launching import eventually, posix
from runs import SMALL, shapes

from paceline.config.load import load_settings
from paceline.core import limits
from paceline.studies.sweep import jobs, local, search
from paceline.studies.sweep.plan import SweepPlan
from paceline.studies.sweep.sampler import TrialSampler
from paceline.studies.tune import auto_players

RATE, EPOCHS = "behaviors.*.hyperparameters.learning_rate", "behaviors.*.hyperparameters.num_epoch"


@pytest.fixture
def fake_trainer(monkeypatch):
    monkeypatch.setattr(jobs, "TRAINER", ("-S", made_up_runs.__file__))
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(local, "ASSUMED_RUN_BYTES", 0)
    monkeypatch.setattr(search, "PRUNE_SECONDS", 0.05)


def sweep_file(space, **keys):
    Path("a.yaml").write_text(json.dumps({"example": "ball", "search": space, "confirm": 0, "parallel": 1} | keys))
    return "a.yaml"


def trials():
    return json.loads(Path("results/a/sweep.json").read_text())["trials"]


def launches():
    return Path("launches").read_text().split()


def test_a_grid_records_failures_and_confirms_the_best_on_fresh_seeds(command, fake_trainer):
    space = {RATE: [0.001, 0.1], EPOCHS: [3, 13, -1]}
    printed = command(
        "sweep", sweep_file(space, method="grid", seeds=2, confirm=2, parallel=2, prune=False, set={RATE: 1})
    )
    assert [trial["state"] for trial in trials()] == ["finished", "failed", "failed"] * 2
    assert trials()[0]["scores"] == pytest.approx({"1": 9.51, "2": 9.52})
    assert "The player crashed" in trials()[1]["error"]
    assert "num_epoch" in trials()[2]["error"]
    assert load_settings(Path("results/a/best.yaml")).behavior("Ball").hyperparameters.learning_rate == 0.001
    fresh = {f"a/confirm-{name}/seed-{seed}" for name in ("trial-001", "original") for seed in (1002, 1003)}
    assert {name for name in launches() if "confirm" in name} == fresh
    assert "better, by 2.85" in printed

    before = launches()
    assert "better, by 2.85" in command("sweep", "a.yaml")
    assert launches() == before
    assert "another config, search" in command("sweep", sweep_file({RATE: [0.5]}), fails=True)


def test_a_trial_below_the_median_is_pruned(command, fake_trainer):
    Path("hold").touch()  # the last trial never ends by itself
    choices = [{"learning_rate": rate, "num_epoch": 3} for rate in (1e-3, 2e-3, 3e-3)]
    choices.append({"learning_rate": 1e-9, "num_epoch": 7})
    command("sweep", sweep_file({"behaviors.Ball.hyperparameters": choices}, method="grid"))
    assert [trial["state"] for trial in trials()] == ["finished"] * 3 + ["pruned"]


@posix
@pytest.mark.parametrize("by", ["Ctrl-C", "its budget"])
def test_a_stopped_sweep_continues(command, fake_trainer, by):
    def interrupt():
        eventually(Path("results/a/trial-001/seed-1/configuration.yaml").exists)
        os.kill(os.getpid(), signal.SIGINT)

    Path("hold").touch()
    space = {RATE: {"low": 1e-5, "high": 0.1, "log": True}}
    if by == "Ctrl-C":
        threading.Thread(target=interrupt).start()
        assert "The same command continues it" in command("sweep", sweep_file(space, set={EPOCHS: 7}, budget=3))
    else:
        assert "Raise the hours" in command(
            "sweep", sweep_file(space, set={EPOCHS: 7}, budget={"hours": 1e-4}), fails=True
        )
    (paused,) = trials()
    Path("hold").unlink()
    command("sweep", sweep_file(space, set={EPOCHS: 7}, budget=3))
    assert [trial["state"] for trial in trials()] == ["finished"] * 3
    assert trials()[0]["values"] == paused["values"]
    assert len({trial["values"][RATE] for trial in trials()}) == 3


def test_runs_are_parallel_as_far_as_cores_and_memory_allow(command, fake_trainer, monkeypatch):
    Path("hold").touch()
    settings = load_settings(None, {EPOCHS: 7, "env_settings.num_envs": 2})
    monkeypatch.setattr(limits, "cores", lambda: 5)
    monkeypatch.setattr(local, "ASSUMED_RUN_BYTES", 1 << 30)
    with jobs.open_jobs(settings, "ball", 9, None) as pool:
        pool.start(settings, "a", 1)
        monkeypatch.setattr(limits, "memory_available", lambda: 3 << 29)
        assert not pool.has_room()
        monkeypatch.setattr(limits, "memory_available", lambda: 1 << 40)
        assert pool.has_room()
        pool.start(settings, "b", 1)
        assert not pool.has_room()


def test_auto_players_are_chosen_once_for_all_trials(command, fake_trainer, monkeypatch):
    monkeypatch.setattr(auto_players, "_stored_counts", lambda *_: (3, 2))
    command("sweep", sweep_file({RATE: [0.001]}), "--num-envs", "auto")
    chosen = load_settings(Path("results/a/best.yaml")).env_settings
    assert (chosen.num_envs, chosen.num_areas) == (3, 2)


def propose(method, space, count):
    plan, tried = SweepPlan.model_validate({"example": "ball", "method": method, "search": {"x": space}}), []
    sampler = TrialSampler(plan, tried)
    for number in range(count):
        tried.append(trial := sampler.propose(str(number)))
        trial.scores, trial.state = {1: -abs(trial.values["x"] - 20)}, "finished"
        sampler.finish(trial)
    return [trial.values["x"] for trial in tried]


def test_tpe_approaches_the_optimum_and_no_values_are_tried_twice():
    tpe, random = (propose(method, {"low": 0, "high": 100}, 40)[20:] for method in ("tpe", "random"))
    assert sum(abs(x - 20) for x in tpe) < 0.6 * sum(abs(x - 20) for x in random)
    assert sorted(propose("tpe", list(range(9)), 9)) == list(range(9))
    assert sorted(propose("random", {"low": 1, "high": 4, "integer": True}, 4)) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("space", "keys", "message"),
    [
        ({RATE[:-1]: [1]}, {}, "Did you mean learning_rate?"),
        ({RATE.replace("*", "Bal"): [1]}, {}, "Did you mean Ball?"),
        ({RATE: 1}, {}, "expected a list"),
        ({RATE: {"low": 0, "high": 1, "log": True}}, {}, "above 0"),
        ({RATE: {"low": 0.1, "high": 1}}, {"method": "grid"}, "a grid needs a list"),
        ({EPOCHS: {"low": 1, "high": 9}}, {}, "integer: true"),
        ({RATE: [1]}, {"seed": 2}, "a.yaml, line 1: seed: unknown key. "),
        ({RATE: [1]}, {"seeds": 0}, "from 1 to 100"),
        ({RATE: [1]}, {"metric": "Rewart"}, "Did you mean Reward?"),
    ],
)
def test_mistakes_in_the_file_are_named(command, fake_trainer, space, keys, message):
    assert message in command("sweep", sweep_file(space, **keys), fails=True)


def test_seeds_are_summarized_and_not_overwritten(command, fake_trainer):
    words = "train", "--example", "ball", "--set", f"{RATE}=0.001", "--seeds", 3
    assert "9.52 on 3 seeds (95% interval: 9.495 to 9.545)" in command(*words)
    assert sorted(launches()) == ["ball/seed-1", "ball/seed-2", "ball/seed-3"]
    assert "already has runs" in command(*words, fails=True)
    command(*words, "--force", "--set", f"{EPOCHS}=13", fails=True)
    assert len(launches()) == 6
    assert "need a build" in command("train", "--seeds", 2, fails=True)


def test_a_seed_trains_for_real(command, tmp_path):
    Path("c.yaml").write_text(json.dumps({"default_settings": SMALL}))
    words = "train", "c.yaml", "--env", shapes(tmp_path), "--no-graphics", "--run-id", "a", "--seeds", 1, "--seed", 5
    assert "on one seed" in command(*words, "--trainer", "auto")
    assert Path("results/a/seed-5/Shapes/choices.yaml").exists()
    assert [(row["run"], row["state"]) for row in json.loads(command("runs", "--json"))] == [("a/seed-5", "finished")]
    assert load_settings(Path("results/a/seed-5/configuration.yaml")).env_settings.seed == 5


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_sweep_fixes_a_bad_learning_rate(command):
    bad_settings = {RATE: 1e-6, "behaviors.*.max_steps": 30000, "behaviors.*.summary_freq": 3000}
    space = {RATE: {"low": 1e-6, "high": 0.1, "log": True}}
    printed = command("sweep", sweep_file(space, set=bad_settings, budget=7, confirm=2, parallel=None))
    print(printed)
    best, original = json.loads(Path("results/a/sweep.json").read_text())["checks"]
    assert min(best["scores"].values()) > 80
    assert max(original["scores"].values()) < 40
    assert "The new settings are better" in printed
