"""A pytest plugin that runs a seeded slice of the long sweeps.

`@pytest.mark.sweep(keep=2, per="board")` keeps two of a test's cases for each board. `per` may also
be a function of the case's parameters. With `keep=0`, the case is in no slice.
"""

import collections
import hashlib

from support.environment import CHECKOUT


def pytest_addoption(parser):
    parser.addoption("--slice", metavar="SEED", help="run only this seed's slice of the sweeps")


def pytest_collection_modifyitems(config, items):
    if (seed := config.getoption("slice")) is None:
        return
    taken, left_out = collections.Counter(), set()
    for item in sorted(items, key=lambda item: _rank(item, seed)):
        if markers := list(item.iter_markers("sweep")):
            keep, kind = _share(item, **markers[-1].kwargs)  # A case's own follows its function's.
            taken[kind] += 1
            if taken[kind] > keep:
                left_out.add(item)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def _rank(item, seed):
    """It depends neither on other tests nor on where the checkout is."""
    name = f"{seed} {item.path.name} {item.name}".replace(str(CHECKOUT), "")
    return hashlib.sha256(name.encode()).digest()


def _share(item, keep=1, per=None):
    """How many cases of the item's kind a slice has, and that kind."""
    parameters = item.callspec.params if per else {}
    value = per(**parameters) if callable(per) else parameters.get(per)
    return keep, (item.path, item.originalname, keep, value)
