"""The code size of a board's kernels, and the rates that their time is reckoned by."""

import functools
import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from mcusplit.base.errors import McusplitError
from mcusplit.compiler.costs.fits import FamilyFit, KernelFit, Rates, load_fit
from mcusplit.compiler.kernels import Function, Kernel, Step, family_named
from mcusplit.ir.graph import Tensor
from mcusplit.target.board import Board

# Errors in the sizes of different kernels are taken as independent.
SAFETY_DEVIATIONS = 3
# The corpus has few tensors in a group. With dozens, their accessors take over twice as much each.
CROWDED_TENSOR_SCALE = 2.5
# The code that tests whether a stage of a loop, or a block of steps, is due.
STAGE_BYTES = 32
# The code that hands half of a call to the second core, and that core's own.
SHARING_BYTES, SECOND_CORE_BYTES = 192, 1024


@dataclass(frozen=True)
class Item:
    """Something that takes memory. Those with the same key are stored once."""

    key: Hashable
    constant_bytes: int = 0
    code_bytes: float = 0
    code_variance: float = 0
    ram_bytes: int = 0


@dataclass(frozen=True)
class Ledger:
    constant_bytes: int
    code_bytes: int
    """On the high side."""
    ram_bytes: int

    @staticmethod
    def of(items: Iterable[Item]) -> "Ledger":
        distinct = {item.key: item for item in items}.values()
        deviation = math.sqrt(sum(item.code_variance for item in distinct))
        return Ledger(
            sum(item.constant_bytes for item in distinct),
            math.ceil(
                sum(item.code_bytes for item in distinct) + SAFETY_DEVIATIONS * deviation - 1e-6
            ),
            sum(item.ram_bytes for item in distinct),
        )


class CostModel:
    def __init__(self, core: str, family: str) -> None:
        self._core, self._families = core, family_named(family).chain
        interface = load_fit(self._families[-1].name, core).interface
        assert interface is not None
        self._interface = interface
        # Every kind of board asks about the same steps.
        self.code_bytes = functools.lru_cache(1 << 12)(self._code_bytes)
        self._function_items = functools.lru_cache(1 << 12)(self._items_of_function)

    def items(self, step: Step) -> Iterator[Item]:
        for constant in step.constants:
            size = len(constant.content)
            yield Item(constant, constant_bytes=size + -size % constant.alignment_bytes)
        yield from self._function_items(step.function)
        calling_bytes = self._interface.steps + self._interface.arguments * len(step.arguments)
        yield self._with_margin(step, calling_bytes)
        yield from (self._with_margin(block, STAGE_BYTES) for block in step.blocks)

    def device_item(self) -> Item:
        size = self._interface.device
        variance = round((size * self._interface.deviation) ** 2)
        return Item("device", code_bytes=round(size), code_variance=variance)

    def group_item(self, id: int) -> Item:
        return self._with_margin(("group", id), self._interface.groups)

    def tensor_item(self, place: Hashable, tensor: Tensor) -> Item:
        """For an input or output of a group."""
        size = self._interface.tensors + self._interface.axes * len(tensor.shape)
        return self._with_margin((place, tensor), CROWDED_TENSOR_SCALE * size)

    def loop_item(self, step: Step) -> Item:
        """The test that a loop makes before it calls the step."""
        return self._with_margin(("loop", step), STAGE_BYTES)

    def rates(self, kernel: Kernel) -> Rates:
        _, fit = self._fits(kernel)
        if not (rates := fit.rates(kernel)).work:
            raise self._unfitted(kernel)
        return rates

    def _code_bytes(self, kernel: Kernel) -> int:
        return self._fits(kernel)[1].code_bytes(kernel)

    def _with_margin(self, key: Hashable, size: float) -> Item:
        """These errors do not cancel, so each part carries its own margin."""
        return Item(key, code_bytes=round(size * (1 + self._interface.deviation)))

    def _fits(self, kernel: Kernel) -> tuple[FamilyFit, KernelFit]:
        for family in (each for each in self._families if type(kernel) in each.kernels):
            fit = load_fit(family.name, self._core)
            if own := fit.kernels.get(kernel.fit_name()):
                return fit, own
        raise self._unfitted(kernel)

    def _unfitted(self, kernel: Kernel) -> McusplitError:
        return McusplitError(
            f"The kernel {kernel.name} has no fitted cost on {self._core}. Run `make costs`."
        )

    def _items_of_function(self, function: Function) -> list[Item]:
        kernel = function.kernel
        family, fit = self._fits(kernel)
        size = fit.function_bytes(kernel)
        # A variant that was never built is taken to be as bad as all the others together.
        own = fit.variants.get(kernel.variant)
        alike = [own] if own else fit.variants.values()
        deviation = max(each.deviation for each in alike)
        items = [Item(function, code_bytes=size, code_variance=round((size * deviation) ** 2))]
        items += [
            Item(x, code_bytes=round(x.code_bytes * family.routine_scale)) for x in kernel.routines
        ]
        if function.sharing:
            items += [
                Item((function, "sharing"), code_bytes=SHARING_BYTES),
                Item("second core", code_bytes=SECOND_CORE_BYTES),
            ]
        for symbol in sorted({symbol for each in alike for symbol in each.helpers.split()}):
            flash_bytes = family.helper_flash_bytes.get(symbol, 0)
            items.append(Item(symbol, 0, flash_bytes, 0, family.helper_ram_bytes.get(symbol, 0)))
        return items


_cached_costs = functools.cache(CostModel)


def load_costs(board: Board) -> CostModel:
    return _cached_costs(board.costs, board.kernels)
