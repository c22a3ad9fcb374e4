import pytest

from paceline.algorithms.common.shards import useful_threads
from paceline.algorithms.on_policy.critic_scheduler import ThreadPlan, fused_plan


@pytest.mark.parametrize(
    ("wanted", "cores", "spare", "plan"),
    [
        ((14, 14), 1, 1, ThreadPlan(1, 1)),
        ((1, 1), 2, 1, ThreadPlan(1, 1, side_by_side=True)),
        ((14, 14), 2, 1, ThreadPlan(2, 1, asynchronous=True)),
        ((1, 7), 2, 1, ThreadPlan(1, 1, side_by_side=True, asynchronous=True)),
        ((14, 14), 16, 12, ThreadPlan(14, 12, asynchronous=True)),
        ((14, 14), 16, 1, ThreadPlan(8, 8, side_by_side=True)),  # the players fill the machine, but wait for an update
        ((1, 20), 16, 1, ThreadPlan(1, 15, side_by_side=True)),
    ],
)
def test_the_plan_follows_from_the_counts_of_cores_and_players(wanted, cores, spare, plan):
    assert fused_plan(*wanted, cores, spare) == plan


def test_with_few_rows_the_actor_leaves_the_critic_its_cores():
    assert fused_plan(5, 5, 2, 1, few_rows=True) == ThreadPlan(1, 1, side_by_side=True, asynchronous=True)
    assert fused_plan(5, 5, 8, 7, few_rows=True) == ThreadPlan(4, 4, side_by_side=True, asynchronous=True)


def test_only_a_large_minibatch_is_split():
    assert useful_threads(64 * 17_000) == 1
    assert useful_threads(2048 * 200_000) > 8
