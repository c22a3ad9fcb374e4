import numpy as np
import pytest

from paceline.wire.images import _unfilter


@pytest.mark.parametrize("count", range(4))
def test_a_png_writes_only_the_planes_that_are_wanted(count):
    memory, rows = np.zeros((4, 1, 2), np.uint8), np.frombuffer(bytes([0, 1, 2, 3, 4, 5, 6]), np.uint8)
    assert _unfilter(rows, memory[:count])
    assert memory[:, 0].tolist() == [[1, 4], [2, 5], [3, 6]][:count] + [[0, 0]] * (4 - count)
