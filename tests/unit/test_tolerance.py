import numpy as np
import pytest

from mcusplit.device.verification.tolerance import Tolerance, largest_gap


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("returned", "right", "gap"),
    [
        ([np.inf, 1], [np.inf, 1], 0),
        ([np.inf, 3], [np.inf, 1], 2),
        ([np.inf], [-np.inf], np.inf),
        ([np.nan, 3], [np.nan, 1], np.inf),
        ([0], [np.nan], np.inf),
        (2, 5, 3),
    ],
)
def test_the_gap_agrees_with_the_verdict_on_values_that_are_not_finite(returned, right, gap):
    returned, right = np.array(returned, np.float32), np.array(right, np.float32)
    assert largest_gap(returned, right) == gap
    assert Tolerance().differs(returned, right).any() == (gap > 0)


def test_the_gap_between_integers_does_not_wrap():
    assert largest_gap(np.int8([-128]), np.int8([127])) == 255
