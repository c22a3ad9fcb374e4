import numpy as np
import pytest
from guarded_arrays import guarded

from paceline.fused.product import (
    PANEL,
    multiply,
    pack,
    pack_transposed,
    packed_size,
    product,
    transposed_product,
)


@pytest.mark.parametrize("seed", range(4))
def test_products_of_any_shape_equal_numpys_and_stay_in_bounds(seed):
    rng = np.random.default_rng(seed)
    for trial in range(100):
        rows, terms, columns = (int(rng.integers(1, rng.choice([10, 70, 300]))) for _ in range(3))
        left, right = rng.standard_normal((rows, terms), np.float32), rng.standard_normal((terms, columns), np.float32)
        (packed, packed_is_safe), (out, out_is_safe) = guarded(packed_size(terms, columns)), guarded(rows, columns)
        pack(right, packed) if trial % 2 else pack_transposed(right.T.copy(), packed)
        product(left, packed, out)
        np.testing.assert_allclose(out, left @ right, atol=2e-4)

        spare, spare_is_safe = guarded(packed_size(terms, rows) + packed_size(terms, columns))
        transposed_product(left.T.copy(), right, out, spare, True)
        np.testing.assert_allclose(out, 2 * left @ right, atol=2e-4)
        assert packed_is_safe() and out_is_safe() and spare_is_safe()


def test_tables_of_offsets_by_hand():
    left, packed = np.arange(10, dtype=np.float32)[None], np.empty(2 * PANEL, np.float32)
    pack(np.array([[1, 0], [10, -1]], np.float32), packed)
    out = np.full((2, 2), 100, np.float32)
    multiply(left, np.array([0, 5]), np.array([1, 4]), 2, packed, out, True)
    assert out.tolist() == [[100 + 1 + 40, 100 - 4], [100 + 6 + 90, 100 - 9]]


def test_a_product_over_no_terms_is_zero():
    out, nothing = np.ones((3, 3), np.float32), np.empty((0, 3), np.float32)
    transposed_product(nothing, nothing, out, np.empty(0, np.float32), False)
    assert not out.any()
