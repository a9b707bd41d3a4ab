"""When two tensors count as the same, and how to say where they are not."""

from dataclasses import dataclass

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array
from mcusplit.options.declaration import defaults
from mcusplit.options.devices import ToleranceOptions

EXAMPLE_COUNT = 4

_DEFAULTS = defaults(ToleranceOptions)


@dataclass(frozen=True)
class Example:
    index: list[int]
    returned: float
    expected: float


@dataclass(frozen=True)
class Mismatch:
    tensor: str
    values: int
    values_differing: int
    largest_difference: float
    ranges: list[tuple[int, int]]
    """On each axis, the first and the last index at which a value differs."""
    examples: list[Example]


@dataclass(frozen=True)
class Tolerance:
    """A float passes within atol + rtol * |expected|. Integers must be equal."""

    rtol: float = _DEFAULTS["rtol"]
    atol: float = _DEFAULTS["atol"]

    def __post_init__(self) -> None:
        if not (0 <= self.rtol < np.inf and 0 <= self.atol < np.inf):
            raise InputError("--rtol and --atol must be finite and not negative.")

    def differs(self, returned: Array, right: Array) -> Array:
        """NaN differs from everything."""
        if right.dtype.kind != "f":
            return np.asarray(returned != right)
        with np.errstate(all="ignore"):
            return ~np.isclose(returned, right, self.rtol, self.atol)

    def mismatch(self, tensor: str, returned: Array, right: Array) -> Mismatch | None:
        returned, right = np.asarray(returned), np.asarray(right)
        differs = self.differs(returned, right)
        if not differs.any():
            return None
        places = np.argwhere(differs)
        return Mismatch(
            tensor,
            differs.size,
            len(places),
            largest_gap(returned[differs], right[differs]),
            list(zip(places.min(0).tolist(), places.max(0).tolist(), strict=True)),
            [
                Example(place, returned[*place].item(), right[*place].item())
                for place in places[:EXAMPLE_COUNT].tolist()
            ],
        )


def largest_gap(returned: Array, right: Array) -> float:
    """Equal infinities are no distance apart, and NaN is infinitely far from everything."""
    unequal = returned != right
    gaps = np.abs(returned[unequal].astype(np.float64) - right[unequal])
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))
