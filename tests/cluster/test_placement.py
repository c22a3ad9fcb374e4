import pytest

from paceline.cluster.placement import shares


@pytest.mark.parametrize(
    ("players", "asked", "nodes", "sizes", "cores"),
    [
        (2, None, [2], [2], 2),
        (2, None, [1, 0, 1], [1, 1], 1),  # a collector for each node that has cores
        (1, None, [8, 8], [1], 2),
        (32, None, [64], [4] * 8, 5),
        (32, None, [16, 16], [4] * 8, 4),
        (64, None, [4], [32, 32], 2),
        (7, 3, [2], [2, 2, 3], 0.5),
        (3, None, [0], [3], 1),
    ],
)
def test_players_are_shared_out_and_the_collectors_fit(players, asked, nodes, sizes, cores):
    found = shares(players, asked, nodes)
    assert [player for share in found for player in share.players] == list(range(players))
    assert [len(share.players) for share in found] == sizes
    assert {share.cores for share in found} == {cores}
