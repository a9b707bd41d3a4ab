import pytest

from support.checks import assert_firmware_is_right
from support.environment import SANITIZED_HOST
from support.random_graphs import OPERATOR_SHARES, check_graphs, operator_model

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.parametrize(("dtype", "share"), OPERATOR_SHARES)
def test_every_operator_under_sanitizers(dtype, share, tmp_path):
    path, judges = operator_model(dtype, share, seed=6, count=4, folder=tmp_path)
    assert_firmware_is_right(path, [SANITIZED_HOST], tmp_path, judges)


@pytest.mark.sweep
@pytest.mark.parametrize("first_seed", [0, 10, 20])
def test_random_graphs_with_random_cuts(first_seed, tmp_path):
    assert check_graphs(range(first_seed, first_seed + 10), SANITIZED_HOST, tmp_path) > 40
