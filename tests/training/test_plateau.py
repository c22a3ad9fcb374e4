"""When a run without max_steps ends, for made-up curves."""

import dataclasses

import numpy as np
import pytest

from paceline.training.plateau import MAX_FLAT_STEPS, Plateau


def end_of(curve, noise=0.0, steps=3_000_000, plateau=None):
    rng, plateau = np.random.default_rng(0), plateau or Plateau()
    for step in np.geomspace(500, steps, 600).astype(int).tolist():
        plateau.add(step, curve(step) + noise * rng.normal(size=8))
        if plateau.reason:
            return step
    return None


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 1e9)])
def test_it_ends_within_three_times_the_rise_at_any_scale(scale, offset):
    assert 150_000 < end_of(lambda step: offset + scale * min(step / 100_000, 1), 0.1 * scale) < 300_000


def test_only_a_ceiling_ends_it_early():
    def quick(step):
        return min(step / 8000, 1)

    assert 16_000 < end_of(quick) < 24_000
    assert 150_000 < end_of(quick, 0.01) < 165_000


@pytest.mark.parametrize("noise", [0, 1])
def test_a_flat_start_does_not_end_it(noise):
    assert end_of(lambda step: 10 * np.clip(step / 1e6 - 2, 0, 1), noise, steps=20_000_000) > 5_000_000


def test_avoiding_penalties_is_not_taken_for_the_final_score():
    assert end_of(lambda step: -2 + min(step / 30_000, 1) + 2 * (step > 200_000), 0.05) > 400_000


def test_a_score_that_still_rises_goes_on():
    assert end_of(np.log, 0.1) is None


def test_a_score_that_never_rises_ends_it_at_last():
    assert MAX_FLAT_STEPS <= end_of(lambda _: 0, steps=3 * MAX_FLAT_STEPS) < 1.2 * MAX_FLAT_STEPS


def test_a_rating_that_only_wanders_goes_on():
    assert end_of(lambda step: 1200 + 20 * np.sin(step / 30_000), plateau=Plateau(rated=True)) is None


def test_it_is_stored_as_plain_values():
    plateau = Plateau()
    end_of(np.log, steps=50_000, plateau=plateau)
    assert Plateau(**dataclasses.asdict(plateau)) == plateau
    assert {type(value) for row in plateau.bins for value in row} <= {int, float}
