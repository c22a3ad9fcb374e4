"""A critic that works on while the players play."""

import time
from threading import Event

import numpy as np
import pytest
import torch
from records import random_chunk

from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.common.threads import library_threads
from paceline.algorithms.factory import make_learner
from paceline.algorithms.on_policy import learner as on_policy
from paceline.algorithms.on_policy.critic_scheduler import ThreadPlan
from paceline.config.settings import BehaviorSettings
from paceline.core.errors import PacelineError
from paceline.core.spec import Sensor, Spec
from paceline.core.steps import ASKING
from paceline.inference.actor import CPU
from paceline.training.learner_runner import MAX_ROLLBACKS, LearnerRunner

VECTOR, CAMERA = (
    Spec((Sensor("value", (3,)),), continuous=2),
    Spec((Sensor("eye", (3, 20, 20), png=True),), branches=(3,)),
)
SMALL = {"hidden_units": 8, "normalize": True}
CASES = {
    "large": (VECTOR, {"hyperparameters": {"batch_size": 64}, "network_settings": {**SMALL, "hidden_units": 512}}),
    "memory": (VECTOR, {"network_settings": {**SMALL, "memory": {"memory_size": 8, "sequence_length": 4}}}),
    "camera": (CAMERA, {"reward_signals": {"extrinsic": {}, "curiosity": {}}}),
    "pytorch": (Spec((Sensor("entities", (2, 3)),), continuous=1), {}),
    "poca": (VECTOR, {"trainer_type": "poca"}),
}


@pytest.fixture(autouse=True)
def one_thread_each(monkeypatch):
    """Even a small critic is asynchronous here, and no minibatch is split, which would change the rounding."""
    monkeypatch.setattr(
        on_policy,
        "fused_plan",
        lambda actor, critic, cores, *_, **__: ThreadPlan(side_by_side=cores > 1, asynchronous=cores > 1),
    )
    with library_threads(1):
        yield


def working(case, cores=2, stop=None):
    (spec, given), stop = CASES[case], stop or Event()
    torch.manual_seed(0)
    settings = BehaviorSettings.model_validate(
        {"hyperparameters": {"batch_size": 16}, "network_settings": SMALL} | given
    )
    learner = make_learner(spec, settings, CPU, np.random.default_rng(0), cores, stop)
    return learner, LearnerRunner("Game", learner, False, stop)


def chunk_for(learner, seed=0):
    return random_chunk(learner.policy.spec, [30, 9], seed, learner.policy.body.memory_size)


def before_critic(learner, method, hook):
    """Call `hook` with the arguments of each call of that method of the fused critic."""
    network = learner._backend.fused[1]
    original = getattr(network, method)
    setattr(network, method, lambda *arguments: (hook(*arguments), original(*arguments))[1])


@pytest.mark.parametrize("case", CASES)
def test_it_learns_and_reports_to_the_bit_what_one_core_does(case):
    results = []
    for cores in (1, 2):
        learner, runner = working(case, cores)
        for seed in range(7):
            runner.submit([chunk_for(learner, seed)], seed if seed % 2 else None)
        assert learner.background.busy == (cores == 2)
        runner.wait()
        figures = {}
        for result in runner.results():
            for tag, values in result.metrics.stats.items():
                figures.setdefault(tag, []).extend(values)
        results.append((figures, [module.state_dict() for module in learner.modules.values()]))
    assert len(results[0][0]["Losses/Value Loss"]) == 3
    assert results[0][0] == results[1][0]
    torch.testing.assert_close(results[0][1], results[1][1], atol=0, rtol=0)


def test_the_new_policy_is_out_before_the_critic_has_learned():
    learner, runner = working("poca")
    go = Event()
    before_critic(learner, "backward", lambda _: go.wait(60))
    runner.submit([chunk_for(learner)], 0)
    runner.submit([chunk_for(learner)], None)
    assert next(runner.results()).snapshot is not None
    assert (learner.optimizers["policy"].count, learner.optimizers["critic"].count) == (6, 0)
    go.set()
    runner.wait()
    assert learner.optimizers["critic"].count == 6


def make_critic_non_finite(learner):
    before_critic(learner, "backward", lambda gradient: gradient.fill(np.nan))


def test_a_critic_that_turns_to_nan_is_rolled_back_before_it_can_be_saved(caplog):
    learner, runner = working("poca")
    before = learner.optimizers["critic"].weights.clone()
    make_critic_non_finite(learner)
    runner.submit([chunk_for(learner)], 0)
    runner.wait()
    assert torch.equal(learner.optimizers["critic"].weights, before)
    assert np.array_equal(list(runner.results())[-1].snapshot.weights, learner.optimizers["policy"].weights)
    assert "was not finite" in caplog.text


def test_no_policy_with_nan_is_published_and_endless_failures_stop_the_run():
    learner, runner = working("poca")
    make_critic_non_finite(learner)
    with pytest.raises(PacelineError, match="in a row"):
        for _ in range(3 * MAX_ROLLBACKS):
            runner.submit([chunk_for(learner)], 0)
    assert all(np.isfinite(result.snapshot.weights).all() for result in runner.results())


@pytest.mark.parametrize("case", CASES)
def test_one_huge_reward_costs_one_rollback(case, caplog):
    learner, runner = working(case)
    for step in range(8):
        chunk = chunk_for(learner, step)
        chunk.endings[:] = ASKING  # so that a critic's memory carries over
        if step == 2:
            chunk.rewards[:] = 3e38
        runner.submit([chunk], step)
    runner.wait()
    assert caplog.text.count("was not finite") == 1
    assert sum(result.metrics.updates for result in runner.results()) == 7
    assert all(adam.weights.isfinite().all() for adam in learner.optimizers.values())


def test_a_wait_for_a_checkpoint_publishes_nothing():
    learner, runner = working("poca")
    runner.submit([chunk_for(learner)], 0)
    runner.wait()
    assert [result.snapshot is None for result in runner.results()] == [False, True]


def test_a_stop_skips_the_chunks_that_wait_for_the_critic():
    stop, started, passes = Event(), Event(), []
    learner, runner = working("poca", stop=stop)
    before_critic(learner, "forward", lambda *_: passes.append(started.set() or stop.wait(60)))
    for _ in range(5):
        runner.submit([chunk_for(learner)], None)
    assert started.wait(60)
    stop.set()
    runner.wait()
    assert len(passes) == 1


def test_a_failure_in_the_second_thread_reaches_the_caller():
    learner, runner = working("poca")
    before_critic(learner, "forward", lambda *_: 1 / 0)
    runner.submit([chunk_for(learner)], None)
    with pytest.raises(ZeroDivisionError):
        runner.wait()


def test_the_critic_needs_a_core_only_until_its_job_ends():
    (learner, runner), may_end = working("large"), Event()
    learner.background.run_critic_job(lambda _: may_end.wait(), Metrics())
    assert runner.working
    may_end.set()
    while runner.working:
        time.sleep(0.01)
    assert learner.background.busy  # since nothing has waited for it yet
