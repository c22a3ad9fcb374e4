"""Each mistake gets its warning and no other, and what only looks like one gets none."""

import json

import numpy as np
import pytest
from records import random_chunk
from seeker import AGENTS, Seeker, at_random, examine, skilled, warnings_of

from paceline.core.spec import Sensor, Spec
from paceline.diagnostics.checks.progress import stalled
from paceline.diagnostics.evidence import Lasting
from paceline.diagnostics.judging import judge
from paceline.diagnostics.probes import product_probe
from paceline.diagnostics.profiling import PolicyInputs, profile_of
from paceline.diagnostics.state import as_state, restored
from paceline.diagnostics.verdict import Verdict


def every_third(values, game):
    game.shown = values if game.shown is None else np.where(game.age[:, None] % 3 == 0, values, game.shown)
    return game.shown


def flashed(values, game):
    return np.c_[values[:, :2], values[:, 2:] * (game.age == 0)[:, None]]


def stacked(values, game):
    return np.c_[values * (game.age > 0)[:, None], values]


def one_hot(values, game):
    """Of the target's side. The last two cases never come up."""
    return np.c_[values, np.eye(4)[1 * (values[:, 2] > 0)]]


def rare_flag(values, game):
    return np.c_[values, np.abs(values[:, :2] - 0.9).max(axis=1) < 0.06]


def learning_to_jump(game, step):
    return np.where(step < 4000, at_random(game, step), [1.0, 0.0] + 0.3 * at_random(game, step))


def codes(examiner):
    return {finding.code for finding in examiner.ledger.findings}


def verdict_of(examiner):
    return judge(examiner.evidence, examiner.ledger.findings)


# The code, the game's changes, the indices, and the step by which the warning must come.
MISTAKES = [
    ("no-reward", {"pay": lambda won, fell: 0 * won}, (), 30_000),
    ("lost-reward", {"late_pay": True}, (), 3000),
    ("reward-scale", {"pay": lambda won, fell: 1000 * won}, (), 1500),
    ("reward-scale", {"pay": lambda won, fell: 1e-4 * won}, (), 30_000),
    ("observation-scale", {"see": lambda values, game: values + np.array([300, 0, 300, 0])}, (0, 2), 1500),
    ("constant-observation", {"see": lambda values, game: values * [1, 0, 1, 1] + [0, 0.5, 0, 0]}, (1,), 3000),
    ("constant-observation", {"see": lambda values, game: np.pad(values, ((0, 0), (0, 2)))}, (4, 5), 30_000),
    ("duplicate-observation", {"see": lambda values, game: values[:, [0, 1, 2, 2]]}, (2, 3), 3000),
    ("stale-observation", {"see": every_third}, (), 1500),
    ("action-without-effect", {"act": lambda actions: actions[:, [0, 0]] * [1, -1]}, (1,), 20_000),
    ("no-reset", {"resets": False}, (0, 1), 10_000),
    ("needs-memory", {"see": flashed}, (), 20_000),
]


@pytest.mark.parametrize(("code", "changes", "indices", "by_step"), MISTAKES)
def test_a_mistake_is_named_in_time(code, changes, indices, by_step):
    examiner = examine(Seeker(**changes), by_step)
    assert warnings_of(examiner) == {code: indices}
    assert list(examiner.warned) == [code]


@pytest.mark.parametrize(
    ("changes", "subject"),
    [
        ({}, {}),
        ({"see": one_hot}, {}),
        ({"see": rare_flag}, {}),
        ({"see": stacked}, {"name": "StackingSensor_size2_Vector"}),
        ({"see": lambda values, game: np.pad(values, ((0, 0), (0, 4)))}, {"name": "RayPerceptionSensor"}),
        ({"see": lambda values, game: 300 * values}, {"normalize": True}),
        ({"pay": lambda won, fell: 1000 * won}, {"strength": 0.001}),
        ({"pay": lambda won, fell: 0 * won}, {"imitates": True}),
    ],
)
def test_a_sound_game_gets_no_warning(changes, subject):
    assert examine(Seeker(**changes), 30_000, **subject).warned == {}


def test_a_hidden_target_is_missed_and_a_seen_one_is_not():
    hidden = examine(Seeker(see=lambda values, game: values[:, :2], max_step=8), 70_000)
    assert warnings_of(hidden) == {"missing-information": ()}
    seen = examine(Seeker(max_step=8), 70_000)
    assert (seen.warned, codes(seen)) == ({}, {"plateau"})
    assert (verdict_of(seen).learned, verdict_of(seen).usable) == (False, False)


def test_a_hidden_target_is_missed_while_the_score_still_creeps_up():
    def searching(game, step):
        """Each agent walks a straight line, which crosses one target in ten. Ever more of those count."""
        angles = np.arange(AGENTS)
        game.pay = lambda won, fell: won * (game.rng.random(AGENTS) < (step / 160_000) ** 2)
        return 0.6 * np.c_[np.cos(angles), np.sin(angles)]

    examiner = examine(Seeker(see=lambda values, game: values[:, :2], max_step=8), 160_000, searching)
    assert stalled(examiner.evidence) is None
    assert warnings_of(examiner) == {"missing-information": ()}


def test_an_endless_episode_leaves_no_score():
    examiner = examine(Seeker(ends=False), 1100 * AGENTS)
    assert warnings_of(examiner) == {"endless-episode": ()}
    assert (verdict_of(examiner).score, verdict_of(examiner).usable) == (None, False)


def test_jumping_off_is_told_from_hurrying():
    def pay(won, fell):
        return 0.2 * won - 0.1

    jumping = examine(Seeker(pay=pay), 30_000, learning_to_jump)
    assert warnings_of(jumping) == {"quits-early": ()}
    verdict = verdict_of(jumping)
    assert verdict.score > verdict.random_score
    assert not verdict.usable
    hurrying = examine(Seeker(pay=pay), 30_000, skilled(lambda step: step > 4000))
    assert (hurrying.warned, verdict_of(hurrying).usable) == ({}, True)


@pytest.mark.parametrize(
    ("skill", "trend", "found"),
    [
        (lambda step: (step / 100_000) ** 2, "rising", set()),
        (lambda step: step > 5000, "level", {"plateau"}),
        (lambda step: 5000 < step < 40_000, "fallen", {"collapse"}),
    ],
)
def test_the_verdict_follows_the_score(skill, trend, found):
    examiner = examine(Seeker(), 60_000, skilled(skill))
    assert (verdict_of(examiner).learned, verdict_of(examiner).trend) == (True, trend)
    assert codes(examiner) - ({"plateau"} - found) == found
    assert set(examiner.warned) == found - {"plateau"}


def test_a_harder_lesson_is_no_collapse():
    game, policy = Seeker(), skilled(lambda step: 5000 < step < 30_000)
    examiner = examine(game, 30_000, policy, finish=False)
    examiner.begin_lesson()
    assert examine(Seeker(), 30_000, policy, examiner=examiner).warned == {}


def test_a_finding_is_withdrawn_when_a_reward_comes():
    examiner = examine(Seeker(pay=lambda won, fell: 0 * won), 30_000, finish=False)
    assert warnings_of(examiner) == {"no-reward": ()}
    assert codes(examine(Seeker(), 2000, examiner=examiner)) == set()


def test_a_handled_code_is_an_early_note():
    handled = {"no-reward": "It tries curiosity."}
    examiner = examine(Seeker(pay=lambda won, fell: 0 * won), 4000, finish=False, handled=handled)
    (finding,) = examiner.ledger.findings
    assert (finding.level, examiner.ledger.actionable) == ("note", {"no-reward"})
    assert finding.message.endswith("It tries curiosity.")


def test_the_profile_counts_rewards_and_endings():
    examiner = examine(Seeker(pay=lambda won, fell: won - 0.25 * fell), 6000)
    whole, profile = examiner.evidence.scores.whole, profile_of(examiner.evidence, Verdict(""), None)
    counts = {part.value: part.count for part in profile.rewards}
    assert counts == {1: whole.successes, -0.25: whole.done - whole.successes, 0: examiner.steps - whole.done}
    assert profile.sensors[0].high[2:] == pytest.approx([0.6, 0.6], abs=0.01)
    assert sum(profile.length_counts) == whole.count
    assert len(profile.endings) == 3


def test_the_evidence_survives_a_resume():
    evidence = examine(Seeker(), 6000).evidence
    state = json.loads(json.dumps(as_state(evidence.lasting)))
    again = restored(state, Lasting.blank(evidence.subject.spec), evidence.step)
    assert (again.scores.random, again.scores.whole.count) == (evidence.scores.random, evidence.scores.whole.count)
    assert again.rewards == evidence.rewards
    assert restored(state, Lasting.blank(evidence.subject.spec), 3000).scores.ends[-1] <= 3000


def test_use_is_how_far_the_output_moves():
    spec, inputs = Spec((Sensor("Vector", (3,)),), continuous=1), PolicyInputs()
    for seed in range(24):
        inputs.add(random_chunk(spec, [20], seed))
    (use,) = inputs.use(spec, lambda observations, memory: observations[0] @ [[2], [0], [1]], np.random.default_rng(0))
    assert use == pytest.approx([1, 0, 0.5], abs=0.12)


def test_a_probe_finds_a_product_and_nothing_in_noise():
    rng = np.random.default_rng(0)
    inputs, training = rng.standard_normal((1500, 12), np.float32), np.arange(1500) % 3 > 0
    assert product_probe(inputs, inputs[:, 0] * inputs[:, 7] > 0, training) > 0.8
    assert product_probe(inputs, inputs[:, 0] * inputs[:, 7], training) > 0.97
    assert product_probe(inputs, rng.random(1500) < 0.5, training) < 0.03
